package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A wait is a step at a flow.Waiter. Its one attempt finds its keys, and it is then only a row until an
// answer (answer.go) or a silence decides it.

const (
	maxWaitKeys      = 1000
	maxWaitKeyLength = 1024
)

const hintUnanswered = "Ask the partner what became of it. A late answer still counts."

// Waits says that the connector is a flow.Waiter.
func (r *Rule) Waits() bool { return r.Wait.Within > 0 }

// StatesThatCanBeLate are those in which a step trips warn_after. A wait has a time of its own.
func (r *Rule) StatesThatCanBeLate() []record.StepState {
	states := []record.StepState{record.Queued, record.Sending, record.Retrying}
	if r.Waits() {
		return states
	}
	return append(states, record.AwaitingAck)
}

// CheckWaitKeys returns why no step can wait under these keys, or nil.
func CheckWaitKeys(keys flow.WaitKeys) error {
	all := slices.Concat(keys.Parts, keys.Whole)
	switch {
	case len(keys.Parts) == 0 || slices.Contains(all, ""):
		return flow.Fail(flow.Rejected, "the key is empty").WithHint("Mend the key.").ThenRetry()
	case len(all) > maxWaitKeys:
		return flow.Fail(flow.Rejected, "the file has more than %s", flow.Plural(maxWaitKeys, "key")).WithHint("Send smaller files.")
	case slices.ContainsFunc(all, func(key string) bool { return len(key) > maxWaitKeyLength }):
		return flow.Fail(flow.Rejected, "the key is longer than %s", flow.Plural(maxWaitKeyLength, "byte")).WithHint("Mend the key.").ThenRetry()
	}
	return nil
}

// KeyInUse returns why a step cannot wait under a key that holder was the last to take, or nil. An answer
// could not tell the two apart. Nor does a step take back a key that it has lost, since the later file may yet be refused.
func KeyInUse(key string, s, holder *record.Step) *flow.Failure {
	switch {
	case holder.ID == s.ID:
		return nil
	case s.Wait != nil && slices.ContainsFunc(s.Wait.Keys, func(had record.WaitKey) bool { return had.Key == key }):
		return flow.Fail(flow.Rejected, "answers to %q are now for a later file, %s (job %s)", key, flow.Line(holder.Name), holder.Job).
			WithHint("If that file has replaced this one, cancel the step.")
	case holder.State.Unfinished():
		return flow.Fail(flow.Rejected, "the key %q is in use: %s (job %s) still waits for its answer", key, flow.Line(holder.Name), holder.Job).
			WithHint("An answer cannot tell the two apart. Ask the partner whether it has the same file twice.")
	}
	return nil
}

// UnsentEdit is why an edit does not wait that a person has confirmed in place of sending it. earlier is the original's wait.
func UnsentEdit(earlier *record.Step) *flow.Failure {
	return flow.Fail(flow.Rejected, "the edit was not sent, so no answer will come for it; the partner has the version of job %s", earlier.Job).
		WithHint("Cancel this step. What the partner has said of that version stands.")
}

// beginWait follows the attempt that has found a step's keys. The verdicts of an earlier cycle stand.
func (m Machine) beginWait(s *record.Step, keys flow.WaitKeys) Changes {
	m.record(s, record.OutcomeSucceeded, nil)
	if s.Cycle.Ending != "" {
		return m.end(s, s.Cycle.Ending)
	}
	if s.Wait == nil {
		s.Wait = new(record.Wait)
	}
	s.Wait.HasThrown = s.Wait.HasThrown || s.Failure != nil && s.Failure.Held
	verdicts := map[string]flow.Verdict{}
	for _, earlier := range s.Wait.Keys {
		verdicts[earlier.Key] = earlier.Verdict
	}
	s.Wait.Keys = nil
	for n, part := range keys.Parts {
		key := record.WaitKey{Key: part, Verdict: verdicts[part]}
		if n < len(keys.Documents) {
			key.Documents = keys.Documents[n]
		}
		if n < len(keys.Numbers) {
			key.Numbers = keys.Numbers[n]
		}
		s.Wait.Keys = append(s.Wait.Keys, key)
	}
	for _, whole := range keys.Whole {
		s.Wait.Keys = append(s.Wait.Keys, record.WaitKey{Key: whole, Whole: true})
	}
	keepReceipt(s, flow.Receipt{Ref: keys.Parts[0]})
	m.log(s, record.Event{Type: record.EventWaiting, Detail: fmt.Sprintf("for an answer to %s, within %s", openKeys(s.Wait), flow.FormatDuration(m.Wait.Within))})
	s.State, s.Due, s.Failure, s.Cycle.Planned = record.AwaitingAck, m.Now.Add(m.Wait.Within), nil, time.Time{}
	return Changes{}
}

