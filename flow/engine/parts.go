package engine

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// FindRepeats makes an attempt the flow.Parts of its message.
func (a *attempt) FindRepeats(parts []flow.Part, window time.Duration) ([]flow.EarlierPart, error) {
	a.parts = append(a.parts, parts...)
	for {
		repeats, busy, err := a.engine.store.FindRepeatedParts(a.ctx, a.Claim, parts, window)
		a.Progress() // the attempt that it waits for has an idle_timeout of its own
		if err != nil || !busy {
			return repeats, asFailure(err)
		}
		if !sleep(a.ctx, 100*time.Millisecond) {
			return nil, flow.AsFailure(a.ctx.Err())
		}
	}
}

func (a *attempt) TakeOver(judge func(flow.Header) flow.Takeover) { a.takeover = judge }
