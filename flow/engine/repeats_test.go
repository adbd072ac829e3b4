package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// splitEntries makes an archive's entry of each line, which is written as "name: content".
func splitEntries(_ context.Context, m flow.Message, emit flow.Emit) error {
	for i, line := range strings.Split(string(must(flow.ReadAll(m.Payload))), "\n") {
		name, content, _ := strings.Cut(line, ": ")
		if err := emit(flow.Output{File: flow.File{Name: name, Body: strings.NewReader(content)}, Item: &flow.Item{Number: i + 1}}); err != nil {
			return err
		}
	}
	return nil
}

// editor returns a function whose first call sends a file in, and whose later ones edit it.
func editor(t *testing.T, connectors ...string) (*enginetest.Rig, func(content string) (job string)) {
	r, in := intakeOf(t, flowFile(connectors...))
	r.Partner("f/split").OnProcess(splitLines)
	r.Partner("f/unzip").OnProcess(splitEntries)
	job := ""
	return r, func(content string) string {
		a := arrival("after "+job, content)
		a.Supersedes = job
		job = must(in.Accept(ctx, a)).Job
		r.Advance(0)
		return job
	}
}

func TestAnEditResumesAnItemWhereItFailed(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: bank}",
		"bank: {type: test.send, next: ledger, ordered: true}", "ledger: {type: test.send, ordered: true}")
	bank, ledger := r.Partner("f/bank"), r.Partner("f/ledger")
	ledger.Fails(flow.Rejected)
	first := edit("a b gone ?")
	ledger.OnSend(nil)
	second := edit("b a c")
	must(r.Retry(ctx, byID(second))) // c might be "gone" in another form
	r.Advance(0)
	same(t, "at the bank", data(bank), "a", "b", "gone", "c")
	same(t, "at the ledger", data(ledger), "a", "b", "gone", "a", "b", "c")
	equal(t, "operation ID", ledger.Sends()[3].Step, ledger.Sends()[0].Step)
	equal(t, "the first job", r.Job(first).Summary, "2 succeeded, 2 superseded")
	equal(t, "resumed", fmt.Sprint(r.Job(second).Resumed, " ", r.Job(second).ResumedIn), "2 "+first)

	edit("gone a b c")
	same(t, "at the bank when a row is put back", data(bank)[4:])
	same(t, "at the ledger when a row is put back", data(ledger)[6:], "gone")
}

func TestItemsThatMayRepeatAreRetriedOneByOne(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send}")
	edit("a ?")
	job := edit("A b")
	equal(t, "by the job", must(r.Retry(ctx, byID(job))).Changed, 0)
	equal(t, "by a filter", must(r.Retry(ctx, engine.Request{Filter: store.Filter{Status: "failed"}})).Changed, 0)
	equal(t, "by its own ID", must(r.Retry(ctx, byID(r.Job(job).Steps[2].ID))).Changed, 1)
	r.Advance(0)
	same(t, "sent", data(r.Partner("f/out")), "a", "b")
}

func TestOfEqualItemsAnEditKeepsTheDelivered(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	out := r.Partner("f/out")
	out.OnSend(func(_ context.Context, s enginetest.Send) error {
		if s.Number == 2 {
			return flow.Fail(flow.Rejected, "that is a duplicate")
		}
		return nil
	})
	edit("a a")
	edit("a")
	same(t, "sent", data(out), "a", "a")
}

func TestAnEditThatGoesBackToAnOldValueSendsIt(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	edit("k=1 ?")
	for _, content := range []string{"k=2 ?", "k=1"} {
		must(r.Retry(ctx, engine.Request{IDs: []string{edit(content)}, Force: true}))
		r.Advance(0)
	}
	same(t, "sent", data(r.Partner("f/out")), "k=1", "k=2", "k=1")
}

func TestAnEditDoesNotBringBackAValueThatALaterFileReplaced(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	out := r.Partner("f/out")
	failing(out, "k=1", flow.Rejected)
	edit("k=1 ?")
	r.Deliver("f/in", "tuesday", "k=2")
	edit("k=1 b")
	same(t, "sent", data(out), "k=1", "k=2", "b")
}

func TestAnEditedArchiveKnowsEntriesByNameAndRowsByEntry(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: split}",
		"split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	out := r.Partner("f/out")
	failing(out, "bad", flow.Rejected)
	edit("north: a bad\nsouth: b ?")
	out.OnSend(nil)
	edit("north: a bad\nsouth: b a\nwest: a bad")
	same(t, "sent", data(out), "a", "bad", "b", "bad", "a", "a", "bad")
}

func TestAnEntryWithManyFailedRowsResumesThemAll(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: split}",
		"split: {type: test.process, next: out}", "out: {type: test.send}")
	const rows = 2*store.Chunk + 1
	out, entry := r.Partner("f/out"), "north: "+strings.Repeat("x ", rows)
	out.Fails(flow.Rejected)
	first := edit(entry)
	out.OnSend(nil)
	second := edit(entry + "\nsouth: y")
	equal(t, "sends", len(out.Sends()), 2*rows+1)
	equal(t, "delivered in the first job", r.Job(first).Outcomes.Succeeded, rows)
	equal(t, "the edit", r.Job(second).Summary, "1 succeeded")
	same(t, "faults", must(r.Store().Verify(ctx)).Faults)
}

