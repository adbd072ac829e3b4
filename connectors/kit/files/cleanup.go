package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// finishLeftovers goes on with files that have a key. The store has the last word on each, since a
// fetch or another node may have changed it.
func (p *pass) finishLeftovers(ctx context.Context) error {
	for chunk := range slices.Chunk(p.leftovers, keysPerCall) {
		stored, err := lookUp(ctx, p.in, chunk, keyOf)
		if err != nil {
			return err
		}
		err = each(ctx, p, chunk, func(ctx context.Context, e Entry) error { return p.finishLeftover(ctx, e, stored[keyOf(e)]) })
		if err != nil {
			return err
		}
	}
	return nil
}

// finishLeftover never takes a name, size and time for proof. Unless the file has been in sight
// since it was read, its bytes must be the job's.
func (p *pass) finishLeftover(ctx context.Context, e Entry, stored flow.Known) error {
	switch {
	case stored.Key == "":
		p.lookAgain()
		return p.forget(ctx, keyOf(e))
	case stored.Canceled && p.writers(p.path(e.Name), e) != SomeWriters:
		return p.reread(ctx, e, stored)
	case stored.Deferred:
		return nil
	}
	m := p.recalled(e)
	if m.deferred {
		stored.Answer = encode(p.noteOf(e, e.Size))
		m = p.remember(stored, nil)
		if err := p.saveNotes(ctx, m); err != nil {
			return err
		}
	}
	if fetched, ok := p.fetched.LoadAndDelete(stored.Key); ok {
		m.vouched = fetched.(*Entry)
	}
	switch {
	case m.Returned:
	case p.After == afterKeep:
		return nil
	case m.job == stored.Job && m.vouched != nil && m.vouched.same(e):
		return p.finish(ctx, e)
	}
	return p.reread(ctx, e, stored)
}

// reread compares a leftover with its job, and makes a new job of it if that one lacks its bytes.
func (p *pass) reread(ctx context.Context, e Entry, stored flow.Known) error {
	d, err := p.download(ctx, p.path(e.Name), e)
	switch {
	case errors.Is(err, flow.ErrUnavailable):
		return err
	case errors.Is(err, errChanged):
		return nil
	case err != nil && stored.Canceled && !isOutage(err):
		p.complain(e, Explain(err, "read", p.fs.URL(p.path(e.Name))).
			WithHint("Its job was canceled. It makes a new one when it can be read; to be rid of it, remove it or add it to exclude."))
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return p.refused(err, "check", e)
	}
	defer d.Discard()
	same := !stored.Deferred && d.SHA256() == stored.SHA256
	if same && !p.mayBeRemoved(p.recalled(e), e) {
		return p.recognize(ctx, e, stored, d.Size())
	}
	if err := p.forget(ctx, stored.Key); err != nil {
		return err
	}
	if same {
		d.doubt = p.takenBefore(e, stored.Job, "and its name and time too, but that file may have been removed")
	} else if p.marker != "" { // the new bytes need a marker of their own
		p.lookAgain()
		return nil
	}
	if err := p.accept(ctx, &candidate{Entry: e}, d); err != nil {
		return err
	}
	return p.finish(ctx, e)
}

// recognize goes on with a leftover that is the file of its job.
func (p *pass) recognize(ctx context.Context, e Entry, stored flow.Known, size int64) error {
	m := p.remember(stored, &e)
	m.Size = size
	if m.Returned || m.Changed != p.changeTime(e) {
		m.Returned, m.Unanswered, m.Changed = false, false, p.changeTime(e)
		if err := p.saveNotes(ctx, m); err != nil {
			return err
		}
	}
	return p.finish(ctx, e)
}

// finish lets go of a file whose job is stored.
func (p *pass) finish(ctx context.Context, e Entry) error {
	switch {
	case p.After == afterKeep:
		return nil
	case p.recalled(e).vouched == nil:
		p.lookAgain()
		return nil
	case p.marker != "":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stored = append(p.stored, e)
		return nil
	}
	return p.clean(ctx, e)
}

