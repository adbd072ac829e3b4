package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"iter"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A DeliveryFilter selects steps as a Filter does, but its period bounds their ends. An unfinished step has
// no end, so it is in the period if its job had arrived by Until.
type DeliveryFilter struct {
	Filter
	// At narrows the connectors, unless it is nil. It is given their addresses.
	At func(flow.Address) bool
	// Answer, if set, selects the waits that have ended so.
	Answer record.AnswerOutcome
	// Before is the last step of the page before, or "".
	Before string
	// PageLength is how many steps are read at a time. It defaults to Chunk.
	PageLength int
}

// Deliveries yields the steps that match, newest first.
func (s *Store) Deliveries(ctx context.Context, f DeliveryFilter) iter.Seq2[record.Delivery, error] {
	length := cmp.Or(f.PageLength, Chunk)
	var searches []*search
	begun := false
	return paged(func() (_ []record.Delivery, err error) {
		if !begun {
			begun = true
			searches, err = s.deliverySearches(ctx, f)
		}
		for err == nil && len(searches) > 0 {
			var rows []*stepRow
			searches, rows, err = newestOfAll(ctx, searches, length)
			if f.Answer != "" {
				rows = slices.DeleteFunc(rows, func(row *stepRow) bool { return row.counted.answer != f.Answer })
			}
			if len(rows) > 0 {
				return s.deliveries(ctx, rows)
			}
		}
		return nil, err
	})
}

// deliverySearches looks for unfinished and finished steps apart, since each has its own way to be found fast.
func (s *Store) deliverySearches(ctx context.Context, f DeliveryFilter) (searches []*search, err error) {
	if err := f.Check(); err != nil {
		return nil, err
	}
	wanted := f.states()
	if wanted == nil {
		wanted = record.StepStates()
	}
	for _, finished := range []bool{false, true} {
		part := f.Filter
		part.Status, part.Since, part.at = "", time.Time{}, f.At
		part.States = slices.DeleteFunc(slices.Clone(wanted), func(state record.StepState) bool { return state.Unfinished() == finished })
		if len(part.States) == 0 || !finished && f.Since.After(s.Now()) {
			continue
		}
		q, err := s.search(ctx, part)
		if err != nil {
			return nil, err
		}
		if _, key := parseID(f.Before); key != 0 {
			q.last = min(q.last, key-1)
		}
		if finished {
			err = q.narrowToEnds(ctx, f.Filter)
		}
		if err == nil {
			q.left, err = q.stepSpans(ctx)
		}
		if err != nil {
			return nil, err
		}
		searches = append(searches, q)
	}
	return searches, nil
}

// narrowToEnds has the search find only steps that ended in a filter's period.
func (q *search) narrowToEnds(ctx context.Context, period Filter) error {
	if period.Since.IsZero() && period.Until.IsZero() {
		return nil
	}
	q.Until = time.Time{}
	since, until := period.bounds()
	q.endedSince, q.endedUntil = max(since, 1), until
	keys, err := q.keysOf(ctx, q.endedSince, q.endedUntil)
	q.first, q.last = max(q.first, keys.first), min(q.last, keys.last)
	return err
}

// stepSpans spares the blocks' summaries where an index leads straight to the steps.
func (q *search) stepSpans(ctx context.Context) ([]span, error) {
	if q.Ref != "" || !slices.Contains(q.parts, wholeTable) {
		return []span{{first: q.first, last: q.last}}, nil
	}
	return q.spans(ctx)
}

// newestOfAll returns the next matches of several searches, and those searches that may have more.
func newestOfAll(ctx context.Context, searches []*search, limit int) (open []*search, rows []*stepRow, err error) {
	for _, q := range searches {
		found, err := q.newestSteps(ctx, limit)
		if err != nil {
			return nil, nil, err
		}
		if len(found) > 0 {
			open, rows = append(open, q), append(rows, found...)
		}
	}
	if len(rows) == 0 {
		return nil, nil, nil
	}
	rows = newestFirst(rows, limit)
	for _, q := range open {
		q.last = min(q.last, rows[len(rows)-1].key-1)
	}
	if len(rows) < limit {
		open = nil
	}
	return open, rows, nil
}

func (q *search) newestSteps(ctx context.Context, limit int) (rows []*stepRow, err error) {
	for i, within := range q.left {
		within, err = q.tighten(ctx, within)
		if err != nil {
			return nil, err
		}
		q.left[i] = within
		first, last := max(q.first, within.first), min(q.last, within.last)
		for _, part := range q.parts {
			if first > last {
				break
			}
			if err := q.selectPart(ctx, part, stepColumns, first, last, "DESC", limit, scanSteps(&rows)); err != nil {
				return nil, err
			}
			rows = newestFirst(rows, limit)
			if len(rows) == limit {
				first = max(first, rows[limit-1].key)
			}
		}
		if len(rows) == limit {
			break
		}
	}
	return rows, nil
}

// newestFirst also drops the second sight of a step that changed its state between two reads.
func newestFirst(rows []*stepRow, limit int) []*stepRow {
	slices.SortFunc(rows, func(a, b *stepRow) int { return cmp.Compare(b.key, a.key) })
	rows = slices.CompactFunc(rows, func(a, b *stepRow) bool { return a.key == b.key })
	return rows[:min(len(rows), limit)]
}

func (s *Store) deliveries(ctx context.Context, rows []*stepRow) ([]record.Delivery, error) {
	sums, err := s.checksums(ctx, rows)
	page := make([]record.Delivery, len(rows))
	for i, row := range rows {
		s.label(row)
		d := record.Delivery{
			Job: row.Job, Step: row.ID, Flow: row.Flow, Connector: row.Connector, Name: row.Name, Size: row.Size,
			SHA256: sums[row.Payload], State: row.State, Received: row.Received, Attempts: row.Tries,
		}
		if row.ended != 0 {
			d.Ended = new(timeOf(row.ended))
		}
		if row.Receipt != nil {
			d.Receipt, d.Ref = cmp.Or(row.Receipt.Summary, row.Receipt.Disposition), row.Receipt.Ref
		}
		d.Cause = row.Cause()
		page[i] = d
	}
	return page, err
}

// checksums returns the SHA-256 of the steps' payloads, by their keys.
func (s *Store) checksums(ctx context.Context, steps []*stepRow) (map[int64]string, error) {
	keys := make([]int64, len(steps))
	for i, step := range steps {
		keys[i] = step.Payload
	}
	sums := make(map[int64]string, len(keys))
	among, list := s.db.among(keys)
	query := `SELECT id, sha256 FROM payloads WHERE ` + among + ` UNION ALL SELECT id, sha256 FROM checksums WHERE ` + among
	return sums, s.readers.each(ctx, query, args{list}, func(rows *sql.Rows) error {
		var key int64
		var sum []byte
		err := rows.Scan(&key, &sum)
		sums[key] = hex.EncodeToString(sum)
		return err
	})
}
