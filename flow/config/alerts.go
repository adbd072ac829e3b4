package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Alerts is the global sink.
type Alerts struct {
	To            []string      `yaml:"to" doc:"Who gets the mail."`
	GroupWait     time.Duration `yaml:"group_wait" default:"10s" doc:"The wait before the first mail of an incident."`
	GroupInterval time.Duration `yaml:"group_interval" default:"5m" doc:"The wait between later mails of the same incident."`
	RemindEvery   time.Duration `yaml:"remind_every" default:"4h" doc:"The wait between reminders of a condition that stays open. 0s sends none."`
	Routes        []AlertRoute  `yaml:"routes" doc:"Further recipients for some alerts. Every route that matches applies."`
	Webhook       *Webhook      `yaml:"webhook" doc:"Posts each alert as JSON, to Slack, Teams or anything else."`
	SystemLog     *SystemLog    `yaml:"system_log" doc:"Writes each alert to syslog, or to the Event Log on Windows. Either true or a mapping."`
	Heartbeat     *Heartbeat    `yaml:"heartbeat" doc:"An address that is pinged while Waybill runs, so that something else notices when it does not. Either the URL or a mapping."`
}

// Check implements flow.Checker.
func (a *Alerts) Check(site flow.Site) []flow.Problem {
	problems := flow.CheckMailboxes("to", a.To)
	switch {
	case site.SMTP == nil && len(a.To)+len(a.Routes) > 0:
		problems = append(problems, flow.Problem{Text: "alerts by mail need a mail server; add smtp: with host and from at the top of the flow file"})
	case len(a.To) == 0 && !a.SystemLog.On() && (a.Webhook == nil || !a.Webhook.Matches("", "")):
		problems = append(problems, flow.Problem{Warning: true, Text: "some alerts will reach nobody; add to, system_log or a webhook without a filter"})
	}
	return problems
}

// The severities of alerts.
const (
	SeverityFailed  = "failed"
	SeverityWarning = "warning"
)

// An AlertFilter picks alerts. Each key that is set must match.
type AlertFilter struct {
	Flow      []string `yaml:"flow" doc:"Only alerts of these flows. A * stands for any text."`
	Connector []string `yaml:"connector" doc:"Only alerts of these connectors, each a name or flow/name. A * stands for any text within a name."`
	Severity  string   `yaml:"severity" enum:"failed,warning" doc:"Only alerts of this severity, and the news that they are resolved."`
}

// Matches says whether the filter picks an alert. Trouble of the whole engine has no connector.
func (f AlertFilter) Matches(at flow.Address, severity string) bool {
	matches := func(patterns []string, names ...string) bool {
		return len(patterns) == 0 || at != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
			return slices.ContainsFunc(names, func(name string) bool {
				matched, _ := path.Match(pattern, name) // CheckAlerts reports a pattern that matches nothing
				return matched
			})
		})
	}
	return matches(f.Flow, at.Flow()) && matches(f.Connector, at.Name(), string(at)) && (f.Severity == "" || f.Severity == severity)
}

// An AlertRoute sends some alerts to other people.
type AlertRoute struct {
	AlertFilter `yaml:",inline"`
	To          []string `yaml:"to" required:"true" doc:"Who gets these alerts."`
	Instead     bool     `yaml:"instead" doc:"Keeps these alerts from the recipients in alerts.to, who otherwise get them too."`
}

// Check implements flow.Checker.
func (r *AlertRoute) Check(flow.Site) []flow.Problem {
	if r.To != nil && len(r.To) == 0 {
		return []flow.Problem{{Key: "to", Text: "to is empty; name at least one address"}}
	}
	return flow.CheckMailboxes("to", r.To)
}

// CheckAlerts warns of alert settings that can never apply to the graph. The keys are below "alerts".
func (c *Config) CheckAlerts() []flow.Problem {
	if c.Alerts == nil {
		return nil
	}
	var problems []flow.Problem
	check := func(key string, f AlertFilter) {
		if len(f.Flow)+len(f.Connector) > 0 && !slices.ContainsFunc(c.Nodes, func(n *Node) bool { return f.Matches(n.Address, f.Severity) }) {
			problems = append(problems, flow.Problem{Key: key, Warning: true, Text: "no connector matches this flow and connector; check the spelling"})
		}
	}
	for i, route := range c.Alerts.Routes {
		check("routes."+strconv.Itoa(i), route.AlertFilter)
	}
	if hook := c.Alerts.Webhook; hook != nil {
		check("webhook", hook.AlertFilter)
	}
	for _, n := range c.Nodes {
		if n.Expect != nil && !n.Rule.Alerts {
			problems = append(problems, flow.Problem{Warning: true, Text: fmt.Sprintf("expect on %s does nothing while it has alerts: false; remove one of them", n.Address)})
		}
	}
	return problems
}

