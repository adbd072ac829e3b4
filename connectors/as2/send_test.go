package as2_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/as2"
	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/as2/smime"
	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/connectors/internal/entity"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// A reply is acme's MDN, as a test wants it.
type reply struct {
	mdn.Report
	signer cms.Identity
}

// replyTo returns the right MDN for a message that we sent.
func replyTo(p posting) reply {
	mic := must(smime.Opener{
		Identities: []cms.Identity{acme.Identity}, Trusted: pinned(us), MaxSize: 1 << 20, Algorithms: mdn.ParseRequest(p.header).Algorithms,
		Keep: func(a smime.Attachment) error { _, err := io.Copy(io.Discard, a.Body); return err },
	}.Open(entity.Entity{Header: textproto.MIMEHeader(p.header), Body: bytes.NewReader(p.body)}))
	return reply{mdn.Report{MessageID: p.header.Get("Message-ID"), Disposition: mdn.Processed, MIC: mic}, acme.Identity}
}

var ourNames = smime.Names{From: "us", To: "acme"}

func (r reply) answer() smime.Answer {
	return must(smime.NewAnswer(r.Report, mdn.Request{Signed: true}, cms.Signer{Identity: r.signer}, time.Now()))
}

func (r reply) posting() posting {
	a := r.answer()
	return posting{header: a.Header(ourNames), body: a.Body}
}

// replying returns the URL of a partner that changes its MDN before it answers.
func replying(t *testing.T, change func(*reply)) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		r := replyTo(posting{header: q.Header, body: must(io.ReadAll(q.Body))})
		change(&r)
		r.answer().Respond(w, ourNames)
	}))
}

func TestSynchronousMDNs(t *testing.T) {
	for name, c := range map[string]struct {
		setting string
		change  func(*reply)
		// cause is "" for success.
		cause   string
		unknown bool
	}{
		"right":                 {"", func(*reply) {}, "", false},
		"warning":               {"", func(r *reply) { r.Disposition = "Processed/Warning: duplicate-document" }, "", false},
		"no brackets":           {"", func(r *reply) { r.MessageID = smime.BareID(r.MessageID) }, "", false},
		"other spelling":        {"", func(r *reply) { r.MIC.Algorithm = "SHA256" }, "", false},
		"unsigned message":      {"sign: none", func(r *reply) { r.MIC = mdn.MIC{} }, "", false},
		"unsigned, as asked":    {"mdn_signed: false", func(r *reply) { r.signer = cms.Identity{} }, "", false},
		"error":                 {"", func(r *reply) { r.Disposition, r.Text = mdn.DecryptionFailed, "no such key" }, "decryption-failed (no such key)", false},
		"failure":               {"", func(r *reply) { r.Disposition = mdn.UnsupportedMIC }, "unsupported MIC-algorithms", false},
		"unsigned error":        {"", func(r *reply) { r.Disposition, r.signer = mdn.UnknownPartner, cms.Identity{} }, "unverified MDN says processed/error: unknown-trading-partner", false},
		"unsigned":              {"", func(r *reply) { r.signer = cms.Identity{} }, "not signed", true},
		"wrong signer":          {"", func(r *reply) { r.signer = other.Identity }, "does not fit the partner's certificate", true},
		"wrong MIC":             {"", func(r *reply) { r.MIC.Digest[0]++ }, "but we sent", true},
		"wrong MIC, unsigned":   {"sign: none", func(r *reply) { r.MIC.Digest[0]++ }, "but we sent", true},
		"no MIC":                {"", func(r *reply) { r.MIC = mdn.MIC{} }, "but we sent", true},
		"for another message":   {"", func(r *reply) { r.MessageID = "<other@waybill>" }, "another message", true},
		"duplicate":             {"", func(r *reply) { r.Disposition = "processed/Error: Duplicate-Document" }, "Duplicate-Document", true},
		"unasked":               {"mdn: none", func(r *reply) { r.signer, r.MIC = cms.Identity{}, mdn.MIC{} }, "", false},
		"unasked error":         {"mdn: none", func(r *reply) { r.Disposition = mdn.DecryptionFailed }, "decryption-failed", false},
		"error when async, too": {"mdn: async", func(r *reply) { r.Disposition = mdn.UnexpectedError }, "unexpected-processing-error", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			step := s.step()
			receipt, err := s.sender(replying(t, c.change), c.setting).Send(t.Context(), step.Delivery())
			if !strings.Contains(receipt.Ref, step.Step) || len(receipt.Evidence) == 0 || receipt.AwaitAck {
				t.Errorf("got the Ref %q and %d bytes of evidence", receipt.Ref, len(receipt.Evidence))
			}
			f := flow.AsFailure(err)
			if (f == nil) != (c.cause == "") || f != nil && (f.Class != flow.Denied || f.Unknown != c.unknown || f.Hint == "") {
				t.Fatalf("got %#v", f)
			}
			wantText(t, err, c.cause)
		})
	}
}

