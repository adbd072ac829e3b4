// Package engine runs a checked graph on a store: it polls sources, dispatches attempts, takes acks,
// watches for trouble, and carries out what operators ask.
//
// A binding is a connector built from its settings, and a lane runs that connector's steps. A poller
// makes a source's passes. All that has a time is a task of the one scheduler.
//
// It is not a supported API, and may change in any release.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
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

// Options are what an engine is handed beside its graph and store. All may be left out.
type Options struct {
	// Now is the wall clock. It defaults to the store's, and must agree with that.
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
	// StoreFailed is called each second or so while notices cannot be stored.
	StoreFailed(ctx context.Context, cause error)
	// Reload is also called when this node takes the sink over from another.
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
	cluster *cluster
	graph   atomic.Pointer[graph]
	// installation is as in flow.Env.
	installation string

	// changing serializes Start, Reload and Stop.
	changing sync.Mutex
	// pausing orders changes to the stored pauses and their copy in the lanes.
	pausing sync.Mutex
	running atomic.Bool
	once    bool
	// answersRead says that RunOnce has worked all that the sources held.
	answersRead atomic.Bool
	// attempts is the parent of every attempt's context, and background counts the goroutines that are no task.
	attempts     context.Context
	stopAttempts context.CancelCauseFunc
	background   sync.WaitGroup

	lanesMu sync.RWMutex
	lanes   map[flow.Address]*lane

	housekeeping *housekeeping
	// reportsJumps is false on a clock that the caller moves, as a drill does.
	reportsJumps bool
	wentBack     wentBack
}

// graph is the flow file in force.
type graph struct {
	*config.Config
	names rules.Names
	// bindings are its connectors, in the order of the file.
	bindings []*binding
	redactor *flow.Redactor
	// hasGoneKeys says that a source which the file no longer has remembers files.
	hasGoneKeys func() bool
}

// New builds the connectors, but starts nothing. The caller closes the store after Stop.
func New(ctx context.Context, cfg *config.Config, st *store.Store, opts Options) (*Engine, error) {
	ownClock := opts.Now == nil
	if ownClock {
		opts.Now = st.Now
	}
	opts.Grace = cmp.Or(opts.Grace, 3*time.Second)
	e := &Engine{store: st, opts: opts, log: opts.Log, lanes: map[flow.Address]*lane{}}
	if e.log == nil {
		e.log = hclog.NewNullLogger()
	}
	e.installation = st.ID()
	if !st.Shared() {
		e.installation = rand.Text() // a copy of its data folder has the same ID
	}
	e.tasks = newScheduler(e.now, e.clockChanged)
	e.reportsJumps = ownClock
	e.attempts, e.stopAttempts = context.WithCancelCause(context.Background())
	e.trouble = newTroubles(e)
	e.housekeeping = e.newHousekeeping()
	wentBackErr := e.loadWentBack(ctx)
	// Only Start stores the catalog, so that asking about a changed flow file changes nothing.
	s, err := e.planCatalog(ctx, cfg)
	e.bind(e.build(cfg, s.after.Names(), false))
	e.cluster = newCluster(e)
	st.Attach(dispatcher{e})
	return e, errors.Join(wentBackErr, err, e.loadPauses(ctx), e.loadOutages(ctx))
}

// now drops the monotonic reading, since due times are wall time.
func (e *Engine) now() time.Time { return e.opts.Now().UTC().Round(0) }

// Config returns the flow file in force.
func (e *Engine) Config() *config.Config { return e.graph.Load().Config }

// Store returns the store, for reading.
func (e *Engine) Store() *store.Store { return e.store }

// Running says that the engine has started and is not stopping.
func (e *Engine) Running() bool { return e.running.Load() }

// Ready returns why the engine cannot take files now, or nil.
func (e *Engine) Ready() error {
	switch {
	case !e.Running():
		return errors.New("not running")
	case e.store.Room() != nil:
		return errors.New("the disk is too full to take files")
	case !e.cluster.leased() || e.store.Failing():
		return errors.New("the store cannot write")
	}
	return nil
}

// Start takes up the work that the store holds, and returns once the engine is ready.
func (e *Engine) Start(ctx context.Context) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	changes, err := e.saveCatalogAtStart(ctx)
	if err != nil {
		return err
	}
	defer e.tell(changes)
	if err := e.cluster.start(ctx); err != nil {
		return err
	}
	if err := e.resync(ctx); err != nil {
		return fmt.Errorf("cannot take up the unfinished steps: %w", err)
	}
	if err := e.partner.serve(e, e.Config(), routesOf(e.bindings())); err != nil {
		return err
	}
	e.running.Store(true)
	for _, b := range e.bindings() {
		b.start()
	}
	e.trouble.of("").Clear(record.ConditionReload)
	e.tellOfUnusable()
	e.housekeeping.rewind.soon()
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
	defer e.cluster.leave(patience)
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
	_ = e.trouble.save(patience) // the log has them, and a condition that lasts is raised again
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

func (d dispatcher) Terms(connector flow.ConnectorID) store.Terms {
	terms := d.lane(connector).terms()
	if terms.Rule == nil {
		terms.Rule = d.successorRule(connector)
	}
	return terms
}

func (d dispatcher) Announce(news store.News) {
	now := d.now()
	for connector, queueNews := range news.Queues {
		d.lane(connector).hear(queueNews, now)
	}
	for _, change := range news.FailedJobsChanged {
		if b := d.lane(change.Source).binding(); b != nil && b.failureHandler != nil {
			b.changes.add(change.Job)
			b.failureHandler.at(now)
		}
	}
	for _, n := range news.Thrown {
		d.log.Error("step failed", "connector", d.addressOf(n.Connector), "name", n.Name, "class", n.Failure.Class,
			"cause", n.Failure.Cause, "attempts", n.Attempts, "job", n.Job)
	}
	if news.Notices {
		d.housekeeping.alerts.at(now)
	}
	if news.Published {
		d.housekeeping.release.at(now)
	}
	if news.Stale {
		d.housekeeping.resync.at(now)
	}
}
