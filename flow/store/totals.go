package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// An index on the ends of steps would slow every delivery, and a report would still read them all. Instead
// a row of totals sums up the stored steps that ended at a connector in a quarter of an hour, and bounds
// their keys. A step that changes or is removed takes its share out again. In every time zone, a day begins
// with a quarter.
const quarter = int64(15 * time.Minute)

var (
	totalColumns = []string{"received", "succeeded", "failed", "canceled", "superseded", "accepted", "rejected", "overdue", "bytes", "retries", "took"}

	totalSchema = []string{
		`CREATE TABLE totals (quarter BIGINT NOT NULL, connector TEXT NOT NULL, first BIGINT NOT NULL, last BIGINT NOT NULL,
			longest BIGINT NOT NULL, ` + counterColumns(totalColumns) + `, PRIMARY KEY (quarter, connector)) {compact}`,
		// It is zero while the step is unfinished.
		`ALTER TABLE steps ADD COLUMN ended BIGINT NOT NULL DEFAULT 0`,
		// It is false for a job that Waybill made itself: a batch, or a failed listing.
		`ALTER TABLE jobs ADD COLUMN arrived BOOLEAN NOT NULL DEFAULT TRUE`,
		`CREATE INDEX jobs_not_arrived ON jobs (source) WHERE NOT arrived`,
	}

	totalsTable = newTable("totals", append([]string{"quarter", "connector", "first", "last", "longest"}, totalColumns...),
		"ON CONFLICT (quarter, connector) DO UPDATE SET "+joinColumns("%[1]s = totals.%[1]s + excluded.%[1]s", totalColumns...)+
			", first = CASE WHEN excluded.first < totals.first THEN excluded.first ELSE totals.first END, "+
			joinColumns("%[1]s = CASE WHEN excluded.%[1]s > totals.%[1]s THEN excluded.%[1]s ELSE totals.%[1]s END", "last", "longest"))
)

// A Total sums up the files that arrived at a connector, and the steps that ended there.
type Total struct {
	Received                                int64
	Succeeded, Failed, Canceled, Superseded int64
	Accepted, Rejected, Overdue             int64
	// Bytes are those of the steps that succeeded.
	Bytes   int64
	Retries int64
	// TookMillis adds up the times from arrival to success, and LongestMillis is the longest of them.
	TookMillis, LongestMillis int64
	// Waiting counts unfinished steps, which no row of totals holds.
	Waiting int64
}

// sums are in the order of totalColumns.
func (t *Total) sums() [11]*int64 {
	return [...]*int64{
		&t.Received, &t.Succeeded, &t.Failed, &t.Canceled, &t.Superseded, &t.Accepted, &t.Rejected, &t.Overdue, &t.Bytes, &t.Retries, &t.TookMillis,
	}
}

// add adds other n times.
func (t *Total) add(other Total, n int64) {
	theirs := other.sums()
	for i, sum := range t.sums() {
		*sum += n * *theirs[i]
	}
	t.LongestMillis = max(t.LongestMillis, n*other.LongestMillis)
}

// total is what a finished step adds to its connector's.
func (s *stepRow) total(c stepCounts) (t Total) {
	t.Retries = int64(max(c.tries-1, 0))
	switch c.state {
	case record.Succeeded:
		took := max(c.ended-timeColumn(s.Received), 0) / int64(time.Millisecond)
		t.Succeeded, t.Bytes, t.TookMillis, t.LongestMillis = 1, c.size, took, took
	case record.Failed:
		t.Failed = 1
	case record.Canceled:
		t.Canceled = 1
	case record.Superseded:
		t.Superseded = 1
	}
	switch c.answer {
	case record.AnswerAccepted:
		t.Accepted = 1
	case record.AnswerRejected:
		t.Rejected = 1
	case record.AnswerOverdue:
		t.Overdue = 1
	}
	return t
}

// noteEnd follows a change of state.
func (s *stepRow) noteEnd(now time.Time) {
	s.ended = 0
	if !s.State.Unfinished() {
		s.ended = timeColumn(now)
	}
}

type totalKey struct {
	quarter   int64
	connector flow.Address
}

// A totalChange is one transaction's change to a row of totals.
type totalChange struct {
	Total
	keys span
}

func (b *batch) addTotal(connector flow.Address, at, key int64, t Total, n int64) {
	k := totalKey{at / quarter, connector}
	change := b.totals[k]
	if change == nil {
		change = &totalChange{keys: span{first: key, last: key}}
		b.totals[k] = change
	}
	change.add(t, n)
	change.keys.first, change.keys.last = min(change.keys.first, key), max(change.keys.last, key)
}

// totalStep adds a step to the totals n times.
func (b *batch) totalStep(s *stepRow, c stepCounts, n int64) {
	if c.ended != 0 {
		b.addTotal(s.address, c.ended, s.key, s.total(c), n)
	}
}

// totalArrival adds a job to the totals n times.
func (b *batch) totalArrival(j *jobRow, n int64) {
	b.addTotal(j.Source, timeColumn(j.Received), j.key, Total{Received: 1}, n)
}

func (b *batch) putTotals() {
	for k, change := range b.totals {
		values := args{k.quarter, string(k.connector), change.keys.first, change.keys.last, change.LongestMillis}
		for _, sum := range change.sums() {
			values = append(values, *sum)
		}
		b.put(totalsTable, values...)
	}
	clear(b.totals)
}

// pruneTotals removes the rows from before cutoff that retention has emptied.
func (b *batch) pruneTotals(cutoff time.Time) {
	b.exec(`DELETE FROM totals WHERE quarter <= $1 AND `+strings.Join(totalColumns, " = 0 AND ")+` = 0`, timeColumn(cutoff)/quarter)
}

