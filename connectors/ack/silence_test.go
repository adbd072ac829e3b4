package ack_test

import (
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func (r rig) whilePaused(connector flow.Address, meanwhile func()) {
	r.t.Helper()
	if err := r.Pause(r.t.Context(), connector, "ann"); err != nil {
		r.t.Fatal(err)
	}
	meanwhile()
	if err := r.Resume(r.t.Context(), connector, "ann"); err != nil {
		r.t.Fatal(err)
	}
	r.Advance(0)
}

func TestSilenceLiftsNoRefusal(t *testing.T) {
	r := start(t, "on_silence: succeed")
	job := r.send("a")
	r.answer("a no account closed")
	r.order(r.Retry, job)
	r.Advance(time.Hour)
	r.is(job, "wait", record.Failed, "account closed", "no new answer")
	r.got("f/after", 0)
}

func TestAWaitThatARestoreHeldOnlyWaits(t *testing.T) {
	for _, keys := range []string{"on_silence: resend", "on_silence: succeed"} {
		r := start(t, keys)
		job := r.send("a")
		r.Close()
		r.Open("")
		if _, err := r.Restored(t.Context(), "ann"); err != nil {
			t.Fatal(err)
		}
		r.Restart()
		r.order(r.Retry, job)
		r.Advance(2 * time.Hour)
		r.is(job, "wait", record.Failed, "no answer")
		r.got("f/bank", 1)
		r.got("f/after", 0)
	}
}

func TestAnUnreadAnswerIsNoSilence(t *testing.T) {
	for _, keys := range []string{"on_silence: resend", "on_silence: succeed"} {
		for _, paused := range []flow.Address{"f/lines", "f/match"} {
			r := start(t, keys)
			refused := r.send("a")
			r.send("b")
			r.whilePaused(paused, func() {
				r.Deliver("f/lines", "status.txt", "a no account closed")
				r.Advance(71 * time.Minute)
				r.got("f/bank", 2)
				r.got("f/after", 0)
			})
			r.is(refused, "wait", record.Failed, "account closed")
			r.whilePaused(paused, func() {
				r.Deliver("f/lines", "too late to hold b back.txt", "a no")
				r.Advance(2 * time.Minute)
				if sends := len(r.Partner("f/bank").Sends()) + len(r.Partner("f/after").Sends()); sends != 3 {
					t.Errorf("%s, %s paused: %d sends, want one more for the silent file", keys, paused, sends)
				}
			})
		}
	}
}

func TestANewerItemEndsNoWait(t *testing.T) {
	file := flowWith("") + `      rows: {type: split, format: lines, key: "{{slice .Item 0 1}}", next: bank}`
	r := rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector), t}
	older, newer := r.Deliver("f/rows", "monday.txt", "a1"), r.Deliver("f/rows", "tuesday.txt", "a2")
	r.is(older, "wait", record.AwaitingAck)
	r.whilePaused("f/match", func() {
		r.Deliver("f/lines", "first.txt", "a1 no account closed")
		r.Deliver("f/lines", "second.txt", "a1 ok\na2 ok")
	})
	r.is(older, "wait", record.Failed, "account closed")
	r.is(newer, "wait", record.Succeeded)
	r.sound()
}
