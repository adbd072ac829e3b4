package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

const (
	lookEvery = 40 * time.Millisecond
	// followedJobs is how many of the newest jobs are told of.
	followedJobs = 100
	// matcher is the connector of the example that reads answers.
	matcher = "status"
)

// A narrator merges the store's events and what the partners say into one timeline.
type narrator struct {
	out     io.Writer
	started time.Time
	store   *store.Store
	// told counts the events that are in the timeline, by step, and updated is each job's time as it was read.
	told    map[string]int
	updated map[string]time.Time
	// latest is the job of the file named watched, and mailed who got mail, as far as the timeline is printed.
	watched string
	latest  record.Job
	mailed  map[string]bool

	mu      sync.Mutex
	pending []line
}

type line struct {
	at        time.Time
	who, text string
	mail      *smtptest.Mail
	// job is set, and nothing printed, where a job's events so far end.
	job *record.Job
}

func newNarrator(out io.Writer) *narrator {
	return &narrator{out: out, started: time.Now(), told: map[string]int{}, updated: map[string]time.Time{}, mailed: map[string]bool{}}
}

func (n *narrator) printf(format string, args ...any) { fmt.Fprintf(n.out, format, args...) }

func (n *narrator) add(l line) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending = append(n.pending, l)
}

// say is how a partner tells what it has done.
func (n *narrator) say(who, format string, args ...any) {
	n.add(line{at: time.Now(), who: who, text: fmt.Sprintf(format, args...)})
}

func (n *narrator) hearMail(m smtptest.Mail) {
	n.add(line{at: time.Now(), who: "Mail", text: "to " + strings.Join(m.To, ", "), mail: &m})
}

// follow prints the timeline until done.
func (n *narrator) follow(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lookEvery):
		}
		// What happens during the look waits for the next, so that no effect is told before its cause.
		cutoff := time.Now()
		if err := n.look(ctx); err != nil {
			return err
		}
		n.print(cutoff)
	}
	return nil
}

func (n *narrator) look(ctx context.Context) error {
	jobs, err := n.store.Jobs(ctx, store.Filter{}, "", followedJobs)
	if err != nil {
		return err
	}
	for _, summary := range jobs {
		if summary.Updated.Equal(n.updated[summary.ID]) {
			continue
		}
		job, err := n.store.Job(ctx, summary.ID, store.StepPage{})
		if err != nil {
			return err
		}
		if n.updated[job.ID].IsZero() {
			n.add(line{at: job.Received, who: "Waybill", text: fmt.Sprintf("%s received at %s, and safe on disk", job.Name, flow.At(job.Flow, job.Source))})
		}
		n.updated[job.ID] = summary.Updated
		for _, step := range job.Steps {
			for i := n.told[step.ID]; i < len(step.Events); i++ {
				n.add(line{at: step.Events[i].At, who: "Waybill", text: describe(step, step.Events[i])})
			}
			n.told[step.ID] = len(step.Events)
		}
		n.add(line{at: time.Now(), job: &job})
	}
	return nil
}

func (n *narrator) print(cutoff time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	slices.SortStableFunc(n.pending, func(a, b line) int { return a.at.Compare(b.at) })
	for ; len(n.pending) > 0 && n.pending[0].at.Before(cutoff); n.pending = n.pending[1:] {
		l := n.pending[0]
		if l.job != nil {
			if l.job.Name == n.watched {
				n.latest = *l.job
			}
			continue
		}
		n.printf("  %5.1fs  %-7s  %s\n", l.at.Sub(n.started).Seconds(), l.who, flow.Line(l.text))
		if l.mail != nil {
			for text := range strings.Lines("Subject: " + l.mail.Subject + "\n\n" + strings.TrimSpace(l.mail.Text)) {
				n.printf("%s\n", strings.TrimRight("          | "+flow.Line(strings.TrimRight(text, "\n")), " "))
			}
			for _, to := range l.mail.To {
				n.mailed[to] = true
			}
		}
	}
}

func describe(s record.Step, e record.Event) string {
	attempt := 0
	for _, a := range s.Attempts {
		if a.Started.Before(e.At) {
			attempt = a.Number
		}
	}
	switch e.Type {
	case record.EventWaiting:
		return "waiting " + e.Detail
	case record.EventSendSuccess:
		if s.Connector == matcher {
			return fmt.Sprintf("%s is read: %s", s.Name, e.Detail)
		}
		if rules.KindOf(s.Via).FollowsThrow {
			return fmt.Sprintf("red path, %s: %s", s.Connector, e.Detail)
		} else if s.State == record.Succeeded && !slices.ContainsFunc(s.Events, func(e record.Event) bool { return e.Type == record.EventAckReceived }) {
			return fmt.Sprintf("attempt %d succeeded: %s is delivered (%s)", attempt, s.Name, e.Detail)
		}
		return fmt.Sprintf("attempt %d succeeded; waiting for the ack", attempt)
	case record.EventSendFailure:
		return fmt.Sprintf("attempt %d failed: %s", attempt, e.Detail)
	case record.EventRetrying:
		return "retrying in " + flow.FormatDuration(time.Duration(e.WaitSeconds*float64(time.Second)))
	case record.EventAckTimeout:
		return "no ack came in time"
	case record.EventResending:
		return "resending " + s.Name
	case record.EventAckReceived:
		if s.Wait != nil {
			return fmt.Sprintf("answer received for %s: %s", s.Name, e.Detail)
		}
		return fmt.Sprintf("ack received: %s is delivered", s.Name)
	case record.EventFailed:
		return fmt.Sprintf("attempts exhausted: %s has failed, and is kept", s.Name)
	case record.EventErrorPath:
		return "taking the red path " + e.Detail
	case record.EventManualRetry:
		return fmt.Sprintf("%s retries %s by hand", e.By, s.Name)
	}
	return strings.TrimSpace(fmt.Sprintf("%s at %s: %s %s", s.Name, s.Connector, e.Type, e.Detail))
}
