package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/flow/rules"
)

// warn finds what is allowed but hardly meant. It says nothing while an error may hide a path.
func (l *loader) warn(hasSink bool) {
	if l.incomplete || slices.ContainsFunc(l.connectors, func(c *connector) bool { return !c.pathsKnown }) {
		return
	}
	l.warnOfLooseEnds()
	l.warnOfSilence(hasSink)
}

func (l *loader) warnOfLooseEnds() {
	ledTo := map[*connector]bool{}
	var red []*connector
	for _, c := range l.connectors {
		for _, e := range c.edges {
			ledTo[e.to] = true
			if e.is("on_error") || e.is("on_job_failed") {
				red = append(red, e.to)
			}
		}
	}
	hasError := reach(red, (*connector).successors)
	for _, c := range l.connectors {
		for _, key := range c.given.Entries() {
			if ledTo[c] && !hasError[c] && strings.Contains(key.Text, "{{") && strings.Contains(key.Text, ".Error") {
				l.Warnf(key.Place, "%s uses .Error, but no red path leads to %s; name it in on_error, not in next", key.Key, c.Address)
			}
		}
		if !ledTo[c] && c.Type.Role != flow.RoleSource {
			l.Warnf(c.Place, "nothing leads to %s; name it in another connector's next or on_error, or remove it", c.Address)
		}
		hasBluePath := !c.Traits.SidePaths && slices.ContainsFunc(c.edges, edge.isBlue)
		if c.Type.Role != flow.RoleProcessor || c.Traits.NeedsNoNext || hasBluePath || c.given.Get("next") != nil {
			continue
		}
		report := l.Warnf
		if c.IsPure() {
			report = l.Errorf // its jobs would succeed, and nobody would get a file
		}
		report(c.Place, "the output of %s goes nowhere; add next: and a connector's name, or next: [] to drop it", c.Address)
	}
}

// warnOfSilence finds the connectors whose failure would reach nobody.
func (l *loader) warnOfSilence(hasSink bool) {
	before := map[*connector][]*connector{}
	var tellers []*connector
	for _, c := range l.connectors {
		if !c.Enabled {
			continue
		}
		for _, e := range c.edges {
			if e.isBlue() {
				before[e.to] = append(before[e.to], c)
			}
		}
		if len(c.Traits.Tells) > 0 || !c.settingsOK { // faulty settings do not say whom they tell
			tellers = append(tellers, c)
		}
	}
	tells := reach(tellers, func(c *connector) []*connector { return before[c] })
	redPathTells := func(c *connector) bool {
		return slices.ContainsFunc(c.edges, func(e edge) bool { return e.is("on_error") && tells[e.to] })
	}
	unheard := slices.DeleteFunc(slices.Clone(l.connectors), func(c *connector) bool {
		return hasSink && c.Rule.Alerts || redPathTells(c) || c.Traits.Discards
	})
	endless := slices.DeleteFunc(slices.Clone(l.connectors), func(c *connector) bool {
		if hasSink && c.Rule.Alerts {
			return !c.retriesForEver() || c.WarnAfter > 0
		}
		return !c.retriesForEver() || !redPathTells(c) // it is among the unheard
	})
	if len(endless) > 0 {
		l.Warnf(endless[0].Place, "nobody would hear of an outage at %s, since a step that retries for ever never throws; "+
			"set retry.max_attempts, or let warn_after reach you through alerts: at the top of the file", anyOf(endless))
	}
	if len(unheard) == 0 {
		return
	}
	mend := "add alerts: at the top of the file"
	if hasSink {
		mend = "remove alerts: false"
	}
	l.Warnf(unheard[0].Place, "nobody would hear if %s fails; %s, or add an on_error path to a notify connector", anyOf(unheard), mend)
}

// retriesForEver says that an outage at the connector ends in no throw.
func (c *connector) retriesForEver() bool {
	return c.settingsOK && !c.IsPure() && !c.Traits.Discards && c.Rule.Retry.MaxAttempts <= 0 && (c.Polls() || c.Rule.Deadline == rules.Deadline{})
}

func anyOf(connectors []*connector) string {
	spelled := 5
	if len(connectors) == spelled+1 { // its name is shorter than "any of 1 more"
		spelled++
	}
	var names []string
	for _, c := range connectors[:min(len(connectors), spelled)] {
		names = append(names, string(c.Address))
	}
	if more := len(connectors) - spelled; more > 0 {
		names = append(names, fmt.Sprintf("any of %d more", more))
	}
	return strict.Or(names)
}
