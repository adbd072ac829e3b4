package alerts

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

// A hook is a web server that records the bodies it takes.
type hook struct {
	url    flow.Secret
	status atomic.Int32
	mu     sync.Mutex
	bodies []string
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := int(h.status.Load()); status != 0 {
			w.Header().Set("Location", "/login")
			http.Error(w, "no such hook: "+r.URL.Path, status)
			return
		}
		body, _ := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies = append(h.bodies, string(body))
	}))
	t.Cleanup(server.Close)
	h.url = flow.Secret(server.URL + "/services/sesame")
	return h
}

func (h *hook) posts() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

func (h *hook) use(c *config.Config) { c.Alerts.Webhook = &config.Webhook{URL: h.url} }

func TestMailDownAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.mailDown()
	r.notify(thrown(acme, 1))
	r.pass(time.Minute)
	r.notify(append(mended(record.Succeeded, thrown(acme, 1)), thrown(bank, 1))...)
	for range 20 {
		r.pass(time.Minute)
		if r.next.Sub(r.time()) > 30*time.Second {
			t.Fatalf("the next try is at %s", r.next)
		}
	}
	if o := r.outbox(); o.Pending != 3 || !o.Oldest.Equal(monday.Add(10*time.Second)) || !strings.Contains(o.LastError, "mail: no welcome") {
		t.Errorf("outbox %+v", o)
	}
	if err := r.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "3 alerts not sent yet") {
		t.Errorf("Flush: %v", err)
	}
	r.must(r.store.Notify(t.Context(), thrown(inbox, 1))) // the crash comes before Work sees it
	r.server.Script(nil)
	r.restart()
	mails := r.take("[FAILED] invoices/acme: 1 file not delivered", "[RESOLVED] invoices/acme: 1 failed file delivered", "[FAILED] payments/bank: 1 file not delivered")
	r.wantText(mails[0].Text, "could not be sent for 21m")
	r.pass(20 * time.Hour)
	r.take("[FAILED] invoices/inbox: 1 file not delivered") // and nothing about the mail itself
}

func TestRemindersDoNotPileUp(t *testing.T) {
	r := newRig(t, func(c *config.Config) { c.Alerts.RemindEvery = 10 * time.Minute })
	r.mailDown()
	r.notify(condition(record.NoticeRaised, "", record.ConditionDisk, "4% free"))
	r.pass(35 * time.Minute)
	r.server.Script(nil)
	r.pass(time.Minute)
	r.take("[WARNING] Waybill: the disk is filling", "[WARNING] Waybill: the disk is filling (still, after 30m)")
}

func TestBadRecipientsHoldUpNobody(t *testing.T) {
	r := newRig(t, func(c *config.Config) {
		c.Alerts.To = append(c.Alerts.To, "gone@example.com", "busy@example.com")
		c.Alerts.Routes = []config.AlertRoute{{AlertFilter: config.AlertFilter{Flow: []string{"payments"}}, To: []string{"gone@example.com"}, Instead: true}}
	})
	var busy atomic.Bool
	busy.Store(true)
	r.server.Script(func(_ smtptest.Stage, to string) error {
		if to == "gone@example.com" {
			return smtptest.Reply(550, "no such user")
		} else if to == "busy@example.com" && busy.Load() {
			return smtptest.Reply(451, "later")
		}
		return nil
	})
	r.notify(thrown(bank, 1), thrown(acme, 1))
	r.pass(2 * time.Minute)
	r.restart()
	busy.Store(false)
	r.pass(time.Minute)
	mails := r.take("[FAILED] invoices/acme: 1 file not delivered", "[FAILED] invoices/acme: 1 file not delivered")
	if to := fmt.Sprint(mails[0].To, mails[1].To); to != "[admin@example.com] [busy@example.com]" {
		t.Errorf("went to %s", to)
	}
	if o := r.outbox(); o.Pending != 1 || !strings.Contains(o.LastError, "550 no such user") {
		t.Errorf("a mail that nobody has must wait: %+v", o)
	}
	r.reload(func(c *config.Config) { c.Alerts.Routes = nil })
	r.take("[FAILED] payments/bank: 1 file not delivered")
}