func TestAnMDNCountsWhateverItsStatus(t *testing.T) {
	for _, c := range []struct {
		setting   string
		signer    cms.Identity
		delivered bool
	}{
		{"mdn: sync", acme.Identity, true}, {"mdn: async", acme.Identity, true},
		{"mdn: sync", other.Identity, false}, {"mdn: async", other.Identity, false}, {"mdn: none", other.Identity, false},
	} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			r := replyTo(posting{header: q.Header, body: must(io.ReadAll(q.Body))})
			r.signer = c.signer
			p := r.posting()
			maps.Copy(w.Header(), p.header)
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = w.Write(p.body)
		}))
		s := newSite(t)
		receipt, err := s.sender(url, c.setting).Send(t.Context(), s.step().Delivery())
		if f := flow.AsFailure(err); (f == nil) != c.delivered || f != nil && !f.Unknown || receipt.AwaitAck {
			t.Errorf("%s: got %#v, and AwaitAck is %v", c.setting, f, receipt.AwaitAck)
		}
	}
}

func TestAnswersWithoutMDN(t *testing.T) {
	for status, want := range map[int]flow.Class{
		200: flow.Denied, 302: flow.Denied, 400: flow.Denied, 409: flow.Denied, 413: flow.Denied, 422: flow.Denied, 503: flow.Temporary,
	} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "their words", status) }))
		s := newSite(t)
		receipt, err := s.sender(url).Send(t.Context(), s.step().Delivery())
		if f := flow.AsFailure(err); f == nil || f.Class != want || f.Unknown != (status == 200 || status == 302) || receipt.Ref == "" {
			t.Errorf("%d: got %#v", status, f)
		}
		wantText(t, err, "their words")
	}
}

