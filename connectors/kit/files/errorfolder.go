package files

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A ReadWriteFS is a file system that can hold an error folder.
type ReadWriteFS interface {
	Source
	Target
}

// An ErrorFolder is a flow.FailureHandler that shows a source's failed jobs as files, and tries them again.
//
// Each call deals with the jobs that have changed, and once in each interval it looks at the files.
// A job's line in the index is stored before any file that it names is written.
type ErrorFolder struct {
	fs      ReadWriteFS
	names   names
	env     flow.Env
	dir     string
	requeue Requeue
	settle  time.Duration
	// started is false until the first call since the engine started. It outlives a reload.
	started *atomic.Bool

	// index is nil while it has to be read from the store.
	index *copyIndex
	// shown has the failed jobs whose files are up to date.
	shown map[string]shownJob
	// pending has the jobs to come back to: those that are being tried again, and those whose files
	// could not be written or removed.
	pending map[string]bool
	// strays has the files that belonged to no job at the last look.
	strays map[string]bool
	// trouble is the first error that concerned only one file, since they were last revisited.
	trouble error
	// revisited is when the pending jobs last were, and looked when the files were last looked at.
	revisited, looked time.Time
	// surveyed is when the folder was last searched for files that nobody watches. unsettled says that
	// there were some, or that it could not be listed.
	surveyed  time.Time
	unsettled bool
}

type shownJob struct {
	updated time.Time
	// forAPerson says that the job must not be requeued.
	forAPerson bool
}

type startedKey flow.ConnectorID

// NewErrorFolder returns the error folder of one connector. Without `error_folder` it makes no files.
func NewErrorFolder[P ~string](fsys ReadWriteFS, s SourceSettings[P], h PollSettings, env flow.Env) *ErrorFolder {
	return &ErrorFolder{
		fs: fsys, names: newNames(fsys, env.Commons), env: env,
		dir: slashed(s.ErrorFolder), requeue: s.Requeue, settle: h.Settle,
		started: flow.Shared(env.Commons, startedKey(env.ID), func() *atomic.Bool { return new(atomic.Bool) }),
		shown:   map[string]shownJob{}, pending: map[string]bool{},
	}
}

// An errorFolderPass is one call of HandleFailures.
type errorFolderPass struct {
	*ErrorFolder
	jobs flow.Jobs
	in   flow.Intake
	now  time.Time
	// numbers has the last number given to each name.
	numbers map[string]int
	listed  listings
}

// HandleFailures implements flow.FailureHandler.
func (f *ErrorFolder) HandleFailures(ctx context.Context, jobs flow.Jobs, in flow.Intake) (time.Time, error) {
	if f.dir == "" && !f.hasFormerFiles(ctx) {
		return time.Time{}, nil
	}
	t := &errorFolderPass{ErrorFolder: f, jobs: jobs, in: in, now: f.env.Now(), numbers: map[string]int{}, listed: listings{}}
	err := t.tend(ctx)
	if f.index != nil {
		err = cmp.Or(err, f.index.save(ctx))
	}
	if err != nil {
		f.trouble = err
		return t.now.Add(f.revisitEvery()), err
	}
	next := t.surveyIfDue(ctx)
	if len(f.pending) > 0 || f.trouble != nil {
		next = flow.Earliest(next, f.revisited.Add(f.revisitEvery()))
	}
	if t.needsPolling() {
		next = flow.Earliest(next, f.looked.Add(f.requeue.Interval))
	}
	return next, f.trouble
}

// hasFormerFiles says that files may lie in a folder that is no longer in the settings. Their details still invite an
// edit, so they are looked after until their jobs end.
func (f *ErrorFolder) hasFormerFiles(ctx context.Context) bool {
	if f.index != nil {
		return len(f.index.lines) > 0
	}
	lines, err := f.env.State.All(ctx, linePrefix)
	if err == nil && len(lines) == 0 {
		f.index = new(copyIndex) // and no line is ever added
		return false
	}
	return true
}

func (f *ErrorFolder) revisitEvery() time.Duration { return min(f.requeue.Interval, time.Minute) }

func (t *errorFolderPass) needsPolling() bool { return t.requeue.Enabled && len(t.index.lines) > 0 }

