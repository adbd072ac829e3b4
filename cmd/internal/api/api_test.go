package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

const token = "0123456789abcdef"

// rig is a running engine whose target fails, since its folder is a file.
type rig struct {
	*testing.T
	service *service.Service
	handler http.Handler
}

func newRig(t *testing.T) rig {
	path := filepath.Join(t.TempDir(), "flows.yaml")
	flows := fmt.Sprintf(`
smtp: {host: 127.0.0.1, port: %d, tls: none, from: waybill@example.com}
alerts: {to: admin@example.com, group_wait: 0s}
flows:
  f:
    connectors:
      in: {type: folder.receive, path: ., include: nothing, next: out}
      out: {type: folder.send, path: flows.yaml, retry: {interval: 0s, max_attempts: 2}}
`, smtptest.New(t, smtptest.Options{}).Port())
	r := rig{T: t}
	r.must(os.WriteFile(path, []byte(flows), 0o600))
	cfg, _, err := service.Load(path, connectors.All())
	r.must(err)
	r.service, err = service.Open(t.Context(), cfg, service.Options{Types: connectors.All()})
	r.must(err)
	t.Cleanup(func() { r.must(r.service.Close()) })
	r.must(r.service.Engine.Start(t.Context()))
	r.handler = Handler(r.service, token)
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) do(line string, body io.Reader) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	request, answer := httptest.NewRequest(method, Prefix+path, body), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set(operatorHeader, "J%C3%BCrgen")
	r.handler.ServeHTTP(answer, request)
	_, err := r.service.Engine.Settle(r.Context())
	r.must(err)
	return answer
}

func get[T any](r rig, line, body string) (value T) {
	r.Helper()
	answer := r.do(line, strings.NewReader(body))
	if answer.Code != http.StatusOK {
		r.Fatalf("%s: %d %s", line, answer.Code, answer.Body)
	}
	r.must(json.Unmarshal(answer.Body.Bytes(), &value))
	return value
}

