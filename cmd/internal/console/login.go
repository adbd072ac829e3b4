package console

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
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
	if invited, _ := c.sessions.verify(v.Context(), forTicket, ticket); invited.User != "" {
		return c.admit(v, invited.login)
	} else if current, _ := c.sessions.of(v.Request); current.User != "" {
		return v.redirect(v.back())
	} else if ticket != "" {
		return c.loginForm(v, http.StatusUnauthorized, "That link is out of date.")
	} else if v.Form.Has("undone") {
		return c.loginForm(v, http.StatusOK, "Your session had ended, so nothing was done. Log in, and then try again.")
	}
	return c.loginForm(v, http.StatusOK, "")
}

func (c *console) login(v *visit) (*page, error) {
	from, name := c.client(v.Request), strings.TrimSpace(v.PostForm.Get("username"))
	withToken := v.PostForm.Has("token")
	// Tries at the token are limited by address only, so that a stranger cannot lock it out. It is too long to guess.
	tried := []loginLimit{{"address " + from, triesPerAddress}}
	if !withToken {
		tried = append(tried, loginLimit{"user " + c.sessions.sign("user", strings.ToLower(name)), triesPerUser})
	}
	if wait := c.logins.take(time.Now(), tried); wait > 0 {
		wait = wait.Truncate(time.Second) + time.Second
		v.w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		return c.loginForm(v, http.StatusTooManyRequests, fmt.Sprintf("Too many logins have failed. Try again in %s.", flow.FormatDuration(wait)))
	}

	user := c.Engine.Config().Console.User(name)
	problem := "The username or the password is wrong."
	var l login
	var right bool
	var err error
	if withToken {
		l, right, err = c.sessions.checkToken(v.Context(), strings.TrimSpace(v.PostForm.Get("token")))
		problem = "That is not the token."
	} else {
		l, err = c.sessions.userLogin(v.Context(), user)
		right = user.PasswordHash.Matches(v.PostForm.Get("password"))
	}
	if err != nil {
		return nil, err
	} else if !right {
		// An unknown name is not logged: it may be a password in the wrong field.
		c.Log.Warn("a login to the console failed", "user", l.User, "from", from)
		return c.loginForm(v, http.StatusUnauthorized, problem)
	}
	c.logins.giveBack(tried)
	return c.admit(v, l)
}

func (c *console) admit(v *visit, l login) (*page, error) {
	c.Log.Info("logged in to the console", "user", l.User, "from", c.client(v.Request))
	c.sessions.setCookie(v, forSession, c.sessions.issue(forSession, l, sessionLife), sessionLife)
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
		// The proxy wrote only the last entry; the client may have made up the others. Some proxies add the port.
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		last := strings.TrimSpace(hops[strings.LastIndex(hops, ",")+1:])
		if forwarded, err := netip.ParseAddr(last); err == nil {
			address = forwarded
		} else if forwarded, err := netip.ParseAddrPort(last); err == nil {
			address = forwarded.Addr()
		}
	}
	address = address.Unmap()
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}
