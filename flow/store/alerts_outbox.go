package store

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"time"
)

// An OutboxEntry is one alert in the outbox of one sink.
type OutboxEntry struct {
	Seq  int64
	Sink string
	// Reminder is the incident that it only reminds of, if any. It takes the place of a reminder that still waits.
	Reminder string
	// Ended is zero while it waits. Error is from the latest try.
	Created, Tried, Ended time.Time
	Error                 string
	Body                  []byte
}

func (b *batch) addOutboxEntry(entry OutboxEntry) {
	b.exec(`INSERT INTO outbox (sink, reminder, created, tried, ended, error, body) VALUES ($1, $2, $3, 0, $4, '', $5)`,
		entry.Sink, entry.Reminder, timeColumn(entry.Created), timeColumn(entry.Ended), entry.Body)
	if entry.Reminder != "" {
		b.exec(`DELETE FROM outbox WHERE ended = 0 AND sink = $1 AND reminder = $2 AND created < $3`, entry.Sink, entry.Reminder, timeColumn(entry.Created))
	}
}

// UpdateOutboxEntry records a try.
func (s *Store) UpdateOutboxEntry(ctx context.Context, entry OutboxEntry) error {
	return s.write(ctx, func(b *batch) error {
		b.exec(`UPDATE outbox SET tried = $1, ended = $2, error = $3, body = $4 WHERE seq = $5`,
			timeColumn(entry.Tried), timeColumn(entry.Ended), searchable(entry.Error), entry.Body, entry.Seq)
		return nil
	})
}

// WaitingOutboxEntries yields those of a sink, oldest first.
func (s *Store) WaitingOutboxEntries(ctx context.Context, sink string) iter.Seq2[OutboxEntry, error] {
	var after int64
	return paged(func() ([]OutboxEntry, error) {
		entries, err := s.outboxEntries(ctx, `WHERE ended = 0 AND sink = $1 AND seq > $2 ORDER BY seq LIMIT 20`, sink, after)
		if len(entries) > 0 {
			after = entries[len(entries)-1].Seq
		}
		return entries, err
	})
}

// OutboxEntries returns the newest entries before the given Seq, or of all for zero.
func (s *Store) OutboxEntries(ctx context.Context, before int64, limit int) ([]OutboxEntry, error) {
	if before == 0 {
		before = math.MaxInt64
	}
	return s.outboxEntries(ctx, `WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, before, limit)
}

func (s *Store) outboxEntries(ctx context.Context, where string, values ...any) ([]OutboxEntry, error) {
	var entries []OutboxEntry
	err := s.readers.each(ctx, `SELECT seq, sink, reminder, created, tried, ended, error, body FROM outbox `+where, values, func(rows *sql.Rows) error {
		var entry OutboxEntry
		var created, tried, ended int64
		err := rows.Scan(&entry.Seq, &entry.Sink, &entry.Reminder, &created, &tried, &ended, &entry.Error, &entry.Body)
		entry.Created, entry.Tried, entry.Ended = timeOf(created), timeOf(tried), timeOf(ended)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

// An OutboxQueue sums up the entries that wait for one sink.
type OutboxQueue struct {
	Sink   string
	Count  int
	Oldest time.Time
	// Newest is the highest Seq.
	Newest int64
	// Error is that of the latest try, at Tried.
	Tried time.Time
	Error string
}

// OutboxQueues returns one for each sink that has entries waiting, by name.
func (s *Store) OutboxQueues(ctx context.Context) ([]OutboxQueue, error) {
	var queues []OutboxQueue
	err := s.readers.each(ctx, `SELECT sink, count(*), min(created), max(seq), max(tried),
		(SELECT error FROM outbox AS latest WHERE latest.ended = 0 AND latest.sink = outbox.sink ORDER BY tried DESC LIMIT 1)
		FROM outbox WHERE ended = 0 GROUP BY sink ORDER BY sink`, nil, func(rows *sql.Rows) error {
		var q OutboxQueue
		var oldest, tried int64
		err := rows.Scan(&q.Sink, &q.Count, &oldest, &q.Newest, &tried, &q.Error)
		q.Oldest, q.Tried = timeOf(oldest), timeOf(tried)
		queues = append(queues, q)
		return err
	})
	return queues, err
}
