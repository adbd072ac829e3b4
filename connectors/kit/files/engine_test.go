package files_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/folder"
	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/connectors/sftp"
	"github.com/waybill-flow/waybill/connectors/sftp/sftptest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

type contents = filestest.Files

var must = filestest.Must

// A place is where a test's files are: "folder" or "sftp", with the settings that lead there.
type place struct {
	kind, settings string
	dir            filestest.Dir
}

func inEachPlace(t *testing.T, test func(*testing.T, place)) {
	t.Run("folder", func(t *testing.T) { test(t, place{"folder", "", filestest.Dir(t.TempDir())}) })
	onAServer(t, test)
}

func onAServer(t *testing.T, test func(*testing.T, place)) {
	t.Run("sftp", func(t *testing.T) {
		server := sftptest.New(t, sftptest.Options{})
		test(t, place{"sftp", strings.ReplaceAll(server.Settings(), "\n", ", "), filestest.Dir(server.Dir)})
	})
}

func flowFile(connectors ...string) string {
	return "flows:\n  f:\n    connectors:\n      " + strings.Join(connectors, "\n      ") + "\n"
}

// A failing is a source with an error folder inside its own, whose file a.xml has failed at one of two targets.
type failing struct {
	*enginetest.Rig
	t          *testing.T
	in, errors filestest.Dir
	bad, good  *enginetest.Partner
	job        string
}

func newFailing(t *testing.T, p place, requeue string) *failing {
	f := &failing{Rig: enginetest.New(t, folder.Receive, sftp.Receive), t: t, in: p.dir, errors: filestest.Dir(p.dir.Path("errors"))}
	f.bad, f.good = f.Partner("f/bad"), f.Partner("f/good")
	f.bad.Fails(flow.Rejected)
	f.in.Put(t, "a.xml", "original")
	f.Start(flowFile(
		fmt.Sprintf("in: {type: %s.receive, %s path: %q, recursive: true, after: delete, settle: 0s, poll: 10m, error_folder: %q, requeue: {%s}, next: [bad, good]}",
			p.kind, p.settings, f.in, f.errors, requeue),
		"bad: {type: test.send, retry: {max_attempts: 1}}", "good: {type: test.send}"))
	jobs := f.Jobs(store.Filter{})
	if len(jobs) != 1 {
		t.Fatalf("%d jobs, want 1", len(jobs))
	}
	f.job = jobs[0].ID
	return f
}

func (f *failing) wantTries(minutes ...time.Duration) {
	f.t.Helper()
	var got []time.Duration
	for _, at := range f.bad.Times() {
		got = append(got, at/time.Minute)
	}
	if !slices.Equal(got, minutes) {
		f.t.Fatalf("tries at minutes %d, want %d", got, minutes)
	}
}

func (f *failing) wantDetails(name string, words ...string) {
	f.t.Helper()
	details := f.errors.Files()[name+".error.txt"]
	for _, w := range words {
		if !strings.Contains(details, w) {
			f.t.Errorf("the details lack %q:\n%s", w, details)
		}
	}
}

func TestRequeueRetriesOnlyWhatFailedAndThenLeavesTheFile(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "")
		f.wantDetails("a.xml", f.job, "f/bad", "rejected", "0 of 3", "part of this file has been delivered")
		f.Advance(time.Hour)
		f.wantTries(0, 1, 2, 3)
		f.wantDetails("a.xml", "the file stays")
		if got := f.in.Files(); len(got) != 2 || got["errors/a.xml"] != "original" || len(f.Jobs(store.Filter{})) != 1 || len(f.good.Sends()) != 1 {
			t.Errorf("files %q, %d jobs, %d sends to the good target", got, len(f.Jobs(store.Filter{})), len(f.good.Sends()))
		}

		f.Restart()
		f.bad.OnSend(nil)
		f.Advance(time.Hour)
		f.wantTries(0, 1, 2, 3, 61)
		f.in.Want(t, contents{})
		if f.Job(f.job).Status != record.StatusSucceeded {
			t.Errorf("the job is %s", f.Job(f.job).Status)
		}
	})
}

