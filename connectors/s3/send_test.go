package s3

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	api "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

// large takes two parts.
var large = func() string {
	data, _ := flow.ReadAll(flowtest.Large(8<<20 + 1))
	return string(data)
}()

func stepOf(name, content string) *flowtest.Step {
	return flowtest.NewStep(flowtest.Message(name, []byte(content)))
}

func send(t *testing.T, settings string, step *flowtest.Step) error {
	target, _ := flowtest.Build(t, Send, settings)
	return flowtest.Send(t.Context(), target.(flow.Target), step.Delivery())
}

// commits says that a request would make the object appear.
func commits(r *http.Request) bool {
	return r.Method == http.MethodPut && !r.URL.Query().Has("uploadId") || r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func wantUploads(t *testing.T, b *s3test.Bucket, want int) {
	t.Helper()
	out, err := b.API.ListMultipartUploads(t.Context(), &api.ListMultipartUploadsInput{Bucket: &b.Name})
	must(t, err)
	if len(out.Uploads) != want {
		t.Errorf("%d unfinished uploads, want %d", len(out.Uploads), want)
	}
}

func TestTakenKey(t *testing.T) {
	b := s3test.New(t)
	settings := b.Settings() + "path: /out/\n"
	must(t, send(t, settings, stepOf("a.xml", "first")))
	wantFailure(t, send(t, settings, stepOf("a.xml", "second")), flow.Denied, "if_exists")
	third := stepOf("a.xml", "third")
	must(t, send(t, settings+"if_exists: keep_both", third))
	both := "out/a-" + third.Step + ".xml"
	wantObjects(t, b, objects{"out/a.xml": "first", both: "third"})
	must(t, send(t, settings+"if_exists: overwrite", stepOf("a.xml", "fourth")))
	wantObjects(t, b, objects{"out/a.xml": "fourth", both: "third"})

	_, err := b.API.DeleteObject(t.Context(), &api.DeleteObjectInput{Bucket: &b.Name, Key: new("out/a.xml")})
	must(t, errors.Join(err, send(t, settings+"if_exists: keep_both", third)))
	wantObjects(t, b, objects{both: "third"})
}

func TestKeyTakenAfterTheLookIsNotOverwritten(t *testing.T) {
	for _, content := range []string{"small", large} {
		b := s3test.New(t)
		settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if commits(r) {
				must(t, b.Put("a", "theirs"))
			}
			store.ServeHTTP(w, r)
		})
		wantFailure(t, send(t, settings, stepOf("a", content)), flow.Denied, "already exists")
		wantObjects(t, b, objects{"a": "theirs"})
		wantUploads(t, b, 0)
	}
}

func TestLostAnswerMakesNoSecondCopy(t *testing.T) {
	for rule, content := range map[string]string{"fail": large, "keep_both": "small", "overwrite": "small"} {
		b := s3test.New(t)
		var writes atomic.Int64
		var down atomic.Bool
		settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if commits(r) && !down.Load() && writes.Add(1) == 1 {
				store.ServeHTTP(httptest.NewRecorder(), r)
				down.Store(true)
			}
			if down.Load() {
				panic(http.ErrAbortHandler)
			}
			store.ServeHTTP(w, r)
		}) + "if_exists: " + rule
		step := stepOf("a", content)
		if f := wantFailure(t, send(t, settings, step), flow.Temporary, "cannot write"); !f.Unknown {
			t.Errorf("%s: the outcome counts as known", rule)
		}
		down.Store(false)
		must(t, send(t, settings, step))
		wantObjects(t, b, objects{"a": content})
		if writes.Load() != 1 {
			t.Errorf("%s: %d writes", rule, writes.Load())
		}
	}
}

func TestLostAnswerIsSettledBeforeThePartnerCollects(t *testing.T) {
	for _, content := range []string{"small", large} {
		b := s3test.New(t)
		must(t, send(t, behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if commits(r) {
				store.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			store.ServeHTTP(w, r)
		}), stepOf("a", content)))
		wantObjects(t, b, objects{"a": content})
	}
}

func TestAnObjectThatMayHaveBeenCollectedIsNotSentAgain(t *testing.T) {
	for _, content := range []string{"small", large} {
		b := s3test.New(t)
		step := stepOf("a", content)
		must(t, send(t, b.Settings(), step))
		_, err := b.API.DeleteObject(t.Context(), &api.DeleteObjectInput{Bucket: &b.Name, Key: new("a")})
		must(t, err)
		// As after a crash, also one that a change of path has followed.
		filestest.WantUndecided(t, send(t, b.Settings(), step), "collected")
		filestest.WantUndecided(t, send(t, b.Settings()+"path: other", step), "collected")
		wantObjects(t, b, nil)

		connector, _ := flowtest.Build(t, Send, b.Settings())
		retried := step.Delivery()
		retried.NotArrived = true
		must(t, flowtest.Send(t.Context(), connector.(flow.Target), retried))
		wantObjects(t, b, objects{"a": content})
	}
}

