package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// Silence counts only after a good pass of each answering source since the deadline, with all that it took
// read. Listen applies that to all the waits of a connector at once, so those that must go on waiting cost
// nothing. AwaitAnswers adds what depends on a wait's own keys.

const (
	// longestWarmUp is how long the sources get, after a start, before anything is concluded from their silence.
	longestWarmUp = 2 * time.Minute
	// failingPatience is how long a source may fail to list without having thrown, or wait for a file to be complete,
	// before the waits give up on it.
	failingPatience = time.Hour
)

// A Hearing is what is known of a source through which answers come.
type Hearing struct {
	// Through is the time up to which it has taken all that came.
	Through time.Time
	// Trouble says why it takes nothing now, or is "".
	Trouble string
}

// PollerHearing is the Hearing of a source that polls, whose last good pass began at passed.
func (m Machine) PollerHearing(source flow.Address, passed time.Time, listing FailedListing, left flow.WantedFile) Hearing {
	var h Hearing
	if !passed.After(m.Now) { // or the clock has been set back
		h.Through = passed
	}
	if left.Name != "" && left.Absent.Before(h.Through) {
		h.Through = left.Absent
	}
	if left.Name != "" && m.Now.Sub(left.Seen) >= failingPatience {
		h.Trouble = fmt.Sprintf("%s has not taken %s, which may hold the answer", source, left.Name)
	}
	if listing.State == record.Failed || listing.State.Waiting() && m.Now.Sub(listing.Since) >= failingPatience {
		h.Trouble = fmt.Sprintf("%s cannot look for answers: %s", source, listing.Failure.Cause)
	}
	return h
}

// ListenerHearing is the Hearing of a source to which partners bring their answers, and which has been up since
// that time. Those whom it has turned away get a while to come again.
func (m Machine) ListenerHearing(upSince time.Time) Hearing {
	if m.warmingUp(upSince) {
		return Hearing{}
	}
	return Hearing{Through: m.Now}
}

// WarmUp is how long after a start no wait is given up, since its answer may have come meanwhile.
func (r *Rule) WarmUp() time.Duration { return min(r.Wait.Within, longestWarmUp) }

func (m Machine) warmingUp(since time.Time) bool {
	return !m.Now.Before(since) && m.Now.Before(since.Add(m.WarmUp()))
}

// ActsOnSilence says that a silence has effects which a late answer could not undo.
func (r *Rule) ActsOnSilence() bool {
	return r.Wait.OnSilence == flow.SilenceResends || r.Wait.OnSilence == flow.SilenceSucceeds
}

// Listening says which overdue waits of a connector may end. The zero value lets none.
type Listening struct {
	// heard has been read, and reading is the next round, or zero.
	heard, reading round
	// The waits whose time was up by givenUp end without evidence. trouble says why there is none.
	givenUp time.Time
	trouble string
}

// A round says that all the answers which had come by through were taken by taken.
type round struct{ through, taken time.Time }

// Until returns the latest deadline of a wait that may end.
func (l Listening) Until() time.Time {
	if l.givenUp.After(l.heard.through) {
		return l.givenUp
	}
	return l.heard.through
}

// An Overdue describes a connector at which the time of some waits is up.
type Overdue struct {
	// Deadline is the first that is after Listening.Until.
	Deadline time.Time
	Sources  []Hearing
	// Unread is when the oldest answer arrived that is queued or being read, or zero. It is looked up after Sources.
	Unread time.Time
	// Started is when the connector was set going.
	Started time.Time
}

// Listen returns how far the listening has come. Answers that are taken after a round began do not hold that
// round back, so a steady stream of them cannot keep a wait open.
func (m Machine) Listen(l Listening, o Overdue) Listening {
	through, trouble := m.Now, ""
	for _, source := range o.Sources {
		if source.Through.Before(o.Started) { // answers may have come during the stop
			source.Through = time.Time{}
		}
		if source.Through.Before(through) {
			through = source.Through
		}
		if source.Trouble != "" && source.Through.Before(o.Deadline) {
			trouble = source.Trouble
		}
	}
	if l.reading.through.Before(o.Deadline) && !through.Before(o.Deadline) {
		l.reading = round{through, m.Now}
	}
	isRead := o.Unread.IsZero() || o.Unread.After(l.reading.taken)
	switch {
	case !l.reading.through.Before(o.Deadline) && isRead:
		l.heard, l.reading = l.reading, round{}
	case m.warmingUp(o.Started):
	case trouble != "" || !m.ActsOnSilence(): // a throw needs no evidence, since a late answer undoes it
		l.givenUp, l.trouble = m.Now, trouble
	}
	return l
}

// An UnreadAnswer is a step on the way of answers that has not succeeded.
type UnreadAnswer struct {
	Job       string
	Connector flow.Address
	Received  time.Time
	Failed    bool
	// Keys are those of the waits that it is for, or nil if they are not known.
	Keys []string
}

// AnswerKeys returns the keys that a step which has yet to give its answers is known to have, or nil.
func AnswerKeys(s *record.Step) (keys []string) {
	for _, answer := range s.ToAnswer {
		keys = append(keys, answer.Key)
	}
	if keys == nil && s.Failure != nil && s.Failure.AnswerKey != "" {
		return []string{s.Failure.AnswerKey}
	}
	return keys
}

func (a UnreadAnswer) mayBeFor(w *record.Wait) bool {
	return a.Keys == nil || slices.ContainsFunc(w.Keys, func(key record.WaitKey) bool { return slices.Contains(a.Keys, key.Key) })
}

// AwaitAnswers throws or puts off a wait that l lets end, unless its silence counts. unread are the answers
// that came after its file.
func (m Machine) AwaitAnswers(s *record.Step, l Listening, unread []UnreadAnswer) (_ Changes, silent bool) {
	if s.Due.After(l.heard.through) && l.trouble != "" {
		return m.throwUnheard(s, l.trouble), false
	}
	silent = true
	for _, answer := range unread {
		switch {
		case !answer.mayBeFor(s.Wait):
		case answer.Failed:
			return m.throwUnheard(s, fmt.Sprintf("job %s, which may hold the answer, has failed at %s", answer.Job, answer.Connector)), false
		case !answer.Received.After(l.heard.taken):
			silent = false
		}
	}
	if !silent {
		s.Due = m.Now.Add(m.WarmUp())
	}
	return Changes{}, silent
}

// throwUnheard throws a wait whose time is up while its answer could not have been heard.
func (m Machine) throwUnheard(s *record.Step, why string) Changes {
	f := m.unanswered(s.Wait)
	f.Cause += ", but " + why
	f.Hint = "Have the answers read first, since a late one still counts. If there is none, ask the partner what became of it."
	m.log(s, record.Event{Type: record.EventAckTimeout, Detail: why})
	return m.throw(s, f)
}
