package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// rowEditor is editor for a file of rows with one target.
func rowEditor(t *testing.T) (*enginetest.Rig, *enginetest.Partner, func(content string) (job string)) {
	r, edit := editor(t, "in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	return r, r.Partner("f/out"), edit
}

func TestARowThatSavingRewroteIsNotSentTwice(t *testing.T) {
	r, out, edit := rowEditor(t)
	failing(out, "c,3.00", flow.Rejected)
	edit("a,10.00 b,20.00 c,3.00")
	saved := edit("a,10 b,20.00 c,4")
	same(t, "sent", data(out)[3:])
	equal(t, "the edit", r.Job(saved).Summary, "2 failed")
	contains(t, "cause", r.Job(saved).Steps[1].Failure.Cause, "lacks 1 item that went out")

	must(r.Retry(ctx, byID(r.Job(saved).Steps[2].ID)))
	r.Advance(0)
	must(r.Confirm(ctx, byID(saved)))
	r.Advance(0)
	same(t, "after the decision", data(out)[3:], "c,4")
	equal(t, "failed jobs", len(r.Jobs(store.Filter{Status: "failed"})), 0)
	same(t, "faults", must(r.Store().Verify(ctx)).Faults)
}

func TestNewRowsOfAnEditWaitOnlyIfTheyMayBeRepeats(t *testing.T) {
	many := strings.Repeat("x ", store.Chunk)
	for _, c := range []struct{ name, file, edits, sent string }{
		{"corrected and added to", "a b bad", "b a good more", "good more"},
		{"cut down to the failed row", "a b bad", "good", ""},
		{"cut down to a rewritten row", "a b bad", "A", ""},
		{"cut down to the malformed row", "a b ?", "good", ""},
		{"cut down, with a row too many", "a b c bad", "A good", ""},
		{"cut down, with a paid row for one of two failed ones", "a b c 1bad 2bad", "A good", ""},
		{"cut down, but for a paid row", "a b c bad", "A c", ""},
		{"cut down to a paid key", "i=1.0 j=2 ?", "i=1", ""},
		{"cut down to a key that no failed row had", "01=1 02=2 03=bad", "1=1", ""},
		{"cut down to the failed keys", "i=1 j=bad k=bad", "j=2 k=3", "j=2 k=3"},
		{"cut down to a malformed row, whose key is now read", "i=1 j=2 ?", "k=3", ""},
		{"the failed row deleted, and another rewritten", "1000 b bad", "1,000 b", ""},
		{"rewritten in a later edit", "Müller b ?", "b ?; M?ller b", ""},
		{"rewritten, and then edited again", "a bad", "A good; A good more", ""},
		{"rewritten, and then put back", "a bad", "A good; a good", "good"},
		{"a key that has not gone out", "j=1.0 k=bad", "j=1 k=2", "k=2"},
		{"a key that has moved to another row", "j=1 k=bad", "i=1 j=2", ""},
		{"found in a later chunk", many + "a ?", "good " + many + "a", "good"},
		{"lacking from a later chunk", many + "a ?", "good " + many + "A", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, out, edit := rowEditor(t)
			out.OnSend(func(_ context.Context, s enginetest.Send) error {
				if strings.HasSuffix(s.Data, "bad") {
					return flow.Fail(flow.Rejected, "no")
				}
				return nil
			})
			edit(c.file)
			before, job := len(out.Sends()), ""
			for content := range strings.SplitSeq(c.edits, ";") {
				job = edit(content)
			}
			equal(t, "sent", strings.Join(data(out)[before:], " "), c.sent)
			if c.sent == "" {
				equal(t, "status", r.Job(job).Status, record.StatusFailed)
			}
		})
	}
}

