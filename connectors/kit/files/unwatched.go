package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// surveyEvery is the time between surveys of an error folder in which no job has files.
	surveyEvery = 10 * time.Minute
	// mostSurveyed bounds the folders of one survey, since a server may show a tree that has no end.
	mostSurveyed = 10_000
)

// surveyIfDue tells of failed files that nobody watches, as after the error folder was renamed or the store
// was lost. It looks at the start, with each look at the jobs' files, and until all is well. It returns
// when it needs another call, or zero.
func (t *errorFolderPass) surveyIfDue(ctx context.Context) (next time.Time) {
	if t.dir == "" {
		return time.Time{}
	}
	looking := len(t.listed) > 0
	if t.surveyed.IsZero() || looking || t.unsettled && t.isDue(t.surveyed, surveyEvery) {
		// The passes tell of a server that is out of reach.
		unwatched, err := t.survey(ctx)
		t.surveyed, t.unsettled = t.now, unwatched != nil || err != nil
		if unwatched != nil {
			t.env.Trouble.Raise(troubleUnwatched.Name, unwatched)
		} else if err == nil {
			t.env.Trouble.Clear(troubleUnwatched.Name)
		}
	}
	if t.unsettled {
		return t.surveyed.Add(surveyEvery)
	}
	return time.Time{}
}

func (t *errorFolderPass) survey(ctx context.Context) (*flow.Failure, error) {
	var unwatched fileSummary
	dirs := []string{t.dir}
	for i := 0; i < min(len(dirs), mostSurveyed); i++ {
		dir := dirs[i]
		if err := t.listed.load(ctx, t.fs, dir); err != nil {
			return nil, err
		}
		flow.Progress(ctx)
		for name, e := range t.listed[dir] {
			file := path.Join(dir, name)
			_, described := t.listed[dir][name+detailsEnding]
			switch {
			case e.Kind == Folder && name != "." && name != "..":
				dirs = append(dirs, file)
			case described && !t.index.used[file]:
				e.Name = file
				unwatched.add(e, flow.Fail(flow.Denied, "%s is the file of no job that this source knows there", t.fs.URL(file)).
					WithHint("If it was moved, put it back with its details file. If its job is lost, take out what was delivered, and move it "+
						"to the source's folder. If it is another source's, give each an error_folder of its own."))
			}
		}
	}
	if len(t.listed[t.dir]) == 0 && t.hasVanished(ctx) {
		return flow.Fail(flow.Denied, "%s is gone, with the failed files in it", t.fs.URL(t.dir)).
			WithHint("If it was renamed, give it its name back. Otherwise retry or cancel the failed jobs."), nil
	}
	return unwatched.failure(), nil
}

// hasVanished says that the folder is missing, although a job has its files there.
func (t *errorFolderPass) hasVanished(ctx context.Context) bool {
	for _, c := range t.index.lines {
		if _, inside := nameIn(t.dir, c.file()); inside && c.Version != "" && !c.Replaced {
			_, err := t.fs.List(ctx, t.dir)
			return errors.Is(err, fs.ErrNotExist)
		}
	}
	return false
}
