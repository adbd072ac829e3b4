package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// maxBatch is the most operations in one transaction.
	maxBatch = 512
	// enoughToCommit is the number of them beyond which sharing a sync saves little.
	enoughToCommit = 64
	// Chunk is the most steps that one operation changes, so that big work delays nothing else for long.
	Chunk = 500
	// fairShare is how long a loop on a shared store works before it leaves the rest for the next transaction.
	// Where each row costs a round trip, a whole chunk would keep the other nodes waiting.
	fairShare = 200 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

type op struct {
	run func(*batch) error
	// steps, by their IDs, and arrival are what run will ask for, so that they can be read together.
	steps   []string
	arrival arrivalKey
	// makesJob says that it is likely to make one.
	makesJob bool
	// overlaps lets it run in an optimistic transaction, where it may see rows that are out of date and then run again.
	overlaps bool
	err      error
	done     chan error
}

// write runs an operation in the next transaction, and returns once that is synced. A context that ends
// after the operation is queued does not stop it.
//
// An error or a panic in run undoes the whole transaction, whose other operations then run again. So
// run must set its results afresh each time and change nothing else outside the batch, and "not found"
// and the like must be results, not errors.
func (s *Store) write(ctx context.Context, run func(*batch) error, steps ...string) error {
	return s.submit(ctx, op{run: run, steps: steps})
}

func (s *Store) submit(ctx context.Context, o op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	o.done = make(chan error, 1)
	s.closing.RLock()
	if s.closed {
		o.done <- errClosed
	} else {
		s.ops <- o
	}
	s.closing.RUnlock()
	if err := <-o.done; err != nil {
		return fmt.Errorf("%w: the store cannot write: %w", flow.ErrUnavailable, err)
	}
	return nil
}

// A batch is the writer and its open transaction. Operations change jobs and steps in memory, and
// flush writes each row once. Its first SQL error sticks: later statements do nothing and find
// nothing, and the transaction is undone.
type batch struct {
	store  *Store
	conn   *sql.Conn
	sql    *statements
	ctx    context.Context
	cancel context.CancelFunc
	err    error
	now    time.Time
	// pending keeps its room from one flush to the next.
	pending []pendingRows
	// marksChecked says that this connection is known not to have lost commits.
	marksChecked bool
	// optimistic says that the transaction works without the turn for as long as it can. See postgres_turn.go.
	optimistic bool

	cache
	transaction
}

// transaction is the part of a batch that starts empty each time.
type transaction struct {
	touchedJobs, dirtyJobs   []*jobRow
	touchedSteps, dirtySteps []*stepRow
	payloads                 map[int64]*Payload
	arrivals                 map[arrivalKey]*arrivalRow
	// items has the latest versions of the keys that are being released, or nil for those that have none.
	items map[itemKey]*itemRow
	// givenUpAfter is by the ID of a processor's step, while parts are looked up.
	givenUpAfter map[string][]flow.Header
	counters     map[flow.Address]*counters
	totals       map[totalKey]*totalChange
	stepNames    map[int64][]string
	queues       map[flow.Address]*connectorQueue
	fresh        []*stepRow
	news         News
	groups
	// ran counts the operations that it has run.
	ran int
	// wrote says that a row has changed, and mark is what the store's will be after the commit.
	wrote bool
	mark  mark
	// version is that of the rows which it writes. It is nil on an embedded store.
	version *version
}

func newBatch(s *Store) *batch {
	b := &batch{store: s}
	b.forget()
	return b
}

// begin opens the transaction that commit must end. An error waits for that.
func (b *batch) begin() {
	b.ctx, b.cancel = context.Background(), func() {}
	if b.store.cluster != nil {
		b.ctx, b.cancel = b.store.cluster.whileAnswered()
	}
	b.err = b.connect()
	b.transaction = transaction{
		payloads:  map[int64]*Payload{},
		arrivals:  map[arrivalKey]*arrivalRow{},
		counters:  map[flow.Address]*counters{},
		totals:    map[totalKey]*totalChange{},
		stepNames: map[int64][]string{},
		queues:    map[flow.Address]*connectorQueue{},
		mark:      b.store.marks.own,
	}
	if b.store.db.begin(b) {
		b.forget()
	}
	b.wrote = false // for BEGIN, SQLite repeats the count of the statement before
}

// commit runs operations and ends the transaction. After an error the caller must disconnect.
func (b *batch) commit(ops ...op) error {
	defer b.cancel()
	b.transact(ops)
	b.optimistic = false
	if b.err != nil {
		return b.err
	}
	b.marksChecked = true
	b.store.marks.advance(b.mark)
	b.store.syncs.Add(1)
	if d := b.store.dispatcher.Load(); d != nil {
		(*d).Announce(b.news)
	}
	b.evict()
	b.store.newArrivals.forgetMerged()
	return nil
}

