package files_test

import (
	"context"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

// wantHeld expects the last job to be held, and to name the first.
func (b *box) wantHeld(want bool) {
	b.t.Helper()
	jobs := b.in.Jobs()
	hold := jobs[len(jobs)-1].Hold
	if (hold != nil) != want || want && !strings.Contains(hold.Cause, jobs[0].ID) {
		b.t.Errorf("the last job is held for %v, want %t", hold, want)
	}
}

func TestAKeptFileThatOnlySeemsNewIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*box)
		job    string
		held   bool
	}{
		"touched": {func(b *box) { b.put("a", "pay") }, "a=pay", true},
		"renamed": {func(b *box) { _ = b.Rename(b.t.Context(), "/in/a", "/in/b") }, "b=pay", true},
		"a second file just like it": {func(b *box) {
			b.put("b", "pay").modified = b.files["/in/a"].modified
		}, "b=pay", false},
		"the next day's, with the same bytes": {func(b *box) {
			delete(b.files, "/in/a")
			b.put("b", "pay")
		}, "b=pay", false},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBox(t, "keep", quirks{})
			b.put("a", "pay")
			b.run(20, "a=pay")
			b.restart()
			c.change(b)
			b.run(20, "a=pay", c.job)
			b.wantHeld(c.held)
		})
	}
}

func TestAKeptFileThatComesBackWithOtherBytesIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "keep", quirks{})
		f := b.put("a", "one")
		b.run(20, "a=one")
		b.away = true
		b.run(1, "a=one")
		b.away, f.data = false, "two"
		b.run(3, "a=one", "a=two")
		b.wantHeld(false)
	})
}

// A curt server gives no answer to the first delete, and then does what next says.
type curt struct {
	*box
	next func()
}

func (c *curt) Remove(ctx context.Context, file string) error {
	if c.next == nil {
		return c.box.Remove(ctx, file)
	}
	c.next()
	c.next = nil
	return files.ErrNoAnswer
}

func TestTheSameFileAfterALostAnswerToItsDeleteIsHeld(t *testing.T) {
	for name, pause := range map[string]int{"before the next pass": 0, "later": 30} {
		inBubble(t, name, func(t *testing.T) {
			c := &curt{box: newBox(t, "delete", quirks{refusesRename: true})}
			c.next = func() { delete(c.files, "/in/a") }
			c.poller = files.NewPoller(c, c.taking, c.pollSettings, c.env.Flow())
			first := c.put("a", "pay")
			c.run(2+pause, "a=pay")
			c.restart()
			c.put("a", "pay").modified = first.modified
			c.run(3, "a=pay", "a=pay")
			c.wantHeld(true)
			c.wantFiles()
			c.wantKeys(0)
		})
	}
}

func TestADeleteThatIsSeenNotToHaveHappenedIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &curt{box: newBox(t, "delete", quirks{refusesRename: true}), next: func() {}}
		c.poller = files.NewPoller(c, c.taking, c.pollSettings, c.env.Flow())
		c.put("a", "pay")
		c.run(5, "a=pay")
		c.wantFiles()
	})
}

func TestAShorterLingerSparesTheFilesThatAlreadyLinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		writer := b.put("a", "head")
		b.run(2, "a=head")
		b.taking.Linger = 0
		b.restart()
		b.run(5, "a=head")
		writer.write("head, tail")
		b.run(15, "a=head", "a=head, tail")
		b.wantFiles()
	})
}

// A nested server shows the sub-folder /in/old.
type nested struct{ *box }

func (n nested) List(ctx context.Context, dir string) ([]files.Entry, error) {
	entries, err := n.box.List(ctx, dir)
	if dir == "/in" {
		entries = append(entries, files.Entry{Name: "old", Kind: files.Folder, Mode: fs.ModePerm})
	}
	return entries, err
}

func TestAnArchiveThatIsListedInOtherLetterCaseIsNotTakenAgain(t *testing.T) {
	inBubble(t, "move", func(t *testing.T) {
		b := newBox(t, "move", quirks{})
		b.taking.Recursive, b.taking.MoveTo = true, "/in/OLD"
		b.put("old/a", "x")
		b.poller = files.NewPoller(nested{b}, b.taking, b.pollSettings, b.env.Flow())
		b.run(3)
		b.wantCondition("untaken", "/in/old/a", "letter case")
	})
}

func TestAFormerArchiveOrErrorFolderIsNotTakenAgain(t *testing.T) {
	for _, after := range []string{"move", "delete"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{})
			b.taking.Recursive, b.taking.Linger = true, time.Minute
			own := map[string]*string{"move": &b.taking.MoveTo, "delete": &b.taking.ErrorFolder}[after]
			b.put("old/a", "x")
			for _, dir := range []string{"/in/old", "/elsewhere"} {
				*own = dir
				b.poller = files.NewPoller(nested{b}, b.taking, b.pollSettings, b.env.Flow())
				b.run(3)
			}
			b.wantCondition("untaken", "/in/old/a", "former")
		})
	}
}

func TestTheSameFileAfterACrashAtItsDeleteIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{deniesRemove: true})
		b.taking.Linger = 0
		first := b.put("a", "pay")
		b.run(2, "a=pay")
		delete(b.files, "/in/a") // the delete is done, and the key is left
		b.deniesRemove = false
		b.restart()
		b.run(5, "a=pay")
		b.put("a", "pay").modified = first.modified
		b.run(2, "a=pay", "a=pay")
		b.wantHeld(true)
	})
}

func TestAFileThatGrowsRightAfterItsFetchCompletesThatJob(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := newBox(t, "delete", quirks{})
			writer := b.put("a", "head")
			writer.listedSize = 5
			b.run(3)
			writer.data = "head,"
			must(t, b.in.Fetch(t.Context(), b.poller, b.in.Jobs()[0].Key))
			writer.write("head, tail")
			if restarts {
				b.restart()
			}
			b.run(3, "a=head,", "a=head, tail")
			if jobs := b.in.Jobs(); jobs[1].Completes != jobs[0].ID {
				t.Errorf("the whole file completes %q, want %q", jobs[1].Completes, jobs[0].ID)
			}
		})
	}
}

func TestASourceThatGoesBackToItsOldFolderTakesNoKeptFileAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "keep", quirks{})
		b.taking.Linger = 0
		b.put("pay", "monday")
		b.run(2, "pay=monday")
		b.files["/new/pay"] = &boxFile{data: "tuesday", modified: time.Now()}
		for _, dir := range []string{"/new", "/in", "/new"} {
			b.taking.Path = dir
			b.restart()
			b.run(3, "pay=monday", "pay=tuesday")
		}
	})
}
