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
	byJob map[string]writtenCopy
	byKey map[copyKey]string
}

type writtenCopy struct {
	job, file string
	sum       [32]byte
}

// A copyKey has a copy's name, its digest, or both.
type copyKey struct {
	base string
	sum  [32]byte
}

// copyKeys begins with the closest match.
func copyKeys(file string, sum [32]byte) []copyKey {
	return []copyKey{{path.Base(file), sum}, {sum: sum}, {base: path.Base(file)}}
}

type writtenCopiesKey flow.ConnectorID

func writtenCopiesOf(env flow.Env) *writtenCopies {
	return flow.Shared(env.Commons, writtenCopiesKey(env.ID), func() *writtenCopies {
		return &writtenCopies{byJob: map[string]writtenCopy{}, byKey: map[copyKey]string{}}
	})
}

// note takes a job's line, which is nil if it has gone.
func (w *writtenCopies) note(job string, c *errorCopy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range copyKeys(w.byJob[job].file, w.byJob[job].sum) {
		if w.byKey[key] == job {
			delete(w.byKey, key)
		}
	}
	delete(w.byJob, job)
	if c != nil && c.Version != "" {
		w.byJob[job] = writtenCopy{job, c.file(), c.SHA256}
		for _, key := range copyKeys(c.file(), c.SHA256) {
			w.byKey[key] = job
		}
	}
}

func (w *writtenCopies) find(key copyKey) (writtenCopy, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	found, ok := w.byJob[w.byKey[key]]
	return found, ok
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

// failedJobOf returns the job whose copy in the error folder a file may be, or "". Either name and bytes are the same,
// or one of them is and the copy has gone, as when somebody corrects or renames it and moves it back.
func (t *Poller) failedJobOf(ctx context.Context, name string, sum [32]byte) string {
	if t.copies == nil {
		return ""
	}
	for i, key := range copyKeys(name, sum) {
		found, ok := t.copies.find(key)
		if !ok {
			continue
		}
		if i == 0 {
			return found.job
		}
		if _, err := t.fs.Stat(ctx, found.file); err != nil {
			return found.job
		}
	}
	return ""
}
