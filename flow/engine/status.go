package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// A ConnectorStatus is one line of `waybill status`.
type ConnectorStatus struct {
	Connector flow.Address `json:"connector"`
	// Type and Role are empty for a connector that is gone.
	Type string    `json:"type,omitempty"`
	Role flow.Role `json:"role,omitempty"`

	Queued      int `json:"queued"`
	Sending     int `json:"sending"`
	Retrying    int `json:"retrying"`
	AwaitingAck int `json:"awaiting_ack"`
	Batched     int `json:"batched"`
	Failed      int `json:"failed"`
	Succeeded   int `json:"succeeded"`
	Canceled    int `json:"canceled"`
	// Received counts the stored jobs that arrived here. A failed listing is none.
	Received int `json:"received"`

	Enabled bool `json:"enabled"`
	Paused  bool `json:"paused"`
	// QuotaFrees is when the next step may go, while steps wait for a used-up quota.
	QuotaFrees time.Time `json:"quota_frees,omitzero"`
	// Deadline is set if the connector has one.
	Deadline *Deadline `json:"deadline,omitempty"`
	// Batches is set while steps are in any.
	Batches *Waiting `json:"batches,omitempty"`
	// Parked says that the connector is not in the flow file, or cannot start on this node. CannotStart says why not.
	Parked      bool          `json:"parked"`
	CannotStart *flow.Failure `json:"cannot_start,omitempty"`
	// Stranded counts the uploads on this node that wait for a rename which can no longer come.
	Stranded int `json:"stranded,omitempty"`
	// Left is the files that a polled source saw on its last pass and does not take.
	Left flow.Left `json:"left,omitzero"`
	// Down says that it cannot connect, log in or list, and Outage since when and why.
	Down   bool    `json:"down"`
	Outage *Outage `json:"outage,omitempty"`
}

// Gone says that the connector is parked because it is not in the flow file.
func (s ConnectorStatus) Gone() bool { return s.Parked && s.CannotStart == nil }

// Unfinished counts the steps that are waiting, being sent or in a batch.
func (s ConnectorStatus) Unfinished() int {
	return s.Queued + s.Sending + s.Retrying + s.AwaitingAck + s.Batched
}

// Status returns the connectors in the order of the flow file, and then those that are gone but have
// unfinished or failed steps, or stranded uploads.
func (e *Engine) Status(ctx context.Context) ([]ConnectorStatus, error) {
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	listings, err := e.store.GetAll(ctx, statePoll)
	if err != nil {
		return nil, err
	}
	left, err := e.store.GetAll(ctx, stateLeft)
	if err != nil {
		return nil, err
	}
	failedListings, err := e.store.FailedListings(ctx, e.pollingSources())
	if err != nil {
		return nil, err
	}
	all, stranded := []ConnectorStatus{}, e.stranded()
	for _, b := range e.bindings() {
		s := b.lane.status(tallies[b.Address])
		s.Type, s.Role, s.Enabled = b.Type.Name, b.Type.Role, b.Enabled
		s.Received = max(s.Received-failedListings[b.Address], 0) // they were counted a moment apart
		s.CannotStart = b.cannotStart()
		s.Parked = s.CannotStart != nil
		if s.Queued+s.Retrying > 0 {
			s.QuotaFrees = e.quotaFrees(ctx, b)
		}
		var listing rules.FailedListing
		if err := store.Decode(listings[b.Address], &listing); err != nil {
			return nil, err
		}
		if listing.Failure != nil {
			s.Down, s.Outage = true, &Outage{Since: listing.Since, Failure: *listing.Failure}
		}
		if b.poll != nil {
			if err := store.Decode(left[b.Address], &s.Left); err != nil {
				return nil, err
			}
		}
		s.Batches, err = e.waitingAt(ctx, b.Address, tallies[b.Address])
		if err != nil {
			return nil, err
		}
		s.Deadline, err = b.deadline(ctx)
		if err != nil {
			return nil, err
		}
		s.Stranded = stranded[b.Address]
		all = append(all, s)
		delete(tallies, b.Address)
		delete(stranded, b.Address)
	}
	for connector := range stranded {
		if _, counted := tallies[connector]; !counted {
			tallies[connector] = store.Tally{}
		}
	}
	for _, connector := range slices.Sorted(maps.Keys(tallies)) {
		if steps := tallies[connector].Steps; steps.Unfinished()+steps.Failed+stranded[connector] > 0 {
			s := e.lane(connector).status(tallies[connector])
			s.Parked, s.Stranded = !e.cluster.peerKnows(connector), stranded[connector]
			all = append(all, s)
		}
	}
	return all, nil
}

func (e *Engine) pollingSources() (sources []flow.ConnectorID) {
	for _, b := range e.bindings() {
		if b.Polls() {
			sources = append(sources, b.Address)
		}
	}
	return sources
}

func (l *lane) status(t store.Tally) ConnectorStatus {
	outage := l.down()
	l.mu.Lock()
	defer l.mu.Unlock()
	return ConnectorStatus{
		Connector: l.engine.addressOf(l.address), Paused: l.paused, Down: outage != nil, Outage: outage, Received: int(t.Jobs),
		Queued: t.Steps.Queued, Sending: t.Steps.Sending, Retrying: t.Steps.Retrying,
		AwaitingAck: t.Steps.AwaitingAck, Batched: t.Steps.Batched, Failed: t.Steps.Failed,
		Succeeded: t.Steps.Succeeded, Canceled: t.Steps.Canceled,
	}
}

// heldBack says why a connector's due steps do not start, or returns "".
func (e *Engine) heldBack(ctx context.Context, connector flow.Address) string {
	l := e.lane(connector)
	if reason := l.holdReason(); reason != "" {
		return reason
	}
	if frees := e.quotaFrees(ctx, l.binding()); !frees.IsZero() {
		return "has used up its quota until " + frees.In(e.Config().Site.Timezone).Format(time.RFC3339)
	}
	return ""
}

// quotaFrees returns when a used-up quota has room again, or zero if it has now.
func (e *Engine) quotaFrees(ctx context.Context, b *binding) time.Time {
	if b != nil && b.Quota.Count > 0 {
		if used, frees, err := e.store.QuotaUsed(ctx, b.Address, b.Quota.Period); err == nil && used >= b.Quota.Count {
			return frees
		}
	}
	return time.Time{}
}
