package http

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/plumbing/router"
)

// startAcked returns a sender with ack: callback whose routes are served.
func startAcked(t *testing.T, partnerURL string) (*sender, *flowtest.Acks) {
	env, listener := flowtest.NewEnv(t), httptest.NewUnstartedServer(nil)
	env.Site.PublicURL = "http://" + listener.Listener.Addr().String()
	s := env.Build(t, Send, "{ack: callback, url: "+partnerURL+"}").(*sender)
	listener.Config.Handler = router.New(s.AckRoutes())
	listener.Start()
	t.Cleanup(listener.Close)
	return s, env.Acks
}

func TestAckMayComeEarlyAndAgain(t *testing.T) {
	p := startPartner(t, func(_ http.ResponseWriter, r *http.Request) {
		post(t, r.Header.Get("Waybill-Ack-URL"), "").want(t, http.StatusOK, "{}")
	})
	s, acks := startAcked(t, p.URL)
	step := acks.Track(flowtest.Message("a.xml", nil))
	for sends := 1; sends <= 2; sends++ {
		receipt, err := s.Send(t.Context(), step.Delivery())
		must(t, err)
		if got := acks.Received(); !receipt.AwaitAck || len(got) != sends || got[sends-1].Step != step.Step || got[sends-1].Refusal != nil {
			t.Fatalf("got %+v and %+v", receipt, got)
		}
	}
	if first, second := p.requests()[0].Header.Get("Waybill-Ack-URL"), p.last(t).Header.Get("Waybill-Ack-URL"); first != second {
		t.Errorf("a resend changed the address from %s to %s", first, second)
	}
}

func TestAckBodies(t *testing.T) {
	s, acks := startAcked(t, "http://"+flowtest.DeadAddr(t))
	url := s.ackURL(acks.Token(acks.Track(flowtest.Message("a.xml", nil)).Step))
	for body, why := range map[string]string{
		"\n": "", "{}": "", `{"status": "ok", "error": null}`: "", `{"error": ""}`: "", `{"error": false}`: "", `{"error": 0}`: "",
		`{"error": "no such\norder"}`: "no such order", `{"error": {"code": 7}}`: `{"code": 7}`,
	} {
		post(t, url, body).want(t, http.StatusOK, "{}")
		got := acks.Received()
		ack := got[len(got)-1]
		if string(ack.Receipt.Evidence) != body {
			t.Errorf("the evidence of %q is %q", body, ack.Receipt.Evidence)
		}
		if why == "" {
			wantSuccess(t, ack.Refusal)
		} else {
			wantFailure(t, ack.Refusal, flow.Failure{Class: flow.Denied, Cause: "refused it: " + why})
		}
	}
}

func TestWhatIsNoAck(t *testing.T) {
	s, acks := startAcked(t, "http://"+flowtest.DeadAddr(t))
	own, foreign := flowtest.Message("a.xml", nil), flowtest.Message("b.xml", nil)
	foreign.Connector = "as2"
	url := s.ackURL(acks.Token(acks.Track(own).Step))
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPut} {
		call(t, method, url, nil).want(t, http.StatusMethodNotAllowed, "")
	}
	for _, body := range []string{"error=no", `{"error": "cut`, `["error"]`} {
		post(t, url, body).want(t, http.StatusBadRequest, "empty body")
	}
	post(t, url, strings.Repeat(" ", int(largestAck)+1)).want(t, http.StatusRequestEntityTooLarge, "limit")
	for _, token := range []string{"", own.Step, acks.Token("gone"), acks.Token(acks.Track(foreign).Step)} {
		post(t, s.ackURL(token), "").want(t, http.StatusNotFound, "no delivery")
	}
	acks.Fail(flow.ErrUnavailable)
	post(t, url, "").want(t, http.StatusServiceUnavailable, "again later")
	if got := acks.Received(); got != nil {
		t.Errorf("got %+v", got)
	}
}

func TestAckTokenStaysOutOfCauses(t *testing.T) {
	p := startPartner(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "cannot reach "+r.Header.Get("Waybill-Ack-URL"), http.StatusBadRequest)
	})
	s, _ := startAcked(t, p.URL)
	wantFailure(t, attempt(t, s, "a.xml"), flow.Failure{Class: flow.Rejected, Cause: "/waybill/ack/test/connector/***"})
	if routes := buildSender(t, "url: %s", p.URL).AckRoutes(); routes != nil {
		t.Errorf("a sender without acks claims %v", routes)
	}
}

func TestOnlyAPlainlyGoodOutcomeConfirms(t *testing.T) {
	s, acks := startAcked(t, "http://"+flowtest.DeadAddr(t))
	url := s.ackURL(acks.Token(acks.Track(flowtest.Message("a.xml", nil)).Step))
	for _, body := range []string{
		`{"accepted": false}`, `{"rejected": true}`, `{"status": "declined"}`, `{"status": "RJCT"}`, `{"status": "pending"}`, `{"status": 422}`,
		`{"result": "NOK"}`, `{"errorMessage": "x"}`, `{"data": {"error": "x"}}`, `{"items": [{"status": "ok"}, {"status": "held"}]}`,
		`{"processed": false}`, `{"code": 500}`, `{"reason": "account closed"}`, `{"errors": [{"code": 0}]}`,
		`{"resultCode": "Refused"}`, `{"TxSts": "RJCT"}`, `{"event": "payment.failed"}`, `{"errcode": 40001}`, `{"code": "E102"}`, `{"decision": "DENY"}`,
		`{"approved": false}`, `{"messages": [{"severity": "ERROR"}]}`, `{"error": {"code": 0, "message": ""}, "success": true}`,
	} {
		post(t, url, body).want(t, http.StatusBadRequest, "empty body")
	}
	post(t, url+"?status=failed", "").want(t, http.StatusBadRequest, "empty body")
	if got := acks.Received(); got != nil {
		t.Fatalf("got %+v", got)
	}
	for _, body := range []string{
		`{"id": 7, "received": "2027-01-04"}`, `{"status": "Accepted", "errors": [], "failed": 0}`, `{"result": {"statusCode": 200}}`, `{"ok": true}`,
		`{"code": "00", "currency": "NOK", "fileName": "rejected.csv", "duplicate": false}`,
	} {
		post(t, url+"?source=erp", body).want(t, http.StatusOK, "{}")
	}
}
