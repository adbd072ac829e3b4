package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// A peer is a node that a test can stop in the middle of a transaction. It is its own dispatcher.
type peer struct {
	*Store
	t *testing.T

	mu     sync.Mutex
	terms  Terms
	claims []*Claim
	// midway runs once in the next transaction, when that asks for terms.
	midway func()
}

func twoPeers(t *testing.T, server *pgtest.Server) (a, b *peer) {
	url, payloads := must(pgtest.Schema(server.URL)), t.TempDir()
	a, b = &peer{t: t}, &peer{t: t}
	for i, p := range []*peer{a, b} {
		p.Store = must(Open(t.Context(), Options{Dir: t.TempDir(), URL: url, Payloads: payloads, Scratch: true}))
		t.Cleanup(func() { _ = p.Close() })
		must(0, p.Join(t.Context(), Node{Name: fmt.Sprint(i)}))
		p.Attach(p)
	}
	must(0, pgtest.Exec(url, `UPDATE nodes SET seen = seen + 3600e9`))
	t.Cleanup(func() {
		if faults := must(a.Verify(context.Background())).Faults; len(faults) > 0 {
			t.Error(faults)
		}
	})
	return a, b
}

func (p *peer) Terms(flow.Address) Terms {
	p.mu.Lock()
	terms, midway := p.terms, p.midway
	p.midway = nil
	p.mu.Unlock()
	if midway != nil {
		midway()
	}
	return terms
}

func (p *peer) Announce(news News) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.claims = append(p.claims, news.Queues["f/out"].Claims...)
}

// next sets the terms from now on, and what happens in the middle of the next transaction.
func (p *peer) next(terms Terms, midway func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.terms, p.midway = terms, midway
}

func (p *peer) post(key string) flow.Accepted {
	file := File{Name: "file-" + key, Payload: must(p.Stage(strings.NewReader(key)))}
	return must(p.Accept(p.t.Context(), Arrival{
		Origin: Origin{Source: "f/in", Key: key}, Files: []File{file}, To: []flow.Address{"f/out"}, Via: record.ViaNext,
	}))
}

func (p *peer) steps(f Filter) (steps []record.Step) {
	for step, err := range p.Steps(p.t.Context(), f) {
		steps = append(steps, must(step, err))
	}
	return steps
}

func keyOf(job string) int64 {
	_, key := parseID(job)
	return key
}

func TestTransactionsOfNodes(t *testing.T) {
	server := pgtest.New(t)
	for name, test := range map[string]func(t *testing.T, a, b *peer){
		"overlap":                          testOverlap,
		"make one job for one key":         testOneJobForOneKey,
		"claim a step once":                testOneClaim,
		"do not end a step from old rows":  testOldCache,
		"see a step that they had missed":  testMissedStep,
		"keep the keys of an ordered flow": testOrderedKeys,
		"keep out of a summed up block":    testLateJob,
		"take the turn unless they say so": testTurnByDefault,
		"go on beside a frozen one":        testFrozenHolder,
		"leave the rest of slow work":      testSlowWorkYields,
		"end with the lease":               testLapsedMidway,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := twoPeers(t, server)
			test(t, a, b)
		})
	}
}

func testSlowWorkYields(t *testing.T, a, _ *peer) {
	var ids []string
	for i := range 3 {
		a.post(fmt.Sprint(i))
	}
	for _, s := range a.steps(Filter{}) {
		ids = append(ids, s.ID)
	}
	before := a.syncs.Load()
	must(0, a.Change(t.Context(), ids, func(m rules.Machine, s *record.Step) rules.Changes {
		time.Sleep(fairShare + time.Millisecond)
		return must(m.Cancel(s, rules.Order{}))
	}))
	if commits, canceled := a.syncs.Load()-before, a.steps(Filter{Status: "canceled"}); commits != 3 || len(canceled) != 3 {
		t.Errorf("%d steps were canceled in %d commits", len(canceled), commits)
	}
}

func testOverlap(t *testing.T, a, b *peer) {
	var inner flow.Accepted
	a.next(Terms{}, func() { inner = b.post("inner") })
	// Had it waited or run again, it would have the later key.
	if outer := a.post("outer"); keyOf(outer.Job) >= keyOf(inner.Job) {
		t.Errorf("the job %s was made again after %s", outer.Job, inner.Job)
	}
}

func testOneJobForOneKey(t *testing.T, a, b *peer) {
	var inner flow.Accepted
	a.next(Terms{}, func() { inner = b.post("key") })
	if outer := a.post("key"); !outer.Duplicate || outer.Job != inner.Job {
		t.Errorf("the key has the job %s, and then %+v", inner.Job, outer)
	}
}

