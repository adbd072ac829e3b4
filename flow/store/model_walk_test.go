package store_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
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

var walks = flag.Uint64("walks", 3, "how many seeded walks the model test takes on SQLite; on PostgreSQL it takes a third as many")

const operationsPerWalk = 200

func TestTheStoreFollowsItsModel(t *testing.T) {
	takeWalks(t, *walks, 1, func() string { return "" })
}

func TestTheStoreFollowsItsModelOnPostgreSQL(t *testing.T) {
	server := pgtest.New(t)
	for _, nodes := range []int{1, 3} {
		t.Run(flow.Plural(nodes, "node"), func(t *testing.T) {
			takeWalks(t, max(*walks/3, 1), nodes, func() string { return must(pgtest.Schema(server.URL)) })
		})
	}
}

func takeWalks(t *testing.T, count uint64, nodes int, newURL func() string) {
	for seed := range count {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &walk{t: t, random: rand.New(rand.NewPCG(seed, 0))}
			w.model = model{now: time.Now(), arrivals: map[string]*modelJob{}, latest: map[string]*version{}}
			options := store.Options{URL: newURL(), Scratch: true, Now: w.dispatcher.time}
			if nodes > 1 {
				options.Payloads = t.TempDir()
			}
			for range nodes {
				options.Dir = t.TempDir()
				w.options = append(w.options, options)
			}
			w.take()
		})
	}
}

// A walk makes random operations on a store and on its model, and compares the two after each.
type walk struct {
	t       *testing.T
	random  *rand.Rand
	options []store.Options
	// store is the one of the nodes that makes this operation. The others keep what they have cached.
	store      *store.Store
	nodes      []*store.Store
	model      model
	dispatcher dispatcher
	// running are the attempts that hold their steps, and lost those from before a crash.
	running, lost []*attempt
	history       []string
}

type attempt struct {
	claim *store.Claim
	step  *modelStep
	// outputs is nil until it has made them.
	outputs *store.Outputs
	count   int
}

// A dispatcher lets attempts start as far as the walk says, and collects their claims.
type dispatcher struct {
	mu      sync.Mutex
	now     time.Time
	free    int
	backlog bool
	claims  []*store.Claim
}

func (d *dispatcher) Terms(connector flow.Address) store.Terms {
	d.mu.Lock()
	defer d.mu.Unlock()
	retry := rules.Retry{MaxAttempts: maxAttempts, Delays: []time.Duration{retryDelay}, Backoff: 1, Classes: []flow.Class{flow.Temporary}}
	rule := &rules.Rule{Next: nextOf[connector], Retry: retry, Repeat: flow.RepeatSafe, Delivers: connector != splitter}
	return store.Terms{Rule: rule, Free: d.free, Backlog: d.backlog}
}

func (d *dispatcher) Announce(news store.News) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, connector := range []flow.Address{splitter, target, archive} {
		d.claims = append(d.claims, news.Queues[connector].Claims...)
	}
}

func (d *dispatcher) time() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.now
}

func (d *dispatcher) set(now time.Time, free int, backlog bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.now, d.free, d.backlog = now, free, backlog
}

func (d *dispatcher) takeClaims() (claims []*store.Claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	claims, d.claims = d.claims, nil
	return claims
}

func (w *walk) take() {
	operations := slices.Concat(
		slices.Repeat([]func(){w.finish}, 8),
		slices.Repeat([]func(){w.claim}, 4),
		slices.Repeat([]func(){w.accept, w.edit, w.cancel, w.release}, 2),
		[]func(){w.checkpoint, w.stage, w.retry, w.purge, w.wait, w.crash, w.finishLate},
	)
	w.allow(0)
	w.open()
	for range operationsPerWalk {
		w.model.now = w.model.now.Add(time.Second)
		w.allow(0)
		if len(w.nodes) > 1 {
			w.store = pick(w, w.nodes)
			w.note("on node %d:", slices.Index(w.nodes, w.store))
		}
		pick(w, operations)()
		w.compare()
	}
}

