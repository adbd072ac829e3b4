package mail

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
)

// The values of `after` beside delete.
const (
	afterMove   = "move"
	afterKeep   = "keep"
	afterDelete = "delete"
)

const (
	plainPort = 143
	tlsPort   = 993
)

type settings struct {
	Host     string          `yaml:"host" required:"true" doc:"The IMAP server's name or address."`
	Port     int             `yaml:"port" min:"1" max:"65535" doc:"The port. Defaults to 993, or to 143 with tls: starttls or none."`
	TLS      string          `yaml:"tls" enum:"starttls,implicit,none" doc:"How the connection is encrypted. Defaults to implicit on port 993, and to starttls on any other. Waybill never falls back to a weaker mode."`
	Username string          `yaml:"username" required:"true" doc:"The login name. With oauth it is the mailbox's address."`
	Password flow.Secret     `yaml:"password" doc:"The login password."`
	OAuth    *flow.SMTPOAuth `yaml:"oauth" doc:"Logs in by XOAUTH2 with an application's client credentials, in place of a password."`

	Mailbox  string        `yaml:"mailbox" default:"INBOX" doc:"The folder to take mail from."`
	From     []string      `yaml:"from" doc:"The senders whose mail is taken, such as billing@acme.example or *@acme.example. Defaults to anyone. A From address is easy to forge."`
	Subject  string        `yaml:"subject" doc:"Text that the subject must contain, in any letter case. With a * in it, it is a pattern for the whole subject."`
	Include  []string      `yaml:"include" doc:"Patterns of the attachments to take, such as *.xml, in any letter case. Defaults to all."`
	Poll     time.Duration `yaml:"poll" default:"1m" min:"10ms" doc:"The time between looks at the mailbox."`
	Schedule *flow.Cron    `yaml:"schedule" doc:"A cron expression for when to look, in place of poll."`
	After    string        `yaml:"after" required:"true" enum:"move,delete,keep" doc:"What happens to a mail once its attachments are safely stored. With keep it stays as it is, and is not taken again."`
	MoveTo   string        `yaml:"move_to" doc:"The folder that after: move puts mail in. It is created if it is missing."`

	CA          flow.Path `yaml:"ca" doc:"A PEM file of certificate authorities to trust beside the machine's, or of the server's own certificate."`
	Pin         []string  `yaml:"pin" doc:"The SHA-256 fingerprint of the server's certificate, in place of an authority; list several while it changes."`
	ServerName  string    `yaml:"server_name" doc:"The name that the server's certificate must have. Defaults to the host."`
	Certificate flow.Path `yaml:"certificate" doc:"Our client certificate and its chain, as PEM, for a server that wants one."`
	Key         flow.Path `yaml:"key" doc:"The client certificate's private key, as PEM. Defaults to the certificate's file."`
	Legacy      bool      `yaml:"legacy" doc:"Also allows TLS 1.0 and 1.1, and older cipher suites, for a server that has nothing better."`
}

// mode is `tls` with its default.
func (s *settings) mode() string {
	switch {
	case s.TLS != "":
		return s.TLS
	case s.Port == 0, s.Port == tlsPort:
		return flow.SMTPImplicit
	}
	return flow.SMTPStartTLS
}

func (s *settings) address() string {
	port := s.Port
	switch {
	case port != 0:
	case s.mode() == flow.SMTPImplicit:
		port = tlsPort
	default:
		port = plainPort
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(port))
}

func (s *settings) trust() netcheck.TLS {
	return netcheck.SMTP(&flow.SMTP{CA: s.CA, Pin: s.Pin, ServerName: s.ServerName, Certificate: s.Certificate, Key: s.Key, Legacy: s.Legacy})
}

// account is the same for all spellings of one login on one host.
func (s *settings) account() string { return strings.ToLower("imap://" + s.Username + "@" + s.Host) }

// url names the mailbox.
func (s *settings) url() string { return s.account() + "/" + folderName(s.Mailbox) }

// folderName knows that INBOX is the one name whose letter case does not count.
func folderName(name string) string {
	if strings.EqualFold(name, "INBOX") {
		return "INBOX"
	}
	return name
}

