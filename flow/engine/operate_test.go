package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestRetryTouchesOnlyWhatFailed(t *testing.T) {
	r, out := start(t, flowFile(
		"in: {type: test.receive, next: [a, out]}", "a: {type: test.send}",
		"out: {type: test.send, on_error: red, retry: {interval: 1s, max_attempts: 2}}", "red: {type: test.send}"))
	out.Fails(flow.Denied)
	id := r.Deliver("f/in", "a", "one")
	r.Advance(minute)

	equal(t, "changed", must(r.Retry(ctx, byID(id))).Changed, 1)
	r.Advance(minute)
	equal(t, "each throw makes new red steps", states(r.Job(id)), "a:succeeded out:failed red:succeeded red:succeeded")
	same(t, "a new cycle", out.Times(), 0, second, minute, minute+second)

	out.OnSend(nil)
	must(r.Retry(ctx, byID(id)))
	r.Advance(0)
	job := r.Job(id)
	equal(t, "status", job.Status, record.StatusSucceeded)
	equal(t, "history", len(job.Steps[1].Attempts), 5)
	equal(t, "operation ID", out.Sends()[4].Step, out.Sends()[0].Step)
	equal(t, "copies at a", len(r.Partner("f/a").Sends()), 1)
	equal(t, "mended", len(r.Notices(record.NoticeMended)), 1)

	actions := must(r.Store().Actions(ctx, 0, 10))
	equal(t, "on record", fmt.Sprint(len(actions), actions[0].By, actions[0].Verb, actions[0].At), fmt.Sprint(2, "ann", "retry", r.Now()))
	contains(t, "refusal", must(r.Retry(ctx, byID(id))).Results[0].Refusal, "use replay")
	contains(t, "refusal", must(r.Retry(ctx, byID("nonsense"))).Results[0].Refusal, "no such job")
}

func TestRetryOfAStepBeingSentStartsNoSecondAttempt(t *testing.T) {
	r, out := start(t, usual(""))
	hang(out, context.Context.Err)
	r.Put("f/in", "a", "")
	awaitSends(t, out, 1)
	answer := must(r.Retry(ctx, byID(out.Sends()[0].Step)))
	contains(t, "note", answer.Results[0].Note, "no second attempt")
	check(t, r.Store().Sync(ctx))
	equal(t, "sends", len(out.Sends()), 1)

	out.OnSend(nil)
	r.Age("f/out", out.Sends()[0].Step, 5*minute)
	contains(t, "note", must(r.Retry(ctx, byID(out.Sends()[0].Step))).Results[0].Note, "restarted")
	r.Advance(0)
	equal(t, "after five idle minutes", states(r.Job(out.Sends()[0].Job)), "out:succeeded after:succeeded")
}

func TestCancelIsNoFailure(t *testing.T) {
	r, out := start(t, usual("retry: {interval: 1m}"))
	out.Fails(flow.Temporary)
	id := r.Deliver("f/in", "a", "")
	must(r.Cancel(ctx, engine.Request{IDs: []string{id}, By: "ann", Note: "sent by post"}))
	r.Advance(flow.Day)
	job := r.Job(id)
	equal(t, "steps", states(job), "out:canceled")
	equal(t, "alerts", len(r.Notices(record.NoticeThrown)), 0)
	last := job.Events[len(job.Events)-1]
	equal(t, "event", fmt.Sprint(last.Type, " ", last.By, " ", last.Detail), "CANCELED ann sent by post")

	out.OnSend(nil)
	contains(t, "by the job", must(r.Retry(ctx, byID(id))).Results[0].Refusal, "own ID")
	contains(t, "by a filter", must(r.Retry(ctx, engine.Request{Filter: store.Filter{Status: "canceled"}})).Results[0].Refusal, "own ID")
	must(r.Retry(ctx, byID(job.Steps[0].ID)))
	r.Advance(0)
	equal(t, "by its own ID", states(r.Job(id)), "out:succeeded after:succeeded")
}