func (w *walk) open() {
	w.nodes = nil
	for _, options := range w.options {
		w.store = open(w.t, options)
		w.store.Attach(&w.dispatcher)
		w.nodes = append(w.nodes, w.store)
	}
}

// allow lets that many attempts start at each connector, within the next operation's own transaction.
func (w *walk) allow(attempts int) { w.dispatcher.set(w.model.now, attempts, w.oneIn(2)) }

func (w *walk) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// pick returns the zero value from an empty list.
func pick[T any](w *walk, list []T) (one T) {
	if len(list) > 0 {
		one = list[w.random.IntN(len(list))]
	}
	return one
}

func (w *walk) note(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf(format, args...))
}

func (w *walk) fatalf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("after\n%s\n\n%s", strings.Join(w.history, "\n"), fmt.Sprintf(format, args...))
}

func (w *walk) check(err error) {
	w.t.Helper()
	if err != nil {
		w.fatalf("%v", err)
	}
}

func (s *modelStep) String() string {
	return fmt.Sprintf("step %d.%d at %s", s.job.number, slices.Index(s.job.steps, s)+1, s.connector)
}

func (w *walk) file(data string) store.File {
	return store.File{Name: "file", Payload: must(w.store.Stage(strings.NewReader(data)))}
}

func (w *walk) accept() {
	w.arrive(&modelJob{key: pick(w, []string{"", "", "", "one", "two", "lasting"})})
}

// edit often takes a file that is being sent, since the old version must then stop when its attempt ends.
func (w *walk) edit() {
	j := pick(w, w.model.jobs)
	if a := pick(w, w.running); a != nil && !w.oneIn(3) {
		j = a.step.job
	}
	// The model does not know the holds of an edit that goes whole, so only files that are just split are edited.
	if j != nil && j.original == nil && j.edit == nil && slices.Equal(j.to, []flow.Address{splitter}) {
		w.arrive(&modelJob{original: j})
	}
}

func (w *walk) arrive(j *modelJob) {
	j.lasting = j.key == "lasting"
	for _, key := range []string{"a", "b", "c"} {
		if !w.oneIn(3) {
			j.rows = append(j.rows, row{key, key + pick(w, []string{"1", "1", "2"})})
		}
	}
	data := fmt.Sprint(len(w.history), j.rows)
	if w.oneIn(8) {
		data += strings.Repeat(" ", 64<<10) // too large for a row of the database
	}
	j.to = pick(w, [][]flow.Address{{splitter}, {splitter}, {splitter}, {target}, {splitter, archive}})
	if j.original != nil {
		j.to = j.original.to
	}
	file := w.file(data)
	defer file.Payload.Discard()
	arrival := store.Arrival{Origin: store.Origin{Source: source, Key: j.key, Lasting: j.lasting}, Files: []store.File{file}, To: j.to, Via: record.ViaNext}
	want := w.model.accept(j, data)
	w.note("accept %v for %v with key %q: job %d", j.rows, j.to, j.key, want.number)
	if j.original != nil {
		w.note("  as an edit of job %d", j.original.number)
		arrival.Edits = j.original.id
	}
	w.allow(w.random.IntN(2))
	got, err := w.store.Accept(ctx, arrival)
	w.check(err)
	j.id = got.Job
	if got.Duplicate != (want != j) || got.Job != want.id {
		w.fatalf("Accept gave %+v", got)
	}
}

func (w *walk) claim() {
	connector := pick(w, []flow.Address{splitter, target, archive})
	w.note("claim at %s", connector)
	w.allow(1)
	w.check(w.store.Claim(ctx, connector))
	due := w.model.steps(func(s *modelStep) bool { return s.connector == connector && w.model.isDue(s) })
	if started := w.startAttempts(); started != min(len(due), 1) {
		w.fatalf("%d attempts started, and %v were due", started, due)
	}
}

