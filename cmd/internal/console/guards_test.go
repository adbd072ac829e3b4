package console_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/console"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
)

func pagesOf(job string) []string {
	return []string{"/", "/flows", "/flows/invoices", "/flows/invoices/acme", "/jobs", "/jobs/" + job, "/alerts", "/log", "/activity", "/retry?id=" + job, "/cancel?status=failed"}
}

var actions = []string{"/retry", "/cancel", "/replay", "/pause", "/resume", "/silence"}

func (c *client) order(path, job string) answer {
	return c.post(path, "id", job, "confirmed", "1", "connector", "invoices/acme", "for", "1h")
}

func (s *site) nobodyActed() {
	s.t.Helper()
	for _, a := range must(s.Engine.Store().Actions(s.t.Context(), 0, 100)) {
		if a.By != "test" {
			s.t.Errorf("this was done: %+v", a)
		}
	}
}

func (c *client) stayPut() *client {
	c.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c
}

// twin is another browser with a copy of the cookies.
func (c *client) twin() *client {
	twin, at := c.site.stranger(), must(url.Parse(c.site.URL()))
	twin.Jar.SetCookies(at, c.Jar.Cookies(at))
	return twin
}

func TestClosedToStrangers(t *testing.T) {
	s := newSite(t, smallFlows)
	job, c := s.failedJob("private.xml"), s.stranger()
	for _, path := range append(pagesOf(job), "/jobs/"+job+"/files/original", "/nowhere") {
		c.get(path).is(http.StatusOK, "/login").lacks("private.xml", "<nav")
	}
	for _, path := range actions {
		c.order(path, job).is(http.StatusOK, "/login")
	}
	s.nobodyActed()
	// A session opens only the console.
	for _, path := range []string{"/metrics", "/api/v1/jobs"} {
		s.as("olga").get(path).is(http.StatusUnauthorized, path)
	}
}

func TestLogin(t *testing.T) {
	s := newSite(t, smallFlows)
	for _, form := range [][]string{
		{"username", "olga", "password", "wrong"}, {"username", "nobody", "password", secret}, {"username", "token", "password", s.Token},
		{"token", ""}, {"token", s.Token + "x"}, {},
	} {
		c := s.stranger()
		c.post("/login", form...).is(http.StatusUnauthorized, "/login")
		c.get("/").is(http.StatusOK, "/login")
	}
	s.stranger().post("/login", "token", " "+s.Token+"\n").is(http.StatusOK, "/").says("token · operator")
	s.stranger().post("/login", "username", "Olga ", "password", secret).says("olga · operator")

	ticket := strings.TrimPrefix(s.LoginURL(), s.URL())
	if landed := s.stranger().get(ticket).is(http.StatusOK, "/").Request.URL; landed.RawQuery != "" || strings.Contains(ticket, s.Token) {
		t.Errorf("%s leads to %s", ticket, landed)
	}
	s.stranger().get(ticket+"x").is(http.StatusUnauthorized, "/login").says("out of date")
}

func TestLoginLeadsBackOnlyToTheConsole(t *testing.T) {
	s := newSite(t, smallFlows)
	c, link := s.stranger(), "/jobs?status=failed&flow=invoices&connector=acme"
	if got := c.confirm(c.get(link), "username", "vic", "password", secret).Request.URL.RequestURI(); got != link {
		t.Errorf("the login led to %s", got)
	}
	for _, back := range []string{"https://other.invalid", "//other.invalid", `/\other.invalid`, "///other.invalid", "/\t/other.invalid", `/./\other.invalid`, "javascript:1"} {
		if got := s.stranger().stayPut().post("/login", "token", s.Token, "back", back).Header.Get("Location"); got != "/" {
			t.Errorf("back=%q leads to %q", back, got)
		}
	}
}

func TestLoginsAreLimited(t *testing.T) {
	s := newSite(t, smallFlows)
	from := func(forwarded string) *client {
		c := s.stranger()
		c.header.Set("X-Forwarded-For", forwarded)
		return c
	}
	exhaust := func(c *client, form ...string) {
		t.Helper()
		for tries := 0; c.post("/login", form...).StatusCode != http.StatusTooManyRequests; tries++ {
			if tries > 15 {
				t.Fatal("wrong logins go on and on")
			}
		}
	}
	for range 25 {
		s.as("olga")
	}
	exhaust(s.stranger(), "token", "wrong")
	// Without a proxy the header is anybody's word.
	from("192.0.2.1").post("/login", "token", s.Token).is(http.StatusTooManyRequests, "/login").says("Try again in")

	s.edit("console:", "console:\n  behind_proxy: true")
	s.reload()
	exhaust(from("192.0.2.1"), "username", "olga", "password", "wrong")
	from("192.0.2.9, 192.0.2.1:555").post("/login", "token", s.Token).is(http.StatusTooManyRequests, "/login")
	exhaust(from("2001:db8::1"), "username", "olga", "password", "wrong")
	from("2001:db8::2").post("/login", "token", s.Token).is(http.StatusTooManyRequests, "/login")
	// Many addresses gain nothing against one user, and shut nobody else out.
	fresh := from("192.0.2.3")
	exhaust(fresh, "username", "OLGA", "password", "wrong")
	fresh.post("/login", "username", "vic", "password", secret).is(http.StatusOK, "/")
}

