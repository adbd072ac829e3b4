package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// Gathering sums up the open batches of a connector.
type Gathering struct {
	Batches int `json:"batches"`
	Files   int `json:"files"`
	// Closes is when the first of them closes at the latest, or zero if they wait until they are full.
	Closes time.Time `json:"closes,omitzero"`
}

// Gathering returns what waits in a connector's open batches.
func (s *Store) Gathering(ctx context.Context, connector flow.ConnectorID) (sum Gathering, err error) {
	var oldest *groupRow
	err = s.readers.each(ctx, selectGroups+`WHERE connector = $1 AND hash IS NOT NULL ORDER BY opened, id`, args{string(connector)},
		func(rows *sql.Rows) error {
			var one []*groupRow
			err := scanGroups(&one)(rows)
			if oldest == nil {
				oldest = one[0]
			}
			sum.Batches++
			sum.Files += one[0].Files()
			return err
		})
	if oldest != nil {
		sum.Closes = s.closes(oldest)
	}
	return sum, err
}

// closes goes by the flow file of this process.
func (s *Store) closes(g *groupRow) time.Time {
	if d := s.dispatcher.Load(); d != nil {
		if rule := (*d).Terms(g.connector).Rule; rule != nil {
			return rule.Batch.Closes(g.OpenBatch)
		}
	}
	return time.Time{}
}

// describeBatches fills in what members do not store of their batch.
func (s *Store) describeBatches(ctx context.Context, steps []*stepRow) error {
	known := map[record.Membership]record.Membership{}
	for _, step := range steps {
		if step.Batch == nil {
			continue
		}
		stored := record.Membership{Key: step.Batch.Key, Job: step.Batch.Job}
		m, found := known[stored]
		if !found {
			m = stored
			if err := s.describeBatch(ctx, &m); err != nil {
				return err
			}
			known[stored] = m
		}
		step.Batch.Job, step.Batch.Name, step.Batch.Status, step.Batch.Closes = m.Job, m.Name, m.Status, m.Closes
	}
	return nil
}

func (s *Store) describeBatch(ctx context.Context, m *record.Membership) error {
	if m.Job == "" {
		var found []*groupRow
		if err := s.readers.each(ctx, selectGroups+`WHERE id = $1`, args{m.Key}, scanGroups(&found)); err != nil || len(found) == 0 {
			return err
		}
		m.Job = found[0].Job
		if m.Job == "" {
			m.Closes = s.closes(found[0])
			return nil
		}
	}
	j, err := s.jobRow(ctx, m.Job)
	if errors.Is(err, flow.ErrNotFound) {
		return nil
	}
	m.Name, m.Status = j.Original.Name, j.Counts.Status()
	return err
}

// narrowToBatch confines a search to the keys among which the members of its batch lie.
func (q *search) narrowToBatch(ctx context.Context) error {
	j, err := q.store.jobRow(ctx, q.Batch)
	if errors.Is(err, flow.ErrNotFound) || err == nil && j.Group == nil {
		q.last = beforeAllKeys
		return nil
	} else if err != nil {
		return err
	}
	q.group = j.Group.Key
	var first, last int64
	_, err = q.store.readers.row(ctx, `SELECT coalesce((SELECT step FROM batch_members WHERE batch = $1 ORDER BY place LIMIT 1), 0),
		coalesce((SELECT step FROM batch_members WHERE batch = $1 ORDER BY place DESC LIMIT 1), 0)`, args{q.group}, &first, &last)
	q.first, q.last = max(q.first, jobKey(first)), min(q.last, jobKey(last)+MaxSteps)
	return err
}

// isMember is the condition that a step is in the search's batch.
func (q *search) isMember(c *conditions) string {
	return fmt.Sprintf("EXISTS (SELECT 1 FROM batch_members WHERE step = steps.id AND batch = %s)", c.values.add(q.group))
}

// auditGroups finds the members that no batch would ever take along, and the open batches that count wrong.
func (a *rowAudit) auditGroups(ctx context.Context) error {
	var strays []*stepRow
	err := a.sql.each(ctx, selectSteps+`WHERE connector IN (SELECT connector FROM tallies) AND state = 'batched' AND state <> 'succeeded'
		AND NOT EXISTS (SELECT 1 FROM batch_members JOIN batches ON batches.id = batch WHERE step = steps.id) LIMIT $1`, args{maxFaults}, scanSteps(&strays))
	for _, s := range strays {
		a.fault("step %s waits in a batch that does not list it", s.ID)
	}
	if err != nil {
		return err
	}
	return a.sql.each(ctx, `SELECT body, (SELECT count(*) FROM batch_members WHERE batch = batches.id) FROM batches WHERE hash IS NOT NULL`, nil,
		func(rows *sql.Rows) error {
			var g groupRow
			var members int
			err := rows.Scan(decoded{&g}, &members)
			if members != g.Files() {
				a.fault("the open batch %q counts %s, but has %d", g.Group, flow.Plural(g.Files(), "member"), members)
			}
			return err
		})
}
