package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// keysPerCall bounds what one call asks of the store.
const keysPerCall = 500

// finishLeftovers cleans up files that were taken earlier. The store has the last word on each,
// since a fetch or another node may have changed it.
func (p *pass) finishLeftovers(ctx context.Context) error {
	for chunk := range slices.Chunk(p.leftovers, keysPerCall) {
		keys := make([]string, len(chunk))
		for i, e := range chunk {
			keys[i] = keyOf(e)
		}
		found, err := p.in.Lookup(ctx, keys...)
		if err != nil {
			return err
		}
		stored := map[string]flow.Known{}
		for _, k := range found {
			stored[k.Key] = k
		}
		err = each(ctx, chunk, func(ctx context.Context, e Entry) error { return p.finishLeftover(ctx, e, stored[keyOf(e)]) })
		if err != nil {
			return err
		}
	}
	return nil
}

// finishLeftover never takes a name, size and time for proof. Unless the file has been in sight
// since it was read, its bytes must be the job's.
func (p *pass) finishLeftover(ctx context.Context, e Entry, stored flow.Known) error {
	if stored.Deferred {
		return nil
	}
	key := keyOf(e)
	p.mu.Lock()
	vouched := p.known[key].vouched
	p.mu.Unlock()
	if fetched, ok := p.fetched.LoadAndDelete(key); ok {
		vouched = fetched.(*Entry)
	}

	isNew := stored.Key == ""
	if !isNew && (vouched == nil || !vouched.same(e)) {
		sum, err := digest(ctx, p.fs, p.path(e.Name), e)
		if errors.Is(err, errChanged) || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return p.refused(err, "check", e.Name)
		}
		isNew = sum != stored.SHA256
	}
	if isNew {
		p.lookAgain()
		return p.forget(ctx, []string{key})
	}
	p.remember(key, &e)
	return p.finish(ctx, e)
}

// finish lets go of a file whose job is stored.
func (p *pass) finish(ctx context.Context, e Entry) error {
	switch {
	case p.After == afterKeep:
		return nil
	case p.marker != "":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stored = append(p.stored, e)
		return nil
	}
	return p.clean(ctx, e)
}

func (p *pass) clean(ctx context.Context, e Entry) error {
	file := p.path(e.Name)
	now, err := p.fs.Stat(ctx, file)
	switch {
	case err == nil && !now.same(e):
		p.lookAgain()
		return nil
	case err != nil && !answered(err):
		return p.refused(err, p.After, e.Name)
	case errors.Is(err, fs.ErrNotExist):
	case p.After == afterMove:
		var to string
		if to, err = p.move(ctx, file, path.Join(p.moveTo, e.Name)); err == nil {
			p.checkMoved(ctx, e, to)
		}
	default:
		if careful, ok := p.fs.(VersionRemover); ok {
			err = careful.RemoveVersion(ctx, file, e.Version)
		} else {
			err = p.fs.Remove(ctx, file)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		if errors.Is(err, ErrNoAnswer) { // what is there next time may be a new file
			p.remember(keyOf(e), nil)
		}
		return p.refused(err, p.After, e.Name)
	}

	p.mu.Lock()
	p.cleaned = append(p.cleaned, keyOf(e))
	p.mu.Unlock()
	// One worker at a time forgets for all. The pass sees to the rest at its end.
	if !p.forgetting.TryLock() {
		return nil
	}
	defer p.forgetting.Unlock()
	return p.forgetCleaned(ctx, p.in)
}

// checkMoved puts back a file that replaced the stored one between the last look and the move.
func (p *pass) checkMoved(ctx context.Context, e Entry, to string) {
	moved, err := p.fs.Stat(ctx, to)
	if err != nil || moved.Version == e.Version {
		return
	}
	// A move to another disk or key changes the version too, so the bytes decide.
	sum, err := digest(ctx, p.fs, to, moved)
	stored, lookupErr := p.in.Lookup(ctx, keyOf(e))
	if err = errors.Join(err, lookupErr); err == nil {
		if len(stored) == 1 && stored[0].SHA256 == sum {
			return
		}
		p.lookAgain()
		err = p.fs.Rename(ctx, to, p.path(e.Name))
	}
	if err != nil {
		p.env.Trouble.Report("moved", e.Name, flow.Fail(flow.Temporary, "%s may be a newer file than the one that was taken: %w", p.fs.URL(to), err).
			WithHint("Compare it with `waybill export`, and put it back in the folder if it differs."))
	}
}

// move returns where the file went.
func (p *pass) move(ctx context.Context, file, wanted string) (string, error) {
	for number := 0; ; {
		to, n, err := p.names.holdNumbered(ctx, wanted, number+1)
		if err != nil {
			return "", err
		}
		err = inFolder(ctx, p.fs, to, func() error { return p.fs.Rename(ctx, file, to) })
		p.names.release(to)
		if errors.Is(err, fs.ErrNotExist) {
			if _, missing := p.fs.Stat(ctx, file); missing == nil {
				return "", flow.Fail(flow.Denied, "cannot move %s to %s, which is not a folder", p.fs.URL(file), p.fs.URL(path.Dir(to)))
			}
		}
		if !errors.Is(err, fs.ErrExist) {
			return to, err
		}
		number = n
	}
}

// refused notes that a file stays. Only an outage ends the pass.
func (p *pass) refused(err error, verb, name string) error {
	f := Explain(err, verb, p.fs.URL(p.path(name)))
	switch {
	case isOutage(err):
		return f
	case !answered(err):
		p.lookAgain()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = f.WithHint("The file was taken, and is not taken twice. Allow this account to %s it, or set after: keep.", p.After)
	return nil
}

// forgetCleaned drops the keys of removed files, once a power cut cannot bring the files back. It
// outlasts a stop, since a key that stayed would pass the same file, dropped again, for a leftover.
func (t *Taker) forgetCleaned(ctx context.Context, in flow.Intake) error {
	t.mu.Lock()
	keys := t.cleaned
	t.cleaned = nil
	t.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	err := t.forgetKeys(ctx, in, keys)
	if err != nil {
		t.mu.Lock()
		t.cleaned = append(t.cleaned, keys...)
		t.mu.Unlock()
	}
	return err
}

func (p *pass) forget(ctx context.Context, keys []string) error { return p.forgetKeys(ctx, p.in, keys) }

func (t *Taker) forgetKeys(ctx context.Context, in flow.Intake, keys []string) error {
	for chunk := range slices.Chunk(keys, keysPerCall) {
		dirs := map[string]bool{}
		for _, key := range chunk {
			name, _ := parseKey(key)
			dirs[t.path(path.Dir(name))] = true
			if t.After == afterMove {
				dirs[path.Join(t.moveTo, path.Dir(name))] = true
			}
		}
		for dir := range dirs {
			if err := syncFolder(ctx, t.fs, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return Explain(err, "sync", t.fs.URL(dir))
			}
		}
		if err := in.Forget(ctx, chunk...); err != nil {
			return err
		}
		t.mu.Lock()
		for _, key := range chunk {
			delete(t.known, key)
		}
		t.mu.Unlock()
		flow.Progress(ctx)
	}
	return nil
}
