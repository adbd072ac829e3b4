package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Reload swaps in a new graph. Unchanged connectors are left alone, and running attempts end under
// their old settings. On an error the old graph stays in force.
func (e *Engine) Reload(ctx context.Context, cfg *config.Config) ([]Change, error) {
	e.changing.Lock()
	defer e.changing.Unlock()
	if !e.Running() {
		return nil, errors.New("the engine is not running; it reads the flow file when it starts")
	}
	changes, err := e.replace(ctx, cfg)
	if err != nil {
		e.ReloadFailed(err)
		return nil, err
	}
	for _, l := range e.allLanes() {
		l.probeNow()
	}
	if e.opts.Sink != nil {
		e.opts.Sink.Reload(cfg)
	}
	e.trouble.of("").Clear(record.ConditionReload)
	e.tellOfUnusable()
	e.tell(changes)
	e.housekeeping.wakeAll()
	if e.cluster != nil {
		e.housekeeping.resync.soon() // for the leases of new sources
	}
	e.log.Info("reloaded the flow file")
	return changes, nil
}

func (e *Engine) replace(ctx context.Context, cfg *config.Config) ([]Change, error) {
	if err := e.checkReloadable(cfg); err != nil {
		return nil, err
	}
	s, err := e.saveCatalog(ctx, cfg)
	if err != nil {
		return nil, err
	}
	changes, err := e.changes(ctx, cfg, s)
	if err == nil {
		err = e.swap(e.build(cfg, s.after.Names(), false))
	}
	if err != nil {
		return nil, e.restoreCatalog(ctx, s, err)
	}
	return changes, nil
}

// saveCatalogAtStart stores the catalog of the engine's own flow file, and returns what is to be told of it.
func (e *Engine) saveCatalogAtStart(ctx context.Context) ([]Change, error) {
	s, err := e.saveCatalog(ctx, e.Config())
	if err != nil {
		return nil, err
	}
	// Another node may have changed the catalog since New.
	old := e.bindings()
	e.bind(e.build(e.Config(), s.after.Names(), false))
	e.retire(old)
	if err := e.handOverMemory(ctx); err != nil {
		return nil, err
	}
	return e.changesWhileStopped(ctx, s)
}

// swap puts a graph in force, or returns an error having changed nothing.
func (e *Engine) swap(next *graph) error {
	old := e.bindings()
	fresh := slices.DeleteFunc(slices.Clone(next.bindings), func(b *binding) bool { return b == b.lane.binding() })
	if err := e.partner.serve(e, next.Config, routesOf(next.bindings)); err != nil {
		for _, b := range fresh {
			b.close()
		}
		return err
	}
	e.bind(next)
	e.retire(old)
	if len(next.names.Successors) > 0 {
		if err := e.handOverMemory(context.Background()); err != nil {
			e.storeFailed(context.Background(), err) // checkParked tries again
		}
	}
	for _, b := range fresh {
		b.start()
		b.lane.wake()
	}
	return nil
}

// retire stops those of the bindings that are no longer in force.
func (e *Engine) retire(bindings []*binding) {
	for _, b := range bindings {
		if b != b.lane.binding() {
			b.stop()
			e.background.Go(b.close)
		}
	}
}

// ReloadFailed tells the admin that a new flow file was refused, until one is taken.
func (e *Engine) ReloadFailed(cause error) {
	e.trouble.of("").Raise(record.ConditionReload, flow.Fail(flow.Rejected, "the flow file was not reloaded: %w", cause).
		WithHint("The old flows are still running. Mend the file until `waybill check` passes.").
		ThenRun("waybill reload"))
}

// build keeps the connectors whose settings are the same, unless told to make all anew.
func (e *Engine) build(cfg *config.Config, names rules.Names, anew bool) *graph {
	g := &graph{Config: cfg, names: names, redactor: flow.NewRedactor(cfg.Secrets)}
	g.hasGoneKeys = sync.OnceValue(func() bool {
		for range e.goneKeys(context.Background()) {
			return true // also for an error
		}
		return false
	})
	for _, declared := range cfg.Nodes {
		node := withIDs(declared, names)
		b := e.lane(node.Address).binding()
		if anew || !b.serves(node) {
			b = e.newBinding(node, names, cfg.Site)
		}
		g.bindings = append(g.bindings, b)
	}
	return g
}

func (e *Engine) bind(g *graph) {
	e.graph.Store(g)
	e.store.SetNames(g.names)
	wiring := e.store.SetWiring(wiringOf(g.Config, g.names))
	bound := map[*lane]*binding{}
	for _, b := range g.bindings {
		bound[b.lane] = b
		b.wiring.Store(uint64(wiring))
	}
	for _, l := range e.allLanes() {
		l.bind(bound[l])
	}
}

// bindings returns the connectors in force, in the order of the flow file.
func (e *Engine) bindings() []*binding { return e.graph.Load().bindings }