func TestOpenAPIDescribesEveryAnswer(t *testing.T) {
	r := newRig(t)
	document, err := openapi3.NewLoader().LoadFromData(r.do("GET /openapi.json", nil).Body.Bytes())
	r.must(err)
	r.must(document.Validate(t.Context()))
	for _, schema := range document.Components.Schemas {
		schema.Value.WithoutAdditionalProperties()
	}
	job := get[Submitted](r, "POST /jobs?connector=f/in&name=a", "one").Job
	step := get[FilePage](r, "GET /jobs/"+job+"/files", "").Files[1].ID
	ids, connector := `{"ids": ["`+step+`"]}`, `{"connector": "f/out"}`
	bodies := map[string]string{"retry": ids, "confirm": ids, "cancel": ids, "replay": ids, "pause": connector, "resume": connector, "silence": `{"connector": "f/out", "for": "1h"}`}
	bodies["backup"] = fmt.Sprintf(`{"folder": %q}`, filepath.Join(t.TempDir(), "saved"))
	bodies["poll"] = `{"connector": "f/in"}`
	bodies["setCounter"] = `{"name": "f/out", "next": 7, "force": true}`
	order := get[engine.Answer](r, "POST /replay", `{"ids": ["`+step+`"], "prepare": true}`).Order
	queries := map[string]string{"submit": "?connector=f/in&name=b"}
	for _, e := range endpoints() {
		d := e.describe()
		line := d.method + " " + strings.NewReplacer("orders/{id}", "orders/"+order, "{id}", step, "{kind}", "payload").Replace(d.path) + queries[d.id]
		if d.id == GetFile.id {
			if answer := r.do(line, nil); answer.Body.String() != "one" || answer.Header().Get("Content-Disposition") != "attachment; filename=a" {
				t.Errorf("%s: %v %s", line, answer.Header(), answer.Body)
			}
			continue
		}
		if strings.HasSuffix(d.path, ".csv") {
			if answer := r.do(line, nil); !strings.Contains(answer.Body.String(), "flow,connector,") {
				t.Errorf("%s: %d %s", line, answer.Code, answer.Body)
			}
			continue
		}
		operation := document.Paths.Find(Prefix + d.path).GetOperation(d.method)
		if err := operation.Responses.Status(200).Value.Content.Get("application/json").Schema.Value.VisitJSON(get[any](r, line, bodies[d.id])); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	if actions := get[ActionPage](r, "GET /actions?limit=2", ""); len(actions.Actions) != 2 || actions.Actions[0].By != "Jürgen" || actions.More == 0 {
		t.Errorf("on record: %+v", actions)
	}
}

func TestDocsListEveryEndpoint(t *testing.T) {
	page, err := os.ReadFile("../../../docs/api.md")
	for _, e := range endpoints() {
		if d := e.describe(); !strings.Contains(string(page), "`"+d.method+" "+d.path+"`") {
			t.Errorf("docs/api.md lacks %s %s (%v)", d.method, d.path, err)
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		line, body string
		status     int
		want       string
	}{
		{"GET /nothing", "", 404, "openapi.json"},
		{"GET /retry", "", 405, "takes POST"},
		{"GET /jobs/123", "", 404, "waybill jobs"},
		{"GET /jobs?staus=failed", "", 0, `unknown parameter "staus"`},
		{"GET /jobs?status=broken", "", 0, "unknown status"},
		{"GET /jobs?status=failed&status=queued", "", 0, "more than once"},
		{"GET /jobs?limit=-1", "", 0, "whole number"},
		{"GET /jobs?since=today", "", 0, "a time such as"},
		{"GET /jobs?before=2", "", 0, "value of more"},
		{"GET /jobs/1/files/secret", "", 0, "unknown kind"},
		{"GET /log?level=loud", "", 0, "unknown level"},
		{"GET /log?before=2", "", 0, "value of more"},
		{"POST /jobs?connector=f/in", "x", 0, "name is missing"},
		{"POST /jobs?connector=in&name=a", "x", 404, "did you mean"},
		{"POST /retry", "", 0, "say what to retry"},
		{"POST /retry?dry_run=true", `{"ids": ["1"]}`, 0, "takes no query"},
		{"POST /cancel", `{"filter": {"status": "failed", "conector": "out"}}`, 0, `unknown field "conector"`},
		{"POST /cancel", `{} {}`, 0, "more than one"},
		{"POST /cancel", `{"note": "` + strings.Repeat("x", maxBody) + `"}`, 413, "4 MiB"},
		{"POST /alerts/silence", `{"connector": "f/out", "for": "2"}`, 0, "needs a unit"},
	} {
		answer := r.do(c.line, strings.NewReader(c.body))
		var e Error
		if err := json.Unmarshal(answer.Body.Bytes(), &e); err != nil || answer.Code != cmp.Or(c.status, 400) || !strings.Contains(e.Error(), c.want) {
			t.Errorf("%s: %d %s, want %q", c.line, answer.Code, answer.Body, c.want)
		}
	}
}

func TestBrokenUploadMakesNoJob(t *testing.T) {
	r := newRig(t)
	answer := r.do("POST /jobs?connector=f/in&name=a", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if jobs := get[JobPage](r, "GET /jobs", "").Jobs; answer.Code != http.StatusBadRequest || len(jobs) > 0 {
		t.Errorf("%d %s, and the jobs are %v", answer.Code, answer.Body, jobs)
	}
}

func TestClientTrustsOnlyThePinnedCertificate(t *testing.T) {
	server := httptest.NewTLSServer(newRig(t).handler)
	defer server.Close()
	for pin, want := range map[string]bool{Pin(server.Certificate().Raw): true, Pin(nil): false} {
		c := Dial(service.Contact{URL: server.URL, Pin: pin, Token: token})
		if _, err := GetEngine.Call(t.Context(), c, None{}); (err == nil) != want {
			t.Errorf("with the pin %s: %v", pin, err)
		}
		_ = c.Close()
	}
}
