package console

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

type loginView struct {
	Back, Username, Problem string
	// Users says that the flow file has any.
	Users bool
	// Token says that the token was tried.
	Token bool
}

func (c *console) loginForm(v *visit, status int, problem string) (*page, error) {
	return &page{template: "login", status: status, Title: "Log in", Body: loginView{
		Back: v.back(), Username: v.PostForm.Get("username"), Problem: problem,
		Users: len(c.Engine.Config().Console.Users) > 0, Token: v.PostForm.Has("token"),
	}}, nil
}

func (c *console) loginPage(v *visit) (*page, error) {
	ticket := v.Form.Get("ticket")
	if user := c.sessions.verify(forTicket, ticket).User; user != "" {
		return c.admit(v, user)
	} else if current, _ := c.sessions.of(v.Request); current.User != "" {
		return v.redirect(v.back())
	} else if ticket != "" {
		return c.loginForm(v, http.StatusUnauthorized, "That link is out of date.")
	}
	return c.loginForm(v, http.StatusOK, "")
}

func (c *console) login(v *visit) (*page, error) {
	from, name := c.client(v.Request), strings.TrimSpace(v.PostForm.Get("username"))
	withToken := v.PostForm.Has("token")
	// Nobody can shut the token out from elsewhere: it is too long to guess, and is limited by address alone.
	tried := []suspect{{"address " + from, triesPerAddress}}
	if !withToken {
		tried = append(tried, suspect{"user " + c.sessions.sign("user", strings.ToLower(name)), triesPerUser})
	}
	if wait := c.logins.take(time.Now(), tried); wait > 0 {
		wait = wait.Truncate(time.Second) + time.Second
		v.w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		return c.loginForm(v, http.StatusTooManyRequests, fmt.Sprintf("Too many logins have failed. Try again in %s.", flow.FormatDuration(wait)))
	}

	user, problem := c.Engine.Config().Console.User(name), "The username or the password is wrong."
	var right bool
	if withToken {
		user.Username, problem = config.TokenUser, "That is not the token."
		right = same(strings.TrimSpace(v.PostForm.Get("token")), c.sessions.token)
	} else {
		right = user.PasswordHash.Matches(v.PostForm.Get("password"))
	}
	if !right {
		// An unknown name is not logged: it may be a password in the wrong field.
		c.Log.Warn("a login to the console failed", "user", user.Username, "from", from)
		return c.loginForm(v, http.StatusUnauthorized, problem)
	}
	c.logins.giveBack(tried)
	return c.admit(v, user.Username)
}

func (c *console) admit(v *visit, user string) (*page, error) {
	c.Log.Info("logged in to the console", "user", user, "from", c.client(v.Request))
	c.sessions.setCookie(v, forSession, c.sessions.issue(forSession, user, sessionLife), sessionLife)
	return v.redirect(v.back())
}

func (c *console) logout(v *visit) (*page, error) {
	if err := c.sessions.end(v.Context(), v.session); err != nil {
		return nil, fmt.Errorf("you are still logged in, since the store did not take the logout: %w", err)
	}
	c.sessions.setCookie(v, forSession, "", 0)
	return v.redirect("/login")
}

// client returns the address that a request comes from. An IPv6 network counts as one client.
func (c *console) client(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr()
	if c.Engine.Config().Console.BehindProxy {
		// Only the last entry is the proxy's own word. Some proxies add the port.
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		last := strings.TrimSpace(hops[strings.LastIndex(hops, ",")+1:])
		if forwarded, err := netip.ParseAddr(last); err == nil {
			address = forwarded
		} else if forwarded, err := netip.ParseAddrPort(last); err == nil {
			address = forwarded.Addr()
		}
	}
	if address = address.Unmap(); address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// So many logins may fail in a row, and then one more in each tryEvery.
const (
	triesPerAddress = 10
	triesPerUser    = 20
	tryEvery        = 30 * time.Second
)

type suspect struct {
	key   string
	tries int
}

// A throttle counts a login before it is checked, so that many at once gain nothing.
type throttle struct {
	mu sync.Mutex
	// clear is when each suspect has all its tries again.
	clear map[string]time.Time
	swept time.Time
}

// take uses up a try of each suspect, or else returns how long one of them must wait.
func (t *throttle) take(now time.Time, suspects []suspect) (wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clear == nil {
		t.clear = map[string]time.Time{}
	} else if now.Sub(t.swept) > tryEvery {
		maps.DeleteFunc(t.clear, func(_ string, at time.Time) bool { return at.Before(now) })
		t.swept = now
	}
	owed := func(s suspect) time.Duration { return max(t.clear[s.key].Sub(now), 0) + tryEvery }
	for _, s := range suspects {
		wait = max(wait, owed(s)-time.Duration(s.tries)*tryEvery)
	}
	if wait == 0 {
		for _, s := range suspects {
			t.clear[s.key] = now.Add(owed(s))
		}
	}
	return wait
}

func (t *throttle) giveBack(suspects []suspect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range suspects {
		t.clear[s.key] = t.clear[s.key].Add(-tryEvery)
	}
}
