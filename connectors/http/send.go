package http

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/filetype"
	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

// Send is the type http.send.
var Send = flow.Define("http.send", `Sends each file to a URL as one HTTP request.

Any 2xx answer is success, unless succeed_if or reject_if says otherwise, and redirects are not followed. Every attempt at a file carries the same Idempotency-Key,
and its name in Content-Disposition. With `+"`ack: callback`"+` the step also waits for the partner to confirm it.`, newSender)

type sendSettings struct {
	URL              flow.Template `yaml:"url" required:"true" doc:"Where files go. It is a template whose inserted values are percent-encoded."`
	Method           string        `yaml:"method" default:"POST" enum:"POST,PUT,PATCH" doc:"The request's method."`
	httpx.Settings   `yaml:",inline"`
	httpx.Conditions `yaml:",inline"`
	Ack              string        `yaml:"ack" default:"none" enum:"none,callback" doc:"With callback, the request carries Waybill-Ack-URL, and the step waits for a POST there under its resend rule."`
	Multipart        *outgoingForm `yaml:"multipart" doc:"Sends the file inside a multipart/form-data form."`
	Signature        *signing      `yaml:"signature" doc:"Signs each request as Standard Webhooks says."`
	Output           string        `yaml:"output" default:"message" enum:"message,response" doc:"What goes down the blue path: the message that was sent, or the body of the partner's answer."`
	MaxResponse      flow.Size     `yaml:"max_response" default:"1GiB" min:"1B" doc:"The largest answer that output: response passes on."`
}

func (s *sendSettings) awaitsAck() bool      { return s.Ack == "callback" }
func (s *sendSettings) passesResponse() bool { return s.Output == "response" }

func (s *sendSettings) Traits() flow.Traits {
	traits := flow.Traits{Workers: 96, ColdWorkers: 32, Acks: s.awaitsAck(), PassesAnswer: s.passesResponse(), MayKeepEach: true}
	traits.Recipient = s.recipient()
	// Files of different names may then replace each other.
	traits.NeedsOrder = s.Method == http.MethodPut && !s.URL.IsConstant() && !strings.Contains(s.URL.String(), ".Name")
	if !s.marksRepeats() {
		traits.Repeat = flow.RepeatDoubles
	}
	return traits
}

