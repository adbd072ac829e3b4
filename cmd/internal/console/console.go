// Package console is the operators' web console: pages rendered on the server over the API's
// operations, which a small script keeps up to date.
package console

import (
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/explain"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/config"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
	maxForm = 64 << 10
	// scriptHeader marks a form that the script has sent.
	scriptHeader = "Waybill-Form"
)

type console struct {
	*service.Service
	sessions sessions
	logins   throttle
	pages    map[string]*template.Template
	day      dayCache
	// explainer keeps what it has played, until the flow file changes.
	explainer atomic.Pointer[explain.Explainer]
}

// A visit is a request, and who makes it. Before the login that is nobody.
type visit struct {
	*http.Request
	w http.ResponseWriter
	session
}

// A handler returns the page to show, or nil if it has answered.
type handler func(*visit) (*page, error)

// Handler serves the console to those who log in with the token or as a user of the flow file.
func Handler(s *service.Service, token string) http.Handler {
	c := &console{Service: s, sessions: sessions{s.Engine, token}}
	c.pages = c.parseTemplates()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	mux.Handle("GET /login", c.public(c.loginPage))
	mux.Handle("POST /login", c.public(c.login))
	for pattern, h := range map[string]handler{
		"GET /{$}":                    c.live(c.home),
		"GET /flows":                  c.live(c.flows),
		"GET /flows/{flow}":           c.live(c.flows),
		"GET /flows/{flow}/{name}":    c.live(c.connector),
		"GET /jobs":                   c.live(c.jobs),
		"GET /jobs/{id}":              c.live(c.job),
		"GET /jobs/{id}/files/{kind}": c.download,
		"GET /deliveries":             c.live(c.deliveries),
		"GET /deliveries.csv":         c.deliveriesCSV,
		"GET /report":                 c.report,
		"GET /report.csv":             c.reportCSV,
		"GET /alerts":                 c.live(c.alerts),
		"GET /log":                    c.live(c.log),
		"GET /activity":               c.live(c.activity),
		"GET /orders/{id}":            c.order,
		"POST /logout":                c.logout,
		"POST /poll":                  operatorsOnly(c.poll),
		"POST /pause":                 operatorsOnly(c.switching(api.Pause, "%s is paused. Its files wait.")),
		"POST /resume":                operatorsOnly(c.switching(api.Resume, "%s is resumed.")),
		"POST /silence":               operatorsOnly(c.silence),
		"/":                           func(*visit) (*page, error) { return nil, notFound("There is no page at this address.") },
	} {
		mux.Handle(pattern, c.loggedIn(h))
	}
	for _, o := range orders {
		mux.Handle("GET "+o.Path, c.loggedIn(operatorsOnly(c.asking(o))))
		mux.Handle("POST "+o.Path, c.loggedIn(operatorsOnly(c.ordering(o))))
	}
	return guard(mux)
}

func guard(next http.Handler) http.Handler {
	next = http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(next), maxForm)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// public serves h to anybody.
func (c *console) public(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w}
		// A filter that is dropped for being malformed would widen what an order acts on.
		if err := r.ParseForm(); err != nil {
			c.render(v, c.problem(v, badRequest("The address or the form is malformed: %v", err)))
		} else if p, err := h(v); err != nil {
			c.render(v, c.problem(v, err))
		} else if p != nil {
			c.render(v, p)
		}
	})
}

// loggedIn serves h to those who have logged in, and leads others to the login and back.
func (c *console) loggedIn(h handler) http.Handler {
	return c.public(func(v *visit) (p *page, err error) {
		v.session, err = c.sessions.of(v.Request)
		switch {
		case err != nil:
			return nil, err
		case v.User != "":
			v.Request = v.WithContext(api.WithOperator(v.Context(), v.User+" (console)"))
			return h(v)
		case v.polling():
			v.w.WriteHeader(http.StatusUnauthorized)
			return nil, nil
		case v.Method == http.MethodPost && v.URL.Path == "/logout":
			return v.redirect("/login")
		case v.Method == http.MethodPost && v.Form.Has("order"):
			return v.redirect(link("/login", "undone", "1", "back", link(orderPath(v.Form.Get("order")), "back", v.back())))
		case v.Method == http.MethodPost:
			return v.redirect(link("/login", "undone", "1", "back", v.back()))
		}
		return v.redirect(link("/login", "back", v.URL.RequestURI()))
	})
}

func operatorsOnly(h handler) handler {
	return func(v *visit) (*page, error) {
		if v.Role != config.RoleOperator {
			return nil, &refusal{http.StatusForbidden, "Nothing was done: you are logged in as a viewer, and only an operator may do this."}
		}
		return h(v)
	}
}

// redirect only tells the script where to go, so that it knows what became of its form before it fetches a page.
func (v *visit) redirect(to string) (*page, error) {
	if v.Header.Get(scriptHeader) != "" {
		v.w.Header().Set("Location", to)
		v.w.WriteHeader(http.StatusNoContent)
		return nil, nil
	}
	http.Redirect(v.w, v.Request, to, http.StatusSeeOther)
	return nil, nil
}

// back returns the page that a form or link asks to return to, if that is one of the console's.
func (v *visit) back() string {
	u, err := url.Parse(v.Form.Get("back"))
	// Browsers read a backslash as a slash, and two slashes as the start of another site.
	if err != nil || !strings.HasPrefix(u.Path, "/") || strings.Contains(u.Path, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return u.RequestURI()
}

// link returns a path with parameters, given as names and values. Those that are empty are left out.
func link(path string, pairs ...string) string {
	path, rest, _ := strings.Cut(path, "?")
	query, _ := url.ParseQuery(rest)
	for ; len(pairs) > 1; pairs = pairs[2:] {
		query.Set(pairs[0], pairs[1])
	}
	for name := range query {
		if query.Get(name) == "" {
			delete(query, name)
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
