package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

const incidentFlows = `
smtp: {host: 127.0.0.1, port: SMTP, tls: none, from: waybill@example.com}
alerts: {to: [admin@example.com, gone@example.com], group_wait: 50ms, group_interval: 100ms}
defaults: {retry: {max_attempts: 1}}
flows:
  f:
    connectors:
      mixed: {type: http.send, url: ECHO}
      rows: {type: split, format: lines, next: shop}
      shop: {type: http.send, url: ECHO, on_error: tell}
      table: {type: split, format: csv, next: shop}
      red: {type: http.send, url: ECHO, on_error: tell}
      tell: {type: notify, to: ops@example.com}
      bank: {type: http.send, url: ECHO, next: copy}
      copy: {type: http.send, url: ECHO, deadline: 1s, on_error: tell}
      brief: {type: http.send, url: ECHO}
      moved: {type: http.send, url: "http://127.0.0.1:CLOSED/old"}
`

// An incidentSite has a mail server that refuses one recipient, and a partner that answers what each file
// asks for, as "403 not allowed" does, unless it is told otherwise.
type incidentSite struct {
	*consoleSite
	server *smtptest.Server
	status atomic.Int32
}

func newIncidentSite(t *testing.T, flows string) *incidentSite {
	s := &incidentSite{server: smtptest.New(t, smtptest.Options{})}
	s.server.Script(func(stage smtptest.Stage, address string) error {
		if stage == smtptest.To && address == "gone@example.com" {
			return smtptest.Reply(550, "no such user")
		}
		return nil
	})
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status := http.StatusOK
		_, _ = fmt.Sscan(string(body), &status)
		if forced := s.status.Load(); forced != 0 {
			status = int(forced)
		}
		_, words, _ := strings.Cut(string(body), " ")
		http.Error(w, words, status)
	}))
	t.Cleanup(echo.Close)
	s.consoleSite = stoppedConsole(t, strings.NewReplacer("ECHO", echo.URL, "SMTP", fmt.Sprint(s.server.Port())).Replace(flows))
	s.write("flows.yaml", strings.ReplaceAll(s.read("flows.yaml"), "CLOSED", fmt.Sprint(s.freePort())))
	return s
}

// letter waits for a text that has all the parts, in a mail to the recipient or in its digest.
func (s *incidentSite) letter(to string, parts ...string) (text string) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s is told %q", to, parts), func() bool {
		return slices.ContainsFunc(s.letters(to), func(l string) bool {
			text = l
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(l, part) })
		})
	})
	s.Log(text)
	return text
}

func (s *incidentSite) letters(to string) (all []string) {
	for _, m := range s.server.Mails() {
		switch {
		case !slices.Contains(m.To, to+"@example.com"):
		case len(m.Attachments) > 0:
			all = append(all, strings.Split(string(m.Attachments[0].Data), "=== ")...)
		default:
			all = append(all, m.Subject+"\n"+m.Text)
		}
	}
	return all
}

func (s *incidentSite) lacks(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			s.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// wantIncidents waits until a connector's open incidents have these summaries, in the order of the alphabet.
func (s *incidentSite) wantIncidents(at flow.Address, summaries ...string) (open []alerts.Incident) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s has the incidents %q", at, summaries), func() bool {
		open = slices.DeleteFunc(viaAPI(s.consoleSite, api.ListIncidents, api.IncidentsQuery{}).Incidents, func(i alerts.Incident) bool { return i.Connector != at })
		slices.SortFunc(open, func(a, b alerts.Incident) int { return strings.Compare(a.Summary, b.Summary) })
		return slices.EqualFunc(open, summaries, func(i alerts.Incident, summary string) bool { return i.Summary == summary })
	})
	return open
}

func (s *incidentSite) retry(filter store.Filter) {
	viaAPI(s.consoleSite, api.Retry, engine.Request{Filter: filter})
}

func TestIncidents(t *testing.T) {
	s := newIncidentSite(t, incidentFlows)
	s.set("url: http://console.example")
	s.start()
	b := newBrowser(t, s.consoleSite)
	b.logIn()
	for _, line := range []func(*browser){
		s.testStatusesStayApart, s.testEachRowHasItsCause, s.testMalformedRow, s.testRedPathHearsTheEnd,
		s.testFailureAfterDelivery, s.testSilence, s.testDownIsNotForEver, s.testAlertsPage,
	} {
		s.status.Store(0)
		line(b)
	}
}

