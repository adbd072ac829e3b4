package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

type contents = filestest.Files

var must = filestest.Must

// A source is a folder.receive on the folder "in".
type source struct {
	*receiver
	t         *testing.T
	env       *flowtest.Env
	yaml      string
	home, dir filestest.Dir
	in        *flowtest.Intake
}

func newSource(t *testing.T, settings string) *source {
	env := flowtest.NewEnv(t)
	if !strings.Contains(settings, "settle") {
		settings += "\nsettle: 0s"
	}
	s := &source{t: t, env: env, yaml: "path: in\n" + settings, home: filestest.Dir(env.Dir), in: new(flowtest.Intake)}
	s.dir = s.home.Sub(t, "in")
	s.restart()
	return s
}

func (s *source) restart() {
	must(s.t, s.env.Commons.Close())
	s.receiver = s.env.Build(s.t, Receive, s.yaml).(*receiver)
}

func (s *source) put(names ...string) {
	for _, name := range names {
		s.dir.Put(s.t, name, "x")
	}
}

func (s *source) poll(want ...string) {
	s.t.Helper()
	must(s.t, s.Poll(s.t.Context(), s.in))
	filestest.WantJobs(s.t, s.in, want...)
}

func (s *source) keys() (n int) {
	for range s.in.Keys(s.t.Context()) {
		n++
	}
	return n
}

// crashAfterAccept takes the waiting file, and stops before cleaning up.
func (s *source) crashAfterAccept() {
	s.t.Helper()
	if s.Poll(s.t.Context(), crashing{s.in}) == nil {
		s.t.Fatal("the pass went on after the crash")
	}
	s.restart()
}

type crashing struct{ *flowtest.Intake }

func (c crashing) Accept(ctx context.Context, a flow.Arrival) (flow.Accepted, error) {
	_, err := c.Intake.Accept(ctx, a)
	return flow.Accepted{}, errors.Join(err, flow.ErrUnavailable)
}

var lastYear = time.Now().AddDate(-1, 0, 0)

func TestAFileIsTakenOnlyOnceItHasSettled(t *testing.T) {
	s := newSource(t, "settle: 1h")
	s.put("a.csv")
	must(t, os.Chtimes(s.dir.Path("a.csv"), lastYear, lastYear))
	s.poll()
	if wait, asked := s.in.TakeAgain(); !asked || wait < 59*time.Minute || wait > time.Hour {
		t.Errorf("asked for another pass after %v, want an hour", wait)
	}
}

func TestAFreshStartTrustsTheChangeTimeOfALocalDisk(t *testing.T) {
	s := newSource(t, "settle: 50ms")
	s.put("a.csv")
	if e, _ := s.disk.Stat(t.Context(), s.dir.Path("a.csv")); e.Changed.IsZero() {
		t.Skip("the temporary folder is not on a local disk with change times")
	}
	time.Sleep(60 * time.Millisecond)
	s.poll("a.csv=x")
}

type meddling struct {
	*flowtest.Intake
	duringRead func()
}

func (m meddling) Stage(ctx context.Context, body io.Reader) (flow.Staged, error) {
	first := make([]byte, 1)
	n, _ := body.Read(first)
	m.duringRead()
	return m.Intake.Stage(ctx, io.MultiReader(strings.NewReader(string(first[:n])), body))
}

func TestACopyThatChangedUnderUsIsDropped(t *testing.T) {
	s := newSource(t, "")
	s.dir.Put(t, "a.csv", "half")
	must(t, s.Poll(t.Context(), meddling{s.in, func() { must(t, os.WriteFile(s.dir.Path("a.csv"), []byte("the whole"), 0o666)) }}))
	if len(s.in.Jobs()) > 0 {
		t.Fatal("a changing file made a job")
	}
	s.poll("a.csv=the whole")
}

func TestAFileReplacedBeforeTheDeleteSurvives(t *testing.T) {
	s := newSource(t, "")
	s.dir.Put(t, "a.csv", "old")
	replace := sync.OnceFunc(func() { s.dir.Put(t, "a.csv", "new") })
	s.in.BeforeCommit = func(flow.Arrival) error { replace(); return nil }
	s.poll("a.csv=old")
	s.poll("a.csv=old", "a.csv=new")
	s.dir.Want(t, contents{})
	if s.keys() != 0 {
		t.Errorf("%d keys are left", s.keys())
	}
}

