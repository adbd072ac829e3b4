package files_test

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
)

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestAFileThatGrowsAfterItWasTakenCompletesItsJob(t *testing.T) {
	stays := map[string][]string{"move": {"/done/pay.csv"}, "keep": {"/in/pay.csv"}}
	for _, after := range []string{"delete", "move", "keep"} {
		for _, q := range []quirks{{}, {hidesDotFiles: true}, {deniesStat: true}, {deniesStat: true, hidesDotFiles: true}, {listsNoSize: true}} {
			for _, restarts := range []bool{false, true} {
				inBubble(t, fmt.Sprintf("%s %+v %t", after, q, restarts), func(t *testing.T) {
					b := newBox(t, after, q)
					writer := b.put("pay.csv", "head")
					b.run(5, "pay.csv=head")
					writer.write("head, tail")
					if restarts {
						b.restart()
					}
					b.run(30, "pay.csv=head", "pay.csv=head, tail")
					if jobs := b.in.Jobs(); jobs[len(jobs)-1].Completes != jobs[0].ID {
						t.Errorf("the whole file completes %q, want %q", jobs[len(jobs)-1].Completes, jobs[0].ID)
					}
					b.wantFiles(stays[after]...)
					b.wantKeys(map[string]int{"keep": 1}[after])
					b.wantCondition("cleanup")
				})
			}
		}
	}
}

func TestAnUploadThatBrokeOffAndIsMadeAgainCompletesItsJob(t *testing.T) {
	for _, after := range []string{"delete", "move"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{})
			b.put("pay.csv", "head")
			b.run(3, "pay.csv=head")
			b.put("pay.csv", "head, tail")
			b.run(3, "pay.csv=head", "pay.csv=head, tail")
			b.put("pay.csv", "the next day's")
			b.run(3, "pay.csv=head", "pay.csv=head, tail", "pay.csv=the next day's")
			if jobs := b.in.Jobs(); jobs[1].Completes != jobs[0].ID || jobs[2].Completes != "" {
				t.Errorf("the jobs complete %q and %q, want %q and none", jobs[1].Completes, jobs[2].Completes, jobs[0].ID)
			}
		})
	}
}

func TestAFileIsDeletedOnlyAfterLinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.put("a.csv", "x")
		b.run(11, "a.csv=x")
		b.wantFiles("/in/.waybill-taken-" + b.in.Jobs()[0].ID + "_a.csv")
		b.restart()
		b.run(1, "a.csv=x")
		b.wantFiles()
		b.wantKeys(0)
	})
}

func TestWithoutRenameOrLingerAFileIsDeletedAtOnce(t *testing.T) {
	for _, refusesRename := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := newBox(t, "delete", quirks{refusesRename: refusesRename})
			if !refusesRename {
				b.taking.Linger = 0
			}
			b.put("a.csv", "x")
			b.run(2, "a.csv=x")
			b.wantFiles()
			b.wantKeys(0)
		})
	}
}

func TestAKeptFileThatChangesLaterIsAnOrdinaryJob(t *testing.T) {
	for name, c := range map[string]struct {
		linger  time.Duration
		minutes int
		data    string
	}{
		"after linger": {10 * time.Minute, 15, "head, tail"},
		"no linger":    {0, 2, "head, tail"},
		"other bytes":  {10 * time.Minute, 2, "another file"},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBox(t, "keep", quirks{})
			b.taking.Linger = c.linger
			writer := b.put("a", "head")
			b.run(c.minutes, "a=head")
			b.restart()
			writer.write(c.data)
			b.run(2, "a=head", "a="+c.data)
			if job := b.in.Jobs()[1]; job.Completes != "" || job.Hold != nil {
				t.Errorf("the job completes %q, and is held for %v", job.Completes, job.Hold)
			}
			b.wantKeys(1)
		})
	}
}

func TestAFileFilledInAfterItWasTakenIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		writer := b.put("a", "head....")
		b.run(2, "a=head....")
		writer.write("headtail")
		b.run(2, "a=head....", "a=headtail")
		if job := b.in.Jobs()[1]; job.Hold == nil || job.Completes != "" {
			t.Errorf("the job completes %q, and is held for %v", job.Completes, job.Hold)
		}
	})
}