func TestAnEditThatTakesAnotherWayRepeatsNoRow(t *testing.T) {
	r, _ := start(t, flowFile("in: {type: test.receive, next: [split, other]}",
		"split: {type: test.process, next: out}", "other: {type: test.process, next: out}", "out: {type: test.send, ordered: true}"))
	job := ""
	editThrough := func(connector flow.Address, content string) {
		r.Partner(connector).OnProcess(splitLines)
		payload := must(r.Store().Stage(strings.NewReader(content)))
		job = must(r.Store().Accept(ctx, store.Arrival{
			Origin: store.Origin{Source: "f/in", Key: "after " + job}, Edits: job,
			Files: []store.File{{Name: "rows", Payload: payload}}, To: []flow.Address{connector}, Via: record.ViaNext,
		})).Job
		r.Advance(0)
	}
	editThrough("f/split", "a ?")
	editThrough("f/other", "a b")
	equal(t, "held", r.Job(job).Outcomes.Failed, 2)
	must(r.Retry(ctx, byID(r.Job(job).Steps[2].ID)))
	r.Advance(0)
	editThrough("f/split", "a b")
	same(t, "sent", data(r.Partner("f/out")), "a", "b")
}

func TestTwoSplitsOfOneEditEachSendTheirNewRows(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: [split, other]}",
		"split: {type: test.process, next: out}", "other: {type: test.process, next: copy}", "out: {type: test.send}", "copy: {type: test.send}")
	r.Partner("f/other").OnProcess(splitLines)
	edit("a ?")
	edit("a b")
	same(t, "sent", data(r.Partner("f/out")), "a", "b")
	same(t, "copies", data(r.Partner("f/copy")), "a", "b")
}

func TestARowThatMovesToAnotherEntryIsNotSentTwice(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: split}",
		"split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}")
	edit("north: a\nsouth: b ?")
	equal(t, "held", r.Job(edit("south: b c a")).Outcomes.Failed, 2)
	same(t, "sent", data(r.Partner("f/out")), "a", "b")
}

func TestAnEditWaitsIfItMayHaveGoneBeforeTheStoreWentBack(t *testing.T) {
	r, in := intakeOf(t, flowFile("in: {type: test.receive, next: out}", "out: {type: test.send}"))
	failing(r.Partner("f/out"), "bad", flow.Rejected)
	edit := arrival("edit", "good")
	edit.Supersedes = r.Deliver("f/in", "a", "bad")
	requeued := func(job string) bool { return !must(r.Store().FailedJob(ctx, job)).Throws[0].Held }
	equal(t, "requeued before", requeued(edit.Supersedes), true)
	check(t, r.Store().Restored(ctx))
	equal(t, "requeued afterwards", requeued(edit.Supersedes), false)
	r.Advance(minute)
	equal(t, "a later job is requeued", requeued(r.Deliver("f/in", "b", "bad")), true)
	job := must(in.Accept(ctx, edit)).Job
	r.Advance(0)
	equal(t, "the edit", states(r.Job(job)), "in:failed")
}

func TestAReplayedSplitSendsUnchangedRows(t *testing.T) {
	r, out := splitting(t, "")
	must(r.Replay(ctx, byID(r.Job(r.Deliver("f/in", "monday", "k=1")).Steps[0].ID)))
	r.Advance(0)
	same(t, "sent", data(out), "k=1", "k=1")
}

func TestARewrittenRowCanBeConfirmedOrPutBack(t *testing.T) {
	r, out, edit := rowEditor(t)
	edit("k=1,10.00 ?")
	equal(t, "rewritten", r.Job(edit("k=1,10")).Status, record.StatusFailed)
	edit("k=1,10.00 ?")
	again := edit("k=1,10.0")
	must(r.Confirm(ctx, byID(again)))
	r.Advance(0)
	equal(t, "failed jobs", len(r.Jobs(store.Filter{Status: "failed"})), 0)
	same(t, "sent", data(out), "k=1,10.00")
}

