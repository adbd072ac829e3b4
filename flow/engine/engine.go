// Package engine runs a checked graph on a store: it polls sources, dispatches attempts, takes acks,
// watches for trouble, and carries out what operators ask.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/store"
)

// Options are what an engine is handed beside its graph and store. All may be left out.
type Options struct {
	// Now is the wall clock, and must be the store's.
	Now  func() time.Time
	Log  hclog.Logger
	Sink Sink
	// Grace is how long Stop lets attempts and requests go on before it cuts them off. It defaults to 3s.
	Grace time.Duration
}

// A Sink turns the store's notices into alerts.
type Sink interface {
	// Work is called at the start, after new notices, and at the time it last returned, unless that is zero.
	Work(ctx context.Context) (next time.Time)
	// Flush tries once to send all that is pending.
	Flush(ctx context.Context) error
	Reload(cfg *config.Config)
}

// An Engine answers questions and takes orders whether or not it has been started.
type Engine struct {
	store   *store.Store
	opts    Options
	log     hclog.Logger
	tasks   *scheduler
	commons flow.Commons
	trouble *troubles
	partner listener
	graph   atomic.Pointer[graph]

	// changing serializes Start, Reload and Stop.
	changing sync.Mutex
	running  atomic.Bool
	once     bool
	started  time.Time
	// attempts is the parent of every attempt's context, and background counts the goroutines that are no task.
	attempts     context.Context
	stopAttempts context.CancelCauseFunc
	background   sync.WaitGroup

	lanesMu sync.RWMutex
	lanes   map[flow.Address]*lane

	chores *chores
}

// graph is the flow file in force.
type graph struct {
	*config.Config
	redactor *strings.Replacer
}

// New builds the connectors, but starts nothing. The caller closes the store after Stop.
func New(ctx context.Context, cfg *config.Config, st *store.Store, opts Options) (*Engine, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	opts.Grace = cmp.Or(opts.Grace, 3*time.Second)
	e := &Engine{store: st, opts: opts, log: opts.Log, lanes: map[flow.Address]*lane{}}
	if e.log == nil {
		e.log = hclog.NewNullLogger()
	}
	e.tasks = newScheduler(e.now)
	e.attempts, e.stopAttempts = context.WithCancelCause(context.Background())
	e.trouble = newTroubles(e)
	e.chores = e.newChores()
	e.bind(e.build(cfg))
	st.Attach(dispatcher{e})
	return e, errors.Join(e.trouble.load(ctx), e.loadLanes(ctx))
}

// now drops the monotonic reading, since due times are wall time.
func (e *Engine) now() time.Time { return e.opts.Now().UTC().Round(0) }

// Config returns the flow file in force.
func (e *Engine) Config() *config.Config { return e.graph.Load().Config }

// Store returns the store, for reading.
func (e *Engine) Store() *store.Store { return e.store }

// Running says that the engine has started and is not stopping.
func (e *Engine) Running() bool { return e.running.Load() }

// Start takes up the work that the store holds, and returns once the engine is ready.
func (e *Engine) Start(ctx context.Context) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	if cut, err := e.store.Recover(ctx); err != nil {
		return fmt.Errorf("cannot take up the unfinished steps: %w", err)
	} else if cut > 0 {
		e.log.Warn("Waybill did not stop cleanly last time; the attempts that were cut off are taken up again", "steps", cut)
	}
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return err
	}
	if err := e.partner.serve(e, e.Config(), routesOf(e.bindings())); err != nil {
		return err
	}
	e.started = e.now()
	e.running.Store(true)
	for connector, tally := range tallies {
		if tally.Steps.Unfinished() > 0 {
			e.lane(connector).wake()
		}
	}
	for _, b := range e.bindings() {
		b.start()
	}
	e.trouble.of("").Clear(flow.ConditionReload)
	e.chores.wakeAll()
	e.tasks.start()
	return nil
}

// Stop ends the work cleanly, which costs no step an attempt. It also closes an engine that never started.
func (e *Engine) Stop() {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.running.Store(false)
	e.tasks.stop()

	grace, cancel := context.WithTimeout(context.Background(), e.opts.Grace)
	defer cancel()
	e.partner.close(grace)
	for _, b := range e.bindings() {
		b.stop()
	}
	// A claim that the writer has in hand is launched before this returns, and none is made after.
	_ = e.store.Sync(context.Background())
	_ = e.tasks.wait(grace)
	e.stopAttempts(errStopping)

	patience, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if e.tasks.wait(patience) != nil {
		e.log.Error("some attempts did not stop; the next start takes them up")
		return
	}
	for _, b := range e.bindings() {
		b.close()
	}
	e.background.Wait()
	if err := e.commons.Close(); err != nil {
		e.log.Debug("cannot close a shared connection", "error", err)
	}
	e.trouble.flush(patience)
}

// Run works until ctx ends, and then stops.
func (e *Engine) Run(ctx context.Context) error {
	defer e.Stop()
	if err := e.Start(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// Settle waits until all that is due has been done, and returns when something is due next, or the
// zero time. With a virtual clock, setting it to that time and calling Settle again takes the engine
// through days in moments.
func (e *Engine) Settle(ctx context.Context) (next time.Time, err error) { return e.tasks.settle(ctx) }

func (e *Engine) lane(connector flow.Address) *lane {
	if l := e.knownLane(connector); l != nil {
		return l
	}
	e.lanesMu.Lock()
	defer e.lanesMu.Unlock()
	if e.lanes[connector] == nil {
		e.lanes[connector] = newLane(e, connector)
	}
	return e.lanes[connector]
}

func (e *Engine) knownLane(connector flow.Address) *lane {
	e.lanesMu.RLock()
	defer e.lanesMu.RUnlock()
	return e.lanes[connector]
}

func (e *Engine) allLanes() []*lane {
	e.lanesMu.RLock()
	defer e.lanesMu.RUnlock()
	return slices.Collect(maps.Values(e.lanes))
}

// dispatcher is the engine as the store's writer sees it.
type dispatcher struct{ *Engine }

func (d dispatcher) Terms(connector flow.Address) store.Terms { return d.lane(connector).terms() }

func (d dispatcher) Announce(news store.News) {
	now := d.now()
	for connector, laneNews := range news.Lanes {
		d.lane(connector).hear(laneNews, now)
	}
	for _, source := range news.FailedJobsChanged {
		if b := d.lane(source).binding(); b != nil && b.tend != nil {
			b.tend.at(now)
		}
	}
	for _, n := range news.Thrown {
		d.log.Error("step failed", "connector", n.Connector, "name", n.Name, "class", n.Failure.Class,
			"cause", n.Failure.Cause, "attempts", n.Attempts, "job", n.Job)
	}
	if news.Notices {
		d.chores.alerts.at(now)
	}
	if news.Published {
		d.chores.release.at(now)
	}
}
