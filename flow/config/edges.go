package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

// An edge is a path of any colour out of a connector.
type edge struct {
	strict.Link
	// ofType says that the type's own settings name it, and inherited that `defaults` does.
	ofType, inherited bool
	to                *connector
}

func (e edge) is(key string) bool { return !e.ofType && e.Key == key }
func (e edge) isBlue() bool       { return e.ofType || e.Key == "next" }

func (c *connector) addEdges(links []strict.Link, ofType bool) {
	for _, link := range links {
		c.edges = append(c.edges, edge{Link: link, ofType: ofType, inherited: !ofType && c.given.Get(link.Key) == nil})
	}
}

// connectEdges checks the edges and writes them into the Nodes.
func (l *loader) connectEdges() {
	for _, c := range l.connectors {
		l.resolve(c)
	}
	l.exemptDefaultPaths()
	l.confineDefaults()
	l.checkCycles()
	for _, c := range l.connectors {
		for _, e := range c.edges {
			switch {
			case e.ofType:
				c.Links = append(c.Links, e.To)
			case e.is("next"):
				c.Rule.Next = append(c.Rule.Next, e.To)
			case e.is("on_error"):
				c.Rule.OnError = append(c.Rule.OnError, e.To)
			case e.is("fallback"):
				c.Rule.Fallback = e.To
			case e.is("on_job_failed"):
				c.OnJobFailed = e.To
			}
		}
	}
}

// resolve keeps the edges that lead to a connector that can take messages, each once.
func (l *loader) resolve(c *connector) {
	var kept []edge
	seen := map[[2]string]bool{}
	for _, e := range c.edges {
		e.to = l.named[e.To]
		id := [2]string{e.Key, string(e.To)}
		if e.ofType {
			id[0] = ""
		}
		switch {
		case e.to == nil && !l.incomplete:
			l.Errorf(e.At, "%s: unknown connector %s; %s", e.Key, strict.Quote(e.Written), l.connectorMend(c, e))
		case e.to == nil, seen[id] && e.ofType:
		case e.to.Type.Role == flow.RoleSource:
			l.Errorf(e.At, "%s: %s is a source (%s), which takes no messages; name a processor or a target", e.Key, strict.Quote(e.Written), e.to.Type.Name)
		case seen[id]:
			l.Errorf(e.At, "%s names %s twice, which would send each message twice; remove one", e.Key, strict.Quote(e.Written))
		default:
			kept = append(kept, e)
		}
		seen[id] = true
	}
	c.pathsKnown = c.pathsKnown && !slices.ContainsFunc(c.edges, func(e edge) bool { return l.named[e.To] == nil })
	c.edges = kept
}

func (l *loader) connectorMend(from *connector, e edge) string {
	if strings.Contains(e.Written, ",") {
		return "write a list in brackets, as in [first, second]"
	}
	// The guesses are weighed by what was typed: a bare name against the names in this flow first.
	local, everywhere := map[string]bool{}, map[string]string{}
	if l.Guessing() {
		for _, c := range l.connectors {
			if c == from || c.Type.Role == flow.RoleSource {
				continue
			}
			everywhere[string(c.Address)] = string(c.Address)
			if c.flow == from.flow {
				local[c.own.Key] = true
			} else if _, taken := everywhere[c.own.Key]; !taken {
				everywhere[c.own.Key] = string(c.Address)
			}
		}
	}
	typed := strings.TrimPrefix(string(e.To), from.flow+"/")
	near := l.Suggest(typed, maps.Keys(local))
	if near == "" {
		near = everywhere[l.Suggest(typed, maps.Keys(everywhere))]
	}
	switch {
	case e.inherited && !strings.Contains(e.Written, "/"):
		return "the flow " + from.flow + " has none of that name; add it there, or write flow/name"
	case near != "":
		return "did you mean " + strict.Quote(near) + "?"
	case len(local) > 0 && len(local) <= 8:
		return "use " + strict.Or(slices.Sorted(maps.Keys(local))) + ", or add it under connectors:"
	}
	return "add it under connectors:, or write flow/name for one in another flow"
}

// exemptDefaultPaths keeps a path in `defaults` from applying to the connectors on that very path,
// where it could only be a cycle.
func (l *loader) exemptDefaultPaths() {
	for _, key := range []string{"on_error", "fallback"} {
		inherited := func(e edge) bool { return e.inherited && e.is(key) }
		var starts []*connector
		for _, c := range l.connectors {
			for _, e := range c.edges {
				if inherited(e) || e.inherited && e.is("on_error") {
					starts = append(starts, e.to)
				}
			}
		}
		for c := range reach(starts, (*connector).successors) {
			c.edges = slices.DeleteFunc(c.edges, inherited)
		}
	}
}

// successors leaves out what `defaults` adds.
func (c *connector) successors() (next []*connector) {
	for _, e := range c.edges {
		if !e.inherited {
			next = append(next, e.to)
		}
	}
	return next
}

// reach returns starts and all that follows from them.
func reach(starts []*connector, follow func(*connector) []*connector) map[*connector]bool {
	reached := map[*connector]bool{}
	for queue := starts; len(queue) > 0; queue = queue[1:] {
		if c := queue[0]; !reached[c] {
			reached[c] = true
			queue = append(queue, follow(c)...)
		}
	}
	return reached
}

// checkCycles reports each edge that closes a cycle.
func (l *loader) checkCycles() {
	var path []*connector
	onPath, done := map[*connector]int{}, map[*connector]bool{}
	var visit func(c *connector)
	visit = func(c *connector) {
		onPath[c], path = len(path), append(path, c)
		for _, e := range c.edges {
			if start, closes := onPath[e.to]; closes {
				l.Errorf(e.At, "%s makes a cycle: %s; a message could go round for ever, so remove one of these paths", e.Key, describeCycle(path[start:]))
			} else if !done[e.to] {
				visit(e.to)
			}
		}
		delete(onPath, c)
		done[c], path = true, path[:len(path)-1]
	}
	for _, c := range l.connectors {
		if !done[c] {
			visit(c)
		}
	}
}

func describeCycle(cycle []*connector) string {
	const longest = 10
	var names []string
	for _, c := range cycle[:min(len(cycle), longest)] {
		names = append(names, strings.TrimPrefix(string(c.Address), cycle[0].flow+"/"))
	}
	if len(cycle) > longest {
		names = append(names, "…")
	}
	return strings.Join(append(names, names[0]), " → ")
}
