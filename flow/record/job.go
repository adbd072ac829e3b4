package record

import (
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Status sums up a job.
type Status string

// The statuses, in order of precedence.
const (
	StatusRetrying    Status = "retrying"
	StatusAwaitingAck Status = "awaiting_ack"
	StatusRunning     Status = "running"
	StatusBatched     Status = "batched"
	StatusFailed      Status = "failed"
	StatusCanceled    Status = "canceled"
	StatusSucceeded   Status = "succeeded"
)

// Finished says that nothing more happens to the job by itself.
func (s Status) Finished() bool {
	return s == StatusFailed || s == StatusCanceled || s == StatusSucceeded
}

// A Job is one arrival at a source, and all that follows from it.
type Job struct {
	ID   string `json:"id"`
	Flow string `json:"flow"`
	// Source is the connector of Flow at which the job arrived.
	Source   string    `json:"source"`
	Name     string    `json:"name"`
	Size     int64     `json:"size"`
	Ref      string    `json:"ref,omitempty"`
	Received time.Time `json:"received"`
	Updated  time.Time `json:"updated"`
	Status   Status    `json:"status"`
	// Counts counts every step. Outcomes counts only the ends of blue paths: one per item and target.
	Counts   Counts `json:"counts"`
	Outcomes Counts `json:"outcomes"`
	// Summary is Outcomes in words: "4,990 succeeded, 10 failed".
	Summary string `json:"summary"`
	// Skipped counts the items that were unchanged.
	Skipped int `json:"skipped,omitempty"`
	// Resumed counts the steps of those items that had failed in an earlier job, and go on there. ResumedIn is
	// that job, or the last of several.
	Resumed   int    `json:"resumed,omitempty"`
	ResumedIn string `json:"resumed_in,omitempty"`
	// Members counts the files in a job that is a batch, and Group is the name of their group.
	Members int    `json:"members,omitempty"`
	Group   string `json:"group,omitempty"`
	// PayloadsRemoved says that retention has left only the record and the receipts.
	PayloadsRemoved bool `json:"payloads_removed,omitempty"`
	// Retries counts the attempts after the first, over all steps.
	Retries int `json:"retries"`
	// NextAttempt is the earliest due time of its waiting steps. Like what follows, it is left out of listings.
	NextAttempt time.Time `json:"next_attempt,omitzero"`
	Steps       []Step    `json:"steps,omitzero"`
	Events      []Event   `json:"events,omitzero"`
	// More is the step after which the next page of Steps begins, or "" on the last page.
	More string `json:"more,omitempty"`
}

// Counts is the number of steps in each state. The cbor tags are the store's format.
type Counts struct {
	Queued      int `json:"queued,omitempty" cbor:"1,keyasint,omitempty"`
	Sending     int `json:"sending,omitempty" cbor:"2,keyasint,omitempty"`
	Retrying    int `json:"retrying,omitempty" cbor:"3,keyasint,omitempty"`
	AwaitingAck int `json:"awaiting_ack,omitempty" cbor:"4,keyasint,omitempty"`
	Succeeded   int `json:"succeeded,omitempty" cbor:"5,keyasint,omitempty"`
	Failed      int `json:"failed,omitempty" cbor:"6,keyasint,omitempty"`
	Canceled    int `json:"canceled,omitempty" cbor:"7,keyasint,omitempty"`
	Superseded  int `json:"superseded,omitempty" cbor:"8,keyasint,omitempty"`
	Batched     int `json:"batched,omitempty" cbor:"9,keyasint,omitempty"`
}

// Of returns the count of a state.
func (c Counts) Of(state StepState) int { return *c.field(state) }

// Add changes the count of a state.
func (c *Counts) Add(state StepState, n int) { *c.field(state) += n }

func (c *Counts) field(state StepState) *int {
	switch state {
	case Queued:
		return &c.Queued
	case Sending:
		return &c.Sending
	case Retrying:
		return &c.Retrying
	case AwaitingAck:
		return &c.AwaitingAck
	case Batched:
		return &c.Batched
	case Succeeded:
		return &c.Succeeded
	case Failed:
		return &c.Failed
	case Canceled:
		return &c.Canceled
	case Superseded:
		return &c.Superseded
	}
	return new(int)
}

// Total counts the steps of every state.
func (c Counts) Total() int {
	return c.Unfinished() + c.Succeeded + c.Failed + c.Canceled + c.Superseded
}

// Unfinished counts the steps that are waiting, being sent or in a batch.
func (c Counts) Unfinished() int {
	return c.Queued + c.Sending + c.Retrying + c.AwaitingAck + c.Batched
}

// Status returns the status of a job with these steps.
func (c Counts) Status() Status {
	switch {
	case c.Retrying > 0:
		return StatusRetrying
	case c.AwaitingAck > 0:
		return StatusAwaitingAck
	case c.Queued+c.Sending > 0:
		return StatusRunning
	case c.Batched > 0:
		return StatusBatched
	case c.Failed > 0:
		return StatusFailed
	case c.Canceled > 0:
		return StatusCanceled
	}
	return StatusSucceeded
}

// Mixed says that the steps are not all in one state.
func (c Counts) Mixed() bool {
	return !slices.ContainsFunc(StepStates(), func(state StepState) bool { return c.Of(state) == c.Total() })
}

func (c Counts) String() string {
	var parts []string
	for _, state := range []StepState{Succeeded, Failed, Retrying, AwaitingAck, Sending, Queued, Batched, Canceled, Superseded} {
		if n := c.Of(state); n > 0 {
			parts = append(parts, humanize.Comma(int64(n))+" "+strings.ReplaceAll(string(state), "_", " "))
		}
	}
	return strings.Join(parts, ", ")
}
