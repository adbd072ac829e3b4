package sftpserver

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
)

const (
	lockout = 10 * time.Minute
	// maxHandshakes is how many connections from one address may be logging in at once.
	maxHandshakes = 64
	// maxAllHandshakes is the same for all addresses. The library sets aside up to 256 KiB for a packet that is only announced.
	maxAllHandshakes = 2 * maxHandshakes
	// maxTries counts each key that a client offers, and an agent may hold many.
	maxTries     = 12
	maxLoginKeys = 10_000
	// maxLogin is the most bytes that a client may send before it has logged in.
	maxLogin = 32 << 10
)

const hintSHA1 = "signs with an RSA key only by SHA-1 (ssh-rsa), which is refused. It needs an update, an ECDSA key or a password."

var errRefused = errors.New("refused")

// A loginLimiter limits what clients can do before they have logged in.
type loginLimiter struct {
	maxBad int
	// strangers limits the alerts about names that are no user's, as every open port gets them.
	strangers *rate.Limiter

	mu         sync.Mutex
	handshakes map[string]int
	bad        map[loginKey]badLogins
}

type loginKey struct{ address, name string }

type badLogins struct {
	count int
	last  time.Time
}

func newLoginLimiter(maxBad int) *loginLimiter {
	return &loginLimiter{
		maxBad: maxBad, strangers: rate.NewLimiter(rate.Every(time.Hour), 5),
		handshakes: map[string]int{}, bad: map[loginKey]badLogins{},
	}
}

// enter counts a handshake, which leave ends whatever the answer.
func (d *loginLimiter) enter(address string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handshakes[address]++
	return d.handshakes[address] <= maxHandshakes
}

func (d *loginLimiter) leave(address string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handshakes[address]--
	if d.handshakes[address] == 0 {
		delete(d.handshakes, address)
	}
}

func (d *loginLimiter) locked(g loginKey) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bad[g].count >= d.maxBad && time.Since(d.bad[g].last) < lockout
}

// record counts a password that was checked. When its memory is full it forgets strangers, so that
// a flood of names frees no real user's count.
func (d *loginLimiter) record(g loginKey, right, stranger bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if right || time.Since(d.bad[g].last) > lockout {
		delete(d.bad, g)
	}
	if len(d.bad) >= maxLoginKeys {
		maps.DeleteFunc(d.bad, func(_ loginKey, old badLogins) bool { return time.Since(old.last) > lockout })
	}
	if !right && (!stranger || len(d.bad) < maxLoginKeys) {
		d.bad[g] = badLogins{d.bad[g].count + 1, time.Now()}
	}
}

// A loginSocket keeps a stranger from filling the memory with long lists of algorithms.
type loginSocket struct {
	net.Conn
	read     int
	loggedIn atomic.Bool
}

func (s *loginSocket) Read(p []byte) (int, error) {
	if s.loggedIn.Load() {
		return s.Conn.Read(p)
	} else if s.read >= maxLogin {
		return 0, fmt.Errorf("the login is longer than %s", flow.Size(maxLogin))
	}
	n, err := s.Conn.Read(p[:min(len(p), maxLogin-s.read)])
	s.read += n
	return n, err
}

// A login is one connection's attempts to log in.
type login struct {
	*server
	loginKey
	// refusals say what was tried in vain.
	refusals []string
}

func hostOf(addr net.Addr) string {
	host, _, _ := net.SplitHostPort(addr.String())
	return host
}

func (l *login) config(hostKeys []ssh.Signer) *ssh.ServerConfig {
	secure := ssh.SupportedAlgorithms()
	config := &ssh.ServerConfig{
		Config:                  ssh.Config{KeyExchanges: secure.KeyExchanges, Ciphers: secure.Ciphers, MACs: secure.MACs},
		PublicKeyAuthAlgorithms: secure.PublicKeyAuths,
		ServerVersion:           waybillProgram,
		MaxAuthTries:            maxTries,
		PublicKeyCallback:       l.byKey,
		AuthLogCallback:         l.tried,
		PasswordCallback: func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return nil, l.byPassword(c, string(password))
		},
		KeyboardInteractiveCallback: func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, err := ask("", "", []string{"Password: "}, []bool{false})
			if err != nil {
				return nil, err
			}
			return nil, l.byPassword(c, answers[0])
		},
	}
	for _, key := range hostKeys {
		config.AddHostKey(key)
	}
	return config
}

