package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// An attempt is a claim while it is worked on.
type attempt struct {
	*store.Claim
	*observer
	lane    *lane
	binding *binding
	started time.Time
	// ticket is nil unless the target overwrites.
	ticket  *ticket
	outputs *store.Outputs
	// waits are the keys that a Waiter has found, and answers what a processor has read.
	waits   *flow.WaitKeys
	answers *store.Answers
	// parts are those that a processor has looked up as repeats, and refs the further IDs that it has given.
	parts    []flow.Part
	takeover func(flow.Header) flow.Takeover
	refs     []string
	// member is set once a flow.Batcher has admitted the message.
	member *flow.Member
	// stored is closed once the end of the attempt is.
	stored chan struct{}
}

func newAttempt(l *lane, b *binding, claim *store.Claim, now time.Time) *attempt {
	a := &attempt{Claim: claim, observer: newObserver(l.engine.attempts, l.engine), lane: l, binding: b, started: now, stored: make(chan struct{})}
	if b != nil {
		if _, ok := b.connector.(flow.Overwriter); ok {
			a.ticket = l.destinations.join()
		}
	}
	return a
}

// perform makes the attempts, which are one, a digest or a batcher's run, and returns an ending for each.
func perform(b *binding, attempts []*attempt) []store.Ending {
	endings := make([]store.Ending, len(attempts))
	first := attempts[0]
	switch {
	case b == nil:
		// A reload has just removed the connector.
		first.stop(errStopping)
		endings[0] = first.ending(flow.Receipt{}, flow.Fail(flow.Temporary, "the connector is gone"))
	case len(attempts) == 1 || !b.Rule.Batch.IsZero():
		for i, a := range attempts {
			var receipt flow.Receipt
			err := guard(b.log, func() (err error) {
				receipt, err = a.run()
				return err
			})
			endings[i] = a.ending(receipt, err)
		}
	default:
		for i, err := range digest(b, attempts) {
			endings[i] = attempts[i].ending(flow.Receipt{Summary: "sent in a digest of " + flow.Plural(len(attempts), "message")}, err)
		}
	}
	return endings
}

// errOutdated ends an attempt that would put an old file over a newer one.
var errOutdated = errors.New("outdated")

func (a *attempt) run() (flow.Receipt, error) {
	b := a.binding
	kind := rules.KindOf(a.Via)
	if kind.Work == rules.Release {
		return flow.Receipt{Summary: "released"}, nil
	}
	if kind.Work == rules.Pack {
		return a.pack()
	}
	if kind.ReadsSource() {
		if b.poll == nil {
			return flow.Receipt{}, a.wrongType()
		}
		a.watch(b.IdleTimeout)
		if kind.Work == rules.List {
			return flow.Receipt{}, b.poll.pass(a.ctx)
		}
		a.outputs = a.engine.store.Outputs(a.Claim)
		return flow.Receipt{}, a.fetch()
	}

	d, err := a.delivery()
	if err != nil {
		return flow.Receipt{}, err
	}
	if err := a.awaitOlderVersion(); err != nil {
		return flow.Receipt{}, flow.AsFailure(err)
	}
	if kind.Work == rules.GiveAnswers {
		return flow.Receipt{}, a.findWaits(a.ToAnswer)
	}
	switch c := b.connector.(type) {
	case flow.Waiter:
		a.watch(b.IdleTimeout)
		return flow.Receipt{}, a.findKeys(c, d.Message)
	case flow.Processor:
		a.watch(b.IdleTimeout)
		a.outputs = a.engine.store.Outputs(a.Claim)
		var receipt flow.Receipt
		emit := a.guardedEmit()
		err := c.Process(a.ctx, d.Message, func(out flow.Output) error {
			receipt.Ref = cmp.Or(out.Ref, receipt.Ref)
			receipt.Summary = cmp.Or(out.Summary, receipt.Summary)
			a.refs = append(a.refs, out.MoreRefs...)
			return emit(out)
		})
		return receipt, err
	case flow.Batcher:
		return flow.Receipt{}, a.admit(c, d.Message)
	case flow.Target:
		if err := a.awaitDestination(d.Message); err != nil {
			return flow.Receipt{}, err
		}
		a.watch(b.IdleTimeout)
		receipt, err := c.Send(a.ctx, d)
		if _, classed := errors.AsType[*flow.Failure](err); err != nil && !classed && b.Rule.Repeat == flow.RepeatDoubles && isPartnersError(a.ctx, err) {
			err = flow.AsFailure(err).MayHaveDelivered() // nothing says that it has not
		}
		return receipt, a.passOn(receipt, err)
	}
	return flow.Receipt{}, a.wrongType()
}

