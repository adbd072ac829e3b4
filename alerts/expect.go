package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

const (
	// lookAgain is how often we look for files that are overdue, since their coming makes no notice.
	lookAgain = time.Minute
	// longestWatch is shorter than the time for which the store keeps its traffic.
	longestWatch = 30 * flow.Day
)

// A watch is how far one connector's `expect` has been followed. It is stored as JSON.
type watch struct {
	// Rule is the settings. When they change, deadlines that have passed are not judged anew.
	Rule string `json:"rule"`
	// Since is when the watch began. Under `every` it moves on to the latest file.
	Since time.Time `json:"since"`
	// Warned and Judged are the latest deadlines that were warned of and that passed.
	Warned time.Time `json:"warned,omitzero"`
	Judged time.Time `json:"judged,omitzero"`
	// From is the time from which files count towards ending the open alert.
	From time.Time `json:"from,omitzero"`
}

func watched(n *config.Node) bool { return n.Expect != nil && n.Enabled && n.Rule.Alerts }

// watch looks at every connector that expects files, and returns when to look again.
func (t *tracker) watch(ctx context.Context) (next time.Time, err error) {
	stored, err := t.store.Watches(ctx)
	if err != nil {
		return next, err
	}
	t.change.Watches = map[flow.Address][]byte{}
	for _, node := range t.cfg.Nodes {
		if !watched(node) {
			continue
		}
		id := t.names.ID(node.Address)
		w := watcher{tracker: t, Expect: node.Expect, node: node}
		_ = json.Unmarshal(stored[id], &w.state) // without one, the watch begins now
		if rule := string(encode(node.Expect)); w.state.Rule != rule {
			w.state = watch{Rule: rule, Since: t.now, From: w.state.From}
		}
		rules.Rewind(t.now, &w.state.Since, &w.state.Judged, &w.state.From)
		look := w.lookBy
		if w.Every > 0 {
			look = w.lookEvery
		}
		at, err := look(ctx)
		if err != nil {
			return next, err
		}
		if t.condition(node.Address, kindExpect) != nil {
			at = flow.Earliest(at, t.now.Add(min(lookAgain, cmp.Or(w.Every, lookAgain))))
		}
		next = flow.Earliest(next, flow.Earliest(at, t.now.Add(longestWatch)))
		if state := encode(w.state); string(state) != string(stored[id]) {
			t.change.Watches[id] = state
		}
		delete(stored, id)
	}
	for connector := range stored {
		t.change.Watches[connector] = nil
	}
	return next, nil
}

type watcher struct {
	*tracker
	*config.Expect
	node  *config.Node
	state watch
}

func (w *watcher) passed(ctx context.Context, from time.Time) (count int, last time.Time, err error) {
	return w.store.Passed(ctx, w.names.ID(w.node.Address), from, w.now.Add(time.Minute))
}

func (w *watcher) lookEvery(ctx context.Context) (next time.Time, err error) {
	_, last, err := w.passed(ctx, w.state.Since)
	if err != nil {
		return next, err
	}
	if last.After(w.state.Since) {
		w.state.Since = last
		w.clear(w.node.Address, kindExpect, w.now, "")
	}
	by := w.after(w.state.Since, w.Every)
	cause := fmt.Sprintf("no file since %s; one is expected every %s", w.date(w.state.Since), flow.FormatDuration(w.Every))
	switch warnAt := by.Add(-w.WarnBefore); {
	case w.now.Before(warnAt):
		return warnAt, nil
	case w.now.Before(by):
		if !w.state.Warned.Equal(by) {
			w.warn(by, w.state.Since, cause+", so by "+w.date(by))
		}
		return by, nil
	case !w.state.Judged.Equal(by):
		w.state.Judged = by
		w.alert(config.SeverityFailed, w.state.Since, cause)
	}
	return next, nil
}

// after adds d to t, counting only the time on days when files are expected.
func (w *watcher) after(t time.Time, d time.Duration) time.Time {
	for t = t.In(w.zone()); ; {
		midnight := nextMidnight(t)
		if w.On(t) {
			if d < midnight.Sub(t) {
				return t.Add(d).UTC()
			}
			d -= midnight.Sub(t)
		}
		t = midnight
	}
}

func nextMidnight(t time.Time) time.Time {
	year, month, day := t.Date()
	midnight := time.Date(year, month, day+1, 0, 0, 0, 0, t.Location())
	if midnight.Day() == day { // the clocks skip it
		return midnight.Add(time.Hour)
	}
	return midnight
}

func (w *watcher) lookBy(ctx context.Context) (next time.Time, err error) {
	if w.condition(w.node.Address, kindExpect) != nil {
		count, _, err := w.passed(ctx, w.state.From)
		if err != nil {
			return next, err
		}
		if count >= w.Count {
			w.clear(w.node.Address, kindExpect, w.now, "")
		}
	}

	if from, by := w.window(-1); by.After(later(w.state.Since, w.state.Judged)) {
		count, _, err := w.store.Passed(ctx, w.names.ID(w.node.Address), from, by)
		if err != nil {
			return next, err
		}
		w.state.Judged = by
		if count < w.Count && w.now.Sub(from) < longestWatch {
			w.alert(config.SeverityFailed, from, w.shortfall(count, from, by))
		}
	}

	from, by := w.window(+1)
	if warnAt := by.Add(-w.WarnBefore); w.now.Before(warnAt) {
		return warnAt, nil
	}
	if !w.state.Warned.Equal(by) {
		count, _, err := w.passed(ctx, from)
		if err != nil {
			return next, err
		}
		if count < w.Count {
			w.warn(by, from, w.shortfall(count, from, by))
		}
	}
	return by, nil
}

// window returns that of the next deadline for a direction of +1, and of the latest for -1.
func (w *watcher) window(direction int) (from, by time.Time) {
	year, month, day := w.now.In(w.zone()).Date()
	for ; ; day += direction { // it ends, since Days is never empty and Except is finite
		noon := time.Date(year, month, day, 12, 0, 0, 0, w.zone())
		from, by = w.Window(noon)
		if w.On(noon) && by.After(w.now) == (direction > 0) {
			return from.UTC(), by.UTC()
		}
	}
}

func (w *watcher) shortfall(count int, from, by time.Time) string {
	came := "none"
	if count > 0 {
		came = fmt.Sprint("only ", count)
	}
	return fmt.Sprintf("%s expected by %s; %s came since %s", flow.Plural(w.Count, "file"), w.date(by), came, w.date(from))
}

func (w *watcher) zone() *time.Location {
	if w.cfg.Site.Timezone == nil {
		return time.Local
	}
	return w.cfg.Site.Timezone
}

// date always has the day, since reminders repeat it later.
func (w *watcher) date(t time.Time) string { return t.In(w.zone()).Format("Mon 2 Jan 15:04 MST") }

func (w *watcher) warn(by, from time.Time, cause string) {
	w.state.Warned = by
	if w.condition(w.node.Address, kindExpect) == nil {
		w.alert(config.SeverityWarning, from, cause)
	}
}

// alert is news even if the condition is open, from the warning or from an earlier deadline.
func (w *watcher) alert(severity string, from time.Time, cause string) {
	n := record.Notice{At: w.now, Connector: w.node.Address, Kind: kindExpect, Failure: flow.Failure{Cause: cause}}
	i := w.touch(conditionKey(n.Connector, kindExpect), n, severity)
	i.Shortfall = cause
	if i.Total > 0 && i.Relapses == 0 {
		i.News.Urgent = true // the deadline has passed, however recent the warning
	}
	i.count(n)
	w.state.From = from
}
