package folder

import (
	"context"
	"os"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
)

func TestAKeptFolderThatIsRestoredSendsOnlyWhatDiffers(t *testing.T) {
	s := newSource(t, "after: keep")
	s.put("a.csv", "b.csv")
	s.poll("a.csv=x", "b.csv=x")
	for name, data := range map[string]string{"a.csv": "x", "b.csv": "y"} {
		old, err := os.Stat(s.dir.Path(name))
		must(t, err)
		restored := s.home.Path(name)
		must(t, os.WriteFile(restored, []byte(data), 0o666))
		must(t, os.Chtimes(restored, old.ModTime(), old.ModTime()))
		must(t, os.Rename(restored, s.dir.Path(name)))
	}
	for range 2 {
		s.restart()
		s.poll("a.csv=x", "b.csv=x", "b.csv=y")
	}
	if s.keys() != 2 {
		t.Errorf("there are %d keys, want 2", s.keys())
	}
}

func TestNothingIsMovedToAShareThatIsNotMounted(t *testing.T) {
	s := newSource(t, "after: move\nmove_to: done")
	done := s.home.Path("done")
	must(t, s.env.State.Put(t.Context(), "mount point of "+done, []byte(done)))
	s.put("a.csv")
	filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Unreachable, done+" is not mounted")
	filestest.WantJobs(t, s.in)
}

func TestAScheduledSourceKnowsItsFolderBeforeItsFirstPass(t *testing.T) {
	s := newSource(t, `schedule: "0 17 * * *"`)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	s.Watch(stopped, func() {})
	must(t, os.Rename(string(s.dir), s.home.Path("away")))
	filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Denied, string(s.dir))
}
