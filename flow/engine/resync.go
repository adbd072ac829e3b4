package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// resync makes the engine's memory agree with the store. That is needed at the start, after a commit
// whose outcome is unknown, and when other nodes have come, gone or changed something.
func (e *Engine) resync(ctx context.Context) error {
	if _, _, err := e.cluster.look(ctx); err != nil {
		return err
	}
	if err := e.cluster.settleLeases(ctx); err != nil {
		return err
	}
	e.cluster.tellOfDiffering()
	cut, err := e.store.Recover(ctx, e.abandoned)
	if cut > 0 {
		e.log.Warn("taking up attempts that were cut off, as by a crash", "steps", cut)
	}
	err = errors.Join(err, e.loadPauses(ctx), e.trouble.load(ctx), e.followWentBack(ctx))
	if err != nil {
		return err
	}
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return err
	}
	for connector, tally := range tallies {
		l := e.lane(connector)
		if tally.Steps.Unfinished() > 0 || e.trouble.isOpen(connector, record.ConditionSlow) {
			l.wake()
		}
	}
	for _, b := range e.bindings() {
		b.wakeSource()
	}
	e.housekeeping.wakeAll()
	return nil
}

func (e *Engine) runResync(ctx context.Context) time.Time {
	if err := e.resync(ctx); err != nil {
		return e.storeFailed(ctx, err)
	}
	return time.Time{}
}

// abandoned says that a step is stored as being sent, but that nobody is sending it.
func (e *Engine) abandoned(s *record.Step) bool {
	l := e.lane(s.ConnectorID)
	if a := l.attempt(s.ID); a != nil && a.Attempt == s.Running.ID {
		if s.Cycle.Ending == record.Canceled {
			a.stop(errStopping) // the signal was lost
		}
		return false
	}
	// A step is recovered by a node that has its rule, if there is one.
	return e.cluster.isGone(s.Running.Node) && (l.binding() != nil || !e.cluster.peerKnows(s.ConnectorID))
}

// isGone says that a node's attempts have ended: it is dead, or it is this one, which knows its own.
func (c *cluster) isGone(id string) bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.nodes, func(n store.Node) bool { return n.ID == id })
	if i >= 0 {
		return c.nodes[i].Self
	}
	// One that joined after the last look is missing too, but is not dead.
	return c.newest.JoinedSince(id)
}

func (e *Engine) loadPauses(ctx context.Context) error {
	e.pausing.Lock()
	defer e.pausing.Unlock()
	paused, err := e.store.GetAll(ctx, statePaused)
	if err != nil {
		return err
	}
	for connector := range paused {
		e.lane(connector)
	}
	for _, l := range e.allLanes() {
		l.mu.Lock()
		if l.paused {
			l.lastDown = e.now()
		}
		l.paused = paused[l.address] != nil
		l.mu.Unlock()
	}
	return nil
}

func (e *Engine) stopRunningAttempts() {
	for _, l := range e.allLanes() {
		l.mu.Lock()
		for _, a := range l.running {
			a.stop(errStopping)
		}
		l.mu.Unlock()
	}
}

// startAfresh ends all that this node was doing under a lease that it has lost, and rebuilds its
// connectors, whose memory of their sources may be out of date. It returns false if the engine is busy
// stopping or reloading.
func (e *Engine) startAfresh() bool {
	if !e.changing.TryLock() {
		return false
	}
	defer e.changing.Unlock()
	if !e.Running() {
		return false
	}
	e.stopRunningAttempts()
	old := e.bindings()
	if err := e.swap(e.build(e.Config(), e.store.Names(), true)); err != nil {
		e.log.Error("cannot rebuild the connectors", "error", err)
		return false
	}
	for _, b := range old {
		b.close()
	}
	return true
}
