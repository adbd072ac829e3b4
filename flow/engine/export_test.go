package engine

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Age makes a running attempt's last progress that much older.
func (e *Engine) Age(connector flow.Address, step string, d time.Duration) {
	e.lane(connector).attempt(step).progress.Add(-int64(d))
}
