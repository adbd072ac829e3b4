//go:build windows

package folder

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestANameThatWindowsForbidsFailsAlone(t *testing.T) {
	for _, temp := range []string{"", "temp_name: none"} {
		target, dir := newTarget(t, temp)
		for _, name := range []string{"12:00.xml", "a?.xml", "a*", "a|b", `a\b`, "a\tb", "a.xml.", "a ", "NUL", "con.xml", "b./a.xml", "COM1/a"} {
			filestest.WantFailure(t, send(t, target, newStep(name, "x")), flow.Rejected, "on Windows")
		}
		must(t, send(t, target, newStep("console.xml", "x")))
		dir.Want(t, contents{"console.xml": "x"})
	}
}

func TestNamesThatDifferInCaseAreKeptBoth(t *testing.T) {
	target, dir := newTarget(t, "")
	must(t, send(t, target, newStep("a.xml", "1")))
	must(t, send(t, target, newStep("A.XML", "2")))
	dir.Want(t, contents{"a.xml": "1", "A-2.XML": "2"})
}

func TestOverwriteSparesANameThatDiffersInCase(t *testing.T) {
	for _, temp := range []string{"", "temp_name: none"} {
		target, dir := newTarget(t, "if_exists: overwrite\n"+temp)
		must(t, send(t, target, newStep("acme/a.xml", "1")))
		must(t, send(t, target, newStep("acme/a.xml", "2")))
		for _, name := range []string{"acme/A.xml", "ACME/a.xml"} {
			filestest.WantFailure(t, send(t, target, newStep(name, "3")), flow.Rejected, "acme/a.xml")
		}
		dir.Want(t, contents{"acme/a.xml": "2"})
	}
}

// hold opens a file as a scanner does, letting others only read it.
func hold(t *testing.T, path string) (release func()) {
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ, windows.FILE_SHARE_READ, nil, windows.OPEN_EXISTING, 0, 0)
	must(t, err)
	return func() { _ = windows.CloseHandle(handle) }
}

const moment = 100 * time.Millisecond

func TestASendWaitsForAScanner(t *testing.T) {
	for _, held := range []string{"the temporary file", "the old file"} {
		target, dir := newTarget(t, "if_exists: overwrite")
		dir.Put(t, "a.xml", "old")
		step := newStep("a.xml", "new")
		name := "a.xml"
		if held == "the temporary file" {
			name = ".waybill-" + step.Step + ".tmp"
		}
		must(t, flowtest.Send(t.Context(), target, afterSave(step, func() error {
			time.AfterFunc(moment, hold(t, dir.Path(name)))
			return nil
		})))
		dir.Want(t, contents{"a.xml": "new"})
	}
}

func TestAFileThatStaysHeldIsTemporary(t *testing.T) {
	target, dir := newTarget(t, "if_exists: overwrite")
	dir.Put(t, "a.xml", "old")
	release := hold(t, dir.Path("a.xml"))
	step := newStep("a.xml", "new")
	filestest.WantFailure(t, send(t, target, step), flow.Temporary, "another program")
	release()
	must(t, send(t, target, step))
	dir.Want(t, contents{"a.xml": "new"})
}

func TestAHeldSourceFileIsTakenOnceAndRemovedLater(t *testing.T) {
	s := newSource(t, "")
	s.put("a.xml")
	release := hold(t, s.dir.Path("a.xml"))
	s.poll("a.xml=x")
	s.dir.Want(t, contents{"a.xml": "x"})
	release()
	s.restart()
	s.poll("a.xml=x")
	s.dir.Want(t, contents{})
}

func TestASourceLeavesANameThatWindowsWouldAlter(t *testing.T) {
	s := newSource(t, "")
	odd := `\\?\` + s.dir.Path("a.xml") + "."
	must(t, os.WriteFile(odd, []byte("odd"), 0o666))
	defer os.Remove(odd)
	s.put("a.xml")
	s.poll("a.xml=x")
	if s.in.Left().Count != 1 {
		t.Errorf("left %v, want the odd name", s.in.Left())
	}
}

// replaceAlike puts another file of the same size and time in the place of one. It may inherit the time of birth too.
func (s *source) replaceAlike(name, data string) {
	path, other := s.dir.Path(name), s.home.Path("other")
	was, err := s.disk.Stat(s.t.Context(), path)
	must(s.t, err)
	if was.Changed.IsZero() {
		s.t.Fatal("the file has no change time")
	}
	for now := was; now.Changed.Equal(was.Changed) || now.ID == was.ID; { // the clock moves in ticks
		must(s.t, os.WriteFile(other, []byte(data), 0o666))
		must(s.t, os.Chtimes(other, was.Modified, was.Modified))
		must(s.t, os.Rename(other, path))
		now, err = s.disk.Stat(s.t.Context(), path)
		must(s.t, err)
	}
}

func TestAFileThatReplacesAHeldOneIsNotDeletedUnread(t *testing.T) {
	s := newSource(t, "")
	s.put("a.xml")
	release := hold(t, s.dir.Path("a.xml"))
	s.poll("a.xml=x")
	release()
	s.replaceAlike("a.xml", "y")
	s.poll("a.xml=x", "a.xml=y")
	s.dir.Want(t, contents{})
}

func TestTheSameFileAfterACrashAtItsDeleteIsHeld(t *testing.T) {
	s := newSource(t, "")
	s.put("a.csv")
	s.crashAfterAccept()
	s.replaceAlike("a.csv", "x")
	s.poll("a.csv=x", "a.csv=x")
	filestest.WantFailure(t, s.in.Jobs()[1].Hold, flow.Rejected, "may have been removed")
}

func TestCheckKnowsAFolderByEverySpelling(t *testing.T) {
	home := filestest.Dir(t.TempDir())
	home.Put(t, "there/Done/a", "x")
	const cycle = "makes a cycle"
	for _, c := range []struct{ source, target, problem string }{
		{"path: new", "other", ""},
		{"path: new", "NEW", cycle},
		{"path: new", "new.", cycle},
		{"path: new", `\\?\` + home.Path("new"), cycle},
		{"path: new, recursive: true, after: move, move_to: NEW/done", "other", cycle},
		{"path: there, recursive: true, after: move, move_to: there/done", "other", cycle},
		{"path: there, recursive: true, after: move, move_to: there/Done", "other", ""},
		{"path: there, recursive: true, exclude: done", "there/done", cycle},
		{"path: DATA, recursive: true", "other", "data folder"},
		{"path: /in", "other", "drive"},
		{"path: new", "D:out", "drive"},
	} {
		home.Put(t, "flows.yaml", "flows:\n f:\n  connectors:\n   in: {type: folder.receive, next: out, "+c.source+"}\n"+
			"   out: {type: folder.send, path: '"+c.target+"'}\n")
		cfg, problems := config.Load(home.Path("flows.yaml"), []flow.Type{Receive, Send})
		if (cfg == nil) != (c.problem != "") || !strings.Contains(fmt.Sprint(problems), c.problem) {
			t.Errorf("%s to %s: the problems are %v, want %q", c.source, c.target, problems, c.problem)
		}
	}
}
