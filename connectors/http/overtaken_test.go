package http

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestAnOvertakenPutReplacesNoLaterFileUnasked(t *testing.T) {
	for _, c := range []struct {
		method, path, laterName string
		isHeld                  bool
	}{
		{"PUT", "/{{.Name}}", "prices.csv", true},
		{"PUT", "/{{.Stem}}", "prices.txt", true},
		{"PUT", "/{{.Name}}", "stock.csv", false},
		{"PUT", "/in", "prices.csv", true},
		{"PUT", "/in", "stock.csv", false},
		{"POST", "/{{.Name}}", "prices.csv", false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			var calls atomic.Int32
			p := startPartner(t, func(w http.ResponseWriter, _ *http.Request) {
				if calls.Add(1) == 1 {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
			r := enginetest.Start(t, fmt.Sprintf(`flows:
  f:
    connectors:
      out: {type: http.send, method: %s, url: '%s%s', retry: {interval: 1m}, fallback: other}
      other: {type: test.send}`, c.method, p.URL, c.path), Send)
			old := r.Deliver("f/out", "prices.csv", "old")
			r.Deliver("f/out", c.laterName, "new")
			r.Advance(time.Hour)

			if c.isHeld {
				step := r.Job(old).Steps[0]
				if step.State != record.Failed || !strings.Contains(step.Failure.Cause, "a later file") || calls.Load() != 2 {
					t.Fatalf("after %d requests the old file is %s: %v", calls.Load(), step.State, step.Failure)
				}
				_, err := r.Replay(t.Context(), engine.Request{IDs: []string{step.ID}, By: "ann"})
				must(t, err)
				r.Advance(0)
			}
			if last := string(p.last(t).body); last != "old" || calls.Load() != 3 || len(r.Partner("f/other").Sends()) > 0 {
				t.Errorf("the last of %d requests is %q, and the fallback has %v", calls.Load(), last, r.Partner("f/other").Sends())
			}
		})
	}
}
