package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Within the engine a connector goes by its flow.ConnectorID: lanes, bindings, paths and conditions all
// do. So a rename disturbs no step, and nodes that call a connector by different names share its work.

// A catalogChange is what putting a flow file in force does to the catalog.
type catalogChange struct{ before, after rules.Catalog }

func (e *Engine) planCatalog(ctx context.Context, cfg *config.Config) (catalogChange, error) {
	before, err := e.store.Catalog(ctx)
	if err != nil {
		return catalogChange{}, fmt.Errorf("cannot read which connectors the store knows: %w", err)
	}
	if e.Running() {
		e.noteRunning(before)
	}
	return catalogChange{before, before.Next(cfg.Declarations())}, nil
}

// noteRunning notes in a catalog what this node runs. The node that stored it may lack some of those
// connectors, or have other settings for them.
func (e *Engine) noteRunning(catalog rules.Catalog) {
	for i := range catalog.Connectors {
		entry := &catalog.Connectors[i]
		if b := e.lane(entry.ID).binding(); b != nil && b.name == entry.Address && entry.Successor == "" {
			entry.Went, entry.Settings = 0, b.SettingsDigest
			entry.Upstream, entry.Downstream = b.Upstream, b.Downstream
		}
	}
}

// saveCatalog stores the catalog and the wiring of a flow file. That must come before any of its connectors runs.
func (e *Engine) saveCatalog(ctx context.Context, cfg *config.Config) (catalogChange, error) {
	for {
		s, err := e.planCatalog(ctx, cfg)
		if err != nil {
			return s, err
		}
		if err := e.store.PutWiring(ctx, wiringOf(cfg, s.after.Names())); err != nil {
			return s, err
		}
		// If it is not done, another node came between.
		if done, err := e.store.PutCatalog(ctx, s.before.Version, s.after); done || err != nil {
			return s, err
		}
	}
}

// restoreCatalog takes back the catalog of a flow file that could not be put in force.
func (e *Engine) restoreCatalog(ctx context.Context, s catalogChange, cause error) error {
	s.before.Version = s.after.Version + 1
	_, err := e.store.PutCatalog(context.WithoutCancel(ctx), s.after.Version, s.before)
	return errors.Join(cause, err)
}

// addressOf returns what people call a connector.
func (e *Engine) addressOf(id flow.ConnectorID) flow.Address { return e.store.Names().Address(id) }

// withIDs returns a node in which its own address and those of its paths are IDs.
func withIDs(declared *config.Node, names rules.Names) *config.Node {
	node := *declared
	node.Address = names.ID(node.Address)
	node.Links = names.IDs(node.Links)
	node.OnJobFailed = names.ID(node.OnJobFailed)
	node.Answers = names.ID(node.Answers)
	node.Approach = names.IDs(node.Approach)
	node.Rule.AnsweredBy = names.IDs(node.Rule.AnsweredBy)
	node.Rule.MatchedBy = names.IDs(node.Rule.MatchedBy)
	node.Rule.BringsAnswersTo = names.IDs(node.Rule.BringsAnswersTo)
	node.Rule.Next = names.IDs(node.Rule.Next)
	node.Rule.OnError = names.IDs(node.Rule.OnError)
	node.Rule.WaitsFor = names.IDs(node.Rule.WaitsFor)
	node.Rule.Sources = names.IDs(node.Rule.Sources)
	node.Rule.HoldsUp = names.IDs(node.Rule.HoldsUp)
	node.Rule.Fallback = names.ID(node.Rule.Fallback)
	return &node
}

func wiringOf(cfg *config.Config, names rules.Names) rules.Wiring {
	wiring := rules.Wiring{}
	for _, n := range cfg.Nodes {
		wire := rules.Wire{
			Type: n.Type.Name, Next: names.IDs(n.Rule.Next), Links: names.IDs(n.Links),
			OnError: names.IDs(n.Rule.OnError), Fallback: names.ID(n.Rule.Fallback),
		}
		if n.Type.Role != flow.RoleSource {
			wire.Settings = shortDigest(n)
		}
		wiring[names.ID(n.Address)] = wire
	}
	return wiring
}

// serves says that the binding need not be rebuilt for a node, whose paths are IDs.
func (b *binding) serves(node *config.Node) bool {
	paths := func(n *config.Node) []flow.ConnectorID {
		return slices.Concat(n.Links, n.Approach, n.Rule.AnsweredBy, n.Rule.MatchedBy, n.Rule.BringsAnswersTo,
			n.Rule.Next, n.Rule.OnError, n.Rule.WaitsFor, n.Rule.Sources, n.Rule.HoldsUp,
			[]flow.ConnectorID{n.Rule.Fallback, n.OnJobFailed, n.Answers})
	}
	return b != nil && b.Digest == node.Digest && slices.Equal(paths(b.Node), paths(node))
}

// successorRule returns the rule for the steps that a connector has yet to hand over to its successor, or nil.
func (e *Engine) successorRule(id flow.ConnectorID) *rules.Rule {
	if successor := e.store.Names().Successors[id]; successor != "" {
		if b := e.lane(successor).binding(); b != nil {
			return &b.Rule
		}
	}
	return nil
}

// handOverMemory gives successors what their forerunners remember, so that they take no file again.
func (e *Engine) handOverMemory(ctx context.Context) error {
	for from, successor := range e.store.Names().Successors {
		l := e.lane(from)
		l.polling.Lock()
		err := e.store.HandOverMemory(ctx, from, successor)
		l.polling.Unlock()
		if err != nil {
			return err
		}
	}
	return e.loadPauses(ctx)
}

// handOverWork gives successors all that is left, once no node runs their forerunners.
func (e *Engine) handOverWork(ctx context.Context) error {
	for from, successor := range e.store.Names().Successors {
		if e.cluster.peerKnows(from) {
			continue
		}
		if err := errors.Join(e.store.HandOverMemory(ctx, from, successor), e.store.HandOverWork(ctx, from, successor)); err != nil {
			return err
		}
	}
	return nil
}