func (s *incidentSite) testStatusesStayApart(b *browser) {
	for n := range 40 {
		status := []int{403, 404}[n/25]
		s.submit("f/mixed", fmt.Sprintf("inv-%d.xml", n), fmt.Sprintf("%d no entry for inv-%d.xml, request %d", status, n, 7000+n))
	}
	open := s.wantIncidents("f/mixed", "15 files not delivered", "25 files not delivered")
	missing, forbidden := open[0], open[1]
	b.open("/")
	b.sees("#incident-"+missing.ID, "404")
	b.sees("#incident-"+forbidden.ID, "inv-4.xml, request 7004")

	// The mail's link and command take this incident's files, and no others of their class.
	text := s.letter("admin", "f/mixed", "404", "--incident "+missing.ID)
	command := strings.Fields(regexp.MustCompile(`waybill (retry .*) -c`).FindStringSubmatch(text)[1])
	if answer := ask[engine.Answer](s.site, append(command, "--dry-run")...); answer.Changed != 15 {
		s.Errorf("%q takes %d steps", command, answer.Changed)
	}
	b.open(regexp.MustCompile(`/jobs\?\S+`).FindString(text))
	b.click("#cancel-all")
	b.sees("h1", "Cancel 15 steps")

	s.pause("f/mixed")
	s.retry(missing.Selection)
	b.open("/")
	b.sees("#incident-"+missing.ID, "15 failed files being tried again")
	b.until(fmt.Sprintf("!document.querySelector('#incident-%s .button')", missing.ID))
	s.status.Store(http.StatusServiceUnavailable)
	s.resume("f/mixed")
	s.letter("admin", "f/mixed", "503", "after a retry", "answered 404")
	s.wantIncidents("f/mixed", "15 files not delivered", "25 files not delivered")
	b.open("/")
	b.until(fmt.Sprintf("document.querySelector('#incidents') && !document.querySelector('#incident-%s')", missing.ID))

	s.status.Store(0)
	s.eventually("the partner is said to be back", func() bool {
		s.await(s.submit("f/mixed", "fine.xml", "200"), record.StatusSucceeded)
		return strings.Contains(strings.Join(s.letters("admin"), ""), "f/mixed: working again, but 15 files not delivered")
	})
	s.letter("admin", "working again", "503", "To send them now")
	s.lacks(strings.Join(s.letters("admin"), ""), "[RESOLVED]")

	// What is mended leaves the incident's names and causes.
	for _, name := range []string{"inv-??.xml", "inv-0*", "inv-1*", "inv-2*"} {
		s.run("cancel", "--incident", forbidden.ID, "--name", name, "--yes")
	}
	left := s.wantIncidents("f/mixed", "15 files not delivered", "7 files not delivered")[1]
	if causes := left.AllCauses(); len(left.Names) != 7 || left.Names[0] != "inv-3.xml" || strings.Count(causes, "request 700") != 7 {
		s.Errorf("%q are left, for %s", left.Names, causes)
	}
}

func (s *incidentSite) testEachRowHasItsCause(b *browser) {
	reasons := []string{"the price is missing", "the account is closed", "no such country", "the date is past", "too heavy"}
	job := s.await(s.submit("f/rows", "prices.txt", "422 "+strings.Join(reasons, "\n422 ")+"\n200 fine\n"), record.StatusFailed)
	s.wantIncidents("f/shop", slices.Repeat([]string{"1 item not delivered"}, 5)...)
	for n, reason := range reasons {
		for _, to := range []string{"admin", "ops"} {
			text := s.letter(to, reason, fmt.Sprintf("prices.txt (item %d)", n+1), "corrected file")
			s.lacks(text, "retry", "cancel", "1 file")
		}
	}
	for page, part := range map[string]string{"/": "#incidents", "/jobs/" + job: "#issues"} {
		b.open(page)
		for _, reason := range reasons {
			b.sees(part, reason)
		}
		b.sees(part, "without any items that were delivered")
	}
}