// startAttempts checks the claims that the store has announced, and returns how many there were.
func (w *walk) startAttempts() int {
	w.check(w.store.Sync(ctx))
	claims := w.dispatcher.takeClaims()
	for _, c := range claims {
		found := w.model.steps(func(s *modelStep) bool { return s.id == c.Step })
		if len(found) != 1 || !w.model.isDue(found[0]) {
			w.fatalf("the store claimed %s (%v), which is not due", c.Step, found)
		}
		s := found[0]
		w.note("  %v starts", s)
		data := must(flow.ReadAll(must(w.store.Payload(ctx, c.Payload))))
		if string(data) != s.data || string(c.Checkpoint) != s.checkpoint {
			w.fatalf("the claim has %.40q and checkpoint %q, want %.40q and %q", data, c.Checkpoint, s.data, s.checkpoint)
		}
		s.state = record.Sending
		w.running = append(w.running, &attempt{claim: c, step: s})
	}
	return len(claims)
}

func (w *walk) checkpoint() {
	if a := pick(w, w.running); a != nil {
		w.note("checkpoint %v", a.step)
		a.step.checkpoint = fmt.Sprint(len(w.history))
		w.check(w.store.Checkpoint(ctx, a.claim, []byte(a.step.checkpoint)))
	}
}

// stage makes more outputs than an attempt keeps in memory.
func (w *walk) stage() {
	for _, a := range w.running {
		if a.step.splits() && a.outputs == nil {
			w.note("stage the outputs of %v", a.step)
			w.makeOutputs(a, store.Chunk)
		}
	}
}

// makeOutputs adds the file's items, and then fillers that go nowhere.
func (w *walk) makeOutputs(a *attempt, fillers int) {
	rows := a.step.job.rows
	a.outputs, a.count = w.store.Outputs(a.claim), len(rows)+fillers
	for i, r := range rows {
		item := &flow.Item{Number: i + 1, Key: r.key, Format: flow.ItemOpaque}
		w.check(a.outputs.Add(ctx, store.Output{File: w.file(r.data), To: nextOf[splitter], Item: item, SkipUnchanged: true}))
	}
	filler := store.File{Name: "filler", Payload: must(w.store.Payload(ctx, a.claim.Payload))}
	for range fillers {
		w.check(a.outputs.Add(ctx, store.Output{File: filler}))
	}
}

func (w *walk) finish() {
	a := pick(w, w.running)
	if a == nil {
		w.claim()
		return
	}
	w.running = slices.DeleteFunc(w.running, func(other *attempt) bool { return other == a })
	ending := store.Ending{Claim: a.claim}
	switch {
	case w.oneIn(3):
		class := pick(w, []flow.Class{flow.Temporary, flow.Rejected})
		w.note("fail %v: %s", a.step, class)
		if a.outputs != nil {
			w.check(a.outputs.Discard(ctx))
		}
		ending.Result.Failure = flow.Fail(class, "no")
		w.model.fail(a.step, class)
	case a.step.splits():
		w.note("finish %v with outputs", a.step)
		if a.outputs == nil {
			w.makeOutputs(a, 0)
		}
		ending.Outputs = a.outputs
		w.model.split(a.step, a.count, a.count >= store.Chunk)
	default:
		w.note("finish %v", a.step)
		a.step.deliver()
	}
	w.allow(w.random.IntN(3))
	w.check(w.store.Finish(ctx, ending))
}

func (w *walk) retry() {
	if s := w.stepForAnOrder(); s != nil {
		w.note("retry %v", s)
		w.model.retry(s)
		w.order(s, rules.Machine.RetryByHand)
	}
}

func (w *walk) cancel() {
	if s := w.stepForAnOrder(); s != nil {
		w.note("cancel %v", s)
		s.cancel()
		w.order(s, rules.Machine.Cancel)
	}
}

