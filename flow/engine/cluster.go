package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	// heartbeat is the time between renewals of the lease, and so between looks at the other nodes.
	heartbeat = time.Second
	// resyncEvery bounds the delay that a lost signal can cause.
	resyncEvery = 30 * time.Second
	// buryGrace follows a loss of the database. It lets every node store the ends of its attempts before
	// any is taken for dead.
	buryGrace = 4 * time.Second
)

// cluster is this engine's place among the nodes of a shared store. It is nil for an embedded one.
//
// What must run on one node at a time runs on the oldest that can do it. A node that lost its lease
// joins again as the youngest, so a duty never passes from a live node to another by surprise.
type cluster struct {
	engine *Engine
	name   string
	stop   context.CancelFunc
	loops  sync.WaitGroup
	// looking serializes look, so that an older view never replaces a newer.
	looking sync.Mutex
	// differing says since when an older node has had other settings for a connector.
	differing map[flow.ConnectorID]time.Time

	mu sync.Mutex
	// nodes are the living, and duties the connectors that this node is the first to know. "" is the engine's own.
	nodes  []store.Node
	duties map[flow.Address]bool
	// self is this node as stored, and newest the last to join of all that have been seen.
	self, newest store.Node
	// renewed is when the last renewal that worked was sent, and calm when taking over may begin.
	renewed, calm time.Time
	leases        leases
}

func newCluster(e *Engine) *cluster {
	if !e.store.Shared() {
		return nil
	}
	host, _ := os.Hostname()
	folder := sha256.Sum256([]byte(e.Config().Site.Data))
	return &cluster{engine: e, name: fmt.Sprintf("%s-%x", cmp.Or(host, "node"), folder[:2])}
}

// leased says that other nodes cannot yet take this one for dead.
func (c *cluster) leased() bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.renewed) < store.Lease-heartbeat
}

// onDuty says that this node watches a connector, or for "" does the engine's housekeeping.
func (c *cluster) onDuty(connector flow.Address) bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.duties[connector] && time.Since(c.renewed) < store.Lease-heartbeat
}

// anyPeer says whether one of the other living nodes fits.
func (c *cluster) anyPeer(fits func(store.Node) bool) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.nodes, func(n store.Node) bool { return !n.Self && fits(n) })
}

func (c *cluster) peerKnows(connector flow.Address) bool {
	return c.anyPeer(func(n store.Node) bool { return slices.Contains(n.Connectors, connector) })
}

func (c *cluster) describe() store.Node {
	cfg := c.engine.Config()
	n := store.Node{Name: c.name, Polled: c.engine.polled(), Settings: c.engine.workSettings(), Digest: cfg.FlowDigest}
	for _, b := range c.engine.bindings() {
		if b.runs() {
			n.Connectors = append(n.Connectors, b.Address)
		}
	}
	return n
}

// start joins, and keeps the lease and follows the other nodes until leave.
func (c *cluster) start(ctx context.Context) error {
	if c == nil {
		return nil
	}
	if err := c.join(ctx); err != nil {
		return fmt.Errorf("cannot join the other nodes: %w", err)
	}
	follow, err := c.engine.store.Listen(ctx)
	if err != nil {
		return err
	}
	ctx, c.stop = context.WithCancel(context.Background())
	c.loops.Go(func() { c.keepLease(ctx) })
	c.loops.Go(func() {
		// A node can miss only commits of its own. With these even an idle one notices a failover that
		// lost more than a second, in case the busy nodes were lost with the database.
		for sleep(ctx, heartbeat) {
			_ = c.engine.store.Sync(ctx) // the lease tells of a database that is down
		}
	})
	c.loops.Go(func() {
		for {
			if follow != nil {
				_ = follow(ctx, dispatcher{c.engine}.Announce) // the lease tells of a database that is down
			}
			if !sleep(ctx, heartbeat) {
				return
			}
			follow, err = c.engine.store.Listen(ctx)
			if err == nil {
				c.engine.housekeeping.resync.soon()
			}
		}
	})
	return nil
}

func (c *cluster) leave(ctx context.Context) {
	if c == nil {
		return
	}
	if c.stop != nil {
		c.stop()
		c.loops.Wait()
	}
	_ = c.engine.store.Leave(ctx) // else the lease runs out
}