func TestRequeueSettings(t *testing.T) {
	for requeue, want := range map[string][]time.Duration{
		"reset_on_restart: false, max_retries: 2":     {0, 1, 2},
		"min_age: 15m, interval: 10m, max_retries: 1": {0, 20, 80},
		"max_retries: 0": {0},
		"enabled: false": {0},
	} {
		t.Run(requeue, func(t *testing.T) {
			f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, requeue)
			f.Advance(time.Hour)
			f.Crash()
			f.Start("")
			f.Advance(time.Hour)
			f.wantTries(want...)
			if len(f.errors.Files()) != 2 {
				t.Errorf("the error folder holds %q", f.errors.Files())
			}
		})
	}
}

func TestAnEditedFileIsANewJobThatSupersedesTheOld(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "max_retries: 1")
		f.Advance(5 * time.Minute)
		f.bad.OnSend(nil)
		f.errors.Put(t, "a.xml", "mended by hand")
		f.Advance(5 * time.Minute)
		f.wantTries(0, 1, 7)
		if sent := f.bad.Sends()[2]; sent.Name != "a.xml" || sent.Data != "mended by hand" || sent.Job == f.job {
			t.Errorf("sent %s with %q as job %s", sent.Name, sent.Data, sent.Job)
		}
		_, err := f.Cancel(t.Context(), engine.Request{IDs: []string{f.bad.Sends()[2].Job}, By: "ann"})
		must(t, err)
		f.Advance(time.Minute)
		if sends := f.good.Sends(); len(sends) != 1 {
			t.Errorf("the target that had the original got %v", sends)
		}
		f.in.Want(t, contents{})
		if f.Job(f.job).Counts.Superseded != 1 {
			t.Errorf("the old job has %s", f.Job(f.job).Counts)
		}
	})
}

func TestAnEditThatNoJobHasIsNeverRemoved(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "enabled: false")
		f.errors.Put(t, "a.xml", "an hour of work")
		_, err := f.Cancel(t.Context(), engine.Request{IDs: []string{f.job}, By: "ann"})
		must(t, err)
		f.Advance(time.Minute)
		f.errors.Want(t, contents{"a.xml": "an hour of work"})
		if len(f.Notices(record.NoticeReported)) != 1 {
			t.Error("nobody is told")
		}
	})
}

func TestAFileMovedBackByHandIsNotAlsoRequeued(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "")
		f.bad.OnSend(nil)
		must(t, os.Rename(f.errors.Path("a.xml"), f.in.Path("a.xml")))
		must(t, os.Remove(f.errors.Path("a.xml.error.txt")))
		f.Advance(time.Hour)
		f.in.Want(t, contents{})
		if len(f.bad.Sends()) != 2 {
			t.Errorf("%d sends, want the failed one and one more", len(f.bad.Sends()))
		}
		if failure := f.Job(f.job).Steps[0].Failure; !failure.Unknown {
			t.Errorf("a retry is still advised without a warning: %+v", failure)
		}
	})
}

func TestAFailedJobThatHasComeAgainGoesOnlyByItsStepsID(t *testing.T) {
	f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "enabled: false")
	f.in.Put(t, "a.xml", "the next day's")
	f.Advance(time.Hour)
	f.bad.OnSend(nil)
	must(t, os.Remove(f.errors.Path("a-2.xml")))
	f.in.Put(t, "a.xml", "the next day's, corrected")
	f.Advance(time.Hour)
	answer, err := f.Retry(t.Context(), engine.Request{Filter: store.Filter{Status: "failed"}})
	must(t, err)
	f.Advance(0)
	if sends := f.bad.Sends(); answer.Changed != 1 || sends[len(sends)-1].Data != "original" {
		t.Fatalf("the retry gave %+v, and the partner has %+v", answer, sends)
	}
	twin := f.Job(f.Jobs(store.Filter{Status: "failed"})[0].ID).Steps[0]
	answer, err = f.Retry(t.Context(), engine.Request{IDs: []string{twin.ID}})
	if err != nil || answer.Changed != 1 || !strings.Contains(twin.Failure.Cause, "other bytes") {
		t.Errorf("%v gave %+v and %v", twin.Failure, answer, err)
	}
}

