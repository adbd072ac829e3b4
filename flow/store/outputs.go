package store

import (
	"context"
	"errors"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// An Output is one result of an attempt, as in flow.Output. To is its whole blue path.
type Output struct {
	File
	To            []flow.Address
	Item          *flow.Item
	SkipUnchanged bool
	Unique        *flow.Unique
	Failure       *flow.Failure
	// Answers are those of an item.
	Answers []flow.Answer
	// IsProof is as in flow.File.
	IsProof bool
	// Chosen says that To is the processor's choice, and not its `next`.
	Chosen bool
}

// stagedOutput is an Output as stored. It has either a payload of the job, or a blob that is no row yet.
type stagedOutput struct {
	Name          string         `cbor:"1,keyasint"`
	Header        flow.Header    `cbor:"2,keyasint,omitempty"`
	Payload       int64          `cbor:"3,keyasint,omitempty"`
	Blob          blob           `cbor:"4,keyasint"`
	To            []flow.Address `cbor:"5,keyasint,omitempty"`
	Item          *flow.Item     `cbor:"6,keyasint,omitempty"`
	SkipUnchanged bool           `cbor:"7,keyasint,omitempty"`
	Failure       *flow.Failure  `cbor:"8,keyasint,omitempty"`
	Answers       []flow.Answer  `cbor:"40,keyasint,omitempty"`
	IsProof       bool           `cbor:"41,keyasint,omitempty"`
	Chosen        bool           `cbor:"42,keyasint,omitempty"`
	// Unedited is the first step of the same item in the file before the edit, or 0.
	Unedited int64 `cbor:"21,keyasint,omitempty"`
	// Task is what is left to do for an earlier item before this one gets its steps.
	Task *itemTask `cbor:"20,keyasint,omitempty"`
}

// Outputs gathers the results of one attempt in bounded memory. Nothing sees them until Finish
// publishes them, and Release then makes their steps a chunk at a time.
type Outputs struct {
	store *Store
	claim *Claim
	// chunk is what is not yet staged, and bytes its weight.
	chunk         []stagedOutput
	bytes         int
	count, chunks int
	files         []*Payload
	unique        *flow.Unique
}

const (
	chunkBytes = 1 << 20
	// MaxOutputs is the most outputs of one attempt, which leaves a job room for the steps after them.
	MaxOutputs = 10_000_000
)

// Outputs begins the results of an attempt.
func (s *Store) Outputs(c *Claim) *Outputs { return &Outputs{store: s, claim: c} }

// Add takes one output.
func (o *Outputs) Add(ctx context.Context, out Output) error {
	if o.unique != nil || out.Unique != nil && (o.count > 0 || out.Unique.Key == "") {
		return errors.New("a unique output needs a key, and must be the only one")
	}
	o.unique = out.Unique
	staged := stagedOutput{
		Name: out.Name, Header: out.Header, Payload: out.Payload.key, Blob: out.Payload.blob,
		To: out.To, Item: out.Item, SkipUnchanged: out.SkipUnchanged, Failure: out.Failure, Answers: out.Answers, IsProof: out.IsProof,
		Chosen: out.Chosen,
	}
	if staged.Payload != 0 {
		staged.Blob.File, staged.Blob.Data = "", nil
	} else if staged.Blob.File != "" {
		o.files = append(o.files, out.Payload)
	}
	o.chunk, o.bytes, o.count = append(o.chunk, staged), o.bytes+staged.size(), o.count+1
	if o.count > MaxOutputs {
		return flow.Fail(flow.Rejected, "the file has more than %s", flow.Plural(MaxOutputs, "item")).WithHint("Send it in smaller parts.")
	}
	if len(o.chunk) < Chunk && o.bytes < chunkBytes || o.unique != nil {
		return nil
	}
	if err := o.store.roomForSteps(ctx, len(out.To)); err != nil {
		return err
	}
	if o.chunks == 0 && o.claim.Repeated {
		if err := o.store.unstage(ctx, o.claim.Step, o.claim.Attempt); err != nil {
			return err
		}
	}
	body := encode(o.chunk)
	err := o.store.whileHeld(ctx, o.claim, func(b *batch, s *stepRow) { b.put(stagedTable, s.key, int64(o.chunks), body) })
	o.chunk, o.bytes, o.chunks = nil, 0, o.chunks+1
	return err
}

// Discard removes the outputs of an attempt that has failed. It must come before Finish.
func (o *Outputs) Discard(ctx context.Context) error {
	if o.chunks > 0 {
		if err := o.store.unstage(ctx, o.claim.Step, o.claim.Attempt); err != nil {
			return err
		}
	}
	for _, p := range o.files {
		p.Discard()
	}
	return nil
}

var stagedTable = newTable("staged", []string{"step", "seq", "body"}, "ON CONFLICT (step, seq) DO UPDATE SET "+replacing("body"))

// unstage removes what attempts of a step have staged, as long as the given one is running.
func (s *Store) unstage(ctx context.Context, step, attempt string) error {
	for removed := int64(1); removed > 0; {
		err := s.whileHeld(ctx, &Claim{Step: step, Attempt: attempt}, func(b *batch, row *stepRow) {
			b.flush()
			removed = b.changes(`DELETE FROM staged WHERE step = $1 AND seq IN (SELECT seq FROM staged WHERE step = $1 LIMIT 16)`, row.key)
		})
		if errors.Is(err, ErrLostClaim) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) publish(s *stepRow, o *Outputs) {
	s.HandedOn = o.count == 0 || o.chunks > 0 || slices.ContainsFunc(o.chunk, func(out stagedOutput) bool {
		return len(out.To) > 0 || out.Failure != nil || len(out.Answers) > 0
	})
	last, count := o.chunk, o.count
	compares := s.mustCompare() && slices.ContainsFunc(last, func(out stagedOutput) bool { return out.Item != nil })
	// Outputs keep their order: these wait if earlier ones of the connector do.
	if o.chunks == 0 && !compares && !b.hasPublished(s.address) {
		last = b.release(s, last)
		count = len(last)
		if count == 0 {
			return
		}
	}
	b.flush()
	b.exec(`DELETE FROM staged WHERE step = $1 AND seq > $2`, s.key, int64(o.chunks))
	b.put(stagedTable, s.key, int64(o.chunks), encode(last))
	b.exec(`INSERT INTO published (step, connector) VALUES ($1, $2)`, s.key, string(s.address))
	b.queueOf(s.address).nonePublished = false
	b.countPublished(s.job, count)
	b.news.Published = true
}

// hasPublished says whether outputs of a connector wait for Release.
func (b *batch) hasPublished(connector flow.Address) bool {
	q := b.queueOf(connector)
	if !q.nonePublished {
		q.nonePublished = !b.row(`SELECT step FROM published WHERE connector = $1 LIMIT 1`, args{string(connector)}, new(int64))
	}
	return !q.nonePublished
}

func (b *batch) countPublished(j *jobRow, n int) {
	j.Counts.Add(record.Queued, n)
	j.Outcomes.Add(record.Queued, n)
	b.saveJob(j)
}
