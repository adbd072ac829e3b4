package engine_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// failing makes the partner fail the sends of one content.
func failing(p *enginetest.Partner, content string, class flow.Class) {
	p.OnSend(func(_ context.Context, s enginetest.Send) error {
		if s.Data == content {
			return flow.Fail(class, "not this one")
		}
		return nil
	})
}

func TestFallback(t *testing.T) {
	for name, c := range map[string]struct {
		failure *flow.Failure
		want    string
	}{
		"takes over":      {flow.Fail(flow.Temporary, "down"), "out:superseded spare:succeeded"},
		"not if rejected": {flow.Fail(flow.Rejected, "bad"), "out:failed red:succeeded"},
		"not if unknown":  {flow.Fail(flow.Temporary, "cut").MayHaveDelivered(), "out:failed red:succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r, out := start(t, usual("fallback: spare, retry: {interval: 1s, max_attempts: 2}")+"      spare: {type: test.send}\n")
			out.OnSend(func(_ context.Context, s enginetest.Send) error {
				if s.Number == 1 {
					return c.failure
				}
				return flow.Fail(flow.Temporary, "down")
			})
			id := r.Deliver("f/in", "a", "")
			r.Advance(minute)
			equal(t, "steps", states(r.Job(id)), c.want)
		})
	}
}

func TestDeadline(t *testing.T) {
	for setting, at := range map[string]time.Duration{"deadline: 90m": 90 * minute, `deadline: "17:00"`: 8 * hour, `deadline: "08:00"`: 23 * hour} {
		t.Run(setting, func(t *testing.T) {
			r, out := start(t, usual(setting+", retry: {interval: 7h, max_attempts: 0}"))
			out.Fails(flow.Temporary)
			id := r.Deliver("f/in", "a", "")
			r.Advance(at - second)
			equal(t, "before", states(r.Job(id)), "out:retrying")
			r.Advance(second)
			equal(t, "class", r.Job(id).Steps[0].Failure.Class, flow.Expired)

			out.OnSend(nil)
			contains(t, "refusal", must(r.Retry(ctx, byID(id))).Results[0].Refusal, "--force")
			must(r.Retry(ctx, engine.Request{IDs: []string{id}, Force: true}))
			r.Advance(0)
			equal(t, "forced", r.Job(id).Status, record.StatusSucceeded)
		})
	}
}

func TestDeadlineStrikesAPausedConnector(t *testing.T) {
	r, _ := start(t, usual("deadline: 10m"))
	check(t, r.Pause(ctx, "f/out", "ann"))
	first := r.Deliver("f/in", "a", "")
	r.Advance(5 * minute)
	later := r.Deliver("f/in", "b", "")
	r.Advance(5 * minute)
	equal(t, "first", states(r.Job(first)), "out:failed red:succeeded")
	equal(t, "later", states(r.Job(later)), "out:queued")
	r.Advance(5 * minute)
	equal(t, "later", states(r.Job(later)), "out:failed red:succeeded")
}

func TestOrderedHeadHoldsTheRestUntilItEnds(t *testing.T) {
	r, out := start(t, usual("ordered: true, rate: 1/s, retry: {interval: 1m, max_attempts: 2}"))
	failing(out, "2", flow.Temporary)
	for i := range 4 {
		r.Put("f/in", "a", fmt.Sprint(i+1))
	}
	r.Advance(30 * second)
	same(t, "held", data(out), "1", "2")
	r.Advance(hour)
	same(t, "released by the throw", data(out), "1", "2", "2", "3", "4")
}

func TestOrderedWaitsForAnAckOrACancel(t *testing.T) {
	r, out := start(t, usual("ordered: true, acks: true"))
	for i := range 3 {
		r.Deliver("f/in", "a", fmt.Sprint(i+1))
	}
	same(t, "held", data(out), "1")
	ack(t, r, out.Sends()[0].Step, nil)
	same(t, "after the ack", data(out), "1", "2")
	must(r.Cancel(ctx, byID(out.Sends()[1].Step)))
	r.Advance(0)
	same(t, "after the cancel", data(out), "1", "2", "3")
}

func TestRateSpreadsAttemptsAndCostsNone(t *testing.T) {
	r, out := start(t, usual("rate: 2/m, retry: {max_attempts: 1}"))
	for range 4 {
		r.Put("f/in", "a", "")
	}
	r.Advance(hour)
	for i, at := range out.Times() {
		equal(t, "time", at.Round(second), time.Duration(i)*30*second)
	}
	equal(t, "delivered", len(r.Jobs(store.Filter{Status: "succeeded"})), 4)
}

func TestQuotaCountsOnlyDeliveries(t *testing.T) {
	r, out := start(t, usual("quota: 2/24h, warn_after: 9d"))
	failing(out, "bad", flow.Rejected)
	var last string
	for _, content := range []string{"bad", "1", "2", "3", "4", "5"} {
		last = r.Deliver("f/in", "a", content)
		r.Advance(hour)
	}
	r.Restart()
	contains(t, "note", must(r.Retry(ctx, byID(last))).Notes[0], "quota until 2030-01-08T10:00:00Z")
	r.Advance(3 * flow.Day)
	same(t, "sends", out.Times(), 0, hour, 2*hour, 25*hour, 26*hour, 49*hour)
}

func TestADisabledConnectorsStepsWait(t *testing.T) {
	r, out := start(t, usual("enabled: false"))
	id := r.Deliver("f/in", "a", "")
	r.Advance(minute)
	equal(t, "sends", len(out.Sends()), 0)
	must(r.Reload(ctx, r.Load(usual(""))))
	r.Advance(0)
	equal(t, "status", r.Job(id).Status, record.StatusSucceeded)
}