func TestAFileThatIsMovedBackAndThenRetriedGoesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		written time.Duration
		sends   int
	}{"moved back before the retry": {-time.Minute, 2}, "the next day's": {time.Hour, 3}} {
		f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "")
		f.bad.OnSend(nil)
		retryAll := func() {
			_, err := f.Retry(t.Context(), engine.Request{Filter: store.Filter{Status: "failed"}})
			must(t, err)
			f.Advance(time.Hour)
		}
		must(t, os.Remove(f.errors.Path("a.xml")))
		retryAll()
		f.Close()
		f.in.Put(t, "a.xml", "corrected")
		must(t, os.Chtimes(f.in.Path("a.xml"), time.Time{}, time.Now().Add(c.written)))
		f.Start("")
		f.Advance(time.Hour)
		retryAll()
		if len(f.Jobs(store.Filter{})) != 2 || len(f.bad.Sends()) != c.sends {
			t.Errorf("%s: the partner has %+v", name, f.bad.Sends())
		}
	}
}

func TestAFileThatIsMovedBackGoesOnceThoughTheServersClockIsAhead(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "max_retries: 0")
		must(t, os.Chtimes(f.errors.Path("a.xml"), time.Time{}, time.Now().Add(time.Hour)))
		f.Advance(time.Hour)
		f.bad.OnSend(nil)
		onItsWay := f.errors.Path("elsewhere")
		must(t, os.Rename(f.errors.Path("a.xml"), onItsWay))
		_, err := f.Retry(t.Context(), engine.Request{IDs: []string{f.job}})
		must(t, err)
		f.Advance(time.Hour)
		sends := len(f.bad.Sends())
		must(t, os.Rename(onItsWay, f.in.Path("a.xml")))
		f.Advance(time.Hour)
		if len(f.Jobs(store.Filter{})) != 2 || len(f.bad.Sends()) != sends {
			t.Errorf("the partner has %+v", f.bad.Sends())
		}
	})
}

func TestAFileThatIsMovedBackStopsTheRetriesOfItsJob(t *testing.T) {
	f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "")
	must(t, f.Pause(t.Context(), "f/bad", "ann"))
	f.Advance(time.Hour) // it is requeued
	f.bad.OnSend(nil)
	must(t, os.Remove(f.errors.Path("a.xml")))
	f.in.Put(t, "a.xml", "corrected")
	f.Advance(time.Hour)
	must(t, f.Resume(t.Context(), "f/bad", "ann"))
	f.Advance(time.Hour)
	if sends := f.bad.Sends(); len(sends) != 2 || sends[1].Data != "corrected" || f.Job(f.job).Status != record.StatusFailed {
		t.Errorf("the old job is %s, and the partner has %+v", f.Job(f.job).Status, sends)
	}
}

func TestOnlyAFileThatMayBeTheSamePutsAFailedJobInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		removeCopy    bool
		name, content string
		failed        int
		held          bool
	}{
		"put back while stopped":   {true, "a.xml", "original", 1, true},
		"the copy is still there":  {false, "a.xml", "original", 1, true},
		"the next day's":           {false, "a.xml", "other", 1, false},
		"another with equal bytes": {false, "b.xml", "original", 1, false},
		"corrected and put back":   {true, "a.xml", "corrected", 1, true},
		"renamed and put back":     {true, "b.xml", "original", 1, true},
		"another, after a delete":  {true, "b.xml", "other", 1, false},
	} {
		f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "enabled: false")
		f.Close()
		f.bad.OnSend(nil)
		if c.removeCopy {
			must(t, os.Remove(f.errors.Path("a.xml")))
		}
		f.in.Put(t, c.name, c.content)
		f.Start("")
		f.Advance(time.Hour)
		if failed := f.Jobs(store.Filter{Status: "failed"}); len(failed) != c.failed || len(f.bad.Sends()) != 2 {
			t.Errorf("%s: %d failed jobs and %d sends", name, len(failed), len(f.bad.Sends()))
		}
		if failure := f.Job(f.job).Steps[0].Failure; (failure.Held && failure.Unknown) != c.held {
			t.Errorf("%s: the failure is %+v", name, failure)
		}
	}
}

func TestDetailsThatAreMovedBackAreNotSent(t *testing.T) {
	f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "")
	must(t, os.Rename(f.errors.Path("a.xml.error.txt"), f.in.Path("a.xml.error.txt")))
	f.in.Put(t, "b.error.txt", "a partner's own")
	f.Advance(time.Hour)
	var names []string
	for _, send := range f.good.Sends() {
		names = append(names, send.Name)
	}
	if !slices.Equal(names, []string{"a.xml", "b.error.txt"}) || !f.in.Holds("a.xml.error.txt") {
		t.Errorf("sent %q", names)
	}
}

