package smtptest

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// scriptedListener asks the script at the stages for which go-smtp has no hook.
type scriptedListener struct {
	net.Listener
	server *Server
}

func (l scriptedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &scriptedConn{Conn: conn, server: l.server}, nil
}

type scriptedConn struct {
	net.Conn
	server  *Server
	greeted bool
}

// Write can only stall or hang up, and sees the answer to QUIT only without TLS.
func (c *scriptedConn) Write(p []byte) (int, error) {
	var err error
	if !c.greeted {
		c.greeted = true
		err = c.server.ask(c.Conn, Connect, "")
	} else if bytes.HasPrefix(p, []byte("221 ")) {
		err = c.server.ask(c.Conn, Quit, "")
	}
	if err != nil {
		c.Close()
	}
	return c.Conn.Write(p)
}

type session struct {
	server *Server
	conn   *smtp.Conn
	login  string
	from   string
	to     []string
}

func (s *Server) newSession(c *smtp.Conn) (smtp.Session, error) {
	return &session{server: s, conn: c}, s.ask(c.Conn(), Hello, c.Hostname())
}

func (s *session) ask(stage Stage, argument string) error {
	return s.server.ask(s.conn.Conn(), stage, argument)
}

func (s *session) AuthMechanisms() []string { return s.server.options.Mechanisms }

func (s *session) Auth(mechanism string) (sasl.Server, error) {
	if !slices.Contains(s.AuthMechanisms(), mechanism) {
		return nil, smtp.ErrAuthUnknownMechanism
	}
	return &login{session: s, mechanism: mechanism}, s.ask(Login, mechanism)
}

type login struct {
	*session
	mechanism string
	lines     []string
}

func (l *login) Next(response []byte) (challenge []byte, done bool, err error) {
	if response != nil {
		l.lines = append(l.lines, string(response))
	}
	user, password := l.server.options.Username, l.server.options.Password
	var prompts, want []string
	switch l.mechanism {
	case "PLAIN":
		prompts, want = []string{""}, []string{"\x00" + user + "\x00" + password}
	case "LOGIN": // servers word these as they please
		prompts, want = []string{"Who is there?", "And the word?"}, []string{user, password}
	case "XOAUTH2":
		prompts, want = []string{""}, []string{"user=" + user + "\x01auth=Bearer " + password + "\x01\x01"}
	}
	switch {
	case len(l.lines) < len(want):
		return []byte(prompts[len(l.lines)]), false, nil
	case slices.Equal(l.lines, want):
		l.login = l.mechanism
		return nil, true, nil
	case l.mechanism == "XOAUTH2" && len(l.lines) == 1:
		l.lines = append(l.lines, "")
		return []byte(`{"status":"401"}`), false, nil
	}
	return nil, false, smtp.ErrAuthFailed
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if s.server.options.Username != "" && s.login == "" {
		return Reply(530, "5.7.0 Authentication required")
	}
	s.from = from
	return s.ask(From, from)
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	err := s.ask(To, to)
	if err == nil {
		s.to = append(s.to, to)
	}
	return err
}

func (s *session) Data(r io.Reader) error {
	if err := s.ask(Data, ""); err != nil {
		return err
	}
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	m := Mail{From: s.from, To: s.to, Login: s.login, Raw: raw}
	_, m.TLS = s.conn.TLSConnectionState()
	if err := m.parse(); err != nil {
		return Reply(554, "5.6.0 "+strings.ReplaceAll(err.Error(), "\n", " "))
	}
	if err := s.ask(Dot, m.Subject); err != nil {
		return err
	}
	s.server.record(m)
	return s.ask(Taken, m.Subject)
}

func (s *session) Reset()        { s.from, s.to = "", nil }
func (s *session) Logout() error { return nil }