// isDue also holds when the clock has been set back.
func (t *errorFolderPass) isDue(last time.Time, every time.Duration) bool {
	return !t.now.Before(last.Add(every)) || t.now.Before(last)
}

func (t *errorFolderPass) tend(ctx context.Context) error {
	changed, err := t.changedJobs(ctx)
	if err != nil {
		return err
	}
	if t.isDue(t.revisited, t.revisitEvery()) {
		changed = slices.AppendSeq(changed, maps.Keys(t.pending))
		t.revisited, t.trouble = t.now, nil
	}
	// Each is pending until it is dealt with, so an error half way loses none.
	for _, job := range changed {
		t.pending[job] = true
		delete(t.shown, job)
	}
	slices.Sort(changed) // oldest first
	for chunk := range slices.Chunk(slices.Compact(changed), linesAtOnce) {
		if err := t.update(ctx, chunk); err != nil {
			return err
		}
	}
	if !t.needsPolling() || !t.isDue(t.looked, t.requeue.Interval) {
		return nil
	}
	t.looked = t.now
	return t.tryAgain(ctx)
}

// changedJobs returns the jobs whose files may be out of date.
func (t *errorFolderPass) changedJobs(ctx context.Context) ([]string, error) {
	changed, complete := t.jobs.Changes()
	if complete && t.index != nil {
		return changed, nil
	}
	// Another node may have kept the folder meanwhile.
	t.index = nil
	stored, err := loadIndex(ctx, t.env)
	if err != nil {
		return nil, err
	}
	failed := map[string]bool{}
	for job, err := range t.jobs.Failed(ctx) {
		if err != nil {
			return nil, err
		}
		failed[job.ID] = true
		if !t.shown[job.ID].updated.Equal(job.Updated) || stored.lines[job.ID] == nil {
			changed = append(changed, job.ID)
		}
		flow.Progress(ctx)
	}
	reset := !t.started.Swap(true) && t.requeue.ResetOnRestart
	for job, c := range stored.lines {
		if !failed[job] {
			changed = append(changed, job)
		}
		if reset && c.Retries > 0 {
			c.Retries = 0
			stored.changed(job)
		}
	}
	maps.DeleteFunc(t.shown, func(job string, _ shownJob) bool { return !failed[job] })
	t.index = stored
	return changed, nil
}

// update brings the files of some jobs in line with them.
func (t *errorFolderPass) update(ctx context.Context, jobs []string) error {
	var failed []flow.SourceJob
	for _, id := range jobs {
		job, err := t.jobs.Job(ctx, id)
		flow.Progress(ctx)
		switch c := t.index.lines[id]; {
		case err != nil && !errors.Is(err, flow.ErrNotFound):
			// One job whose record or payload cannot be read must not hide the others.
			t.trouble = cmp.Or(t.trouble, err)
		case job.Failed && job.Original != nil && (t.dir != "" || c != nil):
			failed = append(failed, job)
		case c == nil:
			delete(t.pending, id)
		case err != nil || job.Finished:
			if err := t.alone(ctx, t.retire(ctx, id, c), "remove", c); err != nil {
				return err
			}
		}
	}

	for _, job := range failed {
		if t.index.lines[job.ID] == nil {
			if err := t.assignName(ctx, job); err != nil {
				return err
			}
		}
	}
	if err := t.index.save(ctx); err != nil {
		return err
	}
	for _, job := range failed {
		err := t.show(ctx, job)
		if err == nil {
			t.shown[job.ID] = shownJob{job.Updated, whyNoRequeue(job) != ""}
			delete(t.pending, job.ID)
		}
		if err := t.alone(ctx, err, "write", t.index.lines[job.ID]); err != nil {
			return err
		}
	}
	return nil
}

// alone keeps one file's error from stopping the work on the others, unless it would strike them too.
func (t *errorFolderPass) alone(ctx context.Context, err error, verb string, c *errorCopy) error {
	flow.Progress(ctx)
	if err == nil {
		return nil
	}
	f := Explain(err, verb, t.fs.URL(c.file()))
	if !answered(err) {
		return f
	}
	t.trouble = cmp.Or[error](t.trouble, f)
	return nil
}
