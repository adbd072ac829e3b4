package alerts

import (
	"context"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/notify"
)

func (a Alert) matches(f config.AlertFilter) bool {
	hears := func(at flow.Address) bool {
		return f.Matches(at, a.Severity) || a.Warned && f.Matches(at, config.SeverityWarning)
	}
	return hears(a.Connector) || slices.ContainsFunc(a.Users, hears)
}

// recipients is asked on every try, so that mending an address in the flow file frees waiting mail.
func (s *settings) recipients(a Alert) []string {
	if a.Only == nil && a.Except == nil {
		return s.routed(a)
	}
	return slices.DeleteFunc(addresses(s.routed(a)), func(address string) bool {
		return hasAddress(a.Except, address) || a.Only != nil && !hasAddress(a.Only, address)
	})
}

// routed returns those to whom the flow file sends an alert.
func (s *settings) routed(a Alert) []string {
	if a.Teller != "" {
		if node := s.cfg.Node(s.names.Address(a.Teller)); node != nil {
			return node.Traits.Tells
		}
		return nil
	}
	everybody, routed := s.To, []string(nil)
	for _, route := range s.Routes {
		if a.matches(route.AlertFilter) {
			routed = append(routed, route.To...)
		}
	}
	replaced := func(severity string) bool {
		return slices.ContainsFunc(s.Routes, func(r config.AlertRoute) bool { return r.Instead && r.Matches(a.Connector, severity) })
	}
	if replaced(a.Severity) && (!a.Warned || replaced(config.SeverityWarning)) {
		everybody = nil
	}
	return slices.Concat(everybody, routed)
}

// Audience returns who hears a connector's first alert of a severity: the recipients of the mail, and
// the names of the other sinks.
func Audience(cfg *config.Config, at flow.Address, severity string) (to, sinks []string) {
	s, a := newSettings(cfg), Alert{Connector: at, Severity: severity}
	for _, c := range s.channels {
		if c.name == SinkMail {
			to = addresses(s.recipients(a))
		} else if c.hears(a) {
			sinks = append(sinks, c.name)
		}
	}
	return to, sinks
}

// addresses leaves out the display names of recipients.
func addresses(to []string) []string { return notify.Mail{To: to}.Recipients() }

func hasAddress(list []string, address string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(other, address) })
}

// noteHeard adds the recipients of an alert to those who know of its incident.
func (t *tracker) noteHeard(i *incident, a Alert) {
	heard := addresses(slices.Concat(i.Heard, t.recipients(a)))
	i.Heard, t.changed[i] = append([]string{}, heard...), true
}

// noteReaddressed does so for the mails that wait, since a changed flow file may send them to others.
func (t *tracker) noteReaddressed(ctx context.Context) error {
	for entry, err := range t.store.WaitingOutboxEntries(ctx, SinkMail) {
		if err != nil {
			return err
		}
		e, err := decodeEnvelope(entry)
		if i := t.byID[e.Alert.Incident]; err == nil && i != nil && !i.Closed { // its delivery reports a damaged one
			t.noteHeard(i, e.Alert)
		}
	}
	return nil
}

// newcomers returns the recipients of an incident's last alert who have had no earlier one.
func (t *tracker) newcomers(i *incident, last Alert) []string {
	if i.Heard == nil {
		return nil
	}
	return slices.DeleteFunc(addresses(t.recipients(last)), func(address string) bool { return hasAddress(i.Heard, address) })
}

// overAlready words an incident's last alert for a reader who has heard of nothing that could be resolved.
func (i *incident) overAlready(last Alert) Alert {
	last.Letter.Subject = i.subject(notify.Warning, i.headline()+" (over already)")
	last.Letter.Standing = "This was over before an alert went out to you. " + last.Letter.Standing
	return last
}
