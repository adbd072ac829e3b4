package engine

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

// stateLeft is the name in a source's state of what its last pass left lying. It is stored so that
// every node can show it, and so can a stopped engine.
const stateLeft = "waybill.left"

func (in intake) Leave(ctx context.Context, left flow.Left) error {
	var value []byte
	if left.Count > 0 || left.Wanted.Name != "" {
		e, wanted := in.engine, left.Wanted
		shown := flow.Left{Count: left.Count}
		shown.Wanted = flow.WantedFile{Name: e.cleanText(wanted.Name), Absent: e.onOwnClock(wanted.Absent), Seen: e.onOwnClock(wanted.Seen)}
		for _, name := range left.Names {
			shown.Names = append(shown.Names, in.engine.cleanText(name))
		}
		value = store.Encode(shown)
	}
	return in.engine.store.Put(ctx, in.Address, stateLeft, value)
}

// onOwnClock converts a time of the system's clock, unless it is zero.
func (e *Engine) onOwnClock(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return e.now().Add(-time.Since(t))
}
