package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// MaxNumber is the highest number of any counter. It is exact in JSON, and leaves room for any jump.
const MaxNumber = 999_999_999_999_999

// A Run is numbers in a row that a step has drawn.
type Run struct{ First, Count int64 }

// End returns the number after the run.
func (r Run) End() int64 { return r.First + r.Count }

// Draw returns the numbers for a draw. earlier is what the step got for it before, or zero, and next is where
// the counter stands. A failure's mend names the counter as shown.
func Draw(d flow.Draw, earlier Run, next int64, shown string) (Run, *flow.Failure) {
	wanted := Run{First: next, Count: int64(max(d.Count, 1))}
	if wanted.Count <= earlier.Count {
		return earlier, nil
	}
	highest := int64(MaxNumber)
	if d.Max > 0 {
		highest = d.Max
	}
	if wanted.End()-1 > highest {
		return Run{}, flow.Fail(flow.Denied, "the counter %q stands at %d, and its numbers end at %d", shown, next, highest).
			WithHint("Agree with the partner on a number to start again at, and set it with waybill counters set.").ThenRetry()
	}
	return wanted, nil
}

// Nobody knows how many numbers were drawn in commits that are lost. The jump also grows with the time that
// was lost, so that a backup which is restored twice does not jump to the same numbers.
const (
	leastCounterJump     = 1_000_000
	counterJumpPerSecond = 10
	// mostCounterJump leaves room in a control number of nine digits.
	mostCounterJump = 400_000_000
)

// CounterJump is how many numbers each counter leaves out.
func (w *WentBack) CounterJump() int64 {
	var lost time.Duration
	if !w.To.IsZero() {
		lost = max(w.Found.Sub(w.To), 0)
	}
	return min(leastCounterJump+counterJumpPerSecond*int64(lost/time.Second), mostCounterJump)
}
