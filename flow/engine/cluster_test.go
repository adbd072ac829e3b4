package engine_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

var onPostgres = os.Getenv(enginetest.PostgresVariable) != ""

// TestOnPostgreSQL runs every other test again with its store there, and those of several nodes.
func TestOnPostgreSQL(t *testing.T) {
	pattern := "^Test"
	if testing.Short() {
		pattern = "Nodes"
	}
	enginetest.RerunOnPostgreSQL(t, pattern)
}

// nodes opens rigs on one store and one folder of payloads. Each has its own partners and clock.
func nodes(t *testing.T, files ...string) (rigs []*enginetest.Rig) {
	if !onPostgres {
		t.Skip("TestOnPostgreSQL runs this")
	}
	for i, file := range files {
		r := enginetest.New(t)
		r.Payloads = filepath.Join(r.Dir, "shared")
		if i > 0 {
			r.URL, r.Payloads = rigs[0].URL, rigs[0].Payloads
		}
		rigs = append(rigs, r)
		if file != "" {
			r.Start(file)
		}
	}
	return rigs
}

func awaitJob(t *testing.T, r *enginetest.Rig, id, want string) {
	t.Helper()
	flowtest.Eventually(t, want, func() bool { return states(r.Job(id)) == want })
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	r := nodes(t, "")[0]
	secrets := make([]string, 5)
	var opening sync.WaitGroup
	for i := range secrets {
		opening.Go(func() {
			st, err := store.Open(ctx, store.Options{Dir: t.TempDir(), URL: r.URL})
			if err != nil {
				t.Error(err)
				return
			}
			defer st.Close()
			secrets[i] = string(st.Secret())
		})
	}
	opening.Wait()
	for _, secret := range secrets {
		equal(t, "secret", secret, secrets[0])
	}
}

func TestNodesRefuseAnEmptyDatabaseForPayloadsInUse(t *testing.T) {
	used, empty := nodes(t, usual(""))[0], nodes(t, "")[0]
	_, err := store.Open(ctx, store.Options{Dir: t.TempDir(), URL: empty.URL, Payloads: used.Payloads})
	contains(t, "error", fmt.Sprint(err), "the database is empty")
}

func TestNodesClaimOnlyWhatTheyKnowAndTakeEachOthersAcks(t *testing.T) {
	all := nodes(t, usual("acks: true, enabled: false"), usual("acks: true"))
	a, b := all[0], all[1]
	id := a.Put("f/in", "a", large)
	awaitJob(t, a, id, "out:awaiting_ack")
	same(t, "sent by the other", data(b.Partner("f/out")), large)
	step, ok := a.Acks().Step(b.Acks().Token(b.Partner("f/out").Sends()[0].Step))
	equal(t, "token", ok, true)
	ack(t, a, step, nil)
	awaitJob(t, b, id, "out:succeeded after:succeeded")

	listed := must(a.Nodes(ctx))
	equal(t, "nodes", fmt.Sprint(len(listed), listed[0].Self, listed[0].Differs, listed[1].Self, listed[1].Differs), "2 true false false true")
}

func TestNodesKeepOrderAndQuotaTogether(t *testing.T) {
	file := usual("ordered: true, quota: 30/24h")
	all := nodes(t, file, file, file)
	var mu sync.Mutex
	var got, want []string
	for _, r := range all {
		r.Partner("f/out").OnSend(func(_ context.Context, s enginetest.Send) error {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, s.Data)
			return nil
		})
	}
	for i := range 40 {
		want = append(want, fmt.Sprint(i))
		all[i%3].Put("f/in", "a", want[i])
	}
	flowtest.Eventually(t, "the quota", func() bool { return statusOf(all[0], "f/out").Succeeded >= 30 })
	equal(t, "differs", must(all[0].Nodes(ctx))[2].Differs, false)
	for _, r := range all {
		r.Close()
	}
	same(t, "sent", got, want[:30]...)
}

func TestNodesKeepOneRate(t *testing.T) {
	file := usual("rate: 2/m")
	all := nodes(t, file, file)
	for i := range 8 {
		all[i%2].Put("f/in", "a", "")
	}
	for want := 1; want <= 8; want++ {
		sent := 0
		for _, r := range all {
			r.Advance(0)
			sent += len(r.Partner("f/out").Sends())
		}
		equal(t, "sent", sent, want)
		for _, r := range all {
			r.Jump(30 * second)
		}
	}
}

func TestNodesPollOneAtATimeAndShareAPause(t *testing.T) {
	all := nodes(t, usual(""), usual(""))
	a, b := all[0], all[1]
	equal(t, "polls", fmt.Sprint(len(a.Partner("f/in").Polls()), len(b.Partner("f/in").Polls())), "1 0")
	check(t, a.Pause(ctx, "f/out", "ann"))
	flowtest.Eventually(t, "the pause", func() bool { return statusOf(b, "f/out").Paused })
	a.Close()
	flowtest.Eventually(t, "the other's poll", func() bool { return len(b.Partner("f/in").Polls()) == 1 })
}

