package engine

import (
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/rules"
)

// maxDigest is the most steps in one digest.
const maxDigest = 2000

// pace applies a connector's `rate` and `burst`. Its lane's lock guards it.
type pace struct {
	rate  rules.Rate
	left  rules.Allowance
	burst flow.Burst
	// singles are the single sends within the burst's window, and last is the latest send of any kind.
	singles []time.Time
	last    time.Time
}

func newPace(node *config.Node) pace {
	return pace{rate: rules.NewRate(node.Rate.Count, node.Rate.Period), burst: node.Traits.Burst}
}

// allow returns how many steps may start now on the free workers, and the first time at which one may.
func (p *pace) allow(now time.Time, free, busy int) (n int, opens time.Time) {
	if p.rate.Interval > 0 {
		allowed, opens := p.rate.Allow(&p.left, now)
		if allowed == 0 {
			return 0, opens
		}
		free = min(free, allowed)
	}
	if p.burst.Count == 0 || free <= 0 {
		return free, now
	}
	if left := p.singlesLeft(now); left > 0 {
		return min(free, left), now
	}
	if digest := p.last.Add(p.burst.Every); digest.After(now) {
		return 0, digest
	}
	if busy > 0 {
		return 0, now.Add(time.Second)
	}
	return maxDigest, now
}

func (p *pace) singlesLeft(now time.Time) int {
	p.singles = slices.DeleteFunc(p.singles, func(t time.Time) bool { return rules.WaitFor(p.burst.Window, t).Over(now) })
	rules.Rewind(now, &p.last)
	return p.burst.Count - len(p.singles)
}

// take notes that n steps start, and says whether they go as one digest.
func (p *pace) take(now time.Time, n int) (digest bool) {
	sends := n
	if p.burst.Count > 0 {
		digest = n > p.singlesLeft(now)
		if digest {
			sends = 1
		} else {
			p.singles = append(p.singles, slices.Repeat([]time.Time{now}, n)...)
		}
		p.last = now
	}
	p.rate.Take(&p.left, now, sends)
	return digest
}

// refund gives back a single send that reached nobody.
func (p *pace) refund(started time.Time) {
	if i := slices.Index(p.singles, started); i >= 0 {
		p.singles = slices.Delete(p.singles, i, i+1)
	}
}

// hurry brings the next digest forward, since no more steps will join it.
func (p *pace) hurry(now time.Time) { p.last = now.Add(-p.burst.Every) }
