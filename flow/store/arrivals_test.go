package store_test

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

func post(st *store.Store, source flow.Address, key, ref string) flow.Accepted {
	return must(st.Accept(ctx, store.Arrival{
		Origin: store.Origin{Source: source, Key: key, Ref: ref}, To: []flow.Address{"f/out"}, Via: record.ViaNext,
		Files: []store.File{{Name: "a", Payload: must(st.Stage(strings.NewReader("12345")))}},
	}))
}

func TestAKeyHasOneJobThroughoutAMerge(t *testing.T) {
	const beforeMerge, senders = 16383, 127
	opts := store.Options{Dir: t.TempDir(), Scratch: true}
	st := open(t, opts)
	keyOf := func(n int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, n))) }
	jobs := make([]string, beforeMerge)
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := sender; n < len(jobs); n += senders {
				jobs[n] = post(st, "f/in", keyOf(n), "").Job
			}
		})
	}
	sending.Wait()

	db := must(sql.Open("sqlite", filepath.Join(opts.Dir, "waybill.db")))
	defer db.Close()
	var merged, unmerged int
	count := func() {
		must(0, db.QueryRow(`SELECT (SELECT count(*) FROM arrivals), (SELECT count(*) FROM new_arrivals)`).Scan(&merged, &unmerged))
	}
	// Each round makes three commits. The first key that it adds begins the merge.
	for round := range 20 {
		jobs = append(jobs, post(st, "f/in", keyOf(len(jobs)), "").Job)
		n := round * 811
		if again := post(st, "f/in", keyOf(n), ""); !again.Duplicate || again.Job != jobs[n] {
			t.Fatalf("in round %d a repeat gave %+v, want job %s", round, again, jobs[n])
		}
		must(0, st.Forget(ctx, "f/in", keyOf(n+1)))
		jobs[n+1] = ""
		if round == 2 {
			count()
			if merged == 0 || merged >= beforeMerge {
				t.Fatalf("%d keys are merged, so the restart does not cut a merge off", merged)
			}
			if got := must(st.Memory(ctx, "f/in")).Arrivals; got != beforeMerge {
				t.Errorf("amid the merge %d keys are counted, want %d", got, beforeMerge)
			}
			must(0, st.Close())
			st = open(t, opts)
		}
	}
	count()
	if unmerged > 20 {
		t.Errorf("%d keys are left to merge", unmerged)
	}
	keys := make([]string, len(jobs))
	for n := range jobs {
		keys[n] = keyOf(n)
	}
	found := map[string]string{}
	for _, known := range must(st.Lookup(ctx, "f/in", keys...)) {
		found[known.Key] = known.Job
	}
	for n, job := range jobs {
		if found[keys[n]] != job {
			t.Fatalf("key %d has the job %q, want %q", n, found[keys[n]], job)
		}
	}
}

func TestANewKeyOutlastsATransactionThatFails(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		first := r.arrive("key", "a")
		for step, err := range r.Steps(ctx, store.Filter{}) {
			if r.Change(ctx, []string{must(step, err).ID}, func(rules.Machine, *record.Step) rules.Changes { panic("a fault") }) == nil {
				t.Fatal("the transaction did not fail")
			}
		}
		if again := r.arrive("key", "a"); again.Job != first.Job {
			t.Errorf("the repeat has the job %s, want %s", again.Job, first.Job)
		}
	})
}

func jobsWithRef(st *store.Store, ref string) map[string]bool {
	jobs := map[string]bool{}
	for step, err := range st.Steps(ctx, store.Filter{Ref: ref}) {
		jobs[must(step, err).Job] = true
	}
	return jobs
}

func TestARefThatIsAlsoTheKeyFindsItsJobWhateverBecomesOfTheKey(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		for ref, change := range map[string]func(ref, job string){
			"kept":      func(_, _ string) {},
			"forgotten": func(ref, _ string) { must(0, r.Forget(ctx, "f/in", ref)) },
			"stripped": func(_, job string) {
				r.set(job, record.Succeeded)
				must(r.Strip(ctx, r.Now().Add(time.Hour)))
			},
			"handed over": func(_, _ string) {
				must(0, r.HandOverMemory(ctx, "f/in", "g/in"))
				must(0, r.HandOverWork(ctx, "f/in", "g/in"))
			},
		} {
			job, other := post(r.Store, "f/in", ref, ref).Job, post(r.Store, "g/in", ref, ref).Job
			post(r.Store, "h/in", ref, "another ref")
			change(ref, job)
			if got := jobsWithRef(r.Store, ref); len(got) != 2 || !got[job] || !got[other] {
				t.Errorf("the ref %q finds %v, want %s and %s", ref, got, job, other)
			}
		}
	})
}

func TestNewKeysAreCopiedToPostgreSQL(t *testing.T) {
	from, to := open(t, store.Options{}), open(t, store.Options{URL: pgtest.New(t).URL})
	job := post(from, "f/in", "key", "key").Job
	must(store.Copy(ctx, from, to))
	if again := post(to, "f/in", "key", "key"); again.Job != job || !jobsWithRef(to, "key")[job] {
		t.Errorf("after the copy the key has the job %s and the ref finds %v, want %s", again.Job, jobsWithRef(to, "key"), job)
	}
}
