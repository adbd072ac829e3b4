package drill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// A notification is a mail, or an alert at one of the sinks.
type notification struct {
	notify.Letter
	at time.Time
	// from is the notify connector, or the one that the alert is about.
	from   flow.Address
	to     []string
	isMail bool
	// alert is the ID of an alert, and sink the way that it took.
	alert, sink string
}

func (l notification) String() string {
	switch {
	case l.alert == "":
		return fmt.Sprintf("mail to %s: %s", strings.Join(l.to, ", "), l.Subject)
	case l.isMail:
		return fmt.Sprintf("alert to %s: %s", strings.Join(l.to, ", "), l.Subject)
	}
	return fmt.Sprintf("alert to the %s: %s", strings.ReplaceAll(l.sink, "_", " "), l.Subject)
}

func (r *run) alert(e alerts.Envelope) error {
	if e.Alert.Kind == record.ConditionDisk {
		return nil // it is about the machine that runs the drill
	}
	n := notification{
		Letter: e.Alert.Letter, from: e.Alert.Connector, to: notify.Mail{To: e.To}.Recipients(),
		isMail: e.Sink == alerts.SinkMail, alert: e.Alert.ID, sink: e.Sink,
	}
	if e.Alert.Teller != "" { // it follows a red path's mail, and is none of the global sink's
		n.alert = ""
	}
	return r.post(n)
}

// post puts a notification on record, unless the mail server is scripted to refuse it.
func (r *run) post(l notification) error {
	if err := r.partner(mailServer).Probe(context.Background()); err != nil && l.isMail {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l.at = r.now()
	r.notifications = append(r.notifications, l)
	return nil
}

// An Entry is a line of a drill's timeline.
type Entry struct {
	At        time.Time    `json:"at"`
	After     float64      `json:"after_seconds"`
	Connector flow.Address `json:"connector,omitempty"`
	Name      string       `json:"name,omitempty"`
	// Event is "" for what is no event of a step.
	Event record.EventType `json:"event,omitempty"`
	Text  string           `json:"text,omitempty"`
}

func (r *run) entry(at time.Time, connector flow.Address, text string) Entry {
	return Entry{At: at.In(r.start.Location()), After: at.Sub(r.start).Seconds(), Connector: connector, Text: text}
}

func (r *run) note(at time.Time, connector flow.Address, text string) {
	r.notes = append(r.notes, r.entry(at, connector, text))
}

// timeline has, within one moment, the partners' changes, the operator, the steps and then the mail.
func (r *run) timeline(ctx context.Context) ([]Entry, error) {
	entries := []Entry{}
	for _, address := range slices.Sorted(maps.Keys(r.Partners)) {
		for _, s := range r.Partners[address] {
			from, until := s.span(r.start)
			entries = append(entries, r.entry(from, address, "from now on "+s.String()))
			if !until.IsZero() && !until.After(r.now()) {
				entries = append(entries, r.entry(until, address, "no longer "+s.String()))
			}
		}
	}
	entries = append(entries, r.notes...)

	jobs, err := r.jobs(ctx)
	if err != nil {
		return entries, err
	}
	for _, job := range jobs {
		e := r.entry(job.Received, flow.At(job.Flow, job.Source), "")
		e.Name, e.Event = job.Name, record.EventReceived
		entries = append(entries, e)
	}
	steps, err := r.steps(ctx, "")
	for _, step := range steps {
		for _, event := range step.Events {
			if event.Type != record.EventReceived {
				e := r.entry(event.At, step.Address(), event.Detail)
				e.Name, e.Event = step.Name, event.Type
				entries = append(entries, e)
			}
		}
	}
	for _, l := range r.sent() {
		entries = append(entries, r.entry(l.at, l.from, l.String()))
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	return entries, err
}

func (r *run) sent() []notification {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notifications)
}

// jobs returns all, oldest first.
func (r *run) jobs(ctx context.Context) ([]record.Job, error) {
	jobs, err := r.store.Jobs(ctx, store.Filter{}, "", math.MaxInt32)
	slices.Reverse(jobs)
	return jobs, err
}

// steps returns those of a connector, or for "" all, in the order in which they came to be.
func (r *run) steps(ctx context.Context, connector flow.Address) (steps []record.Step, err error) {
	for step, err := range r.store.Steps(ctx, store.Filter{Connector: string(connector)}) {
		if err == nil && step.Tries > len(step.Attempts) {
			step, err = r.store.Step(ctx, step.ID) // with its older attempts
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	slices.SortFunc(steps, func(a, b record.Step) int { return cmp.Compare(a.ID, b.ID) })
	return steps, nil
}

func (s script) String() string {
	var parts []string
	add := func(given bool, format string, value any) {
		if given {
			parts = append(parts, fmt.Sprintf(format, value))
		}
	}
	add(s.Fails != "", "fails: %s", s.Fails)
	add(s.Ack != "", "ack: %s", s.Ack)
	add(s.AckAfter > 0, "ack_after: %s", flow.FormatDuration(s.AckAfter))
	add(s.Output != nil, "%s", "output")
	add(s.Attempts > 0, "attempts: %d", s.Attempts)
	add(s.Name != "", "name: %s", s.Name)
	return "{" + strings.Join(parts, ", ") + "}"
}
