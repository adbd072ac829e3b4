package record

import (
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// StepState is where a step stands.
type StepState string

// The states of a step.
const (
	Queued      StepState = "queued"
	Sending     StepState = "sending"
	Retrying    StepState = "retrying"
	AwaitingAck StepState = "awaiting_ack"
	Batched     StepState = "batched" // it waits for its batch to close, or to be delivered
	Succeeded   StepState = "succeeded"
	Failed      StepState = "failed"
	Canceled    StepState = "canceled"
	Superseded  StepState = "superseded"
)

// StepStates lists every state.
func StepStates() []StepState {
	return []StepState{Queued, Sending, Retrying, AwaitingAck, Batched, Succeeded, Failed, Canceled, Superseded}
}

// Waiting says that the step goes on by itself at its due time.
func (s StepState) Waiting() bool { return s == Queued || s == Retrying || s == AwaitingAck }

// Unfinished says that the step is waiting, being sent or in a batch.
func (s StepState) Unfinished() bool { return s.Waiting() || s == Sending || s == Batched }

// Via is how a step came to be.
type Via string

// The ways to a step. rules.KindOf says how each is treated.
const (
	ViaNext      Via = "next"
	ViaError     Via = "on_error"
	ViaFallback  Via = "fallback"
	ViaJobFailed Via = "on_job_failed"
	ViaSubmit    Via = "submit"
	ViaReplay    Via = "replay"
	ViaFetch     Via = "fetch"  // a file that its source could not read
	ViaPoll      Via = "poll"   // a source that could not list
	ViaReply     Via = "reply"  // a source's answer to its partner
	ViaItem      Via = "item"   // an item that its processor could not read
	ViaHeld      Via = "held"   // a file or item that goes on only when a person retries it
	ViaAnswer    Via = "answer" // an item that answers a wait
	ViaBatch     Via = "batch"  // the packing of a batch that has closed
)

// A Step is one message at one connector. The cbor tags here and on the types that it holds are the
// store's format: never renumber them.
type Step struct {
	ID        string `json:"id" cbor:"1,keyasint"`
	Job       string `json:"job" cbor:"-"`
	Flow      string `json:"flow" cbor:"-"`
	Connector string `json:"connector" cbor:"-"`
	// ConnectorID stays when Flow or Connector is renamed.
	ConnectorID flow.ConnectorID `json:"-" cbor:"-"`
	Via         Via              `json:"via" cbor:"2,keyasint"`
	// From is the step that this one follows, or "" for the source.
	From    string `json:"from,omitempty" cbor:"3,keyasint,omitempty"`
	Content `cbor:"4,keyasint"`
	State   StepState `json:"state" cbor:"-"`
	// Due is the time of the next attempt, or the end of the wait for an ack.
	Due      time.Time `json:"next_attempt,omitzero" cbor:"5,keyasint,omitzero"`
	Received time.Time `json:"-" cbor:"6,keyasint"`
	// Failure is the latest one, until the step succeeds.
	Failure  *flow.Failure `json:"failure,omitempty" cbor:"7,keyasint,omitempty"`
	Receipt  *flow.Receipt `json:"receipt,omitempty" cbor:"8,keyasint,omitempty"`
	Attempts []Attempt     `json:"attempts" cbor:"9,keyasint,omitempty"`
	Events   []Event       `json:"-" cbor:"10,keyasint,omitempty"`
	// Tries counts the attempts of all cycles, and Retries those after the first.
	Tries   int `json:"-" cbor:"11,keyasint,omitempty"`
	Retries int `json:"retries" cbor:"12,keyasint,omitempty"`

	// Batch is set from when the step joins one.
	Batch *Membership `json:"batch,omitempty" cbor:"60,keyasint,omitempty"`
	// Repeats is the job in which the step's unique key has passed before, or "".
	Repeats string `json:"repeats,omitempty" cbor:"61,keyasint,omitempty"`

	Cycle      Cycle  `json:"-" cbor:"13,keyasint"`
	Checkpoint []byte `json:"-" cbor:"14,keyasint,omitempty"`
	// Running is the attempt in progress. Only it may end the step.
	Running *Attempt `json:"-" cbor:"15,keyasint,omitempty"`
	// Thrown says that an alert is open for the step.
	Thrown bool `json:"-" cbor:"16,keyasint,omitempty"`
	// HandedOn says that other steps carry the message on, so this one is no outcome of the job.
	HandedOn bool `json:"-" cbor:"17,keyasint,omitempty"`
	// Takeovers is as in Delivery.
	Takeovers int `json:"-" cbor:"19,keyasint,omitempty"`
	// AfterDelivery says that a target earlier on its path has delivered the file.
	AfterDelivery bool `json:"-" cbor:"20,keyasint,omitempty"`
	// Forked says that its message, or the file of which that is an item, has also gone down another blue path.
	Forked bool `json:"-" cbor:"21,keyasint,omitempty"`
	// Displaced is the job with an earlier version of its item, whose open steps it has superseded, or "".
	Displaced string `json:"-" cbor:"23,keyasint,omitempty"`
	// AlsoReports are the failed steps that a job's report names, beside that of its Error.
	AlsoReports []string `json:"-" cbor:"22,keyasint,omitempty"`
	// Outdated says that it was superseded while it was being sent, so what follows from it is too.
	Outdated bool `json:"-" cbor:"30,keyasint,omitempty"`
	// Replayed says that a person has sent its message again as another step.
	Replayed bool `json:"-" cbor:"31,keyasint,omitempty"`
	// Orders counts the operators' orders that have changed it.
	Orders int `json:"-" cbor:"80,keyasint,omitempty"`
	// RedSteps are the steps on a red path that follow this one directly.
	RedSteps []string `json:"-" cbor:"18,keyasint,omitempty"`
	// PassedOn says that it has succeeded before and taken its blue path, which it does not take again.
	PassedOn bool `json:"-" cbor:"40,keyasint,omitempty"`
	// SentTo is the rule's Recipient at its last attempt, or zero once a person has decided on a change.
	SentTo uint32 `json:"-" cbor:"32,keyasint,omitempty"`

	// Wait is set once the step has begun to wait for an answer that comes as a file.
	Wait *Wait `json:"wait,omitempty" cbor:"41,keyasint,omitempty"`
	// Answered are the answers that the step has given to such waits. ToAnswer are those that a step by
	// ViaAnswer is there to give.
	Answered []LinkedAnswer `json:"answered,omitempty" cbor:"42,keyasint,omitempty"`
	ToAnswer []flow.Answer  `json:"-" cbor:"43,keyasint,omitempty"`
}

// Address returns the step's connector.
func (s *Step) Address() flow.Address { return flow.At(s.Flow, s.Connector) }

// AwaitsFirstCopy says that the step has not failed, but waits to see whether the job that it repeats is delivered.
func (s *Step) AwaitsFirstCopy() bool {
	return s.State == Retrying && s.Failure == nil && s.Repeats != ""
}

// Cause is the latest failure's. For a step that was ended after an attempt with an unknown outcome, it says so too.
func (s *Step) Cause() string {
	var causes []string
	if s.Failure != nil {
		causes = append(causes, s.Failure.Cause)
	}
	if s.Cycle.Unknown && (s.State == Canceled || s.State == Superseded) {
		causes = append(causes, "an attempt may have delivered it")
	}
	return strings.Join(causes, "; ")
}

// Throw describes the step's failure.
func (s *Step) Throw() flow.Throw {
	f := s.Failure
	return flow.Throw{
		Step: s.ID, Connector: s.Address(), Attempts: s.Tries,
		Class: f.Class, Cause: f.Cause, Hint: f.Hint, Next: f.Next, Unknown: f.Unknown, Held: f.Held, Wait: f.Wait,
	}
}

// Content is a stored message: what steps pass on to each other.
type Content struct {
	Name   string      `json:"name" cbor:"1,keyasint"`
	Header flow.Header `json:"-" cbor:"2,keyasint,omitempty"`
	Size   int64       `json:"size" cbor:"3,keyasint,omitempty"`
	Item   *flow.Item  `json:"item,omitempty" cbor:"4,keyasint,omitempty"`
	Error  *flow.Throw `json:"error,omitempty" cbor:"5,keyasint,omitempty"`
	Report bool        `json:"report,omitempty" cbor:"6,keyasint,omitempty"`
	// Payload and ItemData are the store's keys, or 0 for none.
	Payload  int64 `json:"-" cbor:"7,keyasint,omitempty"`
	ItemData int64 `json:"-" cbor:"8,keyasint,omitempty"`
}

// A Cycle is the counters of a step's rules. A manual retry starts a new one.
type Cycle struct {
	Started time.Time `cbor:"1,keyasint"`
	// Failures counts the failed attempts of this round.
	Failures int `cbor:"2,keyasint,omitempty"`
	// Rounds counts the extended rounds begun, and ExtendedUntil ends their period.
	Rounds        int       `cbor:"3,keyasint,omitempty"`
	ExtendedUntil time.Time `cbor:"4,keyasint,omitzero"`
	// Resends counts the acks that did not come.
	Resends int `cbor:"5,keyasint,omitempty"`
	// Crashes counts the attempts in a row that a crash cut off.
	Crashes int `cbor:"6,keyasint,omitempty"`
	// Planned is the due time on the timetable while the step has been called forward for an extra try.
	Planned time.Time `cbor:"7,keyasint,omitzero"`
	// FellDue is when the last attempt fell due, while it is put off for a real try in an outage.
	FellDue time.Time `cbor:"12,keyasint,omitzero"`
	// Refusal is a negative ack that came before the send returned.
	Refusal *flow.Failure `cbor:"8,keyasint,omitempty"`
	// IgnoredAck is why the latest ack that did not count was ignored. It outlives a resend.
	IgnoredAck *flow.Failure `cbor:"90,keyasint,omitempty"`
	// Ending is the state that the step takes, unless the running attempt succeeds.
	Ending StepState `cbor:"11,keyasint,omitempty"`
	// Forced lifts the deadline.
	Forced bool `cbor:"9,keyasint,omitempty"`
	// LetThrough is a person's word that the step goes on although it is a repeat.
	LetThrough bool `cbor:"60,keyasint,omitempty"`
	// YieldedTo is a later job that has passed under the same unique key, because this step had not delivered.
	YieldedTo string `cbor:"61,keyasint,omitempty"`
	// NewerItemIn is set on a step of a batch: it is a job with a newer version of one of the members.
	NewerItemIn string `cbor:"70,keyasint,omitempty"`
	// Unknown says that some attempt may have delivered. It outlives the cycle.
	Unknown bool `cbor:"10,keyasint,omitempty"`
	// Doubted says that the step was held because the store went back. If it turns out to have been done,
	// those after it may have been too.
	Doubted bool `cbor:"20,keyasint,omitempty"`
	// Requeued says that no person began the cycle, but the error folder.
	Requeued bool `cbor:"40,keyasint,omitempty"`
	// NotArrived is as in Delivery. It ends with the next attempt, which may itself deliver.
	NotArrived bool `cbor:"25,keyasint,omitempty"`
}

// Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	OutcomeRunning     Outcome = "running"
	OutcomeSucceeded   Outcome = "succeeded"
	OutcomeFailed      Outcome = "failed"
	OutcomeUnknown     Outcome = "unknown"     // it may have delivered
	OutcomeInterrupted Outcome = "interrupted" // stopped by us, and nothing was delivered
)

