package files

import (
	"cmp"
	"context"
	"errors"
	"hash"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

// parallelPickups is how many files are taken at once, so that they share syncs and round trips.
const parallelPickups = 128

// A Poller is a flow.Poller that takes the files of a folder.
//
// For each file it commits a job with a lasting key, then deletes or moves the file, then forgets
// the key. So a crash makes no second job, and the same file dropped again does. A file whose
// writer may only have paused is watched for a while longer: see lingerer.
type Poller struct {
	fs    Source
	names names
	env   flow.Env
	PollSettings
	// SettleByEvidence says that nobody has chosen Settle, so it holds only for files that are known
	// to have no writer. One that was renamed into place does not wait, and the rest wait longer.
	SettleByEvidence bool
	// Linger is as in SourceSettings.
	Linger time.Duration

	root, moveTo, errorFolder string
	recursive                 bool
	order                     string
	filter                    filter
	marker                    marker
	// newHash is that of the checksums in markers, or nil.
	newHash func() hash.Hash
	keepers *keepers

	mu sync.Mutex // guards the maps and lists here and in the pass, while its workers run
	// known and lingering mirror the source's lasting keys, so that an idle pass asks the store
	// nothing. The first is by key and nil until they are read; the second is by path.
	known     map[string]*memory
	lingering map[string]*lingerer
	// resting has the keys that known leaves out.
	resting restingFiles
	// cleaned holds the keys of files that we have removed, until the store has forgotten them.
	cleaned []string
	// fetched holds, by key, the entries that Fetch has read since the last pass.
	fetched sync.Map
	waiting map[string]*candidate
	passes  uint32
	// planned is the time of the last listing that plan has sorted, or zero.
	planned time.Time
	// filled holds the folders that have been move_to or error_folder. It is nil until they are read.
	filled map[string]bool
	// place is zero until it is read.
	place place
	// copies is nil until they are read, and without an error folder.
	copies *writtenCopies
	// toldLeft is what the engine was last told is left lying, or nil.
	toldLeft *flow.Left
}

// NewPoller returns the polling routine for one connector.
func NewPoller[P ~string](fsys Source, s SourceSettings[P], h PollSettings, env flow.Env) *Poller {
	if s.Order == "" && env.InOrder {
		s.Order = byAge
	}
	names := newNames(fsys, env.Commons)
	if server, ok := fsys.(Server); ok { // a name in move_to must not pass for free because Stat denies it
		names = newNames(newStatChecker(server), env.Commons)
	}
	t := &Poller{
		fs: fsys, names: names, env: env, PollSettings: h, Linger: s.Linger,
		root: slashed(s.Path), moveTo: slashed(s.MoveTo), errorFolder: slashed(s.ErrorFolder),
		recursive: s.Recursive, order: cmp.Or(s.Order, anyOrder), filter: filter{s.Include, s.Exclude}, marker: newMarker(s.Marker),
		newHash: newMarker(s.Marker).checksum(), waiting: map[string]*candidate{}, lingering: map[string]*lingerer{},
	}
	t.joinKeepers()
	return t
}

// A pass is one call of Poll.
type pass struct {
	*Poller
	*listing
	in flow.Intake
	// The ready files and the backlog are to be taken. Leftovers have a key and need more work.
	ready     []*candidate
	backlog   []*newFile
	leftovers []Entry
	unsettled *candidate // the first in order
	settled   time.Time  // when every unsettled file will be ready
	markers   map[string]*marked
	// missing holds the kept files that the listing lacks.
	missing map[likeness]*memory

	// The cleaning up of stored files waits for their markers, and that of unseen ones for a listing.
	stored, unseen []Entry
	forgetting     sync.Mutex

	// left is the files that are not taken, untaken those of them that need a person, and uncleaned
	// the taken ones that cannot be removed.
	left, untaken, uncleaned fileSummary
	// incomplete is the file that has been waited for longest.
	incomplete flow.WantedFile
}

// Poll implements flow.Poller.
func (t *Poller) Poll(ctx context.Context, in flow.Intake) error {
	p := &pass{Poller: t, in: in}
	if err := p.forgetCleaned(ctx); err != nil {
		return err
	}
	if err := t.recall(ctx, in); err != nil {
		return err
	}
	if err := t.recallFilled(ctx); err != nil {
		return err
	}
	if err := t.recallPlace(ctx); err != nil {
		return err
	}
	if err := t.recallCopies(ctx); err != nil {
		return err
	}
	if err := p.wakeWatched(ctx); err != nil {
		return err
	}
	var err error
	p.listing, err = p.list(ctx)
	if err != nil {
		return err
	}
	if err := p.wakeUnlisted(ctx); err != nil {
		return err
	}
	err = p.work(ctx)
	err = cmp.Or(err, p.forgetCleaned(ctx))
	if err != nil {
		return err
	}
	p.restListed()
	if !p.settled.IsZero() {
		in.Again(max(time.Until(p.settled), time.Millisecond))
	}
	return p.tell(ctx)
}

func (p *pass) work(ctx context.Context) error {
	if err := p.checkLingering(ctx); err != nil {
		return err
	}
	if err := p.doubtTouched(ctx); err != nil {
		return err
	}
	p.plan()
	defer p.dropBacklog()
	if len(p.backlog) > 0 && !p.takesFilesAlone() { // another node's keys have just been read
		p.dropBacklog()
		p.lookAgain()
	}
	if err := p.review(ctx); err != nil {
		return err
	}
	if _, rechecks := p.in.(flow.Recheck); rechecks {
		p.ready = slices.DeleteFunc(p.ready, func(s *candidate) bool { return s.head == nil })
	}
	if err := p.finishLeftovers(ctx); err != nil {
		return err
	}
	if err := p.takeReady(ctx); err != nil {
		return err
	}
	if err := p.cleanMarked(ctx); err != nil {
		return err
	}
	return p.cleanUnseen(ctx)
}

func (p *pass) takeReady(ctx context.Context) error {
	if p.order == anyOrder {
		var group errgroup.Group // so that a large file in the one list does not hold up the other
		group.Go(func() error { return each(ctx, p, p.ready, p.take) })
		group.Go(func() error { return p.takeBacklog(ctx) })
		return group.Wait()
	}
	for one := range slices.Chunk(p.ready, 1) {
		if err := each(ctx, p, one, p.take); err != nil {
			return err
		}
	}
	return nil
}

// each works on many items at once. After an error it begins no more, but lets the others finish:
// a delete that is cut off leaves doubt.
func each[T any](ctx context.Context, p *pass, items []T, do func(context.Context, T) error) error {
	if len(items) == 0 {
		return nil
	}
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(parallelPickups)
	for _, item := range items {
		if stopped.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			defer p.catchPanic(&err)
			defer flow.Progress(ctx)
			return do(ctx, item)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (p *pass) take(ctx context.Context, s *candidate) error {
	d, err := p.download(ctx, p.path(s.Name), s.Entry)
	if err == nil {
		defer d.Discard()
		err = p.acceptIfNew(ctx, s, d)
	}
	switch {
	case err == nil && !s.taken:
		return nil
	case err == nil:
		return p.finish(ctx, s.Entry)
	case errors.Is(err, flow.ErrUnavailable):
		return err
	case (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged)) && !s.missed:
		s.missed = true
		p.lookAgain()
		return nil
	}
	f := Explain(err, "read", p.fs.URL(p.path(s.Name)))
	switch {
	case ctx.Err() != nil || isOutage(err):
		return f
	case p.newHash != nil || s.head != nil || p.mayHaveTwin(s):
		// A deferred job would fetch the file without the checks that it needs, so the next pass tries.
		p.complain(s.Entry, f)
		return nil
	}
	key := keyOf(s.Entry)
	if err := p.in.Defer(ctx, key, s.Name, f); err != nil {
		return err
	}
	s.taken = true
	p.remember(flow.Known{Key: key, Deferred: true}, nil)
	return nil
}

// acceptIfNew makes a job of a download, unless its marker says otherwise or it is a kept file that has one.
func (p *pass) acceptIfNew(ctx context.Context, s *candidate, d *download) error {
	ours, err := d.isDetails(s.Name)
	if ours {
		p.complain(s.Entry, flow.Fail(flow.Rejected, "%s is Waybill's own note from an error folder, so it is not sent", p.fs.URL(p.path(s.Name))).
			WithHint("Delete it."))
	}
	if ours || err != nil {
		return err
	}
	if ok, err := p.matchesMarker(ctx, s, d); !ok {
		return err
	}
	if err := p.followFetched(ctx, s); err != nil {
		return err
	}
	switch twin := p.twinOf(s, d); {
	case twin == nil:
	case p.isUnchanged(s, twin):
		return p.rekey(ctx, s, twin)
	default:
		d.doubt = p.takenBefore(s.Entry, twin.job, "and may only have been copied, touched or renamed")
	}
	return p.accept(ctx, s, d)
}

// followFetched finds the head of a file that grew after a fetch had read it, and before any pass had noted that.
func (p *pass) followFetched(ctx context.Context, s *candidate) error {
	unnoted := func(m *memory) bool { return m.deferred || m.Size == 0 }
	if s.head != nil || p.Linger == 0 || !slices.ContainsFunc(s.earlier, unnoted) {
		return nil
	}
	for job, err := range p.in.Recent(ctx, s.Name, p.Linger) {
		if err != nil {
			return errors.Join(flow.ErrUnavailable, err)
		}
		if job.Size > 0 {
			s.follows(head{job: job.Job, size: job.Size, sum: job.SHA256})
			break
		}
	}
	return nil
}

func (p *pass) accept(ctx context.Context, s *candidate, d *download) error {
	arrival := d.arrival(s.Entry, keyOf(s.Entry), encode(p.noteOf(s.Entry, d.Size())))
	handedOver, err := p.doubtHandedOver(ctx, s.Entry)
	if err != nil {
		return err
	}
	arrival.Hold = cmp.Or(arrival.Hold, handedOver)
	arrival.Repeats = p.failedJobsOf(ctx, s.Entry, d.SHA256())
	if s.head != nil {
		if err := d.relate(&arrival, s.head); err != nil {
			return err
		}
	}
	accepted, err := p.in.Accept(ctx, arrival)
	if err != nil {
		return err
	}
	s.taken = true
	vouched := &s.Entry
	if accepted.Duplicate && accepted.SHA256 != d.SHA256() { // another node has taken other bytes under this key
		vouched = nil
	}
	p.remember(accepted.Known, vouched)
	if p.After == afterKeep && p.hasMovedLately() { // they may be those of files that still lie in the other folder
		return nil
	}
	for _, m := range s.earlier {
		p.forgetSoon(m.key)
	}
	return nil
}

// lookAgain asks for a pass when a file that has just changed may have settled.
func (p *pass) lookAgain() { p.lookAt(time.Now().Add(max(p.Settle, 100*time.Millisecond))) }

// lookAt asks for a pass at the latest time that any file waits for.
func (p *pass) lookAt(at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.After(p.settled) {
		p.settled = at
	}
}
