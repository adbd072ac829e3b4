package console

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
)

const (
	sessionLife = 12 * time.Hour
	ticketLife  = time.Hour
	// stateLoggedOut holds the expiry of a session that was ended early, under its ID in place of a connector.
	stateLoggedOut = "waybill.logged-out"
)

// The purposes of a signed text, so that none passes for another. The first two also name cookies.
const (
	forSession = "session"
	forFlash   = "flash"
	forTicket  = "ticket"
)

var encoding = base64.RawURLEncoding

// A session lives in a signed cookie, so it holds on every node, and logging in needs no room on the disk.
type session struct {
	ID      string
	User    string
	Expires time.Time
	// Role is the one in the flow file now.
	Role string
}

type sessions struct {
	engine *engine.Engine
	token  string
}

// LoginPath returns the path of a link that logs in as the token does, for an hour. The token is not in it.
func LoginPath(s *service.Service, token string) string {
	return link("/login", "ticket", sessions{s.Engine, token}.issue(forTicket, config.TokenUser, ticketLife))
}

func (s sessions) sign(parts ...string) string {
	mac := hmac.New(sha256.New, s.engine.Store().Secret())
	mac.Write([]byte("console\x00" + strings.Join(parts, "\x00")))
	return encoding.EncodeToString(mac.Sum(nil))
}

// credential returns what a user's sessions end with when it changes, and the role, or "" for nobody.
func (s sessions) credential(name string) (secret, role string) {
	if name == config.TokenUser {
		return s.token, config.RoleOperator
	}
	user := s.engine.Config().Console.User(name)
	return string(user.PasswordHash.Fingerprint[:]), user.Role
}

func (s sessions) issue(purpose, user string, life time.Duration) string {
	secret, _ := s.credential(user)
	body := encoding.EncodeToString(fmt.Appendln(nil, user, time.Now().Add(life).Unix(), rand.Text()[:12]))
	return body + "." + s.sign(purpose, body, secret)
}

// verify returns the zero session for a text that is forged or out of date.
func (s sessions) verify(purpose, text string) session {
	body, signature, _ := strings.Cut(text, ".")
	claims, _ := encoding.DecodeString(body) // the signature is of the text as it came
	var claimed session
	var expires int64
	if _, err := fmt.Sscanln(string(claims), &claimed.User, &expires, &claimed.ID); err != nil {
		return session{}
	}
	claimed.Expires = time.Unix(expires, 0)
	secret, role := s.credential(claimed.User)
	if role == "" || !same(signature, s.sign(purpose, body, secret)) || time.Now().After(claimed.Expires) {
		return session{}
	}
	claimed.Role = role
	return claimed
}

func same(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(sumA[:], sumB[:])
}

// of returns the zero session for a request that has none.
func (s sessions) of(r *http.Request) (session, error) {
	found := s.verify(forSession, s.cookie(r, forSession))
	if found.User == "" {
		return session{}, nil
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

// cookieName differs from store to store, since browsers share cookies between the ports of a host.
func (s sessions) cookieName(purpose string) string {
	return "waybill_" + purpose + "_" + s.sign("cookie")[:8]
}

func (s sessions) cookie(r *http.Request, purpose string) string {
	if cookie, err := r.Cookie(s.cookieName(purpose)); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie removes the cookie if its value is empty.
func (s sessions) setCookie(v *visit, purpose, value string, life time.Duration) {
	if value == "" {
		life = -time.Second
	}
	http.SetCookie(v.w, &http.Cookie{
		Name: s.cookieName(purpose), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true,
		// Under Strict, a link in a mail would always ask for the password.
		SameSite: http.SameSiteLaxMode,
		// These headers need no trust, since they can only make the cookie stricter.
		Secure: v.TLS != nil || v.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(v.Header.Get("Origin"), "https:"),
	})
}

// flash leaves a message for the next page.
func (s sessions) flash(v *visit, text string) {
	const fitsCookie = 2000
	body := encoding.EncodeToString([]byte(strings.ToValidUTF8(text[:min(len(text), fitsCookie)], "")))
	s.setCookie(v, forFlash, body+"."+s.sign(forFlash, body), time.Minute)
}

func (s sessions) takeFlash(v *visit) string {
	body, signature, found := strings.Cut(s.cookie(v.Request, forFlash), ".")
	if !found || !same(signature, s.sign(forFlash, body)) {
		return ""
	}
	s.setCookie(v, forFlash, "", 0)
	text, _ := encoding.DecodeString(body) // it is our own
	return string(text)
}
