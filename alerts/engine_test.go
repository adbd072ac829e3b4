package alerts

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

// startEngine runs the real engine with more keys on inbox and acme. The rig is only for its mail.
func startEngine(t *testing.T, inboxKeys, acmeKeys string) (*enginetest.Rig, *rig) {
	t.Parallel()
	e, mail := enginetest.New(t, notify.Connector), &rig{T: t, server: smtptest.New(t, smtptest.Options{})}
	e.NewSink = func(cfg *config.Config, st *store.Store) engine.Sink { return New(cfg, st, Options{Now: e.Now}) }
	e.Start(fmt.Sprintf(`
timezone: UTC
smtp: {host: 127.0.0.1, port: %d, tls: none, from: waybill@example.com}
alerts: {to: admin@example.com}
flows:
  invoices:
    connectors:
      inbox: {type: test.receive, next: acme, %s}
      acme: {type: test.send, %s}
      tell: {type: notify, to: ops@example.com}
`, mail.server.Port(), inboxKeys, acmeKeys))
	return e, mail
}

func TestEngineBurst(t *testing.T) {
	e, mail := startEngine(t, "", "on_error: tell")
	e.Partner(acme).Fails(flow.Rejected)
	for n := range 1000 {
		e.Put(inbox, fmt.Sprintf("inv-%d.xml", n), "x")
		if n%100 == 99 {
			e.Advance(4 * time.Second)
		}
	}
	e.Advance(10 * time.Minute)
	e.Partner(acme).OnSend(nil)
	_, err := e.Retry(t.Context(), engine.Request{Filter: store.Filter{Connector: string(acme), States: []record.StepState{record.Failed}}})
	mail.must(err)
	e.Advance(3 * flow.Day)

	subjects, counted := map[string][]string{}, map[string]int{}
	for _, m := range mail.server.Mails() {
		subjects[m.To[0]] = append(subjects[m.To[0]], m.Subject)
		if match := regexp.MustCompile(`^\[FAILED\] \S+ (\d+) `).FindStringSubmatch(m.Subject); match != nil {
			n, _ := strconv.Atoi(match[1])
			counted[m.To[0]] += n
		} else if strings.HasPrefix(m.Subject, "[FAILED]") {
			counted[m.To[0]]++
		}
	}
	if admin := subjects["admin@example.com"]; len(admin) != 3 || counted["admin@example.com"] != 1000 || admin[2] != "[RESOLVED] invoices/acme: 1,000 failed files delivered" {
		t.Errorf("the admin got %q", admin)
	}
	if ops := subjects["ops@example.com"]; len(ops) < 11 || len(ops) > 13 || counted["ops@example.com"] != 1000 {
		t.Errorf("ops got %q", ops)
	}
}

func TestEngineBlipSendsNothing(t *testing.T) {
	e, mail := startEngine(t, "", "on_error: tell")
	e.Partner(acme).Fails(flow.Unreachable)
	e.Deliver(inbox, "a.xml", "x")
	e.Advance(2 * time.Minute)
	e.Partner(acme).OnSend(nil)
	e.Advance(flow.Day)
	mail.take()
}

func TestEngineCrashWithMailDown(t *testing.T) {
	e, mail := startEngine(t, "", "retry: {max_attempts: 2}")
	mail.mailDown()
	e.Partner(acme).Fails(flow.Denied)
	job := e.Deliver(inbox, "a.xml", "x")
	e.Advance(10 * time.Minute)
	e.Crash()
	mail.server.Script(nil)
	e.Start("")
	mail.wantText(mail.take("[FAILED] invoices/acme: 1 file not delivered")[0].Text,
		"a.xml", "the partner says no (denied, 2 attempts)", "waybill retry "+e.Job(job).Steps[0].ID, "/jobs/"+job)
	_, err := e.Cancel(t.Context(), engine.Request{IDs: []string{job}})
	mail.must(err)
	e.Advance(flow.Day)
	mail.take("[RESOLVED] invoices/acme: 1 failed file canceled")
}

func TestEngineSlowStepThatThenFails(t *testing.T) {
	e, mail := startEngine(t, "", "retry: {interval: 1h, max_attempts: 3}, warn_after: 30m")
	e.Partner(acme).Fails(flow.Temporary)
	job := e.Deliver(inbox, "a.xml", "x")
	e.Advance(time.Hour)
	mail.wantText(mail.take("[WARNING] invoices/acme: files are taking too long")[0].Text, "a.xml", "the partner says no", "/jobs/"+job)
	e.Advance(2 * time.Hour)
	mails := mail.takeInAnyOrder("[FAILED] invoices/acme: 1 file not delivered", "[RESOLVED] invoices/acme: alert closed: files are taking too long")
	mail.wantText(mails[1].Text, "but 1 file has failed")
}

