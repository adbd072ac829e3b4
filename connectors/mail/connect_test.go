package mail_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-flow/waybill/connectors/mail"
	"github.com/waybill-flow/waybill/connectors/mail/imaptest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func diagnoses(t *testing.T, server *imaptest.Server) {
	account := server.NewAccount(t)
	plain, secure := account.SettingsAt(server.Addr), account.SettingsAt(server.TLSAddr)
	untrusting, _, _ := strings.Cut(plain, "ca:")
	for _, c := range []struct {
		settings, stage, words string
		class                  flow.Class
	}{
		{plain + "after: keep", "mailbox", "INBOX holds 0 mails", ""},
		{secure + "tls: implicit\nafter: move\nmove_to: Done", "move", "Done will be created", ""},
		{plain + "after: keep\nmailbox: Absent", "mailbox", "Check mailbox", flow.Denied},
		{strings.Replace(plain, imaptest.Password, "wrong", 1) + "after: keep", "login", "Check username and password", flow.Denied},
		{plain + "after: keep\ntls: implicit", "TLS", "Set tls to starttls", flow.Unreachable},
		{secure + "after: keep", "greeting", "Set tls to implicit", flow.Unreachable},
		{untrusting + "after: keep", "TLS", "stand beside host", flow.Denied},
	} {
		source, _ := flowtest.Build(t, mail.Receive, c.settings)
		stages := source.(flow.Diagnoser).Diagnose(t.Context())
		last := stages[len(stages)-1]
		var class flow.Class
		if last.Failure != nil {
			class, last.Detail = last.Failure.Class, last.Failure.Cause+" "+last.Failure.Hint
		}
		if last.Name != c.stage || class != c.class || !strings.Contains(last.Detail, c.words) {
			t.Errorf("ended at %s with %q %q, want %+v", last.Name, class, last.Detail, c)
		}
	}
}

func TestLogsInByXOAUTH2(t *testing.T) {
	t.Parallel()
	var issued, oldest atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/token" {
			fmt.Fprintf(w, `{"access_token": "token-%d", "token_type": "bearer", "expires_in": 3600}`, issued.Add(1))
			return
		}
		var number int64
		_, err := fmt.Sscanf(r.FormValue("token"), "token-%d", &number)
		fmt.Fprintf(w, `{"email": "user1", "active": "%t"}`, err == nil && number >= oldest.Load())
	}))
	defer provider.Close()
	server := imaptest.NewWithTokens(t, provider.URL+"/introspect")
	account, in := server.NewAccount(t), new(flowtest.Intake)
	oauth := "oauth: {token_url: " + provider.URL + "/token, client_id: waybill, client_secret: hush}"
	built, _ := flowtest.Build(t, mail.Receive, strings.Replace(account.SettingsAt(server.Addr), "password: "+imaptest.Password, oauth, 1)+"after: delete")
	source := built.(flow.Poller)
	must(t, account.Deliver(invoice("a")))
	must(t, source.Poll(t.Context(), in))
	must(t, source.Poll(t.Context(), in))
	if len(in.Jobs()) != 1 || issued.Load() != 1 {
		t.Fatalf("%d jobs, with %d tokens", len(in.Jobs()), issued.Load())
	}
	oldest.Store(2)
	must(t, source.Poll(t.Context(), in))
	oldest.Store(100)
	f := flow.AsFailure(source.Poll(t.Context(), in))
	if f != nil && !strings.Contains(f.Cause, "Authentication failed") {
		t.Errorf("the cause is %q, and not the server's refusal", f.Cause)
	}
	if f == nil || f.Class != flow.Denied || f.Outage != flow.LoginOutage || issued.Load() != 3 {
		t.Fatalf("with %d tokens, got %+v", issued.Load(), f)
	}
}

func TestFaultySettingsAreRefused(t *testing.T) {
	const login = "host: imap.example.com\nusername: u\npassword: p\n"
	for settings, words := range map[string]string{
		login + "after: move":                              "needs move_to",
		login + "after: move\nmove_to: inbox":              "choose another",
		login + "after: keep\nmove_to: Done":               "no effect",
		login + "after: keep\ntls: none":                   "in the clear",
		login + "after: keep\nfrom: acme.example":          "is not a sender",
		login + "after: keep\nfrom: []":                    "lists nobody",
		login + "after: keep\ninclude: '[a'":               "not a valid pattern",
		"host: imap.example.com\nusername: u\nafter: keep": "needs a password or oauth",
	} {
		_, err := config.DecodeSettings(mail.Receive, []byte(settings), t.TempDir(), flow.Site{})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
