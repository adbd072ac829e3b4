package ack_test

import (
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/set"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

// The rows of a status file are keyed, and go to a table as well as to the match.
func startWithKeyedRows(t *testing.T) rig {
	file := strings.Replace(flowWith(""), "format: lines, next: match", `format: lines, key: "{{slice .Item 0 1}}", next: first`, 1) + `
      entry: {type: set, ref: name, next: lines}
      first: {type: set, ref: name, next: second}
      second: {type: set, ref: name, next: [match, table]}
      table: {type: test.send}`
	return rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector, set.Connector), t}
}

func TestANewerRowDropsNoRefusalOnItsWay(t *testing.T) {
	for _, paused := range []flow.Address{"f/entry", "f/first", "f/second"} {
		t.Run(string(paused), func(t *testing.T) {
			r := startWithKeyedRows(t)
			job := r.send("a")
			r.whilePaused(paused, func() {
				r.Deliver("f/entry", "monday.txt", "a no account closed")
				r.Deliver("f/lines", "tuesday.txt", "a ok")
			})
			r.is(job, "wait", record.Failed, "account closed")
			if sends := r.Partner("f/table").Sends(); len(sends) != 1 || sends[0].Data != "a ok" {
				t.Errorf("the table got %v", sends)
			}
			r.sound()
		})
	}
}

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
