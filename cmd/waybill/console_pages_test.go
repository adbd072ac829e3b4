package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow/record"
)

func TestHomeFromWellToWrongAndBack(t *testing.T) {
	s := newConsole(t, smallFlows)
	c := s.as("olga")
	c.get("/").says("All is well", "No file has arrived yet")
	c.post("/pause", "connector", "invoices/patient").says("invoices/patient is paused", "keep an eye on this", "1 connector paused")
	c.post("/resume", "connector", "invoices/patient").says("All is well")

	a, b := s.failedJob("a.xml"), s.failedJob("b.xml")
	rejected := s.await(s.submit("invoices/outbox", "c.xml", "malformed"), record.StatusFailed)
	s.eventually("both incidents", func() bool { return strings.Contains(c.get("/").text(), "2 open incidents") })
	home := c.eventuallySays("/", "2 files not delivered", "needs your attention", "read-only", "Fix Ask the partner", "not a number Fix Send in a corrected file", "Files a.xml b.xml")

	s.mend()
	question := c.get(home.link("/retry?back=%2F&class=denied")).says("Retry 2 steps?")
	c.confirm(question).is(http.StatusOK, "/").says("2 steps queued again")
	s.await(a, record.StatusSucceeded)
	s.await(b, record.StatusSucceeded)
	c.confirm(c.get("/cancel?id="+rejected), "note", "sent by post").says("1 step canceled")
	c.eventuallySays("/", "All is well")
	c.eventuallySays("/", "Received 3 Delivered 2 Waiting now 0 Failed now 0")
	c.get("/activity").says("olga (console) Canceled c.xml · 1 step: sent by post", "olga (console) Paused invoices/ patient")
	c.get("/log?level=error").says("Step failed a.xml at invoices/ acme", "read-only").lacks("Logged in")
}

func TestARedStepIsNoDelivery(t *testing.T) {
	s := newConsole(t, strings.Replace(smallFlows, "retry: {max_attempts: 1}", "retry: {max_attempts: 1}, on_error: aside", 1)+
		"      aside: {type: folder.send, path: aside}\n")
	job, c := s.failedJob("a.xml"), s.as("vic")
	s.pause("invoices/acme")
	s.submit("invoices/outbox", "b.xml", "x")
	c.eventuallySays("/", "Received 2 Delivered 0 Waiting now 1 Failed now 1", "Peak 1", "0 delivered, 1 throw")
	c.get("/jobs/"+job).says("Outcome 1 failed Issues", "Succeeded invoices/ aside red path")
	s.contains(c.get("/flows").html, `class="edge blue"`, `class="edge red"`)
}

func TestBulkOrdersTakeOnlyWhatWasConfirmed(t *testing.T) {
	s := newConsole(t, smallFlows)
	c, first := s.as("olga"), s.failedJob("a.xml")
	s.pause("invoices/acme")
	laggard := s.submit("invoices/outbox", "b.xml", "x")

	question := c.post("/cancel", "status", "failed").is(http.StatusOK, "/cancel").says("Cancel 1 step?")
	s.resume("invoices/acme")
	s.await(laggard, record.StatusFailed)
	c.post("/retry", "status", "failed").says("Retry 2 steps?")
	newer := s.failedJob("c.xml")
	c.confirm(question).says("1 step canceled")
	if got := fmt.Sprint(s.statusOf(first), " ", s.statusOf(laggard), " ", s.statusOf(newer)); got != "canceled failed failed" {
		t.Errorf("the jobs are %s", got)
	}
	c.get("/cancel").is(http.StatusBadRequest, "/cancel").says("Nothing is selected")
}

