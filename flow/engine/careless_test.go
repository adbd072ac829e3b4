package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestACarelessErrorMakesNoSecondCopy(t *testing.T) {
	for name, careless := range map[string]error{"plain": errors.New("the answer broke off"), "nil": (*flow.Failure)(nil)} {
		r, out := start(t, usual("doubles: true"))
		out.OnSend(func(context.Context, enginetest.Send) error { return careless })
		job := r.Deliver("f/in", "a", "")
		r.Advance(hour)
		equal(t, name+": sends", len(out.Sends()), 1)
		equal(t, name+": unknown", r.Job(job).Steps[0].Failure.Unknown, true)
	}
}

func TestAFailureWithoutAClassIsTemporary(t *testing.T) {
	equal(t, "class", flow.AsFailure(&flow.Failure{Cause: "no"}).Class, flow.Temporary)
}

func TestAPassThatIgnoresItsContextIsTold(t *testing.T) {
	inVirtualTime(t, func(t *testing.T) {
		r, _ := start(t, sourced("poll: 1m, idle_timeout: 10s"))
		release := make(chan struct{})
		r.Partner("f/in").OnPoll(func(context.Context, flow.Intake) error {
			<-release
			return nil
		})
		r.Jump(minute)
		time.Sleep(2 * minute)
		raised := r.Notices(record.NoticeRaised)
		close(release)
		time.Sleep(second)
		if len(raised) != 1 || raised[0].Kind != record.ConditionStuck || len(r.Notices(record.NoticeCleared)) != 1 {
			t.Errorf("raised %+v, and cleared %+v", raised, r.Notices(record.NoticeCleared))
		}
	})
}

func TestAConnectorWhoseConstructorPanicsIsParked(t *testing.T) {
	broken := flow.Define("test.broken", "Panics.", func(*struct{}, flow.Env) flow.Target { panic("no map") })
	r := enginetest.Start(t, usual(""), broken)
	must(r.Reload(ctx, r.Load(flowFile("in: {type: test.receive, next: [out, bad]}", "out: {type: test.send}", "bad: {type: test.broken}"))))
	equal(t, "steps", states(r.Job(r.Deliver("f/in", "a", ""))), "out:succeeded bad:queued")
	raised := r.Notices(record.NoticeRaised)
	if len(raised) != 1 || raised[0].Kind != record.ConditionUnusable || !strings.Contains(raised[0].Failure.Cause, "crashed: no map") {
		t.Errorf("the alerts are %+v", raised)
	}
}
