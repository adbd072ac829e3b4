package engine

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// stuckAfter is how long a pass may take to end once its idle time-out has struck.
const stuckAfter = time.Minute

// watchForStuck tells of a pass that ignores its context. No step stands for a pass, so warn_after would not.
func (b *binding) watchForStuck(pass *observer) (ended func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(pass.ctx, func() {
		if !errors.Is(context.Cause(pass.ctx), errIdle) {
			return
		}
		select {
		case <-done:
			return
		case <-time.After(stuckAfter):
		}
		trouble := b.engine.trouble.of(b.Address)
		trouble.Raise(record.ConditionStuck, flow.Fail(flow.Temporary, "a pass has made no progress for %s, and does not stop", flow.FormatDuration(pass.idle().Round(time.Second))).
			WithHint("Restart Waybill, and tell whoever wrote the connector type %s.", b.Type.Name))
		<-done
		trouble.Clear(record.ConditionStuck)
	})
	return func() {
		stop()
		close(done)
	}
}
