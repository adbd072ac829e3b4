package engine

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

// Age makes a running attempt's last progress that much older.
func (e *Engine) Age(connector flow.Address, step string, d time.Duration) {
	e.lane(connector).attempt(step).progress.Add(-int64(d))
}

// ReloadWakingSources holds a reload just before the memory of forerunner moves, and meanwhile wakes the sources
// as a resync does. A whole resync would also start the housekeeping, whose own move of it races with them.
func (e *Engine) ReloadWakingSources(ctx context.Context, cfg *config.Config, forerunner flow.ConnectorID) error {
	l := e.lane(forerunner)
	old, reloaded := l.binding(), make(chan error)
	l.polling.Lock()
	go func() {
		_, err := e.Reload(ctx, cfg)
		reloaded <- err
	}()
	<-old.ctx.Done()
	for _, b := range e.bindings() {
		b.wakeSource()
	}
	_, err := e.Settle(ctx)
	l.polling.Unlock()
	return errors.Join(err, <-reloaded)
}