func TestTheSameFileDroppedAgainIsANewJob(t *testing.T) {
	s := newSource(t, "after: delete")
	var want []string
	for range 3 {
		s.put("orders.csv")
		must(t, os.Chtimes(s.dir.Path("orders.csv"), lastYear, lastYear))
		want = append(want, "orders.csv=x")
		s.poll(want...)
		s.poll(want...)
	}
}

func TestACrashBeforeTheDeleteMakesNoSecondJob(t *testing.T) {
	s := newSource(t, "")
	s.put("a.csv")
	s.crashAfterAccept()
	must(t, os.Chmod(s.dir.Path("a.csv"), 0o644))
	s.poll("a.csv=x")
	s.dir.Want(t, contents{})
}

func TestALeftoverWithOtherBytesIsNeverDeletedAsADuplicate(t *testing.T) {
	s := newSource(t, "")
	file := s.dir.Path("a.csv")
	s.dir.Put(t, "a.csv", "old")
	must(t, os.Chtimes(file, lastYear, lastYear))
	s.crashAfterAccept()
	must(t, os.WriteFile(file, []byte("new"), 0o666))
	must(t, os.Chtimes(file, lastYear, lastYear))
	s.poll("a.csv=old", "a.csv=new")
}

func TestWhichFilesAreTaken(t *testing.T) {
	all := []string{"a.xml", "b.csv", "c.TMP", "d.part", "e.filepart", "~$f.xlsx", "Thumbs.db", "Desktop.ini", ".g", ".waybill-1.tmp", "s/a.xml", "s/t/a.xml", ".git/a.xml", "old/a.xml"}
	for settings, want := range map[string]string{
		"":                                              "a.xml b.csv",
		"include: '*'":                                  "a.xml b.csv",
		"include: ['*.part', '.*']":                     ".g d.part",
		"exclude: '*.{csv,txt}'":                        "a.xml",
		"recursive: true\nexclude: old":                 "a.xml b.csv s/a.xml s/t/a.xml",
		"recursive: true\ninclude: s/*.xml":             "s/a.xml",
		"recursive: true\ninclude: .git/*.xml":          ".git/a.xml",
		"recursive: true\nerror_folder: in/s":           "a.xml b.csv old/a.xml",
		"recursive: true\nafter: move\nmove_to: in/old": "a.xml b.csv s/a.xml s/t/a.xml",
	} {
		t.Run(settings, func(t *testing.T) {
			s := newSource(t, settings)
			s.put(all...)
			jobs := strings.Fields(strings.ReplaceAll(want+" ", " ", "=x "))
			s.poll(jobs...)
			s.poll(jobs...)
		})
	}
}

func TestMoveKeepsBoth(t *testing.T) {
	s := newSource(t, "recursive: true\nafter: move\nmove_to: done")
	for _, content := range []string{"1", "2", "3"} {
		s.dir.Put(t, "s/a.csv", content)
		must(t, s.Poll(t.Context(), s.in))
	}
	s.home.Want(t, contents{"done/s/a.csv": "1", "done/s/a-2.csv": "2", "done/s/a-3.csv": "3"})
}

func TestARefusedCleanUpIsOneAlertAndOneJob(t *testing.T) {
	s := newSource(t, "after: move\nmove_to: done")
	s.home.Put(t, "done", "not a folder")
	s.put("a.csv")
	for range 3 {
		s.poll("a.csv=x")
	}
	if raised := s.env.Trouble.Raised(); len(raised) != 1 || raised[0].Kind != "cleanup" {
		t.Errorf("raised %v, want cleanup once", raised)
	}
	must(t, os.Remove(s.home.Path("done")))
	s.poll("a.csv=x")
	s.home.Want(t, contents{"done/a.csv": "x"})
	if len(s.env.Trouble.Open()) > 0 {
		t.Error("the condition stays open")
	}
}

func TestKeepRemembersAcrossRestartsAndForgetsWhatIsGone(t *testing.T) {
	s := newSource(t, "after: keep\nrecursive: true")
	s.put("a.csv", "s/b.csv")
	s.poll("a.csv=x", "s/b.csv=x")
	for _, settings := range []string{"include: none", "recursive: true"} {
		s.yaml = "path: in\nafter: keep\nsettle: 0s\n" + settings
		s.restart()
		s.poll("a.csv=x", "s/b.csv=x")
	}
	must(t, os.RemoveAll(s.dir.Path("s")))
	for _, c := range []struct{ days, keys int }{{0, 2}, {29, 2}, {31, 1}} {
		s.env.Now = func() time.Time { return time.Now().AddDate(0, 0, c.days) }
		s.restart()
		s.poll("a.csv=x", "s/b.csv=x")
		if s.keys() != c.keys {
			t.Errorf("after %d days there are %d keys, want %d", c.days, s.keys(), c.keys)
		}
	}
}

