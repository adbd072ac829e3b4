package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// rollingPatience is how long nodes may have other settings for a connector, as while its change goes from one to the next.
const rollingPatience = 2 * time.Minute

func shortDigest(n *config.Node) string { return fmt.Sprintf("%.8s", n.SettingsDigest) }

// workSettings returns short digests of the settings with which this node works on steps. A source's may be a node's own.
func (e *Engine) workSettings() map[flow.ConnectorID]string {
	settings := map[flow.ConnectorID]string{}
	for _, b := range e.bindings() {
		if b.runs() && b.Type.Role != flow.RoleSource {
			settings[b.Address] = shortDigest(b.Node)
		}
	}
	return settings
}

// tellOfDiffering raises the connectors at which it matters which node takes a step. Only resync calls it.
func (c *cluster) tellOfDiffering() {
	if c == nil {
		return
	}
	c.mu.Lock()
	nodes := c.nodes
	c.mu.Unlock()
	e, now := c.engine, c.engine.now()
	since := map[flow.ConnectorID]time.Time{}
	for id, own := range e.workSettings() {
		oldest := slices.IndexFunc(nodes, func(n store.Node) bool { return n.Settings[id] != "" })
		if oldest < 0 || nodes[oldest].Self || nodes[oldest].Settings[id] == own {
			continue
		}
		if c.differing[id].IsZero() {
			e.log.Warn("another node has other settings for a connector", "connector", e.addressOf(id), "node", nodes[oldest].Name)
		}
		since[id] = flow.Earliest(c.differing[id], now)
		if now.Sub(since[id]) >= rollingPatience {
			e.trouble.of(id).Raise(record.ConditionDiffers,
				flow.Fail(flow.Denied, "node %s has other settings for %s", nodes[oldest].Name, e.addressOf(id)).
					WithHint("Give every node the same flow file, with the same variables, keys and paths.").
					WithCommand("On each of them", "waybill reload"))
		}
	}
	c.differing = since
	e.trouble.clear(func(c condition) bool { return c.kind == record.ConditionDiffers && since[c.connector].IsZero() })
}
