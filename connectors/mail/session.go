package mail

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
	"github.com/waybill-flow/waybill/flow/plumbing/oauth"
)

// logoutPatience is the wait for a goodbye, on which nothing depends.
const logoutPatience = 2 * time.Second

// stageMailbox is the stage that selects the mailbox.
const stageMailbox = "mailbox"

// greeted is the detail of a stage "greeting" that has passed.
const greeted = "the server answers"

// A session is one connection, with the mailbox selected.
type session struct {
	*settings
	ctx    context.Context
	tokens *oauth.Client
	link   *link
	client *imapclient.Client
	stages netcheck.Stages
	// secrets are what the login sent, which a server may quote back.
	secrets  []string
	selected *imap.SelectData
}

// open connects, logs in and selects the mailbox. Close the session even if that fails.
func (s *session) open(readOnly bool) error {
	opened := s.connect() && s.greet() && s.try("login", s.login)
	if opened {
		s.link.unlimit() // from here on the engine's idle_timeout applies
		s.try(stageMailbox, func() (string, error) { return s.selectMailbox(readOnly) })
	}
	if f := s.stages[len(s.stages)-1].Failure; f != nil {
		return f
	}
	return nil
}

func (s *session) try(stage string, run func() (detail string, err error)) bool {
	detail, err := run()
	return s.stages.Add(stage, detail, err)
}

func (s *session) close() {
	if s.link == nil {
		return
	}
	if s.selected != nil {
		// Unlike CLOSE, LOGOUT does not expunge what people have marked as deleted.
		s.link.limit(logoutPatience)
		_ = s.client.Logout().Wait()
	}
	s.link.Close()
	if s.client != nil {
		<-s.client.Closed()
	}
}

func (s *session) connect() bool {
	conn := s.stages.Connect(s.ctx, s.address())
	if conn != nil {
		s.link = newLink(s.ctx, conn)
	}
	return conn != nil
}

func (s *session) greet() bool {
	switch s.mode() {
	case flow.SMTPImplicit:
		return s.try("TLS", s.handshake) && s.try("greeting", s.awaitGreeting)
	case flow.SMTPStartTLS:
		return s.try("greeting", s.awaitClearText) && s.try("TLS", s.startTLS)
	}
	return s.try("greeting", func() (string, error) {
		if _, err := s.awaitClearText(); err != nil {
			return "", err
		}
		s.client = imapclient.New(s.link, nil)
		return s.awaitGreeting()
	})
}

func (s *session) handshake() (string, error) {
	config, err := s.trust().Config(s.Host)
	if err != nil {
		return "", err
	}
	s.link.limit(netcheck.Timeout)
	conn, err := netcheck.Handshake(s.ctx, s.link, config)
	if err != nil {
		return "", s.unreachable("no TLS with", err)
	}
	s.client = imapclient.New(conn, nil)
	return netcheck.Describe(conn.ConnectionState()), nil
}

func (s *session) awaitGreeting() (string, error) {
	if err := s.client.WaitGreeting(); err != nil {
		return "", s.unreachable("no IMAP greeting from", err)
	}
	return greeted, nil
}

// awaitClearText tells a slow server, which is waited for, from one that is itself waiting for a TLS handshake.
func (s *session) awaitClearText() (string, error) {
	err := s.link.awaitWord(netcheck.TLSSuspicion)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		ctx, cancel := context.WithTimeout(s.ctx, netcheck.Timeout/3)
		defer cancel()
		if s.trust().Spoken(ctx, s.Host, s.address()) {
			return "", flow.Fail(flow.Unreachable, "the mail server %s expects TLS from the first byte", s.address()).
				WithHint("Set tls to implicit, or use the server's STARTTLS port, usually 143.")
		}
		err = s.link.awaitWord(netcheck.Timeout)
	}
	if err != nil {
		return "", s.unreachable("no IMAP greeting from", err)
	}
	s.link.limit(netcheck.Timeout)
	return greeted, nil
}

func (s *session) startTLS() (detail string, err error) {
	config, err := s.trust().Config(s.Host)
	if err != nil {
		return "", err
	}
	// go-imap keeps the secured connection to itself.
	described := make(chan string, 1)
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		select {
		case described <- netcheck.Describe(state):
		default: // a renegotiation
		}
		if verify == nil {
			return nil
		}
		return verify(state)
	}
	s.client, err = imapclient.NewStartTLS(s.link, &imapclient.Options{TLSConfig: config})
	if isRefusal(err) {
		return "", s.unreachable("no STARTTLS at", err).WithHint("Use the server's TLS port, usually 993, with tls: implicit.")
	}
	if err != nil {
		return "", s.unreachable("no TLS with", err)
	}
	return <-described, nil
}

func (s *session) selectMailbox(readOnly bool) (string, error) {
	selected, err := s.client.Select(s.Mailbox, &imap.SelectOptions{ReadOnly: readOnly}).Wait()
	if err != nil {
		return "", s.failure("open the mailbox "+s.Mailbox, err, "Check mailbox. Some servers write a sub-folder as INBOX.Orders, others as INBOX/Orders.")
	}
	s.selected = selected
	if selected.NumMessages > flow.MaxListed {
		return "", flow.Fail(flow.Denied, "the mailbox %s holds more than %s", s.Mailbox, flow.Plural(flow.MaxListed, "mail")).
			WithHint("Move old mail to another folder.")
	}
	return s.Mailbox + " holds " + flow.Plural(int(selected.NumMessages), "mail"), nil
}

// isRefusal says that the server has answered NO or BAD, so the connection is still good.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*imap.Error](err)
	return refused
}

func responseCode(err error) imap.ResponseCode {
	if refusal, ok := errors.AsType[*imap.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// failure classes the error of a command. The hint is for a refusal that will not pass by itself.
func (s *session) failure(what string, err error, hint string) *flow.Failure {
	if f := netcheck.TLSFailure(s.address(), err); f != nil {
		return f
	}
	f := flow.Fail(flow.Temporary, "cannot %s at %s: %w", what, s.address(), s.explain(err))
	switch responseCode(err) {
	case imap.ResponseCodeUnavailable, imap.ResponseCodeInUse, imap.ResponseCodeLimit, imap.ResponseCodeServerBug:
		return f
	}
	if isRefusal(err) {
		f.Class, f.Hint = flow.Denied, hint
	}
	return f
}

func (s *session) unreachable(what string, err error) *flow.Failure {
	f := netcheck.TLSFailure(s.address(), err)
	if f == nil {
		return flow.Fail(flow.Unreachable, "%s the mail server %s: %w", what, s.address(), s.explain(err)).
			WithHint("Check host, port and tls.")
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return f.WithHint("This port does not start with TLS. Set tls to starttls, or use the server's TLS port, usually 993.")
	}
	if f.Hint != "" {
		f.Hint += " For mail, the TLS settings stand beside host."
	}
	return f
}

// explain gives a refusal as the server wrote it and other errors in plain words, without secrets.
func (s *session) explain(err error) error {
	text := netcheck.Plain(err).Error()
	switch refusal, refused := errors.AsType[*imap.Error](err); {
	case refused && refusal.Code != "":
		text = "[" + string(refusal.Code) + "] " + refusal.Text
	case refused:
		text = refusal.Text
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		text = "it did not answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		text = "the connection was lost"
	}
	return reworded{flow.Redact(timing.ReplaceAllString(text, ""), s.secrets...), err}
}

// timing is what Dovecot adds to its answers, and would make each repeat of a cause look new.
var timing = regexp.MustCompile(` \([0-9.+ ]+ secs\)\.?$`)

type reworded struct {
	text string
	err  error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.err }