func TestRoutes(t *testing.T) {
	r := newRig(t, func(c *config.Config) {
		c.Alerts.Routes = []config.AlertRoute{
			{AlertFilter: config.AlertFilter{Flow: []string{"pay*"}}, To: []string{"treasury@example.com"}},
			{AlertFilter: config.AlertFilter{Connector: []string{"acme"}, Severity: "failed"}, To: []string{"acme@example.com"}},
			{AlertFilter: config.AlertFilter{Severity: "warning"}, To: []string{"day@example.com"}, Instead: true},
		}
	})
	r.notify(thrown(bank, 1), thrown(acme, 1), condition(record.NoticeRaised, acme, record.ConditionSlow, "late"))
	r.pass(time.Minute)
	r.notify(append(mended(record.Succeeded, thrown(acme, 1)), condition(record.NoticeCleared, acme, record.ConditionSlow, ""))...)
	r.pass(time.Minute)
	var got []string
	for _, m := range r.server.Mails() {
		got = append(got, strings.ReplaceAll(strings.Join(m.To, "+"), "@example.com", ""))
	}
	if want := []string{"admin+treasury", "admin+acme", "day", "admin+acme", "day"}; !slices.Equal(got, want) {
		t.Errorf("went to %v, want %v", got, want)
	}
}

func TestHungMailHoldsUpNoOtherSink(t *testing.T) {
	h := newHook(t)
	r := newRig(t, h.use, func(c *config.Config) { c.Alerts.GroupWait = 0 })
	release := make(chan struct{})
	r.server.Script(func(smtptest.Stage, string) error { <-release; return nil })
	r.must(r.store.Notify(t.Context(), thrown(acme, 1)))
	var working sync.WaitGroup
	working.Go(r.work)
	flowtest.Eventually(t, "the first post", func() bool { return len(h.posts()) == 1 })
	r.must(r.store.Notify(t.Context(), thrown(bank, 1)))
	flowtest.Eventually(t, "a post about a later failure", func() bool { return len(h.posts()) == 2 })
	close(release)
	working.Wait()
	r.take("[FAILED] invoices/acme: 1 file not delivered", "[FAILED] payments/bank: 1 file not delivered")
}

func TestOtherSinksTellOfADeadOne(t *testing.T) {
	h := newHook(t)
	h.status.Store(http.StatusFound)
	r := newRig(t, h.use)
	r.notify(thrown(acme, 1))
	r.pass(10 * time.Minute)
	text := r.take("[FAILED] invoices/acme: 1 file not delivered", "[WARNING] Waybill: alerts are not getting out by webhook")[1].Text
	r.wantText(text, "302 Found")
	if strings.Contains(text+r.outbox().LastError, "sesame") {
		t.Errorf("the address shows:\n%s", text)
	}
	h.status.Store(0)
	r.pass(time.Minute)
	r.take("[RESOLVED] Waybill: alerts are getting out by webhook again")
	if posts := h.posts(); len(posts) != 1 {
		t.Errorf("posts %q", posts)
	}
}

func TestRemovedSinkEmptiesItsOutbox(t *testing.T) {
	r := newRig(t, func(c *config.Config) {
		c.Alerts.Webhook = &config.Webhook{URL: flow.Secret("http://" + flowtest.DeadAddr(t) + "/sesame")}
	})
	r.notify(thrown(acme, 1))
	r.pass(time.Minute)
	if o := r.outbox(); !strings.Contains(o.LastError, "refused") || strings.Contains(o.LastError, "sesame") {
		t.Errorf("outbox %+v", o)
	}
	r.reload(func(c *config.Config) { c.Alerts.Webhook = nil })
	r.wantRest()
}