func TestAChangeThatKeepsSizeAndTimeIsFoundBeforeTheDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.pollSettings.Settle = 0
		b.put("a", "one")
		b.beforeRename = func() { b.put("a", "two") }
		b.run(25, "a=one", "a=two")
		b.wantFiles()
	})
}

func TestAFileReplacedAsItIsSetAsideIsDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.put("a", "old")
		b.beforeRename = func() { b.put("a", "newer") }
		b.run(20, "a=old", "a=newer")
		if job := b.in.Jobs()[1]; job.Completes != "" || job.Hold != nil {
			t.Errorf("the job completes %q, and is held for %v", job.Completes, job.Hold)
		}
		b.wantFiles()
		b.wantKeys(0)
	})
}

func TestTheSameFileDroppedAgainAfterACrashAtTheRenameIsANewJob(t *testing.T) {
	for _, after := range []string{"delete", "move"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{hidesDotFiles: true})
			first := b.put("a", "x")
			b.renamed = func() error { return files.ErrNoAnswer }
			b.run(2, "a=x")
			b.renamed = nil
			b.put("a", "x").modified = first.modified
			b.restart()
			b.run(15, "a=x", "a=x")
			b.wantKeys(0)
		})
	}
}

func TestAFileSetAsideByAnotherNodeIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.run(1)
		first := b.poller
		b.restart()
		b.put("a", "x")
		b.run(2, "a=x")
		b.poller = first
		b.run(3, "a=x")
		b.wantCondition("untaken")
		b.run(9, "a=x")
		b.wantFiles()
	})
}

func TestAnotherWaybillOnTheFolderIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.put("ours", "x")
		b.run(4, "ours=x")
		b.wantCondition("untaken")
		b.put(".waybill-taken-1_theirs", "x")
		b.run(2, "ours=x")
		b.wantCondition("untaken", "another Waybill takes from the folder")
	})
}

func TestAFileSetAsideWithoutARecordIsKeptAndTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.taking.Include = []string{"*.csv"}
		b.put(".waybill-taken-1_ours.csv", "x")
		b.put(".waybill-taken-2_theirs.xml", "x")
		b.run(62)
		b.wantCondition("untaken", "ours.csv")
		if left := b.in.Left(); left.Count != 1 || len(b.files) != 2 {
			t.Errorf("of %d files, %v are left", len(b.files), left)
		}
	})
}

func TestAnEmptyListingForgetsNothing(t *testing.T) {
	for after, minutes := range map[string]int{"keep": 3000, "delete": 55} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{refusesRename: true, deniesRemove: true})
			b.put("a", "x")
			b.run(3, "a=x")
			for range 2 { // each absence counts from its own start
				b.away = true
				b.run(minutes, "a=x")
				b.restart()
				b.away = false
				b.run(3, "a=x")
			}
		})
	}
}

func TestAFileThatStatDeniesMakesOneJob(t *testing.T) {
	for _, q := range []quirks{{deniesStat: true}, {deniesStat: true, refusesRename: true}, {deniesStat: true, refusesRename: true, deniesRemove: true}} {
		synctest.Test(t, func(t *testing.T) {
			b := newBox(t, "delete", q)
			b.put("a.csv", "x")
			b.run(90, "a.csv=x")
			if q.deniesRemove {
				b.wantCondition("cleanup", "a.csv")
			} else {
				b.wantFiles()
			}
		})
	}
}

func TestMoveOverwritesNothingThatStatDenies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "move", quirks{deniesStat: true})
		b.put("a.csv", "one")
		b.run(2, "a.csv=one")
		b.put("a.csv", "two")
		b.run(15, "a.csv=one", "a.csv=two")
		b.wantFiles("/done/a-2.csv", "/done/a.csv")
	})
}

