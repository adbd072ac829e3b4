package folder

import (
	"context"
	"os"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
)

// dropAgain removes a file, and writes one with the same name, date and bytes, later by the disk's coarse clock.
func (s *source) dropAgain(name string) {
	path := s.dir.Path(name)
	was, err := s.disk.Stat(s.t.Context(), path)
	must(s.t, err)
	if was.Changed.IsZero() || was.IDReused {
		s.t.Skip("the temporary folder is not on a local disk with times of birth")
	}
	for now := was; now.Changed.Equal(was.Changed) || now.ID == was.ID; {
		must(s.t, os.Remove(path))
		s.put(name)
		must(s.t, os.Chtimes(path, was.Modified, was.Modified))
		now, err = s.disk.Stat(s.t.Context(), path)
		must(s.t, err)
	}
}

func TestTheSameFileAfterACrashAtItsDeleteIsANewJob(t *testing.T) {
	s := newSource(t, "")
	s.put("a.csv")
	s.crashAfterAccept()
	s.dropAgain("a.csv")
	s.poll("a.csv=x", "a.csv=x")
	s.dir.Want(t, contents{})
}

// An oldDisk keeps no times of birth, and gives each file the inode of the last.
type oldDisk struct{ files.Source }

func withOldInode(e files.Entry) files.Entry {
	e.ID, e.IDReused, e.Version = 1, true, "1"
	return e
}

func (d oldDisk) Stat(ctx context.Context, path string) (files.Entry, error) {
	e, err := d.Source.Stat(ctx, path)
	return withOldInode(e), err
}

func (d oldDisk) List(ctx context.Context, dir string) ([]files.Entry, error) {
	entries, err := d.Source.List(ctx, dir)
	for i, e := range entries {
		entries[i] = withOldInode(e)
	}
	return entries, err
}

func TestWithoutATimeOfBirthThatFileIsHeld(t *testing.T) {
	s := newSource(t, "")
	pollAfresh := func(in flow.Intake) error {
		return files.NewPoller(oldDisk{s.disk}, s.settings.SourceSettings, s.settings.PollSettings.common(), s.env.Flow()).Poll(t.Context(), in)
	}
	s.put("a.csv")
	if pollAfresh(crashing{s.in}) == nil {
		t.Fatal("the pass went on after the crash")
	}
	s.dropAgain("a.csv")
	must(t, pollAfresh(s.in))
	jobs := s.in.Jobs()
	if len(jobs) != 2 || jobs[1].Hold == nil {
		t.Fatalf("the jobs are %+v, want a second that is held", jobs)
	}
	filestest.WantFailure(t, jobs[1].Hold, flow.Rejected, "may have been removed")
}
