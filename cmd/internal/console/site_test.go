package console_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/waybill-flow/waybill/cmd/internal/server"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
)

const (
	patience = time.Minute
	secret   = "correct horse"
)

// smallFlows fail at once while the partner refuses.
const smallFlows = `
flows:
  invoices:
    connectors:
      outbox: {type: folder.receive, path: ., include: "*.in", next: acme}
      acme: {type: http.send, url: PARTNER, retry: {max_attempts: 1}}
      patient: {type: http.send, url: PARTNER, retry: {interval: 1h}}
      urgent: {type: http.send, url: PARTNER, deadline: 1ms}
      rows: {type: split, format: lines, next: acme}
`

// A site is a real Waybill with two users, and a partner that refuses until it is mended.
type site struct {
	*server.Server
	t       testing.TB
	file    string
	partner *httptest.Server
	refusal atomic.Pointer[string]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func hash() string { return string(must(bcrypt.GenerateFromPassword([]byte(secret), bcrypt.MinCost))) }

func newSite(t testing.TB, flows string) *site {
	s := &site{t: t, file: filepath.Join(t.TempDir(), "flows.yaml")}
	s.refuse("the folder /inbound is read-only")
	s.partner = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "malformed") {
			http.Error(w, "the field amount is not a number", http.StatusUnprocessableEntity)
		} else if words := *s.refusal.Load(); words != "" && r.URL.Path != "/sound" {
			http.Error(w, words, http.StatusForbidden)
		}
	}))
	t.Cleanup(s.partner.Close)
	s.write(fmt.Sprintf(`timezone: UTC
listen: 127.0.0.1:0
console:
  listen: 127.0.0.1:0
  users:
    - {username: olga, role: operator, password_hash: %q}
    - {username: vic, password_hash: %q}
`, hash(), hash()) + strings.ReplaceAll(flows, "PARTNER", s.partner.URL))
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *site) refuse(words string) { s.refusal.Store(&words) }
func (s *site) mend()               { s.refuse("") }

func (s *site) read() string { return string(must(os.ReadFile(s.file))) }

func (s *site) write(text string) {
	if err := os.WriteFile(s.file, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// edit replaces the first match of a pattern in the flow file.
func (s *site) edit(pattern, with string) {
	text := s.read()
	s.write(strings.Replace(text, regexp.MustCompile(pattern).FindString(text), with, 1))
}

func (s *site) reload() { must(s.Reload(s.t.Context(), "test", false)) }

func (s *site) start() {
	s.t.Helper()
	cfg, _, err := service.Load(s.file)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Server = must(server.Open(context.Background(), cfg, service.Options{}))
	if err := s.Start(context.Background()); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) stop() {
	if s.Engine.Running() {
		if err := s.Close(); err != nil {
			s.t.Error(err)
		}
	}
}

// startAgain listens where the site did before it was stopped.
func (s *site) startAgain() {
	s.edit(`  listen: .*`, "  listen: "+must(url.Parse(s.URL())).Host)
	s.start()
}

func (s *site) submit(connector flow.Address, name, body string) string {
	return must(s.Engine.Submit(s.t.Context(), connector, flow.File{Name: name, Body: strings.NewReader(body)}, "test"))
}

func (s *site) eventually(what string, done func() bool) {
	s.t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *site) status(job string) flow.Status {
	return must(s.Engine.Store().Summary(s.t.Context(), job)).Status
}

func (s *site) await(job string, want flow.Status) string {
	s.t.Helper()
	s.eventually("a job to be "+string(want), func() bool { return s.status(job) == want })
	return job
}

func (s *site) failedJob(name string) string {
	s.t.Helper()
	return s.await(s.submit("invoices/outbox", name, "<invoice/>"), flow.StatusFailed)
}

// A client is a browser without scripts.
type client struct {
	*http.Client
	site   *site
	header http.Header
}

type answer struct {
	*http.Response
	t    testing.TB
	html string
}

func (s *site) stranger() *client {
	return &client{&http.Client{Jar: must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}}, s, http.Header{}}
}

func (s *site) as(user string) *client {
	s.t.Helper()
	c := s.stranger()
	c.post("/login", "username", user, "password", secret).is(http.StatusOK, "/")
	return c
}

func (c *client) do(method, path, body string) answer {
	request := must(http.NewRequest(method, c.site.URL()+path, strings.NewReader(body)))
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.Do(request)
	if err != nil {
		c.site.t.Fatal(err)
	}
	defer response.Body.Close()
	return answer{response, c.site.t, string(must(io.ReadAll(response.Body)))}
}

func (c *client) get(path string) answer { return c.do(http.MethodGet, path, "") }

func (c *client) post(path string, pairs ...string) answer {
	form := url.Values{}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		form.Add(pairs[0], pairs[1])
	}
	return c.do(http.MethodPost, path, form.Encode())
}

// confirm sends the form of a confirmation page.
func (c *client) confirm(page answer, more ...string) answer {
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page.html[strings.Index(page.html, "<main"):], -1) {
		more = append(more, field[1], html.UnescapeString(field[2]))
	}
	return c.post(page.Request.URL.Path, more...)
}

// is checks the status, and the path at which the redirects ended.
func (a answer) is(status int, path string) answer {
	a.t.Helper()
	if a.StatusCode != status || a.Request.URL.Path != path {
		a.t.Fatalf("got %d at %s, want %d at %s\n%s", a.StatusCode, a.Request.URL, status, path, a.text())
	}
	return a
}

var tag = regexp.MustCompile(`<[^>]*>`)

func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(a.html, " "))), " ")
}

func (a answer) says(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.text(), text) {
			a.t.Fatalf("%s does not say %q:\n%s", a.Request.URL, text, a.text())
		}
	}
	return a
}

func (a answer) lacks(markup ...string) answer {
	a.t.Helper()
	for _, part := range markup {
		if strings.Contains(a.html, part) {
			a.t.Fatalf("%s has %q:\n%s", a.Request.URL, part, a.text())
		}
	}
	return a
}

// link returns the first address in the page that begins so.
func (a answer) link(prefix string) string {
	a.t.Helper()
	for _, found := range regexp.MustCompile(`href="([^"]*)"`).FindAllStringSubmatch(a.html, -1) {
		if address := html.UnescapeString(found[1]); strings.HasPrefix(address, prefix) {
			return address
		}
	}
	a.t.Fatalf("%s has no link to %s", a.Request.URL, prefix)
	return ""
}
