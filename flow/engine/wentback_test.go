package engine_test

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// snapshot copies a rig's database, and nothing beside it. Only on PostgreSQL can that be put back while it runs.
func snapshot(t *testing.T, r *enginetest.Rig) (putBack func()) {
	t.Helper()
	if onPostgres {
		putBack, err := pgtest.Snapshot(r.URL)
		check(t, err)
		return func() {
			check(t, putBack())
			if r.Engine == nil {
				check(t, pgtest.Exec(r.URL, "UPDATE nodes SET seen = 0")) // spares the wait for the lease
			}
		}
	}
	r.Close()
	path := filepath.Join(r.Dir, "data", "waybill.db")
	copied := must(os.ReadFile(path))
	r.Start("")
	return func() { check(t, os.WriteFile(path, copied, 0o600)) }
}

func restore(r *enginetest.Rig, putBack func()) {
	r.Close()
	putBack()
	r.Start("")
}

func wentBackAlerts(r *enginetest.Rig, t record.NoticeType) []record.Notice {
	return slices.DeleteFunc(r.Notices(t), func(n record.Notice) bool { return n.Kind != record.ConditionWentBack })
}

func TestUnfinishedStepsWaitWhenTheStoreWentBack(t *testing.T) {
	r := enginetest.Start(t, usual("retry: {interval: 1h}"))
	out, after := r.Partner("f/out"), r.Partner("f/after")
	old := r.Deliver("f/in", "old", "old")
	out.Fails(flow.Temporary)
	paid, unpaid := r.Deliver("f/in", "paid", "paid"), r.Deliver("f/in", "unpaid", "unpaid")
	putBack := snapshot(t, r)
	out.OnSend(nil)
	must(r.Retry(ctx, byID(paid)))
	lost := r.Deliver("f/in", "lost", large)
	equal(t, "before", states(r.Job(paid)), "out:succeeded after:succeeded")
	sent := len(out.Sends())

	restore(r, putBack)
	r.Advance(40 * flow.Day)
	r.Restart()
	equal(t, "sends", len(out.Sends()), sent)
	equal(t, "held, with no red path", states(r.Job(paid)), "out:failed")
	contains(t, "cause", r.Job(paid).Steps[0].Failure.Cause, "went back")
	equal(t, "kept past retention", r.Job(old).PayloadsRemoved, false)
	raised := wentBackAlerts(r, record.NoticeRaised)
	equal(t, "alerts", len(raised), 1)
	contains(t, "alert", raised[0].Failure.Cause, "It holds 2 unfinished steps. It keeps 1 payload file that no job names in "+r.Dir)
	audit := must(r.Store().Verify(ctx))
	equal(t, "faults", audit.FaultCount, 1)
	contains(t, "fault", audit.Faults[0], "went back")
	equal(t, "the lost payload", string(must(os.ReadFile(audit.Unclaimed[0]))), large)

	fresh := r.Deliver("f/in", "fresh", "fresh")
	equal(t, "a new file", states(r.Job(fresh)), "out:succeeded after:succeeded")
	equal(t, "its number is past the lost one's", fresh[19:] > lost[19:], true)

	must(r.Retry(ctx, byID(unpaid)))
	must(r.Confirm(ctx, byID(paid)))
	r.Advance(0)
	equal(t, "retried", states(r.Job(unpaid)), "out:succeeded after:succeeded")
	equal(t, "what follows a confirmed step may have been done too", states(r.Job(paid)), "out:succeeded after:failed")
	must(r.Confirm(ctx, byID(paid)))
	same(t, "each once", slices.Sorted(slices.Values(data(after))), slices.Sorted(slices.Values([]string{"old", "paid", large, "fresh", "unpaid"}))...)

	_, err := r.Reconcile(ctx, engine.Reconciliation{})
	equal(t, "refused while a payload is unclaimed", errors.Is(err, engine.ErrBadRequest), true)
	check(t, os.Remove(audit.Unclaimed[0]))
	must(r.Reconcile(ctx, engine.Reconciliation{}))
	r.Advance(2 * hour)
	equal(t, "cleared", len(wentBackAlerts(r, record.NoticeCleared)), 1)
	equal(t, "retention goes on", r.Job(old).PayloadsRemoved, true)
	r.Restart()
	same(t, "faults", must(r.Store().Verify(ctx)).Faults)
	equal(t, "alerts", len(wentBackAlerts(r, record.NoticeRaised)), 1)
}

