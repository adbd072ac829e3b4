package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// intake is flow.Intake for one source.
type intake struct{ *binding }

// open returns why the source may take nothing now, or nil.
func (in intake) open() error {
	if reason := in.lane.holdReason(); reason != "" && in.lane.binding() != nil {
		return fmt.Errorf("%w: %s %s", flow.ErrUnavailable, in.name, reason)
	}
	if in.poll != nil && !in.engine.cluster.mayPoll(in.binding) {
		return store.ErrNotLeased
	}
	return in.engine.room()
}

func (in intake) origin(key string) store.Origin {
	return store.Origin{Source: in.Address, OnFailed: in.OnJobFailed, Key: key, Polled: in.poll != nil, Wiring: rules.WiringID(in.wiring.Load())}
}

func (in intake) Accept(ctx context.Context, a flow.Arrival) (flow.Accepted, error) {
	if err := in.open(); err != nil {
		return flow.Accepted{}, err
	}
	if len(a.Files) == 0 {
		return flow.Accepted{}, errors.New("an arrival needs a file")
	}
	e := in.engine
	arrival := store.Arrival{Origin: in.origin(a.Key), To: in.Rule.Next, Via: record.ViaNext}
	arrival.Lasting, arrival.Ref, arrival.Answer = a.Lasting, a.Ref, a.Answer
	arrival.Edits, arrival.Completes, arrival.Hold = a.Supersedes, a.Completes, e.clean(a.Hold)
	if a.Lasting {
		arrival.Kept = in.kept(a.Files[0].Modified)
	}
	for _, f := range a.Files {
		file, err := e.stage(ctx, f)
		if err != nil {
			return flow.Accepted{}, err
		}
		if f.Body != nil {
			defer file.Payload.Discard()
		}
		arrival.Files = append(arrival.Files, file)
	}
	for _, extra := range []struct {
		given  *flow.File
		staged **store.File
	}{{a.Reply, &arrival.Reply}, {a.Proof.Signed, &arrival.Proof.Signed}, {a.Proof.Receipt, &arrival.Proof.Receipt}} {
		if extra.given == nil {
			continue
		}
		file, err := e.stage(ctx, *extra.given)
		if err != nil {
			return flow.Accepted{}, err
		}
		if extra.given.Body != nil {
			defer file.Payload.Discard()
		}
		*extra.staged = &file
	}
	hold, err := in.doubtRepeated(ctx, a)
	if err != nil {
		return flow.Accepted{}, err
	}
	arrival.Hold = cmp.Or(arrival.Hold, hold)
	accepted, err := e.store.Accept(ctx, arrival)
	flow.Progress(ctx)
	if err != nil {
		if !errors.Is(err, store.ErrNotLeased) {
			e.storeFailed(ctx, err)
		}
		return accepted, err
	}
	if a.Supersedes != "" || a.Completes != "" {
		err = e.store.SupersedeEarlier(ctx, accepted.Job)
	}
	return accepted, err
}

// doubtRepeated comes before the new job, so that a crash can leave no failed step on offer beside it. It returns why
// the new job must wait, if it is too late for that.
func (in intake) doubtRepeated(ctx context.Context, a flow.Arrival) (hold *flow.Failure, _ error) {
	if len(a.Repeats) == 0 {
		return hold, nil
	}
	st, name := in.engine.store, a.Files[0].Name
	known, err := st.Lookup(ctx, in.Address, a.Key)
	if err != nil || len(known) > 0 { // a known key makes no new job
		return hold, err
	}
	for _, twin := range a.Repeats {
		var earlier record.Job
		err := st.DoubtFailed(ctx, twin.Job, rules.TwinCause(twin, name))
		if err == nil {
			earlier, err = st.Summary(ctx, twin.Job)
		}
		if err == nil {
			hold = cmp.Or(hold, rules.HoldForTwin(earlier, name))
		} else if !errors.Is(err, flow.ErrNotFound) {
			return nil, err
		}
	}
	return hold, nil
}

// stage stores a file's body, or finds the payload that the engine already holds.
func (e *Engine) stage(ctx context.Context, f flow.File) (file store.File, err error) {
	file = store.File{Name: f.Name, Header: f.Header, Mode: f.Mode}
	switch p := f.Payload.(type) {
	case nil:
		file.Payload, err = e.keep(ctx, f.Body, e.store.Stage)
	case *store.Payload:
		file.Payload = p
	case observedPayload:
		file.Payload = p.Payload
	default:
		err = fmt.Errorf("a payload of type %T is not the engine's", p)
	}
	return file, err
}

func (e *Engine) keep(ctx context.Context, body io.Reader, stage func(io.Reader) (*store.Payload, error)) (*store.Payload, error) {
	observed := &observedBody{ctx: ctx, body: body}
	defer observed.stored()
	payload, err := stage(observed)
	if errors.Is(err, flow.ErrUnavailable) {
		e.cannotStore(err)
	}
	return payload, err
}

func (in intake) Stage(ctx context.Context, body io.Reader) (flow.Staged, error) {
	if err := in.open(); err != nil {
		return nil, err
	}
	payload, err := in.engine.keep(ctx, body, in.engine.store.Hold)
	if err != nil {
		return nil, err
	}
	return payload, nil
}

func (in intake) Defer(ctx context.Context, key, name string, cause error) error {
	if err := in.open(); err != nil {
		return err
	}
	f := in.engine.clean(flow.AsFailure(cause))
	origin := in.origin(key)
	origin.Kept = in.kept(time.Time{})
	_, err := in.engine.store.Admit(ctx, origin, name, record.ViaFetch, func(m rules.Machine, s *record.Step) rules.Changes {
		return m.Failed(s, rules.NewAttemptID(), m.Now, *f)
	})
	return err
}

func (in intake) Keys(ctx context.Context) iter.Seq2[flow.Known, error] {
	return in.engine.store.Keys(ctx, in.Address)
}

func (e *Engine) goneKeys(ctx context.Context) iter.Seq2[flow.Known, error] {
	return func(yield func(flow.Known, error) bool) {
		for _, source := range e.store.Names().GoneSources {
			for known, err := range e.store.Keys(ctx, source) {
				if !yield(known, err) {
					return
				}
			}
		}
	}
}

func (in intake) Lookup(ctx context.Context, keys ...string) ([]flow.Known, error) {
	known, err := in.engine.store.Lookup(ctx, in.Address, keys...)
	if err != nil {
		return nil, err
	}
	return known, in.markCanceled(ctx, known)
}

func (in intake) Remember(ctx context.Context, known ...flow.Known) error {
	return in.engine.store.Remember(ctx, in.Address, known...)
}

func (in intake) Recent(ctx context.Context, name string, within time.Duration) iter.Seq2[flow.Taken, error] {
	return in.engine.store.Recent(ctx, in.Address, name, in.engine.now().Add(-within))
}

func (in intake) Forget(ctx context.Context, keys ...string) error {
	return in.engine.store.Forget(ctx, in.Address, keys...)
}

func (in intake) Again(d time.Duration) {
	if in.poll != nil {
		in.relisting.incomplete.Store(true)
		in.poll.settles(d)
	}
}
