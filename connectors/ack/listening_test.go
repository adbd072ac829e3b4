package ack_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestSilenceIsNoEvidenceAfterAFailedAnswer(t *testing.T) {
	for _, keys := range []string{"on_silence: resend", "on_silence: succeed"} {
		r := start(t, keys)
		job := r.send("a")
		unreadable := r.answer(" a no")
		r.Advance(2 * time.Hour)
		r.is(job, "wait", record.Failed, unreadable)
		r.got("f/bank", 1)
		r.got("f/after", 0)
	}
}

func TestSilenceIsNoEvidenceWhileTheSourceIsPaused(t *testing.T) {
	for _, keys := range []string{"on_silence: resend", "on_silence: succeed"} {
		file := flowWith(keys) + "      replies: {type: test.receive, next: lines}"
		r := rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector), t}
		job := r.send("a")
		r.whilePaused("f/replies", func() { r.Advance(2 * time.Hour) })
		r.is(job, "wait", record.Failed, "f/replies is paused")
		r.got("f/bank", 1)
		r.got("f/after", 0)
		r.answer("a ok")
		r.is(job, "wait", record.Succeeded)
	}
}

func TestAFailedResendSaysThatTheFileWasDelivered(t *testing.T) {
	r := start(t, "on_silence: resend")
	job := r.send("a")
	r.Partner("f/bank").Fails(flow.Rejected)
	r.Advance(90 * time.Minute)
	if advice := r.is(job, "bank", record.Failed).Failure.Advice().String(); !strings.Contains(advice, "The first send was delivered") {
		t.Errorf("the advice is %q", advice)
	}
}

func withReplies(t *testing.T, waitKeys, sourceKeys string) rig {
	file := flowWith(waitKeys) + "      replies: {type: test.receive, next: lines, " + sourceKeys + "}"
	return rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector), t}
}

func TestSilenceIsNoEvidenceWhileTheSourceCannotList(t *testing.T) {
	for _, keys := range []string{"on_silence: resend", "on_silence: succeed"} {
		for _, retry := range []string{"max_attempts: 2", "max_attempts: 0"} {
			r := withReplies(t, keys, "poll: 10m, retry: {interval: 10m, "+retry+"}")
			job := r.send("a")
			r.Advance(55 * time.Minute)
			r.Partner("f/replies").OnPoll(func(context.Context, flow.Intake) error { return flow.Fail(flow.Temporary, "the share is gone") })
			r.Advance(70 * time.Minute)
			r.is(job, "wait", record.Failed, "f/replies cannot look for answers: the share is gone")
			r.got("f/bank", 1)
			r.got("f/after", 0)
		}
	}
}

func TestSilenceCountsOnlyAfterTheNextPass(t *testing.T) {
	r := withReplies(t, "on_silence: succeed", "poll: 3h")
	refused, silent := r.send("a"), r.send("b")
	r.Advance(179 * time.Minute)
	r.is(silent, "wait", record.AwaitingAck)
	// The pass sees a file that has yet to settle, and the one after it takes that.
	passes := 0
	r.Partner("f/replies").OnPoll(func(ctx context.Context, in flow.Intake) (err error) {
		passes++
		if passes == 2 {
			_, err = in.Accept(ctx, flow.Arrival{Files: []flow.File{{Name: "status.txt", Body: strings.NewReader("a no account closed")}}})
		}
		in.Again(5 * time.Minute) // and there is always another
		return err
	})
	r.Advance(5 * time.Minute)
	r.is(silent, "wait", record.AwaitingAck)
	r.Advance(2 * time.Minute)
	r.is(refused, "wait", record.Failed, "account closed")
	r.is(silent, "wait", record.Succeeded)
	r.got("f/after", 1)
}

func TestAWaitThatOnlyThrowsDoesNotAwaitAPass(t *testing.T) {
	r := withReplies(t, "", "poll: 3h")
	job := r.send("a")
	r.Advance(time.Hour)
	r.is(job, "wait", record.Failed, "no answer")
}

func TestAFailedAnswerUnderAnotherKeyHoldsNoWait(t *testing.T) {
	r := start(t, "on_silence: succeed")
	job := r.send("a")
	stray := r.answer("b no")
	r.Advance(55 * time.Minute)
	retried := r.answer("c no")
	r.Advance(5 * time.Minute)
	r.is(stray, "match", record.Failed)
	r.is(retried, "match", record.Retrying)
	r.is(job, "wait", record.Succeeded)
}

func TestAnAnswerThatFailedBeforeItsFileWaitedStillHoldsIt(t *testing.T) {
	r := start(t, "on_silence: succeed")
	var job, early string
	r.whilePaused("f/wait", func() {
		job, early = r.send("a"), r.answer("a no")
		r.Advance(time.Hour)
	})
	r.Advance(time.Hour)
	r.is(job, "wait", record.Failed, early)
}

func TestAPassBeforeAStopIsNoEvidenceAfterIt(t *testing.T) {
	r := withReplies(t, "on_silence: resend", "poll: 10m")
	job := r.send("a")
	r.whilePaused("f/wait", func() {
		r.Advance(2 * time.Hour)
		r.Partner("f/replies").OnPoll(func(context.Context, flow.Intake) error { return flow.Fail(flow.Temporary, "not yet") })
		r.Close()
		r.Jump(flow.Day)
		r.Start("")
	})
	r.Advance(time.Minute)
	r.got("f/bank", 1)
	r.answer("a ok")
	r.is(job, "wait", record.Succeeded)
}

func TestALongerTimeReachesTheWaitsThatHaveBegun(t *testing.T) {
	for keys, end := range map[string]record.StepState{"": record.Failed, "on_silence: succeed": record.Succeeded} {
		r := start(t, keys)
		job := r.send("a")
		r.Close()
		r.Start(strings.Replace(flowWith(keys), "within: 1h", "within: 3h", 1))
		r.Advance(3*time.Hour - 1)
		r.is(job, "wait", record.AwaitingAck)
		r.Advance(1)
		r.is(job, "wait", end)
	}
}

func TestSilenceIsNoEvidenceWhileAFileLiesAtTheSource(t *testing.T) {
	for name, c := range map[string]struct {
		file  flow.WantedFile
		state record.StepState
	}{
		"one that is incomplete":   {flow.WantedFile{Name: "a.ack", Seen: time.Now()}, record.AwaitingAck},
		"one that needs a person":  {flow.WantedFile{Name: "a.ack"}, record.Failed},
		"one that came afterwards": {flow.WantedFile{Name: "a.ack", Absent: time.Now(), Seen: time.Now()}, record.Succeeded},
	} {
		t.Run(name, func(t *testing.T) {
			r := withReplies(t, "on_silence: succeed", "poll: 3h")
			job := r.send("a")
			r.Advance(179 * time.Minute)
			r.Partner("f/replies").OnPoll(func(ctx context.Context, in flow.Intake) error { return in.Leave(ctx, flow.Left{Wanted: c.file}) })
			r.Advance(30 * time.Minute)
			r.is(job, "wait", c.state)
			if c.state != record.Succeeded {
				r.Advance(time.Hour)
				r.is(job, "wait", record.Failed, "f/replies has not taken a.ack, which may hold the answer")
				r.got("f/after", 0)
			}
		})
	}
}
