package folder

import (
	"os"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// restingSource has taken a.csv and s/b.csv, and holds no more of them than it needs to know them again.
// Its clock stands still but for later.
func restingSource(t *testing.T) (s *source, later func(time.Duration)) {
	s = newSource(t, "after: keep\nrecursive: true")
	now := time.Now()
	s.env.Now = func() time.Time { return now }
	s.restart()
	s.put("a.csv", "s/b.csv")
	s.poll("a.csv=x", "s/b.csv=x")
	s.restart()
	s.poll("a.csv=x", "s/b.csv=x")
	must(t, s.Poll(t.Context(), nil)) // it asks the store nothing
	return s, func(d time.Duration) { now = now.Add(d) }
}

func TestAKeptFileCountsAsGrownOnlyWithinItsLinger(t *testing.T) {
	for waited, grown := range map[time.Duration]bool{9 * time.Minute: true, 11 * time.Minute: false} {
		s, later := restingSource(t)
		later(waited)
		s.poll("a.csv=x", "s/b.csv=x")
		must(t, s.Poll(t.Context(), nil))
		file, err := os.OpenFile(s.dir.Path("a.csv"), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		_, err = file.WriteString("y")
		must(t, err)
		must(t, file.Close())
		s.poll("a.csv=x", "a.csv=xy", "s/b.csv=x")
		if completes := s.in.Jobs()[2].Completes; (completes != "") != grown {
			t.Errorf("after %v the longer file completes job %q", waited, completes)
		}
		if s.keys() != 2 {
			t.Errorf("after %v there are %d keys, want 2", waited, s.keys())
		}
	}
}

func TestAKeptFileThatIsRenamedLongAfterIsHeld(t *testing.T) {
	s, later := restingSource(t)
	later(time.Hour)
	s.poll("a.csv=x", "s/b.csv=x")
	must(t, os.Rename(s.dir.Path("s"), s.dir.Path("t")))
	s.poll("a.csv=x", "s/b.csv=x", "t/b.csv=x")
	if s.in.Jobs()[2].Hold == nil {
		t.Error("the renamed file is sent again")
	}
}

func TestAKeptFileThatStaysIsNotForgottenWithOneThatHasGone(t *testing.T) {
	s, later := restingSource(t)
	must(t, os.Remove(s.dir.Path("s/b.csv")))
	for range 3 {
		s.poll("a.csv=x", "s/b.csv=x")
		later(31 * flow.Day)
	}
	s.restart()
	s.poll("a.csv=x", "s/b.csv=x")
	if s.keys() != 1 {
		t.Errorf("there are %d keys, want 1", s.keys())
	}
}

func TestTheMarkerOfAKeptFileIsNotLeftWaiting(t *testing.T) {
	s := newSource(t, "after: keep\nmarker: .done")
	s.put("a.csv", "a.csv.done")
	for range 2 {
		s.poll("a.csv=x")
		s.restart()
	}
	if left := s.in.Left(); left.Count > 0 {
		t.Errorf("%v is left", left.Names)
	}
}
