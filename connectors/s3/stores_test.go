package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

func TestAFrontEndMayRewriteAcceptEncoding(t *testing.T) {
	b := s3test.New(t)
	settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Header.Get("Accept-Encoding") != "identity" || r.URL.Query().Has("x-id") {
			t.Errorf("%s %s accepts %q", r.Method, r.URL, r.Header.Get("Accept-Encoding"))
		}
		r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
		store.ServeHTTP(w, r)
	})
	must(t, send(t, settings+"path: a b+c", stepOf("pay", "100")))
	poll, in, _ := source(t, settings+"path: a b+c\nafter: move\nmove_to: done")
	must(t, errors.Join(poll(), poll()))
	wantJobs(t, in, "pay=100")
	wantObjects(t, b, objects{"done/pay": "100"})
}

// failingOnce answers the first request of each method and address with an error.
func failingOnce(t *testing.T, b *s3test.Bucket, status int, code string) string {
	var seen sync.Map
	return behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.URL.String(), true); !again {
			refuse(w, r, status, code)
			return
		}
		store.ServeHTTP(w, r)
	})
}

func TestARoutineErrorDoesNotRestartAnUpload(t *testing.T) {
	b := s3test.New(t)
	must(t, send(t, failingOnce(t, b, http.StatusInternalServerError, "InternalError"), stepOf("a", large)))
	wantObjects(t, b, objects{"a": large})
	wantUploads(t, b, 0)
}

func TestASlowDownDoesNotFailAPoll(t *testing.T) {
	b := s3test.New(t)
	must(t, b.Put("in/pay", "100"))
	poll, in, env := source(t, failingOnce(t, b, http.StatusServiceUnavailable, "SlowDown")+"path: in\nafter: move\nmove_to: done")
	must(t, poll())
	wantJobs(t, in, "pay=100")
	wantObjects(t, b, objects{"done/pay": "100"})
	if open := env.Trouble.Open(); len(open) > 0 {
		t.Errorf("raised %v", open)
	}
}

func TestAPrivateObjectIsWrittenAgain(t *testing.T) {
	b := s3test.New(t)
	target, _ := flowtest.Build(t, Send, failingOnce(t, b, http.StatusServiceUnavailable, "SlowDown"))
	_, err := target.(*sender).bucket.Put(t.Context(), s3client.Upload{Key: "a", Body: strings.NewReader("100"), Size: 3, Replace: true, Private: true})
	must(t, err)
	wantObjects(t, b, objects{"a": "100"})
}

func TestACompletionThatFailsLateIsNotSentAgain(t *testing.T) {
	b := s3test.New(t)
	var completions atomic.Int64
	settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		switch {
		case r.Method == http.MethodHead: // the partner collects at once
			w.WriteHeader(http.StatusNotFound)
		case !commits(r):
			store.ServeHTTP(w, r)
		case completions.Add(1) == 1:
			store.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, r, http.StatusInternalServerError, "InternalError")
		default:
			refuse(w, r, http.StatusNotFound, "NoSuchUpload")
		}
	})
	filestest.WantUndecided(t, send(t, settings, stepOf("a", large)), "NoSuchUpload")
}

func TestACompletionWithoutAnAnswerIsAskedAgain(t *testing.T) {
	for name, mishap := range map[string]func(http.ResponseWriter){
		"the connection breaks": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"only blanks come":      func(w http.ResponseWriter) { fmt.Fprint(w, "   ") },
		"a gateway gives up":    func(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			b := s3test.New(t)
			var completions atomic.Int64
			settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				if commits(r) && completions.Add(1) == 1 {
					mishap(w)
					return
				}
				store.ServeHTTP(w, r)
			})
			must(t, send(t, settings, stepOf("a", large)))
			wantObjects(t, b, objects{"a": large})
		})
	}
}

func TestAStalledRequestIsReportedPlainly(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	target, _ := flowtest.Build(t, Send, behind(t, s3test.New(t), func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		cancel()
		<-r.Context().Done()
	}))
	_, err := target.(*sender).bucket.Head(ctx, "a")
	if err == nil || !strings.HasSuffix(err.Error(), "/a: context canceled") {
		t.Errorf("got %v", err)
	}
}

func TestAWriteOnlyLoginDoesNotTakeItsOwnObjectForAnothers(t *testing.T) {
	b := s3test.New(t)
	var writes atomic.Int64
	settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		switch {
		case r.Method != http.MethodPut:
			refuse(w, r, http.StatusForbidden, "AccessDenied")
		case writes.Add(1) == 1:
			store.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, r, http.StatusInternalServerError, "InternalError")
		default:
			store.ServeHTTP(w, r)
		}
	}) + "if_exists: keep_both"
	step := stepOf("a", "one")
	wantFailure(t, send(t, settings, step), flow.Temporary, "InternalError")
	filestest.WantUndecided(t, send(t, settings, step), "whose it is")
	wantObjects(t, b, objects{"a": "one"})
}

type progressCount struct{ atomic.Int64 }

func (*progressCount) Note(string) {}
func (p *progressCount) Progress() { p.Add(1) }

func TestASlowCopyMakesProgressAndKeepsItsKey(t *testing.T) {
	const kind, key = "X-Amz-Server-Side-Encryption", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"
	progress := new(progressCount)
	settings := behind(t, &s3test.Bucket{Name: "none"}, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.Method == http.MethodHead {
			w.Header().Set(kind, "aws:kms")
			w.Header().Set(key, "payroll")
			return
		}
		if r.Header.Get(kind) != "aws:kms" || r.Header.Get(key) != "payroll" {
			t.Errorf("the copy is not under the object's key: %v", r.Header)
		}
		fmt.Fprint(w, `<?xml version="1.0"?>   <CopyObjectResult><ETag>"1"</ETag></CopyObjectResult>`)
	})
	target, _ := flowtest.Build(t, Send, settings)
	bucket := target.(*sender).bucket
	o, err := bucket.Head(t.Context(), "a")
	must(t, err)
	must(t, bucket.Copy(flow.Observe(t.Context(), progress), o, "b", false))
	if progress.Load() == 0 {
		t.Error("reading the answer was no progress")
	}
}

func TestALostAnswerMakesNoSecondCopyOfAnObjectInParts(t *testing.T) {
	b := s3test.New(t)
	must(t, send(t, b.Settings()+"path: in", stepOf("pay", large)))
	var copies atomic.Int64
	poll, _, _ := source(t, behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && copies.Add(1) == 1 {
			store.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		store.ServeHTTP(w, r)
	})+"path: in\nafter: move\nmove_to: done")
	must(t, errors.Join(poll(), poll()))
	wantObjects(t, b, objects{"done/pay": large})
}
