package engine

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

// A Summary is what one RunOnce did.
type Summary struct {
	// Received counts jobs, and Succeeded and Failed steps.
	Received  int `json:"received"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// Unfinished counts the steps left waiting, as at a paused connector.
	Unfinished int `json:"unfinished"`
	// Awaiting lists those of them that wait for an answer that comes as a file.
	Awaiting []StepsAt `json:"awaiting,omitempty"`
	// Batches says which of those wait in batches.
	Batches []Waiting `json:"batches,omitempty"`
	// Unpolled lists the sources whose last pass failed.
	Unpolled []flow.Address `json:"unpolled,omitempty"`
	// Paused lists the sources that took nothing because they are paused.
	Paused []flow.Address `json:"paused,omitempty"`
	// Parked lists the connectors that could not start.
	Parked []flow.Address `json:"parked,omitempty"`
	// Unsent says why alerts are still pending, or is "".
	Unsent string `json:"unsent,omitempty"`
}

// StepsAt is a number of steps at a connector.
type StepsAt struct {
	Connector flow.Address `json:"connector"`
	Steps     int          `json:"steps"`
}

// OK says that nothing failed.
func (s Summary) OK() bool { return s.Failed == 0 && len(s.Unpolled) == 0 && len(s.Parked) == 0 }

// RunOnce takes what the sources hold, works it and all that was waiting to the end, sends the alerts
// and stops. It waits out retries and acks, but not a pause, a quota, an answer that comes as a file or an open batch.
func (e *Engine) RunOnce(ctx context.Context) (Summary, error) {
	defer e.Stop()
	e.once = true
	before, err := e.store.Tallies(ctx)
	if err == nil {
		err = e.Start(ctx)
	}
	if err != nil {
		return Summary{}, err
	}
	var after map[flow.Address]store.Tally
	for quiet := 0; ; {
		if _, err := e.Settle(ctx); err != nil {
			return Summary{}, err
		}
		after, err = e.store.Tallies(ctx)
		if err != nil {
			return Summary{}, err
		}
		// An ack may come between the two looks, so it takes two in a row.
		if e.drained(ctx, after) {
			quiet++
		} else {
			quiet = 0
			sleep(ctx, 20*time.Millisecond)
		}
		if quiet == 2 && !e.answersRead.Load() {
			e.endListening()
			quiet = 0
		}
		if quiet == 2 {
			break
		}
		if ctx.Err() != nil {
			return Summary{}, ctx.Err()
		}
	}

	var sum Summary
	for connector, tally := range after {
		sum.Received += int(tally.Received - before[connector].Received)
		sum.Failed += int(tally.Throws - before[connector].Throws)
		sum.Succeeded += int(tally.SucceededAttempts - before[connector].SucceededAttempts)
		sum.Unfinished += tally.Steps.Unfinished()
	}
	for _, b := range e.bindings() {
		if b.cannotStart() != nil {
			sum.Parked = append(sum.Parked, b.name)
		}
		if b.Type.Role == flow.RoleSource && b.lane.holdReason() == isPaused {
			sum.Paused = append(sum.Paused, b.name)
		}
		if _, failed := b.polled(); failed {
			sum.Unpolled = append(sum.Unpolled, b.name)
		}
		if waiting := after[b.Address].Steps.AwaitingAck; waiting > 0 && b.Rule.Waits() {
			sum.Awaiting = append(sum.Awaiting, StepsAt{b.name, waiting})
		}
		waiting, err := e.waitingAt(ctx, b.Address, after[b.Address])
		if err != nil {
			return sum, err
		}
		if waiting != nil {
			sum.Batches = append(sum.Batches, *waiting)
		}
	}
	e.tasks.stop()
	if err := e.tasks.wait(ctx); err != nil {
		return sum, err
	}
	err = e.trouble.save(ctx)
	if err == nil && e.opts.Sink != nil && e.cluster.onDuty("") {
		err = e.opts.Sink.Flush(ctx)
	}
	if err != nil {
		sum.Unsent = e.cleanText(err.Error())
	}
	return sum, nil
}

func (b *binding) polled() (done, failed bool) {
	if b.poll == nil || !b.taking() {
		return true, false
	}
	b.poll.mu.Lock()
	defer b.poll.mu.Unlock()
	return b.poll.done, b.poll.failed
}

// drained says that nothing is left that will go on by itself soon.
func (e *Engine) drained(ctx context.Context, tallies map[flow.Address]store.Tally) bool {
	var digests []*binding
	for _, b := range e.bindings() {
		steps := tallies[b.Address].Steps
		steps.Batched = 0 // they wait for more files, for a time, or for their batch's own steps
		switch polled, _ := b.polled(); {
		case !polled:
			return false
		case steps.Unfinished() == 0 || steps.Unfinished() == steps.Queued && e.heldBack(ctx, b.Address) != "" || b.lane.holdReason() != "":
		case b.onlyWaits(ctx, steps):
		case b.Traits.Burst.Count > 0:
			digests = append(digests, b)
		default:
			return false
		}
	}
	for _, b := range digests {
		b.lane.mu.Lock()
		b.pace.hurry(e.now())
		b.lane.mu.Unlock()
		b.lane.claim.soon()
	}
	return len(digests) == 0
}
