package console

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// stepsRead is the most steps in one state that go into a story, so that a job of a million costs no more.
const stepsRead = 1000

// issuesShown is the most causes that head a job's page. Each step has its own below.
const issuesShown = 20

// A jobHistory is the issues and the events of a whole job, whichever of its steps are in view.
type jobHistory struct {
	Issues []issue
	Events []eventView
	// Earlier counts the events that are left out.
	Earlier int
	// Folded says that events of one type at one connector share a row, and Partial that steps went unread.
	Folded, Partial bool
}

// An issue is the steps that fail for one cause at one connector.
type issue struct {
	record.Step
	tally
	pattern string
}

type eventView struct {
	record.Event
	tally
	Connector, Name, Tone string
	// Last is the time of the latest event in a folded row.
	Last time.Time
}

// A tally counts steps. AtLeast says that there may be more among those that went unread.
type tally struct {
	Count   int
	AtLeast bool
}

func (t tally) Steps() string {
	if t.AtLeast {
		return number(t.Count) + " or more steps"
	}
	return flow.Plural(t.Count, "step")
}

var eventTones = map[record.EventType]string{
	record.EventSendSuccess: "good", record.EventAckReceived: "good", record.EventConfirmed: "good",
	record.EventSendFailure: "warn", record.EventAckTimeout: "warn", record.EventAckRefused: "warn", record.EventInterrupted: "warn",
	record.EventAckIgnored: "warn", record.EventFailed: "bad", record.EventErrorPath: "bad",
}

func (c *console) jobHistory(ctx context.Context, j *jobView) (s jobHistory, err error) {
	steps, limit := j.Job.Steps, eventsShown
	if j.Single {
		limit = historyOfStep
	} else if len(steps) < j.Total {
		steps, err = c.sample(ctx, j.Job)
		if err != nil {
			return s, err
		}
	}
	if !j.Single {
		s.Folded, s.Partial = j.Total > pageLength, len(steps) < j.Total
		s.Events = []eventView{{Event: j.Arrival, Connector: j.Source, Name: j.Name}}
	}
	read := record.Counts{}
	for _, step := range steps {
		read.Add(step.State, 1)
	}
	for _, step := range steps {
		unread := s.Partial && read.Of(step.State) < j.Counts.Of(step.State)
		s.noteIssue(step, j.Name, unread)
		s.noteEvents(step, strings.TrimPrefix(string(step.Address()), j.Flow+"/"), unread)
	}
	slices.SortStableFunc(s.Events, func(a, b eventView) int { return a.At.Compare(b.At) })
	s.Events, s.Earlier = latest(s.Events, limit)
	return s, nil
}

// sample returns the first steps of a job, and of a bigger job also the first in each state but succeeded,
// which alone has no index.
func (c *console) sample(ctx context.Context, job record.Job) (steps []record.Step, err error) {
	seen, read := map[string]bool{}, record.Counts{}
	take := func(status record.StepState) {
		n := 0
		for step, failure := range c.Engine.Store().Steps(ctx, store.Filter{Job: job.ID, Status: string(status)}) {
			err = failure
			if err == nil && !seen[step.ID] {
				seen[step.ID], steps = true, append(steps, step)
				read.Add(step.State, 1)
			}
			n++
			if err != nil || n == stepsRead {
				return
			}
		}
	}
	take("")
	for _, state := range api.ByUrgency {
		if err == nil && state != record.Succeeded && read.Of(state) < min(job.Counts.Of(state), stepsRead) {
			take(state)
		}
	}
	return steps, err
}

func (s *jobHistory) noteIssue(step record.Step, file string, unread bool) {
	if step.Failure == nil || step.State != record.Failed && !step.State.Unfinished() {
		return
	}
	pattern := rules.PatternOf(&step, file)
	at := slices.IndexFunc(s.Issues, func(i issue) bool {
		return i.pattern == pattern && i.Address() == step.Address() && i.Failure.Class == step.Failure.Class && (i.State == record.Failed) == (step.State == record.Failed)
	})
	if at < 0 && len(s.Issues) == issuesShown {
		return
	}
	if at < 0 {
		at, s.Issues = len(s.Issues), append(s.Issues, issue{Step: step, pattern: pattern})
	}
	s.Issues[at].add(unread)
}

func (t *tally) add(unread bool) { t.Count, t.AtLeast = t.Count+1, t.AtLeast || unread }

func (s *jobHistory) noteEvents(step record.Step, connector string, unread bool) {
	for n, e := range step.Events {
		alike := func(other record.Event) bool { return other.Type == e.Type && other.By == e.By }
		at := -1
		if s.Folded {
			at = slices.IndexFunc(s.Events, func(row eventView) bool { return row.Connector == connector && alike(row.Event) })
		}
		if at < 0 {
			at, s.Events = len(s.Events), append(s.Events, eventView{Event: e, Connector: connector, Name: step.Name, Tone: eventTones[e.Type]})
		}
		row := &s.Events[at]
		if e.At.Before(row.At) {
			row.Event, row.Name = e, step.Name
		}
		if e.At.After(row.Last) {
			row.Last = e.At
		}
		if !s.Folded || !slices.ContainsFunc(step.Events[:n], alike) {
			row.add(unread)
		}
	}
}
