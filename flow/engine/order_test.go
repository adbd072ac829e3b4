package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

var allFailed = store.Filter{Status: "failed"}

func failMany(t *testing.T, n int) (*enginetest.Rig, *enginetest.Partner) {
	r, out := start(t, usual(""))
	out.Fails(flow.Rejected)
	for i := range n {
		r.Put("f/in", fmt.Sprintf("%d.xml", i), "")
	}
	r.Advance(0)
	out.OnSend(nil)
	return r, out
}

func TestAnOrderLeavesAloneWhatHasChangedSinceItWasShown(t *testing.T) {
	r, out := failMany(t, 3)
	out.Fails(flow.Rejected)
	shown := must(r.Cancel(ctx, engine.Request{Filter: allFailed, Prepare: true}))
	// This one fails again, so only the count of orders tells that somebody has been at it.
	must(r.Retry(ctx, byID(shown.Results[0].ID)))
	r.Deliver("f/in", "later.xml", "")

	done := must(r.Cancel(ctx, engine.Request{Order: shown.Order, By: "ann"}))
	equal(t, "changed and refused", fmt.Sprint(done.Changed, done.Refused), "2 1")
	contains(t, "refusal", done.Results[2].Refusal, "somebody has acted on it")
	equal(t, "still failed", len(r.Jobs(allFailed)), 2)

	_, err := r.Retry(ctx, engine.Request{Order: shown.Order})
	contains(t, "another verb", err.Error(), "is one to cancel")
}

func TestACancelStopsAStepThatMayHaveBeenDeliveredSinceItWasShown(t *testing.T) {
	r, out := start(t, usual("retry: {interval: 1m}"))
	out.Fails(flow.Temporary)
	id := r.Deliver("f/in", "a", "")
	cancel := must(r.Cancel(ctx, engine.Request{IDs: []string{id}, Prepare: true})).Order
	retry := must(r.Retry(ctx, engine.Request{IDs: []string{id}, Prepare: true})).Order
	out.OnSend(func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer came").MayHaveDelivered()
	})
	r.Advance(minute)
	contains(t, "retry", must(r.Retry(ctx, engine.Request{Order: retry})).Results[0].Refusal, "may have delivered")
	contains(t, "cancel", must(r.Cancel(ctx, engine.Request{Order: cancel})).Results[0].Note, "may have it already")
	equal(t, "steps", states(r.Job(id)), "out:canceled")
}

func TestRivalsCarryOutAnOrderOnce(t *testing.T) {
	const n = store.Chunk + 20
	r, out := failMany(t, n)
	answers := make([]engine.Answer, 4)
	var rivals errgroup.Group
	for i := range answers {
		rivals.Go(func() (err error) {
			answers[i], err = r.Retry(ctx, engine.Request{Filter: allFailed, Key: "night 7"})
			return err
		})
	}
	check(t, rivals.Wait())
	r.Advance(0)
	firsts := 0
	for _, a := range answers {
		equal(t, "answer", fmt.Sprint(a.Order, a.Changed, a.Refused), fmt.Sprint(answers[0].Order, n, 0))
		if !a.Repeated {
			firsts++
		}
	}
	equal(t, "confirmations", firsts, 1)
	equal(t, "sends", len(out.Sends()), 2*n)
	equal(t, "on record", len(must(r.Store().Actions(ctx, 0, 10))), 1)
	last := must(r.OrderResults(ctx, answers[0].Order, true, n-30, 100))
	equal(t, "the last page", fmt.Sprint(len(last), " ", last[29].Name), fmt.Sprintf("30 %d.xml", n-1))

	_, err := r.Cancel(ctx, engine.Request{Filter: allFailed, Key: "night 7"})
	contains(t, "a key used again", err.Error(), "another request")
}

func TestAnOrderThatWasCutOffIsFinishedAtTheStart(t *testing.T) {
	const n = store.Chunk + 20
	r, _ := failMany(t, n)
	id := must(r.Cancel(ctx, engine.Request{Filter: allFailed, Prepare: true})).Order
	r.Close()
	r.Open("")
	must(r.Store().AdvanceOrder(ctx, id, store.Confirmation{By: "ann"}, func(_ *store.Order, o *store.OrderedStep, m rules.Machine, s *record.Step) rules.Changes {
		o.Fate = store.FateDone
		changes, _ := m.Cancel(s, rules.Order{})
		return changes
	}))
	equal(t, "on record so far", must(r.Store().Actions(ctx, 0, 1))[0].Detail, flow.Plural(store.Chunk, "step"))

	r.Restart()
	r.Advance(0)
	equal(t, "still failed", len(r.Jobs(allFailed)), 0)
	actions := must(r.Store().Actions(ctx, 0, 10))
	equal(t, "on record", fmt.Sprint(len(actions), actions[0].By, actions[0].Detail), fmt.Sprint(1, "ann", flow.Plural(n, "step")))
}

func TestAStepThatIsNamedTwiceIsTakenOnce(t *testing.T) {
	r, out := start(t, usual(""))
	r.Deliver("f/in", "a", "")
	step := out.Sends()[0].Step
	equal(t, "replayed", must(r.Replay(ctx, engine.Request{IDs: []string{step, strings.ToUpper(step)}})).Changed, 1)
}

func TestOnlyOrdersThatDidSomethingAreKept(t *testing.T) {
	r, _ := failMany(t, 2)
	unconfirmed := must(r.Retry(ctx, engine.Request{Filter: allFailed, Prepare: true})).Order
	done := must(r.Cancel(ctx, engine.Request{Filter: allFailed})).Order
	r.Advance(3 * flow.Day)
	if _, err := r.Retry(ctx, engine.Request{Order: unconfirmed}); !errors.Is(err, flow.ErrNotFound) {
		t.Errorf("confirming an old order gave %v", err)
	}
	equal(t, "kept", must(r.Cancel(ctx, engine.Request{Order: done})).Changed, 2)
}
