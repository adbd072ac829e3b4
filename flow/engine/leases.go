package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// leases is this node's part in polling. A folder is for the oldest node that has a source on it. That
// node polls only once it holds the stored lease, which the one before gives up when its pass has ended.
type leases struct {
	// settling serializes settleLeases. It guards stored, which is what the store has given this node.
	settling sync.Mutex
	stored   rules.Polled

	// The cluster's lock guards the rest. usable are the leases under which a pass may begin, and
	// unsettled says that some are yet to be taken or given up.
	usable    rules.Polled
	unsettled bool
}

// polled returns the sources that the flow file in force would have this node poll, or handle the failures of.
func (e *Engine) polled() rules.Polled {
	polled := rules.Polled{}
	for _, b := range e.bindings() {
		if b.Enabled && (b.poll != nil || b.failureHandler != nil) {
			polled[b.Address] = b.areas
		}
	}
	return polled
}

// mayPoll says that this node holds the lease on a source's folders, and is to keep it.
func (c *cluster) mayPoll(b *binding) bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	folders, held := c.leases.usable[b.Address]
	c.mu.Unlock()
	return held && slices.Equal(folders, b.areas) && c.leased()
}

// settleLeases takes and gives up leases, as the last look at the nodes calls for.
func (c *cluster) settleLeases(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.leases.settling.Lock()
	defer c.leases.settling.Unlock()
	own := c.engine.polled()
	older, joined := c.olderNodes()
	wanted := older.Free(own)
	c.tellOfRivals(own, older)

	c.mu.Lock()
	c.leases.usable = common(c.leases.usable, wanted)
	c.leases.unsettled = true
	c.mu.Unlock()

	asked := maps.Clone(wanted)
	for source, folders := range c.leases.stored {
		if !hasLease(wanted, source, folders) && c.engine.lane(source).isTaking() {
			asked[source] = folders
		}
	}
	held, err := c.engine.store.HoldLeases(ctx, asked)
	if err != nil {
		return err
	}
	c.leases.stored = held

	c.mu.Lock()
	defer c.mu.Unlock()
	if joined == c.self.ID { // else the leases have ended with the node's own
		c.leases.usable = common(held, wanted)
		c.leases.unsettled = !maps.EqualFunc(held, wanted, slices.Equal)
	}
	return nil
}

func (c *cluster) leasesUnsettled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leases.unsettled
}

func common(a, b rules.Polled) rules.Polled {
	both := maps.Clone(a)
	maps.DeleteFunc(both, func(source flow.ConnectorID, folders []rules.Area) bool { return !hasLease(b, source, folders) })
	return both
}

func hasLease(leases rules.Polled, source flow.ConnectorID, folders []rules.Area) bool {
	leased, found := leases[source]
	return found && slices.Equal(leased, folders)
}

// olderNodes returns what the nodes before this one are to poll, and this node's ID.
func (c *cluster) olderNodes() (older rules.Coverage, self string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	older = rules.NewCoverage()
	for _, n := range c.nodes {
		if n.Self {
			break
		}
		older.Add(n.Name, older.Free(n.Polled))
	}
	return older, c.self.ID
}

// tellOfRivals raises the sources that no node polls, because an older one has another source on their folder, or
// has them in another folder.
func (c *cluster) tellOfRivals(own rules.Polled, older rules.Coverage) {
	e, idle := c.engine, map[flow.ConnectorID]bool{}
	for source, folders := range own {
		if rival := older.Rival(source, folders); rival != "" && !older.Has(source, folders) {
			idle[source] = true
			e.trouble.of(source).Raise(record.ConditionLease,
				flow.Fail(flow.Denied, "node %s has other settings for %s or its folder, so this one takes nothing", rival, e.addressOf(source)).
					WithHint("Give every node the same flow file, with paths that lead to the same folders.").
					WithCommand("On each of them", "waybill reload"))
		}
	}
	e.trouble.clear(func(c condition) bool { return c.kind == record.ConditionLease && !idle[c.connector] })
}

// isTaking says that a pass, or a look at the error folder, is under way.
func (l *lane) isTaking() bool {
	if !l.polling.TryLock() {
		return true
	}
	defer l.polling.Unlock()
	if !l.handlingFailures.TryLock() {
		return true
	}
	l.handlingFailures.Unlock()
	return false
}
