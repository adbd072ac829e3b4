package dedupe_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/dedupe"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestConformance(t *testing.T) {
	flowtest.Processor{Type: dedupe.Connector, Settings: func(*testing.T, *flowtest.Env) string { return "window: 1h" }}.Run(t)
}

// A site is an engine in which f/once leads through a processor to f/out and f/copy.
type site struct {
	*enginetest.Rig
	*testing.T
}

func flowFile(keys string) string {
	return fmt.Sprintf(`retention: 2d
flows:
  f:
    connectors:
      rows: {type: split, format: lines, next: once}
      once: {type: dedupe, next: convert, %s}
      convert: {type: test.process, next: [out, copy]}
      out: {type: test.send, retry: {max_attempts: 2, interval: 1m}}
      copy: {type: test.send, retry: {max_attempts: 2, interval: 1m}}`, keys)
}

func start(t *testing.T, keys string) site {
	t.Parallel()
	return site{enginetest.Start(t, flowFile(keys), dedupe.Connector, split.Connector), t}
}

// give returns the step of a file at f/once.
func (s site) give(name, content string) record.Step {
	return s.Job(s.Deliver("f/once", name, content)).Steps[0]
}

func (s site) wantPassed(step record.Step) {
	s.Helper()
	if step.State != record.Succeeded || len(s.Job(step.Job).Steps) == 1 {
		s.Fatalf("%s did not pass: %s, %v, %v", step.Name, step.State, step.Failure, step.Receipt)
	}
}

func (s site) wantRepeat(step record.Step, of string) {
	s.Helper()
	if step.State != record.Failed || step.Failure.Class != flow.Rejected || !strings.Contains(step.Failure.Cause, of) || step.Repeats != of {
		s.Fatalf("%s is %s with %v, want a repeat of %s", step.Name, step.State, step.Failure, of)
	}
}

func (s site) do(order func(context.Context, engine.Request) (engine.Answer, error), r engine.Request) engine.Answer {
	s.Helper()
	answer, err := order(s.Context(), r)
	if err != nil {
		s.Fatal(err)
	}
	s.Advance(0)
	return answer
}

func (s site) bothFail(class flow.Class) {
	s.Partner("f/out").Fails(class)
	s.Partner("f/copy").Fails(class)
}

// skip moves the clock in a few hops, since retention takes one leap for a wrong date.
func (s site) skip(d time.Duration) {
	const hop = 12 * time.Hour
	for ; d > 0; d -= hop {
		s.Jump(min(d, hop))
		s.Advance(0)
	}
}

func TestOnlyForceOnItsOwnIDLetsARepeatThrough(t *testing.T) {
	s := start(t, "")
	first, second := s.give("a", "pay"), s.give("b", "pay")
	s.wantPassed(s.give("a", "other"))
	s.wantRepeat(second, first.Job)
	for _, r := range []engine.Request{
		{IDs: []string{second.ID}}, {IDs: []string{second.Job}, Force: true}, {Filter: store.Filter{Status: "failed"}, Force: true},
	} {
		s.do(s.Retry, r)
		s.wantRepeat(s.Job(second.Job).Steps[0], first.Job)
	}
	if s.do(s.Confirm, engine.Request{IDs: []string{second.ID}}).Changed > 0 {
		t.Error("confirm took a repeat")
	}
	s.do(s.Retry, engine.Request{IDs: []string{second.ID}, Force: true})
	s.wantPassed(s.Job(second.Job).Steps[0])
	s.wantRepeat(s.give("c", "pay"), first.Job)
	if sends := len(s.Partner("f/out").Sends()); sends != 3 {
		t.Errorf("%d files went", sends)
	}
}

func TestDiscardDropsOnlyEqualBytes(t *testing.T) {
	s := start(t, "key: json.id, on_duplicate: discard")
	first := s.give("a", `{"id": 7, "sum": 1}`)
	equal := s.give("b", `{"id": 7, "sum": 1}`)
	if job := s.Job(equal.Job); job.Status != record.StatusSucceeded || len(job.Steps) != 1 || !strings.Contains(equal.Receipt.Summary, first.Job) {
		t.Errorf("the equal one is %+v", job)
	}
	s.wantRepeat(s.give("c", `{"id": 7, "sum": 2}`), first.Job)
	for range 2 {
		if empty := s.give("d", `{"id": ""}`); empty.State != record.Failed || empty.Repeats != "" {
			t.Errorf("an empty key is %s, and repeats %q", empty.State, empty.Repeats)
		}
	}
}

func TestTheWindowOutlastsRetentionRestartsAndRenames(t *testing.T) {
	s := start(t, "window: 10d")
	first := s.give("a", "pay")
	s.skip(10*flow.Day - time.Second)
	s.Crash()
	s.Start(strings.ReplaceAll(flowFile("window: 10d"), "once", "renamed"))
	if left := s.Jobs(store.Filter{}); len(left) > 0 {
		t.Fatalf("retention has left %v", left)
	}
	again := func() record.Step { return s.Job(s.Deliver("f/renamed", "b", "pay")).Steps[0] }
	s.wantRepeat(again(), first.Job)
	s.skip(time.Second)
	s.wantPassed(again())

	s.skip(12 * flow.Day)
	if memory, err := s.Store().Memory(t.Context(), "f/once"); err != nil || memory.Arrivals > 0 {
		t.Errorf("past the window it remembers %+v, %v", memory, err)
	}
}

