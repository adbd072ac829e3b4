package sftpserver

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestUploadStaysInSightWhileItsConnectionLasts(t *testing.T) {
	r := start(t, "folders: inbound")
	c, other := r.login("acme"), r.login("acme")
	must(t, c.put("/inbound/a.xml", "one"))
	then := time.Unix(1e9, 0)
	must(t, errors.Join(c.Chtimes("inbound/a.xml", then, then), c.Chmod("inbound/a.xml", 0o600)))
	if info, err := other.Stat("inbound/a.xml"); err != nil || info.Size() != 3 || !info.ModTime().Equal(then) {
		t.Errorf("stat gives %v, %v", info, err)
	}
	r.wantListing(c, "inbound", "a.xml")
	r.wantListing(r.login("bolt"), "inbound", "")
	must(t, c.put("/inbound/a.xml", "one"))
	wantJobs(t, r.in, "inbound/a.xml=one", "inbound/a.xml=one")
	if user := r.in.Jobs()[0].Header[flow.UserHeader]; user != "acme" {
		t.Errorf("the user is %q", user)
	}
	c.conn.Close()
	flowtest.Eventually(t, "the upload to go out of sight", func() bool {
		_, err := other.Stat("inbound/a.xml")
		return errors.Is(err, fs.ErrNotExist)
	})
	r.wantNoReports()
}

func TestOnlyWholeUploadsMakeJobs(t *testing.T) {
	r := start(t, "max_size: 10B")
	c := r.login("acme")
	write := func(name string, size int64, offsets ...int64) error {
		f, err := c.Create(name)
		must(t, err)
		for _, offset := range offsets {
			_, _ = f.WriteAt([]byte{'a' + byte(offset), 'b' + byte(offset)}, offset) // a careless client
		}
		if size >= 0 {
			must(t, f.Truncate(size))
		}
		return f.Close()
	}
	must(t, write("shuffled", -1, 4, 0, 2, 1))
	must(t, write("trimmed", 3, 0, 2))
	wantError(t, write("gappy", -1, 0, 4), "gap at byte 2")
	wantError(t, write("gappy.tmp", -1, 2), "gap at byte 0")
	wantError(t, write("short", 6, 0), "gap at byte 2")
	wantError(t, write("large", -1, 0, 2, 4, 6, 8, 10), "larger than 10 B")
	r.awaitReport("upload", "raise max_size")

	for _, name := range []string{"cut", "cut.tmp"} {
		cut := r.login("acme")
		f, err := cut.Create(name)
		must(t, err)
		_, err = f.Write([]byte("half"))
		must(t, err)
		cut.conn.Close()
		r.awaitReport("upload", name+" made no job: the connection ended")
	}
	for _, name := range []string{"cut.tmp", "gappy.tmp"} {
		if err := c.Rename(name, "whole"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("renaming %s: %v", name, err)
		}
	}
	r.stop()
	wantJobs(t, r.in, "shuffled=abcdef", "trimmed=abc")
	filestest.Dir(filepath.Join(r.dir(), "open")).Want(t, nil)
}

func TestTemporaryNameWaitsForItsRename(t *testing.T) {
	r := start(t, "")
	key := r.hostKey()
	c := r.login("acme")
	must(t, errors.Join(c.put("a.xml.FILEPART", "one"), c.Rename("a.xml.FILEPART", ".a")))
	r.restart()
	if r.hostKey() != key {
		t.Error("the host key changed")
	}
	c = r.login("acme")
	r.wantListing(c, "/", ".a outbox")
	if err := r.login("bolt").Rename(".a", "a.xml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("another user's rename: %v", err)
	}
	resumed, err := c.OpenFile(".a", os.O_WRONLY)
	must(t, err)
	_, err = resumed.WriteAt([]byte(" more"), 3)
	must(t, errors.Join(err, resumed.Close()))

	r.in.Fail(flow.ErrUnavailable)
	wantError(t, c.Rename(".a", "a.xml"), "try again later")
	wantError(t, c.put("b.xml", "two"), "try again later")
	wantJobs(t, r.in)
	r.in.Fail(nil)
	must(t, c.PosixRename(".a", "a.xml"))
	wantJobs(t, r.in, "a.xml=one more")
	r.wantListing(c, "/", "a.xml outbox")
	r.wantNoReports()
}

