package as2

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/as2/smime"
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

// An expectation is what a right MDN holds. It is the step's checkpoint.
type expectation struct {
	// MICs are those of every send. Settings may change between sends, while the partner answers
	// each with its first MDN.
	MICs []mdn.MIC `json:"mics"`
	// Optional says that an MDN without a MIC will do: pyas2 gives none for an unsigned message,
	// and an unsigned MDN proves nothing with one.
	Optional bool `json:"optional,omitempty"`

	messageID string
}

// messageID is the same for every send of a step. It cannot be guessed, since knowing it is all that
// an unsigned MDN proves, and it does not give away the step's token, which would stand in for an MDN.
func messageID(acks flow.Acks, step string) string {
	sum := sha256.Sum256([]byte("as2 " + acks.Token(step)))
	return smime.MessageID(fmt.Sprintf("%s.%x", step, sum[:8]))
}

func readExpectation(id string, checkpoint []byte) expectation {
	e := expectation{messageID: id}
	_ = json.Unmarshal(checkpoint, &e) // there is none yet, or another type of connector left it
	return e
}

// expect stores the MICs before the POST, since an MDN may come before that returns.
func (s *sender) expect(ctx context.Context, d flow.Delivery, id string, mics []mdn.MIC) (expectation, error) {
	e := readExpectation(id, d.Checkpoint)
	e.Optional = s.Sign == none || !s.MDNSigned
	for _, mic := range mics {
		if !slices.ContainsFunc(e.MICs, mic.Equal) {
			e.MICs = append(e.MICs, mic)
		}
	}
	checkpoint, err := json.Marshal(e)
	if err != nil || s.MDN == none || bytes.Equal(checkpoint, d.Checkpoint) {
		return e, err
	}
	return e, d.Save(ctx, checkpoint)
}

// A receivedMDN is an MDN with the bytes that prove it.
type receivedMDN struct {
	smime.Receipt
	evidence []byte
}

var secretHeaders = map[string]bool{"Authorization": true, "Proxy-Authorization": true, "Cookie": true, "Set-Cookie": true}

func readMDN(h http.Header, body []byte) (receivedMDN, error) {
	receipt, err := smime.ReadReceipt(h, body)
	return receivedMDN{receipt, evidenceOf(h, body)}, err
}

// evidenceOf returns an MDN with its HTTP header, but without any login.
func evidenceOf(h http.Header, body []byte) []byte {
	var header bytes.Buffer
	_ = h.WriteSubset(&header, secretHeaders) // a buffer takes all
	return slices.Concat(header.Bytes(), []byte("\r\n"), body)
}

// words returns the disposition and the partner's explanation.
func (m receivedMDN) words() string {
	if m.Text == "" {
		return line(string(m.Disposition))
	}
	return line(string(m.Disposition)) + " (" + line(m.Text) + ")"
}

// line makes outside text short and printable.
func line(text string) string { return httpx.Quote(text, "") }

// authenticate returns nil if the MDN has the signature that was asked for.
func (s *sender) authenticate(m receivedMDN, keys keys) *flow.Failure {
	if !s.MDNSigned {
		return nil
	}
	err := m.Verify(keys.trusted)
	switch {
	case err == nil:
		return nil
	case !m.Disposition.Success():
		// Partners cannot sign for a sender whom they do not know, so these words are worth passing on.
		f := s.refusal(m)
		f.Cause = fmt.Sprintf("an unverified MDN says %s; %v", m.words(), err)
		return f
	}
	f := flow.Fail(flow.Denied, "the MDN says %s, but %w", line(string(m.Disposition)), err).MayHaveDelivered()
	if errors.Is(err, smime.ErrUnsigned) {
		return f.WithHint("Ask the partner to sign its MDNs, or set mdn_signed: false.")
	}
	return f.WithHint("Ask the partner which certificate it signs with, and add that to partner.certificate.")
}

// refusal is the failure for an error MDN. One that complains of a duplicate says that the partner has the file.
func (s *sender) refusal(m receivedMDN) *flow.Failure {
	f := flow.Fail(flow.Denied, "%s refused the message: %s", s.Partner.ID, m.words())
	if m.Disposition.Duplicate() {
		return f.MayHaveDelivered().WithHint("The partner takes it for a repeat, so it probably has the file.")
	}
	return f.WithHint("%s", s.refusalHint(m.Disposition))
}

// judge returns the receipt that an authentic MDN is, and a failure unless it proves delivery.
func (s *sender) judge(m receivedMDN, e expectation) (flow.Receipt, *flow.Failure) {
	kind := "unsigned"
	if s.MDNSigned {
		kind = "signed"
	}
	receipt := flow.Receipt{
		Summary: fmt.Sprintf("%s MDN from %s", kind, s.Partner.ID), Ref: e.messageID,
		Disposition: line(string(m.Disposition)), MIC: line(m.MIC.String()), Evidence: m.evidence,
	}
	switch {
	case !m.Disposition.Success():
		return receipt, s.refusal(m)
	case smime.BareID(m.MessageID) != smime.BareID(e.messageID):
		return receipt, flow.Fail(flow.Denied, "the MDN is for another message, %q", line(m.MessageID)).MayHaveDelivered().
			WithHint("Ask the partner whether it has the file.")
	case m.MIC.Digest == nil && e.Optional, slices.ContainsFunc(e.MICs, m.MIC.Equal):
		return receipt, nil
	}
	return receipt, flow.Fail(flow.Denied, "the MDN has the MIC %q, but we sent %q", receipt.MIC, e.MICs[0]).MayHaveDelivered().
		WithHint("%s", s.micHint(m.MIC, e.MICs))
}