// An Attempt is one try at a step.
type Attempt struct {
	ID      string     `json:"id" cbor:"1,keyasint"`
	Number  int        `json:"number" cbor:"2,keyasint"`
	Started time.Time  `json:"started" cbor:"3,keyasint"`
	Ended   time.Time  `json:"ended,omitzero" cbor:"4,keyasint,omitzero"`
	Outcome Outcome    `json:"outcome" cbor:"5,keyasint"`
	Class   flow.Class `json:"class,omitempty" cbor:"6,keyasint,omitempty"`
	Error   string     `json:"error,omitempty" cbor:"7,keyasint,omitempty"`
	Hint    string     `json:"hint,omitempty" cbor:"8,keyasint,omitempty"`
	Log     []string   `json:"log,omitempty" cbor:"9,keyasint,omitempty"`
	// Node is the one that made the attempt, where several share a store.
	Node string `json:"node,omitempty" cbor:"10,keyasint,omitempty"`
	// Risky says, while it runs, that a crash may hide a delivery. The connector may be another by then.
	Risky bool `json:"-" cbor:"11,keyasint,omitempty"`
}

// EventType says what happened.
type EventType string

// The event types.
const (
	EventReceived    EventType = "RECEIVED"
	EventSendSuccess EventType = "SEND_SUCCESS"
	EventSendFailure EventType = "SEND_FAILURE"
	EventRetrying    EventType = "RETRYING"
	EventDelaying    EventType = "DELAYING_BEFORE_RETRY"
	EventInterrupted EventType = "INTERRUPTED"
	EventWaiting     EventType = "AWAITING_ANSWER"
	EventAckReceived EventType = "ACK_RECEIVED"
	EventAckRefused  EventType = "ACK_REFUSED"
	EventAckIgnored  EventType = "ACK_IGNORED"
	EventAckTimeout  EventType = "ACK_TIMEOUT"
	EventResending   EventType = "RESENDING"
	EventFailed      EventType = "FAILED"
	EventErrorPath   EventType = "ERROR_PATH"
	EventFallback    EventType = "FALLBACK"
	EventSuperseded  EventType = "SUPERSEDED"
	EventBatched     EventType = "BATCHED"
	EventBatchClosed EventType = "BATCH_CLOSED"
	EventManualRetry EventType = "MANUAL_RETRY"
	EventConfirmed   EventType = "CONFIRMED"
	EventCanceled    EventType = "CANCELED"
	EventReplayed    EventType = "REPLAYED"
)

// An Event is a line of the transaction log.
type Event struct {
	At   time.Time `json:"at" cbor:"1,keyasint"`
	Type EventType `json:"type" cbor:"2,keyasint"`
	Step string    `json:"step,omitempty" cbor:"-"`
	// Attempt and WaitSeconds are the number of the attempt that RETRYING announces, and the wait for it.
	Attempt     int     `json:"attempt,omitempty" cbor:"3,keyasint,omitempty"`
	WaitSeconds float64 `json:"wait_seconds,omitempty" cbor:"4,keyasint,omitempty"`
	Detail      string  `json:"detail,omitempty" cbor:"5,keyasint,omitempty"`
	// By is the operator who acted.
	By string `json:"by,omitempty" cbor:"6,keyasint,omitempty"`
}