func TestAMailboxThatHandsOutOnceLosesNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{handsOutOnce: true, listsNoSize: true})
		first := b.put("a", "one")
		b.run(2, "a=one")
		b.put("a", "two").modified = first.modified
		b.run(59, "a=one", "a=two")
		b.wantKeys(1)
		b.run(5, "a=one", "a=two")
		b.wantKeys(0)

		b.listsNoSize = false
		b.put("b", "short").listedSize = 100
		b.run(2, "a=one", "a=two", "b=short")
		if hold := b.in.Jobs()[2].Hold; hold == nil || !strings.Contains(hold.Cause, "listed with 100 bytes, but 5 came") {
			t.Errorf("the short copy is held for %v", hold)
		}
		b.wantCondition("cleanup")
	})
}

func TestAKeyOfFormat1IsRecognised(t *testing.T) {
	for _, after := range []string{"delete", "keep"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{})
			b.put("a.csv", "x").modified = time.Unix(1700000000, 0)
			must(t, b.in.Remember(t.Context(), flow.Known{Key: `"a.csv"1-1700000000`, Job: "old", SHA256: sha256.Sum256([]byte("x"))}))
			b.run(15)
			if (len(b.files) == 1) != (after == "keep") {
				t.Errorf("%d files are left", len(b.files))
			}
		})
	}
}

func TestAFileWhoseFetchWasCanceledIsTakenOnceItCanBeRead(t *testing.T) {
	for _, after := range []string{"delete", "keep"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{})
			f := b.put("a.csv", "x")
			f.listedSize = 5
			b.run(3)
			b.wantCondition("untaken")
			b.in.Cancel(b.in.Jobs()[0].Key)
			b.run(1)
			b.wantCondition("untaken", "a.csv")
			f.data = "whole"
			b.run(3, "a.csv=whole")
			b.wantCondition("untaken")
		})
	}
}

func TestAFileThatIsReplacedWhileItSettlesIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		versions []string
		told     int
	}{
		"growing":      {[]string{"a", "ab", "abc"}, 0},
		"its time set": {[]string{"a", "ab", "ab"}, 0},
		"shorter":      {[]string{"abc", "d"}, 1},
		"rewritten":    {[]string{"a", "b", "c"}, 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBox(t, "delete", quirks{})
			for _, data := range c.versions {
				b.put("a", data)
				b.run(1)
			}
			last := "a=" + c.versions[len(c.versions)-1]
			b.run(1, last)
			b.put("a", "")
			b.run(2, last, "a=")
			if reports := b.env.Trouble.Reports(); len(reports) != c.told {
				t.Errorf("reported %v, want %d", reports, c.told)
			}
		})
	}
}

func TestAMarkerOlderThanItsFileVouchesForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "keep", quirks{})
		b.taking.Marker = ".done"
		b.put("a", "monday")
		b.put("a.done", "")
		b.run(2, "a=monday")
		b.put("a", "tue")
		b.run(62, "a=monday")
		b.wantCondition("untaken", "a.done is older")
		b.put("a", "tuesday")
		b.put("a.done", "")
		b.run(2, "a=monday", "a=tuesday")
	})
}

func TestChecksumsInMarkers(t *testing.T) {
	sha, md := fmt.Sprintf("%x", sha256.Sum256([]byte("whole"))), fmt.Sprintf("%X", md5.Sum([]byte("whole")))
	other := strings.Repeat("0", 64)
	for name, c := range map[string]struct{ marker, text string }{
		"bare":       {".sha256", sha},
		"sha256sum":  {".sha256", sha + " *out/was-called.csv\n"},
		"bsd":        {".md5", "MD5 (a.csv) = " + md + "\n"},
		"certutil":   {".md5", "MD5 hash of a.csv:\r\n" + md + "\r\nCertUtil: -hashfile command completed successfully.\r\n"},
		"powershell": {".md5", "\xff\xfe" + strings.Join(strings.Split(md, ""), "\x00") + "\x00"},
		"list":       {"SHA256SUMS", other + "  b.tmp\n" + sha + "  ./a.csv\n"},
		"folders":    {"SHA256SUMS", sha + "  a.csv\n" + other + "  uk/a.csv\n"},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := newBox(t, "delete", quirks{})
			b.taking.Marker = c.marker
			marker := c.marker
			if marker[0] == '.' {
				marker = "a.csv" + marker
			}
			b.put(marker, c.text)
			b.put("a.csv", "wh")
			b.run(3)
			b.wantCondition("untaken", "a.csv has the checksum")
			b.put("a.csv", "whole")
			b.run(13, "a.csv=whole")
			b.wantCondition("untaken")
			b.wantFiles()
		})
	}
}