func testOneClaim(t *testing.T, a, b *peer) {
	a.post("")
	b.next(Terms{Free: 1}, nil)
	a.next(Terms{Free: 1}, nil)
	other := sync.OnceFunc(func() { must(0, b.Claim(t.Context(), "f/out")) })
	must(0, a.submit(t.Context(), op{overlaps: true, run: func(tx *batch) error {
		tx.claim("f/out", tx.queueOf("f/out"))
		other()
		return nil
	}}))
	if len(a.claims) != 0 || len(b.claims) != 1 {
		t.Errorf("the nodes have %d and %d claims", len(a.claims), len(b.claims))
	}
}

func testOldCache(t *testing.T, a, b *peer) {
	a.next(Terms{Free: 1}, nil)
	a.post("")
	claim := a.claims[0]
	must(0, b.Change(t.Context(), []string{claim.Step}, func(m rules.Machine, s *record.Step) rules.Changes {
		return must(m.Cancel(s, rules.Order{By: "ann", Selected: rules.ByStep}))
	}))
	a.next(Terms{}, nil)
	a.post("") // so the next transaction follows one of its own
	must(0, a.Finish(t.Context(), Ending{Claim: claim, Result: rules.Result{Failure: flow.Fail(flow.Rejected, "no")}}))
	if canceled := b.steps(Filter{Status: string(record.Canceled)}); len(canceled) != 1 {
		t.Errorf("the cancel is lost: %+v", b.steps(Filter{}))
	}
}

// The writer reuses the list of keys that it has asked for, which must not change what is checked.
func testMissedStep(t *testing.T, a, b *peer) {
	next := keyOf(a.post("").Job) + 1<<stepBits + 1
	other := sync.OnceFunc(func() { b.post("") })
	var found bool
	must(0, a.submit(t.Context(), op{overlaps: true, run: func(tx *batch) error {
		keys := []int64{next}
		among, list := tx.store.db.among(keys)
		found = tx.row(`SELECT id FROM steps WHERE `+among, args{list}, new(int64))
		clear(keys)
		other()
		return nil
	}}))
	if !found {
		t.Error("it has committed without seeing the step")
	}
}

func testOrderedKeys(t *testing.T, a, b *peer) {
	var inner flow.Accepted
	b.next(Terms{Ordered: true}, nil)
	a.next(Terms{Ordered: true}, func() { inner = b.post("inner") })
	if outer := a.post("outer"); keyOf(outer.Job) < keyOf(inner.Job) {
		t.Errorf("the job %s has slipped in before %s, which may have been sent", outer.Job, inner.Job)
	}
}

func testLateJob(t *testing.T, a, b *peer) {
	a.post("first")
	a.next(Terms{}, func() {
		for range 2 {
			must(0, b.write(t.Context(), func(tx *batch) error {
				for range blockKeys >> stepBits {
					tx.beginJob(Origin{Source: "f/other"})
				}
				return nil
			}))
		}
	})
	a.post("late")
	if found := b.steps(Filter{Name: "file-late"}); len(found) != 1 {
		t.Errorf("a search finds %d steps", len(found))
	}
}

func testTurnByDefault(t *testing.T, a, b *peer) {
	var free bool
	must(0, a.write(t.Context(), func(*batch) (err error) {
		free, err = b.readers.row(t.Context(), `SELECT n FROM turn FOR UPDATE SKIP LOCKED`, nil, new(int64))
		return err
	}))
	if free {
		t.Error("an operation has begun without the turn")
	}
}

func testFrozenHolder(t *testing.T, a, b *peer) {
	must(a.Nodes(t.Context()))
	var waited time.Duration
	freeze := sync.OnceFunc(func() {
		began := time.Now()
		b.post("")
		waited = time.Since(began)
	})
	must(0, a.write(t.Context(), func(tx *batch) error {
		tx.beginJob(Origin{Source: "f/frozen"})
		tx.flush()
		freeze()
		return nil
	}))
	if jobs := must(b.Tallies(t.Context()))["f/frozen"].Jobs; jobs != 1 || waited >= 6*time.Second {
		t.Errorf("the frozen node has made %d jobs, and the other has waited for %s", jobs, waited)
	}
}

func testLapsedMidway(t *testing.T, a, b *peer) {
	lapse := sync.OnceFunc(func() {
		must(0, pgtest.Exec(a.opts.URL, `UPDATE nodes SET seen = 0 WHERE seq = 1`))
		must(0, b.Sync(t.Context()))
	})
	err := a.submit(t.Context(), op{overlaps: true, run: func(tx *batch) error {
		tx.beginJob(Origin{Source: "f/in"})
		lapse()
		return nil
	}})
	if jobs := must(b.Tallies(t.Context()))["f/in"].Jobs; jobs != 0 || !errors.Is(err, ErrLapsed) {
		t.Errorf("a node without a lease has made %d jobs, and got %v", jobs, err)
	}
}