// A Webhook is an address that takes alerts as JSON.
type Webhook struct {
	URL         flow.Secret            `yaml:"url" required:"true" doc:"The address. It is kept secret, since it usually holds a key."`
	Format      string                 `yaml:"format" default:"auto" enum:"auto,slack,teams" doc:"slack is a text with the alert's fields beside it, and teams an Adaptive Card. auto picks teams for Microsoft's hosts."`
	Template    string                 `yaml:"template" doc:"JSON to post in place of that, over .ID .Incident .Status .Severity .Flow .Connector .Class .Kind .Subject .Text .Cause .Hint .Link and .Count. Values are escaped to stand between double quotes."`
	Headers     map[string]flow.Secret `yaml:"headers" doc:"Further request headers, such as Authorization."`
	AlertFilter `yaml:",inline"`
}

// Check implements flow.Checker.
func (w *Webhook) Check(flow.Site) []flow.Problem {
	problems := checkAlertURL(w.URL)
	if w.Template != "" {
		if _, err := w.Render(func(string) string { return `a "b"` }, 1); err != nil {
			problems = append(problems, flow.Problem{Key: "template", Text: err.Error()})
		}
	}
	return problems
}

var webhookFields = []string{"ID", "Incident", "Status", "Severity", "Flow", "Connector", "Class", "Kind", "Subject", "Text", "Cause", "Hint", "Link"}

// Render fills in the template with an alert's count and the text of each field.
func (w *Webhook) Render(field func(name string) string, count int) ([]byte, error) {
	values := map[string]any{"Count": count}
	for _, name := range webhookFields {
		quoted, _ := json.Marshal(field(name))
		values[name] = string(quoted[1 : len(quoted)-1])
	}
	var body strings.Builder
	parsed, err := template.New("webhook").Option("missingkey=error").Parse(w.Template)
	if err == nil {
		err = parsed.Execute(&body, values)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; the fields are .%s and .Count", err, strings.Join(webhookFields, " ."))
	}
	if !json.Valid([]byte(body.String())) {
		return nil, errors.New(`the template does not make valid JSON; put each text between double quotes, as in {"text": "{{.Subject}}"}`)
	}
	return []byte(body.String()), nil
}

// A Heartbeat is an address that expects to hear from us.
type Heartbeat struct {
	URL   flow.Secret   `yaml:"url" required:"true" doc:"The address to GET. It is kept secret."`
	Every time.Duration `yaml:"every" default:"1m" min:"1s" doc:"The time between pings."`
}

// UnmarshalText takes the URL alone.
func (h *Heartbeat) UnmarshalText(text []byte) error {
	*h = Heartbeat{URL: flow.Secret(text), Every: time.Minute}
	if problems := checkAlertURL(h.URL); problems != nil {
		return errors.New(problems[0].Text)
	}
	return nil
}

// Check implements flow.Checker.
func (h *Heartbeat) Check(flow.Site) []flow.Problem { return checkAlertURL(h.URL) }

func checkAlertURL(address flow.Secret) []flow.Problem {
	if u, err := url.Parse(address.Reveal()); err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http") {
		return nil
	}
	return []flow.Problem{{Key: "url", Text: "this is not a web address; it must start with https:// or http://"}}
}

// SystemLog is syslog or the Event Log.
type SystemLog struct {
	Enabled bool   `yaml:"enabled" default:"true" doc:"false turns it off."`
	Address string `yaml:"address" doc:"A syslog server in place of the machine's own log: udp://host:514, tcp://host:514 or unix:///path."`
}

// On says that alerts go to the system log. The receiver may be nil.
func (s *SystemLog) On() bool { return s != nil && s.Enabled }

// UnmarshalText takes true or false.
func (s *SystemLog) UnmarshalText(text []byte) (err error) {
	if s.Enabled, err = strconv.ParseBool(string(text)); err != nil {
		return errors.New("write true, false or {address: udp://host:514}")
	}
	return nil
}

// Check implements flow.Checker.
func (s *SystemLog) Check(flow.Site) []flow.Problem {
	u, err := url.Parse(s.Address)
	if s.Address == "" || err == nil && (u.Scheme == "unix" && u.Path != "" || (u.Scheme == "udp" || u.Scheme == "tcp") && u.Port() != "") {
		return nil
	}
	return []flow.Problem{{Key: "address", Text: "write udp://host:514, tcp://host:514 or unix:///path"}}
}
