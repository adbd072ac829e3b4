package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

// A ChangeKind says what a reload does to a connector.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Changed ChangeKind = "changed"
	Removed ChangeKind = "removed"
)

// A Change is one connector that a reload touches.
type Change struct {
	Connector flow.Address `json:"connector"`
	Kind      ChangeKind   `json:"change"`
	// Unfinished counts its steps. They go on under the new settings, or are parked if it is removed.
	Unfinished int `json:"unfinished"`
}

// Plan returns what Reload would change, or why it cannot be done.
func (e *Engine) Plan(ctx context.Context, cfg *config.Config) ([]Change, error) {
	old := e.Config()
	if cfg.Site.Data != old.Site.Data || cfg.Store != old.Store || cfg.Payloads != old.Payloads || cfg.Console.Listen != old.Console.Listen {
		return nil, errors.New("data, store, payloads and console.listen cannot change while Waybill runs; restart it")
	}
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	changes := []Change{}
	note := func(a flow.Address, kind ChangeKind) {
		changes = append(changes, Change{a, kind, tallies[a].Steps.Unfinished()})
	}
	gone := map[flow.Address]string{}
	for _, node := range old.Nodes {
		gone[node.Address] = node.Digest
	}
	for _, node := range cfg.Nodes {
		if digest, ok := gone[node.Address]; !ok {
			note(node.Address, Added)
		} else if digest != node.Digest {
			note(node.Address, Changed)
		}
		delete(gone, node.Address)
	}
	for _, address := range slices.Sorted(maps.Keys(gone)) {
		note(address, Removed)
	}
	return changes, nil
}

// Reload swaps in a new graph. Unchanged connectors are left alone, and running attempts end under
// their old settings. On an error the old graph stays in force.
func (e *Engine) Reload(ctx context.Context, cfg *config.Config) ([]Change, error) {
	e.changing.Lock()
	defer e.changing.Unlock()
	if !e.Running() {
		return nil, errors.New("the engine is not running; it reads the flow file when it starts")
	}
	changes, err := e.Plan(ctx, cfg)
	if err != nil {
		e.ReloadFailed(err)
		return nil, err
	}
	if err := e.swap(e.build(cfg, false)); err != nil {
		e.ReloadFailed(err)
		return nil, err
	}
	for _, l := range e.allLanes() {
		l.probeNow()
	}
	if e.opts.Sink != nil {
		e.opts.Sink.Reload(cfg)
	}
	e.trouble.of("").Clear(flow.ConditionReload)
	e.chores.wakeAll()
	e.log.Info("reloaded the flow file", "changes", len(changes))
	return changes, nil
}

// swap puts a graph in force, or returns an error having changed nothing.
func (e *Engine) swap(next blueprint) error {
	old := e.bindings()
	fresh := slices.DeleteFunc(slices.Clone(next.bindings), func(b *binding) bool { return b == b.lane.binding() })
	if err := e.partner.serve(e, next.Config, routesOf(next.bindings)); err != nil {
		for _, b := range fresh {
			b.close()
		}
		return err
	}
	e.bind(next)
	for _, b := range old {
		if b != b.lane.binding() {
			b.stop()
			e.background.Go(b.close)
		}
	}
	for _, b := range fresh {
		b.start()
		b.lane.wake()
	}
	return nil
}

// ReloadFailed tells the admin that a new flow file was refused, until one is taken.
func (e *Engine) ReloadFailed(cause error) {
	e.trouble.of("").Raise(flow.ConditionReload, flow.Fail(flow.Rejected, "the flow file was not reloaded: %w", cause).
		WithHint("The old flows are still running. Mend the file until `waybill check` passes, then run: waybill reload"))
}

// A blueprint is a graph with its connectors built.
type blueprint struct {
	*graph
	bindings []*binding
}

// build keeps the connectors whose settings are the same, unless told to make all anew.
func (e *Engine) build(cfg *config.Config, anew bool) blueprint {
	p := blueprint{graph: &graph{cfg, flow.NewRedactor(cfg.Secrets)}}
	for _, node := range cfg.Nodes {
		b := e.lane(node.Address).binding()
		if anew || b == nil || b.Digest != node.Digest {
			b = e.newBinding(node, cfg.Site)
		}
		p.bindings = append(p.bindings, b)
	}
	return p
}

func (e *Engine) bind(p blueprint) {
	e.graph.Store(p.graph)
	bound := map[*lane]*binding{}
	for _, b := range p.bindings {
		bound[b.lane] = b
	}
	for _, l := range e.allLanes() {
		l.bind(bound[l])
	}
}

// bindings returns the connectors in force, in the order of the flow file.
func (e *Engine) bindings() []*binding {
	var all []*binding
	for _, node := range e.Config().Nodes {
		if b := e.lane(node.Address).binding(); b != nil {
			all = append(all, b)
		}
	}
	return all
}
