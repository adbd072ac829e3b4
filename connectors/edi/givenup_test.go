package edi_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

// An erp refuses the orders that are listed, and keeps the numbers of the others.
type erp struct{ refused, booked []string }

func (r rig) erpThatRefuses(orders ...string) *erp {
	e := &erp{refused: orders}
	r.Partner("f/erp").OnSend(func(_ context.Context, s enginetest.Send) error {
		found := regexp.MustCompile(`PO-\d`).FindAllString(s.Data, -1)
		if slices.ContainsFunc(found, func(order string) bool { return slices.Contains(e.refused, order) }) {
			return flow.Fail(flow.Rejected, "no")
		}
		e.booked = append(e.booked, found...)
		return nil
	})
	return e
}

func (r rig) cancel(id string) {
	r.t.Helper()
	if _, err := r.Cancel(r.t.Context(), engine.Request{IDs: []string{id}}); err != nil {
		r.t.Fatal(err)
	}
}

func TestARepeatBringsTheDocumentsThatWereGivenUp(t *testing.T) {
	for name, giveUp := range map[string]func(r rig, job string){
		"canceled": rig.cancel,
		"moved back": func(r rig, job string) {
			if err := r.Store().DoubtFailed(r.t.Context(), job, "it has come again"); err != nil {
				r.t.Fatal(err)
			}
		},
	} {
		for _, split := range []string{"document", "none"} {
			t.Run(name+" "+split, func(t *testing.T) {
				r := startWith(t, "x12", "split: "+split)
				erp := r.erpThatRefuses("PO-2")
				giveUp(r, r.receive(twoOrders))
				erp.refused = nil
				r.retry(r.is(r.receive(twoOrders), "open", record.Failed, "before it had delivered all its documents").ID, true)
				r.is(r.receive(twoOrders), "open", record.Succeeded, "not passed on")
				same(t, "booked", erp.booked, "PO-1", "PO-2")
			})
		}
	}
}

func TestACanceledAcknowledgmentHoldsNoRepeat(t *testing.T) {
	r := start(t, "x12")
	r.Partner("f/acks").Fails(flow.Rejected)
	r.cancel(r.receive(twoOrders))
	r.is(r.receive(twoOrders), "open", record.Succeeded, "not passed on")
	r.got("f/erp", 2)
}

func TestAMendedCopyBringsWhatWasCanceledToo(t *testing.T) {
	three := fromAcme(905, groupOf("PO", 17, order(1), order(2), order(3)))
	r := start(t, "x12")
	erp := r.erpThatRefuses("PO-2")
	r.cancel(r.receive(edited(three, "SE*3*0003", "SE*4*0003")))
	erp.refused = nil
	r.retry(r.is(r.receive(three), "open", record.Failed, "other bytes").ID, true)
	same(t, "booked", erp.booked, "PO-1", "PO-2", "PO-3")
}

func TestAnEditIsNoRepeatOfTheFileThatItReplaces(t *testing.T) {
	for name, original := range map[string]string{"saved anew": twoOrders, "mended": edited(twoOrders, "SE*3*0002", "SE*4*0002")} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "x12")
			erp := r.erpThatRefuses("PO-1", "PO-2")
			first := r.receive(original)
			erp.refused = nil
			r.Edit("f/open", "f/open", first, strings.ReplaceAll(twoOrders, "~", "~\r\n"))
			r.is(r.receive(twoOrders), "open", record.Succeeded, "not passed on")
			same(t, "booked", erp.booked, "PO-1", "PO-2")
		})
	}
}

func TestAnEditSendsNoDocumentAgainByItself(t *testing.T) {
	r := start(t, "x12")
	erp := r.erpThatRefuses("PO-2")
	first := r.receive(twoOrders)
	erp.refused = nil
	edit := r.Job(r.Edit("f/open", "f/open", first, strings.ReplaceAll(twoOrders, "~", "~\r\n")))
	same(t, "booked", erp.booked, "PO-1")
	var held []string
	for _, s := range edit.Steps {
		if s.Item != nil && s.State == record.Failed && s.Failure.Held {
			held = append(held, s.ID)
		}
	}
	if len(held) != 2 {
		t.Fatalf("the edit has %+v", edit.Steps)
	}
	r.retry(held[1], false)
	same(t, "booked", erp.booked, "PO-1", "PO-2")
}

func TestWhatAMendedCopyHasLeftOutIsNotLostWithTheFirstJob(t *testing.T) {
	for name, c := range map[string]func(r rig, first string) (again string){
		"an edit": func(r rig, first string) string { return r.Edit("f/open", "f/open", first, twoOrders) },
		"a cancel": func(r rig, first string) string {
			r.cancel(first)
			return r.receive(twoOrders)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "x12")
			erp := r.erpThatRefuses("PO-1")
			first := r.receive(edited(twoOrders, "SE*3*0002", "SE*4*0002"))
			erp.refused = nil
			r.retry(r.is(r.receive(twoOrders), "open", record.Failed, "other bytes").ID, true)
			same(t, "booked from the mended copy", erp.booked, "PO-2")
			r.retry(r.is(c(r, first), "open", record.Failed, "before it had delivered all its documents").ID, true)
			r.is(r.receive(twoOrders), "open", record.Succeeded, "not passed on")
			same(t, "booked", erp.booked, "PO-2", "PO-1")
		})
	}
}

