package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

func sourceOn(name, settings string) string {
	return flowFile(name+": {type: test.receive, next: out, "+settings+"}", "out: {type: test.send}")
}

func awaitPolls(t *testing.T, p *enginetest.Partner, n int) {
	t.Helper()
	flowtest.Eventually(t, "a poll", func() bool { return len(p.Polls()) >= n })
}

func TestNodesShareASourceUnderTwoNames(t *testing.T) {
	all := nodes(t, sourceOn("in", "folder: /in"), sourceOn("in", "folder: /in"))
	a, b := all[0], all[1]
	keeps(a.Partner("f/in"), "kept")
	keeps(b.Partner("f/orders"), "kept")
	must(b.Reload(ctx, b.Load(sourceOn("orders", "folder: /in"))))
	a.Advance(flow.Day)
	b.Advance(flow.Day)
	equal(t, "polls of the younger", len(b.Partner("f/orders").Polls()), 0)
	equal(t, "each node's name", a.Jobs(store.Filter{})[0].Source+" "+b.Jobs(store.Filter{})[0].Source, "in orders")
	a.Close()
	awaitPolls(t, b.Partner("f/orders"), 1)
	b.Advance(0)
	equal(t, "jobs", len(b.Jobs(store.Filter{})), 1)
}

func TestNodesPollAFolderOneAtATimeWhateverItsSource(t *testing.T) {
	all := nodes(t, sourceOn("in", "folder: /in"), sourceOn("orders", "folder: /in, poll: 1h"), sourceOn("other", "folder: /other"))
	a, b, c := all[0], all[1], all[2]
	awaitPolls(t, c.Partner("f/other"), 1)
	equal(t, "polls of the younger", len(b.Partner("f/orders").Polls()), 0)
	raised := b.Notices(record.NoticeRaised)
	equal(t, "the alert", raised[0].Kind+" at "+string(raised[0].Connector), "lease at f/orders")

	a.Crash()
	awaitPolls(t, b.Partner("f/orders"), 1)
}

func TestNodesTellOfASourceThatHasAnotherFolderOnEach(t *testing.T) {
	b := nodes(t, sourceOn("in", "folder: /old"), sourceOn("in", "folder: /new"))[1]
	raised := b.Notices(record.NoticeRaised)
	equal(t, "alerts", len(raised), 1)
	equal(t, "the alert", raised[0].Kind+" at "+string(raised[0].Connector), "lease at f/in")
}

func TestNodesTellOfATargetWhoseSettingsStayDifferent(t *testing.T) {
	all := nodes(t, usual("workers: 1"), usual("workers: 2"))
	b := all[1]
	awaitNotice := func(kind record.NoticeType) {
		t.Helper()
		flowtest.Eventually(t, string(kind), func() bool {
			check(t, all[0].Store().Refresh(ctx))
			b.Advance(0)
			return slices.ContainsFunc(b.Notices(kind), func(n record.Notice) bool { return n.Kind == record.ConditionDiffers && n.Connector == "f/out" })
		})
	}
	equal(t, "alerts at first", len(b.Notices(record.NoticeRaised)), 0)
	b.Advance(2 * minute)
	awaitNotice(record.NoticeRaised)
	must(b.Reload(ctx, b.Load(usual("workers: 1"))))
	awaitNotice(record.NoticeCleared)
}

func TestNodesHandOverAFolderOnlyBetweenPasses(t *testing.T) {
	all := nodes(t, sourceOn("other", "folder: /other"), sourceOn("in", "folder: /in"))
	older, younger := all[0], all[1]
	passing, release, accepted := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	younger.Partner("f/in").OnPoll(func(ctx context.Context, in flow.Intake) error {
		in.Again(0)
		close(passing)
		<-release
		_, err := in.Accept(ctx, flow.Arrival{Files: []flow.File{{Name: "late", Body: strings.NewReader("")}}})
		accepted <- err
		return err
	})
	must(younger.Reload(ctx, younger.Load(sourceOn("in", "folder: /in, poll: 2h"))))
	<-passing
	must(older.Reload(ctx, older.Load(sourceOn("orders", "folder: /in, poll: 1h"))))
	flowtest.Eventually(t, "the younger to give way", func() bool { return len(older.Notices(record.NoticeRaised)) > 0 })
	older.Advance(0)
	equal(t, "polls during the other's pass", len(older.Partner("f/orders").Polls()), 0)
	close(release)
	equal(t, "its accept is refused", errors.Is(<-accepted, flow.ErrUnavailable), true)
	awaitPolls(t, older.Partner("f/orders"), 1)
}

func TestNodesAcceptNothingWithoutTheStoredLease(t *testing.T) {
	r := nodes(t, sourceOn("in", "folder: /in"))[0]
	var refusals []error
	r.Partner("f/in").OnPoll(func(ctx context.Context, in flow.Intake) error {
		// The node still believes that it has the lease.
		if err := pgtest.Exec(r.URL, "UPDATE turn SET n = n + 1; DELETE FROM leases"); err != nil {
			return err
		}
		_, err := in.Accept(ctx, flow.Arrival{Files: []flow.File{{Name: "a", Body: strings.NewReader("")}}})
		refusals = append(refusals, err, in.Defer(ctx, "b", "b", errors.New("locked")))
		return nil
	})
	r.Advance(flow.Day)
	same(t, "refusals", refusals, store.ErrNotLeased, store.ErrNotLeased)
	equal(t, "jobs", len(r.Jobs(store.Filter{})), 0)
}

func TestNodesRecogniseARenameByTheirOwnSettings(t *testing.T) {
	all := nodes(t, sourceOn("in", "folder: /mnt/a"), sourceOn("in", "folder: /mnt/b"))
	changes := must(all[0].Reload(ctx, all[0].Load(sourceOn("orders", "folder: /mnt/a"))))
	same(t, "changes", changes, engine.Change{Connector: "f/orders", Kind: engine.Renamed, From: "f/in"})
}