func TestAnEditRepeatsNothingThatNeedsAPerson(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}",
		"out: {type: test.send, ordered: true, retry: {on_unknown: fail}}")
	out := r.Partner("f/out")
	out.OnSend(func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer").MayHaveDelivered()
	})
	first := edit("a ?")
	out.OnSend(nil)
	edit("a b")
	same(t, "sent", data(out), "a", "b")
	equal(t, "the first job", r.Job(first).Status, record.StatusFailed)
}

func TestRetentionKeepsAFilesJobsWhileOneIsFailed(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	edit("a ?")
	edit("a b ?")
	r.Advance(90 * flow.Day)
	edit("a b c")
	same(t, "sent", data(r.Partner("f/out")), "a", "b", "c")
	r.Advance(90 * flow.Day)
	for _, job := range r.Jobs(store.Filter{}) {
		equal(t, "payloads removed in the end", job.PayloadsRemoved, true)
	}
}

func TestAnUnchangedItemThatFailedBelowASecondSplitGoesAgain(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: [unzip, copy]}",
		"unzip: {type: test.process, next: out}", "out: {type: test.send}", "copy: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	r.Partner("f/unzip").OnProcess(splitEntries)
	out.Fails(flow.Rejected)
	first := r.Deliver("f/in", "monday", "k=1")
	out.OnSend(nil)
	r.Deliver("f/in", "tuesday", "k=1")
	equal(t, "sends", len(out.Sends()), 2)
	equal(t, "copies", len(r.Partner("f/copy").Sends()), 1)
	equal(t, "the first job", r.Job(first).Status, record.StatusSucceeded)
}

func TestAnItemThatComesAgainGetsTheNewDeadline(t *testing.T) {
	r, out := splitting(t, "deadline: 1h")
	out.Fails(flow.Temporary)
	first := r.Deliver("f/in", "monday", "k=1")
	r.Advance(flow.Day)
	out.OnSend(nil)
	r.Deliver("f/in", "tuesday", "k=1")
	equal(t, "the first job", r.Job(first).Outcomes.Succeeded, 1)
}

func TestACanceledItemIsNotTakenForDeliveredOnceItsJobIsGone(t *testing.T) {
	r, out := splitting(t, "")
	out.Fails(flow.Rejected)
	must(r.Cancel(ctx, byID(r.Deliver("f/in", "monday", "k=1"))))
	out.OnSend(nil)
	r.Advance(90 * flow.Day)
	again := r.Deliver("f/in", "spring", "k=1")
	equal(t, "status", r.Job(again).Status, record.StatusFailed)
	must(r.Retry(ctx, byID(again)))
	r.Advance(0)
	r.Deliver("f/in", "summer", "k=1")
	same(t, "sent", data(out), "k=1", "k=1")
}

func TestAKeyIsForgottenOnlyWhenItHasLongNotCome(t *testing.T) {
	r, out := splitting(t, "ordered: true")
	r.Deliver("f/in", "first", "kept=1 dropped=1")
	for range 12 {
		r.Jump(40 * flow.Day)
		r.Advance(0)
		r.Deliver("f/in", "later", "kept=1")
	}
	r.Deliver("f/in", "last", "kept=1 dropped=1")
	same(t, "sent", data(out), "kept=1", "dropped=1", "dropped=1")
}

func TestAnOlderFileDoesNotOverwriteAValueThatCameAgainSince(t *testing.T) {
	r, out := splitting(t, "")
	r.Deliver("f/in", "monday", "k=1")
	r.Partner("f/split").OnProcess(func(context.Context, flow.Message, flow.Emit) error { return flow.Fail(flow.Temporary, "busy") })
	r.Deliver("f/in", "tuesday", "k=2")
	r.Partner("f/split").OnProcess(splitLines)
	r.Deliver("f/in", "wednesday", "k=1")
	r.Advance(hour)
	same(t, "sent", data(out), "k=1")
}

func TestOfTwoEntriesWithOneKeyTheLaterWins(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: pack}",
		"pack: {type: test.process, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send}"))
	r.Partner("f/unzip").OnProcess(splitEntries)
	r.Partner("f/split").OnProcess(splitLines)
	slowOn(r.Partner("f/pack"), "k=1 other=1")
	r.Deliver("f/in", "week.zip", "monday: k=1 other=1\ntuesday: k=2")
	r.Advance(hour)
	same(t, "sent", data(out), "k=2", "other=1")
}

