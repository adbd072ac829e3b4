package store

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A cache keeps what the writer knows from one transaction to the next. Above all it keeps each step
// that is being sent, and its job, so that ending the attempt needs no read.
type cache struct {
	jobs    map[int64]*jobRow
	steps   map[int64]*stepRow
	lastJob int64
	// lastBlock is the latest block of jobs for which each connector is known to have a row in visits.
	lastBlock map[flow.Address]int64
	// leased are the sources whose lease this node is known to hold.
	leased map[flow.ConnectorID]bool
}

// forget drops all that is remembered, as when it may no longer be true.
func (c *cache) forget() {
	*c = cache{jobs: map[int64]*jobRow{}, steps: map[int64]*stepRow{}, lastBlock: map[flow.Address]int64{}, leased: map[flow.ConnectorID]bool{}}
}

// keepOnlyRows drops all whose truth PostgreSQL cannot check by a version.
func (c *cache) keepOnlyRows() {
	jobs, steps := c.jobs, c.steps
	c.forget()
	c.jobs, c.steps = jobs, steps
}

func (c *cache) hold(s *stepRow) {
	c.steps[s.key] = s
	s.job.held++
}

func (c *cache) drop(s *stepRow) {
	if c.steps[s.key] != s {
		return
	}
	delete(c.steps, s.key)
	s.job.held--
	if s.job.held == 0 {
		delete(c.jobs, s.job.key)
	}
}

// evict follows a commit. It drops all steps but those being sent, and the jobs that have no such step.
func (b *batch) evict() {
	for _, s := range b.touchedSteps {
		s.touched = false
		s.payload = nil
		if s.State != record.Sending || b.store.Shared() && !b.hasWritten(s) {
			b.drop(s)
		}
	}
	for _, j := range b.touchedJobs {
		j.touched = false
		if j.held == 0 {
			delete(b.jobs, j.key)
		}
	}
}

// hasWritten says that this node is sending a step, and knows the versions of its row and its job's.
func (b *batch) hasWritten(s *stepRow) bool {
	return s.version != nil && s.job.version != nil && s.Running.Node == b.store.nodeID()
}