func (b *batch) transact(ops []op) {
	defer b.catchPanic()
	b.now = b.store.Now()
	if !b.marksChecked {
		b.checkMarks("")
		b.readNewArrivals()
	}
	b.prefetch(ops)
	hasTime := b.share()
	for _, o := range ops {
		if b.err != nil || !hasTime() {
			break
		}
		b.fail(o.run(b))
		b.ran++
	}
	b.dispatch()
	b.noteEndedGroups()
	b.reportFailedJobs()
	b.putCounters()
	b.sumUpQueues()
	b.mergeArrivals()
	b.countCommit()
	b.flushWith(b.store.db.commit)
}

// share is for a loop whose rest can be left for later. hasTime is true at its first call, and for fairShare after that.
func (b *batch) share() (hasTime func() bool) {
	var began time.Time
	return func() bool {
		if !b.store.Shared() {
			return true
		}
		if began.IsZero() {
			began = time.Now()
			return true
		}
		return time.Since(began) < fairShare
	}
}

// prefetch reads together what operations will ask for.
func (b *batch) prefetch(ops []op) {
	var steps []int64
	var jobs int
	arrivals := map[flow.Address][]string{}
	for _, o := range ops {
		if o.makesJob {
			jobs++
		}
		for _, id := range o.steps {
			_, key := parseID(id)
			steps = append(steps, key)
		}
		if k := o.arrival; k.key != "" {
			arrivals[k.source] = append(arrivals[k.source], k.key)
		}
	}
	if b.store.Shared() && jobs > 0 && b.err == nil {
		b.store.cluster.expectJobs(b.ctx, jobs)
	}
	b.loadSteps(steps)
	for source, keys := range arrivals {
		b.loadArrivals(source, keys...)
	}
}

func (b *batch) connect() (err error) {
	if b.conn != nil {
		return nil
	}
	b.conn, err = b.store.db.writer(b.ctx)
	if err != nil {
		return err
	}
	b.sql = &statements{source: b.conn}
	if b.store.Shared() {
		_, err = b.conn.ExecContext(b.ctx, `SELECT `+declareFormat)
	}
	return err
}

// disconnect undoes any open transaction and forgets all that it may have changed. It says whether the
// database confirmed that: if not, a commit that reported an error may have happened all the same.
func (b *batch) disconnect() (undone bool) {
	b.forget()
	b.pending, b.marksChecked = nil, false
	if b.conn == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	_, err := b.conn.ExecContext(ctx, `ROLLBACK`)
	for _, stmt := range b.sql.prepared.Range {
		_ = stmt.(*sql.Stmt).Close()
	}
	_ = b.conn.Close()
	b.conn = nil
	return err == nil
}

func (b *batch) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// exec runs a constant statement. On PostgreSQL it goes with the next round trip, and so does its error.
func (b *batch) exec(query string, values ...any) {
	if b.err == nil && !b.store.db.queue(b, query, values) {
		b.changes(query, values...)
	}
}

// changes is exec that waits, and returns how many rows the statement changed.
func (b *batch) changes(query string, values ...any) (changed int64) {
	if b.err != nil {
		return 0
	}
	stmt, err := b.sql.prepare(b.ctx, query)
	if err == nil {
		var result sql.Result
		result, err = stmt.ExecContext(b.ctx, values...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
	}
	b.fail(err)
	b.wrote = b.wrote || changed > 0
	return changed
}

// each is statements.each within the transaction. It sees jobs, steps and put rows as of the last flush.
func (b *batch) each(query string, values args, scan func(*sql.Rows) error) {
	if b.err == nil {
		b.fail(b.sql.each(b.ctx, query, values, scan))
	}
}

func (b *batch) row(query string, values args, into ...any) (found bool) {
	if b.err != nil {
		return false
	}
	found, b.err = b.sql.row(b.ctx, query, values, into...)
	return found && b.err == nil
}

// keys returns the only column of a query.
func (b *batch) keys(query string, values ...any) (keys []int64) {
	b.each(query, values, collect(&keys))
	return keys
}

// put writes a row at the next flush.
func (b *batch) put(t *table, values ...any) {
	b.wrote = true
	i := slices.IndexFunc(b.pending, func(rows pendingRows) bool { return rows.table == t })
	if i < 0 {
		i, b.pending = len(b.pending), append(b.pending, pendingRows{table: t})
	}
	b.pending[i].values = append(b.pending[i].values, values...)
}

// flush writes the rows that wait in memory, so that SQL can see them. No statement does so by itself.
func (b *batch) flush() { b.flushWith(b.store.db.put) }

func (b *batch) flushWith(write func(*batch, []pendingRows)) {
	for _, s := range b.dirtySteps {
		b.putStep(s)
	}
	for _, j := range b.dirtyJobs {
		b.putJob(j)
	}
	b.dirtySteps, b.dirtyJobs = b.dirtySteps[:0], b.dirtyJobs[:0]
	b.putGroups()
	b.putTotals()
	b.putStepNames()
	write(b, b.pending)
	for i, rows := range b.pending {
		clear(rows.values)
		b.pending[i].values = rows.values[:0]
	}
}
