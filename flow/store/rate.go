package store

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// rateState names a connector's rules.Allowance in its state.
const rateState = "waybill.rate"

// claimAtRate is claim for a connector whose rate holds across the nodes.
func (b *batch) claimAtRate(connector flow.Address, q *connectorQueue) {
	var left rules.Allowance
	b.row(`SELECT value FROM state WHERE connector = $1 AND name = $2`, args{string(connector), rateState}, decoded{&left})
	stored := left
	allowed, opens := q.Rate.Allow(&left, b.now)
	if allowed == 0 || !q.Digest {
		q.Free = min(q.Free, allowed)
	}
	if q.Free > 0 || q.Verdict != nil {
		b.claimStored(connector, q)
	} else {
		q.Due = opens
	}

	sends := len(q.Claims)
	if q.Digest {
		sends = min(sends, 1)
	}
	q.Rate.Take(&left, b.now, sends)
	if left != stored {
		b.putState(connector, rateState, encode(left))
	}
	_, opens = q.Rate.Allow(&left, b.now)
	if q.Verdict == nil && !q.Due.IsZero() && q.Due.Before(opens) {
		q.Due = opens
	}
}
