package engine_test

import (
	"strings"
	"testing"
)

func TestAFileOnItsWayNeitherMissesNorRepeatsATargetWhenTheFlowIsRewired(t *testing.T) {
	wired := func(in, mid, midType, out string) string {
		return flowFile("in: {type: test.receive, next: ["+in+"]}", "mid: {type: "+midType+", next: ["+mid+"]}",
			"out: {type: test.send, next: ["+out+"]}", "other: {type: test.send}")
	}
	type wiring struct{ in, mid, out string }
	var (
		chain  = wiring{in: "mid", mid: "out"}
		fan    = wiring{in: "mid, out"}
		turned = wiring{in: "out", out: "mid"}
	)
	for name, c := range map[string]struct {
		before, after wiring
		steps, cause  string
	}{
		"a chain becomes a fan":   {chain, fan, "mid:succeeded out:failed", "would have missed"},
		"a fan becomes a chain":   {fan, chain, "mid:succeeded out:succeeded out:failed", "may come twice"},
		"a chain is turned round": {chain, turned, "mid:succeeded out:failed", "would have missed"},
		"and turned back":         {turned, chain, "out:succeeded mid:succeeded out:failed", "may come twice"},
		"a target is replaced":    {chain, wiring{in: "mid", mid: "other"}, "mid:succeeded other:succeeded", ""},
		"a target is added":       {chain, wiring{in: "mid", mid: "out, other"}, "mid:succeeded out:succeeded other:succeeded", ""},
		"a target is dropped":     {chain, wiring{in: "mid"}, "mid:succeeded", ""},
	} {
		for _, midType := range []string{"test.send", "test.process"} {
			if midType == "test.process" && c.after.mid == "" {
				continue // a processor must lead somewhere
			}
			for _, restarts := range []bool{false, true} {
				t.Run(name, func(t *testing.T) {
					r, out := start(t, wired(c.before.in, c.before.mid, midType, c.before.out))
					check(t, r.Pause(ctx, "f/mid", "ann"))
					id := r.Deliver("f/in", "a", "")
					after := wired(c.after.in, c.after.mid, midType, c.after.out)
					if restarts {
						r.Close()
						r.Start(after)
					} else {
						must(r.Reload(ctx, r.Load(after)))
					}
					check(t, r.Resume(ctx, "f/mid", "ann"))
					r.Advance(minute)
					job := r.Job(id)
					equal(t, "steps", states(job), c.steps)
					if later := r.Job(r.Deliver("f/in", "b", "")); later.Counts.Failed > 0 {
						t.Errorf("a later file has %s", states(later))
					}
					if c.cause == "" {
						return
					}
					held, sends := job.Steps[len(job.Steps)-1], len(out.Sends())
					if !held.Failure.Held || !strings.Contains(held.Failure.Cause, c.cause) {
						t.Errorf("the step has %+v", held.Failure)
					}
					must(r.Retry(ctx, byID(held.ID)))
					r.Advance(minute)
					equal(t, "sends after a retry", len(out.Sends()), sends+1)
				})
			}
		}
	}
}

func TestAProcessorsOutputDoesNotMissATargetWhenTheFlowIsRewired(t *testing.T) {
	wired := func(in, mid string) string {
		return flowFile("in: {type: test.receive, next: ["+in+"]}", "mid: {type: test.process, next: ["+mid+"]}", "out: {type: test.send}", "other: {type: test.send}")
	}
	r, _ := start(t, wired("mid", "other, out"))
	check(t, r.Pause(ctx, "f/mid", "ann"))
	id := r.Deliver("f/in", "a", "")
	must(r.Reload(ctx, r.Load(wired("mid, out", "other"))))
	check(t, r.Resume(ctx, "f/mid", "ann"))
	r.Advance(minute)
	equal(t, "steps", states(r.Job(id)), "mid:succeeded other:succeeded out:failed")
}
