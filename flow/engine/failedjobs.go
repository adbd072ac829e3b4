package engine

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// maxJobChanges bounds what is remembered for a source that does not ask, as while it is paused.
const maxJobChanges = 10_000

// jobChanges gathers the jobs that a flow.FailureHandler has yet to hear of. The zero value knows nothing.
type jobChanges struct {
	mu   sync.Mutex
	jobs []string
	// complete says that no change is missing from jobs.
	complete bool
}

// add takes "" to mean that it is not known which jobs have changed.
func (c *jobChanges) add(job string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if job == "" || len(c.jobs) == maxJobChanges {
		c.jobs, c.complete = nil, false
	}
	if c.complete {
		c.jobs = append(c.jobs, job)
	}
}

// doubt notes that changes may have gone unheard.
func (c *jobChanges) doubt() { c.add("") }

func (c *jobChanges) take() (jobs []string, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs, complete = c.jobs, c.complete
	c.jobs, c.complete = nil, true
	return jobs, complete
}

// sourceJobs is flow.Jobs for one source.
type sourceJobs struct{ *binding }

func (j sourceJobs) Changes() ([]string, bool) { return j.changes.take() }

func (j sourceJobs) Failed(ctx context.Context) iter.Seq2[flow.SourceJob, error] {
	return j.engine.store.FailedJobs(ctx, j.Address)
}

func (j sourceJobs) Job(ctx context.Context, id string) (flow.SourceJob, error) {
	return j.engine.store.FailedJob(ctx, id)
}

func (j sourceJobs) Retry(ctx context.Context, job string) error {
	order := rules.Order{By: "requeue of " + string(j.name), Selected: rules.ByJob}
	requeue := func(m rules.Machine, s *record.Step) rules.Changes {
		changes, _ := m.Requeue(s, order) // what it refuses is left for a person
		return changes
	}
	for ids, err := range chunks(j.engine.stepsOfJob(ctx, job, store.Filter{Status: string(record.Failed)})) {
		if err == nil {
			err = j.engine.store.Change(ctx, ids, requeue)
		}
		if errors.Is(err, flow.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
