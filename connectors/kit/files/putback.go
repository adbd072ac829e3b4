package files

import (
	"context"
	"path"
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// writtenCopies is what a Poller knows of its error folder: the lines whose files have been written.
type writtenCopies struct {
	mu    sync.Mutex
	byJob map[string]copyKey
	byKey map[copyKey]string
}

type copyKey struct {
	base string
	sum  [32]byte
}

type writtenCopiesKey flow.ConnectorID

func writtenCopiesOf(env flow.Env) *writtenCopies {
	return flow.Shared(env.Commons, writtenCopiesKey(env.ID), func() *writtenCopies {
		return &writtenCopies{byJob: map[string]copyKey{}, byKey: map[copyKey]string{}}
	})
}

// note takes a job's line, which is nil if it has gone.
func (w *writtenCopies) note(job string, c *errorCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key := w.byJob[job]; w.byKey[key] == job {
		delete(w.byKey, key)
	}
	delete(w.byJob, job)
	if c != nil && c.Version != "" {
		key := copyKey{path.Base(c.file()), c.SHA256}
		w.byJob[job], w.byKey[key] = key, job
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

// failedJobOf returns the job whose copy in the error folder has a file's name and bytes, or "".
func (t *Poller) failedJobOf(name string, sum [32]byte) string {
	if t.copies == nil {
		return ""
	}
	t.copies.mu.Lock()
	defer t.copies.mu.Unlock()
	return t.copies.byKey[copyKey{path.Base(name), sum}]
}
