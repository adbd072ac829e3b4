package batch_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/connectors/batch"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestARepeatIsDiscardedOnlyIfItsBatchHasNotFailed(t *testing.T) {
	s := start(t, flowFile(`format: lines, count: 1`, "once: {type: dedupe, on_duplicate: discard, next: gather}"))
	s.Partner("f/out").Fails(flow.Rejected)
	whole := s.member(s.Deliver("f/once", "first", "a")).Batch.Job
	s.wantStatus(record.StatusFailed, s.Deliver("f/once", "second", "a"))
	s.Partner("f/out").OnSend(nil)
	s.must(s.Retry, whole)
	s.wantStatus(record.StatusSucceeded, s.Deliver("f/once", "third", "a"))
	s.wantSent("a\n", "a\n")
}

func TestAFailedBatchWithAnOutdatedRowNeedsForce(t *testing.T) {
	s := start(t, flowFile(`format: lines, count: 1`, "rows: {type: split, format: lines, key: '{{slice .Item 0 1}}', next: gather}"))
	s.Partner("f/out").Fails(flow.Rejected)
	failed := s.Job(s.member(s.Deliver("f/rows", "monday", "a1")).Batch.Job).Steps[1].ID
	s.Partner("f/out").OnSend(nil)
	newer := s.Deliver("f/rows", "tuesday", "a2")
	if refusal := s.do(s.Retry, failed); !strings.Contains(refusal, newer+" has a newer version") {
		t.Errorf("a retry gave %q", refusal)
	}
	s.wantSent("a1\n", "a2\n")
	if _, err := s.Retry(t.Context(), engine.Request{IDs: []string{failed}, Force: true}); err != nil {
		t.Fatal(err)
	}
	s.Advance(0)
	s.wantSent("a1\n", "a2\n", "a1\n")
}

func TestALateRefusalReachesTheMembersOfAnInnerBatch(t *testing.T) {
	t.Parallel()
	file := flowFile(`format: lines, count: 1`, "inner: {type: batch, format: lines, count: 1, next: gather}",
		`wait: {type: ack.wait, key: '"k"', within: 1h}`, `match: {type: ack.match, for: wait, key: '"k"', refused: text == "no"}`)
	s := site{enginetest.Start(t, strings.Replace(file, "type: test.send,", "type: test.send, next: wait,", 1), batch.Connector, ack.Wait, ack.Match), t}
	job := s.Deliver("f/inner", "a", "a")
	s.Deliver("f/match", "first", "ok")
	s.wantStatus(record.StatusSucceeded, job)
	s.Deliver("f/match", "second", "no")
	s.wantStatus(record.StatusBatched, job)
	outer := s.member(s.Job(job).Steps[0].Batch.Job).Batch.Job
	s.must(s.Confirm, s.Job(outer).Steps[2].ID)
	s.wantStatus(record.StatusSucceeded, job)
}

func TestABatchWithAnOutdatedRowIsRetriedOnlyInOrder(t *testing.T) {
	for _, ordered := range []string{"false", "true"} {
		t.Run(ordered, func(t *testing.T) {
			file := flowFile(`format: lines, count: 1`, "rows: {type: split, format: lines, key: '{{slice .Item 0 1}}', next: gather}")
			s := start(t, strings.Replace(file, "type: test.send,", "type: test.send, ordered: "+ordered+",", 1))
			s.Partner("f/out").Fails(flow.Temporary)
			older := s.member(s.Deliver("f/rows", "monday", "a1")).Batch.Job
			s.Partner("f/out").OnSend(nil)
			newer := s.Deliver("f/rows", "tuesday", "a2")
			s.Advance(time.Hour)
			if ordered == "true" {
				s.wantSent("a1\n", "a1\n", "a2\n")
				return
			}
			s.wantSent("a1\n", "a2\n")
			if failure := s.Job(older).Steps[1].Failure; !failure.Held || !strings.Contains(failure.Cause, newer) {
				t.Errorf("the older batch has %+v", failure)
			}
		})
	}
}