func TestButtonsShowOnlyWhatCanBeDone(t *testing.T) {
	s := newConsole(t, smallFlows)
	c, job := s.as("olga"), s.failedJob("a.xml")
	step := s.whole(job).Steps[0].ID
	has := func(want string) {
		t.Helper()
		var got []string
		page := c.get("/jobs/" + job).html
		for _, button := range []string{`id="retry"`, `id="cancel"`, `id="retry-`, `id="cancel-`, "/replay"} {
			if strings.Contains(page, button) {
				got = append(got, strings.Trim(strings.TrimPrefix(button, "id="), `"`))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("a %s job has %v, want %s", s.statusOf(job), got, want)
		}
	}
	has("retry cancel retry- cancel-")
	c.confirm(c.get("/cancel?id=" + job))
	has("retry-")
	s.mend()
	s.pause("invoices/acme")
	c.post("/retry", "id", step)
	has("cancel cancel-")
	c.get("/jobs/" + job).says("the connector is paused")
	s.resume("invoices/acme")
	s.await(job, record.StatusSucceeded)
	has("/replay")
	c.post("/retry", "id", step).says("Nothing was queued again. 1 left alone: it has succeeded")
	c.confirm(c.post("/replay", "id", step).says("second copy")).says("1 step replayed")
}

func TestRetryPastTheDeadlineAsks(t *testing.T) {
	s := newConsole(t, smallFlows)
	c, job := s.as("olga"), s.await(s.submit("invoices/urgent", "a.xml", "x"), record.StatusFailed)
	s.mend()
	question := c.post("/retry", "id", job).is(http.StatusOK, "/retry").says("The deadline has passed", "Send 1 step late")
	c.confirm(question, "force", "1").says("1 step queued again")
	s.await(job, record.StatusSucceeded)
}

func TestJobFiltersAndPages(t *testing.T) {
	s := newConsole(t, smallFlows)
	c := s.as("vic")
	s.failedJob("inv[1].xml")
	s.await(s.submit("invoices/patient", "later.xml", "x"), record.StatusRetrying)
	for query, want := range map[string]string{
		"status=failed&flow=invoices&connector=acme": "inv[1].xml", "status=retrying": "later.xml", "connector=patient&since=1h": "later.xml",
		"name=v[1]": "inv[1].xml", "name=l*.xml": "later.xml", "until=1h": "", "ref=none": "", "flow=gone": "", "class=rejected": "",
	} {
		page := c.get("/jobs?"+query).is(http.StatusOK, "/jobs")
		for _, name := range []string{"inv[1].xml", "later.xml"} {
			if strings.Contains(page.text(), name) != (name == want) {
				t.Errorf("%s should find just %q: %s", query, want, page.text())
			}
		}
	}
	c.get("/jobs?since=noon").is(http.StatusBadRequest, "/jobs").says(`Since: "noon" is no time`)
	c.get("/jobs?status=broken").is(http.StatusBadRequest, "/jobs").says("unknown status")
	c.get("/jobs/none").is(http.StatusNotFound, "/jobs/none").says("removed after 400d")

	for range 50 {
		s.submit("invoices/outbox", "newer.xml", "x")
	}
	first := c.get("/jobs?flow=invoices").lacks("later.xml")
	c.get(first.link("/jobs?before=")).says("later.xml", "inv[1].xml", "Newest").lacks("newer.xml", "Older")
}

func TestABigJobShowsItsFailuresFirst(t *testing.T) {
	s := newConsole(t, smallFlows)
	s.mend()
	c, job := s.as("vic"), s.await(s.submit("invoices/rows", "rows.txt", strings.Repeat("fine\n", 70)+"malformed\n"), record.StatusFailed)
	steps := func(a reply) int { return strings.Count(a.html, `<li id="step-`) }
	failed := c.get("/jobs/"+job).says("70 succeeded 1 failed", "item 71", "not a number")
	first := c.get(failed.link("/jobs/" + job + "?status=succeeded"))
	second := c.get(first.link("/jobs/" + job + "?after="))
	for _, page := range []reply{failed, first, second} {
		page.says("Issues", "not a number", "RECEIVED rows", "SEND_SUCCESS acme 70 steps", "SEND_FAILURE acme")
	}
	if steps(failed) != 1 || steps(first) != 50 || steps(second) != 21 {
		t.Errorf("the pages have %d, %d and %d steps", steps(failed), steps(first), steps(second))
	}
}

func TestAHugeJobShowsAFailureAtItsEnd(t *testing.T) {
	s := newConsole(t, smallFlows)
	s.mend()
	job := s.await(s.submit("invoices/rows", "rows.txt", strings.Repeat("fine\n", 1100)+"malformed\n"), record.StatusFailed)
	s.as("vic").get("/jobs/"+job+"?status=succeeded").says("not a number", "999 or more steps", "the first steps in each state")
}

func TestListsArePaged(t *testing.T) {
	s := newConsole(t, smallFlows)
	c := s.as("vic")
	s.pause("invoices/urgent")
	for range 26 {
		s.pause("invoices/acme")
		s.resume("invoices/acme")
	}
	for _, path := range []string{"/activity", "/log"} {
		first := c.get(path).lacks("urgent", "Newest")
		c.get(first.link(path+"?before=")).says("urgent", "Newest").lacks("Older")
		c.get(path+"?before=x").is(http.StatusBadRequest, path)
	}
}

func TestConnectorPage(t *testing.T) {
	s := newConsole(t, smallFlows)
	c := s.as("olga")
	s.await(s.submit("invoices/patient", "a.xml", "x"), record.StatusRetrying)
	path := c.get("/flows").says("patient http.send 1 retrying").link("/flows/invoices/patient")
	c.get(c.get(path).says("5 attempts, at 0s, 1h", "a.xml Retrying").link("/retry")).says("Retry 1 step?")
	c.post("/silence", "connector", "invoices/patient", "for", "1h", "back", path).says("Silenced until", "by olga")

	s.edit(`patient: \{`, `patient: {description: "Call <b>Ann</b>", `)
	s.reload()
	c.get(path).says("Call <b>Ann</b>")

	s.edit(`      patient: .*\n`, "")
	s.reload()
	c.get(path).says("Parked", "a.xml")
	c.get("/flows/invoices/nobody").is(http.StatusNotFound, "/flows/invoices/nobody")
}

func TestAUsedUpQuotaIsExplained(t *testing.T) {
	s := newConsole(t, smallFlows+"      metered: {type: http.send, url: PARTNER/sound, quota: 1/24h}\n")
	s.await(s.submit("invoices/metered", "a.xml", "x"), record.StatusSucceeded)
	c, job := s.as("vic"), s.submit("invoices/metered", "b.xml", "x")
	c.eventuallySays("/", "1 connector over quota", "The next step goes at")
	c.get("/flows/invoices/metered").says("used up its quota")
	c.get("/jobs/" + job).says("the connector is over quota")
}

func TestAS2ReceiptAndCertificates(t *testing.T) {
	const parties = "local: {id: US, certificate: us.crt, key: us.key}, partner: {id: US, certificate: us.crt}"
	s := stoppedConsole(t, smallFlows+"      door: {type: as2.receive, path: /as2, next: patient, "+parties+"}\n")
	s.run("cert", "new", "--name", "US", "--out", "us")
	s.start()
	s.write("flows.yaml", s.read("flows.yaml")+fmt.Sprintf("      cargo: {type: as2.send, url: 'http://%s/as2', %s}\n", s.status().Listen, parties))
	s.reload()
	c, job := s.as("vic"), s.await(s.submit("invoices/cargo", "a.edi", "ISA"), record.StatusSucceeded)
	step := s.whole(job).Steps[0]
	page := c.get("/jobs/"+job).says("Disposition", "processed", step.Receipt.MIC)
	receipt := c.get(page.link("/jobs/" + step.ID + "/files/receipt"))
	s.contains(receipt.Header.Get("Content-Disposition")+receipt.html, "attachment; filename=a.edi.mdn", "Received-Content-MIC: "+step.Receipt.MIC)
	c.get("/jobs?ref=" + url.QueryEscape(step.Receipt.Ref)).link("/jobs/" + job)
	c.get("/flows/invoices/cargo").says("Certificates", "partner.certificate")
}

func TestAPollIsSentOnlyNews(t *testing.T) {
	s := newConsole(t, smallFlows)
	c := s.as("vic")
	c.header.Set("Waybill-Poll", "1")
	c.header.Set("If-None-Match", c.get("/jobs").Header.Get("ETag"))
	c.get("/jobs").is(http.StatusNotModified, "/jobs")
	s.pause("invoices/patient")
	c.get("/jobs").is(http.StatusNotModified, "/jobs")
	s.failedJob("a.xml")
	c.get("/jobs").is(http.StatusOK, "/jobs").says("a.xml")
}

func TestTheChartFollowsTheBacklogBack(t *testing.T) {
	s := newConsole(t, strings.ReplaceAll(strings.ReplaceAll(smallFlows, "invoices", "orders"), "acme", "bolt"))
	peak := addYesterday(s)
	s.as("vic").get("/").says(fmt.Sprintf("Peak %d", peak), "18 throws", "Waiting now 0")
}
