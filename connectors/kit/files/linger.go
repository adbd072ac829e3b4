package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// TakenPrefix begins the name of a file that has been taken, and is about to be removed.
	TakenPrefix = flow.TakenPrefix
	// coarseTime is the step in which some servers count a file's time.
	coarseTime = 2 * time.Second
)

// A lingerer is a file that was taken while its writer may only have paused. It has been set aside
// under another name, or moved to move_to. The writer goes with it, so if it grows there, the whole
// of it becomes a new job. One that is the same at the end of linger is let go.
//
// Its key is stored before the rename, and its arrival key is forgotten only after that. So wherever
// a crash falls, the file is found again.
type lingerer struct {
	lingerNote
	// name is the file's own, and path where it is now.
	name, path string
	key, job   string
	sum        [32]byte
	// due is when to ask for it next, if listings do not show it.
	due time.Time
	// listed is how this pass's listing has it, or nil.
	listed *Entry
	// grown is the file as it was last seen, once it has changed.
	grown candidate
}

type lingerNote struct {
	// Origin is the arrival key, which has the file's own name.
	Origin string `json:"origin"`
	// Version and Size are those of the bytes that the job has, and Taken is when it got them.
	Version string    `json:"version"`
	Size    int64     `json:"size"`
	Taken   time.Time `json:"taken"`
	// Linger is the setting at that time. A shorter one does not apply, since the writer may still be at work.
	Linger time.Duration `json:"linger,omitzero"`
	// Reread says that the version may not show a change, so the bytes are compared at the end.
	Reread bool `json:"reread,omitzero"`
}

func lingererOf(k flow.Known) *lingerer {
	note := decode[lingerNote](k.Answer)
	name, _ := parseKey(note.Origin)
	return &lingerer{lingerNote: note, name: name, key: k.Key, path: flow.LingerPath(k.Key), job: k.Job, sum: k.SHA256}
}

func (p *pass) newLingerer(e Entry, m *memory, file string) *lingerer {
	note := lingerNote{Origin: m.key, Version: e.Version, Size: m.Size, Taken: p.env.Now(), Linger: p.Linger}
	note.Reread = e.ID == 0 && (p.Settle < coarseTime || e.Size != m.Size)
	return &lingerer{lingerNote: note, name: e.Name, key: flow.LingerKey(file, m.sum), path: file, job: m.job, sum: m.sum, due: p.at.Add(time.Second)}
}

func (l *lingerer) isAside() bool { return strings.HasPrefix(path.Base(l.path), TakenPrefix) }

// takenName ends in the file's own name, for people and for the sources that share its folder.
func takenName(name, job string) string {
	dir, base := path.Split(name)
	return flow.FitName(dir+TakenPrefix+job+"_"+base, "")
}

// watch notes a lingerer. Of two in one place, the older is done with.
func (t *Poller) watch(l *lingerer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other := t.lingering[l.path]; other != nil && other.key != l.key {
		if other.Taken.After(l.Taken) {
			l, other = other, l
		}
		t.cleaned = append(t.cleaned, other.key)
	}
	t.lingering[l.path] = l
}

func (p *pass) saveLingerer(ctx context.Context, l *lingerer) error {
	err := p.in.Remember(ctx, flow.Known{Key: l.key, Job: l.job, SHA256: l.sum, Answer: encode(l.lingerNote)})
	if err != nil {
		return errors.Join(flow.ErrUnavailable, err)
	}
	p.watch(l)
	return nil
}

// dropLingerer forgets at once a place to which the file has not gone, since it may be tried again.
func (p *pass) dropLingerer(ctx context.Context, l *lingerer) error {
	p.unwatch(l)
	return p.in.Forget(ctx, l.key)
}

func (t *Poller) unwatch(l *lingerer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lingering, l.path)
}