// clean removes a file if it is still the one that was taken.
func (p *pass) clean(ctx context.Context, e Entry) error {
	now, err := p.fs.Stat(ctx, p.path(e.Name))
	switch {
	case err == nil && now.same(e):
		return p.remove(ctx, e)
	case err == nil:
		p.lookAgain()
		return nil
	case !answered(err):
		return p.refused(err, p.After, e)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unseen = append(p.unseen, e)
	return nil
}

// cleanUnseen looks in a fresh listing for the files that Stat denied. Some servers list and serve a
// file that they will not describe. The key of one that is not listed either stays for goneAfter.
func (p *pass) cleanUnseen(ctx context.Context) error {
	byFolder := map[string]map[string]Entry{}
	for _, e := range p.unseen {
		dir := p.path(path.Dir(e.Name))
		if byFolder[dir] == nil {
			byFolder[dir] = map[string]Entry{}
		}
		byFolder[dir][path.Base(e.Name)] = e
	}
	for dir, unseen := range byFolder {
		entries, err := p.fs.List(ctx, dir)
		if err != nil && !answered(err) {
			return Explain(err, "list", p.fs.URL(dir))
		}
		var there []Entry
		for _, now := range entries {
			if e, ok := unseen[now.Name]; ok && now.same(e) {
				there = append(there, e)
				delete(unseen, now.Name)
			}
		}
		for _, e := range unseen {
			p.recalled(e).vouched = nil
		}
		if err := each(ctx, p, there, p.remove); err != nil {
			return err
		}
	}
	return nil
}

// remove takes a file out of the folder, and forgets its key if the server confirms that.
func (p *pass) remove(ctx context.Context, e Entry) error {
	m := p.recalled(e)
	err := p.dispose(ctx, e, m)
	if err == nil {
		err = p.checkRemoved(ctx, e, m)
	} else if errors.Is(err, ErrNoAnswer) && ctx.Err() == nil {
		if err := p.noteUnanswered(ctx, e, m); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(err, ErrChanged):
		p.lookAgain()
		return nil
	case errors.Is(err, flow.ErrUnavailable):
		return err
	case errors.Is(err, fs.ErrNotExist) && !m.denied:
		// Somebody else may have removed it. If it is still listed in the next pass, that is told.
		m.vouched, m.denied = nil, true
		p.lookAgain()
		return nil
	case err != nil:
		if errors.Is(err, ErrNoAnswer) || errors.Is(err, fs.ErrNotExist) { // what is there next time may be a new file
			m.vouched = nil
		}
		return p.refused(err, p.After, e)
	}
	p.forgetSoon(m.key)
	// One worker at a time forgets for all. The pass sees to the rest at its end.
	if !p.forgetting.TryLock() {
		return nil
	}
	defer p.forgetting.Unlock()
	return p.forgetCleaned(ctx)
}

// dispose does what `after` says, by way of lingering if the file may still have a writer.
func (p *pass) dispose(ctx context.Context, e Entry, m *memory) error {
	file, wanted := p.path(e.Name), path.Join(p.moveTo, e.Name)
	writers := p.writers(file, e)
	if writers == SomeWriters {
		return ErrChanged
	}
	if m.Stays && !m.Taken.IsZero() { // it lingers where it lies
		return errStays
	}
	if m.Stays { // another rename would only make another copy
		return p.delete(ctx, file, e.Version)
	}
	lingers := writers == UnknownWriters && p.Linger > 0
	if lingers && (p.After != afterMove || p.movesByCopy(file, wanted)) {
		err := p.relocate(ctx, e, m, p.path(takenName(e.Name, m.job)), true)
		if !isRefusal(err) {
			return err
		}
		lingers = false // the server allows no rename
	}
	if p.After != afterMove {
		return p.delete(ctx, file, e.Version)
	}
	return p.move(ctx, file, wanted, func(to string) error { return p.relocate(ctx, e, m, to, lingers) })
}

// isRefusal says that the server would not rename a file, which is therefore where it was.
func isRefusal(err error) bool {
	return err != nil && answered(err) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, ErrChanged) && !errors.Is(err, flow.ErrUnavailable)
}

