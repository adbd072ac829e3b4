package as2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/as2/smime"
	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

// Send is the type as2.send.
var Send = flow.Define("as2.send", "Sends files to a trading partner over AS2, and keeps the partner's receipt (MDN) as evidence.\n\n"+
	"By default it signs, encrypts and asks for a signed MDN in the HTTP answer. A failed POST or an error MDN is retried. "+
	"With `mdn: async`, an MDN that does not come within `resend.interval` makes a resend. "+
	"Every send of a step has the same Message-ID, so the partner can tell a repeat.", newSender, troubleRefused, troubleMDN)

type sender struct {
	*sendSettings
	env      flow.Env
	keyring  *keyring
	endpoint *httpx.Endpoint
	client   *httpx.Client
	registry *registry
}

func newSender(settings *sendSettings, env flow.Env) *sender {
	s := &sender{
		sendSettings: settings, env: env, keyring: &keyring{local: &settings.Local, partner: &settings.Partner, env: env},
		endpoint: httpx.NewEndpoint(settings.URL), client: httpx.NewClient(&settings.HTTP), registry: sharedRegistry(env),
	}
	s.registry.senders.add(s)
	return s
}

func (s *sender) Close() error {
	s.registry.senders.remove(s)
	return s.client.Close()
}

func (s *sender) Certificates() []flow.Certificate {
	return append(s.keyring.Certificates(), s.client.Certificates()...)
}

func (s *sender) Diagnose(ctx context.Context) []flow.Stage {
	return s.client.Diagnose(ctx, s.endpoint.Origin())
}

func (s *sender) names() smime.Names { return smime.Names{From: s.Local.ID, To: s.Partner.ID} }

func (s *sender) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	id := messageID(s.env.Acks, d.Step)
	receipt, err := s.send(ctx, d, id)
	receipt.Ref = id
	return receipt, err
}

func (s *sender) send(ctx context.Context, d flow.Delivery, id string) (flow.Receipt, error) {
	url, err := s.endpoint.URL(d.Message)
	if err != nil {
		return flow.Receipt{}, err
	}
	keys, err := s.keyring.current()
	if err != nil {
		return flow.Receipt{}, err
	}
	packed, err := s.pack(ctx, d.Message, id, keys)
	if err != nil {
		return flow.Receipt{}, err
	}
	defer packed.Close()
	expected, err := s.expect(ctx, d, id, packed.MICs)
	if err != nil {
		return flow.Receipt{}, err
	}

	flow.Note(ctx, "posting %s as %s, MIC %s", flow.Size(packed.Body.Size), id, packed.MICs[0])
	answer, err := s.client.Do(ctx, httpx.Request{
		URL: url, HostVaries: s.endpoint.HostVaries, Header: s.header(packed.Header, id),
		Message: d.Message, Open: packed.Body.Open, Size: packed.Body.Size,
	})
	if err != nil {
		return flow.Receipt{}, err
	}
	defer answer.Close()
	return s.conclude(answer, expected, keys)
}

