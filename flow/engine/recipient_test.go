package engine_test

import (
	"context"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
)

func TestAFileThatMayHaveArrivedIsNotSentToAnotherRecipient(t *testing.T) {
	for name, c := range map[string]struct {
		keys, change string
		answer       error
		sends        int
	}{
		"a lost answer":      {"", "to: b", flow.Fail(flow.Temporary, "cut").MayHaveDelivered(), 1},
		"a missing ack":      {"acks: true, resend: {interval: 10m, max_attempts: 2},", "to: b", nil, 1},
		"a plain failure":    {"", "to: b", flow.Fail(flow.Temporary, "down"), 2},
		"the same recipient": {"", "to: a, workers: 2", flow.Fail(flow.Temporary, "cut").MayHaveDelivered(), 2},
	} {
		t.Run(name, func(t *testing.T) {
			sending := func(to string) string {
				return flowFile("in: {type: test.receive, next: out}", "out: {type: test.send, "+c.keys+to+"}")
			}
			r, out := start(t, sending("to: a"))
			out.OnSend(func(context.Context, enginetest.Send) error { return c.answer })
			id := r.Deliver("f/in", "a", "")
			out.OnSend(func(context.Context, enginetest.Send) error { return nil })
			must(r.Reload(ctx, r.Load(sending(c.change))))
			r.Advance(hour)
			equal(t, "sends", len(out.Sends()), c.sends)
			if c.sends == 2 {
				equal(t, "steps", states(r.Job(id)), "out:succeeded")
				return
			}
			f := r.Job(id).Steps[0].Failure
			equal(t, "held as unknown", f.Held && f.Unknown && f.Next.NotInBulk, true)
			must(r.Retry(ctx, byID(id)))
			r.Advance(0)
			equal(t, "sends after a retry", len(out.Sends()), 2)
		})
	}
}

func TestAFallbackIsHeldOnceTheFirstPartnerHasConfirmed(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: out}",
		"out: {type: test.send, acks: true, fallback: spare, retry: {max_attempts: 1}}", "spare: {type: test.send}"))
	out.Fails(flow.Temporary)
	check(t, r.Pause(ctx, "f/spare", "ann"))
	id := r.Deliver("f/in", "a", "")
	ack(t, r, r.Job(id).Steps[0].ID, nil)
	check(t, r.Resume(ctx, "f/spare", "ann"))
	r.Advance(hour)
	equal(t, "steps", states(r.Job(id)), "out:succeeded spare:failed")
	equal(t, "sends", len(r.Partner("f/spare").Sends()), 0)

	must(r.Retry(ctx, byID(id)))
	r.Advance(0)
	equal(t, "steps after a retry", states(r.Job(id)), "out:succeeded spare:succeeded")
}

func TestAFallbackThatBeginsWithAProcessorIsHeldAtItsTarget(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: out}", "out: {type: test.send, acks: true, fallback: pack, retry: {max_attempts: 1}}",
		"pack: {type: test.process, next: spare}", "spare: {type: test.send, next: archive}", "archive: {type: test.send}"))
	out.Fails(flow.Temporary)
	check(t, r.Pause(ctx, "f/archive", "ann"))
	sent := r.Deliver("f/in", "a", "")
	check(t, r.Pause(ctx, "f/spare", "ann"))
	unsent := r.Deliver("f/in", "b", "")
	ack(t, r, r.Job(sent).Steps[0].ID, nil)
	ack(t, r, r.Job(unsent).Steps[0].ID, nil)
	check(t, r.Resume(ctx, "f/spare", "ann"))
	check(t, r.Resume(ctx, "f/archive", "ann"))
	r.Advance(hour)
	equal(t, "unsent", states(r.Job(unsent)), "out:succeeded pack:succeeded spare:failed")
	equal(t, "sent", states(r.Job(sent)), "out:succeeded pack:succeeded spare:succeeded archive:succeeded")
}

func TestASendThatACrashCutOffIsNotRepeatedByAnotherKindOfConnector(t *testing.T) {
	for _, other := range []string{"type: test.send, safe: true, to: b", "type: test.process, next: more"} {
		wired := func(out string) string {
			return flowFile("in: {type: test.receive, next: out}", "out: {"+out+"}", "more: {type: test.send}")
		}
		r, out := start(t, wired("type: test.send, next: more"))
		sending := make(chan bool)
		out.OnSend(func(ctx context.Context, _ enginetest.Send) error {
			close(sending)
			<-ctx.Done()
			return ctx.Err()
		})
		id := r.Put("f/in", "a", "")
		<-sending
		r.Crash()
		out.OnSend(func(context.Context, enginetest.Send) error { return nil })
		r.Start(wired(other))
		r.Advance(hour)
		equal(t, other, states(r.Job(id)), "out:failed")
	}
}
