package store

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A Dispatcher runs the attempts. The writer calls it, so it must be quick and must not use the store.
type Dispatcher interface {
	// Terms is asked at most once per connector and transaction.
	Terms(connector flow.Address) Terms
	// Announce follows each commit, before the next transaction begins.
	Announce(News)
}

// Attach sets the dispatcher. Without one, nothing is claimed and steps follow no paths.
func (s *Store) Attach(d Dispatcher) { s.dispatcher.Store(&d) }

// Terms say which steps of a connector may start now.
type Terms struct {
	// Rule is nil for a connector that is gone.
	Rule *rules.Rule
	// Free is how many attempts may start, and Busy says that some are running.
	Free int
	Busy bool
	// Backlog says that stored steps may be due, so a new one must wait behind them.
	Backlog bool
	Ordered bool
	// Quota allows that many deliveries per QuotaPeriod, unless it is zero.
	Quota       int
	QuotaPeriod time.Duration
	// Rate is set where nodes share one. Digest says that the steps which start now make one send.
	Rate   rules.Rate
	Digest bool
	// Verdict is set while the connector is down.
	Verdict *rules.Verdict
	// Listening says which of the waits that are overdue may end.
	Listening rules.Listening
}

// A Claim is a step whose attempt has been stored as running.
type Claim struct {
	Step, Job, Attempt string
	Connector          flow.Address
	Via                record.Via
	record.Content
	Received   time.Time
	Checkpoint []byte
	NotArrived bool
	Takeovers  int
	// PassedOn and ToAnswer are as in record.Step.
	PassedOn bool
	ToAnswer []flow.Answer
	// Repeated says that the step has had an attempt before.
	Repeated bool
	// Key is the arrival's, for a step that fetches.
	Key string
	// Alone says that no other attempt may start at the connector until this one ends.
	Alone bool
	// Final says that the connector is down, and that this try is made for the step's last attempt.
	Final bool
	// Behind lists steps whose running attempts must end before this one begins.
	Behind []string
	// Loaded is the payload, if it was at hand.
	Loaded *Payload
	// Destination is set by the engine for a step that overwrites.
	Destination string

	payloads *payloadGroup
}

// News is what a transaction did that the engine must act on.
type News struct {
	Queues map[flow.Address]QueueNews
	// FailedJobsChanged lists the jobs that failed, were mended or changed while failed.
	FailedJobsChanged []JobChange
	// Thrown describes the steps that threw.
	Thrown []record.Notice
	// Notices says that alerts are pending, and Published that outputs wait for Release, or members for Settle.
	Notices, Published bool
	// Stale says that anything may have changed, so the engine must look at the store afresh.
	Stale bool
}

// QueueNews is the news of one connector.
type QueueNews struct {
	Claims []*Claim
	// Due is the earliest time at which a step can start, among those that changed, or zero. With
	// Complete it is so among all of them.
	Due      time.Time
	Complete bool
	// Held says that due steps wait for a running attempt to end.
	Held bool
	// Overdue says that the time of some waits is up, and that Terms.Listening does not let them end.
	Overdue bool
	// Oldest is the earliest arrival among the unfinished steps that changed, or zero.
	Oldest time.Time
	// Canceled lists steps whose running attempts must be stopped.
	Canceled []string
	// Ended says that a step is no longer unfinished.
	Ended bool
}
