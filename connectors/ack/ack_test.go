package ack_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// A file's key is its content. An answer is "KEY STATUS REASON".
const bankFlow = `
defaults: {warn_after: 10m}
flows:
  f:
    connectors:
      bank: {type: test.send, retry: {interval: 1m, max_attempts: 3}, next: [wait, copy]}
      copy: {type: test.send}
      wait: {type: ack.wait, key: text, within: 1h, next: after, on_error: red, WAIT}
      after: {type: test.send}
      red: {type: test.send}
      lines: {type: split, format: lines, next: match}
      match:
        type: ack.match
        for: wait
        key: capture(text, "^(\\S+)")
        accepted: text contains " ok"
        refused: text contains " no"
        reason: capture(text, "^\\S+ \\S+ (.*)")
`

type rig struct {
	*enginetest.Rig
	t *testing.T
}

func flowWith(waitKeys string) string { return strings.Replace(bankFlow, "WAIT", waitKeys, 1) }

func start(t *testing.T, waitKeys string) rig {
	return rig{enginetest.Start(t, flowWith(waitKeys), ack.Wait, ack.Match, split.Connector), t}
}

func (r rig) send(key string) (job string) { return r.Deliver("f/bank", key+".xml", key) }

func (r rig) answer(text string) (job string) { return r.Deliver("f/match", "status.txt", text) }

func (r rig) step(job, connector string) record.Step {
	r.t.Helper()
	for _, s := range r.Job(job).Steps {
		if s.Connector == connector {
			return s
		}
	}
	r.t.Fatalf("the job has no step at %s", connector)
	return record.Step{}
}

// is checks the state of a job's step at a connector, and what its cause holds.
func (r rig) is(job, connector string, state record.StepState, cause ...string) record.Step {
	r.t.Helper()
	s := r.step(job, connector)
	if s.State != state {
		r.t.Fatalf("%s is %s, want %s (%v)", connector, s.State, state, s.Failure)
	}
	for _, part := range cause {
		if !strings.Contains(s.Failure.Cause, part) {
			r.t.Errorf("the cause %q lacks %q", s.Failure.Cause, part)
		}
	}
	return s
}

func (r rig) got(connector flow.Address, want int) {
	r.t.Helper()
	if sends := len(r.Partner(connector).Sends()); sends != want {
		r.t.Errorf("%s got %d sends, want %d", connector, sends, want)
	}
}

type action func(context.Context, engine.Request) (engine.Answer, error)

func (r rig) order(act action, id string) (changed int) {
	r.t.Helper()
	answer, err := act(r.t.Context(), engine.Request{IDs: []string{id}, By: "ann"})
	if err != nil {
		r.t.Fatal(err)
	}
	r.Advance(0)
	return answer.Changed
}

func (r rig) sound() {
	r.t.Helper()
	if audit, err := r.Store().Verify(r.t.Context()); err != nil || audit.FaultCount > 0 {
		r.t.Errorf("verify: %v, %v", audit.Faults, err)
	}
}

func TestAnAcceptanceFeedsTheBluePathOnce(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.Advance(30 * time.Minute)
	r.Crash()
	r.Start("")
	r.answer("a wait under review")
	r.is(job, "wait", record.AwaitingAck)
	answer := r.answer("a ok with a remark")
	r.answer("a ok with a remark")
	r.Advance(2 * time.Hour)

	wait := r.is(job, "wait", record.Succeeded)
	if got := wait.Receipt; string(got.Evidence) != "a ok with a remark" || got.Summary != "accepted in status.txt: with a remark" {
		t.Errorf("the receipt is %+v", got)
	}
	if links := wait.Wait.Answers; len(links) != 3 || links[0].Verdict != flow.AnswerPends || links[1].Job != answer {
		t.Errorf("the wait links to %+v", links)
	}
	if links := r.is(answer, "match", record.Succeeded).Answered; len(links) != 1 || links[0].Step != wait.ID || links[0].Job != job {
		t.Errorf("the answer links to %+v", links)
	}
	if found := r.Jobs(store.Filter{Ref: "a"}); len(found) != 1 || found[0].ID != job {
		t.Errorf("the key finds %+v", found)
	}
	if warnings := r.Notices(record.NoticeRaised); len(warnings) > 0 {
		t.Errorf("the wait tripped warn_after: %+v", warnings)
	}
	r.got("f/after", 1)
	r.got("f/bank", 1)
	r.sound()
}