func TestWebhookForms(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.Webhook
		want     []string
	}{
		"slack":    {config.Webhook{}, []string{"text:[FAILED] invoices/acme: 1 file not delivered\n\n\"&lt;!channel&gt;\\.xml", "status:failed", "class:denied", "count:1", "waybill retry"}},
		"teams":    {config.Webhook{Format: "teams"}, []string{"type:message", "contentType:application/vnd.microsoft.card.adaptive", "type:AdaptiveCard", `text:"<!channel>\.xml`, "waybill retry"}},
		"template": {config.Webhook{Template: `{"says": "{{.Flow}}: {{.Text}}", "n": {{.Count}}}`}, []string{`map[n:1 says:invoices: "<!channel>\.xml could not`}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHook(t)
			c.settings.URL, c.settings.Flow = h.url, []string{"invoices"}
			r := newRig(t, func(cfg *config.Config) { cfg.Alerts.Webhook = &c.settings })
			n := thrown(acme, 1)
			n.Name, n.Failure.Cause = `"<!channel>\.xml`, strings.Repeat("x", 5000)
			r.notify(n, thrown(bank, 1))
			r.must(r.Flush(t.Context()))
			var posted map[string]any
			r.must(json.Unmarshal([]byte(h.posts()[0]), &posted))
			if len(h.posts()) != 1 {
				t.Errorf("%d posts", len(h.posts()))
			}
			r.wantText(fmt.Sprint(posted), c.want...)
		})
	}
}

func TestTeamsIsKnownByItsHost(t *testing.T) {
	for address, want := range map[flow.Secret]bool{
		"https://prod-1.westus.logic.azure.com:443/workflows/x": true, "https://a.environment.api.powerplatform.com/x": true, "https://hooks.slack.com/x": false,
	} {
		if isTeams(&config.Webhook{URL: address, Format: "auto"}) != want {
			t.Errorf("%s: want %v", address.Reveal(), want)
		}
	}
}

func syslogServer(t *testing.T) (*config.SystemLog, func() string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &config.SystemLog{Enabled: true, Address: "udp://" + conn.LocalAddr().String()}, func() string {
		packet := make([]byte, 1<<16)
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		n, _, _ := conn.ReadFrom(packet)
		return string(packet[:n])
	}
}

func TestSystemLog(t *testing.T) {
	settings, read := syslogServer(t)
	r := newRig(t, func(c *config.Config) { c.Alerts.SystemLog = settings })
	n := thrown(acme, 1)
	n.Failure.Cause = "first\n<0>second" + strings.Repeat("é", 5000)
	r.notify(n)
	r.pass(time.Minute)
	line := read()
	if !strings.HasPrefix(line, "<27>") || strings.Count(line, "\n") != 1 || len(line) > 2048 {
		t.Errorf("line %q", line)
	}
	r.wantText(line, " waybill[", "[FAILED] invoices/acme: 1 file not delivered. inv-1.xml", "first <0>second")
}

func TestHeartbeat(t *testing.T) {
	h := newHook(t)
	r := newRig(t, func(c *config.Config) { c.Alerts.Heartbeat = &config.Heartbeat{URL: h.url, Every: time.Minute} })
	r.pass(10 * time.Minute)
	r.work()
	if len(h.posts()) != 11 {
		t.Errorf("%d pings, want one at the start and one a minute", len(h.posts()))
	}
}

func TestSample(t *testing.T) {
	h, beat := newHook(t), newHook(t)
	settings, read := syslogServer(t)
	r := newRig(t, h.use, func(c *config.Config) {
		c.Alerts.SystemLog, c.Alerts.Heartbeat = settings, &config.Heartbeat{URL: beat.url, Every: time.Minute}
		c.Alerts.Routes = []config.AlertRoute{{AlertFilter: config.AlertFilter{Flow: []string{"payments"}}, To: []string{"gone@example.com"}}}
	})
	beat.status.Store(http.StatusNotFound)
	r.server.Script(func(_ smtptest.Stage, to string) error {
		if to == "gone@example.com" {
			return smtptest.Reply(550, "no such user")
		}
		return nil
	})
	var lines []string
	for _, result := range New(r.cfg, nil, Options{}).Test(t.Context()) {
		lines = append(lines, fmt.Sprintf("%s|%s|%v", result.Sink, result.Detail, result.Failure))
	}
	r.wantText(strings.Join(lines, "\n"), "mail|the server took it for admin@example.com", "gone@example.com: 550 no such user",
		"webhook|accepted|<nil>", "system_log|written|<nil>", "heartbeat||127.0.0.1", "404 Not Found")
	r.wantText(read()+h.posts()[0], "<28>", `"kind":"test"`)
	r.take("[WARNING] Waybill: this is only a test")
}

