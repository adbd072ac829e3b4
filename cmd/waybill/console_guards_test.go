package main

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

func pagesOf(job string) []string {
	return []string{"/", "/flows", "/flows/invoices", "/flows/invoices/acme", "/jobs", "/jobs/" + job, "/alerts", "/log", "/activity", "/retry?id=" + job, "/cancel?status=failed"}
}

var orderPaths = []string{"/retry", "/cancel", "/replay", "/pause", "/resume", "/silence"}

func (c *visitor) order(path, job string) reply {
	if path == "/cancel" {
		return c.post(path, "order", viaAPI(c.site, api.Cancel, engine.Request{IDs: []string{job}, Prepare: true}).Order)
	}
	return c.post(path, "id", job, "connector", "invoices/acme", "for", "1h")
}

func TestClosedToStrangers(t *testing.T) {
	s := newConsole(t, smallFlows)
	job, c := s.failedJob("private.xml"), s.stranger()
	for _, path := range append(pagesOf(job), "/jobs/"+job+"/files/original", "/nowhere") {
		c.get(path).is(http.StatusOK, "/login").lacks("private.xml", "<nav")
	}
	for _, path := range orderPaths {
		c.order(path, job).is(http.StatusOK, "/login")
	}
	s.nobodyActed()
	// A session opens only the console.
	for _, path := range []string{"/metrics", "/api/v1/jobs"} {
		s.as("olga").get(path).is(http.StatusUnauthorized, path)
	}
}

func TestOnlyOperatorsActAndOnlyFromTheConsole(t *testing.T) {
	s := newConsole(t, smallFlows)
	job, vic, olga := s.failedJob("a.xml"), s.as("vic"), s.as("olga")
	for _, path := range pagesOf(job)[:9] {
		vic.get(path).is(http.StatusOK, path).lacks("formaction", `href="/retry`, `href="/cancel`, "/silence")
	}
	for _, path := range orderPaths {
		vic.order(path, job).is(http.StatusForbidden, path).says("only an operator")
		olga.get(path + "?connector=invoices/acme&for=1h&id=" + job)
		for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://other.invalid"} {
			lured := olga.twin()
			lured.header.Set(name, value)
			lured.order(path, job).is(http.StatusForbidden, path)
		}
	}
	olga.do(http.MethodPost, "/cancel", "status=failed&flow=%zz").is(http.StatusBadRequest, "/cancel")
	olga.post("/cancel", "id", job, "note", strings.Repeat("x", 100_000)).is(http.StatusBadRequest, "/cancel")
	s.nobodyActed()
}

func TestOutsideTextStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	s := newConsole(t, `alerts: {webhook: {url: "PARTNER/sound"}, group_wait: 10ms}`+smallFlows)
	s.refuse("no " + markup)
	job, c := s.failedJob(`"'`+markup+"\u202egpj.html"), s.as("olga")
	s.eventually("the alert", func() bool { return strings.Contains(c.get("/alerts").html, "FAILED") })
	c.post("/retry", "id", job, "note", markup)
	s.await(job, record.StatusFailed)

	inline := regexp.MustCompile(`<style|<script>|<[^>]* (style|on\w+)="|(src|href)="(https?:|//)`)
	for _, path := range append(pagesOf(job), "/jobs?name="+url.QueryEscape(markup), "/jobs?since="+url.QueryEscape(markup)) {
		page := c.get(path).lacks(markup, "\u202e")
		if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		} else if found := inline.FindString(page.html); found != "" {
			t.Errorf("%s has %s", path, found)
		}
	}
	page := c.get("/jobs/" + job).says(markup)
	for _, path := range []string{"/jobs/" + job + "/files/original", regexp.MustCompile(`[^"]*/files/payload`).FindString(page.html)} {
		file := c.get(path)
		if h := file.Header; file.html != "<invoice/>" || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment;") ||
			h.Get("X-Content-Type-Options") != "nosniff" || h.Get("Content-Type") != "application/octet-stream" {
			t.Errorf("%s is %q with %v", path, file.html, h)
		}
	}
}