func TestARefusalWinsInEitherOrder(t *testing.T) {
	for _, answers := range [][]string{{"a ok", "a no account closed"}, {"a no account closed", "a ok"}, {"a no account closed, not ok"}} {
		r := start(t, "")
		job := r.send("a")
		for _, answer := range append(answers, answers...) {
			r.answer(answer)
		}
		wait := r.is(job, "wait", record.Failed, "account closed")
		if f := wait.Failure; f.Class != flow.Rejected || !f.Held || f.Wait != flow.WaitRefused || !strings.Contains(string(wait.Receipt.Evidence), "closed") {
			t.Errorf("%q: the failure is %+v, the receipt %+v", answers, f, wait.Receipt)
		}
		if failed := r.Job(job).Outcomes.Failed; failed != 1 {
			t.Errorf("%q: %d outcomes have failed", answers, failed)
		}
		r.got("f/red", 1)
		r.sound()
	}
}

func TestOnlyANewRefusalReopensWhatAPersonHasSettled(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.answer("a no first payment")
	r.order(r.Cancel, job)
	r.answer("a no first payment")
	r.answer("a ok")
	r.is(job, "wait", record.Canceled)
	r.answer("a no second payment")
	r.is(job, "wait", record.Failed, "second payment")
	r.answer("a no third payment")
	r.got("f/red", 3)
}

func TestAnAcceptanceAfterACancelIsReported(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.order(r.Cancel, job)
	r.answer("a ok")
	r.answer("a ok")
	if reports := r.Notices(record.NoticeReported); len(reports) != 1 || reports[0].Name != "a.xml" {
		t.Errorf("the reports are %+v", reports)
	}
	r.got("f/after", 0)
}

func TestRetryOnlyWaitsAgain(t *testing.T) {
	r := start(t, "on_silence: resend")
	job := r.send("a")
	r.answer("a ok")
	r.answer("a no")
	r.order(r.Retry, job)
	r.is(job, "wait", record.AwaitingAck)
	r.Advance(time.Hour)
	r.is(job, "wait", record.Failed, "no new answer")
	r.order(r.Retry, job)
	r.answer("a ok after all")
	if got := r.Job(job); got.Status != record.StatusSucceeded || got.Summary != "2 succeeded" {
		t.Errorf("the job is %s: %s", got.Status, got.Summary)
	}
	r.got("f/bank", 1)
	r.got("f/after", 1)
	r.sound()
}

func TestSilenceThrowsAndALateAnswerCounts(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.Advance(time.Hour - 1)
	r.is(job, "wait", record.AwaitingAck)
	r.Advance(1)
	if f := r.is(job, "wait", record.Failed, `"a"`, "1h").Failure; f.Class != flow.Unacknowledged || !f.Held || f.Wait != flow.WaitUnanswered {
		t.Errorf("the failure is %+v", f)
	}
	r.Advance(flow.Day)
	r.answer("a ok")
	r.is(job, "after", record.Succeeded)
	if mended := len(r.Notices(record.NoticeMended)); mended != 1 {
		t.Errorf("%d alerts were closed", mended)
	}
	r.got("f/bank", 1)
}

func TestSilenceMaySucceed(t *testing.T) {
	r := start(t, "on_silence: succeed")
	job := r.send("a")
	r.Advance(time.Hour)
	r.is(job, "after", record.Succeeded)
	r.answer("a no too late")
	r.is(job, "wait", record.Failed, "too late")
}

