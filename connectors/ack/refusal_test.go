package ack_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestALateRefusalHoldsWhatTheBluePathHasYetToDo(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.whilePaused("f/after", func() {
		r.answer("a ok")
		r.answer("a no account closed")
	})
	r.got("f/after", 0)
	r.got("f/red", 1)
	r.order(r.Retry, r.is(job, "after", record.Failed, "has refused the file since").ID)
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
	r.is(edit, "wait", record.Failed)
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