func TestOnlyAWriteWithoutAVerdictNeedsAPerson(t *testing.T) {
	answer := func(status int, code string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { refuse(w, r, status, code) }
	}
	for name, c := range map[string]struct {
		first     http.HandlerFunc
		undecided bool
	}{
		"the store fails":             {answer(http.StatusInternalServerError, "InternalError"), false},
		"the store is busy":           {answer(http.StatusServiceUnavailable, "SlowDown"), false},
		"the link drops at the start": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
		"a gateway gives up":          {answer(http.StatusGatewayTimeout, "Timeout"), true},
		"the link drops at the end": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := s3test.New(t)
			var writes atomic.Int64
			settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				if commits(r) && writes.Add(1) == 1 {
					c.first(w, r)
					return
				}
				store.ServeHTTP(w, r)
			})
			content := large[:8<<20] // one request, and more than the sockets hold
			step := stepOf("a", content)
			err := send(t, settings, step)
			if c.undecided {
				filestest.WantUndecided(t, err, "cannot write")
				return
			}
			if f := wantFailure(t, err, flow.Temporary, "cannot write"); f.Unknown || f.Held {
				t.Errorf("got %#v, want a plain failure", f)
			}
			must(t, send(t, settings, step))
			wantObjects(t, b, objects{"a": content})
		})
	}
}

func TestFailedMultipartUploadIsAborted(t *testing.T) {
	b := s3test.New(t)
	damaged := flowtest.NewStep(flowtest.MessageOf("a", flowtest.Damaged(flowtest.Large(9<<20))))
	wantFailure(t, send(t, b.Settings(), damaged), flow.Temporary, "has changed")
	wantUploads(t, b, 0)

	step := stepOf("a", large)
	broken := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.URL.Query().Get("partNumber") == "2" || r.Method == http.MethodDelete {
			refuse(w, r, http.StatusInternalServerError, "InternalError")
			return
		}
		store.ServeHTTP(w, r)
	})
	if wantFailure(t, send(t, broken, step), flow.Temporary, "InternalError").Unknown {
		t.Error("a failed part may have delivered")
	}
	wantUploads(t, b, 1)
	wantObjects(t, b, nil)
	must(t, send(t, b.Settings(), step))
	wantUploads(t, b, 0)
	wantObjects(t, b, objects{"a": large})
}

func TestWriteOnlyLogin(t *testing.T) {
	b := s3test.New(t)
	settings := behind(t, b, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method != http.MethodPut {
			refuse(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		store.ServeHTTP(w, r)
	}) + "if_exists: keep_both"
	step := stepOf("a", "one")
	must(t, send(t, settings, step))
	filestest.WantUndecided(t, send(t, settings, step), "s3:GetObject")
	wantObjects(t, b, objects{"a": "one"})

	second := stepOf("a", "two")
	must(t, send(t, settings, second))
	wantObjects(t, b, objects{"a": "one", "a-" + second.Step: "two"})
}

func TestRefusalsAreClassedAndNotRetried(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "5")
	for _, c := range []struct {
		status int
		code   string
		class  flow.Class
		words  string
	}{
		{503, "SlowDown", flow.Temporary, "SlowDown: no"},
		{500, "InternalError", flow.Temporary, "InternalError"},
		{409, "ConditionalRequestConflict", flow.Temporary, "Conflict"},
		{400, "RequestTimeout", flow.Temporary, "RequestTimeout"},
		{403, "AccessDenied", flow.Denied, "policy"},
		{403, "RequestTimeTooSkewed", flow.Denied, "clock"},
		{404, "NoSuchBucket", flow.Denied, "Check bucket"},
		{301, "PermanentRedirect", flow.Denied, "Set region: eu-west-2"},
		{307, "TemporaryRedirect", flow.Denied, "region"},
		{501, "NotImplemented", flow.Denied, "conditional: false"},
		{400, "EntityTooLarge", flow.Rejected, "EntityTooLarge"},
		{200, "InternalError", flow.Temporary, "no"},
		{200, "", flow.Denied, "no ETag"},
	} {
		var puts atomic.Int64
		settings := behind(t, &s3test.Bucket{Name: "none"}, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.Method == http.MethodHead {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			puts.Add(1)
			if c.status/100 == 3 {
				w.Header().Set("Location", "/elsewhere")
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-2")
			}
			if r.Header.Get("Content-Md5") == "" || r.Header.Get("X-Amz-Checksum-Crc32")+r.Header.Get("X-Amz-Trailer") != "" {
				t.Errorf("the checksums do not suit every store: %v", r.Header)
			}
			if c.code != "" {
				refuse(w, r, c.status, c.code)
			}
		})
		wantFailure(t, send(t, settings, stepOf("a", "one")), c.class, c.words)
		if puts.Load() != 1 {
			t.Errorf("%s: %d requests", c.code, puts.Load())
		}
	}
}