func TestAnAnswerThatCameDuringAStopIsReadBeforeSilenceCounts(t *testing.T) {
	r := start(t, "on_silence: resend, resend: {max_attempts: 1}")
	answered, silent := r.send("a"), r.send("b")
	r.Close()
	r.Jump(flow.Day)
	r.Start("")
	r.Advance(time.Minute)
	r.is(r.send("c"), "wait", record.AwaitingAck)
	r.answer("a ok")
	r.Advance(time.Minute)
	r.is(answered, "wait", record.Succeeded)
	r.is(silent, "wait", record.Failed)
	r.got("f/red", 1)
}

func TestRunOnceReadsAnswersFirstAndLeavesTheRestWaiting(t *testing.T) {
	r := start(t, "")
	answered, silent := r.send("a"), r.send("b")
	r.Close()
	r.Jump(flow.Day)
	r.Open("")
	r.Put("f/lines", "status.txt", "a ok")
	r.Put("f/bank", "c.xml", "c")
	sum, err := r.RunOnce(t.Context())
	if err != nil || sum.Failed != 1 || sum.Unfinished != 1 || fmt.Sprint(sum.Awaiting) != "[{f/wait 1}]" {
		t.Errorf("the summary is %+v, %v", sum, err)
	}
	r.is(answered, "wait", record.Succeeded)
	r.is(silent, "wait", record.Failed)
}

func TestResendsKeepTheOperationIDAndFeedNoPathAgain(t *testing.T) {
	r := start(t, "on_silence: resend, resend: {max_attempts: 3}")
	job := r.send("a")
	r.Advance(3*time.Hour - 1)
	r.is(job, "wait", record.AwaitingAck)
	r.Advance(flow.Day)
	r.is(job, "wait", record.Failed, "after 3 sends")
	bank := r.Partner("f/bank")
	if times := fmt.Sprint(bank.Times()); times != "[0s 1h0m0s 2h0m0s]" || bank.Sends()[2].Step != bank.Sends()[0].Step {
		t.Errorf("the sends are %+v, at %s", bank.Sends(), times)
	}
	r.got("f/copy", 1)
	r.sound()
}

func TestAPendingAnswerPreventsAResend(t *testing.T) {
	r := start(t, "on_silence: resend")
	job := r.send("a")
	r.answer("a wait under review")
	r.Advance(flow.Day)
	r.is(job, "wait", record.Failed, "no final answer", "under review")
	r.got("f/bank", 1)
}

func TestAnAnswerCallsOffAResendThatHasNotGone(t *testing.T) {
	for _, late := range []time.Duration{time.Second, 10 * time.Minute} {
		r := start(t, "on_silence: resend")
		job := r.send("a")
		r.Partner("f/bank").Fails(flow.Temporary)
		r.Advance(time.Hour + late)
		sends := len(r.Partner("f/bank").Sends())
		r.answer("a ok")
		r.Advance(flow.Day)
		if status := r.Job(job).Status; status != record.StatusSucceeded || sends < 2 {
			t.Errorf("the job is %s after %d sends", status, sends)
		}
		r.got("f/bank", sends)
		r.got("f/copy", 1)
		r.sound()
	}
}

func TestAnEarlyAnswerWaitsAndAStrayOneThrows(t *testing.T) {
	r := start(t, "")
	answers := r.Deliver("f/lines", "status.txt", "a ok\nstray ok\nb no\n")
	a, b := r.send("a"), r.send("b")
	r.Advance(30 * time.Minute)
	r.is(a, "wait", record.Succeeded)
	r.is(b, "wait", record.Failed, "gave no reason")
	if summary := r.Job(answers).Summary; summary != "2 succeeded, 1 failed" {
		t.Errorf("the answers are %s", summary)
	}
}

