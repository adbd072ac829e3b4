package ack_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestALateRefusalHoldsWhatTheBluePathHasYetToDo(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.whilePaused("f/after", func() {
		r.answer("a ok")
		r.answer("a no account closed")
	})
	r.order(r.Retry, job)
	r.got("f/after", 0)
	r.got("f/red", 1)
	r.order(r.Retry, r.is(job, "after", record.Failed, "has refused a.xml").ID)
	r.got("f/after", 1)
	r.sound()
}

func TestAnAcceptanceDoesNotRestOnTheFirstOfSeveralStatuses(t *testing.T) {
	file := strings.Replace(flowWith(""), `text contains " ok"`, `capture(text, "=(\\w+)") == "ok"`, 1)
	r := rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector), t}
	job := r.send("a")
	r.is(r.answer("a 1=ok 2=later"), "match", record.Failed, "later")
	r.is(r.answer("a 1=later 2=ok"), "match", record.Succeeded)
	r.is(job, "wait", record.AwaitingAck)
	r.answer("a 1=ok 2=ok")
	r.is(job, "wait", record.Succeeded)
}

func TestAnEarlyRefusalHoldsTheSilenceOfItsOwnKey(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith("on_silence: succeed"), "for: wait", "for: wait\n        retry: {interval: 3h}", 1))
	r.answer("a no account closed")
	refused, other := r.send("a"), r.send("b")
	r.Advance(4 * time.Hour)
	r.is(refused, "wait", record.Failed, "account closed")
	r.is(other, "wait", record.Succeeded)
	r.got("f/after", 1)
}

func TestARefusalOutlivesAnEditThatIsNotSent(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith("on_silence: succeed"), "next: [wait, copy]", "next: wait", 1))
	refused := r.send("a")
	r.answer("a no account closed")
	edit := r.Edit("f/bank", "f/bank", refused, "a")
	r.order(r.Confirm, r.is(edit, "bank", record.Failed, "was edited").ID)
	r.Advance(2 * time.Hour)
	r.is(refused, "wait", record.Failed, "account closed")
	r.is(edit, "wait", record.Failed, "the edit was not sent")
	r.got("f/after", 0)
	r.sound()
}

func TestAnEditThatIsSentEndsTheRefusedWait(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith(""), "next: [wait, copy]", "next: wait", 1))
	refused := r.send("a")
	r.answer("a no account closed")
	edit := r.Edit("f/bank", "f/bank", refused, "a")
	r.order(r.Retry, r.is(edit, "bank", record.Failed, "was edited").ID)
	r.is(refused, "wait", record.Superseded)
	r.answer("a ok")
	r.got("f/after", 1)
	r.sound()
}

func TestARetryOfAnEditLeavesTheRefusedWaitAlone(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith(""), "next: [wait, copy]", "next: wait", 1))
	refused := r.send("a")
	r.answer("a no account closed")
	edit := r.Edit("f/bank", "f/bank", refused, "a")
	r.order(r.Retry, edit)
	r.answer("a ok")
	r.is(refused, "wait", record.Superseded)
	r.is(edit, "wait", record.Succeeded)
}

func TestSkippingHeldRowsConfirmsNoWait(t *testing.T) {
	r := startFile(t, flowWith("")+"      rows: {type: split, format: lines, next: bank}")
	first := r.Deliver("f/rows", "pay.txt", "a\nb")
	r.Advance(2 * time.Hour)
	edit := r.Edit("f/rows", "f/rows", first, "a\nc")
	if changed := r.order(r.Confirm, edit); changed != 1 {
		t.Errorf("%d steps were confirmed", changed)
	}
	r.got("f/after", 0)
}

func TestALateRefusalHoldsAClosedBatch(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith(""), "next: after", "next: gather", 1)+"      gather: {type: batch, format: lines, count: 2, next: after}")
	r.send("a")
	r.send("b")
	r.whilePaused("f/after", func() {
		r.answer("a ok")
		r.answer("b ok")
		r.answer("a no account closed")
	})
	r.got("f/after", 0)
	r.order(r.Retry, r.is(r.Jobs(store.Filter{Connector: "f/after"})[0].ID, "after", record.Failed, "has refused a.xml").ID)
	r.got("f/after", 1)
	r.sound()
}

func TestARowsRefusalOutlivesAnEditThatIsNotSent(t *testing.T) {
	r := startFile(t, flowWith("")+"      rows: {type: split, format: lines, next: bank}")
	first := r.Deliver("f/rows", "pay.txt", "a")
	r.answer("a no account closed")
	r.order(r.Confirm, r.Edit("f/rows", "f/rows", first, "b"))
	r.is(first, "wait", record.Failed, "account closed")
	r.sound()
}