func TestEngineSourceThatCannotPoll(t *testing.T) {
	e, mail := startEngine(t, "poll: 1m, on_error: tell", "")
	e.Partner(inbox).OnPoll(func(context.Context, flow.Intake) error { return flow.Fail(flow.Unreachable, "connection refused") })
	e.Advance(time.Hour)
	mail.take("[FAILED] invoices/inbox: cannot take files", "[FAILED] invoices/inbox: cannot look for files")
	e.Partner(inbox).OnPoll(nil)
	e.Advance(time.Hour)
	const resolved = "[RESOLVED] invoices/inbox: looking for files again"
	if to := mail.take(resolved, resolved)[1].To; to[0] != "ops@example.com" {
		t.Errorf("the red path's mail went to %v", to)
	}
}

func TestEngineJobThatFinishedWithErrors(t *testing.T) {
	e, mail := startEngine(t, "on_job_failed: tell", "alerts: false")
	e.Partner(acme).Fails(flow.Rejected)
	e.Deliver(inbox, "a.xml", "x")
	e.Advance(time.Hour)
	mail.wantText(mail.take("[FAILED] invoices: a.xml finished with errors (1 failed)")[0].Text, "Report  a.xml finished with errors", "a.xml at invoices/acme: the partner says no")
}

func TestEngineExpectAtATarget(t *testing.T) {
	e, mail := startEngine(t, "", `expect: {by: "10:00"}`)
	e.Advance(2 * time.Hour)
	mail.take("[FAILED] invoices/acme: expected files have not come")
	e.Deliver(inbox, "a.xml", "x")
	e.Advance(2 * time.Minute)
	mail.take("[RESOLVED] invoices/acme: expected files have come")
}

func TestEngineReloads(t *testing.T) {
	e, mail := startEngine(t, "", "enabled: false")
	e.Deliver(inbox, "a.xml", "x")
	e.ReloadFailed(errors.New(`flows.yaml:3:1: unknown key "alrets"`))
	e.Advance(time.Minute)
	mail.wantText(mail.take("[WARNING] Waybill: the flow file did not load")[0].Text, "alrets")

	cfg := *e.Config()
	cfg.Nodes, cfg.Digest = cfg.Nodes[2:], "smaller"
	_, err := e.Reload(t.Context(), &cfg)
	mail.must(err)
	e.Advance(time.Minute)
	mail.take("[RESOLVED] Waybill: the flow file has loaded", "[WARNING] invoices/acme: files wait at a connector that is gone")
}

func TestEngineRunOnceSendsItsMail(t *testing.T) {
	e, mail := startEngine(t, "", "")
	e.Partner(acme).Fails(flow.Rejected)
	e.Close()
	e.Open("")
	e.Put(inbox, "a.xml", "x")
	_, err := e.RunOnce(t.Context())
	mail.must(err)
	mail.take("[FAILED] invoices/acme: 1 file not delivered")
}

func TestEngineJobReportIsResolvedCauseByCause(t *testing.T) {
	e, mail := startEngine(t, "poll: 1m, on_job_failed: tell", "alerts: false")
	e.Partner(acme).OnSend(func(_ context.Context, s enginetest.Send) error {
		return flow.Fail(flow.Rejected, "%s", map[string]string{"a.xml": "no such account", "b.xml": "over the limit"}[s.Name])
	})
	e.Partner(inbox).OnPoll(func(ctx context.Context, in flow.Intake) error {
		files := []flow.File{{Name: "a.xml", Body: strings.NewReader("a")}, {Name: "b.xml", Body: strings.NewReader("b")}}
		_, err := in.Accept(ctx, flow.Arrival{Files: files, Key: "once"})
		return err
	})
	e.Advance(time.Hour)
	mail.take("[FAILED] invoices: a.xml finished with errors (2 failed)")
	e.Partner(acme).OnSend(nil)
	steps := e.Job(e.Jobs(store.Filter{})[0].ID).Steps
	for i, ending := range []string{" (others still failed)", ""} {
		_, err := e.Retry(t.Context(), engine.Request{IDs: []string{steps[i].ID}})
		mail.must(err)
		e.Advance(time.Hour)
		mail.take("[RESOLVED] invoices/acme: 1 failed file delivered" + ending)
	}
}