// claim returns the user whom the client names, or the zero user, whom nothing lets in.
func (l *login) claim(c ssh.ConnMetadata) user {
	name := fmt.Sprintf("%.80s", c.User())
	if name != l.name && len(l.refusals) > 0 { // a further name must not hide what the last was refused
		l.failed(nil)
		l.refusals = nil
	}
	l.name = name
	if a := l.accounts[c.User()]; a != nil {
		return a.user
	}
	return user{}
}

// tried hears of every attempt, also of those that the library refuses without asking us.
func (l *login) tried(c ssh.ConnMetadata, method string, err error) {
	l.claim(c)
	if err != nil && method != "none" && !errors.Is(err, errRefused) && !errors.Is(err, io.EOF) {
		_ = l.refuse(fmt.Sprintf("%.40s: %.200s", method, strings.TrimPrefix(err.Error(), "ssh: ")))
	}
}

func (l *login) byKey(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	if slices.Contains(l.claim(c).AuthorizedKeys, authorizedKey{string(key.Marshal())}) {
		return nil, nil
	}
	return nil, l.refuse("the key " + ssh.FingerprintSHA256(key) + " is not in authorized_keys")
}

func (l *login) byPassword(c ssh.ConnMetadata, password string) error {
	u := l.claim(c)
	if l.logins.locked(l.loginKey) {
		return l.refuse("passwords are refused for " + flow.FormatDuration(lockout) + " after too many wrong ones")
	}
	right := u.PasswordHash.Matches(password)
	// Guesses that were sent together must not all get past the limit.
	right = right && !l.logins.locked(l.loginKey)
	l.logins.record(l.loginKey, right, u.Username == "")
	if !right {
		return l.refuse("wrong password")
	}
	return nil
}

func (l *login) refuse(why string) error {
	if !slices.Contains(l.refusals, why) {
		l.refusals = append(l.refusals, why)
	}
	return errRefused
}

// failed tells the admin of a connection that never logged in.
func (l *login) failed(err error) {
	known := l.accounts[l.name] != nil
	why, hint := strings.Join(l.refusals, "; "), "If this is the partner, compare their password or key with the user's settings."
	mismatch, unmatched := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	_, gaveUp := errors.AsType[*ssh.ServerAuthError](err)
	switch {
	case unmatched:
		why, hint = "no "+mismatch.What+" algorithm in common", "If this is a partner, ask them to update their client."
		if mismatch.What == "host key" && len(l.HostKeyFile) > 0 {
			hint += " Or add a key of a type that it knows, such as RSA, to host_key_file."
		}
	case !known:
		why, hint = "no such user", "If this is a partner, tell them their username. A firewall keeps strangers away."
	case strings.Contains(why, `"`+ssh.KeyAlgoRSA+`" not accepted`):
		hint = "The client " + hintSHA1
	case why == "" && errors.Is(err, os.ErrDeadlineExceeded):
		why, hint = "it was not complete within login_timeout", ""
	case why == "":
		why = "the client left without a password or a signature that could be checked"
		if !gaveUp {
			why += fmt.Sprintf(" (%.200v)", netcheck.Plain(err))
		}
		hint = "If this is the partner, their client may have no key or password set. Or it " + hintSHA1
	}
	// We close the socket ourselves to stop, and that refuses nobody.
	attempted := len(l.refusals) > 0 || unmatched || known && !errors.Is(err, net.ErrClosed)
	switch {
	case !attempted:
		l.env.Log.Debug("a connection ended before its login", "from", l.address, "error", err)
	case known || l.logins.strangers.Allow():
		l.env.Trouble.Report(troubleLogin.Name, l.name, flow.Fail(flow.Denied, "a login as %q from %s was refused: %s", l.name, l.address, why).WithHint("%s", hint))
	default:
		l.env.Log.Info("refused a login", "user", l.name, "from", l.address, "why", why)
	}
}
