package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

// This file decides which transactions on a shared store are optimistic (see postgres_turn.go), and runs them again.

const (
	// mostCareful is the longest run of careful transactions that conflicts can bring about.
	mostCareful = 64
	// longestWait bounds awaitFollowers.
	longestWait = 10 * time.Millisecond
)

// caution keeps work that conflicts again and again, such as the items of one job on several nodes, from being done twice.
type caution struct{ level, left int }

func (c *caution) raise() {
	c.left = c.level
	c.level = min(2*c.level+1, mostCareful)
}

// mayOverlap says whether the next transaction is to be optimistic.
func (b *batch) mayOverlap(ops []op) bool {
	db := b.store.cluster
	if db == nil || !b.marksChecked || slices.ContainsFunc(ops, func(o op) bool { return !o.overlaps }) {
		return false
	}
	if db.caution.left > 0 {
		db.caution.left--
		return false
	}
	return true
}

// needsTurnFirst is for what no check can see: a connector's allowance depends on the time at which its steps really
// start, and its order, or that of its batches, on jobs being committed in the order of their keys.
func (t Terms) needsTurnFirst() bool {
	return t.Quota > 0 || t.Rate.Interval > 0 || t.Ordered || len(t.Rule.HoldsUp) > 0 || !t.Rule.Batch.IsZero()
}

// beginAgain follows a failure. It begins a careful transaction, and returns true, if the same operations may succeed in one.
func (b *batch) beginAgain() bool {
	db := b.store.cluster
	if db == nil || b.conn == nil || errors.Is(b.err, context.DeadlineExceeded) {
		return false
	}
	failed := db.turn
	switch {
	case failed.optimistic && isConflict(b.err):
		db.caution.raise()
		b.undo()
	case failed.optimistic && !failed.committing: // it may have tripped over reads that do not fit together
		b.disconnect()
	case failed.optimistic && !db.pipeline.conn.IsClosed(): // the same, and PostgreSQL has refused a row
		if !b.disconnect() {
			return false
		}
	case failed.brief && failed.held && db.pipeline.conn.IsClosed():
		return b.beginAfterCutOff()
	default:
		return false
	}
	b.begin()
	return true
}

// undo is disconnect for a connection that is sound.
func (b *batch) undo() {
	b.forget()
	b.pending = nil
	p := &b.store.cluster.pipeline
	p.clear()
	const idle = 'I'
	if p.conn.PgConn().TxStatus() == idle {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	if _, err := b.conn.ExecContext(ctx, `ROLLBACK`); err != nil {
		b.disconnect()
	}
}

// beginAfterCutOff is beginAgain for a transaction that lost its connection while it had the turn. Whoever has the turn
// next sees how that ended.
func (b *batch) beginAfterCutOff() bool {
	b.disconnect()
	b.begin()
	var commits int64
	b.row(`SELECT n FROM commits WHERE writer = $1`, args{b.mark.writer}, &commits)
	if b.err == nil && commits <= b.mark.commits {
		return true
	}
	b.cancel()
	b.disconnect()
	return false
}

// answered is what the last transaction leads the writer to expect.
type answered struct {
	// expected counts its operations, most of which bring another, and those that were waiting at its end.
	expected int
	until    time.Time
}

func (b *batch) noteAnswered(ops []op) answered {
	if !b.store.Shared() || b.err != nil {
		return answered{}
	}
	took := b.store.Now().Sub(b.now)
	return answered{min(len(ops)+len(b.store.ops), maxBatch), time.Now().Add(min(took/4, longestWait))}
}

// awaitFollowers waits a little for those who have just been answered. Otherwise they would miss the next
// transaction by a hair, and senders would split into two groups that each wait for the other's round trips.
func (b *batch) awaitFollowers(ops []op, last answered) []op {
	if len(ops) >= last.expected {
		return ops
	}
	timeout := time.After(time.Until(last.until))
	for len(ops) < last.expected {
		select {
		case o, open := <-b.store.ops:
			if !open {
				return ops
			}
			ops = append(ops, o)
		case <-timeout:
			return ops
		}
	}
	return ops
}