func TestRunningAttemptsAndPublishedItemsAreHeldToo(t *testing.T) {
	const items = 2*store.Chunk + 7
	r := enginetest.Start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send}"))
	st := r.Store()
	r.Stop()
	dispatcher := &idleClaims{free: 2}
	st.Attach(dispatcher)
	for range 2 {
		file := store.File{Name: "rows", Payload: must(st.Stage(strings.NewReader("rows")))}
		must(st.Accept(ctx, store.Arrival{Origin: store.Origin{Source: "f/in"}, Files: []store.File{file}, To: []flow.Address{"f/split"}, Via: record.ViaNext}))
	}
	outputs := st.Outputs(dispatcher.claims[0])
	for i := range items {
		file := store.File{Name: fmt.Sprint(i), Payload: must(st.Stage(strings.NewReader("row")))}
		check(t, outputs.Add(ctx, store.Output{File: file, To: []flow.Address{"f/out"}, Item: &flow.Item{Number: i + 1}}))
	}
	check(t, st.Finish(ctx, store.Ending{Claim: dispatcher.claims[0], Outputs: outputs}))
	check(t, st.Restored(ctx))

	r.Restart()
	equal(t, "held", must(r.Store().WentBack(ctx)).Held, items+1)
	equal(t, "sends", len(r.Partner("f/out").Sends()), 0)
	equal(t, "the running one", states(r.Job(dispatcher.claims[1].Job)), "split:failed")
	same(t, "faults", must(r.Store().Verify(ctx)).Faults)
}

// idleClaims starts steps at f/split, and runs none.
type idleClaims struct {
	free   int
	claims []*store.Claim
}

func (d *idleClaims) Terms(connector flow.Address) store.Terms {
	if connector != "f/split" {
		return store.Terms{}
	}
	return store.Terms{Free: d.free}
}

func (d *idleClaims) Announce(news store.News) {
	d.claims = append(d.claims, news.Queues["f/split"].Claims...)
}

// keptFolder is a source that keeps its files.
type keptFolder struct {
	files map[string]time.Time
	// unsettled files ask for another pass.
	unsettled []string
}

func (f *keptFolder) poll(ctx context.Context, in flow.Intake) error {
	for name, modified := range f.files {
		if slices.Contains(f.unsettled, name) {
			in.Again(minute)
			continue
		}
		file := flow.File{Name: name, Modified: modified, Body: strings.NewReader(name)}
		if _, err := in.Accept(ctx, flow.Arrival{Files: []flow.File{file}, Key: name, Lasting: true}); err != nil {
			return err
		}
	}
	return nil
}

