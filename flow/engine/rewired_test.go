package engine_test

import (
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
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
			r, _ := start(t, wiredInShort(c.before))
			check(t, r.Pause(ctx, "f/mid", "ann"))
			id := r.Deliver("f/in", "a", "")
			must(r.Reload(ctx, r.Load(wiredInShort(c.after))))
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

func TestRewiringAroundDetoursAndReplacedConnectors(t *testing.T) {
	// mid refuses the file. It waits at the connector that is paused.
	const mid = "mid send retry: {max_attempts: 1}, "
	for name, c := range map[string]struct{ paused, before, after, steps string }{
		"a fallback would repeat the ledger": {"mid",
			"in receive next: [mid, led]; " + mid + "fallback: b; b send to: b; led send",
			"in receive next: mid; " + mid + "fallback: b, next: led; b send to: b, next: led; led send",
			"mid:superseded led:succeeded b:succeeded led:failed"},
		"a fallback would miss the ledger": {"mid",
			"in receive next: mid; " + mid + "fallback: b, next: led; b send to: b, next: led; led send",
			"in receive next: [mid, led]; " + mid + "fallback: b; b send to: b; led send",
			"mid:superseded b:succeeded led:failed"},
		"a target becomes the fallback": {"mid",
			"in receive next: [mid, b]; " + mid + "; b send", "in receive next: mid; " + mid + "fallback: b; b send",
			"mid:superseded b:succeeded b:failed"},
		"a target becomes the red path": {"mid",
			"in receive next: [mid, b]; " + mid + "; b send", "in receive next: mid; " + mid + "on_error: b; b send",
			"mid:failed b:succeeded b:failed"},
		"a fallback is added": {"mid",
			"in receive next: mid; " + mid, "in receive next: mid; " + mid + "fallback: b; b send", "mid:superseded b:succeeded"},
		"a red path is added": {"mid",
			"in receive next: mid; " + mid, "in receive next: mid; " + mid + "on_error: b; b send", "mid:failed b:succeeded"},
		"the fallback is given to another source": {"b",
			"in receive next: mid; in2 receive next: mid; " + mid + "fallback: b; b send to: b",
			"in receive next: mid; in2 receive next: b; " + mid + "; b send to: other", "mid:superseded b:failed"},
		"a red path would lose its end": {"b",
			"in receive next: mid; " + mid + "on_error: b; b send to: b, next: led; led send",
			"in receive next: mid; " + mid + "on_error: [b, led]; b send to: b; led send", "mid:failed b:succeeded led:failed"},
		"the source is gone, and the target is another partner": {"b",
			"in receive next: b; in2 receive next: led; b send to: b; led send", "in2 receive next: b; b send to: other", "b:failed"},
		"the source is gone, and the target is the same": {"b",
			"in receive next: b; in2 receive next: b; b send to: b", "in2 receive next: b; b send to: b", "b:succeeded"},
		"crossed wires are put right": {"b",
			"in receive next: b; in2 receive next: led; b send to: b; led send",
			"in receive next: led; in2 receive next: b; b send to: b; led send", "b:failed"},
		"a target moves, with another name and address": {"b",
			"in receive next: b; b send to: b, next: led; led send", "in receive next: [b, new]; b send to: b; new send to: new",
			"b:succeeded new:failed"},
		"a chain becomes a fan further on": {"b",
			"in receive next: b; b send to: b, next: c; c send to: c, next: led; led send",
			"in receive next: b; b send to: b, next: [c, led]; c send to: c; led send", "b:succeeded c:succeeded led:succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, wiredInShort(c.before))
			r.Partner("f/mid").Fails(flow.Denied)
			paused := flow.At("f", c.paused)
			check(t, r.Pause(ctx, paused, "ann"))
			id := r.Deliver("f/in", "a", "")
			must(r.Reload(ctx, r.Load(wiredInShort(c.after))))
			check(t, r.Resume(ctx, paused, "ann"))
			r.Advance(minute)
			equal(t, "steps", states(r.Job(id)), c.steps)
		})
	}
}

func TestConfirmGoesOnAfterATargetThatRewiringWouldRepeat(t *testing.T) {
	r, _ := start(t, wiredInShort("in receive next: a; a send to: a, next: b; b send to: b, next: c; c send"))
	check(t, r.Pause(ctx, "f/b", "ann"))
	id := r.Deliver("f/in", "a", "")
	must(r.Reload(ctx, r.Load(wiredInShort("in receive next: b; a send to: a, next: c; b send to: b, next: a; c send"))))
	check(t, r.Resume(ctx, "f/b", "ann"))
	r.Advance(minute)
	equal(t, "steps", states(r.Job(id)), "a:succeeded b:succeeded a:failed")
	_, _ = r.Retry(ctx, byID(id)) // which is refused
	must(r.Confirm(ctx, byID(r.Job(id).Steps[2].ID)))
	r.Advance(minute)
	equal(t, "steps", states(r.Job(id)), "a:succeeded b:succeeded a:succeeded c:succeeded")
	equal(t, "sends to a", len(r.Partner("f/a").Sends()), 1)
}

// wiredInShort makes a flow file of connectors that are each written "NAME TYPE KEYS".
func wiredInShort(connectors string) string {
	var lines []string
	for connector := range strings.SplitSeq(connectors, "; ") {
		words := append(strings.SplitN(connector, " ", 3), "")
		lines = append(lines, words[0]+": {type: test."+words[1]+", "+words[2]+"}")
	}
	return flowFile(lines...)
}