func TestAnArchiveThatIsPackedInAFolderIsNotSentTwice(t *testing.T) {
	r, edit := editor(t, "in: {type: test.receive, next: unzip}", "unzip: {type: test.process, next: [split, copy]}",
		"split: {type: test.process, next: out}", "out: {type: test.send, ordered: true}", "copy: {type: test.send, ordered: true}")
	edit("north: a\nsouth: b ?")
	packed := edit("pay/north: a\npay/south: b c")
	same(t, "rows", data(r.Partner("f/out")), "a", "b")
	same(t, "entries", data(r.Partner("f/copy")), "a", "b ?")
	equal(t, "held", r.Job(packed).Outcomes.Failed, 2)
}

func TestAMendedRowDoesNotOverwriteALaterFilesUnasked(t *testing.T) {
	r, out, edit := rowEditor(t)
	edit("?")
	r.Deliver("f/in", "tuesday", "k=2")
	mended := edit("k=1 other=1")
	r.Deliver("f/in", "wednesday", "k=2")
	same(t, "sent", data(out), "k=2", "other=1")
	contains(t, "cause", r.Job(mended).Steps[1].Failure.Cause, "a later file")
	must(r.Retry(ctx, byID(mended)))
	r.Advance(0)
	same(t, "after a retry", data(out)[2:], "k=1")
}

func TestAValueIsNotSkippedOnceAnOlderOneWasSentByHand(t *testing.T) {
	for _, how := range []string{"replay", "retry"} {
		t.Run(how, func(t *testing.T) {
			r, out := splitting(t, "ordered: true")
			failing(out, "k=1", flow.Rejected)
			must(r.Cancel(ctx, byID(r.Deliver("f/in", "monday", "k=1"))))
			out.OnSend(nil)
			r.Deliver("f/in", "tuesday", "k=2 other=1")
			send := r.Retry
			if how == "replay" {
				send = r.Replay
			}
			must(send(ctx, byID(out.Sends()[0].Step)))
			must(r.Replay(ctx, byID(out.Sends()[2].Step)))
			r.Advance(0)
			again := r.Deliver("f/in", "wednesday", "k=2 other=1")
			equal(t, "held", r.Job(again).Outcomes.Failed, 1)
			must(r.Retry(ctx, byID(again)))
			r.Advance(0)
			equal(t, "sent", strings.Join(data(out), " "), "k=1 k=2 other=1 k=1 other=1 k=2")
		})
	}
}

func TestAnEditThatTakesAnotherWayThanWhatWentOutWaits(t *testing.T) {
	const in, split, out, ledger = "in: {type: test.receive, next: [%s]}", "split: {type: test.process, next: out}", "out: {type: test.send}", "ledger: {type: test.send}"
	for name, c := range map[string]struct{ before, after, cause string }{
		"split is taken out":   {"split, ledger", "out, ledger", "another way"},
		"split is put in":      {"out, ledger", "split, ledger", "may have gone out already"},
		"a target is replaced": {"other, ledger", "out, ledger", "another way"},
		"nothing had gone out": {"ledger", "out, ledger", ""},
	} {
		t.Run(name, func(t *testing.T) {
			wired := func(next string) []string {
				return []string{fmt.Sprintf(in, next), split, out, ledger, "other: {type: test.send, workers: 2}"}
			}
			r, edit := editor(t, wired(c.before)...)
			r.Partner("f/ledger").Fails(flow.Rejected)
			first := edit("a b")
			sent := len(r.Partner("f/out").Sends())
			r.Partner("f/ledger").OnSend(nil)
			must(r.Reload(ctx, r.Load(flowFile(wired(c.after)...))))
			job := r.Job(r.Edit("f/in", flow.Address("f/"+strings.Split(c.after, ",")[0]), first, "a c"))
			equal(t, "found by its name", len(r.Jobs(store.Filter{Name: job.Name})), 2)
			if c.cause == "" {
				equal(t, "sends", len(r.Partner("f/out").Sends()), sent+1)
				return
			}
			equal(t, "sends", len(r.Partner("f/out").Sends()), sent)
			contains(t, "cause", job.Steps[len(job.Steps)-1].Cause(), c.cause)
		})
	}
}
