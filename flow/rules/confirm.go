package rules

import (
	"errors"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// MayHaveArrived says that the partner may have the step's file, although the step has not succeeded.
func MayHaveArrived(s *record.Step) bool {
	return s.Cycle.Unknown || s.State == record.AwaitingAck
}

// HoldsBack says that a step keeps a file or an item from its blue path until a person decides.
func HoldsBack(s *record.Step) bool { return KindOf(s.Via).Work == Release && s.State == record.Failed }

// CanConfirm returns why nobody can vouch for the step's delivery, or nil.
//
// A job's ID or a filter takes only steps that may have arrived. Any other failed step needs its
// own ID, so that unsent work never turns green because it happened to match. For a file that was
// held back, its job's ID will do.
func (m Machine) CanConfirm(s *record.Step, o Order) error {
	switch s.State {
	case record.Succeeded, record.Superseded:
		return fmt.Errorf("it is already %s", s.State)
	case record.Sending:
		return errors.New("it is being sent; wait for the end of the attempt")
	}
	if m.Waits() {
		return canConfirmWait(s, o)
	}
	if m.Processes && s.Cycle.Doubted && s.State == record.Failed {
		if o.Selected == ByFilter {
			return errors.New("it is a processor's step; if all its results have arrived, confirm it by its own ID or its job's")
		}
		return nil
	}
	if err := m.hasPartner(s); err != nil {
		return err
	}
	switch {
	case s.State == record.Canceled && o.Selected != ByStep:
		return errors.New("a canceled step is confirmed only by its own ID")
	case MayHaveArrived(s), KindOf(s.Via).Work == Release && o.Selected != ByFilter:
		return nil
	case s.State.Waiting():
		return errors.New("no attempt can have delivered it, and more will be made; to stop them, use cancel")
	case o.Selected != ByStep:
		return errors.New("no attempt can have delivered it; if the partner got it another way, confirm the step by its own ID")
	}
	return nil
}

// hasPartner returns why a person's word cannot stand for what the step does, or nil.
func (m Machine) hasPartner(s *record.Step) error {
	switch kind := KindOf(s.Via); {
	case kind.ReadsSource():
		return errors.New("it is the source's own step, which delivers nothing; use retry or cancel")
	case s.InClosedBatch():
		return notAlone(s, "confirm")
	case kind.Work == Pack:
		return errors.New("it packs a batch, and delivers nothing; use retry or cancel")
	case kind.AtSource:
		return nil
	case !m.Delivers:
		return errors.New("its connector is no target in the flow file, so no partner can have it; use retry or cancel")
	case m.PassesAnswer && len(m.Next) > 0:
		return errors.New("its blue path needs the partner's answer, which never came; use retry or cancel")
	}
	return nil
}

// Confirm takes a person's word that the partner has the file. The step succeeds and its blue path
// goes on, unless it held a file back or is a processor's: then the whole path has been gone already.
func (m Machine) Confirm(s *record.Step, o Order) (Changes, error) {
	if err := m.CanConfirm(s, o); err != nil {
		return Changes{}, err
	}
	m.logOrder(s, record.EventConfirmed, o)
	var receipt flow.Receipt
	if s.Receipt != nil {
		receipt = *s.Receipt
	}
	receipt.Summary = "confirmed by " + o.By
	if o.Note != "" {
		receipt.Summary += ": " + o.Note
	}
	s.Receipt = &receipt
	s.Cycle.Planned = time.Time{}

	changes := m.end(s, record.Succeeded)
	s.Failure = nil
	changes.DropRed = true
	if !KindOf(s.Via).AtSource && !m.Processes {
		m.passOn(s, &changes)
	}
	return changes, nil
}