func TestAKeyServesOneFileAtATime(t *testing.T) {
	r := start(t, "")
	first, second := r.send("a"), r.send("a")
	if f := r.is(second, "wait", record.Failed, first).Failure; !f.Held || f.Wait != flow.WaitNotBegun {
		t.Errorf("the failure is %+v", f)
	}
	r.answer("a ok")
	third := r.send("a")
	r.answer("a no")
	r.is(first, "wait", record.Succeeded)
	r.is(third, "wait", record.Failed)

	r.order(r.Retry, second)
	r.answer("a ok")
	r.is(second, "wait", record.Succeeded)
	r.is(third, "wait", record.Failed)
}

func TestAnAnswerThatWasHeldUpCannotSettleALaterFile(t *testing.T) {
	r := start(t, "")
	r.send("a")
	accepted := r.step(r.answer("a ok"), "match")
	later := r.send("a")
	if r.order(r.Replay, accepted.ID) != 1 {
		t.Fatal("the answer was not replayed")
	}
	r.is(later, "wait", record.AwaitingAck)
}

func TestAnAnswerThatOvertakesItsSendFindsItsOwnFile(t *testing.T) {
	t.Setenv(enginetest.PostgresVariable, "") // virtual time stands still while a connection waits
	synctest.Test(t, func(t *testing.T) {
		r := start(t, "")
		yesterday := r.send("a")
		r.answer("a ok")
		sending, answered := make(chan struct{}), make(chan struct{})
		r.Partner("f/bank").OnSend(func(context.Context, enginetest.Send) error {
			close(sending)
			<-answered
			return nil
		})
		today := r.Put("f/bank", "a.xml", "a")
		<-sending
		r.Put("f/match", "status.txt", "a no")
		synctest.Wait() // until the answer has looked, and found yesterday's file
		close(answered)
		r.Advance(0)
		r.is(yesterday, "wait", record.Succeeded)
		r.is(today, "wait", record.Failed)
	})
}

func TestAnEmptyKeyThrows(t *testing.T) {
	r := start(t, "")
	if f := r.is(r.send(" "), "wait", record.Failed, "empty").Failure; !f.Held {
		t.Errorf("the file could be requeued: %+v", f)
	}
	r.is(r.answer(" ok"), "match", record.Failed, "empty")
}

func TestConfirm(t *testing.T) {
	r := start(t, "")
	silent := r.send("a")
	r.Advance(time.Hour)
	waiting, refused := r.send("b"), r.send("c")
	r.answer("c no")
	if r.order(r.Confirm, refused) != 0 {
		t.Error("a job's ID confirmed a refusal")
	}
	for _, id := range []string{silent, waiting, r.step(refused, "wait").ID} {
		if r.order(r.Confirm, id) != 1 {
			t.Errorf("%s was not confirmed", id)
		}
	}
	r.answer("b ok")
	r.answer("c no")
	r.is(refused, "wait", record.Succeeded)
	r.got("f/after", 3)
}

func TestARenamedWaitIsStillAnswered(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.Close()
	r.Start(strings.NewReplacer("wait:", "reply:", "[wait", "[reply", "for: wait", "for: reply", "1h", "2h").Replace(flowWith("")))
	r.Close()
	r.Start(strings.NewReplacer("wait:", "reply:", "[wait", "[reply", "for: wait", "for: reply", "1h", "2h").Replace(flowWith("renamed_from: wait")))
	r.Advance(time.Minute)
	r.answer("a ok")
	r.is(job, "reply", record.Succeeded)
}

func TestRetentionRemovesKeysWithTheirJobs(t *testing.T) {
	r := start(t, "")
	r.send("a")
	r.answer("a ok")
	if removed, err := r.Store().Purge(t.Context(), r.Now().Add(time.Second)); err != nil || removed != 2 {
		t.Fatalf("%d jobs were removed: %v", removed, err)
	}
	answer := r.answer("a ok")
	job := r.send("a")
	r.Advance(time.Minute)
	r.is(answer, "match", record.Succeeded)
	r.is(job, "wait", record.Succeeded)
}