func (s *incidentSite) testMalformedRow(b *browser) {
	s.submit("f/table", "stock.csv", "sku,count\na,1\nb,2,3\n")
	s.lacks(s.letter("admin", "f/table: 1 item not processed", "stock.csv (item", "corrected file"), "retry")
	card := "#incident-" + s.wantIncidents("f/table", "1 item not processed")[0].ID
	b.open("/")
	b.sees(card, "Items")
	b.sees(card, "stock.csv")
	b.click(card + " .button")
	b.sees("h1", "Cancel 1 step")
}

func (s *incidentSite) testRedPathHearsTheEnd(*browser) {
	job := s.submit("f/red", "order.xml", "403 closed for the night")
	s.letter("admin", "[FAILED] f/red")
	s.letter("ops", "[FAILED] f/red")
	s.eventually("the mail is on record", func() bool { return s.whole(job).Counts.Succeeded == 1 })
	s.status.Store(http.StatusOK)
	s.retry(store.Filter{Job: job})
	s.letter("admin", "[RESOLVED] f/red")
	s.lacks(s.letter("ops", "[RESOLVED] f/red: 1 failed file delivered", "order.xml"), "http", "closed for the night")
}

func (s *incidentSite) testFailureAfterDelivery(*browser) {
	s.pause("f/copy")
	job := s.submit("f/bank", "pay.xml", "200")
	for _, to := range []string{"admin", "ops"} {
		text := s.letter(to, "f/copy", "failed after delivery to f/bank", "pay.xml was delivered to f/bank", "only this step")
		s.lacks(text, "not delivered", "send it late", "late delivery")
	}
	s.eventually("the mail is on record", func() bool { return s.whole(job).Counts.Unfinished() == 0 })
	s.run("cancel", job)
	for _, to := range []string{"admin", "ops"} {
		s.lacks(s.letter(to, "[RESOLVED] f/copy", "canceled after delivery to f/bank", "Send nothing in again"), "will not be sent")
	}
}

func (s *incidentSite) testSilence(b *browser) {
	s.run("alerts", "silence", "f/brief", "1h")
	for _, page := range []string{"/", "/flows"} {
		b.open(page)
		b.sees("#silences", "f/brief are silenced until")
		b.sees("#silences", "red paths still mail")
		b.show("incidents" + strings.ReplaceAll(page, "/", "-"))
	}
	job := s.await(s.submit("f/brief", "short.xml", "403"), record.StatusFailed)
	s.status.Store(http.StatusOK)
	s.retry(store.Filter{Job: job})
	s.await(job, record.StatusSucceeded)
	s.wantIncidents("f/brief")
	s.run("alerts", "silence", "f/brief", "0s")
	s.lacks(s.letter("admin", "[WARNING] f/brief: 1 file failed (over already)", "short.xml"), "RESOLVED")
}

func (s *incidentSite) testDownIsNotForEver(b *browser) {
	isDown := func(at flow.Address) bool {
		return slices.ContainsFunc(s.site.status().Connectors, func(c engine.ConnectorStatus) bool { return c.Connector == at && c.Down })
	}
	for range 3 {
		s.await(s.submit("f/moved", "a.xml", "200"), record.StatusFailed)
	}
	b.open("/")
	b.sees(`[id="connector-f/moved"]`, "not tried since")
	b.open("/flows")
	b.sees(`[id="connector-f/moved"]`, "not tried since")
	b.open("/flows/f/moved")
	b.sees("#outage", "not tried since")
	s.contains(s.run("status"), "not tried since")
	s.edit(`http://127.0.0.1:\d+/old`, s.acme.URL+"/sound")
	s.reload()
	if isDown("f/moved") {
		s.Error("it is down at an address that it no longer has")
	}
}

func (s *incidentSite) testAlertsPage(b *browser) {
	s.exits(1, "alerts", "test")
	s.stop()
	s.exits(1, "alerts", "test")
	s.start()
	b.open("/alerts")
	const rows = `[...document.querySelectorAll('#alerts details')].map(row => row.textContent)`
	b.until(rows + `.filter(text => /only a test[^]*Partly refused[^]*Refused for gone@/.test(text)).length === 2`)
	b.until(rows + `.some(text => /FAILED. f.moved[^]*Partly refused/.test(text))`)
}

