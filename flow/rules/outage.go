package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// While a connector is down, one real try stands for the attempts of many steps. But a step's last
// attempt is never spent on old news: it takes a try that began after that attempt fell due.

// FailuresToDown is how many failures in a row to connect or log in make a connector down.
const FailuresToDown = 3

const (
	// outageOnset is how long before a connector counts as down its outage may have broken transfers.
	outageOnset = time.Minute
	// deadlineMargin is how long before its deadline a step gets the try that it is still owed.
	deadlineMargin = 2 * time.Second
)

// ProbeEvery is the longest time between two tries at a connector that is down. Logins are tried
// seldom, so as to lock no account.
func ProbeEvery(kind flow.Outage) time.Duration {
	if kind == flow.LoginOutage {
		return 15 * time.Minute
	}
	return 30 * time.Second
}

// loginGap is the least wait after the nth in a series of refused logins: 1s, 4s, 16s and so on, up to 15m.
func loginGap(n int) time.Duration {
	gap, longest := time.Second, ProbeEvery(flow.LoginOutage)
	for ; n > 1 && gap < longest; n-- {
		gap *= 4
	}
	return min(gap, longest)
}

// A Verdict is what the real tries at a connector that is down have shown.
type Verdict struct {
	DownSince time.Time
	// Failure, Started and Ended are those of the latest try.
	Failure        flow.Failure
	Started, Ended time.Time
	// Finals counts the tries that were made for some step's last attempt, and FinalEnded is the end of
	// the latest. They are spaced apart from the others, so that a file on its own throws on time.
	Finals     int
	FinalEnded time.Time
}

func (v *Verdict) isLogin() bool { return v.Failure.Outage == flow.LoginOutage }

// freshFor is how long a try stands for any number of a step's attempts. The longer an outage has
// lasted, the less a new try can tell.
func (v *Verdict) freshFor() time.Duration {
	down := v.Ended.Sub(v.DownSince)
	fresh := max(down/5, time.Second)
	if v.isLogin() {
		fresh = max(down, time.Minute)
	}
	return min(fresh, ProbeEvery(v.Failure.Outage))
}

// nextFinal returns when a last attempt may next have a try of its own, and when it may if a deadline presses.
func (v *Verdict) nextFinal() (usual, pressed time.Time) {
	if v.isLogin() {
		gap := loginGap(v.Finals)
		return v.FinalEnded.Add(gap), v.FinalEnded.Add(gap / 3)
	}
	return v.FinalEnded.Add(v.freshFor()), v.FinalEnded
}

// A Need is what a due step takes from a connector that is down.
type Need int

// The needs.
const (
	NeedsNothing  Need = iota // the step has been dealt with
	NeedsTry                  // a real try
	NeedsFinalTry             // a real try, for its last attempt
)

// StandIn deals with a due step at a connector that is down. The verdict becomes its attempt, or the
// step waits for a later try. Otherwise the step is unchanged, and needs a real one.
func (m Machine) StandIn(s *record.Step, v *Verdict) (Changes, Need) {
	if asksForTry(s, v) {
		return Changes{}, NeedsTry
	}
	after := *s
	note := "the connector is down: the try at " + v.Started.Format(time.RFC3339) + " stands for this one"
	changes := m.Failed(&after, NewAttemptID(), m.Now, v.Failure, note)

	age := m.Now.Sub(v.Ended)
	current := age < ProbeEvery(v.Failure.Outage)
	switch {
	case after.Tries == s.Tries && !after.State.Waiting(): // it ran out of time or resends before the attempt
	case current && !v.Started.Before(m.fellDue(s)):
	case !m.hasAttemptLeft(&after):
		return Changes{}, m.awaitFinalTry(s, v)
	case age < v.freshFor(), current && !hadAttemptSince(s, v.Started):
	default:
		return Changes{}, NeedsTry
	}
	*s = after
	return changes, NeedsNothing
}

// asksForTry says that the step was called forward, or retried by hand, since the verdict.
func asksForTry(s *record.Step, v *Verdict) bool {
	if !s.Cycle.Planned.IsZero() {
		return v.Started.Before(s.Due)
	}
	byHand := len(s.Events) > 0 && s.Events[len(s.Events)-1].Type == record.EventManualRetry
	return byHand && (v.Started.Before(s.Cycle.Started) || hadAttemptSince(s, v.Started))
}

// fellDue returns the time of the attempt that a due step is about to make.
func (m Machine) fellDue(s *record.Step) time.Time {
	if !s.Cycle.Planned.IsZero() && !m.extra(s) {
		return s.Cycle.Planned
	}
	return flow.Earliest(s.Due, s.Cycle.FellDue)
}

func hadAttemptSince(s *record.Step, t time.Time) bool {
	return len(s.Attempts) > 0 && !s.Attempts[len(s.Attempts)-1].Ended.Before(t)
}

// hasAttemptLeft says that the step's next attempt comes before its time runs out.
func (m Machine) hasAttemptLeft(s *record.Step) bool {
	end := flow.Earliest(m.DeadlineOf(s), s.Cycle.ExtendedUntil)
	return s.State.Waiting() && (end.IsZero() || s.Due.Before(end))
}

// awaitFinalTry puts a step's last attempt off until the partner may be tried again, unless that is now.
func (m Machine) awaitFinalTry(s *record.Step, v *Verdict) Need {
	at, pressed := v.nextFinal()
	if deadline := m.DeadlineOf(s); !deadline.IsZero() {
		at = flow.Earliest(at, deadline.Add(-deadlineMargin))
	}
	if at.Before(pressed) {
		at = pressed
	}
	gap := Wait{Began: v.FinalEnded, Ends: at}
	if gap.Over(m.Now) {
		return NeedsFinalTry
	}
	s.Cycle.FellDue = m.fellDue(s)
	s.Due, s.Cycle.Planned = at, time.Time{}
	if s.State != record.AwaitingAck {
		failure := v.Failure
		s.State, s.Failure = record.Retrying, &failure
	}
	wait := at.Sub(m.Now)
	m.log(s, record.Event{
		Type: record.EventDelaying, WaitSeconds: wait.Seconds(),
		Detail: "the connector is down: the last attempt waits " + flow.FormatDuration(wait) + " for a real try",
	})
	return NeedsNothing
}

// Hasten calls a step that waits out an outage forward for an extra try, which costs no attempt and
// moves no timetable.
func (m Machine) Hasten(s *record.Step) Changes {
	if s.State == record.Retrying && s.Failure != nil && s.Failure.Outage != flow.NoOutage {
		m.callForward(s)
	}
	return Changes{}
}

// HastenAfter is Hasten at the end of an outage. It also takes a step whose transfer broke off as the
// partner went down.
func (m Machine) HastenAfter(s *record.Step, downSince time.Time) Changes {
	if n := len(s.Attempts); s.State == record.Retrying && s.Failure != nil && s.Failure.Class == flow.Temporary && n > 0 {
		if ended := s.Attempts[n-1].Ended; ended.Sub(downSince).Abs() <= outageOnset {
			m.callForward(s)
		}
	}
	return m.Hasten(s)
}

func (m Machine) callForward(s *record.Step) {
	if s.Due.After(m.Now) {
		s.Cycle.Planned, s.Due = s.Due, m.Now
	}
}
