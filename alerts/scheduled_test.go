package alerts

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

func (r *rig) delivered(at flow.Address, name string) {
	payload, err := r.store.Stage(strings.NewReader(name))
	r.must(err)
	job, err := r.store.Accept(r.Context(), store.Arrival{
		Origin: store.Origin{Source: inbox}, Files: []store.File{{Name: name, Payload: payload}}, To: []flow.Address{at}, Via: record.ViaNext,
	})
	r.must(err)
	for step, err := range r.store.Steps(r.Context(), store.Filter{Job: job.Job}) {
		r.must(err)
		r.must(r.store.Change(r.Context(), []string{step.ID}, func(_ rules.Machine, s *record.Step) rules.Changes {
			s.State = record.Succeeded
			return rules.Changes{}
		}))
	}
}

func TestEachPeriodIsReportedOnce(t *testing.T) {
	monthly := config.Report{To: []string{"auditor@example.com"}, Connector: "acme"}
	if err := monthly.Schedule.UnmarshalText([]byte("@monthly")); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(cfg *config.Config) { cfg.Reports = []config.Report{monthly} })
	r.delivered(acme, "@march.xml")
	r.delivered(bank, "other.xml")
	r.pass(30 * flow.Day)
	r.restart()
	r.take()

	// It waits out a mail server that is down, and a restart.
	r.mailDown()
	r.pass(time.Date(2027, 4, 1, 0, 0, 0, 0, time.UTC).Sub(r.time()))
	r.delivered(acme, "april.xml")
	r.server.Script(nil)
	r.restart()
	march := r.take("Delivery report for acme: March 2027")[0]
	r.wantText(march.Text, "1 message delivered", "invoices/acme", "http://console.example/report?connector=acme")
	list := string(march.Attachments[0].Data)
	if !slices.Equal(march.To, monthly.To) || strings.Count(list, "\n") != 2 || !strings.Contains(list, ",'@march.xml,") {
		t.Errorf("%v got:\n%s", march.To, list)
	}
	r.restart()
	r.take()

	// One mail covers all the times that were missed.
	r.clock.Add(int64(70 * flow.Day))
	r.restart()
	missed := r.take("Delivery report for acme: 2027-04-01 00:00:00 UTC to 2027-05-31 23:59:59 UTC")[0]
	r.wantText(string(missed.Attachments[0].Data), "april.xml")
}
