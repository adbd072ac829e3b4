package mail

import (
	"net"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/mailauth"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
)

func (s *session) login() (string, error) {
	if s.mode() == flow.SMTPNoTLS && !s.link.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		return "", flow.Fail(flow.Denied, "will not log in to %s without encryption", s.address()).
			WithHint("Set tls to implicit or starttls.").During(flow.LoginOutage)
	}
	if s.OAuth != nil {
		return "as " + s.Username + " by XOAUTH2", s.loginByToken()
	}
	password := s.Password.Reveal()
	s.secrets = append(s.secrets, password)
	var err error
	switch offered := s.client.Caps(); {
	case offered.Has(imap.AuthCap("PLAIN")):
		err = s.authenticate(mailauth.Plain(s.Username, password))
	case offered.Has(imap.CapLoginDisabled):
		return "", flow.Fail(flow.Denied, "the mail server %s takes no password on this connection", s.address()).
			WithHint("Check tls. Microsoft 365 needs oauth in place of password.").During(flow.LoginOutage)
	default:
		err = s.client.Login(s.Username, password).Wait()
	}
	return "as " + s.Username, s.loginFailure(err, "Check username and password.")
}

func (s *session) loginByToken() error {
	s.secrets = append(s.secrets, s.OAuth.ClientSecret.Reveal())
	s.link.unlimit() // the token endpoint has a time of its own
	for {
		token, err := s.tokens.Token(s.ctx)
		if err != nil {
			return mailauth.TokenFailure("oauth", s.explain(err)).During(flow.LoginOutage)
		}
		s.secrets = append(s.secrets, token.Value)
		err = s.authenticate(mailauth.XOAuth2(s.Username, token))
		if isRefusal(err) {
			s.tokens.Forget(token.Value)
		}
		// A token from an earlier pass may only have ended.
		if !isRefusal(err) || !token.Reused {
			return s.loginFailure(err, "Check oauth.scopes, and that the application may read this mailbox over IMAP.")
		}
	}
}

func (s *session) authenticate(m *mailauth.Mechanism) error {
	s.secrets = append(s.secrets, m.Lines()...)
	s.link.limit(netcheck.Timeout)
	return s.client.Authenticate(neverEmpty{m})
}

// neverEmpty keeps go-imap from writing an empty answer as "=", which is allowed only at the start. The server
// would complain of that, and not say why it refuses the token.
type neverEmpty struct{ *mailauth.Mechanism }

func (m neverEmpty) Next(challenge []byte) ([]byte, error) {
	answer, err := m.Mechanism.Next(challenge)
	if len(answer) == 0 {
		answer = []byte{1} // as RFC 7628 answers such a challenge
	}
	return answer, err
}

// loginFailure returns nil for nil.
func (s *session) loginFailure(err error, hint string) error {
	if err == nil {
		return nil
	}
	f := s.failure("log in as "+s.Username, err, hint)
	if f.Class == flow.Denied {
		return f.During(flow.LoginOutage)
	}
	return f.During(flow.ConnectOutage)
}