func TestACopyThatWaitsForItsBatchHoldsUpNoLaterFile(t *testing.T) {
	s := start(t, flowFile(`format: lines, count: 2, ordered: true`, "once: {type: dedupe, on_duplicate: discard, next: gather}"))
	s.Deliver("f/once", "first", "a")
	second := s.Deliver("f/once", "second", "a")
	s.wantStatus(record.StatusRetrying, second)
	s.Deliver("f/once", "third", "b")
	s.wantSent("a\nb\n")
	s.wantStatus(record.StatusSucceeded, second)
}

func TestABatchWithAnOutdatedRowIsNotResent(t *testing.T) {
	t.Parallel()
	file := flowFile(`format: lines, count: 1`, "rows: {type: split, format: lines, key: '{{slice .Item 0 1}}', next: gather}",
		`wait: {type: ack.wait, key: text, within: 1h, on_silence: resend}`, `match: {type: ack.match, for: wait, key: text}`)
	s := site{enginetest.Start(t, strings.Replace(file, "type: test.send,", "type: test.send, next: wait,", 1), batch.Connector, split.Connector, ack.Wait, ack.Match), t}
	older := s.member(s.Deliver("f/rows", "monday", "a1")).Batch.Job
	s.Deliver("f/rows", "tuesday", "a2")
	s.Advance(90 * time.Minute)
	s.wantStatus(record.StatusFailed, older)
	s.wantSent("a1\n", "a2\n", "a2\n")
}

func TestTheFirstShapeThatTwoMembersHaveIsRight(t *testing.T) {
	const a, b, c, junk = "sku,price\nA,1\n", "sku,price\nB,2\n", "sku,price\nC,3\n", "<html>\n502\n"
	for name, members := range map[string][]string{"first": {junk, a, b, c}, "second": {a, junk, b, c}, "third": {a, b, junk, c}} {
		t.Run(name, func(t *testing.T) {
			s := start(t, flowFile(`format: csv, count: 3`))
			jobs := s.give(members...)
			s.wantSent("sku,price\nA,1\nB,2\nC,3\n")
			bad := slices.Index(members, junk)
			if f := s.member(jobs[bad]).Failure; f == nil || f.Cause != `it has the header "<html>", but the others in its batch have the header "sku,price"` {
				t.Errorf("the bad member has %v", f)
			}
			s.wantStatus(record.StatusSucceeded, slices.Delete(jobs, bad, bad+1)...)
		})
	}
}

func TestOfTwoMembersThatDiffer(t *testing.T) {
	const first, second = "sku\nA\n", "id\nB\n"
	for name, c := range map[string]struct {
		canceled int
		sent     string
		statuses [2]record.Status
	}{
		"the first goes":             {-1, first, [2]record.Status{record.StatusSucceeded, record.StatusFailed}},
		"the first can be canceled":  {0, second, [2]record.Status{record.StatusCanceled, record.StatusSucceeded}},
		"the second can be canceled": {1, first, [2]record.Status{record.StatusSucceeded, record.StatusCanceled}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, flowFile(`format: csv, count: 2, wait: 1h`))
			jobs := s.give(first, second)
			if audit, err := s.Store().Verify(t.Context()); err != nil || audit.FaultCount > 0 {
				t.Errorf("verify: %v, %v", audit.Faults, err)
			}
			if c.canceled >= 0 {
				s.must(s.Cancel, jobs[c.canceled])
			}
			s.Advance(time.Hour)
			s.wantSent(c.sent)
			s.wantStatus(c.statuses[0], jobs[0])
			s.wantStatus(c.statuses[1], jobs[1])
		})
	}
}

