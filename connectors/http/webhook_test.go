package http

import (
	"crypto/ed25519"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// The test vector of the Standard Webhooks libraries.
const (
	exampleSecret    = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	exampleID        = "msg_p5jXN8AQM9LWM0D4loKWxJek"
	exampleBody      = `{"test": 2432232314}`
	exampleSignature = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
)

func envAtExampleTime(t *testing.T) *flowtest.Env {
	env := flowtest.NewEnv(t)
	env.Now = func() time.Time { return time.Unix(1614265330, 0) }
	return env
}

func TestSendSignsWithEachKey(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	p := startPartner(t, nil)
	keys := exampleSecret + ", whsk_" + base64.StdEncoding.EncodeToString(private)
	s := envAtExampleTime(t).Build(t, Send, "{url: "+p.URL+", signature: {keys: ["+keys+"]}}").(*sender)
	m := flowtest.Message("a.json", []byte(exampleBody))
	m.Step = exampleID
	wantSuccess(t, attemptMessage(t, s, m))

	h := p.last(t).Header
	shared, asymmetric, _ := strings.Cut(h.Get("webhook-signature"), " v1a,")
	signature, _ := base64.StdEncoding.DecodeString(asymmetric)
	if h.Get("webhook-id") != exampleID || h.Get("webhook-timestamp") != "1614265330" || shared != exampleSignature ||
		!ed25519.Verify(public, []byte(exampleID+".1614265330."+exampleBody), signature) {
		t.Errorf("got %v", h)
	}
	wantFailure(t, attemptMessage(t, s, flowtest.MessageOf("big", flowtest.Large(int64(largestEd25519)+1))), flow.Failure{Class: flow.Rejected, Hint: "whsec_"})
}

func TestReceiveVerifies(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	encode := base64.StdEncoding.EncodeToString
	keys := "whsec_" + encode(make([]byte, 32)) + ", " + exampleSecret + ", whpk_" + encode(public)
	in := startInboxIn(t, envAtExampleTime(t), open+"signature: {keys: ["+keys+"]}")
	send := func(body, id, timestamp, signature string) answer {
		return post(t, in.URL+"/in", body, "webhook-id: "+id, "webhook-timestamp: "+timestamp, "webhook-signature: "+signature, "Idempotency-Key: "+signature)
	}
	asymmetric := "v1a," + encode(ed25519.Sign(private, []byte(exampleID+".1614265330."+exampleBody)))
	for _, signature := range []string{exampleSignature, asymmetric} {
		send(exampleBody+" ", exampleID, "1614265330", signature).want(t, http.StatusUnauthorized, "no signature matches")
		send(exampleBody, "other", "1614265330", signature).want(t, http.StatusUnauthorized, "no signature matches")
		send(exampleBody, exampleID, "1614265331", signature).want(t, http.StatusUnauthorized, "no signature matches")
	}
	for _, timestamp := range []string{"1614265029", "1614265631", "9223372036854775807", "-9223372036854775808"} {
		send(exampleBody, exampleID, timestamp, exampleSignature).want(t, http.StatusUnauthorized, "5m from our clock")
	}
	send(exampleBody, "a.b", "1614265330", exampleSignature).want(t, http.StatusUnauthorized, "full stop")
	post(t, in.URL+"/in", exampleBody).want(t, http.StatusUnauthorized, "are required")
	in.raw(t, "Content-Length: 16777217\r\n\r\n", wait).want(t, http.StatusRequestEntityTooLarge, "16 MiB")
	in.wantJobs(t, 0)
	if reports := in.env.Trouble.Reports(); reports != nil {
		t.Errorf("a stranger raised alerts: %v", reports)
	}

	first := send(exampleBody, exampleID, "1614265330", "v1,AAAA v2,x "+exampleSignature).want(t, http.StatusAccepted, "job")
	send(exampleBody, exampleID, "1614265330", asymmetric).want(t, http.StatusAccepted, first.body)
	if job := in.wantJobs(t, 1)[0]; job.Ref != exampleID || string(job.Data) != exampleBody {
		t.Errorf("got %+v", job)
	}
}
