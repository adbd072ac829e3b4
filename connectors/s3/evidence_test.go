package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

func maintenancePage(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Back soon</html>") }

// faulty returns settings under which fault answers requests of one method for objects, until mend is called.
func faulty(t *testing.T, b *s3test.Bucket, method string, fault http.HandlerFunc) (settings string, mend func()) {
	var mended atomic.Bool
	settings = behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == method && !r.URL.Query().Has("list-type") && !mended.Load() {
			fault(w, r)
			return
		}
		store.ServeHTTP(w, r)
	})
	return settings, func() { mended.Store(true) }
}

func TestAnObjectThatOutlastsItsRemovalMakesOneJob(t *testing.T) {
	confirm := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	deny := func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusPreconditionFailed, "PreconditionFailed")
	}
	const move = "move\nmove_to: done"
	moved := objects{"done/pay": "100"}
	for name, c := range map[string]struct {
		after, method string
		fault         http.HandlerFunc
		want          objects
	}{
		"a delete that is not done":  {"delete", http.MethodDelete, confirm, nil},
		"a condition that is denied": {"delete", http.MethodDelete, deny, nil},
		"a page for a delete":        {"delete", http.MethodDelete, maintenancePage, nil},
		"a move that leaves it":      {move, http.MethodDelete, confirm, moved},
		"a move that is denied":      {move, http.MethodDelete, deny, moved},
		"a page for a copy":          {move, http.MethodPut, maintenancePage, moved},
	} {
		t.Run(name, func(t *testing.T) {
			b := s3test.New(t)
			must(t, b.Put("in/pay", "100"))
			settings, mend := faulty(t, b, c.method, c.fault)
			poll, in, env := source(t, settings+"path: in\nafter: "+c.after)
			must(t, errors.Join(poll(), poll(), poll()))
			if env.Trouble.Open()["cleanup"] == nil || !b.Holds("in/pay") {
				t.Errorf("want the object and an alert, got %v", env.Trouble.Open())
			}
			mend()
			must(t, errors.Join(poll(), poll()))
			wantJobs(t, in, "pay=100")
			wantObjects(t, b, c.want)
		})
	}
}

func TestALostAnswerMakesNoSecondCopyInMoveTo(t *testing.T) {
	b := s3test.New(t)
	must(t, b.Put("in/pay", "100"))
	var copies atomic.Int64
	poll, in, _ := source(t, behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && copies.Add(1) == 1 {
			store.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		store.ServeHTTP(w, r)
	})+"path: in\nafter: move\nmove_to: done")
	must(t, errors.Join(poll(), poll(), poll()))
	wantJobs(t, in, "pay=100")
	wantObjects(t, b, objects{"done/pay": "100"})
}

func TestACrashBetweenCopyAndDeleteMakesNoSecondCopy(t *testing.T) {
	b := s3test.New(t)
	must(t, b.Put("in/pay", "100"))
	must(t, b.Put("done/pay", "100"))
	running, crash := context.WithCancel(t.Context())
	defer crash()
	settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && running.Err() == nil {
			store.ServeHTTP(httptest.NewRecorder(), r)
			crash()
			panic(http.ErrAbortHandler)
		}
		store.ServeHTTP(w, r)
	}) + "path: in\nafter: move\nmove_to: done"
	env, in := flowtest.NewEnv(t), new(flowtest.Intake)
	if env.Build(t, Receive, settings).(flow.Poller).Poll(running, in) == nil {
		t.Fatal("the pass went on after the crash")
	}
	must(t, env.Close())
	must(t, env.Build(t, Receive, settings).(flow.Poller).Poll(t.Context(), in))
	wantJobs(t, in, "pay=100")
	wantObjects(t, b, objects{"done/pay": "100", "done/pay-2": "100"})
	if left, err := env.State.All(t.Context(), "copy/"); len(left) > 0 || err != nil {
		t.Errorf("the state still has %q, %v", left, err)
	}
}

func TestAStaleDownloadIsNotTaken(t *testing.T) {
	b := s3test.New(t)
	must(t, b.Put("in/pay", "100"))
	settings, _ := faulty(t, b, http.MethodGet, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"yesterday"`)
		fmt.Fprint(w, "900")
	})
	poll, in, _ := source(t, settings+"path: in\nafter: delete")
	must(t, errors.Join(poll(), poll()))
	wantJobs(t, in)
	wantObjects(t, b, objects{"in/pay": "100"})
}

func TestAGatewaysErrorIsNoVerdictOnAWrite(t *testing.T) {
	settings, _ := faulty(t, s3test.New(t), http.MethodPut, func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusInternalServerError, "ProxyError")
	})
	filestest.WantUndecided(t, send(t, settings, stepOf("pay", "100")), "cannot write")
}

func TestNothingIsOverwrittenBlindly(t *testing.T) {
	b := s3test.New(t)
	must(t, b.Put("pay", "theirs"))
	settings, _ := faulty(t, b, http.MethodHead, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	wantFailure(t, send(t, settings+"conditional: false", stepOf("pay", "ours")), flow.Denied, "could replace")
	wantObjects(t, b, objects{"pay": "theirs"})
}

func TestAPathMustBeAFolder(t *testing.T) {
	for dir, want := range map[string]string{"s3://acme/in": "without s3://", "in/{{.Flow}}": "no template", "in/*.xml": "no pattern"} {
		at := Location{Bucket: "acme"}
		receive := receiveSettings{Location: at}
		receive.Path = dir
		for _, settings := range []flow.Checker{&receive, &sendSettings{Location: at, Path: dir}} {
			if problems := settings.Check(flow.Site{}); len(problems) != 1 || !strings.Contains(problems[0].Text, want) {
				t.Errorf("%s: got %v, want %q", dir, problems, want)
			}
		}
	}
}