func TestCancelAgainstSuccess(t *testing.T) {
	for want, answer := range map[string]func(context.Context) error{
		"out:canceled":                  context.Context.Err,
		"out:succeeded after:succeeded": func(context.Context) error { return nil },
	} {
		r, out := start(t, usual("retry: {max_attempts: 1}"))
		hang(out, answer)
		id := r.Put("f/in", "a", "")
		awaitSends(t, out, 1)
		result := must(r.Cancel(ctx, byID(id))).Results[0]
		r.Advance(hour)
		equal(t, "steps", states(r.Job(id)), want)
		equal(t, "answer", result.State, r.Job(id).Steps[0].State)
		equal(t, "on record as canceled", len(must(r.Store().Actions(ctx, 0, 1))) == 1, want == "out:canceled")
	}
}

func TestBulkActionsAndDryRun(t *testing.T) {
	r, out := start(t, usual(""))
	out.Fails(flow.Rejected)
	const n = store.Chunk + 20
	for i := range n {
		r.Put("f/in", fmt.Sprintf("%d.xml", i), "")
	}
	r.Advance(0)
	out.OnSend(nil)
	failed := store.Filter{Status: "failed", Connector: "out"}
	answer := must(r.Retry(ctx, engine.Request{Filter: failed, DryRun: true}))
	equal(t, "would change", fmt.Sprint(answer.Changed, len(answer.Results)), fmt.Sprint(n, 100))
	equal(t, "still failed", len(r.Jobs(failed)), n)

	equal(t, "dismissed", must(r.Cancel(ctx, engine.Request{Filter: store.Filter{Name: "1?.xml"}})).Changed, 10)
	equal(t, "retried", must(r.Retry(ctx, engine.Request{Filter: failed})).Changed, n-10)
	r.Advance(0)
	equal(t, "succeeded", len(r.Jobs(store.Filter{Status: "succeeded"})), n-10)
	equal(t, "alerts closed", len(r.Notices(record.NoticeMended)), n)

	for _, bad := range []engine.Request{{}, {Filter: store.Filter{Status: "broken"}}} {
		if _, err := r.Retry(ctx, bad); !errors.Is(err, engine.ErrBadRequest) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}

func TestReplayHasANewOperationID(t *testing.T) {
	r, out := start(t, usual(""))
	id := r.Deliver("f/in", "a", "one")
	must(r.Replay(ctx, byID(out.Sends()[0].Step)))
	r.Advance(0)
	same(t, "sent", data(out), "one", "one")
	if out.Sends()[0].Step == out.Sends()[1].Step {
		t.Error("the operation ID is the same")
	}
	if _, err := r.Replay(ctx, byID(id)); !errors.Is(err, engine.ErrBadRequest) {
		t.Errorf("replaying a job gave %v", err)
	}
}

func TestPauseOutlivesARestartAndLosesNothing(t *testing.T) {
	r, out := start(t, usual(""))
	check(t, r.Pause(ctx, "f/out", "ann"))
	id := r.Deliver("f/in", "a", "")
	r.Restart()
	contains(t, "note", must(r.Retry(ctx, byID(id))).Notes[0], "f/out is paused")
	r.Advance(2 * hour)
	equal(t, "sends", len(out.Sends()), 0)
	contains(t, "warning", r.Notices(record.NoticeRaised)[0].Failure.Cause, "paused")
	check(t, r.Resume(ctx, "f/out", "ann"))
	r.Advance(minute)
	equal(t, "status", r.Job(id).Status, record.StatusSucceeded)
	equal(t, "cleared", len(r.Notices(record.NoticeCleared)), 1)
	contains(t, "a wrong name", r.Pause(ctx, "out", "ann").Error(), `did you mean "f/out"`)
}

func TestOrdersWorkWhileStopped(t *testing.T) {
	r, out := start(t, usual(""))
	out.Fails(flow.Rejected)
	failed := r.Deliver("f/in", "a", "")
	r.Close()
	r.Open("")
	contains(t, "note", must(r.Retry(ctx, byID(failed))).Notes[0], "not running")
	fresh := r.Put("f/out", "b", "")
	out.OnSend(nil)
	equal(t, "sends", len(out.Sends()), 1)
	r.Restart()
	equal(t, "retried", r.Job(failed).Status, record.StatusSucceeded)
	equal(t, "submitted", r.Job(fresh).Status, record.StatusSucceeded)
}

func TestAReplayTakesThePlaceOfAFailedStep(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: out}", "out: {type: test.send, retry: {max_attempts: 1}}"))
	out.Fails(flow.Temporary)
	id := r.Deliver("f/in", "a", "")
	out.OnSend(nil)
	must(r.Replay(ctx, byID(r.Job(id).Steps[0].ID)))
	r.Advance(minute)
	job := r.Job(id)
	equal(t, "steps", states(job), "out:superseded out:succeeded")
	equal(t, "outcomes", job.Outcomes, record.Counts{Succeeded: 1})
	equal(t, "alerts closed", len(r.Notices(record.NoticeMended)), 1)
	equal(t, "retried", must(r.Retry(ctx, engine.Request{Filter: store.Filter{Status: "failed"}})).Changed, 0)
}