// Check implements flow.Checker.
func (s *settings) Check(site flow.Site) []flow.Problem {
	problems := append(s.trust().Check(site), s.loginProblems()...)
	refuse := func(key, format string, args ...any) {
		problems = append(problems, flow.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
	}
	if len(files.HostProblems(s.Host, "")) > 0 {
		refuse("host", "host is only the name or address, such as imap.example.com; port and username are keys of their own")
	}
	if s.Mailbox == "" {
		refuse("mailbox", "mailbox is the name of a folder, such as INBOX")
	}
	if s.From != nil && len(s.From) == 0 {
		refuse("from", "from lists nobody; name a sender, or remove it to take anyone's mail")
	}
	for _, sender := range s.From {
		if !senderForm.MatchString(sender) {
			refuse("from", "%q is not a sender; write name@acme.example or *@acme.example, one to an entry", sender)
		}
	}
	for _, pattern := range s.Include {
		problems = append(problems, files.PatternProblems("include", pattern)...)
	}
	switch {
	case s.After == afterMove && s.MoveTo == "":
		refuse("after", "after: move needs move_to, the folder that mail is moved to")
	case s.After != afterMove && s.After != "" && s.MoveTo != "":
		refuse("move_to", "move_to has no effect with after: %s; write after: move", s.After)
	case s.MoveTo != "" && folderName(s.MoveTo) == folderName(s.Mailbox):
		refuse("move_to", "move_to is the folder that mail is taken from; choose another")
	}
	return problems
}

func (s *settings) loginProblems() []flow.Problem {
	implicit := s.mode() == flow.SMTPImplicit
	onThisMachine := strings.EqualFold(s.Host, "localhost") || net.ParseIP(s.Host).IsLoopback()
	switch {
	case s.OAuth != nil && s.Password != "":
		return []flow.Problem{{Key: "password", Text: "password and oauth are two ways to log in; keep one"}}
	case s.OAuth == nil && s.Password == "":
		return []flow.Problem{{Key: "username", Text: "a username needs a password or oauth"}}
	case s.mode() == flow.SMTPNoTLS && !onThisMachine:
		return []flow.Problem{{Key: "tls", Text: "tls: none would send the login in the clear; use implicit or starttls"}}
	case s.Port == tlsPort && !implicit:
		return []flow.Problem{{Key: "port", Warning: true, Text: "port 993 usually needs tls: implicit"}}
	case s.Port == plainPort && implicit:
		return []flow.Problem{{Key: "port", Warning: true, Text: "port 143 usually needs tls: starttls"}}
	}
	return nil
}

// Traits implements flow.Traiter.
func (s *settings) Traits() flow.Traits {
	traits := flow.Traits{Poll: s.Poll, Repeat: flow.RepeatSafe, Keeps: s.After == afterKeep, Claims: s.claims()}
	if s.Schedule != nil {
		traits.Schedule = s.Schedule
	}
	// The folder keeps all sources of one mailbox on one node. Their overlap is a matter of senders, not of names.
	never := func(string) bool { return false }
	folder := flow.Folder{
		Key: "mailbox", Server: s.account() + "/", Path: folderName(s.Mailbox), Use: flow.FolderTaken,
		Enters: never, Touches: never, Sees: func(dir string) bool { return dir == "." }, Unfiltered: true,
	}
	if traits.Keeps {
		folder.Use = flow.FolderRead
	}
	traits.Folders = []flow.Folder{folder}
	if s.After == afterMove && folderName(s.MoveTo) != folder.Path {
		traits.Folders = append(traits.Folders, flow.Folder{
			Key: "move_to", Server: folder.Server, Path: folderName(s.MoveTo), Use: flow.FolderFilled,
			Enters: never, Touches: never, KeepsNames: true,
		})
	}
	return traits
}

// claims lets `check` refuse two sources that plainly want the same mail. Subtler overlaps show when such a mail comes.
func (s *settings) claims() (claims []flow.Claim) {
	senders := s.From
	if len(senders) == 0 {
		senders = []string{"anyone"}
	}
	for _, sender := range senders {
		what := fmt.Sprintf("the mail from %s in %s of %s at %s", strings.ToLower(sender), folderName(s.Mailbox), s.Username, s.address())
		if s.Subject != "" {
			what += fmt.Sprintf(" with the subject %q", strings.ToLower(s.Subject))
		}
		claim := flow.Claim{Key: "from", What: what}
		if s.After == afterKeep {
			claim.SharedBy = "mail that is kept"
		}
		claims = append(claims, claim)
	}
	return claims
}