func TestOfManyThatComeTogetherOnePasses(t *testing.T) {
	s := start(t, "")
	var together sync.WaitGroup
	for range 40 {
		together.Go(func() { s.Put("f/once", "a", "pay") })
	}
	together.Wait()
	s.Advance(0)
	if sends, failed := s.Partner("f/out").Sends(), s.Jobs(store.Filter{Status: "failed"}); len(sends) != 1 || len(failed) != 39 {
		t.Errorf("%d went, and %d failed", len(sends), len(failed))
	}
}

func TestWhatBecameOfTheFirstCopyDecides(t *testing.T) {
	lost := func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer").MayHaveDelivered()
	}
	for name, c := range map[string]struct {
		partners       func(site)
		cancel, repeat bool
	}{
		"rejected":                     {partners: func(s site) { s.bothFail(flow.Rejected) }},
		"canceled":                     {partners: func(s site) { s.bothFail(flow.Temporary) }, cancel: true},
		"failed, and can be retried":   {partners: func(s site) { s.bothFail(flow.Denied) }, repeat: true},
		"rejected by one of two":       {partners: func(s site) { s.Partner("f/out").Fails(flow.Rejected) }, repeat: true},
		"canceled after one delivery":  {partners: func(s site) { s.Partner("f/out").Fails(flow.Denied) }, cancel: true, repeat: true},
		"canceled after a lost answer": {partners: func(s site) { s.bothFail(flow.Denied); s.Partner("f/out").OnSend(lost) }, cancel: true, repeat: true},
	} {
		for _, later := range []time.Duration{time.Hour, 6 * flow.Day} { // before and after retention
			t.Run(fmt.Sprint(name, " ", later), func(t *testing.T) {
				s := start(t, "")
				c.partners(s)
				first := s.give("a", "pay")
				s.Advance(time.Minute)
				if c.cancel {
					s.do(s.Cancel, engine.Request{IDs: []string{first.Job}})
				}
				s.skip(later)
				if left := s.Jobs(store.Filter{}); c.cancel && later > time.Hour && len(left) > 0 {
					t.Fatalf("retention has left %v", left)
				}
				if c.repeat {
					s.wantRepeat(s.give("b", "pay"), first.Job)
				} else {
					s.wantPassed(s.give("b", "pay"))
				}
			})
		}
	}
}

func TestTheFirstCopyYieldsToTheSecond(t *testing.T) {
	s := start(t, "")
	s.bothFail(flow.Rejected)
	first := s.give("a", "pay")
	s.Partner("f/out").OnSend(nil)
	second := s.give("b", "pay")
	s.wantRepeat(s.give("c", "pay"), second.Job)
	answer := s.do(s.Retry, engine.Request{IDs: []string{first.Job}, Force: true})
	if answer.Changed > 0 || !strings.Contains(answer.Results[0].Refusal, second.Job) {
		t.Fatalf("a retry of the first gave %+v", answer)
	}
	if answer := s.do(s.Retry, engine.Request{IDs: []string{answer.Results[0].ID}, Force: true}); answer.Changed != 1 {
		t.Errorf("a retry by its own ID gave %+v", answer)
	}
}

func TestEachItemHasAFateOfItsOwn(t *testing.T) {
	s := start(t, "on_duplicate: discard")
	refuse := func(_ context.Context, send enginetest.Send) error {
		if strings.HasPrefix(send.Data, "bad") {
			return flow.Fail(flow.Rejected, "no")
		}
		return nil
	}
	s.Partner("f/out").OnSend(refuse)
	s.Partner("f/copy").OnSend(refuse)
	s.Deliver("f/rows", "1.txt", "a\nbad\nb\na\n")
	s.Deliver("f/rows", "2.txt", "b\nbad\nc\n")
	count := map[string]int{}
	for _, send := range s.Partner("f/out").Sends() {
		count[strings.TrimSpace(send.Data)]++
	}
	if got := fmt.Sprint(count); got != "map[a:1 b:1 bad:2 c:1]" {
		t.Errorf("the partner got %s", got)
	}
}

func TestAnEditIsNoRepeatOfTheFileThatItSupersedes(t *testing.T) {
	t.Parallel()
	s := site{enginetest.Start(t, flowFile("key: name")+"\n      in: {type: test.receive, poll: 1h, next: once}", dedupe.Connector, split.Connector), t}
	s.bothFail(flow.Denied)
	var jobs []string
	s.Partner("f/in").OnPoll(func(ctx context.Context, in flow.Intake) error {
		arrival := flow.Arrival{Files: []flow.File{{Name: "pay.xml", Body: strings.NewReader(fmt.Sprint(len(jobs)))}}}
		if len(jobs) > 0 {
			arrival.Supersedes = jobs[0]
		}
		accepted, err := in.Accept(ctx, arrival)
		jobs = append(jobs, accepted.Job)
		return err
	})
	s.Advance(2 * time.Hour)
	s.wantPassed(s.Job(jobs[1]).Steps[0])
}

func TestAnEarlierStepOfACopyThatHasYieldedIsNotReplayed(t *testing.T) {
	s := start(t, "")
	s.bothFail(flow.Rejected)
	first := s.give("a", "pay")
	second := s.give("b", "pay")
	answer := s.do(s.Replay, engine.Request{IDs: []string{s.Job(first.Job).Steps[1].ID}})
	if answer.Changed > 0 || !strings.Contains(answer.Results[0].Refusal, second.Job) {
		t.Errorf("the replay gave %+v", answer)
	}
}

func TestANumberIsOneKeyHoweverItIsWritten(t *testing.T) {
	s := start(t, "key: json.id")
	first := s.give("a", `{"id":20}`)
	s.wantRepeat(s.give("b", `{"id":20.0}`), first.Job)
	s.wantPassed(s.give("c", `{"id":2.0}`))
}