// checkLingering looks at the lingerers that have changed, have lingered enough, or are due.
func (p *pass) checkLingering(ctx context.Context) error {
	if err := p.findLingering(ctx); err != nil {
		return err
	}
	var due []*lingerer
	for _, l := range p.lingering {
		if l.listed == nil && p.at.Before(l.due) && !p.isOver(l) {
			continue
		}
		if l.listed == nil || l.listed.Version != l.Version || p.isOver(l) || p.known[l.Origin] != nil {
			due = append(due, l)
		}
	}
	if err := each(ctx, p, due, p.checkLingerer); err != nil {
		return err
	}
	return p.forgetCleaned(ctx)
}

// findLingering matches the listing with the lingerers. If it shows one that another node has set
// aside since this one read its keys, they are read again.
func (p *pass) findLingering(ctx context.Context) error {
	listed := map[string]*Entry{}
	for i, e := range p.files {
		if !strings.HasPrefix(path.Base(e.Name), TakenPrefix) {
			continue
		}
		listed[p.path(e.Name)] = &p.files[i]
		if p.isStray(e) && p.waiting[e.Name] == nil && p.passes > 0 {
			p.known = nil
		}
	}
	if p.known == nil {
		if err := p.recallAllButListed(ctx); err != nil {
			return err
		}
	}
	for file, l := range p.lingering {
		l.listed = listed[file]
	}
	return nil
}

func (p *pass) lingerOf(l *lingerer) time.Duration { return max(l.Linger, p.Linger) }

func (p *pass) isOver(l *lingerer) bool { return p.env.Now().Sub(l.Taken) >= p.lingerOf(l) }

// isLingering says that a file's new place is stored, so that a look there will tell whether it was renamed.
func (t *Poller) isLingering(m *memory) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.lingering {
		if l.job == m.job {
			return true
		}
	}
	return false
}

func (p *pass) checkLingerer(ctx context.Context, l *lingerer) error {
	// Asking at twice its age each time costs few requests, and finds an early change early.
	l.due = p.at.Add(p.env.Now().Sub(l.Taken))
	e, err := p.describeLingerer(ctx, l)
	switch {
	case err != nil && !answered(err):
		return p.refusedAt(err, "check", l.path, Entry{Name: l.name})
	case err != nil && !p.isOver(l):
		return nil
	case err != nil:
		return p.compareLingerer(ctx, l, Entry{Name: l.name}) // the server may serve what it does not show
	}
	p.mu.Lock()
	if m := p.known[l.Origin]; m != nil && m.job == l.job && !m.Stays {
		p.cleaned = append(p.cleaned, l.Origin) // the rename was done, though we had not heard so
	}
	p.mu.Unlock()

	switch {
	case e.Version != l.Version:
		l.grown.see(e, p.at)
		if at, open := p.readyAt(l.path, &l.grown); at.After(p.at) {
			l.due = at
			p.lookAt(at)
			p.reportIfChanging(&l.grown, open)
			return nil
		}
		return p.compareLingerer(ctx, l, e)
	case !p.isOver(l) || p.writers(l.path, e) == SomeWriters:
		return nil
	case l.Reread:
		return p.compareLingerer(ctx, l, e)
	}
	return p.release(ctx, l, e)
}

// describeLingerer returns the file as it is now, under its own name.
func (p *pass) describeLingerer(ctx context.Context, l *lingerer) (e Entry, err error) {
	if l.listed != nil {
		e = *l.listed
	} else {
		e, err = p.fs.Stat(ctx, l.path)
	}
	e.Name = l.name
	return e, err
}