func TestAFileThatThePartnerMayHaveIsNotRequeued(t *testing.T) {
	f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "")
	f.bad.OnSend(func(context.Context, enginetest.Send) error {
		return flow.Fail(flow.Temporary, "no answer").MayHaveDelivered()
	})
	f.Advance(time.Hour)
	f.wantTries(0, 1)
	f.wantDetails("a.xml", "may have this file already")
}

func TestEachFailedJobHasItsOwnFiles(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		f := newFailing(t, p, "enabled: false")
		long := strings.Repeat("n", 250) + ".xml"
		f.Put("f/in", "a.xml", "second")
		f.Put("f/in", "a.xml.error.txt", "third")
		f.Put("f/in", "s/b.xml", "fourth")
		f.Put("f/in", long, "fifth")
		escaping := f.Deliver("f/in", "../../c.xml", "sixth")
		got := f.errors.Files()
		for name, want := range (contents{
			"a.xml": "original", "a-2.xml": "second", "a.xml.error-2.txt": "third", "s/b.xml": "fourth",
			long[:219] + ".xml": "fifth", escaping: "sixth",
		}) {
			if got[name] != want || got[name+".error.txt"] == "" {
				t.Errorf("%.20s holds %q, want %q and details", name, got[name], want)
			}
		}
		if len(got) != 12 {
			t.Errorf("%d files, want 12", len(got))
		}
	})
}

func TestAnErrorFolderThatCannotBeWrittenIsAlertedAndCaughtUp(t *testing.T) {
	inEachPlace(t, func(t *testing.T, p place) {
		p.dir.Put(t, "errors", "")
		f := enginetest.New(t, folder.Receive, sftp.Receive)
		f.Partner("f/bad").Fails(flow.Rejected)
		f.Start(flowFile(
			fmt.Sprintf("in: {type: %s.receive, %s path: %s, after: keep, error_folder: %s, next: bad}", p.kind, p.settings, p.dir.Sub(t, "in"), p.dir.Path("errors")),
			"bad: {type: test.send}"))
		f.Deliver("f/in", "a.xml", "x")
		if !slices.ContainsFunc(f.Notices(record.NoticeRaised), func(n record.Notice) bool { return n.Kind == record.ConditionTend }) {
			t.Error("nobody is told")
		}
		f.Crash()
		must(t, os.Remove(p.dir.Path("errors")))
		f.Start("")
		if got := p.dir.Files(); len(got) != 2 || got["errors/a.xml"] != "x" {
			t.Errorf("got %q", got)
		}
	})
}

// hanging is a target whose attempts hang at one point until the engine goes down.
type hanging struct {
	flow.Target
	at      string
	reached chan struct{}
}

func (h hanging) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	hang := func(at string) error {
		if at == h.at && d.Checkpoint == nil {
			close(h.reached)
			<-ctx.Done()
		}
		return ctx.Err()
	}
	save := d.Save
	d.Save = func(ctx context.Context, checkpoint []byte) error {
		if err := save(ctx, checkpoint); err != nil {
			return err
		}
		return hang("checkpoint")
	}
	receipt, err := h.Target.Send(ctx, d)
	if err == nil {
		err = hang("rename")
	}
	return receipt, err
}

func TestACrashBetweenCheckpointAndFinishDeliversOnce(t *testing.T) {
	for _, at := range []string{"checkpoint", "rename"} {
		t.Run("after the "+at, func(t *testing.T) {
			inEachPlace(t, func(t *testing.T, p place) {
				typ, reached := map[string]flow.Type{"folder": folder.Send, "sftp": sftp.Send}[p.kind], make(chan struct{})
				build := typ.New
				typ.New = func(s flow.Settings, env flow.Env) flow.Connector {
					return hanging{build(s, env).(flow.Target), at, reached}
				}
				r := enginetest.Start(t, flowFile("in: {type: test.receive, next: out}",
					fmt.Sprintf("out: {type: %s, %s path: %s}", typ.Name, p.settings, p.dir)), typ)
				job := r.Put("f/in", "a.xml", "x")
				<-reached
				r.Crash()
				r.Start("")
				flowtest.Eventually(t, "the job to succeed", func() bool { return r.Job(job).Status == record.StatusSucceeded })
				p.dir.Want(t, contents{"a.xml": "x"})
			})
		})
	}
}

