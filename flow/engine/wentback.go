package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// wentBack is what the engine knows of the latest time that its store went back.
type wentBack struct {
	// found is when that was noticed, or nil if it never happened.
	found atomic.Pointer[time.Time]

	mu sync.Mutex
	// told is the one that this process has put in the log.
	told time.Time
}

// loadWentBack must come before connectors are built.
func (e *Engine) loadWentBack(ctx context.Context) error {
	w, err := e.store.WentBack(ctx)
	if w != nil && err == nil {
		e.wentBack.found.Store(&w.Found)
	}
	return err
}

// followWentBack does the engine's part for a store that went back. The store has held the unfinished steps.
func (e *Engine) followWentBack(ctx context.Context) error {
	e.wentBack.mu.Lock()
	defer e.wentBack.mu.Unlock()
	w, err := e.store.WentBack(ctx)
	if w == nil || err != nil {
		return err
	}
	if err := e.doubtSources(ctx, w); err != nil {
		return err
	}
	e.wentBack.found.Store(&w.Found)
	// Connectors from before then remember files that the store has forgotten.
	outdated := slices.ContainsFunc(e.bindings(), func(b *binding) bool { return !b.relisting.builtAfter(w) })
	if outdated && !e.startAfresh() {
		e.housekeeping.resync.at(e.now().Add(storeRetry))
	}

	if !w.Open() {
		e.trouble.of("").Clear(record.ConditionWentBack)
		return nil
	}
	if e.wentBack.told.Equal(w.Found) {
		return nil
	}
	unclaimed, err := e.store.Unclaimed(ctx, w.Found)
	if err != nil {
		return err
	}
	f := e.describeWentBack(w, len(unclaimed))
	e.log.Error(w.String(), "held_steps", w.Held, "unclaimed_payloads", len(unclaimed))
	e.trouble.of("").Raise(record.ConditionWentBack, f)
	e.wentBack.told = w.Found
	return nil
}

func (e *Engine) doubtSources(ctx context.Context, w *rules.WentBack) error {
	if w.SourcesDoubted {
		return nil
	}
	var polled []flow.Address
	for _, b := range e.bindings() {
		if b.poll != nil {
			polled = append(polled, b.Address)
		}
	}
	return e.store.DoubtSources(ctx, polled)
}

func (e *Engine) describeWentBack(w *rules.WentBack, unclaimed int) *flow.Failure {
	cause := w.String()
	if w.Held > 0 {
		cause += fmt.Sprintf(". It holds %s", flow.Plural(w.Held, "unfinished step"))
	}
	if unclaimed > 0 {
		cause += fmt.Sprintf(". It keeps %s that no job names in %s", flow.Plural(unclaimed, "payload file"), e.store.PayloadPlace())
	}
	return flow.Fail(flow.Denied, "%s", cause).
		WithHint("Ask your partners what they have sent and received since.").
		WithCommand("For the way through", "waybill verify")
}

// A relisting follows a polled source until it has offered all its files to a store that went back.
// Only the poller's task changes it, but for incomplete.
type relisting struct {
	// found is the engine's when the connector was built.
	found *time.Time
	// incomplete says that the running pass has asked for another, as for a file that has yet to settle.
	incomplete atomic.Bool
	// began is when the first pass that worked did.
	began time.Time
	done  atomic.Bool
}

// relistWithin ends the relisting of a folder that always has some file on its way in.
const relistWithin = 10 * time.Minute

func (r *relisting) builtAfter(w *rules.WentBack) bool {
	return r.found != nil && r.found.Equal(w.Found)
}

// kept returns nil for a file that the store cannot have forgotten, and no source that is gone can have taken, which spares it the question.
func (in intake) kept(modified time.Time) *store.Kept {
	if !in.Traits.Keeps && !in.isRelisting() && !in.engine.graph.Load().hasGoneKeys() {
		return nil
	}
	return &store.Kept{Modified: modified, UntilStored: !in.Traits.Keeps, Relisted: in.Traits.Keeps || in.isRelisting()}
}

func (b *binding) isRelisting() bool {
	found, r := b.engine.wentBack.found.Load(), &b.relisting
	if b.poll == nil || found == nil {
		return false
	}
	return !r.done.Load() || !r.found.Equal(*found)
}

// pollSource makes a pass, and tells the store of the first full one since it went back.
func (p *poller) pollSource(ctx context.Context) error {
	r, began := &p.relisting, p.engine.now()
	r.incomplete.Store(false)
	err := p.source.Poll(ctx, intake{p.binding})
	if err != nil || r.found == nil || r.done.Load() {
		return err
	}
	r.began = flow.Earliest(r.began, began)
	if r.incomplete.Load() && began.Sub(r.began) < relistWithin {
		return nil
	}
	err = p.engine.store.Listed(ctx, p.Address, *r.found)
	r.done.Store(err == nil)
	return err
}

// Restored takes an operator's word that the store went back.
func (e *Engine) Restored(ctx context.Context, by string) (*rules.WentBack, error) {
	if err := e.store.Restored(ctx); err != nil {
		return nil, err
	}
	if err := e.Record(ctx, store.Action{By: by, Verb: "store restored"}); err != nil {
		return nil, err
	}
	return e.store.WentBack(ctx)
}

// A Reconciliation is an operator's word that all has been done about a store that went back.
type Reconciliation struct {
	DiscardPayloads bool   `json:"discard_payloads,omitempty" doc:"Lets retention remove the payload files that no job names."`
	Note            string `json:"note,omitempty" doc:"Goes on record with the action."`
	By              string `json:"-"`
}

// Reconcile ends the alert and lets retention delete again. Steps that are held stay so.
func (e *Engine) Reconcile(ctx context.Context, r Reconciliation) (*rules.WentBack, error) {
	w, err := e.store.WentBack(ctx)
	if err != nil {
		return nil, err
	}
	if !w.Open() {
		return nil, badRequest{errors.New("the store has not gone back, or that has been reconciled already")}
	}
	unclaimed, err := e.store.Unclaimed(ctx, w.Found)
	if err != nil {
		return nil, err
	}
	if len(unclaimed) > 0 && !r.DiscardPayloads {
		return nil, badRequest{fmt.Errorf("%s has %s that no job names, and there may be no other copy; `waybill verify` lists them. "+
			"Move them elsewhere, or add --discard-payloads to let retention remove them", e.store.PayloadPlace(), flow.Plural(len(unclaimed), "file"))}
	}
	if err := e.store.Reconcile(ctx, w.Found); err != nil {
		return nil, err
	}
	return w, e.Record(ctx, store.Action{By: r.By, Verb: "store reconciled", Object: w.String(), Detail: r.Note})
}
