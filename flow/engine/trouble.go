package engine

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// maxPendingReports bounds what a flood of refused messages can hold in memory. The log has them all.
const maxPendingReports = 10_000

// troubles takes what belongs to no job to the application log and, through the store, to the sink.
type troubles struct {
	engine *Engine
	task   *task

	mu sync.Mutex
	// open holds the open conditions, and for each whether the sink was told.
	open    map[condition]bool
	pending []flow.Notice
}

type condition struct {
	connector flow.Address
	kind      string
}

func newTroubles(e *Engine) *troubles {
	t := &troubles{engine: e, open: map[condition]bool{}}
	t.task = e.tasks.task(t.flush)
	return t
}

func (t *troubles) load(ctx context.Context) error {
	open, err := t.engine.store.Conditions(ctx)
	for _, n := range open {
		t.open[condition{n.Connector, n.Kind}] = true
	}
	return err
}

func (t *troubles) flush(ctx context.Context) time.Time {
	t.mu.Lock()
	notices := t.pending
	t.pending = nil
	t.mu.Unlock()
	if err := t.engine.store.Notify(ctx, notices...); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.pending = append(notices, t.pending...)
		return t.engine.now().Add(storeRetry)
	}
	return time.Time{}
}

// post queues a notice, unless its connector is kept out of the sink.
func (t *troubles) post(n flow.Notice, alerts bool) {
	if alerts && (n.Type != flow.NoticeReported || len(t.pending) < maxPendingReports) {
		t.pending = append(t.pending, n)
		t.task.soon()
	}
}

func (t *troubles) alerts(connector flow.Address) bool {
	if l := t.engine.knownLane(connector); l != nil {
		if b := l.binding(); b != nil {
			return b.Rule.Alerts
		}
	}
	return true
}

func (t *troubles) raise(n flow.Notice) {
	alerts := t.alerts(n.Connector)
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, open := t.open[condition{n.Connector, n.Kind}]; open {
		return
	}
	n.Type, n.Failure = flow.NoticeRaised, *t.engine.clean(&n.Failure)
	t.open[condition{n.Connector, n.Kind}] = alerts
	t.engine.log.Warn("trouble", "connector", n.Connector, "kind", n.Kind, "cause", n.Failure.Cause, "hint", n.Failure.Hint)
	t.post(n, alerts)
}

// clear ends the open conditions that match.
func (t *troubles) clear(match func(condition) bool) {
	t.mu.Lock()
	var open []condition
	for c := range t.open {
		open = append(open, c)
	}
	t.mu.Unlock()
	for _, c := range open {
		if match(c) {
			t.of(c.connector).Clear(c.kind)
		}
	}
}

func (t *troubles) of(connector flow.Address) flow.Trouble { return trouble{t, connector} }

// trouble is flow.Trouble for one connector, or for the whole engine.
type trouble struct {
	*troubles
	connector flow.Address
}

func (t trouble) Raise(kind string, f *flow.Failure) {
	t.raise(flow.Notice{Connector: t.connector, Kind: kind, Failure: *f})
}

func (t trouble) Clear(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if told, open := t.open[condition{t.connector, kind}]; open {
		delete(t.open, condition{t.connector, kind})
		t.engine.log.Info("trouble ended", "connector", t.connector, "kind", kind)
		t.post(flow.Notice{Type: flow.NoticeCleared, Connector: t.connector, Kind: kind}, told)
	}
}

func (t trouble) Report(kind, name string, f *flow.Failure) {
	alerts, f := t.alerts(t.connector), t.engine.clean(f)
	name = t.engine.cleanText(name)
	t.engine.log.Warn("trouble", "connector", t.connector, "kind", kind, "name", name, "cause", f.Cause, "hint", f.Hint)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.post(flow.Notice{Type: flow.NoticeReported, Connector: t.connector, Kind: kind, Name: name, Failure: *f}, alerts)
}
