package http

import (
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestBadSettings(t *testing.T) {
	const url = "url: http://127.0.0.1/\n"
	for _, c := range []struct {
		typ            flow.Type
		settings, want string
	}{
		{Receive, "path: /in", `lacks the key "auth"`},
		{Receive, "path: /in\nauth:", "auth"},
		{Receive, "{path: /in, auth: {}}", "exactly one"},
		{Receive, "{path: /in, auth: {bearer: ' '}}", "must not be empty"},
		{Receive, "{path: /in, auth: hunter2}", "write none"},
		{Receive, "{path: /in, auth: {bearer: hunter2, basic: {username: a, password: b}}}", "exactly one"},
		{Receive, "{path: /in, auth: {basic: {username: a}}}", "needs a password"},
		{Receive, "{path: in, auth: none}", "start with a slash"},
		{Receive, "{path: /*/in, auth: none}", "final /*"},
		{Receive, "{path: /waybill/ack/a, auth: none}", "acknowledgments"},
		{Receive, open + "keep_headers: cookie", "store the login"},
		{Receive, open + "signature: {keys: hunter2}", "echo whsec_$("},
		{Receive, open + "signature: {keys: whsk_" + strings.Repeat("A", 43) + "}", "whpk_"},
		{Send, "url: partner.example/in?key=hunter2", "http:// or https://"},
		{Send, `url: "{{.Name}}"`, "http:// or https://"},
		{Send, "url: http://127.0.0.1:99999/", "whole URL"},
		{Send, url + "method: GET", "POST"},
		{Send, url + "auth: hunter2", "write none"},
		{Send, url + "auth: {bearer: ''}", "must not be empty"},
		{Send, url + "auth: {basic: {username: 'a:hunter2'}}", "colon"},
		{Send, url + "auth: {oauth2: {token_url: /token, client_id: a, client_secret: hunter2}}", "token_url must be"},
		{Send, url + "auth: {bearer: hunter2}\nheaders: {authorization: x}", "also set by auth"},
		{Send, url + "headers: {X Key: hunter2}", "not a header's name"},
		{Send, url + `headers: {X-Key: "hunter2\nx"}`, "one line"},
		{Send, url + "headers: {X-A: a, x-a: b}", "set twice"},
		{Send, url + "headers: {content-length: '1'}", "follows from the file"},
		{Send, url + "headers: {Content-Type: a/b}\nmultipart: {}", "its own Content-Type"},
		{Send, url + "proxy: us:hunter2@proxy:3128", "proxy must be"},
		{Send, url + "tls: {ca: missing.pem}", "missing.pem"},
		{Send, url + "ack: callback\noutput: response", "remove output or ack"},
	} {
		_, err := config.DecodeSettings(c.typ, []byte(c.settings), t.TempDir(), flow.Site{})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q and no secret", c.settings, err, c.want)
		}
	}
}

func TestWarnsOfAnAckAddressThatThePartnerCannotReach(t *testing.T) {
	for _, c := range []struct {
		public, partner string
		warns           bool
	}{
		{"http://127.0.0.1:8480", "https://acme.example", true}, {"http://0.0.0.0:8480", "https://{{.Stem}}.example", true},
		{"http://:8480", "https://acme.example", true}, {"http://127.0.0.1:8480", "http://localhost:9000", false},
		{"https://b2b.example", "https://acme.example", false},
	} {
		settings := flowtest.NewEnv(t).Settings(t, Send, "ack: callback\nurl: "+c.partner).(*sendSettings)
		if got := settings.Check(flow.Site{PublicURL: c.public}); (len(got) == 1 && got[0].Warning) != c.warns {
			t.Errorf("%+v: got %v", c, got)
		}
		if traits := settings.Traits(); !traits.Acks || traits.ColdWorkers != 32 {
			t.Errorf("got %+v", traits)
		}
	}
}
