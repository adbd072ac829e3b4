package console

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
)

const (
	sessionLife = 12 * time.Hour
	// stateLoggedOut holds the expiry of a session that was ended early, under its ID in place of a connector.
	stateLoggedOut = "waybill.logged-out"
)

// The purposes of a sealed text, so that none passes for another. The first two also name cookies.
const (
	forSession = "session"
	forFlash   = "flash"
	forTicket  = "ticket"
)

var encoding = base64.RawURLEncoding

// A login says who has logged in, and with what.
type login struct {
	User string `json:"u"`
	// Proof stands for the password or the token, so that a session ends when that changes.
	Proof string `json:"p"`
	// Node is the one whose token it is, on a shared store.
	Node string `json:"n,omitempty"`
}

// A session lives in a signed cookie, so it holds on every node, and logging in needs no room on the disk.
type session struct {
	login
	ID      string    `json:"i"`
	Expires time.Time `json:"e"`
	// Role is the one in the flow file now.
	Role string `json:"-"`
}

type sessions struct {
	engine *engine.Engine
	token  string
}

func (s sessions) sign(parts ...string) string {
	mac := hmac.New(sha256.New, s.engine.Store().Secret())
	mac.Write([]byte("console\x00" + strings.Join(parts, "\x00")))
	return encoding.EncodeToString(mac.Sum(nil)[:16])
}

// same compares two signatures.
func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func (s sessions) seal(purpose string, content []byte) string {
	body := encoding.EncodeToString(content)
	return body + "." + s.sign(purpose, body)
}

// unseal returns nil for a text that was not sealed for that purpose.
func (s sessions) unseal(purpose, text string) []byte {
	body, signature, _ := strings.Cut(text, ".")
	if !same(signature, s.sign(purpose, body)) {
		return nil
	}
	content, _ := encoding.DecodeString(body) // it is our own
	return content
}

func (s sessions) issue(purpose string, l login, life time.Duration) string {
	claims, _ := json.Marshal(session{login: l, ID: rand.Text()[:12], Expires: time.Now().Add(life).UTC().Truncate(time.Second)}) // it has only texts and a time
	return s.seal(purpose, claims)
}

// verify returns the zero session for a text that is forged or out of date.
func (s sessions) verify(ctx context.Context, purpose, text string) (session, error) {
	var claimed session
	if json.Unmarshal(s.unseal(purpose, text), &claimed) != nil || time.Now().After(claimed.Expires) {
		return session{}, nil
	}
	if claimed.User == config.TokenUser {
		if holds, err := s.tokenStillValid(ctx, claimed.login); !holds {
			return session{}, err
		}
		claimed.Role = config.RoleOperator
		return claimed, nil
	}
	user := s.engine.Config().Console.User(claimed.User)
	claimed.Role = user.Role
	current, err := s.userLogin(ctx, user)
	if err != nil || user.Role == "" || !same(claimed.Proof, current.Proof) {
		return session{}, err
	}
	return claimed, nil
}

// of returns the zero session for a request that has none.
func (s sessions) of(r *http.Request) (session, error) {
	found, err := s.verify(r.Context(), forSession, s.cookie(r, forSession))
	if found.User == "" {
		return session{}, err
	}
	if ended, err := s.engine.Store().Get(r.Context(), flow.Address(found.ID), stateLoggedOut); err != nil || ended != nil {
		return session{}, err
	}
	return found, nil
}

// end makes every copy of a session's cookie worthless, and forgets the sessions that have expired.
func (s sessions) end(ctx context.Context, ending session) error {
	st := s.engine.Store()
	if err := st.Put(ctx, flow.Address(ending.ID), stateLoggedOut, []byte(ending.Expires.Format(time.RFC3339))); err != nil {
		return err
	}
	ended, err := st.GetAll(ctx, stateLoggedOut)
	for id, text := range ended {
		if expires, _ := time.Parse(time.RFC3339, string(text)); err == nil && time.Since(expires) > flow.Day {
			err = st.Put(ctx, id, stateLoggedOut, nil)
		}
	}
	return err
}