// compareLingerer reads the file, and makes a new job of it unless its job has those bytes.
func (p *pass) compareLingerer(ctx context.Context, l *lingerer, e Entry) error {
	d, err := p.download(ctx, l.path, e)
	switch {
	case errors.Is(err, flow.ErrUnavailable):
		return err
	case errors.Is(err, errChanged):
		p.lookAgain()
		return nil
	case errors.Is(err, fs.ErrNotExist) && l.listed == nil:
		if !l.isAside() || p.env.Now().Sub(l.Taken) >= p.lingerOf(l)+goneAfter {
			p.letGo(l)
		}
		return nil
	case err != nil && !l.isAside() && answered(err) && e.Version == "":
		p.letGo(l) // move_to allows no looking
		return nil
	case err != nil:
		return p.refusedAt(err, "check", l.path, e)
	}
	defer d.Discard()
	if d.SHA256() != l.sum {
		return p.acceptGrown(ctx, l, e, d)
	}
	l.Version, l.Reread = e.Version, false
	if !p.isOver(l) {
		return nil
	}
	return p.release(ctx, l, e)
}

// acceptGrown makes the job of a lingerer that has changed. Its key is that of the file's next time of lingering.
func (p *pass) acceptGrown(ctx context.Context, l *lingerer, e Entry, d *download) error {
	note := lingerNote{Origin: l.Origin, Version: e.Version, Size: d.Size(), Taken: p.env.Now(), Linger: p.lingerOf(l), Reread: l.Reread}
	arrival := d.arrival(e, flow.LingerKey(l.path, d.SHA256()), encode(note))
	grown, err := d.extends(l.Size, l.sum)
	if err != nil {
		return err
	}
	if grown {
		arrival.Completes = l.job
	} else {
		arrival.Hold = flow.Fail(flow.Rejected, "%s was changed after job %s had taken it, so that job may have had an unfinished file", e.Name, l.job).
			WithHint("The changed file is kept. Compare the two with `waybill export`, then retry to send this one too, or cancel it.")
	}
	accepted, err := p.in.Accept(ctx, arrival)
	if err != nil {
		return err
	}
	p.unwatch(l)
	p.forgetSoon(l.key)
	p.watch(lingererOf(accepted.Known))
	return nil
}

// release ends the lingering of a file that is still what its job has.
func (p *pass) release(ctx context.Context, l *lingerer, e Entry) error {
	var err error
	switch {
	case !l.isAside():
	case p.After == afterMove:
		err = p.move(ctx, l.path, path.Join(p.moveTo, e.Name), func(to string) error { return p.fs.Rename(ctx, l.path, to) })
	default:
		err = p.delete(ctx, l.path, e.Version)
	}
	switch {
	case err == nil:
		p.letGo(l)
	case !errors.Is(err, ErrChanged):
		return p.refusedAt(err, p.After, l.path, e)
	}
	return nil
}

func (p *pass) letGo(l *lingerer) {
	p.unwatch(l)
	p.forgetSoon(l.key)
}

// isStray says that a listed file was set aside as one of this source's, which does not know of it.
func (p *pass) isStray(e Entry) bool {
	dir, base := path.Split(e.Name)
	if !strings.HasPrefix(base, TakenPrefix) || p.After == afterKeep || p.lingering[p.path(e.Name)] != nil {
		return false
	}
	_, own, ok := strings.Cut(base, "_")
	return !ok || p.filter.wantsFile(dir+own)
}

// considerOwn tells of a file that was set aside by another Waybill, or by a source whose memory is lost.
func (p *pass) considerOwn(e Entry) {
	if !p.isStray(e) {
		return
	}
	switch s := p.sight(e); {
	case !s.absent.IsZero() && p.at.Sub(s.first) >= coarseTime:
		p.complain(e, flow.Fail(flow.Denied, "%s was set aside while this source was polling, so another Waybill takes from the folder too, and files can go twice",
			p.fs.URL(p.path(e.Name))).
			WithHint("Stop one of the two, or run both as nodes on one PostgreSQL store. Compare their jobs since then."))
	case p.at.Sub(s.first) > overdue:
		p.complain(e, flow.Fail(flow.Denied, "%s was set aside when it was taken, but this source has no record of that", p.fs.URL(p.path(e.Name))).
			WithHint("Delete it if it was delivered. Otherwise give it back its own name."))
	}
}
