package engine

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// listenRetry is the wait before a Listener that failed is called again.
const listenRetry = 5 * time.Second

// A binding is a connector built from its settings. A reload that changes them makes a new one.
type binding struct {
	// In Node, the address and the paths are IDs. name is the address in the flow file, and names are that file's.
	*config.Node
	name           flow.Address
	names          rules.Names
	engine         *Engine
	lane           *lane
	connector      flow.Connector
	log            hclog.Logger
	pace           pace
	poll           *poller
	failureHandler *task
	made           time.Time
	// areas are the folders on which it needs a lease, where nodes share a store.
	areas     []rules.Area
	changes   jobChanges
	relisting relisting
	// wiring is the rules.WiringID of the last flow file in which the binding was in force.
	wiring atomic.Uint64
	// started is set once the source has the memory of its forerunners. Until then it takes nothing, whatever wakes it.
	started atomic.Bool

	// ctx ends when the source must stop taking files. serving counts Listen and Watch.
	ctx      context.Context
	cancel   context.CancelFunc
	serving  sync.WaitGroup
	attempts sync.WaitGroup
	closed   sync.Once
}

func (e *Engine) newBinding(node *config.Node, names rules.Names, site flow.Site) *binding {
	name := names.Address(node.Address)
	b := &binding{Node: node, name: name, names: names, engine: e, lane: e.lane(node.Address), log: e.log.With("connector", name), pace: newPace(node)}
	b.made = e.now()
	b.relisting.found = e.wentBack.found.Load()
	b.ctx, b.cancel = context.WithCancel(context.Background())
	if e.store.Shared() {
		b.areas = node.Areas()
	}
	env := flow.Env{
		Address: name, ID: node.Address, Inherited: names.InheritedBy(node.Address), Site: site, InOrder: node.InOrder, HasNext: len(node.Rule.Next) > 0,
		Requeued: node.Requeued, BringsAnswers: len(node.Rule.BringsAnswersTo) > 0, Log: b.log, Now: e.opts.Now, Commons: &e.commons,
		Retention: e.retentionByClock, Installation: e.installation,
		Keys: intake{b}.Keys, GoneKeys: e.goneKeys,
		State: state{e.store, node.Address}, Acks: ownAcks{acks{e}, b}, Trouble: e.trouble.of(node.Address),
	}
	if node.Unusable == nil {
		b.construct(env)
	}
	if node.Unusable != nil {
		b.connector = b.newStandIn(env)
		return b
	}
	if p, ok := b.connector.(flow.Poller); ok {
		b.poll = newPoller(b, p)
	}
	if _, ok := b.connector.(flow.FailureHandler); ok {
		b.failureHandler = e.tasks.task(b.runFailureHandler)
	}
	return b
}

// construct parks a connector whose constructor panics.
func (b *binding) construct(env flow.Env) {
	crash := guard(b.log, func() error {
		b.connector = b.Type.New(b.Settings, env)
		return nil
	})
	if crash != nil {
		b.Unusable = config.Problems{{File: b.Place.File, Line: b.Place.Line, Column: b.Place.Column, Text: flow.AsFailure(crash).Cause}}
	}
}

// start sets a source going.
func (b *binding) start() {
	if !b.Enabled {
		return
	}
	b.started.Store(true)
	b.wakeSource()
	if l, ok := b.connector.(flow.Listener); ok {
		b.serving.Go(func() { b.listen(l) })
	}
	if w, ok := b.connector.(flow.Watcher); ok && b.poll != nil && !b.engine.once {
		b.serving.Go(func() { w.Watch(b.ctx, b.poll.hint) })
	}
}

func (b *binding) wakeSource() {
	if b.poll != nil {
		b.poll.task.soon()
	}
	if b.failureHandler != nil {
		b.changes.doubt()
		b.failureHandler.soon()
	}
}

// stop ends a source's own work. Attempts go on.
func (b *binding) stop() {
	b.cancel()
	b.serving.Wait()
}

// close waits for the connector's work to end, and then closes it.
func (b *binding) close() {
	b.attempts.Wait()
	b.closed.Do(func() {
		b.lane.polling.Lock()
		defer b.lane.polling.Unlock()
		b.lane.handlingFailures.Lock()
		defer b.lane.handlingFailures.Unlock()
		if closer, ok := b.connector.(io.Closer); ok {
			if err := guard(b.log, closer.Close); err != nil {
				b.log.Debug("cannot close", "error", err)
			}
		}
	})
}

// taking says that this node may poll the source now.
func (b *binding) taking() bool {
	return b.started.Load() && b.ctx.Err() == nil && b.lane.holdReason() == "" && b.engine.cluster.mayPoll(b)
}

func (b *binding) listen(l flow.Listener) {
	trouble := b.engine.trouble.of(b.Address)
	for {
		// A Listener does not say when it is up; one that has not failed in a moment is.
		up := time.AfterFunc(time.Second, func() { trouble.Clear(record.ConditionListen) })
		err := guard(b.log, func() error { return l.Listen(b.ctx, intake{b}) })
		up.Stop()
		if b.ctx.Err() != nil {
			return
		}
		if err != nil {
			trouble.Raise(record.ConditionListen, flow.AsFailure(err))
		}
		if !sleep(b.ctx, listenRetry) {
			return
		}
		b.lane.turnedAway()
	}
}

func (b *binding) runFailureHandler(context.Context) (next time.Time) {
	b.lane.handlingFailures.Lock()
	defer b.lane.handlingFailures.Unlock()
	if !b.taking() {
		b.changes.doubt() // another node may handle them meanwhile
		return time.Time{}
	}
	w := b.observe(b.ctx)
	defer w.end()
	err := guard(b.log, func() (err error) {
		next, err = b.connector.(flow.FailureHandler).HandleFailures(w.ctx, sourceJobs{b}, intake{b})
		return err
	})
	trouble := b.engine.trouble.of(b.Address)
	switch {
	case err == nil:
		trouble.Clear(record.ConditionTend)
	case b.ctx.Err() == nil:
		trouble.Raise(record.ConditionTend, w.failure(err))
		next = flow.Earliest(next, b.engine.now().Add(time.Minute))
	}
	return next
}

// stateOwnPrefix starts the names that a connector itself puts in its state.
const stateOwnPrefix = "own."

// state is flow.State for one connector, kept apart from the engine's own names.
type state struct {
	store     *store.Store
	connector flow.Address
}

func (s state) Get(ctx context.Context, key string) ([]byte, error) {
	return s.store.Get(ctx, s.connector, stateOwnPrefix+key)
}

func (s state) Put(ctx context.Context, key string, value []byte) error {
	return s.store.Put(ctx, s.connector, stateOwnPrefix+key, value)
}

func (s state) All(ctx context.Context, prefix string) (map[string][]byte, error) {
	return s.store.GetByPrefix(ctx, s.connector, stateOwnPrefix+prefix)
}
