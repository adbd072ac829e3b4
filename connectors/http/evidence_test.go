package http

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestKeyIsRefusedForOtherFields(t *testing.T) {
	in := startInbox(t, open)
	formFor := func(account string) string {
		return "--edge\r\nContent-Disposition: form-data; name=account\r\n\r\n" + account + "\r\n" + formOf("a")
	}
	first := post(t, in.URL+"/in", formFor("1001"), "Idempotency-Key: a", formType).want(t, http.StatusAccepted, "job")
	post(t, in.URL+"/in", formFor("1001"), "Idempotency-Key: a", formType).want(t, http.StatusAccepted, first.body)
	post(t, in.URL+"/in", formFor("2002"), "Idempotency-Key: a", formType).want(t, http.StatusUnprocessableEntity, "other content")
}

func TestStatusesThatLeaveTheOutcomeOpen(t *testing.T) {
	for status, unknown := range map[int]bool{301: false, 302: true, 303: true, 307: false, 503: false, 520: true, 521: false, 524: true} {
		p := startPartner(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		if f := attempt(t, buildSender(t, "url: %s", p.URL), "a.xml"); f == nil || f.Unknown != unknown || f.Held != (status == 302 || status == 303) {
			t.Errorf("%d: got %#v", status, f)
		}
	}
}

func TestAMissingValueDoesNotChangeTheAddress(t *testing.T) {
	p := startPartner(t, nil)
	const missing = `{{index .Header "X-Account"}}`
	for _, path := range []string{"/accounts/" + missing + "/payments", "/accounts/" + missing} {
		wantFailure(t, attempt(t, buildSender(t, "url: '%s%s'", p.URL, path), "a.xml"), flow.Failure{Class: flow.Rejected, Cause: "is empty"})
	}
	for _, path := range []string{"/{{.Name}}/", "/in?account=" + missing, `/{{or (index .Header "X-Account") "main"}}`} {
		wantSuccess(t, attempt(t, buildSender(t, "url: '%s%s'", p.URL, path), "a.xml"))
	}
}

func TestARepeatWithoutAnIDDoubles(t *testing.T) {
	for headers, want := range map[string]flow.Repeat{
		`{X-Team: ""}`:          flow.RepeatMarked,
		`{idempotency-key: ""}`: flow.RepeatDoubles,
		`{Idempotency-Key: "", X-Request-Id: "{{.Step}}"}`: flow.RepeatMarked,
	} {
		if got := buildSender(t, "{url: https://acme.example, headers: %s}", headers).settings.Traits().Repeat; got != want {
			t.Errorf("%s: got %v, want %v", headers, got, want)
		}
	}
}

func TestOnlyAWholePlainAnswerIsPassedOn(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"only a part": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusPartialContent) },
		"compressed": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "br")
			fmt.Fprint(w, "packed")
		},
	} {
		p := startPartner(t, answer)
		wantFailure(t, attempt(t, buildSender(t, "{url: %s, output: response}", p.URL), "a.xml"), flow.Failure{Class: flow.Rejected, Cause: want, Unknown: true})
		if got := p.last(t).Header.Get("Accept-Encoding"); got != "identity" {
			t.Errorf("asked for the encoding %q", got)
		}
	}
}

func TestAnAnswerMustFitItsDigest(t *testing.T) {
	p := startPartner(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-MD5", fmt.Sprintf("%x", md5.Sum([]byte("pay 100"))))
		fmt.Fprint(w, "pay 900")
	})
	receipt, err := buildSender(t, "{url: %s, output: response}", p.URL).Send(t.Context(), flowtest.Deliver(flowtest.Message("a.xml", nil)))
	must(t, err)
	defer receipt.Output.Body.(io.Closer).Close()
	_, err = io.ReadAll(receipt.Output.Body)
	wantFailure(t, flow.AsFailure(err), flow.Failure{Class: flow.Temporary, Cause: "does not fit", Unknown: true})
}

func TestAKeyInAHeadersTemplateIsMasked(t *testing.T) {
	p := startPartner(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "unknown "+r.Header.Get("X-Ticket"), http.StatusBadRequest)
	})
	s := buildSender(t, "{url: %s, headers: {X-Ticket: 'k3y-2f9c1e:{{.Name}}'}}", p.URL)
	wantFailure(t, attempt(t, s, "a.xml"), flow.Failure{Class: flow.Rejected, Cause: "unknown ***a.xml"})
}

func TestAnAckThatHintsAtAFailureIsNone(t *testing.T) {
	s, acks := startAcked(t, "http://"+flowtest.DeadAddr(t))
	url := s.ackURL(acks.Token(acks.Track(flowtest.Message("a.xml", nil)).Step))
	for _, body := range []string{`{"errors": ["no such account"]}`, `{"ok": false}`, `{"Success": false}`, `{"status": "FAILED"}`} {
		post(t, url, body).want(t, http.StatusBadRequest, "empty body")
	}
	post(t, url+"?error=no", "").want(t, http.StatusBadRequest, "empty body")
	post(t, url, `{"ok": true, "errors": [ ], "status": 200}`).want(t, http.StatusOK, "{}")
	if got := acks.Received(); len(got) != 1 {
		t.Errorf("got %+v, want the last alone", got)
	}
}

func TestAnotherAccountIsAnotherRecipient(t *testing.T) {
	recipient := func(keys string) string {
		return buildSender(t, "{url: https://acme.example, %s}", keys).settings.Traits().Recipient
	}
	for _, c := range []struct {
		keys    string
		differs bool
	}{
		{"auth: {basic: {username: %s, password: p}}", true},
		{"auth: {basic: {username: u, password: %s}}", false},
		{"auth: {oauth2: {token_url: https://acme.example/t, client_id: %s, client_secret: s}}", true},
		{"auth: {bearer: %s}", false},
		{"headers: {x-tenant: %s}", true},
		{"headers: {idempotency-key: %s}", true},
		{"headers: {X-Api-Key: %s}", false},
	} {
		if differs := recipient(fmt.Sprintf(c.keys, "a")) != recipient(fmt.Sprintf(c.keys, "b")); differs != c.differs {
			t.Errorf("%s: differs is %v", c.keys, differs)
		}
	}
}
