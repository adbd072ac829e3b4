package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/units"
	"github.com/waybill-flow/waybill/flow/store"
)

// An IncidentsQuery says how far back resolved incidents are listed.
type IncidentsQuery struct {
	Resolved string `json:"resolved,omitempty" doc:"Also list those resolved within this duration, such as 24h: the latest thousand at most."`
}

// Incidents is a list of them.
type Incidents struct {
	Incidents []alerts.Incident `json:"incidents"`
}

func listIncidents(ctx context.Context, s *service.Service, q IncidentsQuery) (Incidents, error) {
	recent, err := units.ParseDuration(cmp.Or(q.Resolved, "0s"))
	if err != nil {
		return Incidents{}, badRequest("resolved: %v", err)
	}
	incidents, err := s.Alerts.Incidents(ctx, recent)
	return Incidents{append([]alerts.Incident{}, incidents...)}, err
}

// An AlertPage is a page of the outbox.
type AlertPage struct {
	Alerts []alerts.Envelope `json:"alerts"`
	More   int64             `json:"more,omitempty" doc:"Pass it as before for the next page. The last page has none."`
}

func listAlerts(ctx context.Context, s *service.Service, q SeqQuery) (page AlertPage, err error) {
	sent, err := s.Alerts.Sent(ctx, q.Before, q.limit()+1)
	page.Alerts, page.More = cut(sent, q.Paging, func(e alerts.Envelope) int64 { return e.Seq })
	return page, err
}

// AlertTest says what became of a sample at each sink.
type AlertTest struct {
	Results []alerts.Result `json:"results"`
}

func testAlerts(ctx context.Context, s *service.Service, _ None) (AlertTest, error) {
	if s.Unloaded != nil {
		return AlertTest{}, s.Unloaded
	}
	return AlertTest{append([]alerts.Result{}, s.Alerts.Test(ctx)...)}, nil
}

// A SilenceRequest quiets a connector.
type SilenceRequest struct {
	ConnectorRequest
	For string `json:"for" doc:"A duration such as 2h. 0s ends the silence."`
}

// sameSilence is how close the ends of one person's silences are when a request has come twice.
const sameSilence = 2 * time.Second

func silence(ctx context.Context, s *service.Service, r SilenceRequest) (alerts.Silence, error) {
	d, err := units.ParseDuration(r.For)
	if err != nil {
		return alerts.Silence{}, badRequest("%q: %v", r.For, err)
	}
	inForce, err := s.Alerts.Silences(ctx)
	if err != nil {
		return alerts.Silence{}, err
	}
	var old alerts.Silence
	if at := slices.IndexFunc(inForce, func(s alerts.Silence) bool { return s.Connector == r.Connector }); at >= 0 {
		old = inForce[at]
	}
	silence, err := s.Alerts.Silence(ctx, r.Connector, d, operator(ctx))
	if err != nil {
		return silence, err
	}
	deed := store.Action{By: operator(ctx), Verb: "silence", Object: string(r.Connector), Detail: flow.FormatDuration(d)}
	switch {
	case d == 0 && old.Until.IsZero(), d > 0 && old.By == silence.By && silence.Until.Sub(old.Until).Abs() < sameSilence:
		return silence, nil // nothing has changed, so nothing goes on record
	case d == 0:
		deed.Verb, deed.Detail = "unsilence", "it had "+flow.FormatDuration(old.Until.Sub(silence.Until).Round(time.Second))+" left"
	}
	return silence, s.Engine.Record(ctx, deed)
}
