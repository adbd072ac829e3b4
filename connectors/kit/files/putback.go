package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// writtenCopies is what a Poller knows of its error folder: the lines whose files have been written.
type writtenCopies struct {
	mu    sync.Mutex
	byJob map[string]copyKey
	byKey map[copyKey]writtenCopy
}

type copyKey struct {
	base string
	sum  [32]byte
}

type writtenCopy struct{ job, file string }

type writtenCopiesKey flow.ConnectorID

func writtenCopiesOf(env flow.Env) *writtenCopies {
	return flow.Shared(env.Commons, writtenCopiesKey(env.ID), func() *writtenCopies {
		return &writtenCopies{byJob: map[string]copyKey{}, byKey: map[copyKey]writtenCopy{}}
	})
}

// note takes a job's line, which is nil if it has gone.
func (w *writtenCopies) note(job string, c *errorCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key := w.byJob[job]; w.byKey[key].job == job {
		delete(w.byKey, key)
	}
	delete(w.byJob, job)
	if c != nil && c.Version != "" {
		key := copyKey{path.Base(c.file()), c.SHA256}
		w.byJob[job], w.byKey[key] = key, writtenCopy{job, c.file()}
	}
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

// failedCopyOf finds the job whose copy in the error folder has a file's name and bytes.
func (t *Poller) failedCopyOf(ctx context.Context, name string, sum [32]byte) (failed flow.FailedCopy) {
	if t.copies == nil {
		return failed
	}
	t.copies.mu.Lock()
	c, found := t.copies.byKey[copyKey{path.Base(name), sum}]
	t.copies.mu.Unlock()
	if !found {
		return failed
	}
	_, err := t.fs.Stat(ctx, c.file)
	return flow.FailedCopy{Job: c.job, Moved: errors.Is(err, fs.ErrNotExist)}
}