func TestNodesCancelEachOthersAttempts(t *testing.T) {
	all := nodes(t, usual(""), usual(""))
	hang(all[0].Partner("f/out"), context.Context.Err)
	id := all[0].Put("f/in", "a", "")
	awaitSends(t, all[0].Partner("f/out"), 1)
	must(all[1].Cancel(ctx, byID(id)))
	awaitJob(t, all[1], id, "out:canceled")
}

func TestNodesThatLostTheirLeaseChangeNothing(t *testing.T) {
	all := nodes(t, usual(""), usual(""))
	frozen, other := all[0], all[1]
	wake, saved := make(chan struct{}), make(chan error)
	frozen.Partner("f/out").OnSend(func(_ context.Context, s enginetest.Send) error {
		<-wake
		saved <- s.Save(ctx, []byte("renaming"))
		return flow.Fail(flow.Rejected, "too late")
	})
	id := frozen.Put("f/in", "a", "")
	awaitSends(t, frozen.Partner("f/out"), 1)
	first := must(frozen.Nodes(ctx))[0].ID

	check(t, pgtest.Exec(frozen.URL, "UPDATE nodes SET seen = 0 WHERE seq = 1"))
	awaitJob(t, other, id, "out:succeeded after:succeeded")
	close(wake)
	if err := <-saved; err == nil {
		t.Error("its checkpoint was stored")
	}
	flowtest.Eventually(t, "joining again", func() bool { return frozen.Ready() == nil && len(must(other.Nodes(ctx))) == 2 })
	frozen.Advance(0)
	job := other.Job(id)
	equal(t, "events", events(job), "INTERRUPTED SEND_SUCCESS")
	equal(t, "the first attempt's node", job.Steps[0].Attempts[0].Node, first)
	equal(t, "it is now the youngest", must(frozen.Nodes(ctx))[1].Self, true)
}

func TestNodesGoOnFromACopiedStore(t *testing.T) {
	to := nodes(t, "")[0]
	from := enginetest.New(t)
	from.URL = ""
	from.Start(usual("acks: true, retry: {interval: 1m}"))
	awaiting := from.Deliver("f/in", "awaiting", "")
	token := from.Acks().Token(from.Job(awaiting).Steps[0].ID)
	from.Partner("f/out").Fails(flow.Temporary)
	waiting := from.Deliver("f/in", "waiting", large)
	from.Partner("f/out").Fails(flow.Rejected)
	failed := from.Deliver("f/in", "failed", "small")
	check(t, from.Pause(ctx, "f/after", "ann"))
	from.Stop()

	to.Open(usual("retry: {interval: 1m}"))
	equal(t, "copied", must(store.Copy(ctx, from.Store(), to.Store())), store.Copied{Jobs: 3, Steps: 4, Payloads: 1})
	_, err := store.Copy(ctx, from.Store(), to.Store())
	contains(t, "a second copy", err.Error(), "has had jobs")
	dir := from.Config().Site.Data
	from.Close()
	_, err = store.Open(ctx, store.Options{Dir: dir})
	contains(t, "the old store", err.Error(), "copied to PostgreSQL")

	to.Restart()
	step, _ := to.Acks().Step(token)
	ack(t, to, step, nil)
	must(to.Retry(ctx, byID(failed)))
	to.Advance(minute)
	same(t, "sent", data(to.Partner("f/out")), "small", large)
	equal(t, "timetable", to.Partner("f/out").Times()[1], minute)
	for _, id := range []string{awaiting, waiting} {
		equal(t, "steps", states(to.Job(id)), "out:succeeded after:queued")
	}
	equal(t, "a new job is the newest", to.Deliver("f/in", "new", ""), to.Jobs(store.Filter{})[0].ID)
	equal(t, "notices", len(to.Notices(record.NoticeThrown))+len(to.Notices(record.NoticeMended)), 2)
}

// With a round trip for each item, this would outlast a lease many times over.
func TestNodesSplitKeyedItemsOverASlowLink(t *testing.T) {
	const items = store.Chunk
	r := nodes(t, "")[0]
	address := must(url.Parse(r.URL)).Host
	link := flowtest.NewProxy(t, address)
	r.URL = strings.Replace(r.URL, address, link.Addr, 1)
	r.Start(flowFile("split: {type: test.process, next: out}", "out: {type: test.send}"))
	r.Partner("f/split").OnProcess(splitLines)
	check(t, r.Pause(ctx, "f/out", "ann"))
	var rows strings.Builder
	for i := range items {
		fmt.Fprintf(&rows, "%d=x ", i)
	}
	link.Delay(25 * time.Millisecond)
	r.Put("f/split", "rows", rows.String())
	r.Advance(0)
	equal(t, "steps", must(r.Store().Tallies(ctx))["f/out"].Steps.Queued, items)
	link.Delay(0)
}
