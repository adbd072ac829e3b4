package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// stuckAfter is how long a sink may fail before the other sinks are told.
const stuckAfter = 5 * time.Minute

// An Envelope is one alert on its way to one sink.
type Envelope struct {
	// Seq is its place in the outbox.
	Seq  int64  `json:"seq"`
	Sink string `json:"sink"`
	// To is a mail's recipients, and Progress what became of them.
	To       []string        `json:"to,omitempty"`
	Progress notify.Progress `json:"progress,omitzero"`
	Alert    Alert           `json:"alert"`
	Tries    int             `json:"tries"`
	// Sent is zero while it waits, and if it was dropped because no sink hears it any more.
	Sent    time.Time `json:"sent,omitzero"`
	Dropped bool      `json:"dropped,omitempty"`
	// Error is that of the latest try.
	Error string `json:"error,omitempty"`

	attached []notify.Attachment
}

// Outcome is "waiting", "sent", "partly_refused", "refused", "dropped", or "failed" for a test, which gets one try.
func (e Envelope) Outcome() string {
	refused := len(e.Progress.Refused) > 0
	switch {
	case e.Dropped:
		return "dropped"
	case refused && len(e.Progress.Delivered) > 0:
		return "partly_refused"
	case !e.Sent.IsZero() && refused:
		return "refused"
	case !e.Sent.IsZero():
		return "sent"
	case e.Alert.Kind == kindTest:
		return "failed"
	}
	return "waiting"
}

func decodeEnvelope(entry store.OutboxEntry) (e Envelope, err error) {
	if err := json.Unmarshal(entry.Body, &e); err != nil {
		return e, fmt.Errorf("alert %d in the outbox: %w", entry.Seq, err)
	}
	e.Seq, e.Sink = entry.Seq, entry.Sink
	return e, nil
}

func (s *settings) describe(err error) string {
	f := flow.AsFailure(err)
	if f.Hint != "" {
		f.Cause += ". " + f.Hint
	}
	return flow.Line(s.mask(f.Cause))
}

// deliver tries each waiting entry of a sink once, in order. One that is refused holds up no other,
// but for the later posts of its incident: a pager that hears of the end first would never close it.
func (s *Sink) deliver(ctx context.Context, settings *settings, w *worker, flushing bool) error {
	d := delivery{Sink: s, current: settings, worker: w, channel: settings.channel(w.name), unposted: map[string]bool{}}
	w.held = time.Time{}
	var batch []*pendingAlert
	for entry, err := range s.store.WaitingOutboxEntries(ctx, w.name) {
		if err != nil {
			return err
		}
		switch p := d.prepare(ctx, entry); {
		case p == nil, d.unposted[p.Alert.Incident]:
		case w.name != SinkMail || p.Alert.Teller != "" || s.opts.Send != nil || !w.flood.high(settings, s.now()):
			d.try(ctx, p)
		case !flushing && s.now().Before(w.flood.nextDigest(settings)):
			w.held = w.flood.nextDigest(settings)
			return d.failure
		default:
			batch = append(batch, p)
			if len(batch) == maxDigest {
				d.tryAsDigests(ctx, batch)
				batch, flushing = nil, true
			}
		}
		if d.outage {
			return d.failure
		}
	}
	d.tryAsDigests(ctx, batch)
	return d.failure
}

// A delivery is one pass of a worker over its sink's waiting entries.
type delivery struct {
	*Sink
	current *settings
	worker  *worker
	channel channel
	// failure is the latest, and outage says that further tries would fail alike.
	failure error
	outage  bool
	// unposted holds the incidents of which the webhook has refused an alert in this pass.
	unposted map[string]bool
}

// A pendingAlert is an outbox entry with its body decoded.
type pendingAlert struct {
	entry store.OutboxEntry
	Envelope
}