func TestKeptFilesThatTheStoreForgotWait(t *testing.T) {
	r := enginetest.New(t)
	folder := &keptFolder{files: map[string]time.Time{"known": {}}}
	r.Partner("f/in").OnPoll(folder.poll)
	r.Start(flowFile("in: {type: test.receive, keeps: true, poll: 1h, next: out}", "out: {type: test.send}"))
	out := r.Partner("f/out")
	putBack := snapshot(t, r)
	folder.files["forgotten"], folder.files["slow"], folder.files["unlisted"] = time.Time{}, time.Time{}, r.Now()
	r.Advance(hour)
	equal(t, "sends", len(out.Sends()), 4)

	unlisted := folder.files["unlisted"]
	delete(folder.files, "unlisted")
	folder.files["unsent"], folder.unsettled = time.Time{}, []string{"slow"}
	restore(r, putBack)
	r.Close()
	folder.unsettled = nil
	r.Start("")
	folder.files["unlisted"], folder.files["new"] = unlisted, r.Now().Add(minute)
	r.Advance(hour)
	same(t, "sent since", data(out)[4:], "new")

	held := map[string]string{}
	for _, job := range r.Jobs(store.Filter{Status: string(record.Failed)}) {
		held[job.Name] = job.ID
	}
	equal(t, "held", len(held), 4)
	must(r.Retry(ctx, byID(held["unsent"])))
	equal(t, "confirmed", must(r.Confirm(ctx, engine.Request{Filter: store.Filter{Status: string(record.Failed)}})).Changed, 3)
	r.Advance(hour)
	same(t, "sent since", data(out)[4:], "new", "unsent")

	must(r.Reconcile(ctx, engine.Reconciliation{}))
	folder.files["away until now"], folder.files["newer"] = unlisted, r.Now()
	r.Advance(hour)
	same(t, "sent since", data(out)[4:], "new", "unsent", "newer")
	equal(t, "held", len(r.Jobs(store.Filter{Status: string(record.Failed)})), 1)
}

func TestAFileThatWasDeliveredButNotYetRemovedWaits(t *testing.T) {
	r := enginetest.New(t)
	folder := &keptFolder{files: map[string]time.Time{}}
	r.Partner("f/in").OnPoll(folder.poll)
	r.Start(flowFile("in: {type: test.receive, poll: 1h, next: out}", "out: {type: test.send}"))
	out := r.Partner("f/out")
	putBack := snapshot(t, r)
	folder.files["paid"], folder.files["undated"], folder.files["from a fast clock"] = r.Now(), time.Time{}, r.Now().Add(5*hour)
	r.Advance(hour)
	equal(t, "sends", len(out.Sends()), 3)

	folder.files["new"], folder.unsettled = r.Now().Add(minute), []string{"new"}
	restore(r, putBack)
	folder.unsettled = nil
	r.Advance(hour)
	folder.files["moved in later"] = enginetest.Epoch
	r.Advance(hour)
	same(t, "sent since", data(out)[3:], "new", "moved in later")
	held := r.Jobs(store.Filter{Status: string(record.Failed)})
	equal(t, "held", len(held), 3)
	contains(t, "cause", r.Job(held[0].ID).Steps[0].Failure.Cause, "went back")
}

