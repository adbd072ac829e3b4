package flow

import (
	"context"
	"iter"
	"strconv"
	"time"
)

// A Batcher is a processor that makes one message of many. Its settings give Traits.Batch. The engine keeps
// the members, closes their batch, and has it packed as the first step of a new job.
type Batcher interface {
	// Admit checks a message that is to join a batch, and keeps nothing. An error fails that message alone.
	Admit(ctx context.Context, m Message) (Member, error)
	// Pack makes one attempt, as Process does. If it fails, the engine has each member admitted again,
	// takes out those that are refused, and calls it once more.
	Pack(ctx context.Context, b Batch, emit Emit) error
}

// A Vetter is a processor that would refuse a whole batch for one bad member. A Batcher whose batches reach it unchanged has
// each message vetted before it joins, so that a bad one fails alone. It sets Traits.Vets.
type Vetter interface {
	// Vet returns the error that Process would give for the message among others, and has no effects. shape is as in Member.
	Vet(ctx context.Context, m Message) (shape string, err error)
}

// A Member is what the engine must know of a message to put it in a batch.
type Member struct {
	// Group names the batch that it joins. Each group fills and closes by itself.
	Group string `cbor:"1,keyasint,omitempty"`
	// Size is the most bytes that it adds to the batch.
	Size int64 `cbor:"2,keyasint,omitempty"`
	// Shape is what all members of a batch must have in common, worded to follow "has", as in
	// `the columns "sku", "price"`. The first shape that two members have is the batch's, and a message with another fails.
	Shape string `cbor:"3,keyasint,omitempty"`
	// Likeness says how much the message looks like what its format is for. Of two shapes that one member has each, the
	// one with more is the batch's.
	Likeness int `cbor:"5,keyasint,omitempty"`
	// Encoding is worded like Shape, and is "" for a message that fits any. The first that is not "" is the batch's.
	Encoding string `cbor:"4,keyasint,omitempty"`
}

// The headers that the engine gives a batch. Templates have them as .Group and .Count.
const (
	GroupHeader = "Batch-Group"
	CountHeader = "Batch-Count"
)

// A Batch is a closed one, as it is handed to Pack.
type Batch struct {
	// Message stands for the batch's own job, which was received when the batch closed. Its payload is
	// empty, and its headers are those that all members share.
	Message
	// Members yields them in order of arrival, a few in memory at a time. It may be run more than once.
	Members iter.Seq2[Message, error]
}

// BatchLimits say when a batch closes: at the first that it reaches. Each but Count may be zero, for none.
type BatchLimits struct {
	Count int
	// Size bounds the sum of the members' sizes. A member that is larger by itself makes a batch of one.
	Size Size
	// Wait counts from the first member.
	Wait     time.Duration
	Schedule Schedule
}

// MaxMembers is the highest Count.
const MaxMembers = 1_000_000

// IsZero says that the connector makes no batches.
func (l BatchLimits) IsZero() bool { return l.Count == 0 }

// Group is "" for a message that has not come from a batch with one.
func (f templateFields) Group() string { return f.Header[GroupHeader] }

// Count is 0 for a message that has not come from a batch.
func (f templateFields) Count() int {
	count, _ := strconv.Atoi(f.Header[CountHeader])
	return count
}