func TestACancelKeepsTheDoubtOfAnAttempt(t *testing.T) {
	r, out := start(t, usual("retry: {interval: 1m}"))
	out.OnSend(func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer").MayHaveDelivered()
	})
	id := r.Deliver("f/in", "a", "")
	must(r.Cancel(ctx, byID(id)))
	for delivery, err := range r.Store().Deliveries(ctx, store.DeliveryFilter{Filter: store.Filter{Job: id}}) {
		check(t, err)
		equal(t, "cause", delivery.Cause, "no answer; an attempt may have delivered it")
	}
	contains(t, "note", must(r.Retry(ctx, byID(r.Job(id).Steps[0].ID))).Results[0].Note, "may have")
}

func TestARejectionKnowsOfTheOtherPathsOfItsFile(t *testing.T) {
	for next, forked := range map[string]bool{"next: out": false, "next: [out, other]": true} {
		for _, first := range []string{"in: {type: test.receive, " + next + "}", "in: {type: test.process, " + next + "}"} {
			r, out := start(t, flowFile(first, "out: {type: test.send}", "other: {type: test.send}"))
			out.Fails(flow.Rejected)
			for _, s := range r.Job(r.Deliver("f/in", "a", "")).Steps {
				if s.Connector == "out" {
					equal(t, first, s.Failure.Next.Forked, forked)
				}
			}
		}
	}
}

func TestAReplayPutsInDoubtWhatFailedAfterItsStep(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: [mid, other]}", "mid: {type: test.send, next: out}", "out: {type: test.send}", "other: {type: test.send}"))
	out.Fails(flow.Rejected)
	r.Partner("f/other").Fails(flow.Rejected)
	id := r.Deliver("f/in", "a", "")
	for range 2 {
		must(r.Replay(ctx, byID(r.Job(id).Steps[0].ID)))
		r.Advance(minute)
	}
	equal(t, "steps", states(r.Job(id)), "mid:succeeded other:failed out:failed mid:succeeded out:failed mid:succeeded out:failed")
	var inDoubt []int
	for i, s := range r.Job(id).Steps {
		if s.Failure != nil && s.Failure.Held && s.Failure.Unknown {
			inDoubt = append(inDoubt, i)
		}
	}
	same(t, "in doubt", inDoubt, 2, 4)
}

func TestAReplayStopsWhatIsRetriedAfterItsStep(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: mid}", "mid: {type: test.send, next: out}", "out: {type: test.send}"))
	out.Fails(flow.Temporary)
	id := r.Deliver("f/in", "a", "")
	out.OnSend(nil)
	must(r.Replay(ctx, byID(r.Job(id).Steps[0].ID)))
	r.Advance(60 * minute)
	equal(t, "steps", states(r.Job(id)), "mid:succeeded out:failed mid:succeeded out:succeeded")
	equal(t, "sends", len(out.Sends()), 2)
}

func TestACanceledStepThatWasReplayedNeedsForce(t *testing.T) {
	r, out := start(t, usual(""))
	out.Fails(flow.Rejected)
	step := r.Job(r.Deliver("f/in", "a", "")).Steps[0].ID
	must(r.Cancel(ctx, byID(step)))
	must(r.Replay(ctx, byID(step)))
	equal(t, "retried", must(r.Retry(ctx, byID(step))).Changed, 0)
	equal(t, "with force", must(r.Retry(ctx, engine.Request{IDs: []string{step}, Force: true})).Changed, 1)
}
