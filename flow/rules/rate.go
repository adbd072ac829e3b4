package rules

import "time"

// A Rate spreads attempts evenly. The zero value sets no limit.
type Rate struct {
	Interval time.Duration
	// Together is how many may start at once, after a pause.
	Together int
}

// NewRate returns the rate of so many attempts in a period. Only those of a hundredth of a second start together.
func NewRate(count int, period time.Duration) Rate {
	if count <= 0 {
		return Rate{}
	}
	interval := max(period/time.Duration(count), 1)
	return Rate{interval, max(1, int(10*time.Millisecond/interval))}
}

// An Allowance is what is left of a rate: all of it from Full on, and one attempt less for each interval before.
type Allowance struct {
	Full time.Time `cbor:"1,keyasint"`
}

// Allow returns how many attempts may start now, and the first time at which one may.
func (r Rate) Allow(a *Allowance, now time.Time) (n int, opens time.Time) {
	all := time.Duration(r.Together) * r.Interval
	if SetBack(a.Full.Add(-all), now) { // or the rate has been raised
		a.Full = now.Add(all)
	}
	opens = a.Full.Add(r.Interval - all)
	if opens.After(now) {
		return 0, opens
	}
	return int((all - max(a.Full.Sub(now), 0)) / r.Interval), now
}

// Take notes that n attempts start.
func (r Rate) Take(a *Allowance, now time.Time, n int) {
	if n > 0 {
		a.Full = now.Add(max(a.Full.Sub(now), 0) + time.Duration(n)*r.Interval)
	}
}
