package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestConfirmInTheConsoleAndTheAPI(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }))
	defer gateway.Close()
	archive := t.TempDir()
	s := newConsole(t, smallFlows+
		"      vague: {type: http.send, url: \""+gateway.URL+"\", retry: {max_attempts: 1}, next: kept}\n"+
		"      asking: {type: http.send, url: \""+gateway.URL+"\", retry: {max_attempts: 1}, output: response, next: kept}\n"+
		"      kept: {type: folder.send, path: '"+archive+"'}\n")
	c := s.as("olga")
	c.get("/jobs/" + s.failedJob("plain.xml")).lacks("/confirm")

	job := s.await(s.submit("invoices/vague", "a.xml", "x"), record.StatusFailed)
	s.as("vic").get("/jobs/" + job).lacks("/confirm")
	question := c.get(c.get("/jobs/"+job).link("/confirm?")).says("Confirm 1 step?", "Nothing is sent")
	c.confirm(question, "note", "Bo has it").says("1 step confirmed")
	s.await(job, record.StatusSucceeded)
	c.get("/jobs/" + job).says("confirmed by olga (console): Bo has it")
	c.get("/activity").says("olga (console) Confirmed a.xml")
	if _, err := os.Stat(filepath.Join(archive, "a.xml")); err != nil {
		t.Errorf("the blue path did not go on: %v", err)
	}

	job = s.await(s.submit("invoices/asking", "b.xml", "x"), record.StatusFailed)
	s.contains(viaAPI(s, api.Confirm, engine.Request{IDs: []string{job}}).Results[0].Refusal, "needs the partner's answer")
}

func TestRetryingWhatThePartnerMayHaveAsks(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }))
	defer gateway.Close()
	s := newConsole(t, smallFlows+"      vague: {type: http.send, url: \""+gateway.URL+"\", retry: {max_attempts: 1}}\n")
	job := s.await(s.submit("invoices/vague", "a.xml", "x"), record.StatusFailed)
	s.as("olga").post("/retry", "id", job).says("Retry 1 step?", "may have been delivered")
	if attempts := s.whole(job).Steps[0].Attempts; len(attempts) != 1 {
		t.Errorf("%d attempts were made", len(attempts))
	}
}
