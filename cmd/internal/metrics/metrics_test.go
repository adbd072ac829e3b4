package metrics_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/waybill-flow/waybill/cmd/internal/metrics"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/connectors/as2/certs"
	"github.com/waybill-flow/waybill/flow"
)

const flows = `
flows:
  f:
    connectors:
      in: {type: folder.receive, path: ., include: "*.in", next: [good, bad, held]}
      good: {type: folder.send, path: good}
      bad: {type: unzip, next: good}
      held:
        type: as2.send
        url: http://127.0.0.1:1
        local: {id: US, certificate: us.crt, key: us.key}
        partner: {id: THEM, certificate: us.crt}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func scrape(t *testing.T, s *service.Service) map[string]float64 {
	w := httptest.NewRecorder()
	metrics.Handler(s).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if problems, err := promlint.New(strings.NewReader(w.Body.String())).Lint(); w.Code != http.StatusOK || err != nil || len(problems) > 0 {
		t.Fatalf("%d, %v, %v\n%s", w.Code, err, problems, w.Body)
	}
	values := map[string]float64{}
	for line := range strings.Lines(w.Body.String()) {
		if at := strings.LastIndex(line, " "); strings.HasPrefix(line, "waybill_") {
			values[line[len("waybill_"):at]] = must(strconv.ParseFloat(strings.TrimSpace(line[at:]), 64))
		}
	}
	return values
}

func TestFigures(t *testing.T) {
	dir, ctx, began := t.TempDir(), t.Context(), time.Now()
	file := filepath.Join(dir, "flows.yaml")
	err := certs.Save(must(certs.New("US", 2048, 400*flow.Day)), filepath.Join(dir, "us"))
	if err := errors.Join(err, os.WriteFile(file, []byte(flows), 0o600)); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := service.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	s := must(service.Open(ctx, cfg, service.Options{}))
	if err := errors.Join(s.Engine.Pause(ctx, "f/held", "test"), s.Engine.Start(ctx)); err != nil {
		t.Fatal(err)
	}
	for i := range 2 {
		must(s.Engine.Submit(ctx, "f/in", flow.File{Name: fmt.Sprint(i), Body: strings.NewReader("12345")}, "test"))
	}
	submitted := time.Now()
	must(s.Engine.Settle(ctx))

	expect := func(got, want map[string]float64) {
		t.Helper()
		for name, value := range want {
			if v, found := got[name]; !found || v != value {
				t.Errorf("%s is %v (found: %v), want %v", name, v, found, value)
			}
		}
	}
	stored := map[string]float64{
		`attempts_total{connector="good",flow="f",outcome="succeeded"}`: 2,
		`attempts_total{connector="good",flow="f",outcome="failed"}`:    0,
		`attempts_total{connector="bad",flow="f",outcome="failed"}`:     2,
		`received_total{connector="in",flow="f"}`:                       2,
		`bytes_total{connector="good",flow="f"}`:                        10,
		`throws_total{connector="bad",flow="f"}`:                        2,
		`failed_steps{connector="bad",flow="f"}`:                        2,
		`queue_depth{connector="held",flow="f",state="queued"}`:         2,
		`connector_paused{connector="held",flow="f"}`:                   1,
		`oldest_step_age_seconds{connector="bad",flow="f"}`:             0,
	}
	atLeast, got := time.Since(submitted).Seconds(), scrape(t, s)
	expect(got, stored)
	expect(got, map[string]float64{
		`latency_seconds_bucket{connector="good",flow="f",le="3600"}`: 2,
		`latency_seconds_count{connector="bad",flow="f"}`:             0,
		`attempt_duration_seconds_count{connector="bad",flow="f"}`:    2,
		`incidents_open`: 1,
	})
	if age := got[`oldest_step_age_seconds{connector="held",flow="f"}`]; age < atLeast || age > time.Since(began).Seconds() {
		t.Errorf("the oldest step is %vs old", age)
	}
	ends := got[`certificate_expiry_timestamp_seconds{connector="held",flow="f",key="partner.certificate",subject="CN=US"}`]
	if left := time.Until(time.Unix(int64(ends), 0)); left < 398*flow.Day || left > 401*flow.Day {
		t.Errorf("the certificate ends in %v: %v", left, got)
	}

	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s = must(service.Open(ctx, cfg, service.Options{}))
	defer s.Close()
	expect(scrape(t, s), stored)
}