// isPartnersError leaves out the engine's own reasons to end an attempt.
func isPartnersError(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !errors.Is(err, flow.ErrUnavailable) && !errors.Is(err, errOutdated) && !errors.Is(err, store.ErrLostClaim)
}

func (a *attempt) wrongType() error {
	return flow.Fail(flow.Denied, "%s is now a %s, which cannot do this step", a.binding.name, a.binding.Type.Name).
		WithHint("Give the name back to a connector of the old type, or cancel the step.")
}

// passOn keeps what a target wants sent down the blue path in place of its message.
func (a *attempt) passOn(r flow.Receipt, sendErr error) error {
	if r.Output == nil {
		return sendErr
	}
	if closer, ok := r.Output.Body.(io.Closer); ok {
		defer closer.Close()
	}
	if sendErr != nil || r.AwaitAck || a.PassedOn || len(a.binding.Rule.Next) == 0 {
		return sendErr
	}
	a.outputs = a.engine.store.Outputs(a.Claim)
	if err := a.emit(flow.Output{File: *r.Output}); err != nil {
		return flow.AsFailure(err).MayHaveDelivered()
	}
	return nil
}

func (a *attempt) delivery() (flow.Delivery, error) {
	e := a.engine
	m := flow.Message{
		Name: a.Name, Header: a.Header, Job: a.Job, Step: a.Step, Flow: a.binding.name.Flow(), Connector: a.binding.name.Name(),
		Received: a.Received.In(e.Config().Site.Timezone), Item: a.Item, Error: a.Error, Report: a.Report, Counters: a, Parts: a,
	}
	if a.Item != nil && a.binding.Rule.Mails {
		job, err := e.store.Summary(a.ctx, a.Job)
		if err != nil {
			return flow.Delivery{}, flow.AsFailure(err)
		}
		m.File = job.Name
	}
	var err error
	if a.Loaded == nil {
		a.Loaded, err = e.store.ClaimedPayload(a.ctx, a.Claim)
		if err != nil {
			return flow.Delivery{}, flow.AsFailure(err)
		}
	}
	m.Payload = observedPayload{a.Loaded, a.observer}
	m.ItemData = m.Payload
	if a.ItemData != 0 && a.ItemData != a.Payload {
		m.ItemData, err = e.store.Payload(a.ctx, a.ItemData)
		if err != nil {
			return flow.Delivery{}, flow.AsFailure(err)
		}
	}
	return flow.Delivery{Message: m, Checkpoint: a.Checkpoint, NotArrived: a.NotArrived, Takeovers: a.Takeovers, Save: a.save}, nil
}

func (a *attempt) save(ctx context.Context, checkpoint []byte) error {
	defer a.Progress()
	return a.engine.store.Checkpoint(ctx, a.Claim, checkpoint)
}

// awaitOlderVersion keeps a new version of an item from landing before an old one that is on its way.
func (a *attempt) awaitOlderVersion() error {
	for _, id := range a.Behind {
		for {
			older, err := a.engine.store.Step(a.ctx, id)
			if err != nil && !errors.Is(err, flow.ErrNotFound) {
				return err
			}
			if older.State != record.Sending {
				break
			}
			sleep(a.ctx, 50*time.Millisecond)
		}
	}
	return nil
}

// awaitDestination keeps the steps of one destination in order.
func (a *attempt) awaitDestination(m flow.Message) error {
	if a.ticket == nil {
		return nil
	}
	a.Destination = a.binding.connector.(flow.Overwriter).Destination(m)
	if err := a.ticket.await(a.ctx, a.Destination); err != nil || a.Destination == "" {
		return asFailure(err)
	}
	for {
		switch lock, err := a.engine.store.LockDestination(a.ctx, a.Claim); {
		case err != nil || lock == store.LockAcquired:
			return asFailure(err)
		case lock == store.LockOutdated && a.binding.Traits.MayKeepEach:
			return rules.WouldOverwrite(a.Step)
		case lock == store.LockOutdated:
			return errOutdated
		}
		sleep(a.ctx, 100*time.Millisecond) // another node has it
	}
}