// bounds returns the filter's period as columns hold it, ends included.
func (f Filter) bounds() (since, until int64) {
	if f.Until.IsZero() {
		return timeColumn(f.Since), math.MaxInt64
	}
	return timeColumn(f.Since), timeColumn(f.Until)
}

// totals gathers a Total for each connector, by its address.
type totals struct {
	names rules.Names
	all   map[flow.Address]*Total
}

func (t totals) of(id flow.ConnectorID) *Total {
	address := t.names.Address(id)
	if t.all[address] == nil {
		t.all[address] = new(Total)
	}
	return t.all[address]
}

// Totals sums up, by address, what Deliveries lists for the filter's connectors and period, and the files
// that arrived at those connectors in it.
func (s *Store) Totals(ctx context.Context, f Filter) (map[flow.Address]*Total, error) {
	q, err := s.search(ctx, Filter{Flow: f.Flow, Connector: f.Connector, Since: f.Since, Until: f.Until})
	if err != nil {
		return nil, err
	}
	t := totals{s.Names(), map[flow.Address]*Total{}}
	since, until := f.bounds()
	first, last := since/quarter, until/quarter
	// A quarter that the period cuts is summed up from its jobs and steps.
	if since%quarter != 0 && first <= last {
		if err := q.sumRows(ctx, t, since, since+min(until-since, quarter-1-since%quarter)); err != nil {
			return nil, err
		}
		first++
	}
	if until%quarter != quarter-1 && first <= last {
		if err := q.sumRows(ctx, t, last*quarter, until); err != nil {
			return nil, err
		}
		last--
	}
	if err := q.sumQuarters(ctx, t, first, last); err != nil {
		return nil, err
	}
	return t.all, q.countWaiting(ctx, t)
}

// inQuarters selects the rows of totals for the search's connectors.
func (q *search) inQuarters(first, last int64) *conditions {
	c := new(conditions)
	c.and("quarter BETWEEN " + c.values.add(first) + " AND " + c.values.add(last))
	if q.connectors != nil {
		c.and(in(c, "connector || ''", q.connectors))
	}
	return c
}

func (q *search) sumQuarters(ctx context.Context, t totals, first, last int64) error {
	c := q.inQuarters(first, last)
	query := `SELECT connector, max(longest), ` + joinColumns("sum(%s)", totalColumns...) + ` FROM totals WHERE ` + c.take() + ` GROUP BY connector`
	return q.query(ctx, query, c.values, func(rows *sql.Rows) error {
		var connector flow.Address
		var sum Total
		into := []any{&connector, &sum.LongestMillis}
		for _, column := range sum.sums() {
			into = append(into, column)
		}
		err := rows.Scan(into...)
		t.of(connector).add(sum, 1)
		return err
	})
}

// keysOf returns the keys outside which no job arrived and no step ended in a period.
func (q *search) keysOf(ctx context.Context, since, until int64) (keys span, err error) {
	c := q.inQuarters(since/quarter, until/quarter)
	query := fmt.Sprintf(`SELECT coalesce(min(first), 0), coalesce(max(last), %d) FROM totals WHERE %s`, beforeAllKeys, c.take())
	err = q.query(ctx, query, c.values, func(rows *sql.Rows) error { return rows.Scan(&keys.first, &keys.last) })
	return keys, err
}

// sumRows adds a period to t by reading its jobs and steps.
func (q *search) sumRows(ctx context.Context, t totals, since, until int64) error {
	keys, err := q.keysOf(ctx, since, until)
	if err != nil {
		return err
	}
	within := func(connector, time string) *conditions {
		c := new(conditions)
		c.and("id BETWEEN " + c.values.add(keys.first) + " AND " + c.values.add(keys.last))
		c.and(time + " BETWEEN " + c.values.add(max(since, 1)) + " AND " + c.values.add(until))
		if q.connectors != nil {
			c.and(in(c, connector+" || ''", q.connectors))
		}
		return c
	}
	c := within("connector", "ended")
	err = q.query(ctx, selectSteps+"WHERE "+c.take(), c.values, eachStep(func(s *stepRow) { t.of(s.address).add(s.total(s.counted), 1) }))
	if err != nil {
		return err
	}
	c = within("source", "received")
	return q.query(ctx, `SELECT source, count(*) FROM jobs WHERE arrived AND `+c.take()+` GROUP BY source`, c.values, func(rows *sql.Rows) error {
		var source flow.Address
		var n int64
		err := rows.Scan(&source, &n)
		t.of(source).Received += n
		return err
	})
}

// countWaiting adds the unfinished steps of the jobs that had arrived by the end of the period.
func (q *search) countWaiting(ctx context.Context, t totals) error {
	now := q.store.Now()
	if q.Since.After(now) {
		return nil
	}
	tallies, err := q.store.Tallies(ctx)
	if err != nil {
		return err
	}
	for connector, tally := range tallies {
		n := int64(tally.Steps.Unfinished())
		if n == 0 || !q.selects(connector) {
			continue
		}
		if !q.Until.IsZero() && q.Until.Before(now) {
			c := new(conditions)
			c.and("connector = " + c.values.add(string(connector)) + " AND state <> 'succeeded' AND " + in(c, "state", unfinishedStates()))
			c.and(ofJob("jobs.received <= " + c.values.add(timeColumn(q.Until))))
			if err := q.query(ctx, `SELECT count(*) FROM steps WHERE `+c.take(), c.values, func(rows *sql.Rows) error { return rows.Scan(&n) }); err != nil {
				return err
			}
		}
		t.of(connector).Waiting += n
	}
	return nil
}