// openKeys names the parts that have yet to be accepted.
func openKeys(w *record.Wait) string {
	var open []string
	for _, key := range w.Keys {
		if !key.Whole && key.Verdict != flow.AnswerAccepts {
			open = append(open, key.Key)
		}
	}
	switch len(open) {
	case 0:
		return "the file"
	case 1:
		return fmt.Sprintf("%q", open[0])
	}
	return fmt.Sprintf("%q and %s", open[0], flow.Plural(len(open)-1, "more key"))
}

// followsUp says that a step is yet to learn or to tell what became of a delivered file. A newer version
// does not take its place, since the partner has the older one all the same.
func (m Machine) followsUp(s *record.Step) bool {
	return (m.Waits() || m.Matches) && s.State.Unfinished() && s.Error == nil
}

// Silence deals with a wait whose time is up. sender is the last delivery on its path, or nil; only
// SilenceResends needs it. If resend is true, the caller must apply SendAgain to that step.
func (m Machine) Silence(s, sender *record.Step) (_ Changes, resend bool) {
	if until := m.waitsUntil(s, sender); until.After(m.Now) {
		s.Due = until
		return Changes{}, false
	}
	within := flow.FormatDuration(m.Wait.Within)
	m.log(s, record.Event{Type: record.EventAckTimeout, Detail: "no answer within " + within})
	// Silence lifts no refusal, and says nothing of one that came while the step did not wait.
	if m.Wait.OnSilence == flow.SilenceSucceeds && !s.Wait.HasThrown {
		keepReceipt(s, flow.Receipt{Summary: "no refusal came within " + within})
		return m.succeed(s), false
	}
	if !m.resendsNow(s, sender) {
		f := m.unanswered(s.Wait)
		if sender != nil && sender.ID == s.Wait.Resender && sender.State != record.Succeeded {
			f.Cause += ", of which the last has not succeeded"
		}
		return m.throw(s, f), false
	}
	if s.Cycle.NewerItemIn != "" {
		f := m.unanswered(s.Wait)
		f.Cause += ", and it was not sent again because " + newerItem(s)
		return m.throw(s, f), false
	}
	s.Wait.Resends++
	s.Wait.Resender = sender.ID
	s.Due = m.Now.Add(m.Wait.Within)
	m.log(s, record.Event{Type: record.EventResending, Detail: fmt.Sprintf("send %d", s.Wait.Resends+1)})
	return Changes{}, true
}

// waitsUntil returns when the partner will have had its whole time for the latest copy, or zero.
// That time is the present `within`, which a reload may have made longer.
func (m Machine) waitsUntil(s, sender *record.Step) time.Time {
	switch {
	case sender == nil || sender.ID != s.Wait.Resender: // there has been no resend
		return m.withinAfter(s)
	case sender.State.Unfinished():
		return m.Now.Add(m.Wait.Within)
	case sender.State == record.Succeeded:
		return m.withinAfter(sender)
	}
	return time.Time{}
}

// withinAfter returns when `within` has passed since a step's last attempt, or zero if it has made none.
func (m Machine) withinAfter(s *record.Step) time.Time {
	if len(s.Attempts) == 0 {
		return time.Time{}
	}
	return s.Attempts[len(s.Attempts)-1].Ended.Add(m.Wait.Within)
}

