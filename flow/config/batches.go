package config

import "slices"

// PassesUnchanged says that the payload goes down the connector's blue paths as it came.
func (n *Node) PassesUnchanged() bool {
	return n.Traits.KeepsPayload || n.Delivers() && !n.Traits.PassesAnswer
}

// checkVetting finds a choice of paths between a batch and a connector that vets. The choice is made for the
// whole batch, so nothing says whom to ask when a member joins.
func (l *loader) checkVetting() {
	for _, batch := range l.connectors {
		if batch.Traits.Batch.IsZero() {
			continue
		}
		reached := reach(batch.blueSuccessors(), unchangedTo)
		for _, c := range l.connectors {
			if !reached[c] {
				continue
			}
			i := slices.IndexFunc(c.edges, func(e edge) bool { return e.ofType && c.PassesUnchanged() && leadsToVetter(e.to) })
			if i >= 0 {
				l.Errorf(c.edges[i].At, "with %s after %s, files cannot be checked as they join, and one bad file would fail its whole batch; "+
					"put %[1]s first, and a batch on each of its paths", c.Address, batch.Address)
			}
		}
	}
}

func leadsToVetter(c *connector) bool {
	for later := range reach([]*connector{c}, unchangedTo) {
		if later.Traits.Vets {
			return true
		}
	}
	return false
}

func unchangedTo(c *connector) []*connector {
	if !c.PassesUnchanged() {
		return nil
	}
	return c.blueSuccessors()
}

func (c *connector) blueSuccessors() (next []*connector) {
	for _, e := range c.edges {
		if e.isBlue() {
			next = append(next, e.to)
		}
	}
	return next
}