func TestAnIncidentFollowsItsStepsOnPostgreSQL(t *testing.T) {
	s := newIncidentSite(t, incidentFlows+"store: ${STORE}\npayloads: shared\n")
	s.env = append(s.env, "STORE="+pgtest.New(t).URL)
	s.start()
	defer s.stop()
	for name, body := range map[string]string{"a.xml": "403", "b.xml": "404", "c.xml": "404"} {
		s.submit("f/mixed", name, body)
	}
	missing := s.wantIncidents("f/mixed", "1 file not delivered", "2 files not delivered")[1]
	s.pause("f/mixed")
	s.run("retry", "--incident", missing.ID, "--name", "b.xml", "--yes")
	s.wantIncidents("f/mixed", "1 file not delivered", "1 file not delivered, and 1 file being tried again")
	s.status.Store(http.StatusForbidden)
	s.resume("f/mixed")
	s.eventually("b.xml has moved", func() bool {
		left := s.wantIncidents("f/mixed", "1 file not delivered", "2 files not delivered")[0]
		return left.ID == missing.ID && fmt.Sprint(left.Names) == "[c.xml]"
	})
}

func TestExpectSaysThatItsSourceIsDown(t *testing.T) {
	s := newIncidentSite(t, incidentFlows+"      in: {type: folder.receive, path: ./in, poll: 50ms, next: brief}\n")
	s.start()
	s.must(os.RemoveAll(s.path("in")))
	s.letter("admin", "f/in: cannot look for files")
	s.edit("poll: 50ms", "poll: 50ms, expect: {every: 1s}")
	s.reload()
	s.lacks(s.letter("admin", "expected files have not come", "f/in is down"), "Ask the sender")

	// The incident follows the source.
	says := func(words string) {
		s.eventually("the incident says "+words, func() bool {
			return slices.ContainsFunc(viaAPI(s.consoleSite, api.ListIncidents, api.IncidentsQuery{}).Incidents, func(i alerts.Incident) bool {
				return i.Kind == "expect" && strings.Contains(i.Cause+i.Hint, words)
			})
		})
	}
	s.must(os.Mkdir(s.path("in"), 0o700))
	viaAPI(s.consoleSite, api.Poll, api.ConnectorRequest{Connector: "f/in"})
	says("Ask the sender")
	s.pause("f/in")
	says("f/in is paused")
}

func TestOneCertificateIsOneIncident(t *testing.T) {
	s := newIncidentSite(t, incidentFlows)
	for name, days := range map[string]string{"old": "10d", "new": "400d", "partner": "400d"} {
		s.run("cert", "new", "--name", name, "--out", name, "--valid-for", days)
	}
	const old = "certificate: old.crt, key: old.key"
	flows := s.read("flows.yaml")
	for n := range 30 {
		flows += fmt.Sprintf("      p%d: {type: as2.send, url: %q, local: {id: US, %s}, partner: {id: P%[1]d, certificate: partner.crt}}\n", n, s.acme.URL, old)
	}
	flows = strings.Replace(flows, "alerts: {", "alerts: {routes: [{connector: f/p29, to: team@example.com}], ", 1)
	s.write("flows.yaml", flows)
	s.start()
	s.letter("team", "a certificate ends on 20")
	subject := s.letter("admin", "a certificate ends on 20", "f/p0", "and 20 more")
	if open := viaAPI(s.consoleSite, api.ListIncidents, api.IncidentsQuery{}).Incidents; len(open) != 1 || !strings.Contains(subject, open[0].Summary) {
		t.Errorf("the incidents are %+v", open)
	}
	tomorrow := time.Now().AddDate(0, 0, 1).Format(time.DateOnly)
	s.write("flows.yaml", strings.ReplaceAll(flows, old, "certificate: [old.crt, new.crt], key: [old.key, new.key], switch_at: "+tomorrow))
	s.reload()
	s.letter("admin", "[RESOLVED] Waybill: the certificate is renewed")
	if mails := s.letters("admin"); len(mails) != 2 {
		t.Errorf("the mails are %q", mails)
	}
}
