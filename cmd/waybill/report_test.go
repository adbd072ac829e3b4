package main

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/report"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

func (s *site) submitFile(at, name, content string) {
	s.write(name, content)
	s.run("submit", at, "./"+name)
}

func (s *site) reportRows(args ...string) map[string]report.Row {
	rows := map[string]report.Row{}
	for _, row := range ask[[]report.Row](s, append([]string{"report"}, args...)...) {
		rows[row.Connector] = row
	}
	return rows
}

// lists demands the names that jobs or deliveries print, in order.
func (s *site) lists(want string, args ...string) {
	s.Helper()
	var names []string
	for _, row := range ask[[]struct{ Name string }](s, args...) {
		names = append(names, row.Name)
	}
	if got := strings.Join(names, " "); got != want {
		s.Errorf("waybill %v lists %q, want %q", args, got, want)
	}
}

func TestWhatAPartnerGot(t *testing.T) {
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			s, top := newSite(t), "timezone: Asia/Kathmandu"
			if database == "postgres" {
				s.env, top = []string{"STORE=" + pgtest.New(t).URL}, top+"\nstore: ${STORE}\npayloads: shared"
			}
			picky := s.partner(http.StatusAccepted)
			s.flows(top, inbox+"[acme, out, bolt]}",
				"acme: {type: zip, next: drop}",
				"out: {type: folder.send, path: out, if_exists: fail, fallback: spare, retry: {max_attempts: 1}}", "spare: {type: folder.send, path: failed}",
				fmt.Sprintf("bolt: {type: http.send, url: %q}", picky.URL), "drop: {type: discard}")
			s.submitFile("f/in", "=SUM(A1).xml", "bad for bolt\n")
			s.submitFile("f/in", "Taken.xml", "good\n")
			s.write("out/Taken.xml", "another file")
			s.exits(1, "run", "--once")

			s.lists("=SUM(A1).xml", "jobs", "--connector", "out", "--status", "succeeded")
			s.lists("Taken.xml", "jobs", "--status", "succeeded")
			s.lists("=SUM(A1).xml", "deliveries", "--connector", "out", "--status", "succeeded", "--since", "1h")
			s.lists("Taken.xml", "deliveries", "--connector", "spare", "--search", "XML taken")
			s.lists("", "deliveries", "--connector", "drop")
			s.lists("Taken.xml.zip", "deliveries", "--connector", "drop", "--at", "all", "--limit", "1")
			s.lists("Taken.xml", "jobs", "--search", "ZIP taken")

			lines := must(csv.NewReader(strings.NewReader(s.run("deliveries", "--csv", "--status", "failed"))).ReadAll())
			want := []string{"f", "bolt", "'=SUM(A1).xml", "13", fmt.Sprintf("%x", sha256.Sum256([]byte("bad for bolt\n"))), "failed"}
			if len(lines) != 2 || !slices.Equal(lines[1][2:8], want) || !strings.HasSuffix(lines[1][9], "+05:45") || !strings.Contains(lines[1][12], "bad item") {
				t.Errorf("the CSV is %q", lines)
			}

			rows := s.reportRows("--since", "1h")
			if out, bolt := rows["out"], rows["bolt"]; rows["in"].Received != 2 || out.Delivered != 1 || out.Superseded != 1 || out.Bytes != 13 ||
				bolt.Delivered != 1 || bolt.Failed != 1 || rows["drop"].Delivered+rows["acme"].Delivered != 0 {
				t.Errorf("the report is %+v", rows)
			}
			s.contains(s.run("report", "--month", "2020-02", "--csv"), "flow,connector,received,delivered,failed,canceled,waiting,bytes,retries", "f,bolt,0,0,0,0,0,0,0")
			s.contains(s.exits(2, "report", "--month", "January"), "2027-01")

			// A partner that has left the flow file still got its file.
			s.flows(top, inbox+"drop}", "drop: {type: discard}")
			s.contains(s.run("report"), "All records", "f/spare")
			s.lists("Taken.xml", "deliveries", "--connector", "spare")
		})
	}
}

func TestTheReportCountsAnswers(t *testing.T) {
	s := newSite(t)
	flows := func(within string) {
		s.flows("", inbox+"out}", "out: {type: folder.send, path: out, next: answer}", "answer: {type: ack.wait, key: name, within: "+within+"}",
			`status: {type: ack.match, for: answer, key: name, refused: 'text == "no"'}`)
	}
	flows("1h")
	for _, name := range []string{"yes", "no", "open"} {
		s.submitFile("f/in", name, "payment")
	}
	s.run("run", "--once")
	flows("50ms")
	s.start()
	s.submitFile("f/status", "yes", "yes")
	s.submitFile("f/status", "no", "no")
	s.submitFile("f/in", "late", "payment")
	s.eventually("each outcome is counted once", func() bool {
		row := s.reportRows()["answer"]
		return row.Accepted == 1 && row.Rejected == 1 && row.Overdue == 1 && row.Waiting == 1 && row.Delivered == 0
	})
	s.contains(s.run("report"), "ACCEPTED", "REJECTED", "OVERDUE")
	for answer, name := range map[string]string{"accepted": "yes", "rejected": "no", "overdue": "late"} {
		s.lists(name, "deliveries", "--answer", answer)
	}
}

