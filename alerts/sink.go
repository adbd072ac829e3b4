// Package alerts is the global sink. It turns the engine's notices into incidents, tells of each in
// few alerts, and keeps those in an outbox until every sink has them.
//
// All that matters is in the store, and each step from notice to incident to outbox is one
// transaction, so a crash loses no alert and counts no file twice.
//
// This package is not a supported API.
package alerts

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	// maxChunks is how many chunks of notices one review consumes before it turns to what is due.
	maxChunks = 40
	// storeRetry is the wait after the store has failed.
	storeRetry = 5 * time.Second
)

// Options are what a Sink is handed. Each may be left out.
type Options struct {
	Now func() time.Time
	Log hclog.Logger
	// Send takes the place of every sink, for drills. Nothing then leaves the process, not even a heartbeat.
	// Calls do not overlap.
	Send func(Envelope) error
}

// A Sink is safe for concurrent use.
type Sink struct {
	store    *store.Store
	opts     Options
	settings atomic.Pointer[settings]
	drill    sync.Mutex
	alarm    alarm

	// working guards the fields below. They only save repeated work, so a restart may lose them.
	working sync.Mutex
	known   *settings
	workers map[string]*worker
	// nextWatch runs from the last review until `expect` needs a look, if watching.
	nextWatch rules.Wait
	watching  bool
	pruned    time.Time
}

// New does no I/O. Without cfg.Alerts, incidents are kept but nobody is told.
func New(cfg *config.Config, st *store.Store, opts Options) *Sink {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Log == nil {
		opts.Log = hclog.NewNullLogger()
	}
	s := &Sink{store: st, opts: opts, workers: map[string]*worker{}}
	s.Reload(cfg)
	return s
}

// Reload takes a new flow file, for waiting alerts too. Call Work soon after.
func (s *Sink) Reload(cfg *config.Config) {
	next := newSettings(cfg)
	if s.store != nil { // a sink that only sends a sample has none
		next.names = s.store.Names()
	}
	if len(cfg.Reports) > 0 && cfg.Site.SMTP != nil {
		next.reports = next.reportChannel(s.store)
	}
	s.settings.Store(next)
}

// now drops the monotonic reading, since due times are wall time.
func (s *Sink) now() time.Time { return s.opts.Now().UTC() }

// Work does all that is due, and returns when to call it again, or zero if only a notice can give
// it work. While a sink is slow to answer, it goes on serving the others.
func (s *Sink) Work(ctx context.Context) (next time.Time) {
	s.working.Lock()
	defer s.working.Unlock()
	r := s.newRound(false)
	for ctx.Err() == nil {
		next, err := s.review(ctx, false)
		if errors.Is(err, store.ErrAlertsChanged) { // the engine knows whether this node still has the duty
			next, err = s.now().Add(workerWait), nil
		}
		retry, queueErr := r.start(ctx)
		err = errors.Join(err, queueErr)
		if err != nil && ctx.Err() == nil {
			s.opts.Log.Error("alerts cannot use the store", "error", err)
			s.StoreFailed(ctx, err)
			next = s.now().Add(storeRetry)
		}
		if !r.wait() {
			return flow.Earliest(next, retry)
		}
	}
	r.finish()
	return time.Time{}
}

// Flush tells all news now, unless it is silenced, and tries each waiting alert once. Its error
// says what is still waiting.
func (s *Sink) Flush(ctx context.Context) error {
	s.working.Lock()
	defer s.working.Unlock()
	s.known = nil
	_, reviewErr := s.review(ctx, true)
	r := s.newRound(true)
	_, startErr := r.start(ctx)
	r.finish()
	outbox, err := s.Outbox(ctx)
	err = errors.Join(reviewErr, startErr, err)
	if err == nil && outbox.Pending > 0 {
		err = fmt.Errorf("%s; the next run tries again", outbox)
	}
	return err
}

// review brings incidents and the outbox up to date, and returns when that is next needed.
func (s *Sink) review(ctx context.Context, flushing bool) (next time.Time, err error) {
	current := s.settings.Load()
	isFirst, isChanged := s.known == nil, current != s.known
	if isChanged {
		s.known, s.nextWatch, s.watching = current, rules.Wait{}, true
		for _, w := range s.workers {
			w.pause = rules.Wait{} // the new settings may mend it
		}
	}
	b, err := loadTracker(ctx, s.store, s.known, s.now())
	if err != nil {
		return next, err
	}
	if isFirst {
		if err := b.recount(ctx); err != nil {
			return next, err
		}
	}
	if isChanged {
		if err := b.noteReaddressed(ctx); err != nil {
			return next, err
		}
	}
	more := true
	for chunks := 0; more && (flushing || chunks < maxChunks); chunks++ {
		more, err = b.consume(ctx)
		if err != nil {
			return next, err
		}
	}

	b.now = s.now()
	b.clearOrphans()
	watchAt := s.nextWatch.Ends
	if s.watching && s.nextWatch.Over(b.now) {
		watchAt, err = b.watch(ctx)
		if err != nil {
			return next, err
		}
	}
	if err := b.watchOutbox(ctx, s.workers); err != nil {
		return next, err
	}
	silences, err := s.silences(ctx, b.names)
	if err != nil {
		return next, err
	}
	if err := b.followUp(ctx); err != nil {
		return next, err
	}
	next = flow.Earliest(b.tell(silences, flushing), b.nextLook())
	if err := b.commit(ctx); err != nil {
		return next, err
	}
	s.nextWatch, s.watching = rules.Wait{Began: b.now, Ends: watchAt}, !watchAt.IsZero()
	if more {
		next = b.now
	}
	reportAt, err := s.postReports(ctx)
	if err != nil {
		return next, err
	}
	return flow.Earliest(flow.Earliest(next, watchAt), reportAt), s.prune(ctx, b.now)
}

// prune deletes what is past retention. It asks for no wake-up, since an idle sink stores nothing new.
func (s *Sink) prune(ctx context.Context, now time.Time) error {
	retention := s.known.cfg.Retention
	if retention <= 0 || now.Sub(s.pruned).Abs() < min(retention/10, time.Hour) {
		return nil
	}
	s.pruned = now
	return s.store.PruneAlerts(ctx, now.Add(-retention))
}
