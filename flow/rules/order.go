package rules

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Barrier is a connector at which an earlier arrival can hold up the steps of an `ordered` one.
type Barrier struct {
	Connector flow.ConnectorID
	// OnTheWay says that files pass it on their way, so all that it has yet to hand on holds up later steps.
	OnTheWay bool
	// InDoubt says that the store went back, so a step that is held for that holds up later ones, even a
	// failed one. That lasts until an operator decides on it, or reconciles the store.
	InDoubt bool
}

// Barriers returns those of an ordered connector, whose rule this is.
func (r *Rule) Barriers(connector flow.ConnectorID, w *WentBack) []Barrier {
	connectors := r.WaitsFor
	if w.Open() {
		connectors = slices.Concat(connectors, r.Sources, []flow.ConnectorID{connector})
	}
	barriers := make([]Barrier, len(connectors))
	for i, c := range connectors {
		barriers[i] = Barrier{Connector: c, OnTheWay: slices.Contains(r.WaitsFor, c), InDoubt: w.Open()}
	}
	return barriers
}

// HoldsUp says that a step at the barrier, which is unfinished or failed, holds up those that arrived after it.
func (b Barrier) HoldsUp(s *record.Step) bool {
	if b.OnTheWay && s.State.Unfinished() {
		return true
	}
	heldAtSource := s.Cycle.Unknown && KindOf(s.Via).AwaitsIntake
	return b.InDoubt && (s.Cycle.Doubted || heldAtSource)
}

// WouldOverwrite is why a step is held whose destination a later file has reached.
func WouldOverwrite(step string) *flow.Failure {
	return flow.Fail(flow.Rejected, "a later file has gone to the same address, and this one would replace it").
		WithHint("If the later one makes it needless, cancel this step.").
		WithCommand("To send it all the same", "waybill replay "+step).ForAPerson().MayRepeat()
}