func (p *pass) movesByCopy(file, to string) bool {
	observer, ok := p.fs.(WriteObserver)
	return ok && observer.MovesByCopy(file, path.Dir(to))
}

func (p *pass) delete(ctx context.Context, file, version string) error {
	if careful, ok := p.fs.(VersionRemover); ok {
		return careful.RemoveVersion(ctx, file, version)
	}
	return p.fs.Remove(ctx, file)
}

// relocate renames a taken file. If it is to linger, its new place is stored first.
func (p *pass) relocate(ctx context.Context, e Entry, m *memory, to string, lingers bool) error {
	var l *lingerer
	if lingers {
		l = p.newLingerer(e, m, to)
		if err := p.saveLingerer(ctx, l); err != nil {
			return err
		}
	}
	err := p.fs.Rename(ctx, p.path(e.Name), to)
	if err == nil {
		err = p.checkMoved(ctx, e, m, to)
	}
	switch {
	case l == nil || err == nil:
	case answered(err):
		return errors.Join(err, p.dropLingerer(ctx, l))
	default:
		l.due = p.at // the next pass finds out
	}
	return err
}

// checkMoved puts back a file that replaced or outgrew the stored one between the last look and the
// move, and then returns ErrChanged.
func (p *pass) checkMoved(ctx context.Context, e Entry, m *memory, to string) error {
	moved, err := p.fs.Stat(ctx, to)
	if err != nil || moved.Version == e.Version {
		return nil
	}
	// A move to another disk or key changes the version too, so the bytes decide.
	sum, err := digest(ctx, p.fs, to, moved)
	if err == nil && sum == m.sum {
		return nil
	}
	if err == nil || errors.Is(err, errChanged) {
		err = p.move(ctx, to, p.path(e.Name), func(back string) error { return p.fs.Rename(ctx, to, back) })
	}
	if err == nil {
		m.vouched = nil
		return ErrChanged
	}
	p.env.Trouble.Report(troubleMoved.Name, e.Name, flow.Fail(flow.Temporary, "%s may be a newer file than the one that was taken: %w", p.fs.URL(to), err).
		WithHint("Compare it with `waybill export`, and put it back in the folder if it differs."))
	return nil
}

// move has rename give a file the wanted name, or a free number of it.
func (p *pass) move(ctx context.Context, file, wanted string, rename func(to string) error) error {
	for number := 0; ; {
		to, n, err := p.names.holdNumbered(ctx, wanted, number+1)
		if err != nil {
			return err
		}
		err = inFolder(ctx, p.fs, to, func() error { return rename(to) })
		p.names.release(to)
		if errors.Is(err, fs.ErrNotExist) {
			if _, missing := p.fs.Stat(ctx, file); missing == nil {
				return flow.Fail(flow.Denied, "cannot move %s to %s, which is not a folder", p.fs.URL(file), p.fs.URL(path.Dir(to)))
			}
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		number = n
	}
}

// refused notes that a taken file stays. Only an outage ends the pass.
func (p *pass) refused(err error, verb string, e Entry) error {
	return p.refusedAt(err, verb, p.path(e.Name), e)
}

func (p *pass) refusedAt(err error, verb, file string, e Entry) error {
	f := Explain(err, verb, p.fs.URL(file))
	mend := fmt.Sprintf("Allow this account to %s it, or set after: keep.", p.After)
	switch {
	case isOutage(err):
		return f
	case !answered(err):
		p.lookAgain()
		mend = fmt.Sprintf("Waybill tries again to %s it.", p.After)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uncleaned.add(e, f.WithHint("The file was taken, and is not taken twice. %s", mend))
	return nil
}