func TestAScheduledSourceLooksOnlyAtItsTimes(t *testing.T) {
	dir := filestest.Dir(t.TempDir())
	dir.Put(t, "a.xml", "x")
	r := enginetest.Start(t, "timezone: UTC\n"+flowFile(
		fmt.Sprintf("in: {type: folder.receive, path: %s, settle: 0s, schedule: 30 10 * * *, next: out}", dir), "out: {type: test.send}"), folder.Receive)
	r.Advance(3 * time.Hour)
	if got := r.Partner("f/out").Times(); !slices.Equal(got, []time.Duration{90 * time.Minute}) {
		t.Errorf("sent at %v after nine", got)
	}
}

func TestFilesArriveOldestFirstWhereTheOrderMatters(t *testing.T) {
	in, out := filestest.Dir(t.TempDir()), filestest.Dir(t.TempDir())
	var want []string
	for i := range 50 {
		name := fmt.Sprint(i * 37 % 50)
		in.Put(t, name, name)
		must(t, os.Chtimes(in.Path(name), time.Time{}, time.Now().Add(time.Duration(i-100)*time.Hour)))
		want = append(want, name)
	}
	source := fmt.Sprintf("in: {type: folder.receive, path: %q, settle: 0s, after: keep, next: out}", in)

	r := enginetest.Start(t, flowFile(source, "out: {type: test.send, ordered: true}"), folder.Receive)
	var got []string
	for _, s := range r.Partner("f/out").Sends() {
		got = append(got, s.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("an ordered target got %v, want %v", got, want)
	}
	enginetest.Start(t, flowFile(source, fmt.Sprintf("out: {type: folder.send, path: %q, name: latest, if_exists: overwrite}", out)), folder.Receive, folder.Send)
	out.Want(t, contents{"latest": want[49]})
}

func TestAKeptFileIsHeldWhenAnotherSourceTakesItOver(t *testing.T) {
	for name, c := range map[string]struct {
		sources []string
		sends   int
	}{
		"its pattern moves":        {[]string{"in: {%s, after: keep, include: '*.xml'}", "csv: {%s, after: keep, include: '*.csv'}"}, 2},
		"renamed, and now deletes": {[]string{"inbox: {%s}"}, 2},
		"both want it":             {[]string{"in: {%s, after: keep}", "csv: {%s, after: keep, include: '*.csv'}"}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filestest.Dir(t.TempDir())
			file := func(sources ...string) string {
				connectors := []string{"out: {type: test.send}"}
				for _, source := range sources {
					connectors = append(connectors, fmt.Sprintf(source, fmt.Sprintf("type: folder.receive, path: %q, settle: 0s, next: out", dir)))
				}
				return flowFile(connectors...)
			}
			dir.Put(t, "a.xml", "a")
			dir.Put(t, "b.csv", "b")
			r := enginetest.Start(t, file("in: {%s, after: keep}"), folder.Receive)
			r.Close()
			r.Start(file(c.sources...))
			r.Advance(time.Minute)
			if jobs, sends := len(r.Jobs(store.Filter{})), len(r.Partner("f/out").Sends()); jobs < 3 || sends != c.sends {
				t.Errorf("%d jobs have made %d sends, want %d", jobs, sends, c.sends)
			}
		})
	}
}

func TestAnEditIsSentThoughTheErrorFolderHasLeftTheSettings(t *testing.T) {
	f := newFailing(t, place{"folder", "", filestest.Dir(t.TempDir())}, "")
	f.Close()
	f.Start(flowFile(fmt.Sprintf("in: {type: folder.receive, path: %q, settle: 0s, next: [bad, good]}", f.in),
		"bad: {type: test.send, retry: {max_attempts: 1}}", "good: {type: test.send}"))
	f.in.Put(t, "b.xml", "later")
	f.Advance(time.Hour)
	tries := len(f.bad.Sends())
	f.bad.OnSend(nil)
	f.errors.Put(t, "a.xml", "corrected")
	f.Advance(time.Hour)
	if sends := f.bad.Sends()[tries:]; tries != 2 || len(sends) != 1 || sends[0].Data != "corrected" || len(f.errors.Files()) != 0 {
		t.Errorf("after %d tries the partner got %+v, and the folder has %v", tries, sends, f.errors.Files())
	}
}