func TestDrillSendsNothing(t *testing.T) {
	h := newHook(t)
	r := newRig(t, h.use)
	r.cfg.Alerts.Heartbeat = &config.Heartbeat{URL: h.url, Every: time.Minute}
	var got []string
	r.Sink = New(r.cfg, r.store, Options{Now: r.time, Send: func(e Envelope) error {
		got = append(got, fmt.Sprint(e.Sink, e.To))
		return nil
	}})
	r.notify(thrown(acme, 1))
	r.pass(time.Minute)
	slices.Sort(got)
	if fmt.Sprint(got) != "[mail[admin@example.com] webhook[]]" || len(h.posts()) > 0 {
		t.Errorf("drilled %v, posted %v", got, h.posts())
	}
	r.take()
	r.wantRest()
}

func TestDeadStoreIsToldDirectly(t *testing.T) {
	r := newRig(t)
	r.must(r.store.Close())
	r.work()
	r.pass(50 * time.Second)
	r.take()
	r.pass(time.Hour)
	r.wantText(r.take("[FAILED] Waybill: the store is failing")[0].Text, "closed")
}

func TestMailThatCannotBeRecordedIsNotRepeated(t *testing.T) {
	r := newRig(t)
	r.server.Script(func(stage smtptest.Stage, _ string) error {
		if stage == smtptest.Taken {
			return r.store.Close()
		}
		return nil
	})
	r.notify(thrown(acme, 1))
	r.pass(10 * time.Second)
	r.server.Script(nil)
	r.store = openStore(t, r.dir, r.time)
	r.pass(time.Minute)
	r.take("[FAILED] invoices/acme: 1 file not delivered")
	r.wantRest()
}

// partner is the address of one of many connectors.
func partner(n int) flow.Address { return flow.At("invoices", fmt.Sprint("partner-", n)) }

func TestOutageAtManyConnectorsMakesNoStorm(t *testing.T) {
	r := newRig(t, func(c *config.Config) {
		c.Alerts.Routes = []config.AlertRoute{{AlertFilter: config.AlertFilter{Connector: []string{"partner-29?"}}, To: []string{"other@example.com"}, Instead: true}}
	})
	for n := range 300 {
		r.must(r.store.Notify(t.Context(), thrown(partner(n), n)))
		if n%20 == 19 {
			r.work()
			r.pass(2 * time.Second)
		}
	}
	r.pass(2 * time.Minute)
	r.wantRest()
	var subjects []string
	var all strings.Builder
	for _, m := range r.server.Mails() {
		subjects = append(subjects, m.To[0]+" "+m.Subject)
		all.WriteString(m.Text)
		for _, a := range m.Attachments {
			all.Write(a.Data)
		}
	}
	if want := []string{
		"admin@example.com [FAILED] Waybill: 250 more alerts (250 failed)", "admin@example.com [FAILED] Waybill: 20 more alerts (20 failed)",
		"other@example.com [FAILED] Waybill: 10 more alerts (10 failed)",
	}; !slices.Equal(subjects[maxSingles:], want) {
		t.Errorf("after the single mails came %q", subjects[maxSingles:])
	}
	for n := range 300 {
		if times := strings.Count(all.String(), fmt.Sprintf("inv-%d.xml", n)); times != 1 {
			t.Errorf("file %d is named %d times", n, times)
		}
	}

	r.read = len(subjects)
	r.notify(thrown(acme, 1), thrown(bank, 1))
	r.must(r.Flush(t.Context()))
	r.take("[FAILED] Waybill: 2 more alerts (2 failed)")
	r.pass(15 * time.Minute)
	r.notify(thrown(acme, 2), thrown(bank, 2))
	r.pass(10 * time.Second)
	r.take("[FAILED] invoices/acme: 1 more file not delivered", "[FAILED] payments/bank: 1 more file not delivered")
}

func TestHungSinkLeavesTheEngineIdle(t *testing.T) {
	r := newRig(t)
	r.notify(thrown(acme, 1))
	r.server.Script(func(smtptest.Stage, string) error {
		r.clock.Add(int64(mailTimeout))
		return smtptest.ErrHangUp
	})
	r.clock.Add(int64(time.Minute))
	r.work()
	if !r.next.After(r.time()) {
		t.Errorf("Work asks to be called at once, at %s", r.next)
	}
}
