package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// batchRun is the most steps that the worker of a flow.Batcher takes at once. As for a digest, one worker
// takes all that are due and stores their ends together. So they join in order, and share a commit.
const batchRun = 200

// admit is the attempt at a message that is to join a batch.
func (a *attempt) admit(batcher flow.Batcher, m flow.Message) error {
	a.watch(a.binding.IdleTimeout)
	if err := context.Cause(a.ctx); err != nil { // it has waited for others in its run
		return err
	}
	member, err := batcher.Admit(a.ctx, m)
	if err == nil {
		err = a.vet(m, &member, a.binding.Rule.Next)
	}
	if err == nil {
		a.member = &member
	}
	return err
}

// vet asks the connectors that will get the batch unchanged about a message that is to join it.
func (a *attempt) vet(m flow.Message, member *flow.Member, connectors []flow.ConnectorID) error {
	for _, id := range connectors {
		next := a.engine.lane(id).binding()
		if next == nil {
			continue
		}
		if next.PassesUnchanged() {
			if err := a.vet(m, member, next.Rule.Next); err != nil {
				return err
			}
		}
		vetter, ok := next.connector.(flow.Vetter)
		if !ok {
			continue
		}
		shape, err := vetter.Vet(a.ctx, m)
		if err != nil {
			failure := *flow.AsFailure(err)
			failure.Cause = fmt.Sprintf("%s would not take %s: %s", next.name, flow.Line(m.Name), failure.Cause)
			return &failure
		}
		member.Shape = cmp.Or(member.Shape, shape)
	}
	return nil
}

// pack is the attempt at the first step of a batch's job.
func (a *attempt) pack() (flow.Receipt, error) {
	batcher, ok := a.binding.connector.(flow.Batcher)
	if !ok {
		return flow.Receipt{}, a.wrongType()
	}
	a.watch(a.binding.IdleTimeout)
	receipt, err := a.packOnce(batcher)
	if err == nil || a.ctx.Err() != nil || !blamesFile(err) {
		return receipt, err
	}
	// A member was sound when it joined. But its payload may since have been damaged, or the settings changed.
	ejected, ejectErr := a.ejectBadMembers(batcher)
	if ejected == 0 || ejectErr != nil {
		return receipt, errors.Join(err, ejectErr)
	}
	flow.Note(a.ctx, "took out %s that could not be packed", flow.Plural(ejected, "member"))
	if err := a.outputs.Discard(a.ctx); err != nil {
		return receipt, err
	}
	return a.packOnce(batcher)
}

// blamesFile says that an error would not pass by itself.
func blamesFile(err error) bool {
	class := flow.AsFailure(err).Class
	return class == flow.Rejected || class == flow.Denied
}

func (a *attempt) packOnce(batcher flow.Batcher) (flow.Receipt, error) {
	st := a.engine.store
	a.outputs = st.Outputs(a.Claim)
	job, err := st.Summary(a.ctx, a.Job)
	if err != nil {
		return flow.Receipt{}, err
	}
	if job.Members == 0 {
		return flow.Receipt{Summary: "no member is left, so there is nothing to send"}, nil
	}
	a.Loaded, err = st.Stage(strings.NewReader(""))
	if err != nil {
		return flow.Receipt{}, err
	}
	d, err := a.delivery()
	if err != nil {
		return flow.Receipt{}, err
	}
	batch := flow.Batch{Message: d.Message, Members: a.members}
	batch.Header = flow.Header{}
	maps.Copy(batch.Header, a.Header)
	batch.Header[flow.CountHeader] = strconv.Itoa(job.Members)
	if job.Group != "" {
		batch.Header[flow.GroupHeader] = job.Group
	}
	return flow.Receipt{Summary: "packed " + flow.Plural(job.Members, "file")}, batcher.Pack(a.ctx, batch, a.guardedEmit())
}

// members is flow.Batch.Members.
func (a *attempt) members(yield func(flow.Message, error) bool) {
	for claim, err := range a.engine.store.BatchMembers(a.ctx, a.Job) {
		var m flow.Message
		if err == nil {
			m, err = a.memberMessage(claim)
		}
		if !yield(m, err) {
			return
		}
	}
}

func (a *attempt) memberMessage(member *store.Claim) (flow.Message, error) {
	a.Progress()
	d, err := (&attempt{Claim: member, observer: a.observer, binding: a.binding}).delivery()
	return d.Message, err
}

// ejectBadMembers has each member admitted again, and throws those that are refused or damaged.
func (a *attempt) ejectBadMembers(batcher flow.Batcher) (ejected int, err error) {
	var bad []store.Ejection
	var sound rules.OpenBatch
	for claim, err := range a.engine.store.BatchMembers(a.ctx, a.Job) {
		if err != nil {
			return ejected, err
		}
		member, err := a.readmit(batcher, claim)
		if err == nil && sound.Members == 0 {
			sound.Shape = member.Shape
		}
		if misfit := sound.Misfit(member); err == nil && misfit != nil {
			err = misfit
		}
		if err == nil {
			sound.Add(new(record.Step), member)
		}
		if err != nil && !blamesFile(err) {
			return ejected, err
		}
		if err != nil {
			bad = append(bad, store.Ejection{Step: claim.Step, Why: *a.engine.clean(flow.AsFailure(err))})
			ejected++
		}
		if len(bad) == store.Chunk {
			if err := a.engine.store.Eject(a.ctx, a.Claim, bad); err != nil {
				return ejected, err
			}
			bad = nil
		}
	}
	return ejected, a.engine.store.Eject(a.ctx, a.Claim, bad)
}

