package files

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/waybill-flow/waybill/flow"
)

// People move failed files back to the source's folder, changed or not. This file finds the jobs that such a file
// belongs to, so that it does not go both ways.

const (
	// missedPrefix and a job's ID are the key of a line whose file was missing when its job ended.
	missedPrefix = "error-folder-missed/"
	// missedFor is how long such a file may lie at a source that is paused, or has a schedule.
	missedFor = 35 * flow.Day
	// mostAlike is how many of the latest copies are known under one key.
	mostAlike = 32
)

// writtenCopies is what a Poller knows of its error folder: the lines whose files have been written.
type writtenCopies struct {
	mu sync.Mutex
	// A line is known by its key in the connector's state.
	lines map[string]writtenCopy
	byKey map[copyKey][]string
}

type writtenCopy struct {
	job, file, version string
	keys               []copyKey
	// missed is when its job ended without it, or zero.
	missed time.Time
}

// A copyKey has a copy's name, its digest, or both.
type copyKey struct {
	base string
	sum  [32]byte
}

// copyKeysOf has a copy known under its job's name too, since it may have been given a number.
func copyKeysOf(c *errorCopy) []copyKey {
	keys := []copyKey{{sum: c.SHA256}}
	for _, name := range slices.Compact([]string{path.Base(c.file()), path.Base(cmp.Or(string(c.Name), c.file()))}) {
		keys = append(keys, copyKey{name, c.SHA256}, copyKey{base: name})
	}
	return keys
}

type writtenCopiesKey flow.ConnectorID

func writtenCopiesOf(env flow.Env) *writtenCopies {
	return flow.Shared(env.Commons, writtenCopiesKey(env.ID), func() *writtenCopies {
		return &writtenCopies{lines: map[string]writtenCopy{}, byKey: map[copyKey][]string{}}
	})
}

// note takes a job's line under linePrefix or missedPrefix. It is nil if it has gone.
func (w *writtenCopies) note(prefix, job string, c *errorCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := prefix + job
	for _, key := range w.lines[line].keys {
		w.byKey[key] = slices.DeleteFunc(w.byKey[key], func(alike string) bool { return alike == line })
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
	delete(w.lines, line)
	if c == nil || c.Version == "" {
		return
	}
	written := writtenCopy{job: job, file: c.file(), version: c.Version, keys: copyKeysOf(c)}
	if prefix == missedPrefix {
		written.missed = time.Unix(0, c.Since)
	}
	w.lines[line] = written
	for _, key := range written.keys {
		alike := append(w.byKey[key], line)
		slices.SortFunc(alike, func(a, b string) int { return cmp.Compare(path.Base(a), path.Base(b)) }) // oldest first
		w.byKey[key] = alike[max(len(alike)-mostAlike, 0):]
	}
}

func (w *writtenCopies) find(key copyKey) (found []writtenCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, line := range w.byKey[key] {
		found = append(found, w.lines[line])
	}
	return found
}

// noteMissed remembers a copy that somebody had taken away when its job ended. Since is then on this machine's real
// clock, as it is compared with the times of files.
func (w *writtenCopies) noteMissed(ctx context.Context, state flow.State, job string, c errorCopy) error {
	c.Since = time.Now().UnixNano()
	encoded, err := cbor.Marshal(c)
	if err != nil {
		return err
	}
	w.note(missedPrefix, job, &c)
	return state.Put(ctx, missedPrefix+job, encoded)
}

func (w *writtenCopies) recallMissed(ctx context.Context, state flow.State) error {
	missed, err := storedLines(ctx, state, missedPrefix)
	for job, c := range missed {
		if time.Since(time.Unix(0, c.Since)) > missedFor {
			c, err = nil, cmp.Or(err, state.Put(ctx, missedPrefix+job, nil))
		}
		w.note(missedPrefix, job, c)
	}
	return err
}

// recallCopies reads the lines once, since a pass may come before the error folder has been looked after.
func (t *Poller) recallCopies(ctx context.Context) error {
	if t.errorFolder == "" || t.copies != nil {
		return nil
	}
	copies := writtenCopiesOf(t.env)
	lines, err := storedLines(ctx, t.env.State, linePrefix)
	if err != nil {
		return err
	}
	for job, c := range lines {
		copies.note(linePrefix, job, c)
	}
	if err := copies.recallMissed(ctx, t.env.State); err != nil {
		return err
	}
	t.copies = copies
	return nil
}

// failedJobsOf returns the jobs whose copies in the error folder a file may be. Either name and bytes are the same,
// or one of them is and the copy has gone, as when somebody corrects or renames it and moves it back.
func (t *Poller) failedJobsOf(ctx context.Context, e Entry, sum [32]byte) (jobs []flow.FailedTwin) {
	if t.copies == nil {
		return nil
	}
	exact := copyKey{path.Base(e.Name), sum}
	for _, key := range []copyKey{exact, {sum: sum}, {base: exact.base}} {
		for _, c := range t.copies.find(key) {
			isListed := slices.ContainsFunc(jobs, func(twin flow.FailedTwin) bool { return twin.Job == c.job })
			if !isListed && t.mayBeCopy(ctx, e, c, key == exact) {
				jobs = append(jobs, flow.FailedTwin{Job: c.job, SameBytes: key.sum == sum})
			}
		}
	}
	return jobs
}

func (t *Poller) mayBeCopy(ctx context.Context, e Entry, c writtenCopy, isExact bool) bool {
	switch {
	case !c.missed.IsZero(): // one that was written since is the next day's, but a server's clock may be ahead
		return !e.Modified.After(c.missed) || e.Version == c.version
	case isExact:
		return true
	}
	_, err := t.fs.Stat(ctx, c.file)
	return err != nil
}