func TestAnIdlePassAsksTheStoreNothing(t *testing.T) {
	s := newSource(t, "after: keep")
	s.put("a.csv")
	s.poll("a.csv=x")
	s.disk.state = nil
	must(t, s.Poll(t.Context(), nil))
}

func TestAMissingFolderIsCreatedOnlyAtFirst(t *testing.T) {
	s := newSource(t, "after: keep")
	must(t, os.Remove(string(s.dir)))
	s.poll()
	must(t, os.WriteFile(s.dir.Path("a.csv"), []byte("x"), 0o666))
	s.poll("a.csv=x")
	must(t, os.Rename(string(s.dir), s.home.Path("away")))
	for range 2 {
		filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Denied, string(s.dir))
		s.restart()
	}
	must(t, os.Rename(s.home.Path("away"), string(s.dir)))
	s.poll("a.csv=x")
}

func TestAnUnmountedShareIsNotAnEmptyFolder(t *testing.T) {
	s := newSource(t, "")
	must(t, s.env.State.Put(t.Context(), "mount point of "+string(s.dir), []byte(s.dir)))
	filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Unreachable, "is not mounted")
	target := s.env.Build(t, Send, "path: in").(flow.Target)
	_, err := target.Send(t.Context(), flowtest.Deliver(flowtest.Message("a.csv", nil)))
	filestest.WantFailure(t, err, flow.Unreachable, movedMark)

	s.put(movedMark, "b.csv")
	s.poll("b.csv=x")
	s.restart()
	s.poll("b.csv=x")
	s.dir.Want(t, contents{})
}

func TestMarkers(t *testing.T) {
	for marker, names := range map[string][]string{
		".done":            {"a.csv.done", "a.pdf.done"},
		"'{{ .Stem }}.ok'": {"a.ok"},
		"READY":            {"READY"},
	} {
		t.Run(marker, func(t *testing.T) {
			s := newSource(t, "marker: "+marker)
			s.put("a.csv", "a.pdf")
			s.poll()
			s.put(names...)
			s.poll("a.csv=x", "a.pdf=x")
			s.dir.Want(t, contents{})
		})
	}
}

func TestAMarkerStaysUntilAllItsFilesAreStored(t *testing.T) {
	s := newSource(t, "marker: READY")
	s.put("a.csv", "b.csv", "READY")
	s.in.BeforeCommit = func(a flow.Arrival) error {
		if a.Files[0].Name == "b.csv" {
			return errors.New("bad sector")
		}
		return nil
	}
	s.poll("a.csv=x")
	s.poll("a.csv=x")
	s.dir.Want(t, contents{"b.csv": "x", "READY": "x"})
	deferred := s.in.Jobs()[slices.IndexFunc(s.in.Jobs(), func(j flowtest.Job) bool { return j.Deferred != nil })]
	must(t, s.in.Fetch(t.Context(), s, deferred.Key))
	s.poll("a.csv=x", "b.csv=x")
	s.dir.Want(t, contents{})
}

func TestAMarkerThatNeverComesIsAlerted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSource(t, "marker: .done")
		s.put("a.csv")
		for _, want := range []bool{false, false, true} {
			s.poll()
			if (s.env.Trouble.Open()["untaken"] != nil) != want {
				t.Errorf("at %v the alert is open: %t", time.Now(), !want)
			}
			time.Sleep(59 * time.Minute)
		}
	})
}

func TestAnUnsettledFileHoldsBackThoseAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSource(t, "order: name\nsettle: 1m\nafter: keep")
		s.put("1", "2", "3")
		s.poll()
		time.Sleep(time.Minute)
		s.dir.Put(t, "2", "grown")
		s.poll("1=x")
		time.Sleep(time.Minute)
		s.poll("1=x", "2=grown", "3=x")
	})
}

func TestOrder(t *testing.T) {
	for _, order := range []string{"name", "oldest"} {
		s := newSource(t, "order: "+order)
		var want, got []string
		for i := range 50 {
			name := fmt.Sprintf("%02d", i)
			s.put(name)
			must(t, os.Chtimes(s.dir.Path(name), lastYear, lastYear.Add(-time.Duration(i)*time.Minute)))
			want = append(want, name)
		}
		must(t, s.Poll(t.Context(), s.in))
		for _, job := range s.in.Jobs() {
			got = append(got, job.Name)
		}
		if order == "oldest" {
			slices.Reverse(want)
		}
		if !slices.Equal(got, want) {
			t.Errorf("order: %s gave %v", order, got)
		}
	}
}