func TestACopyThatIsLetThroughTakesTheFirstOnesPlace(t *testing.T) {
	for name, second := range map[string]string{
		"corrected":  edited(twoOrders, "PO-2", "PO-3"),
		"renumbered": fromAcme(905, groupOf("PO", 17, edited(order(8), "PO-8", "PO-1"), order(3))),
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "x12")
			erp := r.erpThatRefuses("PO-1", "PO-2")
			first := r.receive(twoOrders)
			erp.refused = nil
			r.retry(r.is(r.receive(second), "open", record.Failed, "other bytes").ID, true)
			_, _ = r.Retry(t.Context(), engine.Request{IDs: []string{first}}) // it is refused
			r.Advance(0)
			same(t, "booked", erp.booked, "PO-1", "PO-3")
		})
	}
}

func TestACanceledDocumentThatACopyHasBroughtIsNotRetried(t *testing.T) {
	r := start(t, "x12")
	erp := r.erpThatRefuses("PO-2")
	first := r.receive(twoOrders)
	r.cancel(first)
	erp.refused = nil
	r.retry(r.is(r.receive(twoOrders), "open", record.Failed).ID, true)
	steps := r.Job(first).Steps
	canceled := steps[slices.IndexFunc(steps, func(s record.Step) bool { return s.State == record.Canceled })]
	_, _ = r.Retry(t.Context(), engine.Request{IDs: []string{canceled.ID}}) // it is refused
	r.Advance(0)
	same(t, "booked", erp.booked, "PO-1", "PO-2")
}

func TestDocumentsKeepTheirNumbersWhenAFileIsMended(t *testing.T) {
	sound := fromAcme(905, groupOf("PO", 17, order(1), order(2)), groupOf("PO", 18, order(3), order(4)), groupOf("PO", 19, order(5)))
	r := start(t, "x12")
	r.receive(edited(sound, "SE*3*0002", "SE*4*0002", "GE*2*18", "GE*3*18"))
	var names []string
	for _, s := range r.Partner("f/erp").Sends() {
		names = append(names, s.Name)
	}
	same(t, "names", names, "in-0000001.edi", "in-0000005.edi")
}

func TestAnotherDocumentUnderTheSameNumberDoesNotStandForACanceledOne(t *testing.T) {
	for _, split := range []string{"document", "none"} {
		r := startWith(t, "x12", "split: "+split)
		erp := r.erpThatRefuses("PO-1", "PO-2")
		first := r.receive(twoOrders)
		erp.refused = nil
		other := edited(twoOrders, "PO-1", "PO-3", "PO-2", "PO-4")
		r.retry(r.is(r.receive(other), "open", record.Failed, "other bytes").ID, true)
		r.cancel(first)
		r.is(r.receive(other), "open", record.Succeeded, "not passed on")
		r.retry(r.is(r.receive(twoOrders), "open", record.Failed, "before it had delivered all its documents").ID, true)
		slices.Sort(erp.booked)
		same(t, split, erp.booked, "PO-1", "PO-2", "PO-3", "PO-4")
	}
}

func TestAForcedRepeatLeavesOutWhatAnotherCopyHasBrought(t *testing.T) {
	three := fromAcme(905, groupOf("PO", 17, order(1), order(2), order(3)))
	for _, split := range []string{"document", "none"} {
		r := startWith(t, "x12", "split: "+split)
		erp := r.erpThatRefuses("PO-1", "PO-2")
		first := r.receive(twoOrders)
		erp.refused = nil
		r.retry(r.is(r.receive(three), "open", record.Failed, "other bytes").ID, true)
		r.cancel(first)
		r.retry(r.is(r.receive(twoOrders), "open", record.Failed).ID, true)
		slices.Sort(erp.booked)
		same(t, split, erp.booked, "PO-1", "PO-2", "PO-3")
	}
}

func TestAMendedCopyLeavesOutWhatAnEditHasBrought(t *testing.T) {
	r := start(t, "x12")
	erp := r.erpThatRefuses("PO-2")
	first := r.receive(edited(twoOrders, "SE*3*0001", "SE*4*0001"))
	erp.refused = nil
	r.Edit("f/open", "f/open", first, twoOrders)
	r.retry(r.is(r.receive(fromAcme(905, groupOf("PO", 17, order(1), order(2), order(3)))), "open", record.Failed, "other bytes").ID, true)
	slices.Sort(erp.booked)
	same(t, "booked", erp.booked, "PO-1", "PO-2", "PO-3")
	sends := r.Partner("f/erp").Sends()
	same(t, "the last name", []string{sends[len(sends)-1].Name}, "in-0000003.edi")
}

func TestACanceledEditGivesUpNothingThatTheOriginalDelivered(t *testing.T) {
	for name, original := range map[string]string{"saved anew": twoOrders, "mended": edited(twoOrders, "SE*3*0002", "SE*4*0002")} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "x12")
			erp := r.erpThatRefuses("PO-2")
			first := r.receive(original)
			erp.refused = nil
			r.cancel(r.Edit("f/open", "f/open", first, strings.ReplaceAll(twoOrders, "~", "~\r\n")))
			r.retry(r.is(r.receive(twoOrders), "open", record.Failed, "before it had delivered all").ID, true)
			same(t, "booked", erp.booked, "PO-1", "PO-2")
		})
	}
}

func TestARepeatIsNotAcceptedWhileAnEditHoldsItsDocuments(t *testing.T) {
	r := start(t, "x12")
	erp := r.erpThatRefuses()
	r.Edit("f/open", "f/open", r.receive(edited(twoOrders, "SE*3*0002", "SE*4*0002")), twoOrders)
	r.retry(r.is(r.receive(twoOrders), "open", record.Failed, "before it had delivered all").ID, true)
	same(t, "booked", erp.booked, "PO-1", "PO-2")
}