// sentAsync makes one asynchronous send, and returns what the partner got.
func sentAsync(t *testing.T, s *site, step *flowtest.Step, lines ...string) (flow.Target, posting) {
	t.Helper()
	posts := make(recorder, 1)
	sender := s.sender(serve(t, posts), append(lines, "mdn: async")...)
	if receipt, err := sender.Send(t.Context(), step.Delivery()); err != nil || !receipt.AwaitAck {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	return sender, posts.next(t)
}

func TestHeaders(t *testing.T) {
	s := newSite(t)
	for micalg, name := range map[string]string{"hyphen": "sha-384", "plain": "sha384"} {
		_, p := sentAsync(t, s, s.step(), "sign: sha384", "encrypt: none", "micalg: "+micalg, "content_type: application/edi-x12",
			`local: {id: Our Firm, certificate: KEYS/us.crt, key: KEYS/us.key}`, `headers: {Subject: "{{.Name}}"}`)
		for field, want := range map[string]string{
			"AS2-From": `"Our Firm"`, "AS2-To": "acme", "Subject": "a.edi", "Content-Length": fmt.Sprint(len(p.body)),
			"Receipt-Delivery-Option":          s.url + "/as2/mdn",
			"Disposition-Notification-Options": "signed-receipt-protocol=optional, pkcs7-signature; signed-receipt-micalg=optional, " + name,
		} {
			if got := p.header.Get(field); got != want {
				t.Errorf("%s is %q, want %q", field, got, want)
			}
		}
		wantText(t, p.header.Get("Content-Type"), "micalg="+name+";")
		wantText(t, string(p.body), "Content-Type: application/edi-x12\r\nContent-Transfer-Encoding: binary\r\n", string(payload))
	}
}

func TestResendKeepsIDAndSignedContent(t *testing.T) {
	s := newSite(t)
	step := s.step()
	_, first := sentAsync(t, s, step, "compress: true")
	s.Now = func() time.Time { return time.Now().Add(time.Hour) }
	_, second := sentAsync(t, s, step, "compress: true")
	if a, b := replyTo(first), replyTo(second); a.MessageID != b.MessageID || !a.MIC.Equal(b.MIC) {
		t.Errorf("first %+v, then %+v", a.Report, b.Report)
	}
}

func TestNothingIsPostedUntilTheMICIsStored(t *testing.T) {
	s, posts, full := newSite(t), make(recorder, 1), errors.New("disk full")
	step := s.step()
	step.FailSave(full)
	if _, err := s.sender(serve(t, posts), "mdn: async").Send(t.Context(), step.Delivery()); !errors.Is(err, full) || len(posts) > 0 {
		t.Errorf("got %v and %d posts", err, len(posts))
	}
}

func TestAsynchronousMDNs(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*reply)
		status int
		// ack is "positive", the refusal's words, or "" for none.
		ack string
	}{
		"right":          {func(*reply) {}, 200, "positive"},
		"error":          {func(r *reply) { r.Disposition = mdn.IntegrityCheckFailed }, 200, "integrity-check-failed"},
		"wrong MIC":      {func(r *reply) { r.MIC.Digest[0]++ }, 200, "but we sent"},
		"wrong signer":   {func(r *reply) { r.signer = other.Identity }, 403, ""},
		"unsigned":       {func(r *reply) { r.signer = cms.Identity{} }, 403, ""},
		"unsigned error": {func(r *reply) { r.signer, r.Disposition = cms.Identity{}, mdn.UnexpectedError }, 403, ""},
		"unknown step":   {func(r *reply) { r.MessageID = "<1@waybill>" }, 404, ""},
		"guessed ID":     {func(r *reply) { r.MessageID = strings.Split(r.MessageID, ".")[0] + ".0000000000000000@waybill>" }, 404, ""},
		"foreign ID":     {func(r *reply) { r.MessageID = "<1@elsewhere>" }, 404, ""},
		"too large":      {func(r *reply) { r.Text = strings.Repeat("x", smime.MaxReceipt) }, 400, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			step := s.step()
			_, sent := sentAsync(t, s, step)
			r := replyTo(sent)
			c.change(&r)
			status, acks := r.posting().post(t, s.url+"/as2/mdn").status, s.Acks.Received()
			if status != c.status || (len(acks) == 0) != (c.ack == "") || (s.reports() == "") == (c.ack == "") {
				t.Fatalf("got HTTP %d, %d acks, and the reports %q", status, len(acks), s.reports())
			}
			if c.ack == "" {
				return
			}
			if ack := acks[0]; ack.Step != step.Step || (ack.Refusal == nil) != (c.ack == "positive") || len(ack.Receipt.Evidence) == 0 {
				t.Errorf("got %+v", ack)
			} else if ack.Refusal != nil {
				wantText(t, ack.Refusal, c.ack)
			}
		})
	}
}

func TestMDNAtAnyOfOurAddresses(t *testing.T) {
	s := newSite(t)
	s.receiver()
	s.receiver("path: /other", "partner: {id: other, certificate: KEYS/other.crt}")
	_, sent := sentAsync(t, s, s.step())
	for i, path := range []string{"/as2/mdn", "/as2", "/other", "/", "/any/where"} {
		p := replyTo(sent).posting()
		delete(p.header, "Message-ID")
		p.header.Set("Authorization", "Bearer secret")
		if status, acks := p.post(t, s.url+path).status, s.Acks.Received(); status != 200 || len(acks) != i+1 || acks[i].Refusal != nil {
			t.Fatalf("%s: HTTP %d, %d acks; %s", path, status, len(acks), s.reports())
		} else if bytes.Contains(acks[i].Receipt.Evidence, []byte("secret")) {
			t.Error("the evidence holds a login")
		}
	}
	s.wantJobs(0)
}

