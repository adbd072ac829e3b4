package store

import (
	"cmp"
	"context"

	"github.com/waybill-flow/waybill/flow/record"
)

// A LockResult says whether a claim got the destination that it would overwrite.
type LockResult int

// The results.
const (
	LockAcquired LockResult = iota // the claim holds the destination until its attempt ends
	LockBusy                       // another running attempt holds it
	LockOutdated                   // a newer step has reached it
)

// rank orders the steps of one destination. A replay counts from when it was asked for, so it replaces
// the files that came until then, and none that come later.
func (s *stepRow) rank() int64 { return max(s.key, s.ReplayedAt) }

// comesBefore says that s is older than the step of that rank. Items of one job go as they stood in their
// file, since one that passes a processor sooner gets a lower key.
func (b *batch) comesBefore(s *stepRow, rank int64) bool {
	if s.lineage != nil && s.ReplayedAt == 0 && jobKey(rank) == s.job.key {
		if other := b.stepAt(rank); other != nil && other.lineage != nil {
			return cmp.Or(compareArrival(s, other), cmp.Compare(s.key, other.key)) < 0
		}
	}
	return s.rank() < rank
}

// replaysOf names the row that has the key of the last replay to reach a destination. The destination's own
// row has only its rank, which all replays share until the next job comes.
func replaysOf(destination string) []byte { return hashOf("\x00" + destination) }

// comesBeforeReplay orders replays of one rank by their requests, and those of one request as they first arrived.
func (b *batch) comesBeforeReplay(s *stepRow, destination string) bool {
	var key int64
	b.row(`SELECT step FROM destinations WHERE connector = $1 AND hash = $2`, args{string(s.address), replaysOf(destination)}, &key)
	other := b.stepAt(key)
	return other != nil && cmp.Or(cmp.Compare(s.ReplayAsked, other.ReplayAsked), compareArrival(s, other), cmp.Compare(s.key, other.key)) < 0
}

// LockDestination asks for the claim's destination, on behalf of all nodes.
func (s *Store) LockDestination(ctx context.Context, c *Claim) (result LockResult, err error) {
	err = s.whileHeld(ctx, c, func(b *batch, step *stepRow) {
		key := args{string(c.Connector), hashOf(c.Destination)}
		var newest, holder int64
		var attempt string
		b.row(`SELECT step, holder, attempt FROM destinations WHERE connector = $1 AND hash = $2`, key, &newest, &holder, &attempt)
		if b.comesBefore(step, newest) || step.ReplayedAt != 0 && step.ReplayedAt == newest && b.comesBeforeReplay(step, c.Destination) {
			result = LockOutdated
		} else if other := b.stepAt(holder); other != nil && other != step && other.State == record.Sending && other.Running.ID == attempt {
			result = LockBusy
		} else {
			b.exec(`INSERT INTO destinations (connector, hash, step, holder, attempt) VALUES ($1, $2, 0, $3, $4)
				ON CONFLICT (connector, hash) DO UPDATE SET `+replacing("holder", "attempt"), append(key, step.key, c.Attempt)...)
		}
	})
	return result, err
}

// reached makes s the newest step at a destination, if it holds that.
func (b *batch) reached(s *stepRow, destination string) {
	if destination == "" {
		return
	}
	held := b.changes(`UPDATE destinations SET step = $3 WHERE connector = $1 AND hash = $2 AND holder = $4`,
		string(s.address), hashOf(destination), s.rank(), s.key) > 0
	if held && s.ReplayedAt != 0 {
		b.exec(`INSERT INTO destinations (connector, hash, step, holder, attempt) VALUES ($1, $2, $3, $3, '')
			ON CONFLICT (connector, hash) DO UPDATE SET `+replacing("step", "holder"), string(s.address), replaysOf(destination), s.key)
	}
}