func TestTextInAnotherEncodingFailsAlone(t *testing.T) {
	for _, format := range []string{"lines", "csv, header: false"} {
		t.Run(format, func(t *testing.T) {
			s := start(t, flowFile("count: 3, format: "+format))
			jobs := s.give("Ulm\n", "Köln\n", "M\xfcnchen\n", "Bonn\n")
			s.wantSent("Ulm\nKöln\nBonn\n")
			if f := s.member(jobs[2]).Failure; f == nil || !strings.Contains(f.Cause, "not UTF-8, but the others in its batch have text in UTF-8") {
				t.Errorf("the odd member has %v", f)
			}
		})
	}
}

func TestWhatIsNoTableFailsBesideOneThatIs(t *testing.T) {
	const table = "sku,price\nA,1\n"
	for _, junk := range []string{"<html>\n502\n", "Sorry, try later\n"} {
		for _, members := range [][]string{{junk, table}, {table, junk}} {
			t.Run(members[0], func(t *testing.T) {
				s := start(t, flowFile(`format: csv, wait: 1h`))
				s.wantStatus(record.StatusFailed, s.give(members...)[slices.Index(members, junk)])
				s.Advance(time.Hour)
				s.wantSent(table)
			})
		}
	}
}

func TestABatchIsHeldWhereARewiredFlowWouldTakeItsMembersTwiceOrNever(t *testing.T) {
	wired := func(in, gather string) string {
		return strings.Replace(flowFile(`format: lines, wait: 1h`, "ledger: {type: test.send}"), "next: gather}\n      gather: {type: batch, next: out,",
			"next: ["+in+"]}\n      gather: {type: batch, next: ["+gather+"],", 1)
	}
	after, beside := wired("gather", "out, ledger"), wired("gather, ledger", "out")
	for cause, files := range map[string][2]string{"would never take it to f/ledger": {after, beside}, "to f/ledger already": {beside, after}} {
		t.Run(cause, func(t *testing.T) {
			s := start(t, files[0])
			job := s.give("a")[0]
			sends := len(s.Partner("f/ledger").Sends())
			s.reload(files[1])
			s.Advance(time.Hour)
			s.wantSent("a\n")
			held := s.Job(s.member(job).Batch.Job).Steps[2]
			if held.Connector != "ledger" || held.Failure == nil || !strings.Contains(held.Failure.Cause, cause) || len(s.Partner("f/ledger").Sends()) != sends {
				t.Errorf("the batch has %+v", held)
			}
		})
	}
}

func TestAFallbackLeavesItsOpenBatchOnceTheFirstPartnerHasConfirmed(t *testing.T) {
	s := start(t, flowFile("format: lines, wait: 1h", "api: {type: test.send, acks: true, fallback: gather, retry: {max_attempts: 1}}"))
	s.Partner("f/api").Fails(flow.Temporary)
	late := s.Deliver("f/api", "a", "a")
	s.Deliver("f/api", "b", "b")
	if err := s.Acks().Ack(t.Context(), s.Job(late).Steps[0].ID, flow.Receipt{}, nil); err != nil {
		t.Fatal(err)
	}
	s.Advance(2 * time.Hour)
	s.wantSent("b\n")
	s.must(s.Retry, s.member(late).ID)
	s.Advance(2 * time.Hour)
	s.wantSent("b\n", "a\n")
}

func TestAClosedBatchIsHeldOnceTheFirstPartnerHasConfirmedAMember(t *testing.T) {
	s := start(t, flowFile("format: lines, count: 2", "api: {type: test.send, acks: true, fallback: gather, retry: {max_attempts: 1}}"))
	s.Partner("f/api").Fails(flow.Temporary)
	if err := s.Pause(t.Context(), "f/out", "ann"); err != nil {
		t.Fatal(err)
	}
	late := s.Deliver("f/api", "a", "a")
	s.Deliver("f/api", "b", "b")
	if err := errors.Join(s.Acks().Ack(t.Context(), s.Job(late).Steps[0].ID, flow.Receipt{}, nil), s.Resume(t.Context(), "f/out", "ann")); err != nil {
		t.Fatal(err)
	}
	s.Advance(time.Hour)
	s.wantSent()
	s.must(s.Retry, s.member(late).Batch.Job)
	s.wantSent("a\nb\n")
}
