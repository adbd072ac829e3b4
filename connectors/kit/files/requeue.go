package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// whyNoRequeue returns why only a person may start a job again, or "".
func whyNoRequeue(job flow.SourceJob) string {
	switch {
	case slices.ContainsFunc(job.Throws, func(t flow.Throw) bool { return t.Unknown }):
		return "the partner may have this file already"
	case slices.ContainsFunc(job.Throws, func(t flow.Throw) bool { return t.Wait != "" }):
		return "it was delivered, and the partner may have acted on it"
	case slices.ContainsFunc(job.Throws, func(t flow.Throw) bool { return t.Held }):
		return "a person must decide"
	}
	return ""
}

// tryAgain is one look at the error folder under the requeue rule.
func (t *errorFolderPass) tryAgain(ctx context.Context) error {
	var due []string
	for _, job := range slices.Sorted(maps.Keys(t.shown)) {
		c := t.index.lines[job]
		retry, err := t.look(ctx, job, c)
		if err := t.alone(ctx, err, "read", c); err != nil {
			return err
		}
		if retry {
			due = append(due, job)
		}
	}
	t.reportSavedAs(t.listed)
	// Counting first means that no crash lets a file pass max_retries.
	for _, job := range due {
		c := t.index.lines[job]
		c.Retries++
		c.Since = t.now.UnixNano()
		t.index.changed(job)
		t.pending[job] = true
	}
	if err := t.index.save(ctx); err != nil {
		return err
	}
	for _, job := range due {
		if err := t.alone(ctx, t.jobs.Retry(ctx, job), "retry", t.index.lines[job]); err != nil {
			return err
		}
	}
	return nil
}

// listings spare a look one request for each file. They hold entries by folder and name.
type listings map[string]map[string]Entry

// load lists a folder unless that is done. One that refuses counts as empty.
func (l listings) load(ctx context.Context, fsys Source, dir string) error {
	if l[dir] != nil {
		return nil
	}
	entries, err := fsys.List(ctx, dir)
	if !answered(err) {
		return err
	}
	l[dir] = map[string]Entry{}
	for _, e := range entries {
		l[dir][e.Name] = e
	}
	return nil
}

// stat asks about the file itself only if the listing does not show it unchanged.
func (l listings) stat(ctx context.Context, fsys Source, c *errorCopy) (Entry, error) {
	dir := path.Dir(c.file())
	if err := l.load(ctx, fsys, dir); err != nil {
		return Entry{}, err
	}
	if e := l[dir][path.Base(c.file())]; e.Version == c.Version {
		return e, nil
	}
	return fsys.Stat(ctx, c.file())
}

// look makes a new job of an edited file, and says whether an unchanged one is due. A file that
// somebody took away is not: they may have dropped it in again.
func (t *errorFolderPass) look(ctx context.Context, job string, c *errorCopy) (retry bool, _ error) {
	if c == nil || c.Replaced || c.Disowned {
		return false, nil
	}
	e, err := t.listed.stat(ctx, t.fs, c)
	if err != nil || e.Kind != File {
		return false, ignoreMissing(err)
	}
	if e.Version != c.Version {
		c.Version, c.Since, c.Edited = e.Version, t.now.UnixNano(), true
		t.index.changed(job)
	}
	allowed := t.dir != "" && c.Retries < t.requeue.MaxRetries && !t.shown[job].forAPerson
	wait := t.requeue.MinAge
	if c.Edited {
		wait = max(wait, t.settle)
	}
	if t.now.Sub(time.Unix(0, c.Since)).Abs() < wait || !allowed && !c.Edited {
		return false, nil
	}
	sum, err := digest(ctx, t.fs, c.file(), e)
	if err != nil {
		return false, ignoreMissing(err)
	}
	if sum != c.SHA256 {
		return false, t.takeEdit(ctx, job, c, e, sum)
	}
	c.Edited = false
	t.index.changed(job)
	return allowed, nil
}

// takeEdit makes a job of a file that differs from the original, if the details beside it name the original's job.
func (t *errorFolderPass) takeEdit(ctx context.Context, id string, c *errorCopy, e Entry, sum [32]byte) error {
	if observer, ok := t.fs.(WriteObserver); ok && observer.Writers(c.file(), e) == SomeWriters {
		return nil
	}
	owner, err := t.ownerOf(ctx, id, c)
	if err != nil {
		return err
	}
	if owner != thisJob {
		t.disown(id, c)
		return nil
	}
	job, err := t.jobs.Job(ctx, id)
	if err != nil || !job.Failed { // somebody has just retried or canceled it
		return err
	}
	var hold *flow.Failure
	if c.Succeeded != nil && job.Succeeded > *c.Succeeded {
		hold = flow.Fail(flow.Rejected, "%s was edited, but a retry has since sent parts of it as they were before the edit", job.Name).
			WithHint("See what went with: waybill show %s. A retry of this new job goes on with what the edit changed.", id)
	}
	e.Name = job.Name
	err = read(ctx, t.fs, c.file(), e, func(f flow.File) error {
		_, err := t.in.Accept(ctx, flow.Arrival{Files: []flow.File{f}, Key: editKey(id, sum), Supersedes: id, Hold: hold})
		return err
	})
	if err != nil {
		return ignoreMissing(err)
	}
	c.Replaced = true
	t.index.changed(id)
	if err := t.remove(ctx, id, c); !errors.Is(err, ErrChanged) { // else it is dealt with when the job is retired
		return err
	}
	return nil
}

func editKey(job string, sum [32]byte) string { return fmt.Sprintf("edit of %s to %x", job, sum) }

// ignoreMissing drops the errors of a file that somebody is removing or rewriting.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged) {
		return nil
	}
	return err
}