func TestSessions(t *testing.T) {
	s := newSite(t, smallFlows)
	olga, vic, leaver := s.as("olga"), s.as("vic"), s.as("olga")
	copied := leaver.twin()
	copied.get("/").is(http.StatusOK, "/")
	leaver.post("/logout").is(http.StatusOK, "/login")
	copied.get("/").is(http.StatusOK, "/login")

	s.stop()
	s.startAgain()
	olga.get("/").says("olga · operator")
	copied.get("/").is(http.StatusOK, "/login")

	s.edit("role: operator", "role: viewer")
	s.reload()
	olga.get("/").says("olga · viewer")
	s.edit(`\$2a[^"]*`, hash())
	s.reload()
	olga.get("/").is(http.StatusOK, "/login")
	vic.get("/").is(http.StatusOK, "/")
	s.edit("username: vic", "username: victor")
	s.reload()
	vic.get("/").is(http.StatusOK, "/login")
}

func TestCookies(t *testing.T) {
	s := newSite(t, smallFlows)
	for proto, secure := range map[string]bool{"": false, "https": true} {
		c := s.stranger().stayPut()
		c.header.Set("X-Forwarded-Proto", proto)
		cookie := c.post("/login", "token", s.Token).Cookies()[0]
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure != secure || strings.Contains(cookie.Value, s.Token) {
			t.Errorf("over %q the cookie is %s", proto, cookie)
		}
		// A session is no ticket, or it could be renewed for ever.
		s.stranger().get("/login?ticket="+cookie.Value).is(http.StatusUnauthorized, "/login")

		viewer := s.stranger().stayPut().post("/login", "username", "vic", "password", secret).Cookies()[0]
		claims, _, _ := strings.Cut(cookie.Value, ".")
		_, signature, _ := strings.Cut(viewer.Value, ".")
		forger := s.stranger()
		forger.header.Set("Cookie", cookie.Name+"="+claims+"."+signature)
		forger.get("/").is(http.StatusOK, "/login")
	}
}

func TestOnlyOperatorsActAndOnlyFromTheConsole(t *testing.T) {
	s := newSite(t, smallFlows)
	job, vic, olga := s.failedJob("a.xml"), s.as("vic"), s.as("olga")
	for _, path := range pagesOf(job)[:9] {
		vic.get(path).is(http.StatusOK, path).lacks("formaction", `href="/retry`, `href="/cancel`, "/silence")
	}
	for _, path := range actions {
		vic.order(path, job).is(http.StatusForbidden, path).says("only an operator")
		olga.get(path + "?confirmed=1&connector=invoices/acme&for=1h&id=" + job)
		for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "http://other.invalid"} {
			lured := olga.twin()
			lured.header.Set(name, value)
			lured.order(path, job).is(http.StatusForbidden, path)
		}
	}
	olga.do(http.MethodPost, "/cancel", "status=failed&confirmed=1&flow=%zz").is(http.StatusBadRequest, "/cancel")
	olga.post("/cancel", "id", job, "confirmed", "1", "note", strings.Repeat("x", 100_000)).is(http.StatusBadRequest, "/cancel")
	s.nobodyActed()
}

func TestOutsideTextStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	s := newSite(t, `alerts: {webhook: {url: "PARTNER/sound"}, group_wait: 10ms}`+smallFlows)
	s.refuse("no " + markup)
	job, c := s.failedJob(`"'`+markup+"\u202egpj.html"), s.as("olga")
	s.eventually("the alert", func() bool { return strings.Contains(c.get("/alerts").html, "FAILED") })
	c.post("/retry", "id", job, "note", markup)
	s.await(job, flow.StatusFailed)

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
	s := newSite(t, smallFlows+"      door: {type: http.receive, path: /in, auth: none, next: acme}\n")
	for _, path := range []string{"/", "/login", "/jobs", "/assets/live.js", "/metrics", "/api/v1/jobs"} {
		response, err := http.Get("http://" + s.Engine.ListenAddr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != http.StatusNotFound {
			t.Errorf("%s answers %s", path, response.Status)
		}
	}
}

func TestSettingsAreChecked(t *testing.T) {
	user := func(name string) string { return `{username: "` + name + `", password_hash: "` + hash() + `"}` }
	for console, want := range map[string]string{
		`listen: "0.0.0.0:8470"`:                                "not on loopback",
		`listen: ":8470"`:                                       "not on loopback",
		`listen: "waybill.invalid:8470"`:                        "not on loopback",
		`listen: "0.0.0.0:8470", behind_proxy: true`:            "",
		`listen: "0.0.0.0:8470", tls: {certificate: a, key: b}`: "",
		`listen: "[::1]:8470"`:                                  "",
		`listen: "localhost:8470", url: "https://a.invalid/"`:   "",
		`url: "https://a.invalid/waybill"`:                      "cannot have a path",
		`users: [` + user("ann") + `, ` + user("Ann") + `]`:     "there is a user ann already",
		`users: [` + user("Token") + `]`:                        "choose another",
		`users: [` + user("a b") + `]`:                          "a username has",
		`users: [{username: ann, password_hash: hunter2}]`:      "waybill password",
		`users: [{username: ann}]`:                              "password_hash",
	} {
		file := filepath.Join(t.TempDir(), "flows.yaml")
		if err := os.WriteFile(file, []byte("console: {"+console+"}"+strings.ReplaceAll(smallFlows, "PARTNER", "http://127.0.0.1:1")), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _, err := service.Load(file)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("console: {%s} gives %v, want %q", console, err, want)
		}
	}
}

func TestSessionsExpire(t *testing.T) {
	s := newSite(t, smallFlows)
	name := s.stranger().stayPut().post("/login", "token", s.Token).Cookies()[0].Name
	for life, lands := range map[time.Duration]string{time.Hour: "/", -time.Second: "/login"} {
		c := s.stranger()
		c.header.Set("Cookie", name+"="+console.Issue(s.Service, s.Token, "session", "olga", life))
		c.get("/").is(http.StatusOK, lands)
	}
}
