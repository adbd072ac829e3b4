package engine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestItemsOverwriteInTheOrderOfTheirFile(t *testing.T) {
	for slow, want := range map[string]string{"1": "2 3", "2": "1 3", "3": "1 2 3"} {
		t.Run("item "+slow+" is slow", func(t *testing.T) {
			r, out := start(t, flowFile("in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: scan}",
				"scan: {type: test.send, workers: 1, next: out, retry: {interval: 1m}}", "out: {type: test.send, overwrite: true}"))
			r.Partner("f/unzip").OnProcess(splitEntries)
			failing(r.Partner("f/scan"), slow, flow.Temporary)
			job := r.Deliver("f/in", "all.zip", "z: 1\nz: 2\nz: 3")
			r.Partner("f/scan").OnSend(nil)
			r.Advance(hour)
			equal(t, "sent", strings.Join(data(out), " "), want)
			equal(t, "status", r.Job(job).Status, record.StatusSucceeded)

			before := len(out.Sends())
			failing(r.Partner("f/scan"), slow, flow.Temporary)
			must(r.Replay(ctx, byID(r.Job(job).Steps[0].ID)))
			r.Advance(0)
			r.Partner("f/scan").OnSend(nil)
			r.Advance(hour)
			equal(t, "sent by a replay", strings.Join(data(out)[before:], " "), want)

			must(r.Replay(ctx, byID(out.Sends()[0].Step)))
			r.Advance(0)
			same(t, "sent by a later replay", data(out)[2*before:], want[:1])
		})
	}
}

func TestAnEditWaitsAtATargetThatHasTheOriginal(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: [bank, ledger]}", "bank: {type: test.send}", "ledger: {type: test.send}")
	failing(r.Partner("f/ledger"), "bad", flow.Rejected)
	edit("bad")
	job := edit("good")
	equal(t, "steps", states(r.Job(job)), "bank:failed ledger:succeeded")
	contains(t, "cause", r.Job(job).Steps[0].Failure.Cause, "as it was before")
	same(t, "at the bank", data(r.Partner("f/bank")), "bad")
	must(r.Retry(ctx, byID(job)))
	r.Advance(0)
	same(t, "after a retry", data(r.Partner("f/bank")), "bad", "good")
}

func TestAnEditPassesATargetWhoseFallbackHasTheOriginalOnceConfirmed(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: check}", "check: {type: test.process, next: bank}",
		"bank: {type: test.send, next: ledger, fallback: spare, retry: {max_attempts: 1}}", "spare: {type: test.send, next: ledger}", "ledger: {type: test.send}")
	r.Partner("f/check").OnProcess(func(_ context.Context, m flow.Message, emit flow.Emit) error {
		return emit(flow.Output{File: flow.File{Name: m.Name, Body: strings.NewReader(string(must(flow.ReadAll(m.Payload))))}})
	})
	failing(r.Partner("f/bank"), "bad", flow.Temporary)
	failing(r.Partner("f/ledger"), "bad", flow.Rejected)
	edit("bad")
	job := edit("good")
	equal(t, "steps", states(r.Job(job)), "check:succeeded bank:failed")
	must(r.Confirm(ctx, byID(r.Job(job).Steps[1].ID)))
	r.Advance(0)
	same(t, "tried at the bank", data(r.Partner("f/bank")), "bad")
	same(t, "at the ledger", data(r.Partner("f/ledger")), "bad", "good")
}
