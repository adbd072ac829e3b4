package ack_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/batch"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func startFile(t *testing.T, file string) rig {
	return rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector, batch.Connector), t}
}

func TestARetryTakesNoKeyBackFromTheCorrectedFile(t *testing.T) {
	r := start(t, "")
	refused := r.send("a")
	r.answer("a no account closed")
	corrected := r.send("a")
	r.answer("a ok")
	r.order(r.Retry, refused)
	r.answer("a ok")
	r.is(refused, "wait", record.Failed, "account closed", corrected)
	r.answer("a no recalled")
	r.is(corrected, "wait", record.Failed, "recalled")
	r.got("f/after", 1)
	r.sound()
}

func TestARefusalOutlivesARetry(t *testing.T) {
	r := start(t, "")
	job := r.send("a")
	r.answer("a ok")
	r.answer("a no account closed")
	r.order(r.Retry, job)
	r.answer("a ok")
	r.is(job, "wait", record.AwaitingAck)
	r.Advance(time.Hour)
	if f := r.is(job, "wait", record.Failed, "account closed").Failure; f.Class != flow.Rejected || f.Wait != flow.WaitRefused {
		t.Errorf("the failure is %+v", f)
	}
	if r.order(r.Confirm, job) != 0 {
		t.Error("the job's ID confirmed a refused file")
	}
}

func TestAPendingAnswerCallsOffAResend(t *testing.T) {
	r := start(t, "on_silence: resend")
	job := r.send("a")
	r.whilePaused("f/bank", func() {
		r.Advance(70 * time.Minute)
		r.is(job, "bank", record.Queued)
		r.answer("a wait under review")
	})
	r.is(job, "bank", record.Succeeded)
	r.got("f/bank", 1)
	r.sound()
}

func TestACanceledResendIsNoSend(t *testing.T) {
	r := start(t, "on_silence: resend")
	job := r.send("a")
	r.whilePaused("f/bank", func() {
		r.Advance(70 * time.Minute)
		r.order(r.Cancel, r.is(job, "bank", record.Queued).ID)
	})
	r.Advance(time.Hour)
	r.is(job, "wait", record.Failed, "the last has not succeeded")
	r.answer("a ok")
	r.is(job, "bank", record.Succeeded)
	r.got("f/bank", 1)
	r.got("f/copy", 1)
	r.sound()
}

func TestASecondWaitResendsNothingThatTheFirstSawAccepted(t *testing.T) {
	r := startFile(t, strings.Replace(flowWith(""), "next: after", "next: booked", 1)+`
      booked: {type: ack.wait, key: text, within: 1h, on_silence: resend}
      bookings: {type: ack.match, for: booked, key: text}`)
	job := r.send("a")
	r.answer("a ok")
	r.Advance(flow.Day)
	r.is(job, "booked", record.Failed, "no answer")
	r.got("f/bank", 1)
}

func TestAnAnswerInABatchIsNoSilence(t *testing.T) {
	r := startFile(t, flowWith("on_silence: succeed")+"      gather: {type: batch, format: lines, wait: 3h, next: lines}")
	job := r.send("a")
	r.Deliver("f/gather", "status.txt", "a no account closed")
	r.Advance(4 * time.Hour)
	r.is(job, "wait", record.Failed, "account closed")
	r.got("f/after", 0)
}

func TestAReasonMayBeAListOfErrors(t *testing.T) {
	r := startFile(t, flowWith("")+`      status: {type: ack.match, for: wait, key: json.id, refused: "true", reason: json.errors}`)
	job := r.send("a")
	r.Deliver("f/status", "status.json", `{"id": "a", "errors": [{"code": 4, "text": "account closed"}, "too late"]}`)
	r.is(job, "wait", record.Failed, "refused it: 4; account closed; too late")
}

const xmlMatch = `      status: {type: ack.match, for: wait, key: 'xpath("KEY")', refused: 'xpath("//Status") == "RJCT"'}`

func TestAnIndentedRefusalRefuses(t *testing.T) {
	r := startFile(t, flowWith("")+strings.Replace(xmlMatch, "KEY", "//Id", 1))
	job := r.send("a")
	r.Deliver("f/status", "status.xml", "<r><Id>\n  a\n</Id><Id>a</Id><Id/><Status>\r\n  RJCT\r\n</Status></r>")
	r.is(job, "wait", record.Failed, "refused")
}

func TestAnAnswerForTwoFilesIsNotTakenForTheFirst(t *testing.T) {
	for _, padding := range []int{0, 300_000} {
		answer := `<r><f n="a"><Id>a</Id></f>` + strings.Repeat(" ", padding) + `<f n="b"><Id>b</Id></f></r>`
		for key, want := range map[string]record.StepState{
			"//Id": record.Failed, "//f/@n": record.Failed, "//f[@n]/Id": record.Failed, "//Id/../Id": record.Failed,
			"(//Id)[1]": record.Succeeded, "//f[1]/Id": record.Succeeded, "string(//Id)": record.Succeeded,
		} {
			r := startFile(t, flowWith("")+strings.Replace(xmlMatch, "KEY", key, 1))
			r.send("a")
			if s := r.is(r.Deliver("f/status", "status.xml", answer), "status", want); want == record.Failed && !strings.Contains(s.Failure.Cause, `both "a" and "b"`) {
				t.Errorf("%s: the cause is %q", key, s.Failure.Cause)
			}
		}
	}
}

func TestAnAnswerWaitsForADeliveredFileThatMayTakeItsKey(t *testing.T) {
	for _, stuck := range []flow.Address{"f/copy", "f/wait"} {
		file := strings.NewReplacer("next: [wait, copy]", "next: copy", "copy: {type: test.send}", "copy: {type: test.send, next: wait}").Replace(flowWith(""))
		r := rig{enginetest.Start(t, file, ack.Wait, ack.Match, split.Connector), t}
		yesterday := r.send("a")
		r.answer("a ok")
		if err := r.Pause(t.Context(), stuck, "ann"); err != nil {
			t.Fatal(err)
		}
		today := r.send("a")
		r.is(r.answer("a no"), "match", record.Retrying, "may be for a later file")
		if err := r.Resume(t.Context(), stuck, "ann"); err != nil {
			t.Fatal(err)
		}
		r.Advance(time.Minute)
		r.is(yesterday, "wait", record.Succeeded)
		r.is(today, "wait", record.Failed, "refused")
	}
}