// resendsNow is false once any answer has shown that the partner has the file, and once the wait has thrown:
// a person who retries it asks only to wait again.
func (m Machine) resendsNow(s, sender *record.Step) bool {
	w := s.Wait
	sendsLeft := m.Resend.MaxAttempts <= 0 || w.Resends+1 < m.Resend.MaxAttempts
	return m.Wait.OnSilence == flow.SilenceResends && sendsLeft && len(w.Answers) == 0 && !w.HasThrown &&
		sender != nil && sender.State == record.Succeeded
}

func (m Machine) unanswered(w *record.Wait) flow.Failure {
	answer := "answer"
	if refusalStands(w) {
		answer = "new answer"
	}
	cause := fmt.Sprintf("no %s to %s came within %s", answer, openKeys(w), flow.FormatDuration(m.Wait.Within))
	if w.Resends > 0 {
		cause += ", after " + flow.Plural(w.Resends+1, "send")
	}
	if n := len(w.Answers); n > 0 && w.Answers[n-1].Verdict == flow.AnswerPends {
		cause = fmt.Sprintf("no final answer to %s came within %s; the last was %s", openKeys(w), flow.FormatDuration(m.Wait.Within), describeAnswer(w.Answers[n-1]))
	}
	return flow.Failure{
		Class: flow.Unacknowledged, Wait: flow.WaitUnanswered, Cause: cause,
		Hint: hintUnanswered,
	}
}

// waitFailure fits any failure to a wait. The partner may have acted on the file, so only a person goes on from here.
func waitFailure(s *record.Step, f flow.Failure) flow.Failure {
	f.Held, f.Next.OnlyWaits = true, true
	switch {
	case f.Wait == flow.WaitRefused || f.Unknown:
	case refusalStands(s.Wait):
		f.Class, f.Wait, f.Cause = flow.Rejected, flow.WaitRefused, refusalCause(lastRefusal(s.Wait))+"; "+f.Cause
		if f.Hint == hintUnanswered {
			f.Hint = hintRefused
		}
	case f.Wait != "":
	case s.Wait == nil || f.Class != flow.Expired:
		f.Wait = flow.WaitNotBegun
	default:
		f.Wait, f.Hint = flow.WaitUnanswered, hintUnanswered
	}
	if s.Wait != nil {
		s.Wait.HasThrown = true
	}
	return f
}

// SendAgain has a step that has delivered send again, under its operation ID, for a wait that has met silence.
func (m Machine) SendAgain(s *record.Step) Changes {
	s.PassedOn, s.Checkpoint = true, nil
	s.Cycle = record.Cycle{Started: m.Now, Forced: s.Cycle.Forced, Unknown: true}
	s.State, s.Due = record.Queued, m.Now
	m.log(s, record.Event{Type: record.EventResending, Attempt: s.Tries + 1, Detail: "no answer has come"})
	return Changes{}
}

// CallsOffResend says that the step is a wait that has had an answer or has ended, so that a copy which is yet to go
// must stay. After a silence that copy has failed or gone, and its own failure stands.
func CallsOffResend(s *record.Step) bool {
	silent := s.State == record.Failed && s.Failure.Wait == flow.WaitUnanswered
	return s.Wait != nil && s.Wait.Resender != "" && (len(s.Wait.Answers) > 0 || !s.State.Unfinished() && !silent)
}

// CallOff returns a step that was to send again to the success of its first send.
func (m Machine) CallOff(s *record.Step) Changes {
	if s.State == record.Succeeded || s.State == record.Superseded {
		return Changes{}
	}
	m.log(s, record.Event{Type: record.EventCanceled, Detail: "the wait needs no further copy, so it is not sent again"})
	if s.State == record.Sending {
		return m.endOrMark(s, record.Succeeded)
	}
	return m.succeed(s)
}

// canConfirmWait lets a filter or a job's ID take only what the partner has not refused.
func canConfirmWait(s *record.Step, o Order) error {
	switch {
	case o.Selected == ByStep:
		return nil
	case s.State == record.Canceled:
		return errors.New("a canceled step is confirmed only by its own ID")
	case s.State == record.Failed && s.Failure.Wait == flow.WaitRefused:
		return errors.New("the partner has refused it; if it has been accepted since, confirm the step by its own ID")
	}
	return nil
}
