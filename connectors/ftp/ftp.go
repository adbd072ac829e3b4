// Package ftp takes files from, and puts files on, FTP servers, with TLS unless told otherwise.
package ftp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/netcheck"
)

// Receive is the type ftp.receive.
var Receive = flow.Define("ftp.receive", `Takes files from a folder on an FTP server, over TLS by default.

A file is taken once it has stopped changing, and is deleted or moved only after its job is on disk.
Paths without a leading / start at the login folder. See [FTP](../ftp.md).`, newReceiver)

// Send is the type ftp.send.
var Send = flow.Define("ftp.send", `Puts files in a folder on an FTP server, over TLS by default.

Each file is uploaded under a temporary name and renamed, so the partner never sees a part of it and
a lost connection makes no second copy. Paths without a leading / start at the login folder.
See [FTP](../ftp.md).`, newSender)

// The values of `encryption` beside the default.
const (
	implicit = "implicit"
	none     = "none"
)

// Account is the settings that say which server to reach, and how to log in.
type Account struct {
	Host        string       `yaml:"host" required:"true" doc:"The server's name or address."`
	Port        int          `yaml:"port" min:"1" max:"65535" doc:"The server's port. Defaults to 21, or 990 with encryption: implicit."`
	Username    string       `yaml:"username" required:"true" doc:"The login name."`
	Password    flow.Secret  `yaml:"password" doc:"The password."`
	Encryption  string       `yaml:"encryption" default:"explicit" enum:"explicit,implicit,none" doc:"With explicit, the connection turns to TLS before the login; with implicit it begins in TLS. With none, the password and the files travel in the clear."`
	TLS         netcheck.TLS `yaml:"tls" doc:"Whom to trust, and our client certificate."`
	Connections int          `yaml:"connections" min:"1" max:"64" doc:"The most connections to this host as this user, for all flows together; the lowest that is set holds. Each carries one file at a time. Defaults to 4."`
	EPSV        bool         `yaml:"epsv" default:"true" doc:"Asks for data connections with EPSV. Set false for a firewall that understands only PASV."`
}

func (a *Account) address() string {
	port := a.Port
	switch {
	case port != 0:
	case a.Encryption == implicit:
		port = 990
	default:
		port = 21
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(port))
}

// String returns ftp://user@host:port.
func (a *Account) String() string { return "ftp://" + a.Username + "@" + a.address() }

// An identity is equal for accounts that may share a connection.
type identity [sha256.Size]byte

func (a *Account) identity() identity {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t", a.Password.Reveal(), a.Encryption, a.TLS, a.EPSV))
}

func (a *Account) problems() (problems []flow.Problem) {
	add := func(key, text string) { problems = append(problems, flow.Problem{Key: key, Text: text}) }
	if strings.ContainsAny(a.Host, "/@ []") || strings.Count(a.Host, ":") == 1 {
		add("host", "host is only the name or address, such as ftp.acme.example; port, username and path are keys of their own")
	}
	if strings.ContainsAny(a.Username, "\r\n") {
		add("username", "FTP cannot carry a username with a line break; remove it")
	}
	if strings.ContainsAny(a.Password.Reveal(), "\r\n") {
		add("password", "FTP cannot carry a password with a line break; remove it")
	}
	if a.Encryption == none && a.TLS != (netcheck.TLS{}) {
		add("tls", "tls has no effect with encryption: none; remove one of them")
	}
	return problems
}

type receiveSettings struct {
	Account              `yaml:",inline"`
	files.Taking[string] `yaml:",inline"`
	files.Habits         `yaml:",inline"`
}

func (s *receiveSettings) Check(flow.Site) []flow.Problem {
	return append(s.problems(), s.Problems(s.Habits)...)
}

func (s *receiveSettings) Traits() flow.Traits { return s.Taking.Traits(s.Habits, s.String()+":") }

type receiver struct {
	*files.Taker
	*files.ErrorFolder
	*member
	remote *remote
	path   string
}

func newReceiver(s *receiveSettings, env flow.Env) *receiver {
	r := newRemote(&s.Account, env)
	r.takes = true
	return &receiver{files.NewTaker(r, s.Taking, s.Habits, env), files.NewErrorFolder(r, s.Taking, s.Habits, env), r.member, r, s.Path}
}

func (r *receiver) Diagnose(ctx context.Context) []flow.Stage {
	return r.diagnose(ctx, func() (string, error) {
		entries, err := r.remote.List(ctx, r.path)
		if err != nil {
			return "", files.Explain(err, "list", r.remote.URL(r.path))
		}
		return r.path + " holds " + flow.Plural(len(entries), "name"), nil
	})
}

type sendSettings struct {
	Account               `yaml:",inline"`
	files.Placing[string] `yaml:",inline"`
	files.Collisions      `yaml:",inline"`
	CreatePath            bool `yaml:"create_path" doc:"Creates path if it is missing. Off by default, so that a mistyped path fails instead of filling a folder that nobody reads. Sub-folders of path are always created."`
}

func (s *sendSettings) Check(flow.Site) []flow.Problem { return append(s.problems(), s.Problems()...) }

func (s *sendSettings) Traits() flow.Traits {
	return s.Placing.Traits(s.Collisions, max(s.Connections, defaultConnections))
}

type sender struct {
	*files.Placer
	*member
	remote   *remote
	settings *sendSettings
}

func newSender(s *sendSettings, env flow.Env) *sender {
	r := newRemote(&s.Account, env)
	if !s.CreatePath {
		r.mustExist = s.Path
	}
	return &sender{files.NewPlacer(r, s.Placing, s.Collisions, env), r.member, r, s}
}

func (s *sender) Probe(ctx context.Context) error {
	err := s.with(ctx, func(c *conn) error { return c.NoOp() })
	if _, refused := errors.AsType[*refusal](err); refused {
		return nil // a refusal is an answer too
	}
	return err
}

// Diagnose lists the folder only to try a data connection, which is where FTP mostly fails.
func (s *sender) Diagnose(ctx context.Context) []flow.Stage {
	dir := s.settings.Path
	return s.diagnose(ctx, func() (string, error) {
		err := s.with(ctx, func(c *conn) error {
			_, _, err := c.list(dir)
			return err
		})
		switch {
		case errors.Is(err, fs.ErrNotExist) && s.settings.CreatePath:
			return dir + " will be created", nil
		case errors.Is(err, fs.ErrNotExist):
			return "", s.remote.noFolder()
		case errors.Is(err, fs.ErrPermission), errors.Is(err, errors.ErrUnsupported):
			return "the server does not let this account list " + dir, nil
		case err != nil:
			return "", files.Explain(err, "list", s.remote.URL(dir))
		}
		return dir + " is there", nil
	})
}
