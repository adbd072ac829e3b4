package store

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"time"
)

// A Letter is one alert in the outbox of one sink.
type Letter struct {
	Seq  int64
	Sink string
	// Reminder is the incident that it only reminds of, if any. It takes the place of a reminder that still waits.
	Reminder string
	// Ended is zero while it waits. Error is from the latest try.
	Created, Tried, Ended time.Time
	Error                 string
	Body                  []byte
}

func (b *batch) addLetter(l Letter) {
	b.exec(`INSERT INTO outbox (sink, reminder, created, tried, ended, error, body) VALUES ($1, $2, $3, 0, 0, '', $4)`,
		l.Sink, l.Reminder, timeColumn(l.Created), l.Body)
	if l.Reminder != "" {
		b.exec(`DELETE FROM outbox WHERE ended = 0 AND sink = $1 AND reminder = $2 AND created < $3`, l.Sink, l.Reminder, timeColumn(l.Created))
	}
}

// UpdateLetter records a try.
func (s *Store) UpdateLetter(ctx context.Context, l Letter) error {
	return s.write(ctx, func(b *batch) error {
		b.exec(`UPDATE outbox SET tried = $1, ended = $2, error = $3, body = $4 WHERE seq = $5`,
			timeColumn(l.Tried), timeColumn(l.Ended), searchable(l.Error), l.Body, l.Seq)
		return nil
	})
}

// WaitingLetters yields those of a sink, oldest first.
func (s *Store) WaitingLetters(ctx context.Context, sink string) iter.Seq2[Letter, error] {
	var after int64
	return paged(func() ([]Letter, error) {
		letters, err := s.letters(ctx, `WHERE ended = 0 AND sink = $1 AND seq > $2 ORDER BY seq LIMIT 20`, sink, after)
		if len(letters) > 0 {
			after = letters[len(letters)-1].Seq
		}
		return letters, err
	})
}

// Letters returns the newest letters before the given Seq, or of all for zero.
func (s *Store) Letters(ctx context.Context, before int64, limit int) ([]Letter, error) {
	if before == 0 {
		before = math.MaxInt64
	}
	return s.letters(ctx, `WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, before, limit)
}

func (s *Store) letters(ctx context.Context, where string, values ...any) ([]Letter, error) {
	var letters []Letter
	err := s.readers.each(ctx, `SELECT seq, sink, reminder, created, tried, ended, error, body FROM outbox `+where, values, func(rows *sql.Rows) error {
		var l Letter
		var created, tried, ended int64
		err := rows.Scan(&l.Seq, &l.Sink, &l.Reminder, &created, &tried, &ended, &l.Error, &l.Body)
		l.Created, l.Tried, l.Ended = timeOf(created), timeOf(tried), timeOf(ended)
		letters = append(letters, l)
		return err
	})
	return letters, err
}

// A LetterQueue sums up the letters that wait for one sink.
type LetterQueue struct {
	Sink   string
	Count  int
	Oldest time.Time
	// Newest is the highest Seq.
	Newest int64
	// Error is that of the latest try, at Tried.
	Tried time.Time
	Error string
}

// LetterQueues returns one for each sink that has letters waiting, by name.
func (s *Store) LetterQueues(ctx context.Context) ([]LetterQueue, error) {
	var queues []LetterQueue
	err := s.readers.each(ctx, `SELECT sink, count(*), min(created), max(seq), max(tried),
		(SELECT error FROM outbox AS latest WHERE latest.ended = 0 AND latest.sink = outbox.sink ORDER BY tried DESC LIMIT 1)
		FROM outbox WHERE ended = 0 GROUP BY sink ORDER BY sink`, nil, func(rows *sql.Rows) error {
		var q LetterQueue
		var oldest, tried int64
		err := rows.Scan(&q.Sink, &q.Count, &oldest, &q.Newest, &tried, &q.Error)
		q.Oldest, q.Tried = timeOf(oldest), timeOf(tried)
		queues = append(queues, q)
		return err
	})
	return queues, err
}
