package alerts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/notify"
)

const (
	// maxSingles is how many alerts get a mail each within floodIntervals times group_interval.
	maxSingles     = 20
	floodIntervals = 3
	// maxDigest is the most alerts in one digest.
	maxDigest = 250
)

// A flood is when the latest alerts were sent. It keeps an outage that strikes many connectors, or
// the return of a mail server after days, from filling a mailbox.
type flood struct{ times []time.Time }

func (f *flood) add(now time.Time, alerts int) {
	f.times = append(f.times, slices.Repeat([]time.Time{now}, alerts)...)
	f.times = f.times[max(len(f.times)-maxSingles, 0):]
}

func (f *flood) high(s *settings, now time.Time) bool {
	if len(f.times) < maxSingles {
		return false
	}
	window := rules.Wait{Began: f.times[maxSingles-1], Ends: f.times[0].Add(floodIntervals * s.GroupInterval)}
	return !window.Over(now)
}

func (f *flood) nextDigest(s *settings) time.Time {
	return f.times[len(f.times)-1].Add(min(s.GroupInterval, time.Minute))
}

// tryAsDigests sends one mail for each group of alerts that have the same recipients left.
func (d *delivery) tryAsDigests(ctx context.Context, pending []*pendingAlert) {
	var order []string
	groups := map[string][]*pendingAlert{}
	for _, p := range pending {
		owed := fmt.Sprintf("%q %q", p.To, p.Progress.Delivered)
		if groups[owed] == nil {
			order = append(order, owed)
		}
		groups[owed] = append(groups[owed], p)
	}
	for _, owed := range order {
		if !d.outage {
			d.try(ctx, groups[owed]...)
		}
	}
}

func (s *settings) digest(pending []*pendingAlert) Envelope {
	var ids []string
	var letters []notify.Letter
	subjects := map[notify.Tone][]string{}
	for _, p := range pending {
		l := p.Alert.Letter
		ids, letters = append(ids, p.Alert.ID), append(letters, l)
		tag, text, _ := strings.Cut(strings.TrimPrefix(l.Subject, "["), "] ")
		subjects[notify.Tone(tag)] = append(subjects[notify.Tone(tag)], text)
	}
	l := notify.Letter{
		Standing: "They came too fast for a mail each. The attached digest.txt has the cause and the next step for every one.",
		Link:     notify.Link(s.cfg.Site, "/"), Footer: signature(),
	}
	var counts []string
	for _, tone := range []notify.Tone{notify.Failed, notify.Warning, notify.Resolved} {
		lines, word := subjects[tone], strings.ToLower(string(tone))
		if len(lines) == 0 {
			continue
		}
		counts = append(counts, fmt.Sprintf("%d %s", len(lines), word))
		if l.Tone == notify.Plain {
			l.Tone = tone
		}
		shown := min(len(lines), notify.MaxNames)
		l.Add(notify.Fact{Label: string(tone[:1]) + word[1:], Text: strings.Join(lines[:shown], "\n"), More: len(lines) - shown})
	}
	l.Add(notify.Fact{Label: "Check", Command: notify.Anywhere(s.cfg.Site, "waybill incidents")})
	summary := fmt.Sprintf("%s (%s)", flow.Plural(len(pending), "more alert"), strings.Join(counts, ", "))
	l.Subject, l.Impact = fmt.Sprintf("[%s] Waybill: %s", l.Tone, summary), "Waybill has "+summary+"."

	e := pending[len(pending)-1].Envelope
	e.Alert, e.attached = Alert{ID: notify.DigestID(ids), At: e.Alert.At, Letter: l}, []notify.Attachment{notify.DigestFile(letters)}
	return e
}
