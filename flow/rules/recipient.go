package rules

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A partner can tell a repeat by its operation ID. A second partner cannot.

// HoldRedirected holds a step that is about to start if its file may have arrived, and would now go to someone else.
func (m Machine) HoldRedirected(s *record.Step) (_ Changes, held bool) {
	if s.SentTo == 0 || s.SentTo == m.Recipient || !MayHaveArrived(s) && !s.PassedOn {
		return Changes{}, false
	}
	s.SentTo = 0
	f := flow.Fail(flow.Denied, "the file may have arrived, and the connector now sends to another address or under another ID").
		MayHaveDelivered().MayRepeat().WithHint("A retry sends it by the new settings, and is not known there as a repeat.")
	return m.Hold(s, *f), true
}

// HoldForestalled holds a step on a fallback's way that is about to deliver or to go in a batch, although first has been
// delivered after all.
func (m Machine) HoldForestalled(s, first *record.Step) (_ Changes, held bool) {
	if first.State != record.Succeeded || !m.SendsFiles() && m.Batch.IsZero() {
		return Changes{}, false
	}
	f := flow.Fail(flow.Denied, "the partner of %s has confirmed the file since this fallback took over", first.Address()).MayRepeat().
		WithHint("Retry to send it this way too. To go on without that, run: waybill confirm %s", s.ID)
	if !m.Delivers {
		f.Hint = "Retry to send it this way too, or cancel this step."
	}
	return m.holdWithoutRedPath(s, *f), true
}

// ForestalledMember is why a batch is held that has a fallback's message in it, although first has been delivered after all.
func ForestalledMember(first *record.Step) flow.Failure {
	return *flow.Fail(flow.Denied, "the partner of %s has confirmed %s (job %s) since a fallback put it in this batch", first.Address(), flow.Line(first.Name), first.Job).
		MayRepeat().WithHint("Retry to send the batch as it is, or cancel it and send its other files again.")
}

// FallbackOf returns the steps that a new step stands in for. It follows s, which stands in for those.
func (r *Rule) FallbackOf(s *record.Step, those []string, via record.Via) []string {
	switch kind := KindOf(via); {
	case via == record.ViaFallback:
		return append(slices.Clip(those), s.ID)
	case kind.FollowsThrow, kind.Requested, r.SendsFiles() && kind.FollowsSuccess:
		return nil
	}
	return those
}