func (a *attempt) readmit(batcher flow.Batcher, member *store.Claim) (flow.Member, error) {
	m, err := a.memberMessage(member)
	if err != nil {
		return flow.Member{}, err
	}
	payload, err := m.Payload.Open()
	if err != nil {
		return flow.Member{}, err
	}
	defer payload.Close()
	if _, err := io.Copy(io.Discard, payload); err != nil {
		return flow.Member{}, err
	}
	return batcher.Admit(a.ctx, m)
}

// closeBatches is Poll for a connector that makes batches.
func (e *Engine) closeBatches(ctx context.Context, b *binding, by string) (Pass, error) {
	pass := Pass{Connector: b.name, Ended: true, Closed: new(store.Gathering)}
	var err error
	pass.Closed.Batches, pass.Closed.Files, err = e.store.CloseBatches(ctx, b.Address, by)
	if err != nil {
		return pass, err
	}
	nodes, err := e.store.Nodes(ctx)
	pass.Running = e.Running() || len(nodes) > 0
	return pass, errors.Join(err, e.Record(ctx, store.Action{By: by, Verb: "poll", Object: string(b.name)}))
}

func (p Pass) describeClosed() string {
	if p.Closed.Batches == 0 {
		return fmt.Sprintf("%s has no open batch.", p.Connector)
	}
	text := fmt.Sprintf("%s has closed %s with %s.", p.Connector, batchCount(p.Closed.Batches), flow.Plural(p.Closed.Files, "file"))
	if !p.Running {
		text += " Waybill is not running, so they go when it starts."
	}
	return text
}

func batchCount(n int) string {
	if n == 1 {
		return "1 batch"
	}
	return flow.Plural(n, "batche")
}

// A Waiting is what a connector keeps for its batches.
type Waiting struct {
	Connector flow.Address `json:"connector"`
	// Open is the batches that have yet to close.
	Open store.Gathering `json:"open"`
	// Undelivered counts the members of closed batches that have failed, or are still on their way.
	Undelivered int `json:"undelivered"`
}

// Describe words it, with when for a time.
func (w Waiting) Describe(when func(time.Time) string) string {
	var sentences []string
	if w.Open.Batches > 0 {
		text := fmt.Sprintf("%s has %s waiting in %s", w.Connector, flow.Plural(w.Open.Files, "file"), batchCount(w.Open.Batches))
		if w.Open.Closes.IsZero() {
			sentences = append(sentences, text+", until more come.")
		} else {
			sentences = append(sentences, text+", until "+when(w.Open.Closes)+".")
		}
	}
	if w.Undelivered > 0 {
		sentences = append(sentences, fmt.Sprintf("%s has %s in closed batches that are not delivered yet.", w.Connector, flow.Plural(w.Undelivered, "file")))
	}
	return strings.Join(sentences, " ")
}

// waitingAt returns nil for a connector with no members.
func (e *Engine) waitingAt(ctx context.Context, connector flow.ConnectorID, tally store.Tally) (*Waiting, error) {
	if tally.Steps.Batched == 0 {
		return nil, nil //nolint:nilnil // nothing waits
	}
	open, err := e.store.Gathering(ctx, connector)
	return &Waiting{Connector: e.addressOf(connector), Open: open, Undelivered: max(tally.Steps.Batched-open.Files, 0)}, err
}

// checkMembers warns of open batches at a connector that has become another type, and so will never close them.
func (e *Engine) checkMembers(ctx context.Context, tallies map[flow.ConnectorID]store.Tally) (stuck map[flow.ConnectorID]bool, err error) {
	stuck = map[flow.ConnectorID]bool{}
	for _, b := range e.bindings() {
		if tallies[b.Address].Steps.Batched == 0 || !b.Rule.Batch.IsZero() {
			continue
		}
		open, err := e.store.Gathering(ctx, b.Address)
		if err != nil {
			return nil, err
		}
		stuck[b.Address] = open.Files > 0
		if open.Files > 0 {
			e.trouble.of(b.Address).Raise(record.ConditionParked,
				flow.Fail(flow.Denied, "%s makes no batches any more, and has %s parked in open ones", b.name, flow.Plural(open.Files, "file")).
					WithHint("They are kept, and go on if it gets its old type back.").
					WithCommand("To drop them", "waybill cancel --status batched --connector "+string(b.name)))
		}
	}
	return stuck, nil
}

// settleBatches does at once what runRelease does in a running engine, so that a command's effect shows.
func (e *Engine) settleBatches(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		more, err = e.store.Settle(ctx)
	}
	return err
}
