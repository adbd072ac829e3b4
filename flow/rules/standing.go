package rules

import (
	"fmt"
	"strings"

	"github.com/waybill-flow/waybill/flow/record"
)

// A Standing is what an operator's decision about a step rests on. The cbor tags are the store's format.
type Standing struct {
	State record.StepState `cbor:"1,keyasint,omitempty"`
	// Unknown says that some attempt may have delivered.
	Unknown bool `cbor:"2,keyasint,omitempty"`
	// Orders is as in record.Step.
	Orders int `cbor:"3,keyasint,omitempty"`
}

// StandingOf returns how a step stands now.
func StandingOf(s *record.Step) Standing { return Standing{s.State, s.Cycle.Unknown, s.Orders} }

// phase is the state, except that a step which is still being tried has one phase. It passes between queued,
// sending and retrying by itself, so that a cancel would otherwise miss just those that are busiest.
func (s Standing) phase() record.StepState {
	if s.State == record.Sending || s.State == record.Retrying {
		return record.Queued
	}
	return s.State
}

// Mark names a step as it stands. Two marks of a step are the same exactly when ChangeTo finds no change.
func Mark(step *record.Step) string {
	s := StandingOf(step)
	return fmt.Sprintf("%s.%s.%t.%d", step.ID, s.phase(), s.Unknown, s.Orders)
}

// MarkedStep returns the ID of the step in a mark.
func MarkedStep(mark string) string {
	id, _, _ := strings.Cut(mark, ".")
	return id
}

// ChangeTo says why a decision that rested on s needs asking again, or returns "".
func (s Standing) ChangeTo(now Standing) string {
	switch {
	case s.phase() != now.phase():
		return strings.ReplaceAll(fmt.Sprintf("its state has changed from %s to %s", s.State, now.State), "_", " ")
	case s.Orders != now.Orders:
		return "somebody has acted on it in the meantime"
	case s.Unknown != now.Unknown:
		return "an attempt in the meantime may have delivered it"
	}
	return ""
}

// GoesOnAs says that the step was under way, still is, and that nobody has acted on it in between.
func (s Standing) GoesOnAs(now Standing) bool {
	return s.State.Unfinished() && now.State.Unfinished() && s.Orders == now.Orders
}
