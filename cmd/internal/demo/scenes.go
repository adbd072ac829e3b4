package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
)

// sceneTimeout is generous, for a machine that is busy.
const sceneTimeout = 30 * time.Second

// A scene is one file, what the partner does to it, and what must come of that.
type scene struct {
	title      string
	flow, file string
	prepare    func(*partners)

	status record.Status
	// events are the least number of each type, and mails the people who must be told.
	events map[record.EventType]int
	mails  []string
	// lands is the folder in which the file must end up.
	lands string
}

var scenes = []scene{{
	title: "A good day: a file is delivered",
	flow:  "invoices", file: "invoice-1001.xml",
	prepare: func(*partners) {},
	status:  record.StatusSucceeded, lands: "partners/acme/inbound",
}, {
	title: "The partner is busy: Waybill retries, and delivers on the third attempt",
	flow:  "orders", file: "order-2001.json",
	prepare: func(p *partners) { p.bolt.busy.Store(2) },
	status:  record.StatusSucceeded, lands: "partners/bolt",
	events: map[record.EventType]int{record.EventRetrying: 2, record.EventAckReceived: 1},
}, {
	title: "The partner takes a file but never acknowledges it: Waybill resends",
	flow:  "orders", file: "order-2002.json",
	prepare: func(p *partners) { p.bolt.forgetful.Store(1) },
	status:  record.StatusSucceeded, lands: "partners/bolt",
	events: map[record.EventType]int{record.EventResending: 1, record.EventAckReceived: 1},
}, {
	title: "An AS2 receipt (MDN) goes missing: Waybill resends under the same Message-ID",
	flow:  "shipments", file: "shipment-3001.edi",
	prepare: func(p *partners) { p.mdnLost.Store(true) },
	status:  record.StatusSucceeded, lands: "partners/cargo",
	events: map[record.EventType]int{record.EventResending: 1, record.EventAckReceived: 1},
}, {
	title: "The answer comes as a file: the payment waits until the bank's status file accepts it",
	flow:  "payments", file: "payment-4001.xml",
	prepare: func(*partners) {},
	status:  record.StatusSucceeded, lands: "partners/bank/in",
	events: map[record.EventType]int{record.EventWaiting: 1, record.EventAckReceived: 1},
}, {
	title: "The partner refuses every attempt: the file takes the red path, and people are told",
	flow:  "invoices", file: "invoice-1002.xml",
	prepare: func(p *partners) { p.acme.readOnly.Store(true) },
	status:  record.StatusFailed, lands: "failed",
	events: map[record.EventType]int{record.EventSendFailure: 3, record.EventErrorPath: 1},
	mails:  []string{"ops@example.com", "admin@example.com"},
}}

func (s scene) content() string { return "The demo's " + s.file + "\n" }

func (d *demo) play(ctx context.Context, s scene) error {
	d.watched = s.file
	s.prepare(d.partners)
	if err := os.WriteFile(filepath.Join(d.outbox(s.flow), s.file), []byte(s.content()), 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sceneTimeout)
	defer cancel()
	var missing error
	err := d.follow(ctx, func() bool {
		missing = d.missing(s)
		return missing == nil
	})
	if errors.Is(err, context.DeadlineExceeded) && missing != nil {
		return missing
	}
	return err
}

// missing returns the first thing that the scene promises and that has not been seen and told.
func (d *demo) missing(s scene) error {
	job := d.latest
	if job.Name != s.file {
		return fmt.Errorf("%s was not received", s.file)
	} else if job.Status != s.status {
		return fmt.Errorf("%s is %s, not %s", s.file, job.Status, s.status)
	}
	seen := map[record.EventType]int{}
	for _, e := range job.Events {
		seen[e.Type]++
	}
	for event, want := range s.events {
		if seen[event] < want {
			return fmt.Errorf("%s has %d of %d %s events", s.file, seen[event], want, event)
		}
	}
	for _, to := range s.mails {
		if !d.mailed[to] {
			return fmt.Errorf("%s got no mail", to)
		}
	}
	if got, err := os.ReadFile(filepath.Join(d.dir, s.lands, s.file)); err != nil || string(got) != s.content() {
		return fmt.Errorf("%s is not in %s as it was sent", s.file, s.lands)
	}
	return nil
}