func TestCredentialChain(t *testing.T) {
	b, dir := s3test.New(t), filestest.Dir(t.TempDir())
	settings := "endpoint: " + b.Endpoint + "\nbucket: " + b.Name + "\n"
	if f := wantFailure(t, send(t, settings, stepOf("a", "")), flow.Denied, "found no credentials"); f.Outage != flow.LoginOutage {
		t.Errorf("the outage is %q", f.Outage)
	}

	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", dir.Path("credentials"))
	rotating, _ := flowtest.Build(t, Send, settings+"profile: partner")
	try := func(secret string) error {
		dir.Put(t, "credentials", "[partner]\naws_access_key_id="+s3test.AccessKeyID+"\naws_secret_access_key="+secret+"\n")
		return flowtest.Send(t.Context(), rotating.(flow.Target), stepOf("file", "").Delivery())
	}
	if f := wantFailure(t, try("outdated"), flow.Denied, "SignatureDoesNotMatch"); f.Outage != flow.LoginOutage {
		t.Errorf("the outage is %q", f.Outage)
	}
	must(t, try(s3test.SecretAccessKey))

	t.Setenv("AWS_ACCESS_KEY_ID", s3test.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3test.SecretAccessKey)
	must(t, send(t, settings, stepOf("environment", "")))
	wantObjects(t, b, objects{"file": "", "environment": ""})
}

func TestPrivateAuthorityAndOptions(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusNotFound)
		} else {
			headers <- r.Header
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	settings, dir := (&s3test.Bucket{Name: "none"}).SettingsAt(server.URL), filestest.Dir(t.TempDir())
	wantFailure(t, send(t, settings, stepOf("a", "")), flow.Denied, "not trusted")
	dir.Put(t, "ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	must(t, send(t, settings+"conditional: false\nstorage_class: STANDARD_IA\nkms_key: alias/k\ntls: {ca: "+dir.Path("ca")+"}", stepOf("a.pdf", "x")))
	got := <-headers
	for name, want := range map[string]string{
		"If-None-Match": "", "Content-Type": "application/pdf", "X-Amz-Storage-Class": "STANDARD_IA",
		"X-Amz-Server-Side-Encryption": "aws:kms", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id": "alias/k",
	} {
		if got.Get(name) != want {
			t.Errorf("%s is %q, want %q", name, got.Get(name), want)
		}
	}
}

func TestDiagnose(t *testing.T) {
	b := s3test.New(t)
	for settings, want := range map[string]string{
		b.Settings(): "",
		b.SettingsAt("http://" + flowtest.DeadAddr(t)):                    "connection",
		strings.Replace(b.Settings(), b.Name, "missing", 1):               "bucket",
		strings.Replace(b.Settings(), s3test.SecretAccessKey, "wrong", 1): "bucket",
		"endpoint: " + b.Endpoint + "\nbucket: any\n":                     "credentials",
	} {
		target, _ := flowtest.Build(t, Send, settings)
		source, _ := flowtest.Build(t, Receive, settings+"path: /\nafter: keep")
		for _, connector := range []flow.Connector{target, source} {
			stages := connector.(flow.Diagnoser).Diagnose(t.Context())
			if last := stages[len(stages)-1]; (last.Failure == nil) != (want == "") || want != "" && last.Name != want {
				t.Errorf("got %+v, want a failure at %q", stages, want)
			}
		}
	}
}

func TestSettingsAreChecked(t *testing.T) {
	for settings, want := range map[string]string{
		"{bucket: 's3://a/b'}":                    "only the name",
		"{bucket: abc, endpoint: s3.example.com}": "is a URL",
		"{bucket: abc, access_key_id: a}":         "needs both",
		"{bucket: abc, name: '../{{.Name}}'}":     "inside path",
		"{bucket: abc, tls: {ca: missing.pem}}":   "cannot read",
	} {
		if _, err := config.DecodeSettings(Send, []byte(settings), t.TempDir(), flow.Site{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
