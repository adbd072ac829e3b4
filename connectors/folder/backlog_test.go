package folder

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// A busyIntake runs meanwhile before it stages any file, and then returns its error.
type busyIntake struct {
	*flowtest.Intake
	meanwhile func() error
}

func (b busyIntake) Stage(ctx context.Context, body io.Reader) (flow.Staged, error) {
	if err := b.meanwhile(); err != nil {
		return nil, err
	}
	return b.Intake.Stage(ctx, body)
}

// backlogSource has more files than are taken at once. It returns the name of the one whose turn comes last.
func backlogSource(t *testing.T) (s *source, files int, last string) {
	s, files = newSource(t, ""), 150
	for i := range files {
		last = fmt.Sprintf("%03d.csv", i)
		s.put(last)
	}
	return s, files, last
}

func (s *source) replace(name, data string) error {
	s.home.Put(s.t, "new", data)
	return os.Rename(s.home.Path("new"), s.dir.Path(name))
}

func (s *source) wantReplaced(name string) {
	s.t.Helper()
	if reports := s.env.Trouble.Reports(); len(reports) != 1 || reports[0].Kind != "replaced" || reports[0].Name != name {
		s.t.Errorf("the trouble is %+v, want that %s was replaced", reports, name)
	}
}

func TestAFileThatIsReplacedBeforeItsTurnWaitsForTheNextPass(t *testing.T) {
	s, files, last := backlogSource(t)
	must(t, s.Poll(t.Context(), busyIntake{s.in, sync.OnceValue(func() error { return s.replace(last, "") })}))
	if jobs := len(s.in.Jobs()); jobs != files-1 {
		t.Fatalf("there are %d jobs, want %d", jobs, files-1)
	}
	must(t, s.Poll(t.Context(), s.in))
	if jobs := s.in.Jobs(); len(jobs) != files || jobs[files-1].Name != last || len(jobs[files-1].Data) > 0 {
		t.Errorf("there are %d jobs, and the last is %+v", len(jobs), jobs[len(jobs)-1])
	}
	s.wantReplaced(last)
}

func TestAFileThatIsReplacedWhileTheStoreIsAwayIsReported(t *testing.T) {
	s, files, last := backlogSource(t)
	if s.Poll(t.Context(), busyIntake{s.in, func() error { return flow.ErrUnavailable }}) == nil {
		t.Fatal("the pass went on without its store")
	}
	must(t, s.replace(last, ""))
	must(t, s.Poll(t.Context(), s.in))
	if jobs := len(s.in.Jobs()); jobs != files {
		t.Errorf("there are %d jobs, want %d", jobs, files)
	}
	s.wantReplaced(last)
}