func TestOnePartnerCannotAcknowledgeForAnother(t *testing.T) {
	s := newSite(t)
	_, sent := sentAsync(t, s, s.step())
	s.Address = "flow/other"
	s.sender("http://127.0.0.1:1", "mdn: async", "partner: {id: other, certificate: KEYS/other.crt}")
	r := replyTo(sent)
	r.signer = other.Identity
	p := r.posting()
	p.header["AS2-From"] = []string{"other"}
	if status := p.post(t, s.url+"/as2/mdn").status; status != 403 || len(s.Acks.Received()) > 0 {
		t.Errorf("got HTTP %d", status)
	}
}

func TestMDNAfterReload(t *testing.T) {
	s := newSite(t)
	step := s.step()
	old, sent := sentAsync(t, s, step)
	// The new connector trusts another certificate too, and its resend has another MIC.
	renewed, _ := sentAsync(t, s, step, "sign: sha512", "partner: {id: acme, certificate: [KEYS/acme.crt, KEYS/other.crt]}")
	old.(io.Closer).Close()
	r := replyTo(sent)
	r.signer = other.Identity
	if status, acks := r.posting().post(t, s.url+"/as2/mdn").status, s.Acks.Received(); status != 200 || len(acks) != 1 || acks[0].Refusal != nil {
		t.Fatalf("got HTTP %d, %+v; %s", status, acks, s.reports())
	}
	renewed.(io.Closer).Close()
	if status := r.posting().post(t, s.url+"/as2/mdn").status; status != 503 {
		t.Errorf("with the connector gone: HTTP %d", status)
	}
}

func TestMDNIsAnsweredOnlyOnceStored(t *testing.T) {
	s := newSite(t)
	_, sent := sentAsync(t, s, s.step())
	s.Acks.Fail(flow.ErrUnavailable)
	if status := replyTo(sent).posting().post(t, s.url+"/as2/mdn").status; status != 503 {
		t.Errorf("got HTTP %d", status)
	}
}

func TestRolloverOnSending(t *testing.T) {
	s := newSite(t)
	s.Site.Timezone = time.FixedZone("east", 3600)
	for now, want := range map[string]*as2test.Partner{
		"2030-02-28T22:59:59Z": {Local: acme, Remote: us},
		"2030-02-28T23:00:00Z": {Local: acme, Remote: as2test.Party{ID: "us", Identity: other.Identity}},
		"2030-04-01T00:00:00Z": {Local: as2test.Party{ID: "acme", Identity: other.Identity}, Remote: as2test.Party{ID: "us", Identity: other.Identity}},
	} {
		s.Now = func() time.Time { return must(time.Parse(time.RFC3339, now)) }
		server := httptest.NewServer(want)
		sender := s.Build(t, as2.Send, settings("url: "+server.URL,
			"local: {id: us, certificate: [KEYS/us.crt, KEYS/other.crt], key: [KEYS/other.key, KEYS/us.key], switch_at: 2030-03-01}",
			"partner: {id: acme, certificate: [KEYS/acme.crt, KEYS/other.crt], switch_at: 2030-04-01T00:00:00Z}"))
		if _, err := sender.(flow.Target).Send(t.Context(), s.step().Delivery()); err != nil {
			t.Errorf("at %s: %v", now, err)
		}
		server.Close()
		if listed := sender.(flow.CertificateUser).Certificates(); len(listed) != 4 || listed[2].Key != "partner.certificate" || listed[2].Subject != "CN=acme" {
			t.Errorf("got %+v", listed)
		}
	}
}