func (s *sender) pack(ctx context.Context, m flow.Message, id string, keys keys) (*smime.Message, error) {
	if slices.Contains(strings.Split(strings.ReplaceAll(m.Name, `\`, "/"), "/"), "..") {
		return nil, flow.Fail(flow.Rejected, `the name %q holds ".." as a folder`, m.Name).WithHint("Rename the file.")
	}
	packer := smime.Packer{
		Algorithm: s.algorithm(), Cipher: cms.Cipher(s.Encrypt), Compression: s.compression(),
		AlsoSHA1: s.MDN != none && (!s.MDNSigned || s.Sign == none),
		SpoolDir: filepath.Join(s.env.Site.Data, "spool"), Seed: id, Now: s.env.Now(),
	}
	if s.Sign != none {
		packer.Signer = cms.Signer{Identity: keys.signer, PSS: s.PSS}
	}
	if s.OAEP {
		packer.OAEP = mdn.Algorithm(s.OAEPDigest).Hash()
	}
	if s.Encrypt != none {
		packer.Recipient = keys.recipient
	}
	body := smime.Body{Size: m.Payload.Size(), Write: func(w io.Writer) error { return copyPayload(ctx, w, m.Payload) }}
	packed, err := packer.Pack(smime.File(path.Base(m.Name), cmp.Or(s.ContentType, m.Header["Content-Type"]), body))
	if errors.Is(err, cms.ErrTooLongForGCM) {
		return nil, flow.Fail(flow.Rejected, "%w", err).WithHint("Set encrypt: aes256-cbc.")
	} else if err != nil {
		return nil, fmt.Errorf("cannot build the message: %w", err)
	}
	return packed, nil
}

// copyPayload heeds ctx between slices, since hashing a large file touches no network.
func copyPayload(ctx context.Context, w io.Writer, p flow.Payload) error {
	r, err := p.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	for ctx.Err() == nil {
		if _, err := io.CopyN(w, r, 4<<20); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (s *sender) header(h http.Header, id string) http.Header {
	s.names().Set(h, id)
	h.Set("Date", s.env.Now().UTC().Format(http.TimeFormat))
	h.Set("Subject", "AS2 message")
	asked := mdn.Request{Wanted: s.MDN != none, Signed: s.MDNSigned, Algorithms: []mdn.Algorithm{s.algorithm()}}
	if s.MDN == async {
		asked.URL = s.env.Site.PublicURL + s.MDNPath
	}
	asked.Set(h, "as2@waybill.invalid")
	return smime.Spelled(h)
}

// conclude reads the partner's answer to the POST.
func (s *sender) conclude(answer *httpx.Answer, expected expectation, keys keys) (flow.Receipt, error) {
	succeeded := answer.StatusCode/100 == 2
	if !smime.MayBeReceipt(answer.Header) {
		if !succeeded {
			return flow.Receipt{}, statusFailure(answer)
		}
		return s.withoutMDN(answer.Summary())
	}
	body, err := answer.ReadAll(smime.MaxReceipt)
	if err != nil {
		return flow.Receipt{}, err
	}
	got, err := readMDN(answer.Header, body)
	switch {
	case err != nil && !succeeded:
		return flow.Receipt{}, statusFailure(answer)
	case err != nil:
		return s.withoutMDN(fmt.Sprintf("%s with an unreadable MDN (%v)", answer.Heading(), err))
	case s.MDN == none:
		return s.unaskedMDN(answer, got)
	}

	if f := s.authenticate(got, keys); f != nil {
		if s.MDN == async && succeeded && got.Disposition.Success() {
			return s.withoutMDN(answer.Heading())
		}
		return flow.Receipt{Summary: "an MDN that is not authentic", Evidence: got.evidence}, f
	}
	receipt, f := s.judge(got, expected)
	if f != nil {
		return receipt, f
	}
	return receipt, nil
}

// unaskedMDN heeds an MDN that the partner sends all the same, since a refusal travels with HTTP 200.
func (s *sender) unaskedMDN(answer *httpx.Answer, got receivedMDN) (flow.Receipt, error) {
	receipt := flow.Receipt{Summary: answer.Heading(), Evidence: got.evidence}
	switch {
	case !got.Disposition.Success():
		return receipt, s.refusal(got)
	case answer.StatusCode/100 != 2:
		return receipt, statusFailure(answer).MayHaveDelivered()
	}
	return receipt, nil
}

func (s *sender) withoutMDN(summary string) (flow.Receipt, error) {
	if s.MDN == none || s.MDN == async {
		return flow.Receipt{Summary: summary, AwaitAck: s.MDN == async}, nil
	}
	return flow.Receipt{}, flow.Fail(flow.Denied, "no MDN came: %s", summary).MayHaveDelivered().
		WithHint("Check that url is the partner's AS2 address, and ask whether it sends synchronous MDNs.")
}

// statusFailure makes every 4xx denied: AS2 servers use them for faults in their setup, and refuse
// a file with an MDN.
func statusFailure(answer *httpx.Answer) *flow.Failure {
	f := answer.Failure()
	if answer.StatusCode/100 == 4 {
		f.Class = flow.Denied
	}
	return f
}