// prepare returns nil for an entry that needs no try.
func (d *delivery) prepare(ctx context.Context, entry store.OutboxEntry) *pendingAlert {
	if latest, ok := d.worker.unrecorded[entry.Seq]; ok {
		entry = latest
	}
	e, err := decodeEnvelope(entry)
	p := &pendingAlert{entry, e}
	switch {
	case err != nil:
		d.failure, entry.Error = err, err.Error()
		d.record(ctx, entry)
	case !entry.Ended.IsZero():
		d.record(ctx, entry)
	case !d.channel.hears(e.Alert):
		d.opts.Log.Warn("alert dropped: the flow file no longer sends it to this sink", "sink", e.Sink, "subject", e.Alert.Letter.Subject)
		p.Dropped = true
		entry.Ended, entry.Body = d.now(), encode(p.Envelope)
		d.record(ctx, entry)
	default:
		switch e.Sink {
		case SinkMail:
			p.To = d.current.recipients(e.Alert)
		case SinkReports:
			p.To = d.current.reportRecipients(e.Alert)
		}
		return p
	}
	return nil
}

// try sends the alerts as one, and records the outcome in each.
func (d *delivery) try(ctx context.Context, pending ...*pendingAlert) {
	e, tried := pending[0].Envelope, d.now()
	if len(pending) > 1 {
		e = d.current.digest(pending)
	}
	err := d.send(ctx, d.channel, &e)
	log := d.opts.Log.With("sink", e.Sink, "subject", e.Alert.Letter.Subject)
	if err == nil {
		log.Info("alert sent")
		for _, refusal := range e.Progress.Refused {
			log.Error("an alert's recipient was refused", "error", refusal.Cause)
		}
		d.worker.flood.add(d.now(), len(pending))
	} else {
		d.failure = err
		if e.Sink == SinkWebhook && e.Alert.Incident != "" {
			d.unposted[e.Alert.Incident] = true
		}
		d.outage = flow.AsFailure(err).Outage != flow.NoOutage || errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil
	}
	for _, p := range pending {
		p.Tries, p.Progress = p.Tries+1, e.Progress
		if err == nil {
			p.Sent, p.Error = d.now(), ""
		} else if ctx.Err() == nil { // being stopped says nothing about the sink
			p.Error = d.current.describe(err)
		}
		p.entry.Tried, p.entry.Ended, p.entry.Error, p.entry.Body = tried, p.Sent, p.Error, encode(p.Envelope)
		d.record(ctx, p.entry)
	}
}

func (d *delivery) record(ctx context.Context, entry store.OutboxEntry) {
	delete(d.worker.unrecorded, entry.Seq)
	if err := d.store.UpdateOutboxEntry(context.WithoutCancel(ctx), entry); err != nil {
		d.worker.unrecorded[entry.Seq], d.failure = entry, err
	}
}

func (s *Sink) send(ctx context.Context, c channel, e *Envelope) error {
	if s.opts.Send == nil {
		return c.send(ctx, e, s.now())
	}
	s.drill.Lock()
	defer s.drill.Unlock()
	return s.opts.Send(*e)
}

// stuckKind is the condition of a sink that keeps failing. Only the other sinks hear of it.
func stuckKind(sink string) string { return "outbox:" + sink }

// failsUntil returns the time of a sink's last failed try, or the end of the wait that it has asked for.
func failsUntil(q store.OutboxQueue, w *worker) time.Time {
	if w != nil {
		return later(q.Tried, w.asked.Ends)
	}
	return q.Tried
}

func (t *tracker) watchOutbox(ctx context.Context, workers map[string]*worker) error {
	queues, err := t.store.OutboxQueues(ctx)
	if err != nil {
		return err
	}
	for _, sink := range []string{SinkMail, SinkWebhook, SinkSystemLog, SinkReports} {
		kind := stuckKind(sink)
		i := slices.IndexFunc(queues, func(q store.OutboxQueue) bool { return q.Sink == sink })
		switch {
		case i < 0:
			t.clear("", kind, t.now, "")
		case t.condition("", kind) == nil && queues[i].Error != "" && failsUntil(queues[i], workers[sink]).Sub(queues[i].Oldest) >= stuckAfter:
			t.raise(record.Notice{At: t.now, Kind: kind, Failure: flow.Failure{Cause: queues[i].Error}}, config.SeverityWarning).Opened = queues[i].Oldest
		}
	}
	return nil
}
