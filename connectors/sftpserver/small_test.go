package sftpserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
)

func (r *rig) waiting() filestest.Dir { return filestest.Dir(r.env.Site.Waiting(r.env.Address)) }

// crashPoint copies the waiting uploads as they are now. Its result starts the server again from that copy.
func (r *rig) crashPoint() (crash func()) {
	saved := r.TempDir()
	must(r.T, os.CopyFS(saved, os.DirFS(string(r.waiting()))))
	return func() {
		r.stop()
		must(r.T, errors.Join(os.RemoveAll(string(r.waiting())), os.CopyFS(string(r.waiting()), os.DirFS(saved))))
		r.listen()
	}
}

func TestSmallUploadsOutliveACrashBeforeTheirRename(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("long.tmp", "a longer one"), c.Rename("long.tmp", "long"), c.Mkdir("in")))
	must(t, errors.Join(c.put("in/a.tmp", "one"), c.put("ü.tmp", ""), r.login("bolt").put("a.tmp", "two")))
	r.crashPoint()()
	r.waiting().Want(t, map[string]string{"acme/in/a.tmp": "one", "acme/ü.tmp": "", "bolt/a.tmp": "two"})
	must(t, r.login("acme").Rename("in/a.tmp", "in/a"))
	wantJobs(t, r.in, "in/a=one", "long=a longer one")
	r.wantNoReports()
}

func TestASlotThatStayedFullAfterItsJobIsForgotten(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, c.put("a.tmp", "one"))
	crash := r.crashPoint()
	must(t, c.Rename("a.tmp", "a"))
	crash()
	r.waiting().Want(t, nil)
	wantJobs(t, r.in, "a=one")
	r.wantNoReports()
}

func TestAnUploadThatHasLeftItsSlotDoesNotComeBack(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("a.tmp", "one"), c.put("b.tmp", "two"), c.Remove("a.tmp"), c.Rename("b.tmp", "c.tmp")))
	r.crashPoint()()
	r.waiting().Want(t, map[string]string{"acme/c.tmp": "two"})
}

func TestAHalfWrittenSlotIsEmpty(t *testing.T) {
	s, err := newSlot(t.TempDir())
	must(t, err)
	defer s.remove()
	must(t, s.fill(slotRecord{User: "acme", Name: []byte("a.tmp"), Data: []byte("one")}))
	content, err := os.ReadFile(s.Name())
	must(t, err)
	for i := range content {
		_, cutIsFull := parseSlot(content[:i])
		content[i]++
		_, changedIsFull := parseSlot(content)
		content[i]--
		if cutIsFull || changedIsFull {
			t.Errorf("at byte %d, a cut slot is full: %v, and a changed one: %v", i, cutIsFull, changedIsFull)
		}
	}
}

func TestASmallUploadIsAFileLikeAnyOther(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.Mkdir("in"), c.put("in/a.tmp", "one")))
	if info, err := c.Stat("in/a.tmp"); err != nil || info.Size() != 3 {
		t.Errorf("its stat is %v, %v", info, err)
	}
	if _, err := r.login("bolt").Stat("in/a.tmp"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("another user's stat: %v", err)
	}
	if c.RemoveDirectory("in") == nil {
		t.Error("its folder could be removed")
	}

	must(t, c.put("b.tmp", "two"))
	resumed, err := c.OpenFile("b.tmp", os.O_WRONLY)
	must(t, err)
	more := strings.Repeat("x", largestInMemory)
	_, err = resumed.WriteAt([]byte(more), 3)
	must(t, errors.Join(err, resumed.Close()))
	_, err = c.Stat("b.tmp")
	must(t, errors.Join(err, c.Rename("b.tmp", "b")))
	wantJobs(t, r.in, "b=two"+more)
}

func TestUploadsBeyondTheSlotsWaitInTheTree(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	want := map[string]string{}
	for n := range mostSlots + 2 {
		name := fmt.Sprint(n, ".tmp")
		must(t, c.put(name, name))
		want["acme/"+name] = name
	}
	if inTree := r.waiting().Sub(t, "acme").Files(); len(inTree) < 2 {
		t.Errorf("the tree has %v", inTree)
	}
	r.stop()
	r.waiting().Want(t, want)
}