// recipient is the URL, and what else may choose the partner's account or mark a repeat. A secret does
// not count, since it is renewed for the same account.
func (s *sendSettings) recipient() string {
	parts := []string{s.URL.String()}
	if basic := s.Auth.Basic; basic != nil {
		parts = append(parts, "user "+basic.Username)
	}
	if oauth2 := s.Auth.OAuth2; oauth2 != nil {
		parts = append(parts, "client "+oauth2.ClientID)
	}
	for name, value := range s.Headers {
		if !isSecret(http.CanonicalHeaderKey(name)) || strings.Contains(value.String(), ".Step") {
			parts = append(parts, strings.ToLower(name)+": "+value.String())
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

// marksRepeats says that a request carries an ID by which the partner can tell a second copy.
func (s *sendSettings) marksRepeats() bool {
	removed := false
	for name, value := range s.Headers {
		if strings.Contains(value.String(), ".Step") {
			return true
		}
		removed = removed || value.IsZero() && strings.EqualFold(name, "Idempotency-Key")
	}
	return !removed || s.Signature != nil || strings.Contains(s.URL.String(), ".Step")
}

func (s *sendSettings) Check(site flow.Site) []flow.Problem {
	endpoint := httpx.NewEndpoint(s.URL)
	if problems := endpoint.Check("url"); problems != nil {
		return problems
	}
	var problems []flow.Problem
	for name := range s.Headers {
		if s.Multipart != nil && strings.EqualFold(name, "Content-Type") {
			problems = append(problems, flow.Problem{Key: "headers." + name, Text: "a form sets its own Content-Type; remove this header, or multipart"})
		}
	}
	if !s.awaitsAck() {
		return problems
	}
	if s.passesResponse() {
		problems = append(problems, flow.Problem{Key: "output", Text: "with ack: callback the answer is not the partner's last word; remove output or ack"})
	}
	public, err := url.Parse(site.PublicURL)
	if partner := endpoint.Origin(); err == nil && httpx.IsLocal(public) && (partner == nil || !httpx.IsLocal(partner)) {
		problems = append(problems, flow.Problem{Key: "ack", Warning: true,
			Text: "the partner is told to send its acks to " + site.PublicURL + ", which it cannot reach from another machine; set public_url"})
	}
	return problems
}

type sender struct {
	*httpx.Client
	settings *sendSettings
	env      flow.Env
	endpoint *httpx.Endpoint
}

func newSender(s *sendSettings, env flow.Env) *sender {
	return &sender{httpx.NewClient(&s.Settings), s, env, httpx.NewEndpoint(s.URL)}
}

// Destination implements flow.Overwriter, since a PUT replaces what its URL names (RFC 9110, 9.3.4).
func (s *sender) Destination(m flow.Message) string {
	if s.settings.Method != http.MethodPut {
		return ""
	}
	if s.settings.URL.IsConstant() {
		return m.Name // such a URL is often an inbox, where files of different names leave each other alone
	}
	address, err := s.endpoint.URL(m)
	if err != nil {
		return "" // Send reports it
	}
	return address.String()
}

// Send makes one request.
func (s *sender) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	request, err := s.request(d.Message)
	if err != nil {
		return flow.Receipt{}, err
	}
	answer, err := s.Do(ctx, request)
	if err != nil {
		return flow.Receipt{}, err
	}
	failure := answer.FailureUnder(s.settings.Conditions)
	if failure == nil && s.settings.passesResponse() {
		failure = unusable(answer)
	}
	if failure == nil && s.settings.passesResponse() {
		return flow.Receipt{Summary: answer.Heading(), Output: s.output(d.Message, answer)}, nil
	}
	defer answer.Close()
	if failure != nil {
		return flow.Receipt{}, failure
	}
	return flow.Receipt{Summary: answer.Summary(), AwaitAck: s.settings.awaitsAck()}, nil
}

func (s *sender) request(m flow.Message) (r httpx.Request, err error) {
	r = httpx.Request{Method: s.settings.Method, HostVaries: s.endpoint.HostVaries, Message: m}
	r.URL, err = s.endpoint.URL(m)
	if err != nil {
		return r, err
	}
	r.Header = http.Header{"Idempotency-Key": {`"` + m.Step + `"`}}
	if s.settings.passesResponse() {
		r.Header.Set("Accept-Encoding", "identity") // without it, a server may choose any
	}
	body, bodyType := content{payload: m.Payload}, contentType(m)
	if form := s.settings.Multipart; form == nil {
		r.Header.Set("Content-Disposition", disposition(m.Name))
	} else {
		body, bodyType, err = form.wrap(m)
		if err != nil {
			return r, err
		}
	}
	r.Header.Set("Content-Type", bodyType)
	r.Open, r.Size = body.open, body.size()
	if s.settings.awaitsAck() {
		token := s.env.Acks.Token(m.Step)
		r.Header[headerAckURL], r.Secrets = []string{s.ackURL(token)}, []string{token}
	}
	if s.settings.Signature != nil {
		err = s.settings.Signature.sign(r.Header, m.Step, s.env.Now(), body)
	}
	return r, err
}

// unusable refuses an answer whose body is not the whole file as it is.
func unusable(answer *httpx.Answer) *flow.Failure {
	var why string
	switch encoding := answer.Header.Get("Content-Encoding"); {
	case answer.StatusCode == http.StatusPartialContent:
		why = "only a part of its body"
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		why = "a compressed body"
	default:
		return nil
	}
	return flow.Fail(flow.Rejected, "%s, with %s", answer.Heading(), why).MayHaveDelivered().
		WithHint("The partner has the file. Ask it to answer with the whole body, and without a Content-Encoding.")
}

// output names the answer after the message, with the extension of its own type.
func (s *sender) output(m flow.Message, answer *httpx.Answer) *flow.File {
	name := m.Name
	if ext := filetype.Extension(answer.Header.Get("Content-Type")); ext != "" {
		name = strings.TrimSuffix(name, path.Ext(name)) + ext
	}
	// The message's headers go on, as through a processor, but not those that name its sender.
	header := derive.Header(m, "")
	maps.DeleteFunc(header, func(name, _ string) bool { return flow.IsOwnHeader(name) })
	maps.Copy(header, harmless(answer.Header))
	return &flow.File{Name: name, Header: header, Body: &response{answer: answer, body: httpx.CheckDigests(answer.Header, answer), limit: s.settings.MaxResponse}}
}

// A response streams an answer up to a limit.
type response struct {
	answer      *httpx.Answer
	body        io.Reader
	read, limit flow.Size
}

func (r *response) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if errors.Is(err, httpx.ErrDigest) {
		return 0, flow.Fail(flow.Temporary, "%s, but %w", r.answer.Heading(), err).MayHaveDelivered()
	}
	r.read += flow.Size(n)
	if r.read > r.limit || r.answer.ContentLength > int64(r.limit) {
		return 0, flow.Fail(flow.Rejected, "%s, with a body over %s", r.answer.Heading(), r.limit).MayHaveDelivered().
			WithHint("The partner has the file. Raise max_response before you retry.")
	}
	return n, err
}

func (r *response) Close() error { return r.answer.Close() }

// Diagnose sends the partner no request.
func (s *sender) Diagnose(ctx context.Context) []flow.Stage {
	return s.Client.Diagnose(ctx, s.endpoint.Origin())
}
