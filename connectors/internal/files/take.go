package files

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// takers is how many files are taken at once, so that they share syncs and round trips.
	takers = 128
	// overdue is how long a file may wait for its marker, or go on changing, before the admin is told.
	overdue = time.Hour
)

// A Taker is a flow.Poller that takes the files of a folder.
//
// For each file it commits a job with a lasting key, then deletes or moves the file, then forgets
// the key. So a crash makes no second job, and the same file dropped again does.
type Taker struct {
	fs    Source
	names names
	env   flow.Env
	Habits
	root, moveTo, errorFolder string
	recursive                 bool
	order                     string
	filter                    filter
	marker                    marker

	mu sync.Mutex // guards known while a pass's workers run
	// known mirrors the source's lasting keys, so that an idle pass asks the store nothing. It is nil
	// until they are read.
	known map[string]memory
	// cleaned holds the keys of files that we have removed, until the store has forgotten them.
	cleaned []string
	// fetched holds, by key, the entries that Fetch has read since the last pass.
	fetched sync.Map
	waiting map[string]*sighting
	passes  uint32
}

// A memory is what the taker knows of a file that has a key.
type memory struct {
	listed uint32 // the last pass that saw it
	// vouched is the file as it was when its bytes were last known to be the job's, or nil.
	vouched *Entry
}

// A sighting is a file that has not been taken.
type sighting struct {
	Entry
	first, still time.Time // since when it has been there, and unchanged
	listed       uint32
	missed       bool // it was not as listed; if that happens to the same version again, it is a failure
}

// NewTaker returns the polling routine for one connector.
func NewTaker[P ~string](fsys Source, s Taking[P], h Habits, env flow.Env) *Taker {
	if s.Order == "" && env.InOrder {
		s.Order = byAge
	}
	return &Taker{
		fs: fsys, names: newNames(fsys, env.Commons), env: env, Habits: h,
		root: slashed(s.Path), moveTo: slashed(s.MoveTo), errorFolder: slashed(s.ErrorFolder),
		recursive: s.Recursive, order: cmp.Or(s.Order, anyOrder), filter: filter{s.Include, s.Exclude}, marker: newMarker(s.Marker),
		waiting: map[string]*sighting{},
	}
}

// A pass is one call of Poll.
type pass struct {
	*Taker
	*listing
	in flow.Intake
	// ready files are to be taken. Leftovers were taken before and are still there.
	ready     []*sighting
	leftovers []Entry
	unsettled *sighting // the first in order
	settled   time.Time // when every unsettled file will be ready
	markers   map[string]*marked
	stuck     *flow.Failure

	// While there are markers, stored holds the files whose cleaning up waits for them.
	stored     []Entry
	refusal    *flow.Failure
	forgetting sync.Mutex
}

// Poll implements flow.Poller.
func (t *Taker) Poll(ctx context.Context, in flow.Intake) error {
	if err := t.forgetCleaned(ctx, in); err != nil {
		return err
	}
	if err := t.recall(ctx, in); err != nil {
		return err
	}
	l, err := t.list(ctx)
	if err != nil {
		return err
	}
	p := &pass{Taker: t, listing: l, in: in}
	if err := p.forget(ctx, p.plan()); err != nil {
		return err
	}
	t.condition("subfolder", l.failure)
	t.condition("untaken", p.stuck)

	if len(p.ready)+len(p.leftovers) > 0 {
		err := p.work(ctx)
		if err = cmp.Or(err, t.forgetCleaned(ctx, in)); err != nil {
			return err
		}
	}
	t.condition("cleanup", p.refusal)
	if !p.settled.IsZero() {
		in.Again(max(time.Until(p.settled), time.Millisecond))
	}
	return nil
}

func (t *Taker) condition(kind string, f *flow.Failure) {
	if f != nil {
		t.env.Trouble.Raise(kind, f)
	} else {
		t.env.Trouble.Clear(kind)
	}
}

func (t *Taker) recall(ctx context.Context, in flow.Intake) error {
	if t.known != nil {
		return nil
	}
	known := map[string]memory{}
	for k, err := range in.Keys(ctx) {
		if err != nil {
			return err
		}
		known[k.Key] = memory{}
	}
	t.known = known
	return nil
}

func (p *pass) work(ctx context.Context) error {
	if err := p.finishLeftovers(ctx); err != nil {
		return err
	}
	atOnce := len(p.ready)
	if p.order != anyOrder {
		atOnce = 1
	}
	for batch := range slices.Chunk(p.ready, max(atOnce, 1)) {
		if err := each(ctx, batch, p.take); err != nil {
			return err
		}
	}
	return p.cleanMarked(ctx)
}

// each works on many items at once. After an error it begins no more, but lets the others finish:
// a delete that is cut off leaves doubt.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(takers)
	for _, item := range items {
		if stopped.Err() != nil {
			break
		}
		group.Go(func() error {
			defer flow.Progress(ctx)
			return do(ctx, item)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (p *pass) take(ctx context.Context, s *sighting) error {
	key := keyOf(s.Entry)
	var accepted flow.Accepted
	err := read(ctx, p.fs, p.path(s.Name), s.Entry, func(f flow.File) (err error) {
		accepted, err = p.in.Accept(ctx, flow.Arrival{Files: []flow.File{f}, Key: key, Lasting: true})
		return err
	})
	switch {
	case err == nil && !accepted.Duplicate:
		p.remember(key, &s.Entry)
		return p.finish(ctx, s.Entry)
	case err == nil: // another node has taken it
		p.remember(key, nil)
		p.lookAgain()
		return nil
	case errors.Is(err, flow.ErrUnavailable):
		return err
	case ignoreMissing(err) == nil && !s.missed:
		s.missed = true
		p.lookAgain()
		return nil
	}
	f := Explain(err, "read", p.fs.URL(p.path(s.Name)))
	if ctx.Err() != nil || isOutage(err) {
		return f
	}
	if err := p.in.Defer(ctx, key, s.Name, f); err != nil {
		return err
	}
	p.remember(key, nil)
	return nil
}

func (p *pass) remember(key string, vouched *Entry) {
	if p.After == afterKeep {
		vouched = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known[key] = memory{p.passes, vouched}
}

func (p *pass) lookAgain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled = time.Now().Add(max(p.Settle, 100*time.Millisecond))
}
