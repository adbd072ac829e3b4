package flow

import (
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
	// Retries counts the attempts after the first, over all steps.
	Retries int `json:"retries"`
	// NextAttempt is the earliest due time of its waiting steps. Like what follows, it is left out of listings.
	NextAttempt time.Time `json:"next_attempt,omitzero"`
	Steps       []Step    `json:"steps,omitzero"`
	Events      []Event   `json:"events,omitzero"`
	// More is the step after which the next page of Steps begins, or "" on the last page.
	More string `json:"more,omitempty"`
}

// Counts is the number of steps in each state that has any.
type Counts map[StepState]int

// Add changes one count, dropping it at zero.
func (c Counts) Add(state StepState, n int) {
	if c[state] += n; c[state] == 0 {
		delete(c, state)
	}
}

// Unfinished counts the steps that are waiting or being sent.
func (c Counts) Unfinished() int { return c[Queued] + c[Sending] + c[Retrying] + c[AwaitingAck] }

// Status returns the status of a job with these steps.
func (c Counts) Status() Status {
	switch {
	case c[Retrying] > 0:
		return StatusRetrying
	case c[AwaitingAck] > 0:
		return StatusAwaitingAck
	case c[Queued]+c[Sending] > 0:
		return StatusRunning
	case c[Failed] > 0:
		return StatusFailed
	case c[Canceled] > 0:
		return StatusCanceled
	}
	return StatusSucceeded
}

func (c Counts) String() string {
	var parts []string
	for _, state := range []StepState{Succeeded, Failed, Retrying, AwaitingAck, Sending, Queued, Canceled, Superseded} {
		if n := c[state]; n > 0 {
			parts = append(parts, humanize.Comma(int64(n))+" "+strings.ReplaceAll(string(state), "_", " "))
		}
	}
	return strings.Join(parts, ", ")
}