// asFailure classes an error that came before any send, so that its outcome counts as known.
func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return flow.AsFailure(err)
}

// guardedEmit is emit for outputs that may be far larger than the input, and must not fill the disk.
func (a *attempt) guardedEmit() flow.Emit {
	disk := a.engine.store.OutputGuard()
	return func(out flow.Output) error {
		if out.Body != nil {
			out.Body = disk.Watch(out.Body)
		}
		return a.emit(out)
	}
}

func (a *attempt) emit(out flow.Output) error {
	if err := context.Cause(a.ctx); err != nil {
		return err
	}
	if err := a.takeAnswers(&out); err != nil {
		return err
	}
	file, err := a.engine.stage(a.ctx, out.File)
	if err != nil {
		return err
	}
	to := a.binding.Rule.Next
	if out.To != nil {
		to = make([]flow.Address, len(out.To))
		for i, link := range out.To {
			to[i] = a.binding.names.ID(flow.Address(link))
		}
	}
	defer a.Progress()
	return a.outputs.Add(a.ctx, store.Output{
		File: file, To: to, Item: out.Item, SkipUnchanged: out.SkipUnchanged, Failure: a.engine.clean(out.Failure), Answers: out.Answers,
		Unique: out.Unique, IsProof: out.IsProof, Chosen: out.To != nil,
	})
}

func digest(b *binding, attempts []*attempt) []error {
	errs := make([]error, len(attempts))
	var deliveries []flow.Delivery
	var places []int
	for i, a := range attempts {
		var d flow.Delivery
		d, errs[i] = a.delivery()
		if errs[i] == nil {
			deliveries, places = append(deliveries, d), append(places, i)
		}
	}
	// Canceling one step must not stop the mail about the others.
	w := b.observe(b.engine.attempts)
	defer w.end()
	var sent []error
	crash := guard(b.log, func() error {
		sent = b.connector.(flow.Digester).SendDigest(w.ctx, deliveries)[:len(deliveries)]
		return nil
	})
	for i, place := range places {
		errs[place] = crash
		if crash == nil {
			errs[place] = sent[i]
		}
	}
	return errs
}

func (a *attempt) ending(receipt flow.Receipt, err error) store.Ending {
	e := a.engine
	receipt = e.cleanReceipt(receipt)
	result := rules.Result{Receipt: receipt, Outdated: errors.Is(err, errOutdated), Log: a.notes(), Waits: a.waits}
	if err != nil && !result.Outdated {
		result.Failure, result.Stopped = a.failure(err), errors.Is(context.Cause(a.ctx), errStopping)
		if _, classed := errors.AsType[*flow.Failure](err); !classed && a.ctx.Err() != nil && a.binding.Rule.Repeat != flow.RepeatSafe {
			result.Failure.Unknown = !rules.KindOf(a.Via).ReadsSource()
		}
		if result.Failure.Class == flow.Rejected {
			result.Stopped = false
		}
	}
	a.end()
	if err != nil && a.outputs != nil {
		if err := a.outputs.Discard(context.Background()); err != nil {
			e.log.Warn("cannot remove the outputs of a failed attempt", "step", a.Step, "error", err)
		}
		a.outputs = nil
	}
	return store.Ending{
		Claim: a.Claim, Result: result, Outputs: a.outputs, Answers: a.answers, Member: a.member,
		Parts: a.parts, Takeover: a.takeover, Refs: a.refs,
	}
}

// ended follows the storing of the attempt's end.
func (a *attempt) ended(r rules.Result) {
	close(a.stored)
	if a.ticket != nil {
		a.ticket.leave()
	}
	if b := a.lane.binding(); b != nil && b.poll != nil && r.Failure == nil && rules.KindOf(a.Via).ReadsSource() {
		b.poll.again(0) // to let go of the file, or to end the outage
	}
	if log := a.engine.log; r.Failure != nil && log.IsDebug() {
		log.Debug("attempt failed", "connector", a.engine.addressOf(a.Connector), "step", a.Step, "name", a.Name, "class", r.Failure.Class, "cause", r.Failure.Cause)
	}
}
