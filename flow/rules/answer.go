package rules

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// keptAnswers is how many answers a wait links to. Its events tell of all.
const keptAnswers = 100

const hintRefused = "The partner may have acted on part of it, so read its answer before you send anything again."

// AnswerLead is for how long after its arrival an answer gives way to sends that it may have overtaken.
const AnswerLead = 10 * time.Second

// NoWaitFor is the failure of an answer whose key no step has. The answer may be early, so it is retried.
func NoWaitFor(key string, at flow.Address) *flow.Failure {
	return flow.Fail(flow.Temporary, "no file at %s has waited for an answer to %q", at, key).
		WithHint("If the file is still on its way, retry once it is delivered. If it was not sent from here, or is past retention.payloads, cancel the answer.")
}

// MayBeAnswered says that a partner may have the file of a step that has yet to wait for its answer.
func MayBeAnswered(s *record.Step) bool {
	return s.Wait == nil && s.Error == nil && (s.AfterDelivery || MayHaveArrived(s))
}

// MayBeForLater is the failure of an answer whose key a later file may take, once that comes to wait.
func MayBeForLater(key string, later *record.Step) *flow.Failure {
	f := flow.Fail(flow.Temporary, "the answer to %q may be for a later file, %s (job %s), which is still at %s", key, flow.Line(later.Name), later.Job, later.Address()).
		WithHint("Have that file go on, or cancel it.").ThenRetry()
	f.AnswerKey = key
	return f
}

// Answer applies an answer to the wait that has its key. evidence is the answer's payload, or nil.
//
// Answers come in any order, so a refusal wins over an acceptance that came before it and over one that comes after.
func (m Machine) Answer(s *record.Step, a record.LinkedAnswer, evidence []byte) Changes {
	a.At = m.Now
	a.Answer = refuseIfIncomplete(s.Wait, a.Answer)
	repeat := slices.ContainsFunc(s.Wait.Answers, func(earlier record.LinkedAnswer) bool {
		return earlier.Answer == a.Answer && bytes.Equal(earlier.SHA256, a.SHA256)
	})
	event := record.Event{Type: record.EventAckReceived, Detail: describeAnswer(a)}
	if a.Verdict == flow.AnswerRefuses {
		event.Type = record.EventAckRefused
	}
	if repeat {
		event.Detail = "repeated: " + event.Detail
	}
	m.log(s, event)
	keepAnswer(s.Wait, a)

	switch {
	case a.Verdict == flow.AnswerAccepts && repeat && refusalStands(s.Wait):
	case a.Verdict == flow.AnswerRefuses && isNewRefusal(s, a, repeat):
		return m.refuse(s, a, evidence)
	case a.Verdict == flow.AnswerAccepts && s.State != record.Succeeded && !stillRefused(s):
		return m.accept(s, a, evidence)
	}
	return Changes{}
}

// AnswerContradicts is Contradiction for an answer to a wait. It gives the report for the global sink, if one is due.
func (m Machine) AnswerContradicts(s *record.Step, a flow.Answer) (report record.Notice, due bool) {
	f := Contradiction(s, nil)
	if f == nil || !m.Alerts || refuseIfIncomplete(s.Wait, a).Verdict != flow.AnswerAccepts || stillRefused(s) {
		return report, false
	}
	return record.Notice{Type: record.NoticeReported, Connector: s.ConnectorID, Kind: record.ReportLateAck, Name: s.Name, Failure: *f}, true
}

// refuseIfIncomplete makes a refusal of an answer that accepts other documents than were sent under its key, or fewer or more.
func refuseIfIncomplete(w *record.Wait, a flow.Answer) flow.Answer {
	if a.Verdict != flow.AnswerAccepts {
		return a
	}
	for _, key := range w.Keys {
		if key.Key != a.Key {
			continue
		}
		switch stranger := key.Numbers.Stranger(a.Numbers); {
		case stranger != "":
			a.Verdict = flow.AnswerRefuses
			a.Reason = fmt.Sprintf("it names the document %s, which was not sent in %s", stranger, key.Key)
		case a.Documents > 0 && a.Documents < key.Documents:
			a.Verdict = flow.AnswerRefuses
			a.Reason = fmt.Sprintf("it accepts only %d of the %d documents that were sent as %s", a.Documents, key.Documents, key.Key)
		case key.Documents > 0 && a.Documents > key.Documents:
			a.Verdict = flow.AnswerRefuses
			a.Reason = fmt.Sprintf("it speaks of %d documents, and %s has %d", a.Documents, key.Key, key.Documents)
		}
	}
	return a
}

func keepAnswer(w *record.Wait, a record.LinkedAnswer) {
	if len(w.Answers) == keptAnswers {
		w.Answers = slices.Delete(w.Answers, 0, 1)
	}
	w.Answers = append(w.Answers, a)
}

// isNewRefusal is false for one that a person has been told of, unless they have had the step wait again.
func isNewRefusal(s *record.Step, a record.LinkedAnswer, repeat bool) bool {
	switch {
	case s.State == record.Superseded:
		return false
	case s.State.Unfinished():
		return true
	case s.State == record.Failed && s.Failure.Cause == refusalCause(a):
		return false
	}
	return !repeat
}

