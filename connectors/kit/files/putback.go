package files

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// writtenCopies is what a Poller knows of its error folder: the lines whose files have been written.
type writtenCopies struct {
	mu    sync.Mutex
	byJob map[string]writtenCopy
	byKey map[copyKey][]string
}

type writtenCopy struct {
	job, file string
	keys      []copyKey
}

// A copyKey has a copy's name, its digest, or both.
type copyKey struct {
	base string
	sum  [32]byte
}

// mostAlike is how many of the latest copies are known under one key.
const mostAlike = 32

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
		return &writtenCopies{byJob: map[string]writtenCopy{}, byKey: map[copyKey][]string{}}
	})
}

// note takes a job's line, which is nil if it has gone.
func (w *writtenCopies) note(job string, c *errorCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range w.byJob[job].keys {
		w.byKey[key] = slices.DeleteFunc(w.byKey[key], func(alike string) bool { return alike == job })
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
	delete(w.byJob, job)
	if c != nil && c.Version != "" {
		w.byJob[job] = writtenCopy{job, c.file(), copyKeysOf(c)}
		for _, key := range w.byJob[job].keys {
			alike := append(w.byKey[key], job)
			slices.Sort(alike) // oldest first
			w.byKey[key] = alike[max(len(alike)-mostAlike, 0):]
		}
	}
}

func (w *writtenCopies) find(key copyKey) (found []writtenCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, job := range w.byKey[key] {
		found = append(found, w.byJob[job])
	}
	return found
}

// recallCopies reads the lines once, since a pass may come before the error folder has been looked after.
func (t *Poller) recallCopies(ctx context.Context) error {
	if t.errorFolder == "" || t.copies != nil {
		return nil
	}
	copies := writtenCopiesOf(t.env)
	lines, err := storedLines(ctx, t.env.State)
	if err != nil {
		return err
	}
	for job, c := range lines {
		copies.note(job, c)
	}
	t.copies = copies
	return nil
}

// failedJobsOf returns the jobs whose copies in the error folder a file may be. Either name and bytes are the same,
// or one of them is and the copy has gone, as when somebody corrects or renames it and moves it back.
func (t *Poller) failedJobsOf(ctx context.Context, name string, sum [32]byte) (jobs []flow.FailedTwin) {
	if t.copies == nil {
		return nil
	}
	exact := copyKey{path.Base(name), sum}
	for _, key := range []copyKey{exact, {sum: sum}, {base: exact.base}} {
		for _, c := range t.copies.find(key) {
			isListed := slices.ContainsFunc(jobs, func(twin flow.FailedTwin) bool { return twin.Job == c.job })
			if !isListed && (key == exact || t.lacks(ctx, c.file)) {
				jobs = append(jobs, flow.FailedTwin{Job: c.job, SameBytes: key.sum == sum})
			}
		}
	}
	return jobs
}

func (t *Poller) lacks(ctx context.Context, file string) bool {
	_, err := t.fs.Stat(ctx, file)
	return err != nil
}