func TestANewVersionWaitsForTheOneThatIsBeingSent(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: out}",
		"out: {type: test.send, next: after}", "after: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	answer := make(chan struct{})
	out.OnSend(func(_ context.Context, s enginetest.Send) error {
		if s.Data == "k=1" {
			<-answer
		}
		return nil
	})
	r.Put("f/in", "monday", "k=1")
	awaitSends(t, out, 1)
	r.Put("f/in", "tuesday", "k=2 other=1")
	flowtest.Eventually(t, "the other key", func() bool { return slices.Contains(data(r.Partner("f/after")), "other=1") })
	same(t, "while the old version hangs", data(out), "k=1", "other=1")
	close(answer)
	r.Advance(0)
	same(t, "sent", data(out), "k=1", "other=1", "k=2")
	same(t, "passed on", data(r.Partner("f/after")), "other=1", "k=2")
}

func TestANewVersionWaitsForOneThatIsBeingSentAmongManySteps(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: parts}",
		"parts: {type: test.process, next: out}", "out: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	r.Partner("f/parts").OnProcess(func(ctx context.Context, m flow.Message, emit flow.Emit) error {
		if m.Name == "k=1" {
			m.Payload = flowtest.Bytes([]byte(strings.Repeat("refused ", store.Chunk) + "slow"))
		}
		return splitLines(ctx, m, emit)
	})
	answer := make(chan struct{})
	out.OnSend(func(_ context.Context, s enginetest.Send) error {
		switch s.Data {
		case "refused":
			return flow.Fail(flow.Rejected, "no")
		case "slow":
			<-answer
		}
		return nil
	})
	r.Put("f/in", "monday", "k=1")
	awaitSends(t, out, store.Chunk+1)
	job := r.Put("f/in", "tuesday", "k=2 other=1")
	flowtest.Eventually(t, "the other key", func() bool { return r.Job(job).Outcomes.Succeeded > 0 })
	same(t, "while the old version hangs", data(out)[store.Chunk+1:], "other=1")
	close(answer)
	r.Advance(0)
	same(t, "sent", data(out)[store.Chunk+1:], "other=1", "k=2")
}

// slowOn makes a processor fail once on one content, so that the others pass it.
func slowOn(p *enginetest.Partner, content string) {
	failed := false
	p.OnProcess(func(_ context.Context, m flow.Message, emit flow.Emit) error {
		if string(must(flow.ReadAll(m.Payload))) == content && !failed {
			failed = true
			return flow.Fail(flow.Temporary, "busy")
		}
		return emit(flow.Output{File: flow.File{Name: m.Name, Payload: m.Payload}})
	})
}

func TestOrderHoldsThroughProcessors(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: pack}",
		"pack: {type: test.process, next: [out, any]}", "out: {type: test.send, ordered: true}", "any: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	slowOn(r.Partner("f/pack"), "2")
	r.Deliver("f/in", "first", "1 2 3")
	r.Deliver("f/in", "second", "4")
	same(t, "while one is held up", data(out), "1")
	equal(t, "at a target that needs no order", len(r.Partner("f/any").Sends()), 3)
	r.Restart()
	r.Advance(hour)
	same(t, "sent", data(out), "1", "2", "3", "4")
}

func TestAFileThatEndsOnTheWayHoldsNoOrderedTarget(t *testing.T) {
	r, out := start(t, flowFile("in: {type: test.receive, next: pack}", "pack: {type: test.process, next: out}", "out: {type: test.send, ordered: true}"))
	slowOn(r.Partner("f/pack"), "1")
	first := r.Deliver("f/in", "first", "1")
	r.Deliver("f/in", "second", "2")
	same(t, "while the first is retried", data(out))
	must(r.Cancel(ctx, engine.Request{IDs: []string{first}}))
	r.Advance(0)
	same(t, "sent", data(out), "2")
}

func TestAHeldFileGoesOnOnlyWhenItIsRetried(t *testing.T) {
	r, in := intakeOf(t, flowFile("in: {type: test.receive, next: out}", "out: {type: test.send}"))
	a := arrival("k", "short")
	a.Hold = flow.Fail(flow.Temporary, "it may be cut short")
	job := must(in.Accept(ctx, a)).Job
	r.Advance(flow.Day)
	equal(t, "steps", states(r.Job(job)), "in:failed")
	equal(t, "alerts", len(r.Notices(record.NoticeThrown)), 1)
	must(r.Retry(ctx, byID(job)))
	r.Advance(0)
	equal(t, "steps after a retry", states(r.Job(job)), "in:succeeded out:succeeded")
}

func TestAGrownFileWaitsOnlyIfItsShortCopyWent(t *testing.T) {
	r, in := intakeOf(t, flowFile("in: {type: test.receive, next: out}", "out: {type: test.send}"))
	out := r.Partner("f/out")
	grow := func(short, whole string) record.Job {
		a := arrival(whole, whole)
		a.Completes = must(in.Accept(ctx, arrival(short, short))).Job
		r.Advance(0)
		job := must(in.Accept(ctx, a)).Job
		r.Advance(hour)
		return r.Job(job)
	}
	failing(out, "a", flow.Temporary)
	equal(t, "after a short copy that failed", grow("a", "ab").Status, record.StatusSucceeded)
	contains(t, "after one that went", grow("c", "cd").Steps[0].Failure.Cause, "went to f/out")
	same(t, "sent", data(out), "a", "ab", "c")
}
