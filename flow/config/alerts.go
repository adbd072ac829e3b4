package config

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Alerts is the global sink.
type Alerts struct {
	To            []string      `yaml:"to" doc:"Who gets the mail."`
	GroupWait     time.Duration `yaml:"group_wait" default:"10s" doc:"The wait before the first mail of an incident."`
	GroupInterval time.Duration `yaml:"group_interval" default:"5m" doc:"The wait between later mails of the same incident."`
	RemindEvery   time.Duration `yaml:"remind_every" default:"4h" doc:"The wait between reminders of an open incident. For failed files and certificates it is at least a day. 0s sends none."`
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
				matched, _ := path.Match(pattern, name) // checkAlerts reports a pattern that matches nothing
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

// checkAlerts warns of alert settings that can never apply to the graph. The keys are below "alerts".
func (c *Config) checkAlerts() []flow.Problem {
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
