package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A Tally is a connector's stored counts, so that `status` reads no step.
type Tally struct {
	// Steps counts those that are stored now, and Jobs those of a source.
	Steps record.Counts
	Jobs  int64
	// The rest count since the store was made. Bytes are those received or delivered.
	Received          int64
	SucceededAttempts int64
	FailedAttempts    int64
	Throws            int64
	Bytes             int64
}

// Traffic is what happened at a connector in one minute.
type Traffic struct {
	Connector flow.Address
	Minute    time.Time
	// Passed counts a source's arrivals, and elsewhere the steps that succeeded. Last is the time of the latest.
	Passed int64
	Last   time.Time
	Bytes  int64
	Throws int64
	// Backlog is the change in the number of unfinished steps.
	Backlog int64
}

var (
	format1TallyColumns = []string{
		"queued", "sending", "retrying", "awaiting_ack", "succeeded", "failed", "canceled", "superseded",
		"jobs", "received", "succeeded_attempts", "failed_attempts", "throws", "bytes",
	}
	// tallyColumns begin with the states, in the order of record.StepStates.
	tallyColumns   = slices.Insert(slices.Clone(format1TallyColumns), slices.Index(record.StepStates(), record.Batched), "batched")
	trafficColumns = []string{"passed", "bytes", "throws", "backlog"}

	talliesTable = newTable("tallies", append([]string{"connector"}, tallyColumns...),
		"ON CONFLICT (connector) DO UPDATE SET "+joinColumns("%[1]s = tallies.%[1]s + excluded.%[1]s", tallyColumns...))
	trafficTable = newTable("traffic", append([]string{"connector", "minute", "last"}, trafficColumns...),
		"ON CONFLICT (connector, minute) DO UPDATE SET "+joinColumns("%[1]s = traffic.%[1]s + excluded.%[1]s", trafficColumns...)+
			", last = CASE WHEN excluded.last > traffic.last THEN excluded.last ELSE traffic.last END")
)

// counters is one transaction's change to a connector's tally and traffic.
type counters struct {
	Tally
	passed int64
}

func (b *batch) countersOf(connector flow.Address) *counters {
	c := b.counters[connector]
	if c == nil {
		c = new(counters)
		b.counters[connector] = c
	}
	return c
}

func (b *batch) count(s *stepRow, was, is stepCounts) {
	c := b.countersOf(s.address)
	if is.tries > was.tries {
		if s.Attempts[len(s.Attempts)-1].Outcome == record.OutcomeSucceeded {
			c.SucceededAttempts++
		} else {
			c.FailedAttempts++
		}
	}
	if was.state == is.state {
		return
	}
	if was.state != "" {
		c.Steps.Add(was.state, -1)
	}
	c.Steps.Add(is.state, 1)
	switch {
	case is.state == record.Failed:
		c.Throws++
	case is.state == record.Succeeded && !rules.KindOf(s.Via).AtSource:
		c.passed, c.Bytes = c.passed+1, c.Bytes+s.Size
	}
}

func (b *batch) countArrival(j *jobRow, via record.Via) {
	c := b.countersOf(j.Source)
	c.Received++
	if !rules.KindOf(via).Submitted {
		c.passed, c.Bytes = c.passed+1, c.Bytes+j.Size
	}
}

// putCounters adds this transaction's counts to the tallies and the traffic.
func (b *batch) putCounters() {
	for connector, c := range b.counters {
		values := args{string(connector)}
		for _, state := range record.StepStates() {
			values = append(values, int64(c.Steps.Of(state)))
		}
		b.put(talliesTable, append(values, c.Jobs, c.Received, c.SucceededAttempts, c.FailedAttempts, c.Throws, c.Bytes)...)

		var last int64
		if c.passed > 0 {
			last = b.now.UnixNano()
		}
		if backlog := int64(c.Steps.Unfinished()); c.passed > 0 || c.Throws > 0 || backlog != 0 {
			b.put(trafficTable, string(connector), b.now.Truncate(time.Minute).UnixNano(), last, c.passed, c.Bytes, c.Throws, backlog)
		}
	}
	clear(b.counters)
}

var selectTallies = `SELECT connector, ` + strings.Join(tallyColumns, ", ") + ` FROM tallies`

// Tallies returns the tally of every connector that has had a job or a step, by its ID.
func (s *Store) Tallies(ctx context.Context) (map[flow.Address]Tally, error) {
	tallies := map[flow.Address]Tally{}
	return tallies, s.readers.each(ctx, selectTallies, nil, scanTallies(tallies))
}

func scanTallies(tallies map[flow.Address]Tally) func(*sql.Rows) error {
	states := record.StepStates()
	return func(rows *sql.Rows) error {
		var connector flow.Address
		t, steps := Tally{}, make([]int, len(states))
		into := []any{&connector}
		for i := range steps {
			into = append(into, &steps[i])
		}
		err := rows.Scan(append(into, &t.Jobs, &t.Received, &t.SucceededAttempts, &t.FailedAttempts, &t.Throws, &t.Bytes)...)
		for i, n := range steps {
			t.Steps.Add(states[i], n)
		}
		tallies[connector] = t
		return err
	}
}

// Traffic returns, oldest first, the minutes from since's on in which anything happened at a
// connector. For the connector "" it sums over all of them.
func (s *Store) Traffic(ctx context.Context, connector flow.Address, since time.Time) ([]Traffic, error) {
	query := `SELECT minute, last, passed, bytes, throws, backlog FROM traffic WHERE minute >= $1 AND connector = $2 ORDER BY minute`
	values := args{timeColumn(since.Truncate(time.Minute)), string(s.Names().ID(connector))}
	if connector == "" {
		query = `SELECT minute, max(last), sum(passed), sum(bytes), sum(throws), sum(backlog) FROM traffic
			WHERE connector IN (SELECT connector FROM tallies) AND minute >= $1 GROUP BY minute ORDER BY minute`
		values = values[:1]
	}
	var minutes []Traffic
	err := s.readers.each(ctx, query, values, func(rows *sql.Rows) error {
		t := Traffic{Connector: connector}
		var minute, last int64
		err := rows.Scan(&minute, &last, &t.Passed, &t.Bytes, &t.Throws, &t.Backlog)
		t.Minute, t.Last = timeOf(minute), timeOf(last)
		minutes = append(minutes, t)
		return err
	})
	return minutes, err
}
