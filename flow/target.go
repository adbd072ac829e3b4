package flow

import "context"

// A Target delivers messages.
type Target interface {
	// Send makes exactly one attempt, returns promptly when ctx ends, and runs concurrently up to
	// the connector's workers. A receipt returned beside an error is kept as evidence too.
	Send(ctx context.Context, d Delivery) (Receipt, error)
}

// A Delivery is a message with what earlier attempts left behind.
type Delivery struct {
	Message
	// Checkpoint is what Save last stored for this step, in any attempt, or nil.
	Checkpoint []byte
	// NotArrived says that a person, told that the partner may have the message, has retried this very
	// step since the last attempt. If a look finds no trace of the message, it is to be sent afresh.
	NotArrived bool
	// Takeovers counts the step's attempts that were given up for dead, as after a crash. On a frozen node
	// such an attempt may wake and go on until it next calls Save, so share nothing with it that it could spoil.
	Takeovers int
	// Save stores a checkpoint and returns once it is synced. If it fails, the attempt must end
	// without passing its commit point.
	Save func(ctx context.Context, checkpoint []byte) error
}

// A Receipt is the partner's word on a send or an ack.
type Receipt struct {
	// Summary is one line for people, such as "stored as /inbound/a.xml".
	Summary string `json:"summary,omitempty" cbor:"1,keyasint,omitempty"`
	// Ref is an ID that the partner knows the message by, which `jobs --ref` finds.
	Ref string `json:"ref,omitempty" cbor:"2,keyasint,omitempty"`
	// Disposition and MIC are those of a signed receipt.
	Disposition string `json:"disposition,omitempty" cbor:"3,keyasint,omitempty"`
	MIC         string `json:"mic,omitempty" cbor:"4,keyasint,omitempty"`
	// Evidence is the receipt as it came, which `export` writes out. Keep it under 1 MiB.
	Evidence []byte `json:"-" cbor:"5,keyasint,omitempty"`

	// AwaitAck makes the step wait for an ack under the resend rule.
	AwaitAck bool `json:"-" cbor:"-"`
	// Output goes down the blue path in place of the message that was sent. The engine reads its
	// Body while the attempt's context is still alive, and closes it if it is an io.Closer.
	Output *File `json:"-" cbor:"-"`
}

// An Overwriter is a target that replaces what it delivered before. The engine runs the steps of
// one destination in arrival order, and supersedes an older one that comes after a newer one. See Traits.MayKeepEach.
type Overwriter interface {
	// Destination returns "" if sending m replaces nothing.
	Destination(m Message) string
}

// A Digester is a target that can account for many messages in one send. The engine calls Send
// while Traits.Burst allows it, and gathers the steps beyond that for SendDigest.
type Digester interface {
	// SendDigest makes one attempt for all the deliveries, and returns one error or nil for each.
	SendDigest(ctx context.Context, ds []Delivery) []error
}

// A Prober is a target that can connect and log in without sending. While the connector is down the
// engine tries this first, which spares the store a write.
type Prober interface {
	Probe(ctx context.Context) error
}

// An AckReceiver is a target whose acks arrive on the partners' listener.
type AckReceiver interface {
	AckRoutes() []Route
}

// Acks lets a target report acknowledgments, for the steps of any connector.
type Acks interface {
	// Token returns an unguessable, URL-safe text that is the same for every send of a step.
	Token(step string) string
	// Step returns the step that a token stands for.
	Step(token string) (step string, ok bool)
	// Checkpoint returns a step's connector and checkpoint, or ErrNotFound.
	Checkpoint(ctx context.Context, step string) (Address, []byte, error)
	// Ack returns once the ack is synced, or ErrNotFound. A refusal makes it a negative ack.
	Ack(ctx context.Context, step string, r Receipt, refusal *Failure) error
	// Ignored tells why an ack for a step did not count. The step waits on, and gives that cause and
	// hint if it throws for lack of an ack.
	Ignored(ctx context.Context, step string, why *Failure) error
}

// A Processor turns one message into others.
type Processor interface {
	// Process makes one attempt. Its outputs appear together if it returns nil, else not at all.
	Process(ctx context.Context, m Message, emit Emit) error
}

// Emit takes one output of a processor, and has read its body when it returns. Calls must not overlap.
type Emit func(Output) error

// An Output is one result of a processor.
type Output struct {
	File
	// To replaces the blue path for this output.
	To []Link
	// Item marks the output as one part of the input.
	Item *Item
	// Ref is an ID by which `jobs --ref` finds the processor's step. Of several, the last counts.
	Ref string
	// MoreRefs find it too. Those of all outputs count, so keep them to some thousands.
	MoreRefs []string
	// Summary is the line for people in the receipt of the processor's step. Of several, the last counts.
	Summary string
	// SkipUnchanged drops an item whose key last came with the same bytes and did not fail.
	SkipUnchanged bool
	// Unique holds the output back if its key has passed before. It must be the attempt's only output.
	Unique *Unique
	// Failure makes this item throw at the processor, while the others go on.
	Failure *Failure
	// Answers are for the steps of the Waiter that the settings' WaitLink names. They take effect together
	// with the attempt's success, and the input is their evidence. Emit fails as Temporary if no step has one
	// of their keys.
	//
	// With Item, the output instead gets a step of its own at the processor, which gives the answers, and is
	// retried or throws alone. It is their evidence, and goes down no blue path.
	Answers []Answer
}
