package dedupe_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/dedupe"
	"github.com/waybill-flow/waybill/connectors/discard"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestDiscardKeepsACopyWhoseFirstHasFailed(t *testing.T) {
	s := start(t, "on_duplicate: discard")
	s.bothFail(flow.Denied)
	first := s.give("a", "pay")
	s.Advance(flow.Day)
	second := s.give("b", "pay")
	s.wantRepeat(second, first.Job)
	s.do(s.Cancel, engine.Request{IDs: []string{first.Job}})
	s.do(s.Retry, engine.Request{IDs: []string{second.ID}})
	s.wantPassed(s.Job(second.Job).Steps[0])
}

func TestACopyWaitsForWhatBecomesOfTheFirst(t *testing.T) {
	for _, keys := range []string{"", "window: 1h", "ordered: true"} {
		for _, canceled := range []bool{false, true} {
			t.Run(keys, func(t *testing.T) {
				s := start(t, "on_duplicate: discard, warn_after: 10m, "+keys)
				if err := s.Pause(t.Context(), "f/convert", "ann"); err != nil {
					t.Fatal(err)
				}
				first, second, third := s.give("a", "pay"), s.give("b", "pay"), s.give("c", "pay")
				s.wantPassed(s.give("d", "other"))
				s.Advance(5 * time.Hour)
				if step := s.Job(second.Job).Steps[0]; !step.AwaitsFirstCopy() || len(step.Attempts) > 0 {
					t.Fatalf("the second is %+v", step)
				}
				for _, notice := range s.Notices(record.NoticeRaised) {
					if notice.Connector == "f/once" {
						t.Errorf("the copies raised %+v", notice)
					}
				}
				if canceled {
					s.do(s.Cancel, engine.Request{IDs: []string{first.Job}})
				}
				if err := s.Resume(t.Context(), "f/convert", "ann"); err != nil {
					t.Fatal(err)
				}
				s.Advance(0)
				for _, job := range []string{second.Job, third.Job} {
					if status := s.Job(job).Status; status != record.StatusSucceeded {
						t.Errorf("a copy is %s", status)
					}
				}
				if sends := s.Partner("f/out").Sends(); len(sends) != 2 {
					t.Errorf("canceled is %v, and the partner got %v", canceled, sends)
				}
			})
		}
	}
}

func TestACopyThatWaitsLetsRunOnceEnd(t *testing.T) {
	s := start(t, "on_duplicate: discard")
	if err := s.Pause(t.Context(), "f/convert", "ann"); err != nil {
		t.Fatal(err)
	}
	s.give("a", "pay")
	s.give("b", "pay")
	s.Close()
	s.Open("")
	if sum, err := s.RunOnce(t.Context()); err != nil || sum.Unfinished != 2 || !sum.OK() {
		t.Errorf("the summary is %+v, %v", sum, err)
	}
}

func TestDiscardKeepsACopyWhoseFirstOnlyMayHaveArrived(t *testing.T) {
	s := start(t, "on_duplicate: discard")
	s.bothFail(flow.Denied)
	s.Partner("f/out").OnSend(func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer").MayHaveDelivered()
	})
	first := s.give("a", "pay")
	s.Advance(time.Minute)
	s.do(s.Cancel, engine.Request{IDs: []string{first.Job}})
	s.wantRepeat(s.give("b", "pay"), first.Job)
}

func TestDiscardKeepsACopyThatOneTargetLacks(t *testing.T) {
	s := start(t, "on_duplicate: discard")
	s.Partner("f/out").Fails(flow.Denied)
	first, second := s.give("a", "pay"), s.give("b", "pay")
	if !second.AwaitsFirstCopy() {
		t.Fatalf("while one target retries, the second is %s", second.State)
	}
	s.Advance(time.Hour)
	s.wantRepeat(s.Job(second.Job).Steps[0], first.Job)
	s.do(s.Cancel, engine.Request{IDs: []string{first.Job, second.Job}})
	s.wantRepeat(s.give("c", "pay"), first.Job)
	s.skip(4 * flow.Day) // past retention
	s.wantRepeat(s.give("d", "pay"), first.Job)
}

func TestARepeatThatHasSupersededANewerRowIsNotDropped(t *testing.T) {
	flowFile := strings.Replace(flowFile("on_duplicate: discard"), "format: lines", "format: csv, key: id", 1)
	s := site{enginetest.Start(t, flowFile, dedupe.Connector, split.Connector), t}
	monday := s.Deliver("f/rows", "monday.csv", "id,n\nA,100\n")
	if err := s.Pause(t.Context(), "f/convert", "ann"); err != nil {
		t.Fatal(err)
	}
	tuesday := s.Deliver("f/rows", "tuesday.csv", "id,n\nA,250\n")
	again := s.Job(s.Deliver("f/rows", "monday.csv", "id,n\nA,100\n")).Steps[1]
	s.wantRepeat(again, monday)
	if !strings.Contains(again.Failure.Hint, tuesday) {
		t.Errorf("the hint is %q", again.Failure.Hint)
	}
}

func TestDiscardKeepsACopyWhoseRowsRestOnAnEarlierJob(t *testing.T) {
	t.Parallel()
	s := site{enginetest.Start(t, `flows:
  f:
    connectors:
      once: {type: dedupe, on_duplicate: discard, next: rows}
      rows: {type: split, format: lines, key: '{{.Item}}', skip_unchanged: true, next: out}
      out: {type: test.send}`, dedupe.Connector, split.Connector), t}
	s.Partner("f/out").Fails(flow.Temporary)
	earlier := s.give("monday", "a\nb\n")
	first := s.give("tuesday", "a\n")
	s.do(s.Cancel, engine.Request{IDs: []string{earlier.Job}})
	s.wantRepeat(s.give("tuesday again", "a\n"), first.Job)

	s.Partner("f/out").OnSend(nil)
	s.give("wednesday", "c\nd\n")
	s.give("thursday", "c\n")
	if step := s.give("thursday again", "c\n"); step.State != record.Succeeded {
		t.Errorf("a copy whose rows were all delivered is %s: %v", step.State, step.Failure)
	}
}

func TestACopyThatOnlyReachedADiscardIsNoFirstCopy(t *testing.T) {
	t.Parallel()
	wired := func(next string) string {
		return `flows:
  f:
    connectors:
      once: {type: dedupe, on_duplicate: discard, next: [` + next + `]}
      rows: {type: split, format: lines, next: bin}
      bin: {type: discard}
      out: {type: test.send}`
	}
	for _, before := range []string{"bin", "rows", "bin, out", "rows, out"} {
		s := site{enginetest.Start(t, wired(before), dedupe.Connector, split.Connector, discard.Connector), t}
		s.give("first", "a\nb\n")
		if _, err := s.Reload(t.Context(), s.Load(wired("out"))); err != nil {
			t.Fatal(err)
		}
		if step := s.give("second", "a\nb\n"); step.State != record.Succeeded || len(s.Partner("f/out").Sends()) != 1 {
			t.Errorf("after %s the second is %s, and the partner has %d", before, step.State, len(s.Partner("f/out").Sends()))
		}
	}
}

func TestARepeatThatIsSavedAnewIsHeld(t *testing.T) {
	s := start(t, "")
	first := s.give("a", "pay\n")
	second := s.give("b", "pay\n")
	edit := s.Job(s.Edit("f/once", "f/once", second.Job, "pay\r\n"))
	if cause := edit.Steps[0].Cause(); !strings.Contains(cause, "a repeat of job "+first.Job) || len(s.Partner("f/out").Sends()) != 1 {
		t.Errorf("the edit has %q", cause)
	}
}