func TestAMarkerWithoutTheFilesChecksumIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.taking.Marker = ".sha256"
		b.put("a", "x")
		for _, text := range []string{"", "done"} {
			b.put("a.sha256", text)
			b.run(3)
			b.wantCondition("untaken", "a.sha256 holds no checksum")
		}
	})
}

func TestAListOfChecksumsStaysUntilAllItsFilesHaveCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.taking.Marker = "SHA256SUMS"
		b.put("SHA256SUMS", fmt.Sprintf("%[1]x  a\n%[1]x  b\n%[1]x  c\n", sha256.Sum256([]byte("x"))))
		var jobs []string
		for _, name := range []string{"a", "b", "c"} {
			b.wantFiles("/in/SHA256SUMS")
			b.restart()
			b.put(name, "x")
			jobs = append(jobs, name+"=x")
			b.run(13, jobs...)
		}
		b.wantFiles()
	})
}

func TestAListedFileThatNeverComesIsTold(t *testing.T) {
	line := func(name string) string { return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte("x")), name) }
	for _, after := range []string{"delete", "keep"} {
		inBubble(t, after, func(t *testing.T) {
			b := newBox(t, after, quirks{})
			b.taking.Marker = "SHA256SUMS"
			b.put("SHA256SUMS", line("a")+line("b")+line("c"))
			b.put("a", "x")
			b.run(59, "a=x")
			b.wantCondition("untaken")
			b.run(3, "a=x")
			b.wantCondition("untaken", "SHA256SUMS has waited over 1h for b, c")
			b.put("b", "x")
			b.put("c", "x")
			b.run(3, "a=x", "b=x", "c=x")
			b.wantCondition("untaken")

			b.put("SHA256SUMS", line("d"))
			delete(b.files, "/in/a")
			delete(b.files, "/in/b")
			delete(b.files, "/in/c")
			b.run(62, "a=x", "b=x", "c=x")
			b.wantCondition("untaken", "over 1h for d")
		})
	}
}

func TestFilesThatAreLeftAreCountedAndNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.taking.Include, b.taking.Exclude = []string{"inv*.xml"}, []string{"INV-OLD.XML"}
		for _, name := range []string{"inv.xml", "notes.txt", "INV-OLD.XML", "INV.XML.tmp"} {
			b.put(name, "x")
		}
		b.run(1)
		if got, want := b.in.Left().String(), "INV-OLD.XML, notes.txt"; got != want {
			t.Errorf("left %s at first, want %s", got, want)
		}
		b.run(1, "inv.xml=x")
		b.wantCondition("untaken")
		if got, want := b.in.Left().String(), "INV-OLD.XML, INV.XML.tmp, notes.txt"; got != want {
			t.Errorf("left %s, want %s", got, want)
		}
		for i := range 12 {
			b.put(fmt.Sprintf("Inv%02d.XML", i), "x")
			b.env.Trouble.Clear("untaken") // the fake keeps a condition's first cause
			b.run(1, "inv.xml=x")
			b.wantCondition("untaken", fmt.Sprintf("Inv%02d.XML matches include but for its letter case", i))
		}
		b.wantCondition("untaken", "Inv02.XML", "and 2 more")
		if left := b.in.Left(); left.Count != 15 || len(left.Names) != 10 {
			t.Errorf("left %d: %v", left.Count, left)
		}
		clear(b.files)
		b.run(1, "inv.xml=x")
		if left := b.in.Left(); left.Count != 0 {
			t.Errorf("left %v", left)
		}
	})
}