func TestManyFilesAtOnce(t *testing.T) {
	s := newSource(t, "")
	var want []string
	for i := range 1500 {
		must(t, os.WriteFile(s.dir.Path(fmt.Sprint(i)), nil, 0o666))
		want = append(want, fmt.Sprint(i, "="))
	}
	s.poll(want...)
	if s.keys() != 0 {
		t.Errorf("%d keys are left", s.keys())
	}
	s.dir.Want(t, contents{})
}

func TestWatchWakesAlsoAfterTheFolderIsReplaced(t *testing.T) {
	if !canWatch {
		t.Skip("folders are only polled on this system")
	}
	s := newSource(t, "")
	var wakes atomic.Int64
	go s.Watch(t.Context(), func() { wakes.Add(1) })
	for range 2 {
		before := wakes.Load()
		flowtest.Eventually(t, "a wake", func() bool {
			must(t, s.Poll(t.Context(), s.in))
			s.put("a.csv")
			return wakes.Load() > before+2
		})
		must(t, os.RemoveAll(string(s.dir)))
		s.home.Sub(t, "in")
	}
}

func TestTraits(t *testing.T) {
	env := flowtest.NewEnv(t)
	traits := func(typ flow.Type, settings string) flow.Traits {
		return env.Settings(t, typ, settings).(flow.Traiter).Traits()
	}
	plain, nightly := traits(Receive, "path: in"), traits(Receive, "{path: in, include: '*.xml', schedule: 30 2 * * *}")
	if plain.Poll != 5*time.Second || plain.Schedule != nil || nightly.Schedule.Next(time.Now().UTC()).Hour() != 2 {
		t.Errorf("timetables: %+v and %+v", plain, nightly)
	}
	if traits(Send, "path: out").Repeat != flow.RepeatSafe || traits(Send, "{path: out, temp_name: none}").Repeat != flow.RepeatDoubles {
		t.Error("repeats are safe with a temporary name, and only then")
	}
}

func TestBadSettings(t *testing.T) {
	dir := t.TempDir()
	for settings, want := range map[string]string{
		"{path: in, after: move}":                              "needs move_to",
		"{path: in, move_to: done}":                            "write after: move",
		"{path: in, error_folder: ./in/}":                      "choose another",
		"{path: in, after: move, move_to: x, error_folder: x}": "give each its own",
		"{path: in, include: '[a'}":                            "not a valid pattern",
		"{path: in, include: s/*.xml}":                         "add recursive",
		"{path: in, marker: '{{.Size}}'}":                      "marker must be",
	} {
		_, err := config.DecodeSettings(Receive, []byte(settings), dir, flow.Site{Data: dir + "/data"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func BenchmarkIdlePass(b *testing.B) {
	poller, _ := flowtest.Build(b, Receive, "path: in")
	in := new(flowtest.Intake)
	for b.Loop() {
		must(b, poller.(flow.Poller).Poll(b.Context(), in))
	}
}

func BenchmarkPassOverKeptFiles(b *testing.B) {
	poller, env := flowtest.Build(b, Receive, "{path: ., after: keep, settle: 0s}")
	for i := range 20_000 {
		must(b, os.WriteFile(fmt.Sprint(env.Dir, "/", i), nil, 0o666))
	}
	in := new(flowtest.Intake)
	must(b, poller.(flow.Poller).Poll(b.Context(), in))
	for b.Loop() {
		must(b, poller.(flow.Poller).Poll(b.Context(), in))
	}
}

func TestAFileIsLeftWhileItsWriterHasItOpen(t *testing.T) {
	s := newSource(t, "order: name")
	if runtime.GOOS == "darwin" || !isLocal(s.env.Dir) {
		t.Skip("writers cannot be seen here")
	}
	s.put("a", "c")
	writer, err := os.Create(s.dir.Path("b"))
	must(t, err)
	defer writer.Close()
	s.poll("a=x")
	if _, asked := s.in.TakeAgain(); !asked {
		t.Error("no other pass was asked for")
	}
	_, err = writer.WriteString("whole")
	must(t, errors.Join(err, writer.Close()))
	s.poll("a=x", "b=whole", "c=x")
}
