package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/waybill-flow/waybill/flow/record"
)

// Steps yields the steps that match, in order of arrival, with only their latest attempts and events.
// It reads a chunk at a time, so the caller may change them as it goes.
func (s *Store) Steps(ctx context.Context, f Filter) iter.Seq2[record.Step, error] {
	var q *search
	return paged(func() (page []record.Step, err error) {
		if q == nil {
			q, err = s.search(ctx, f)
			if err != nil {
				return nil, err
			}
		}
		rows, err := q.steps(ctx, Chunk)
		for _, row := range rows {
			page = append(page, row.Step)
		}
		return page, err
	})
}

// steps returns the next matches and moves past them.
func (q *search) steps(ctx context.Context, limit int) ([]*stepRow, error) {
	var rows []*stepRow
	last := q.last
	for _, part := range q.parts {
		if err := q.selectPart(ctx, part, stepColumns, q.first, last, "ASC", limit, scanSteps(&rows)); err != nil {
			return nil, err
		}
		slices.SortFunc(rows, func(a, b *stepRow) int { return cmp.Compare(a.key, b.key) })
		if len(rows) >= limit {
			rows, last = rows[:limit], rows[limit-1].key
		}
	}
	for _, row := range rows {
		q.store.label(row)
	}
	if len(rows) > 0 {
		q.first = rows[len(rows)-1].key + 1
	}
	if len(rows) < limit {
		q.parts = nil // nothing is left to read
	}
	return rows, q.store.describeBatches(ctx, rows)
}

// Jobs returns the newest jobs that match, without their steps. before is the last ID of the page
// before, or "".
func (s *Store) Jobs(ctx context.Context, f Filter, before string, limit int) ([]record.Job, error) {
	q, err := s.search(ctx, f)
	if err != nil {
		return nil, err
	}
	if _, key := parseID(before); key != 0 {
		q.last = min(q.last, key-1)
	}
	succeeded := f.Status == string(record.Succeeded)
	if succeeded {
		q.Status = ""
	}
	var rows []*jobRow
	read := func(c *conditions) error {
		if succeeded {
			c.and(q.hasSucceeded(c))
		}
		if f.Arrived {
			c.and(q.arrivedHere(c))
		}
		query := fmt.Sprintf("SELECT id, body FROM jobs WHERE %s ORDER BY id DESC LIMIT %d", c.take(), limit-len(rows))
		return q.query(ctx, query, c.values, scanJobs(&rows))
	}
	if q.states() == nil && f.Ref == "" && f.Batch == "" {
		spans, err := q.spans(ctx)
		for i := 0; err == nil && i < len(spans) && len(rows) < limit; i++ {
			within := spans[i]
			if within.stepsNamed {
				within, err = q.tighten(ctx, within)
			}
			if err == nil && within.first <= min(within.last, q.last) {
				err = read(q.jobConditions(within))
			}
		}
		return s.views(rows), err
	}
	keys, err := q.jobKeys(ctx, limit)
	if err != nil {
		return nil, err
	}
	c := new(conditions)
	among, list := s.db.among(append(keys, 0))
	c.values.add(list)
	c.and(among)
	err = read(c)
	return s.views(rows), err
}

func (s *Store) views(rows []*jobRow) []record.Job {
	jobs := make([]record.Job, len(rows))
	for i, row := range rows {
		jobs[i] = s.view(row)
	}
	return jobs
}

// hasStep is the condition that a step of a job meets another.
func hasStep(condition string) string {
	return "EXISTS (SELECT 1 FROM steps WHERE " + stepOfJob + " AND " + condition + ")"
}

// hasSucceeded is the condition that a job has succeeded at the filter's connector, or as a whole if it names none.
// A source has no step of its own in most of its jobs, so for it the whole job counts.
func (q *search) hasSucceeded(c *conditions) string {
	const whole = "status = 'succeeded'"
	if q.Connector == "" && q.ConnectorID == "" {
		return whole
	}
	here := in(c, "connector || ''", q.connectors)
	return fmt.Sprintf("(%s OR %s AND NOT %s)", hasStep(here+" AND state || '' = 'succeeded'"), whole, hasStep(here))
}

// arrivedHere is the condition of Filter.Arrived.
func (q *search) arrivedHere(c *conditions) string {
	if q.connectors == nil {
		return "arrived"
	}
	return "arrived AND " + in(c, "source || ''", q.connectors)
}

// jobConditions serves a filter that asks nothing of the steps' states.
func (q *search) jobConditions(within span) *conditions {
	c := new(conditions)
	c.and("id BETWEEN " + c.values.add(max(jobKey(q.first), within.first)) + " AND " + c.values.add(min(q.last, within.last)))
	if !q.Since.IsZero() || !q.Until.IsZero() {
		c.and(q.period(c))
	}
	if within.stepsNamed {
		c.and("(" + q.named(c, "jobs.name") + " OR " + hasStep(q.named(c, "steps.name")) + ")")
	} else if q.patterns != nil {
		c.and(q.named(c, "jobs.name"))
	}
	if q.connectors != nil {
		anyStep := hasStep(in(c, "connector || ''", q.connectors))
		c.and("(" + in(c, "source || ''", q.connectors) + " OR " + anyStep + ")")
	}
	return c
}

// jobKeys returns at least the newest limit jobs with a matching step. It skips the rest of a job
// once it has found one, so a job of a million steps costs no more than another.
func (q *search) jobKeys(ctx context.Context, limit int) ([]int64, error) {
	var jobs []int64
	first := q.first
	for _, part := range q.parts {
		for last, found := q.last, 0; found < limit; {
			var keys []int64
			if err := q.selectPart(ctx, part, "id", first, last, "DESC", limit, collect(&keys)); err != nil {
				return nil, err
			}
			for _, key := range keys {
				if key <= last {
					jobs, last, found = append(jobs, jobKey(key)), jobKey(key)-1, found+1
				}
			}
			if len(keys) < limit {
				break
			}
		}
		slices.Sort(jobs)
		jobs = slices.Compact(jobs)
		if len(jobs) >= limit {
			jobs = jobs[len(jobs)-limit:]
			first = jobs[0]
		}
	}
	return jobs, nil
}