func TestARecordOutlivesItsPayload(t *testing.T) {
	s := newSite(t)
	s.flows("retention: {payloads: 1d, records: 1h}", inbox+"out}", "out: {type: folder.send, path: out}")
	s.contains(s.exits(2, "check"), "records (1h) is shorter than payloads (1d)")
	s.flows("retention: {payloads: 1s}", inbox+"out}", "out: {type: folder.send, path: out}")
	s.start()
	content := strings.Repeat("x", 100<<10)
	s.submitFile("f/in", "large.xml", content)
	job := s.job("large.xml", record.StatusSucceeded)
	s.eventually("the payload is removed", func() bool { return ask[record.Job](s, "show", job.ID).PayloadsRemoved })
	s.must(os.Remove(s.path("out/large.xml")))

	s.contains(s.run("show", job.ID), "Retention has removed the file")
	s.contains(s.run("deliveries", "--csv"), fmt.Sprintf("%x", sha256.Sum256([]byte(content))), "large.xml")
	s.contains(s.exits(1, "replay", job.Steps[0].ID), "retention has removed the file")
	if row := s.reportRows()["out"]; row.Delivered != 1 || row.Waiting != 0 {
		t.Errorf("the report has %+v", row)
	}
	s.run("verify")
}

func TestFiguresLinkToTheRowsThatTheyCount(t *testing.T) {
	s := newConsole(t, smallFlows)
	s.mend()
	s.await(s.submit("invoices/rows", "Rows.txt", "a\nb\nmalformed\nc\nmalformed too\n"), record.StatusFailed)
	s.await(s.submit("invoices/outbox", "INV-2027-004711_<b>ACME.xml", "x"), record.StatusSucceeded)
	b := newBrowser(t, s)
	b.logIn()
	follow := func(page, figure string, rows int) {
		t.Helper()
		b.open(page)
		b.until(fmt.Sprintf(`document.querySelector(%q).textContent.replace(/\D/g, '') === '%d'`, figure, rows))
		b.click(figure)
		b.until(fmt.Sprintf("location.search.includes('=') && document.querySelector('#filters[role=search]') && document.querySelectorAll('#table tbody tr').length === %d", rows))
	}
	follow("/flows/invoices/acme", `#figures a[href*="succeeded"]`, 4)
	follow("/flows/invoices/acme", `#figures a[href*="failed"]`, 2)
	follow("/", `#day a[href*="succeeded"]`, 4)
	follow("/", `#day a[href*="arrived"]`, 2)
	follow("/report?since="+time.Now().Add(-time.Hour).UTC().Format(time.RFC3339), `#report [data-label=delivered] a`, 4)

	b.show("deliveries")
	b.look("report", "/report?since=1h")

	b.open("/deliveries?name=acme+inv-2027-004711")
	b.sees("#table", "INV-2027-004711_<b>ACME.xml")
	b.until("document.querySelectorAll('#table tbody tr').length === 1")
	viewer := s.as("vic")
	viewer.get("/deliveries.csv?status=failed").says("sha256", "the field amount is not a number")
	viewer.get("/report.csv?since=1h").says("invoices,acme,0,4,2,0,0")

	script := s.stranger()
	script.header.Set("Authorization", "Bearer "+s.token)
	script.get("/api/v1/deliveries?connector=acme&status=failed").says(`"state":"failed"`).lacks(`"state":"succeeded"`)
	script.get("/api/v1/deliveries.csv?search=acme+004711").says("sha256", "INV-2027-004711_").lacks("Rows")
	script.get("/api/v1/report").says(`"connector":"acme","received":0,"delivered":4,"failed":2`)
	script.get("/api/v1/report.csv").says("invoices,acme,0,4,2,0,0")
}

// zoneAt returns a zone in which it is now that hour.
func zoneAt(hour int) string {
	east := (hour-time.Now().UTC().Hour()+36)%24 - 12
	return fmt.Sprintf("Etc/GMT%+d", -east)
}

func TestTwoNodesMailOneReport(t *testing.T) {
	first := newSite(t)
	second := &site{T: t, dir: t.TempDir()}
	server, database := smtptest.New(t, smtptest.Options{}), pgtest.New(t)
	flows := func(s *site, zone string) {
		s.env = []string{"STORE=" + database.URL}
		s.flows(fmt.Sprintf("store: ${STORE}\npayloads: %q\ntimezone: %s\nreports: [{schedule: '@daily', to: auditor@example.com}]\n"+
			"smtp: {host: 127.0.0.1, port: %d, tls: none, from: waybill@example.com}", first.path("shared"), zone, server.Settings().Port),
			fmt.Sprintf("in: {type: folder.receive, path: %q, next: drop}", first.path("in")), "drop: {type: discard}")
	}
	flows(first, zoneAt(12))
	first.run("run", "--once")

	// In this zone the last midnight is six hours later, so a report is due.
	for _, s := range []*site{first, second} {
		flows(s, zoneAt(6))
		s.start()
		defer func() {
			if s.engine != nil {
				s.stop()
			}
		}()
	}
	mail := first.mail(server, "Delivery report")
	first.contains(string(mail.Attachments[0].Data), "job,step,flow,connector,name")
	first.eventually("the mail is on record", func() bool { return first.status().Outbox.Pending == 0 })
	first.stop()
	second.stop()
	second.run("run", "--once")
	if n := len(server.Mails()); n != 1 {
		t.Errorf("%d mails were sent", n)
	}
}