func TestPartnersListenerServesNoneOfIt(t *testing.T) {
	s := newConsole(t, smallFlows+"      door: {type: http.receive, path: /in, auth: none, next: acme}\n")
	c := s.as("olga")
	c.header.Set("Authorization", "Bearer "+s.token)
	s.url = "http://" + s.status().Listen
	c.post("/in").is(http.StatusAccepted, "/in")
	for _, path := range []string{"/", "/login", "/jobs", "/assets/live.js", "/metrics", "/api/v1/jobs", "/api/v1/openapi.json"} {
		c.get(path).is(http.StatusNotFound, path)
	}
}

func TestConsoleSettingsAreChecked(t *testing.T) {
	s := newSite(t)
	user := func(name string) string { return `{username: "` + name + `", password_hash: "` + passwordHash() + `"}` }
	s.run("cert", "new", "--name", "console", "--out", "a")
	for console, want := range map[string]string{
		`listen: "0.0.0.0:8470"`:                                        "not on loopback",
		`listen: ":8470"`:                                               "not on loopback",
		`listen: "waybill.invalid:8470"`:                                "not on loopback",
		`listen: "0.0.0.0:8470", behind_proxy: true`:                    "",
		`listen: "0.0.0.0:8470", tls: {certificate: a.crt, key: a.key}`: "",
		`listen: "[::1]:8470"`:                                          "",
		`listen: "localhost:8470", url: "https://a.invalid/"`:           "",
		`url: "https://a.invalid/waybill"`:                              "cannot have a path",
		`users: [` + user("ann") + `, ` + user("Ann") + `]`:             "there is a user ann already",
		`users: [` + user("Token") + `]`:                                "choose another",
		`users: [` + user("a b") + `]`:                                  "a username has",
		`users: [{username: ann, password_hash: hunter2}]`:              "waybill password",
		`users: [{username: ann}]`:                                      "password_hash",
	} {
		s.flows("console: {"+console+"}", inbox+"out}", "out: {type: folder.send, path: out}")
		if want == "" {
			s.run("check")
		} else if said := s.exits(2, "check") + s.exits(2, "run", "--once"); strings.Count(said, want) < 2 || strings.Contains(said, "hunter2") {
			t.Errorf("console: {%s} gives %q, want %q twice", console, said, want)
		}
	}
}

func TestMailLinksLeadToTheRightPageAndNeverAct(t *testing.T) {
	mail := smtptest.New(t, smtptest.Options{})
	flows := strings.Replace(smallFlows, "retry: {max_attempts: 1}", "retry: {max_attempts: 1}, on_error: tell", 1)
	s := stoppedConsole(t, mailSettings(mail.Port())+flows+"      tell: {type: notify, to: ops@example.com, subject: red path}\n")
	s.behindProxy(s.certificate())
	s.start()
	// follow is a reader who has yet to log in, and then a scanner that has her cookies and opens every link of the page.
	follow := func(subject, path string, texts ...string) {
		t.Helper()
		letter, c := s.mail(mail, subject), s.stranger()
		address := regexp.MustCompile(`https://\S+`).FindString(letter.Text)
		s.contains(letter.HTML, `href="`+html.EscapeString(address)+`"`)
		page := c.confirm(c.get(strings.TrimPrefix(address, s.url)), "username", "olga", "password", usersPassword)
		for _, link := range page.is(http.StatusOK, path).says(texts...).links() {
			if got := c.get(link); got.StatusCode != http.StatusOK {
				t.Errorf("%s leads on to %s: %s", address, link, got.Status)
			}
		}
	}
	first := s.failedJob("a.xml")
	follow("[FAILED]", "/jobs/"+first, "a.xml", "Failed", "read-only")
	follow("red path", "/jobs/"+first, "a.xml")
	s.failedJob("b.xml")
	s.await(s.submit("invoices/patient", "other.xml", "x"), record.StatusRetrying)
	follow("1 more", "/jobs", "a.xml", "b.xml", "Retry all that match")
	s.nobodyActed()

	s.mend()
	s.run("retry", "--status", "failed", "--yes")
	follow("[RESOLVED]", "/", "Last 24 hours")
	s.as("vic").get("/alerts").says("[FAILED] invoices/acme", "[RESOLVED]", "to admin@example.com", "Sent")
}