func TestARowThatWouldBeSkippedWaitsWhenTheStoreWentBack(t *testing.T) {
	r := enginetest.Start(t, flowFile("in: {type: test.receive, next: split}", "split: {type: test.process, next: out}", "out: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	r.Deliver("f/in", "prices", "bolt=3")
	putBack := snapshot(t, r)
	r.Deliver("f/in", "prices", "bolt=4")
	restore(r, putBack)
	id := r.Deliver("f/in", "prices", "bolt=3")
	equal(t, "status", r.Job(id).Status, record.StatusFailed)
	must(r.Retry(ctx, byID(id)))
	r.Advance(0)
	same(t, "the shop", data(r.Partner("f/out")), "bolt=3", "bolt=4", "bolt=3")
}

// A failover needs no restart. The node that made the lost commits may be gone, or come back much later.
func TestNodesNoticeAFailoverThatLostCommits(t *testing.T) {
	file := usual("retry: {interval: 1h}")
	all := nodes(t, file, file)
	busy, idle := all[0], all[1]
	for _, r := range all {
		r.Partner("f/out").Fails(flow.Temporary)
	}
	id := busy.Put("f/in", "a", "a")
	awaitJob(t, busy, id, "out:retrying")
	putBack := snapshot(t, idle)
	busy.Put("f/in", "lost", "lost")
	busy.Close()
	commits := idle.Store().Commits()
	flowtest.Eventually(t, "the idle node commits", func() bool { return idle.Store().Commits() > commits+1 })

	putBack()
	flowtest.Eventually(t, "the alert", func() bool {
		open, _ := idle.Store().Conditions(ctx) // the first reads may meet a connection that was cut
		return slices.ContainsFunc(open, func(n record.Notice) bool { return n.Kind == record.ConditionWentBack })
	})
	equal(t, "held", states(idle.Job(id)), "out:failed")
	must(idle.Reconcile(ctx, engine.Reconciliation{}))

	check(t, pgtest.Exec(idle.URL, "UPDATE nodes SET seen = 0 WHERE seq = 1")) // spares the wait for the lease
	busy.Start("")
	equal(t, "a second alarm for the same loss", must(busy.Store().WentBack(ctx)).Open(), false)
}

func TestNodesRefuseAnotherPlaceForPayloads(t *testing.T) {
	all := nodes(t, usual(""), "")
	running, joining := all[0], all[1]
	_, err := store.Open(ctx, store.Options{Dir: t.TempDir(), URL: running.URL, Payloads: t.TempDir()})
	contains(t, "an empty folder", fmt.Sprint(err), "does not hold this store's payloads")

	copied := t.TempDir()
	check(t, os.WriteFile(filepath.Join(copied, "store-id"), must(os.ReadFile(filepath.Join(running.Payloads, "store-id"))), 0o600))
	for _, place := range []string{copied, ""} {
		joining.Payloads = place
		joining.Open(usual(""))
		contains(t, "a folder of its own", fmt.Sprint(joining.Engine.Start(ctx)), "does not keep its payloads in")
		joining.Close()
	}
	equal(t, "nodes", len(must(running.Nodes(ctx))), 1)
}

func TestABackupOfFormat1WentBack(t *testing.T) {
	r := embedded(t)
	archive := must(zip.OpenReader("testdata/format-1.zip"))
	defer archive.Close()
	check(t, os.CopyFS(filepath.Join(r.Dir, "data"), archive))
	r.Start(everyState)
	contains(t, "alert", wentBackAlerts(r, record.NoticeRaised)[0].Failure.Cause, "it is a backup")
	equal(t, "sends", len(r.Partner("f/out").Sends()), 0)
}

func TestANodeThatLostItsStoreKeyDoesNotStartAfresh(t *testing.T) {
	r := nodes(t, usual(""))[0]
	r.Close()
	_, err := store.Open(ctx, store.Options{Dir: filepath.Join(r.Dir, "data")})
	contains(t, "error", fmt.Sprint(err), "set `store`")
}

func TestAStoreOfFormat1ThatLostItsJournalWentBack(t *testing.T) {
	r := embedded(t)
	archive := must(zip.OpenReader("testdata/format-1.zip"))
	defer archive.Close()
	dir := filepath.Join(r.Dir, "data")
	check(t, os.CopyFS(dir, archive))
	check(t, os.Remove(filepath.Join(dir, "closed-cleanly")))
	r.Start(everyState)
	contains(t, "alert", wentBackAlerts(r, record.NoticeRaised)[0].Failure.Cause, "its journal is gone")
	equal(t, "sends", len(r.Partner("f/out").Sends()), 0)
}

func TestAFailedStepIsInDoubtWhenTheStoreWentBack(t *testing.T) {
	r := enginetest.Start(t, usual(""))
	r.Partner("f/out").Fails(flow.Denied)
	id := r.Deliver("f/in", "paid", "paid")
	r.Advance(flow.Day)
	putBack := snapshot(t, r)
	r.Partner("f/out").OnSend(nil)
	must(r.Retry(ctx, byID(id)))
	r.Advance(0)
	restore(r, putBack)
	equal(t, "no second red path", states(r.Job(id)), "out:failed red:succeeded")
	failure := r.Job(id).Steps[0].Failure
	contains(t, "advice", failure.Advice().String(), "ask the partner")
	contains(t, "cause", failure.Cause, "went back")
}
