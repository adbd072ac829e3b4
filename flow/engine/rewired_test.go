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
		"a chain becomes a fan":   {chain, fan, "mid:succeeded out:failed", "would never take it to f/out"},
		"a fan becomes a chain":   {fan, chain, "mid:succeeded out:succeeded out:failed", "to f/out already"},
		"a chain is turned round": {chain, turned, "mid:succeeded out:failed", "would never take it to f/out"},
		"and turned back":         {turned, chain, "out:succeeded mid:succeeded out:failed", "to f/out already"},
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

func TestAFileOnItsWayTakesNoOtherFilesWayWhenTheFlowIsRewired(t *testing.T) {
	// Each connector is "NAME TYPE KEYS".
	wired := func(connectors string) string {
		var lines []string
		for connector := range strings.SplitSeq(connectors, "; ") {
			words := append(strings.SplitN(connector, " ", 3), "")
			lines = append(lines, words[0]+": {type: test."+words[1]+", "+words[2]+"}")
		}
		return flowFile(lines...)
	}
	const shared = "in receive next: mid; in2 receive next: mid; "
	for name, c := range map[string]struct{ before, after, steps string }{
		"a processor comes before it now": {
			"in receive next: mid; mid process next: seal; seal process next: out; out send",
			"in receive next: seal; seal process next: mid; mid process next: out; out send", "mid:succeeded out:failed seal:failed"},
		"a processor comes after it now": {
			"in receive next: seal; seal process next: mid; mid process next: out; out send",
			"in receive next: mid; mid process next: seal; seal process next: out; out send", "seal:succeeded mid:succeeded seal:failed"},
		"its processor leads to another partner": {
			shared + "mid process next: out; out send",
			"in receive next: own; own process next: out, workers: 2; in2 receive next: mid; mid process next: other; out send; other send",
			"mid:succeeded other:failed out:failed"},
		"its target is another partner": {
			shared + "mid send workers: 2",
			"in receive next: out; in2 receive next: mid; mid send workers: 3; out send workers: 4", "mid:failed"},
		"its target only has other settings": {shared + "mid send workers: 2", shared + "mid send workers: 3", "mid:succeeded"},
		"its target is left to finish": {
			"in receive next: mid; mid send workers: 2", "in receive next: out; mid send workers: 3; out send workers: 4", "mid:succeeded"},
		"a processor is put in": {
			"in receive next: mid; mid process next: out; out send",
			"in receive next: mid; mid process next: seal; seal process next: out; out send", "mid:succeeded seal:succeeded out:succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, wired(c.before))
			check(t, r.Pause(ctx, "f/mid", "ann"))
			id := r.Deliver("f/in", "a", "")
			must(r.Reload(ctx, r.Load(wired(c.after))))
			check(t, r.Resume(ctx, "f/mid", "ann"))
			r.Advance(minute)
			equal(t, "steps", states(r.Job(id)), c.steps)
			if c.steps == "mid:failed" {
				must(r.Retry(ctx, byID(id)))
				r.Advance(minute)
				equal(t, "after a retry", states(r.Job(id)), "mid:succeeded")
			}
		})
	}
}