// stepForAnOrder prefers failed steps, since their jobs would otherwise never end.
func (w *walk) stepForAnOrder() *modelStep {
	failed := w.model.steps(func(s *modelStep) bool { return s.state == record.Failed })
	if len(failed) > 0 && !w.oneIn(3) {
		return pick(w, failed)
	}
	return pick(w, w.model.steps(func(*modelStep) bool { return true }))
}

func (w *walk) order(s *modelStep, act func(rules.Machine, *record.Step, rules.Order) (rules.Changes, error)) {
	w.check(w.store.Change(ctx, []string{s.id}, func(m rules.Machine, step *record.Step) rules.Changes {
		changes, _ := act(m, step, rules.Order{By: "test", Selected: rules.ByStep}) // a refusal changes nothing
		return changes
	}))
}

func (w *walk) release() {
	w.note("release")
	w.model.release()
	for must(w.store.Release(ctx)) {
		w.verify()
	}
}

func (w *walk) wait() {
	w.note("wait")
	w.model.now = w.model.now.Add(retryDelay)
}

func (w *walk) purge() {
	w.note("purge")
	want := w.model.purge()
	removed, err := w.store.Purge(ctx, w.model.now)
	w.check(err)
	if removed != len(want) {
		w.fatalf("Purge removed %d jobs, want %d", removed, len(want))
	}
	for _, j := range want {
		if _, err := w.store.Summary(ctx, j.id); !errors.Is(err, flow.ErrNotFound) {
			w.fatalf("job %d was to be purged, but Summary gave %v", j.number, err)
		}
	}
}

// finishLate ends the attempts whose steps another attempt is now running, which must change nothing.
func (w *walk) finishLate() {
	for _, a := range w.lost {
		if a.step.state != record.Sending {
			continue
		}
		w.note("finish a lost attempt of %v", a.step)
		if err := w.store.Checkpoint(ctx, a.claim, []byte("late")); !errors.Is(err, store.ErrLostClaim) {
			w.fatalf("Checkpoint gave %v", err)
		}
		w.check(w.store.Finish(ctx, store.Ending{Claim: a.claim}))
	}
}

// crash goes on with a copy of each data folder that was made while the store was open.
func (w *walk) crash() {
	w.note("crash")
	for i, node := range w.nodes {
		w.options[i].Dir = crashed(w.t, w.options[i].Dir)
		w.check(node.Close())
	}
	w.open()
	w.model.crash()
	recovered, err := w.store.Recover(ctx, func(*record.Step) bool { return true })
	w.check(err)
	if recovered != len(w.running) {
		w.fatalf("Recover found %d steps, want %d", recovered, len(w.running))
	}
	w.lost, w.running = append(w.lost, w.running...), nil
}

func (w *walk) verify() store.Audit {
	audit, err := w.store.Verify(ctx)
	w.check(err)
	if audit.FaultCount > 0 {
		w.fatalf("Verify found %q", audit.Faults)
	}
	return audit
}

func (w *walk) compare() {
	stored := map[string][]record.Step{}
	for s, err := range w.store.Steps(ctx, store.Filter{}) {
		w.check(err)
		stored[s.Job] = append(stored[s.Job], s)
	}
	for _, j := range w.model.jobs {
		if len(stored[j.id]) != len(j.steps) {
			w.fatalf("job %d has %d steps, want %v", j.number, len(stored[j.id]), j.steps)
		}
		for i, s := range j.steps {
			s.id = stored[j.id][i].ID
		}
	}
	w.startAttempts()
	for _, j := range w.model.jobs {
		for i, want := range j.steps {
			got := stored[j.id][i]
			if got.Address() != want.connector || got.State != want.state || got.Tries != want.tries {
				w.fatalf("%v is %s at %s after %d tries, want %s after %d", want, got.State, got.Address(), got.Tries, want.state, want.tries)
			}
		}
	}
	if audit := w.verify(); audit.Received != len(w.model.jobs) {
		w.fatalf("the store has %d jobs, want %d", audit.Received, len(w.model.jobs))
	}
}