// stillRefused says that the step has ended with a refusal, which only a person lifts.
func stillRefused(s *record.Step) bool {
	return !s.State.Unfinished() && s.Failure != nil && s.Failure.Wait == flow.WaitRefused
}

// refusalStands says that a part has been refused, and not accepted since. A retry alone does not change that.
func refusalStands(w *record.Wait) bool {
	return w != nil && slices.ContainsFunc(w.Keys, func(key record.WaitKey) bool { return !key.Whole && key.Verdict == flow.AnswerRefuses })
}

func lastRefusal(w *record.Wait) record.LinkedAnswer {
	for _, a := range slices.Backward(w.Answers) {
		if a.Verdict == flow.AnswerRefuses {
			return a
		}
	}
	return record.LinkedAnswer{}
}

func (m Machine) refuse(s *record.Step, a record.LinkedAnswer, evidence []byte) Changes {
	whole := isWhole(s.Wait, a.Key)
	for i := range s.Wait.Keys {
		key := &s.Wait.Keys[i]
		if key.Key == a.Key || whole {
			key.Verdict = flow.AnswerRefuses
		}
	}
	m.decidedBy(s, a, evidence)
	// The refusal is an outcome of the job, even if the blue path has gone on since an acceptance.
	s.PassedOn, s.HandedOn = s.PassedOn || s.HandedOn, false
	return m.throw(s, flow.Failure{Class: flow.Rejected, Wait: flow.WaitRefused, Cause: refusalCause(a), Hint: hintRefused})
}

// RefusedSince is why a message is held on the blue path of a wait whose acceptance has been taken back.
func RefusedSince(wait *record.Step) flow.Failure {
	f := flow.Fail(flow.Denied, "the partner has refused %s (job %s) since its acceptance brought it here", flow.Line(wait.Name), wait.Job).MayRepeat().
		WithHint("If it is to go on all the same, retry this step by its own ID. Otherwise cancel it.")
	f.Next.OneByOne = true
	return *f
}

func refusalCause(a record.LinkedAnswer) string {
	if a.Reason == "" {
		return "the partner refused it, and gave no reason"
	}
	return "the partner refused it: " + a.Reason
}

func (m Machine) accept(s *record.Step, a record.LinkedAnswer, evidence []byte) Changes {
	whole, open := isWhole(s.Wait, a.Key), false
	for i := range s.Wait.Keys {
		key := &s.Wait.Keys[i]
		if key.Key == a.Key || whole {
			key.Verdict = flow.AnswerAccepts
		}
		open = open || !key.Whole && key.Verdict != flow.AnswerAccepts
	}
	if open {
		return Changes{}
	}
	m.decidedBy(s, a, evidence)
	if notes := otherNotes(s.Wait, a); notes != "" {
		s.Receipt.Summary += "; " + notes
	}
	return m.succeed(s)
}

func isWhole(w *record.Wait, name string) bool {
	return slices.ContainsFunc(w.Keys, func(key record.WaitKey) bool { return key.Whole && key.Key == name })
}

// otherNotes returns the first few notes with which other parts were accepted.
func otherNotes(w *record.Wait, last record.LinkedAnswer) string {
	const most = 3
	var notes []string
	for _, a := range w.Answers {
		note := a.Key + ": " + a.Reason
		if a.Verdict == flow.AnswerAccepts && a.Reason != "" && a.Key != last.Key && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return strings.Join(notes[:min(len(notes), most)], "; ")
}

// decidedBy makes the latest answer the step's receipt, and ends an attempt that has it wait again.
func (m Machine) decidedBy(s *record.Step, a record.LinkedAnswer, evidence []byte) {
	if s.Running != nil {
		m.record(s, record.OutcomeSucceeded, nil)
	}
	keepReceipt(s, flow.Receipt{Summary: describeAnswer(a), Evidence: evidence})
	for i := range s.Wait.Answers {
		s.Wait.Answers[i].InReceipt = evidence != nil && i == len(s.Wait.Answers)-1
	}
}

// describeAnswer words an answer: "refused in status.xml: no such account".
func describeAnswer(a record.LinkedAnswer) string {
	text := string(a.Verdict)
	if a.Name != "" {
		text += " in " + flow.Line(a.Name)
	}
	if a.Reason != "" {
		text += ": " + a.Reason
	}
	return text
}

// answerByID is Ack for a wait: it speaks for all the keys.
func (m Machine) answerByID(s *record.Step, refusal *flow.Failure) Changes {
	if refusal != nil {
		return m.Answer(s, record.LinkedAnswer{Answer: flow.Answer{Key: s.Wait.Keys[0].Key, Verdict: flow.AnswerRefuses, Reason: refusal.Cause}}, nil)
	}
	var changes Changes
	for _, key := range s.Wait.Keys {
		if !key.Whole && s.State != record.Succeeded {
			changes = m.Answer(s, record.LinkedAnswer{Answer: flow.Answer{Key: key.Key, Verdict: flow.AnswerAccepts}}, nil)
		}
	}
	return changes
}

// AnswersSummary is the receipt of the step that has brought answers.
func AnswersSummary(answered []record.LinkedAnswer) string {
	if len(answered) > 1 {
		return "brought " + flow.Plural(len(answered), "answer")
	}
	return "the answer for " + flow.Line(answered[0].Name) + ": " + string(answered[0].Verdict)
}
