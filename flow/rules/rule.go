package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A Rule is what a connector's settings say about its steps, with every default filled in.
type Rule struct {
	Next     []flow.Address
	OnError  []flow.Address
	Fallback flow.Address
	// WaitsFor is set under `ordered`: the connectors at which an earlier file may still be on its way here.
	// Sources are those from which files come, and HoldsUp is the reverse of both.
	WaitsFor, Sources, HoldsUp []flow.Address
	Retry                      Retry
	Resend                     Resend
	Deadline                   Deadline
	Repeat                     flow.Repeat
	// Wait is zero unless the connector is a flow.Waiter.
	Wait flow.WaitRule
	// AnsweredBy are the connectors through which a wait's answers come, and MatchedBy those of them that apply them.
	AnsweredBy, MatchedBy []flow.Address
	// BringsAnswersTo is the reverse of AnsweredBy.
	BringsAnswersTo []flow.Address
	// Matches says that this one applies answers, and Remembers that it knows a message or part that has passed before.
	Matches, Remembers bool
	// Delivers says that the connector is a target, and PassesAnswer is as in flow.Traits.
	Delivers, PassesAnswer bool
	// Gone says that it is not in the flow file, so it may have been a target.
	Gone bool
	// Recipient is a digest of whom a target delivers to, or zero.
	Recipient uint32
	// Processes says that the connector is a processor that makes outputs, which a wait does not.
	Processes bool
	Batch     Batching
	// Discards is as in flow.Traits.
	Discards bool
	// Mails says that the connector tells people of a file, which is no delivery of it.
	Mails     bool
	Inherited Inherited
	// Alerts says that throws reach the global sink.
	Alerts bool
}

// Retry says when a failed attempt is followed by another.
type Retry struct {
	// MaxAttempts counts the first. Zero or less means for ever.
	MaxAttempts int
	// Delays are the waits after the first, second, … failure; `interval` is a list of one. Each wait
	// beyond the list is Backoff times the one before.
	Delays  []time.Duration
	Backoff float64
	// Jitter spreads a wait by this fraction either way.
	Jitter float64
	// MaxInterval caps a wait, jitter included. Zero means no cap.
	MaxInterval time.Duration
	Classes     []flow.Class
	ExtendedFor time.Duration
	// FailOnUnknown throws in place of repeating an attempt that may have delivered.
	FailOnUnknown bool
}

// Resend says how long to wait for an ack, and how often.
type Resend struct {
	Interval time.Duration
	// MaxAttempts counts the first send. Zero or less means for ever.
	MaxAttempts int
}

// A Deadline is a duration from arrival, or the first time after arrival that the clocks in Zone
// show Hour and Minute. The zero value is none.
type Deadline struct {
	After        time.Duration
	Hour, Minute int
	Zone         *time.Location
}

// For returns the deadline of a job received at the given time, or the zero time.
func (d Deadline) For(received time.Time) time.Time {
	if d.After > 0 {
		return received.Add(d.After)
	}
	if d.Zone == nil {
		return time.Time{}
	}
	year, month, day := received.In(d.Zone).Date()
	if today := time.Date(year, month, day, d.Hour, d.Minute, 0, 0, d.Zone); today.After(received) {
		return today
	}
	return time.Date(year, month, day+1, d.Hour, d.Minute, 0, 0, d.Zone)
}