func TestCrashAfterTheJobMakesNoSecond(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, c.put("a.tmp", "one"))
	r.wantListing(c, "/", "a.tmp outbox")
	waiting, saved := filepath.Join(r.env.Site.Waiting(r.env.Address), "acme/a.tmp"), filepath.Join(r.env.Site.Data, "saved")
	must(t, errors.Join(os.Link(waiting, saved), c.Rename("a.tmp", "a")))
	r.stop()
	must(t, os.Link(saved, waiting))
	r.listen()
	must(t, r.login("acme").Rename("a.tmp", "a"))

	r.stop()
	must(t, os.Link(saved, waiting))
	r.setting += "temp_expiry: 100ms"
	r.listen()
	flowtest.Eventually(t, "the leftover to go", func() bool { return !filestest.Dir("").Holds(waiting) })
	wantJobs(t, r.in, "a=one")
	r.wantNoReports()
}

func TestWaitingUploadIsNeverDroppedSilently(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("a.tmp", "first"), c.put("a.tmp", "second")))
	r.awaitReport("set-aside", "was replaced before it was renamed")

	age := func(d time.Duration) {
		r.stop()
		must(t, os.Chtimes(filepath.Join(r.env.Site.Waiting(r.env.Address), "acme/a.tmp"), time.Time{}, time.Now().Add(-d)))
		r.listen()
	}
	age(2 * time.Hour)
	flowtest.Eventually(t, "a warning", func() bool { return r.env.Trouble.Open()["unrenamed"] != nil })
	r.setting = "listen: " + r.addr + "\nusers: {username: other, authorized_keys: " + r.hostKey() + "}"
	age(25 * time.Hour)
	r.awaitReport("set-aside", "was not renamed within 1d")
	var kept []string
	for _, content := range filestest.Dir(filepath.Join(r.dir(), "set-aside/acme")).Files() {
		kept = append(kept, content)
	}
	slices.Sort(kept)
	if !slices.Equal(kept, []string{"first", "second"}) {
		t.Errorf("set aside: %q", kept)
	}
	wantJobs(t, r.in)
}

func TestUnknownTemporaryNameMakesOneJobAndAReport(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("a.busy", "one"), c.Rename("a.busy", "a.xml")))
	r.awaitReport("renamed", "temp_names")
	wantJobs(t, r.in, "a.busy=one")
}

func TestPendingSpaceIsLimitedAndGivenBack(t *testing.T) {
	r := start(t, "max_size: 6B\nmax_pending: 10B\ntemp_names: tmp/**\nfolders: tmp")
	c := r.login("acme")
	must(t, c.put("tmp/a", "123456"))
	r.restart()
	c = r.login("acme")
	wantError(t, c.put("tmp/b", "123456"), "unfinished uploads take more than")
	must(t, errors.Join(c.Rename("tmp/a", "a"), c.put("tmp/b", "123456"), c.Remove("tmp/b"), c.put("c", "123456"), c.put("d", "123456")))
	wantJobs(t, r.in, "a=123456", "c=123456", "d=123456")
}

func TestStopAnswersTheUploadThatIsBeingAccepted(t *testing.T) {
	r := newRig(t, flowtest.NewEnv(t), "")
	r.in.BeforeCommit = func(flow.Arrival) error {
		go r.stop()
		time.Sleep(2 * flush)
		return nil
	}
	r.listen()
	must(t, r.login("acme").put("a", "one"))
}

func TestSpansAgreeWithABitmap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s spans
		var written [41]bool
		for range rapid.IntRange(0, 20).Draw(t, "writes") {
			start := rapid.Int64Range(0, 30).Draw(t, "start")
			length := rapid.Int64Range(0, 9).Draw(t, "length")
			if length == 0 {
				s = s.below(start)
				clear(written[start:])
				continue
			}
			s = s.with(span{start, start + length})
			for i := range length {
				written[start+i] = true
			}
		}
		if want := slices.Index(written[:], false); s.firstGap() != int64(want) {
			t.Fatalf("%v has its first gap at %d, want %d", s, s.firstGap(), want)
		}
	})
}

func TestHostKeyOutlivesTheConnectorsName(t *testing.T) {
	r := start(t, "")
	key := r.hostKey()
	r.stop()
	env := flowtest.NewEnv(t) // another name has another state
	env.Site.Data = r.env.Site.Data
	renamed := newRig(t, env, "")
	renamed.listen()
	if renamed.hostKey() != key {
		t.Error("the host key changed")
	}
	if start(t, "").hostKey() == key {
		t.Error("another installation has the same host key")
	}
}
