package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// Incidents returns the open incidents, failures first, and then those resolved within recent, latest first.
func (s *Sink) Incidents(ctx context.Context, recent time.Duration) ([]Incident, error) {
	now := s.now()
	stored, err := loadIncidents(ctx, s.store, s.store.Names(), now.Add(-recent))
	if err != nil {
		return nil, err
	}
	tallies, err := s.store.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	silences, err := s.silences(ctx, s.store.Names())
	incidents := []Incident{}
	for _, i := range stored {
		if i.KeptOut {
			continue
		}
		if err := s.settings.Load().readStanding(ctx, s.store, i, tallies); err != nil {
			return nil, err
		}
		if i.Form == formFiles {
			i.Noun = i.noun()
		}
		if i.Form == formFiles && i.Open() {
			i.Selection = i.selection()
		}
		if silence := silences[i.Connector]; silence.Until.After(now) {
			i.Silence = &silence
		}
		i.adoptWording(s.settings.Load().cfg)
		i.Summary = i.summary()
		if i.Open() || i.Resolved.After(now.Add(-recent)) {
			incidents = append(incidents, i.Incident)
		}
	}
	slices.SortFunc(incidents, compare)
	return incidents, err
}

// A Silence holds back the alerts of a connector. They go out, summed up, when it ends.
type Silence struct {
	Connector flow.Address `json:"connector"`
	From      time.Time    `json:"from"`
	Until     time.Time    `json:"until"`
	By        string       `json:"by,omitempty"`
}

// maxSilence keeps a slip of the finger from silencing a connector for good.
const maxSilence = 31 * flow.Day

// ErrBadSilence marks a request for a silence that is the asker's mistake.
var ErrBadSilence = errors.New("cannot silence")

// Silence quiets a connector for d from now, in place of any silence in force. Zero ends that one.
func (s *Sink) Silence(ctx context.Context, connector flow.Address, d time.Duration, by string) (Silence, error) {
	if d < 0 || d > maxSilence {
		return Silence{}, fmt.Errorf("%w %s: the time must be from 0s to %s; to quiet it for good, set alerts: false on it", ErrBadSilence, connector, flow.FormatDuration(maxSilence))
	}
	incidents, err := s.Incidents(ctx, 0)
	if err != nil {
		return Silence{}, err
	}
	// A connector that is gone can still have parked steps.
	if connector == "" || s.settings.Load().cfg.Node(connector) == nil && !slices.ContainsFunc(incidents, func(i Incident) bool { return i.Connector == connector }) {
		return Silence{}, fmt.Errorf("%w %q: there is no such connector; name one as flow/connector", ErrBadSilence, connector)
	}
	silences, err := s.silences(ctx, s.store.Names())
	if err != nil {
		return Silence{}, err
	}
	now := s.now()
	silence := Silence{Connector: connector, From: now, Until: now.Add(d), By: display.Name(by)}
	if current := silences[connector]; current.Until.After(now) {
		silence.From = current.From
	}
	return silence, s.store.PutSilence(ctx, s.store.Names().ID(connector), encode(silence))
}

// Silences returns those in force, by connector.
func (s *Sink) Silences(ctx context.Context) ([]Silence, error) {
	all, err := s.silences(ctx, s.store.Names())
	silences, now := []Silence{}, s.now()
	for _, silence := range all {
		if silence.Until.After(now) {
			silences = append(silences, silence)
		}
	}
	slices.SortFunc(silences, func(a, b Silence) int { return strings.Compare(string(a.Connector), string(b.Connector)) })
	return silences, err
}

// silences includes those that have ended.
func (s *Sink) silences(ctx context.Context, names rules.Names) (map[flow.Address]Silence, error) {
	stored, err := s.store.Silences(ctx)
	silences := map[flow.Address]Silence{}
	for id, body := range stored {
		var silence Silence
		_ = json.Unmarshal(body, &silence) // a damaged one silences nothing
		silence.Connector = names.Address(id)
		silences[silence.Connector] = silence
	}
	return silences, err
}

// An Outbox sums up the alerts that have not reached their sink yet.
type Outbox struct {
	Pending int       `json:"pending"`
	Oldest  time.Time `json:"oldest,omitzero"`
	// LastError is the latest error of each sink that is failing, after the sink's name.
	LastError string `json:"last_error,omitempty"`
}

func (o Outbox) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s not sent yet: %s", flow.Plural(o.Pending, "alert"), strings.TrimSuffix(o.LastError, ".")), ": ")
}