func (c *cluster) join(ctx context.Context) error {
	sent := time.Now()
	if err := c.engine.store.Join(ctx, c.describe()); err != nil {
		return err
	}
	c.mu.Lock()
	c.renewed, c.duties = sent, nil
	c.leases.usable = nil
	c.mu.Unlock()
	_, _, err := c.look(ctx)
	return err
}

func (c *cluster) keepLease(ctx context.Context) {
	e := c.engine
	resynced, lapsed := time.Now(), false
	for sleep(ctx, heartbeat) {
		beat, cancel := context.WithTimeout(ctx, store.Lease/3)
		wasLeased := c.leased()
		changed, err := c.beat(beat, &lapsed)
		cancel()
		if err != nil {
			e.storeFailed(ctx, err)
			c.mu.Lock()
			c.calm = time.Now().Add(buryGrace)
			c.mu.Unlock()
		}
		if !c.leased() {
			e.stopRunningAttempts() // another node may be about to repeat them
		} else if changed || !wasLeased || c.leasesUnsettled() || time.Since(resynced) >= resyncEvery {
			resynced = time.Now()
			e.housekeeping.resync.soon()
		}
	}
}

// beat renews the lease or joins again, and buries the dead. It says whether anything is to be taken over.
func (c *cluster) beat(ctx context.Context, lapsed *bool) (changed bool, err error) {
	e := c.engine
	if !*lapsed {
		err := c.renew(ctx)
		if errors.Is(err, store.ErrLapsed) {
			*lapsed = true
			e.log.Warn("this node was silent past its lease; it stops its work and joins again")
		} else if err != nil {
			return false, err
		}
	}
	if *lapsed {
		// Until it joins, this node can write nothing. What it was doing must end before then.
		c.mu.Lock()
		c.renewed, c.calm = time.Time{}, time.Now().Add(buryGrace)
		c.mu.Unlock()
		if !e.startAfresh() {
			return false, nil
		}
		if err := c.join(ctx); err != nil {
			return false, err
		}
		*lapsed, changed = false, true
	}

	dead, moved, err := c.look(ctx)
	for _, n := range dead {
		buried, err := e.store.Bury(ctx, n)
		if err != nil {
			return false, err
		}
		if buried && n.Name != c.name {
			e.trouble.of("").Report(record.ReportNode, n.Name, flow.Fail(flow.Unreachable, "node %s has been silent for longer than its lease", n.Name).
				WithHint("The other nodes take over its work. `waybill status` lists them."))
		}
	}
	return changed || moved || len(dead) > 0, err
}

func (c *cluster) renew(ctx context.Context) error {
	c.mu.Lock()
	stored := c.self
	c.mu.Unlock()
	var update *store.Node
	if c.engine.Config().FlowDigest != stored.Digest {
		n := c.describe()
		n.Joined, update = stored.Joined, &n
	}
	sent := time.Now()
	if err := c.engine.store.Renew(ctx, update); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewed = sent
	return nil
}

// look reads the nodes and works out this one's duties. During the grace the dead count as living.
func (c *cluster) look(ctx context.Context) (dead []store.Node, changed bool, err error) {
	if c == nil {
		return nil, false, nil
	}
	c.looking.Lock()
	defer c.looking.Unlock()
	nodes, err := c.engine.store.Nodes(ctx)
	if err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var living []store.Node
	duties := map[flow.Address]bool{}
	for _, n := range nodes {
		if n.JoinedSince(c.newest.ID) {
			c.newest = n
		}
		if !n.Alive && !n.Self && time.Now().After(c.calm) {
			dead = append(dead, n)
			continue
		}
		living = append(living, n)
		if n.Self {
			c.self = n
		}
		for _, connector := range append(n.Connectors, "") {
			if _, taken := duties[connector]; !taken {
				duties[connector] = n.Self
			}
		}
	}
	changed = !slices.EqualFunc(c.nodes, living, func(a, b store.Node) bool { return a.ID == b.ID && a.Digest == b.Digest })
	c.nodes, c.duties = living, duties
	return dead, changed, nil
}

// A Node is a line of `waybill status` where nodes share a store.
type Node struct {
	store.Node
	// Differs says that its flows are not those of the oldest node.
	Differs bool `json:"differs"`
}

// Nodes returns the nodes of a shared store, oldest first, or none for an embedded one.
func (e *Engine) Nodes(ctx context.Context) ([]Node, error) {
	stored, err := e.store.Nodes(ctx)
	var nodes []Node
	for _, n := range stored {
		nodes = append(nodes, Node{n, n.Digest != stored[0].Digest})
	}
	return nodes, err
}
