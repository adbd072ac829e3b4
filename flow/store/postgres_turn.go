package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// Nodes commit one at a time: a transaction writes only once it has the turn, which it takes by counting up the
// one row of that table. So every operation behaves as under SQLite's single writer, nothing can deadlock,
// and a node whose count follows on from its last knows that nobody else has written.
//
// A careful transaction takes the turn first. An optimistic one takes it as late as it can, mostly in the
// round trip that commits, and has PostgreSQL check there that all it has read is still so (postgres_checks.go).

// briefHold keeps a frozen node from holding the others up. A transaction that it cuts off runs again without it.
const briefHold = `SET LOCAL idle_in_transaction_session_timeout = '500ms'`

// A turn is one transaction's dealings with the lock.
type turn struct {
	optimistic bool
	// brief says that briefHold applies.
	brief bool
	// asked says that the statements which take the turn are in the pipeline, and held that they have been answered.
	asked, held bool
	// committing says that the commit may have been sent.
	committing bool
	count      int64
	version    *version

	unchecked
	numbers jobNumbers
}

func (db *postgres) begin(b *batch) (disturbed bool) {
	m := db.member.Load()
	alone := m != nil && !m.hasPeers.Load()
	db.turn = turn{optimistic: b.optimistic, brief: b.marksChecked && !alone, version: new(version)}
	b.version = db.turn.version
	b.keepOnlyRows()
	if m != nil && m.lapsed.Load() {
		b.fail(ErrLapsed)
	}
	if b.optimistic && !alone {
		return false // the versions of cached rows will be checked
	}
	disturbed = db.cacheInDoubt
	db.cacheInDoubt = false
	if b.optimistic || b.err != nil {
		return disturbed
	}

	db.takeTurn(b.ctx)
	leased := true
	if m != nil {
		db.pipeline.ask(b.ctx, `SELECT `+holdsLease, args{m.seq, db.session}, into(&leased))
	}
	b.fail(db.send(b.ctx))
	if db.turn.count <= db.lastCount {
		b.marksChecked = false // a pooler has passed the connection on to another server
	}
	if db.turn.count == db.lastCount+1 && b.marksChecked {
		return disturbed
	}
	if !leased {
		b.fail(ErrLapsed)
	}
	return true
}

// takeTurn comes before every statement that may write, and every statement after such a one.
func (db *postgres) takeTurn(ctx context.Context) {
	t := &db.turn
	if !t.asked {
		t.asked = true
		db.pipeline.add(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED`)
		if t.brief && !t.committing {
			db.pipeline.add(ctx, briefHold)
		}
		db.pipeline.ask(ctx, `UPDATE turn SET n = n + 1 RETURNING n, xmin::text::bigint`, nil, into(&t.count, &t.version.xid))
		if t.optimistic {
			db.checkMembership(ctx)
		}
	}
	if t.optimistic {
		db.checkReads(ctx)
	}
}

// run sends a statement of the writer, behind all that wait.
func (db *postgres) run(ctx context.Context, query string, values args) (answer *result, err error) {
	if db.turn.asked || !strings.HasPrefix(query, "SELECT") {
		db.takeTurn(ctx)
	}
	db.pipeline.ask(ctx, query, values, func(r *result) error {
		answer = r
		return nil
	})
	err = db.send(ctx)
	if err == nil && !db.turn.asked {
		db.noteRead(ctx, query, values, answer)
	}
	return answer, err
}

func (db *postgres) send(ctx context.Context) error {
	if err := db.pipeline.send(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	db.silence.Reset(answerTimeout)
	db.turn.held = db.turn.held || db.turn.asked
	return nil
}

var errNoAnswer = fmt.Errorf("PostgreSQL has not answered for %s, or another node has kept the store that long (%w)", answerTimeout, context.DeadlineExceeded)

// whileAnswered returns a transaction's context. It ends only if a round trip takes too long, so that work
// which needs many of them is done in the end.
func (db *postgres) whileAnswered() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	silence := time.AfterFunc(answerTimeout, func() { cancel(errNoAnswer) })
	db.silence = silence
	return ctx, func() {
		silence.Stop()
		cancel(nil)
	}
}

// queue leaves out statements that change the schema, since the next could not be prepared before they have run.
func (db *postgres) queue(b *batch, query string, values args) bool {
	verb, _, _ := strings.Cut(query, " ")
	if verb != "INSERT" && verb != "UPDATE" && verb != "DELETE" {
		return false
	}
	db.takeTurn(b.ctx)
	db.pipeline.add(b.ctx, query, values...)
	return true
}

// put leaves the rows in the pipeline.
func (db *postgres) put(b *batch, pending []pendingRows) {
	for _, rows := range pending {
		if len(rows.values) == 0 {
			continue
		}
		query := db.query(b, rows.table)
		if b.err == nil {
			db.takeTurn(b.ctx)
			db.addRows(b.ctx, query, rows)
		}
	}
}

func (db *postgres) commit(b *batch, pending []pendingRows) {
	for _, rows := range pending {
		db.query(b, rows.table) // the first use of a table costs a round trip
	}
	if b.err != nil {
		return
	}
	db.turn.committing = true
	db.takeTurn(b.ctx)
	db.put(b, pending)
	db.closeBlocks(b.ctx)
	if m := db.member.Load(); m == nil || m.hasPeers.Load() {
		if signal := signalOf(db.session, b.news); signal != "" {
			db.pipeline.add(b.ctx, `SELECT pg_notify($1, $2)`, db.channel, signal)
		}
	}
	db.pipeline.add(b.ctx, `COMMIT`)
	b.fail(db.send(b.ctx))
	if b.err == nil {
		db.cacheInDoubt = db.cacheInDoubt || db.turn.optimistic && db.turn.count != db.lastCount+1
		db.lastCount = db.turn.count
		if db.turn.optimistic {
			db.caution.level /= 2
		}
	}
}