// Outbox returns what `status` shows.
func (s *Sink) Outbox(ctx context.Context) (Outbox, error) {
	queues, err := s.store.OutboxQueues(ctx)
	var outbox Outbox
	var failures []string
	for _, q := range queues {
		outbox.Pending, outbox.Oldest = outbox.Pending+q.Count, flow.Earliest(outbox.Oldest, q.Oldest)
		if q.Error != "" {
			failures = append(failures, q.Sink+": "+q.Error)
		}
	}
	outbox.LastError = strings.Join(failures, "; ")
	return outbox, err
}

// Sent returns up to limit alerts, sent or waiting, newest first. The next page is the one before
// the last Seq; the first is before zero.
func (s *Sink) Sent(ctx context.Context, before int64, limit int) ([]Envelope, error) {
	entries, err := s.store.OutboxEntries(ctx, before, min(max(limit, 1), 1000))
	if err != nil {
		return nil, err
	}
	envelopes := make([]Envelope, len(entries))
	for i, entry := range entries {
		envelopes[i], err = decodeEnvelope(entry)
		if err != nil {
			return nil, err
		}
	}
	return envelopes, nil
}

// A Result is what became of a sample alert at one sink.
type Result struct {
	Sink string `json:"sink"`
	// Detail says who took it.
	Detail  string        `json:"detail,omitempty"`
	Failure *flow.Failure `json:"failure,omitempty"`
}

// Test sends a sample through each sink, to the recipients of every route, and pings the heartbeat.
// What became of it is kept with the other alerts, if there is a store. Without sinks it returns no results.
func (s *Sink) Test(ctx context.Context) []Result {
	settings := s.settings.Load()
	everybody := slices.Clone(settings.To)
	for _, route := range settings.Routes {
		everybody = append(everybody, route.To...)
	}
	channels := slices.DeleteFunc(slices.Clone(settings.channels), func(c channel) bool { return c.name == SinkMail && len(everybody) == 0 })
	if settings.Heartbeat != nil {
		channels = append(channels, channel{name: SinkHeartbeat, send: func(ctx context.Context, _ *Envelope, _ time.Time) error { return ping(ctx, settings.Heartbeat) }})
	}
	results, tried := s.broadcast(ctx, settings, channels, s.sample(settings), everybody)
	if s.store == nil {
		return results
	}
	var change store.AlertChange
	for _, e := range tried {
		change.OutboxEntries = append(change.OutboxEntries, store.OutboxEntry{Sink: e.Sink, Created: e.Alert.At, Ended: s.now(), Body: encode(e)})
	}
	if err := s.store.ChangeAlerts(ctx, change); err != nil {
		s.opts.Log.Warn("the test of the alerts is not on record", "error", err)
	}
	return results
}

// broadcast makes one try at each channel, past the outbox.
func (s *Sink) broadcast(ctx context.Context, settings *settings, channels []channel, a Alert, to []string) ([]Result, []Envelope) {
	results, tried := make([]Result, len(channels)), make([]Envelope, len(channels))
	var all sync.WaitGroup
	for i, c := range channels {
		all.Go(func() {
			e := Envelope{Sink: c.name, Alert: a, Tries: 1}
			if c.name == SinkMail {
				e.To = to
			}
			err := s.send(ctx, c, &e)
			if err == nil {
				e.Sent = s.now()
			} else {
				e.Error = settings.describe(err)
			}
			results[i], tried[i] = settings.result(e, err), e
		})
	}
	all.Wait()
	return results, tried
}

func (s *Sink) sample(settings *settings) Alert {
	id := uuid.NewString()
	return Alert{ID: id, Incident: id, At: s.now(), Severity: config.SeverityWarning, Kind: kindTest, Letter: notify.Letter{
		Tone:     notify.Warning,
		Subject:  "[WARNING] Waybill: this is only a test",
		Impact:   "This is a test of Waybill's alerts.",
		Standing: "Nothing is wrong. Somebody ran waybill alerts test, and real alerts will come the same way.",
		Link:     notify.Link(settings.cfg.Site, "/"),
		Footer:   signature(),
	}}
}

func (s *settings) result(e Envelope, err error) Result {
	r, p := Result{Sink: e.Sink, Failure: flow.AsFailure(err)}, e.Progress
	switch {
	case len(p.Delivered) > 0:
		r.Detail = fmt.Sprintf("the server took it for %s (%s)", strings.Join(p.Delivered, ", "), flow.Line(p.Reply))
	case err == nil && e.Sink == SinkSystemLog:
		r.Detail = "written"
	case err == nil:
		r.Detail = "accepted"
	}
	if err == nil && len(p.Refused) > 0 {
		r.Failure = notify.Refused(p.Refused)
	}
	if r.Failure != nil {
		r.Failure.Cause = s.mask(r.Failure.Cause)
	}
	return r
}