func TestAnOldFileNeverOverwritesANewer(t *testing.T) {
	r, out := start(t, usual("overwrite: true, retry: {interval: 1m}"))
	failing(out, "old", flow.Temporary)
	old := r.Deliver("f/in", "prices.csv", "old")
	r.Deliver("f/in", "prices.csv", "new")
	r.Restart()
	r.Advance(hour)
	same(t, "sent", data(out), "old", "new")
	equal(t, "the old", states(r.Job(old)), "out:superseded")
}

func TestAReplayOverwritesOnlyWhatCameBeforeIt(t *testing.T) {
	r, out := start(t, usual("overwrite: true, retry: {interval: 1m}"))
	old := byID(r.Job(r.Deliver("f/in", "prices.csv", "old")).Steps[0].ID)
	r.Deliver("f/in", "prices.csv", "new")
	must(r.Replay(ctx, old))
	r.Advance(0)
	same(t, "sent", data(out), "old", "new", "old")

	failing(out, "old", flow.Temporary)
	must(r.Replay(ctx, old))
	r.Advance(0)
	r.Deliver("f/in", "prices.csv", "newest")
	r.Advance(hour)
	same(t, "sent since", data(out)[3:], "old", "newest")
}

func TestOneDestinationRunsInArrivalOrder(t *testing.T) {
	r, out := start(t, usual("overwrite: true, workers: 8"))
	var busy [3]sync.Mutex
	allQueued := make(chan struct{})
	out.OnSend(func(_ context.Context, s enginetest.Send) error {
		lock := &busy[s.Name[0]-'0']
		if !lock.TryLock() {
			t.Errorf("two sends of %s at once", s.Name)
			return nil
		}
		defer lock.Unlock()
		<-allQueued // so that the other workers have every chance to overtake
		runtime.Gosched()
		return nil
	})
	for i := range 90 {
		r.Put("f/in", fmt.Sprint(i%3), fmt.Sprintf("%02d", i))
	}
	awaitSends(t, out, len(busy))
	close(allQueued)
	r.Advance(0)
	last := map[string]string{}
	for _, s := range out.Sends() {
		if s.Data < last[s.Name] {
			t.Errorf("%s came after %s", s.Data, last[s.Name])
		}
		last[s.Name] = s.Data
	}
	equal(t, "sends", len(out.Sends()), 90)
}

func TestBurstThenADigestEachMinute(t *testing.T) {
	r, out := start(t, usual("burst: 3"))
	for range 50 {
		r.Deliver("f/in", "a", "")
	}
	equal(t, "singles", len(out.Sends()), 3)
	r.Advance(minute)
	equal(t, "the digest", out.Sends()[49].Digest, 47)
	r.Advance(10 * minute)
	r.Deliver("f/in", "a", "")
	equal(t, "after the window", out.Sends()[50].Digest, 0)
	equal(t, "succeeded", len(r.Jobs(store.Filter{Status: "succeeded"})), 51)
}

func TestWarnAfter(t *testing.T) {
	r, out := start(t, usual("warn_after: 30m, retry: {interval: 10m, max_attempts: 0}"))
	failing(out, "stuck", flow.Temporary)
	r.Deliver("f/in", "fine", "")
	r.Advance(minute)
	r.Deliver("f/in", "a.xml", "stuck")
	r.Advance(30*minute - 1)
	equal(t, "early", len(r.Notices(record.NoticeRaised)), 0)
	r.Advance(hour)
	r.Restart()
	raised := r.Notices(record.NoticeRaised)
	equal(t, "when", raised[0].At, enginetest.Epoch.Add(31*minute))
	contains(t, "cause", raised[0].Failure.Cause, "a.xml is still")
	out.OnSend(nil)
	r.Advance(11 * minute)
	equal(t, "cleared", len(r.Notices(record.NoticeCleared)), 1)
}

type eager struct{}

func (*eager) Traits() flow.Traits { return flow.Traits{Workers: 6, ColdWorkers: 2} }

type gate chan struct{}

func (g gate) Send(ctx context.Context, _ flow.Delivery) (flow.Receipt, error) {
	select {
	case <-g:
	case <-ctx.Done():
	}
	return flow.Receipt{}, ctx.Err()
}

func TestAllDefaultWorkersStartOnlyOnceThePartnerAnswers(t *testing.T) {
	for settings, want := range map[string][2]int{"": {2, 6}, "workers: 4": {4, 4}} {
		answer := make(gate)
		r := enginetest.Start(t, flowFile("out: {type: eager, "+settings+"}"), flow.Define("eager", "", func(*eager, flow.Env) gate { return answer }))
		for range 30 {
			r.Put("f/out", "a", "")
		}
		equal(t, "before an answer", statusOf(r, "f/out").Sending, want[0])
		answer <- struct{}{}
		flowtest.Eventually(t, "the other workers", func() bool {
			status := statusOf(r, "f/out")
			return status.Succeeded == 1 && status.Sending == want[1]
		})
	}
}

func TestWhatCannotBeToldFromItsFirstCopyIsNotResent(t *testing.T) {
	for keys, sends := range map[string]int{"": 5, ", doubles: true": 1, ", doubles: true, resend: {max_attempts: 3}": 3} {
		r, out := start(t, usual("acks: true"+keys))
		id := r.Deliver("f/in", "a", "")
		r.Advance(flow.Day)
		equal(t, keys, len(out.Sends()), sends)
		equal(t, "status", r.Job(id).Status, record.StatusFailed)
	}
}
