//go:build linux

package proof

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// A cluster is a world with three nodes. Every ack and asynchronous MDN reaches another node than its sender.
type cluster struct {
	*world
	database *pgtest.Server
	// urls has each node's way to the database, unless that is the direct one.
	urls []string
	// held tells of each request at a partner that answers only repeats.
	held   chan heldRequest
	probes int
}

type heldRequest struct {
	node int
	id   string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{database: pgtest.New(t), world: newWorld(t, 3), held: make(chan heldRequest, 100)}
	c.doomed["f/refused"] = new(atomic.Int64)
	return c
}

func TestThreeNodes(t *testing.T) {
	long(t)
	c := newCluster(t)
	c.addWaits()
	c.addEDI()
	auditMailboxes := c.addMailboxes()
	auditBatches := c.addBatches()
	c.start()
	c.send(100 * time.Millisecond)
	c.cutLinks(500 * time.Millisecond)
	c.oneMailPerIncident()
	c.killOne()
	c.freezeThePoller()
	c.restartDatabase()
	c.poller()

	n := c.nodes[0]
	c.settle(n, patience/2)
	auditBatches(n)
	auditMailboxes()
	c.audit(n)
}

func (c *cluster) audit(n *node) {
	c.auditSteps(n)
	c.auditJobs(n)
	c.removeStrays()
	c.auditFolders()
	c.report(c.verdict())
}

// removeStrays allows for the temporary files that a frozen node may begin as it wakes.
func (c *cluster) removeStrays() {
	strays, err := filepath.Glob(c.folder("*/.waybill-*.tmp"))
	must(c.t, err)
	for _, path := range strays {
		c.t.Logf("a stray temporary file: %s", path)
		must(c.t, os.Remove(path))
	}
}

// start starts the nodes together, on an empty database.
func (c *cluster) start() {
	first := make(chan bool, 1)
	first <- true
	holder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		// Nodes that differed in any header but a secret would count as sending to different recipients.
		node, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get("Api-Key"), "key-of-node-"))
		if r.URL.Path == "/refuse" {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		}
		c.held <- heldRequest{node, r.Header.Get("Idempotency-Key")}
		select {
		case <-first:
			<-r.Context().Done()
		default:
		}
	}))
	c.t.Cleanup(func() {
		holder.CloseClientConnections()
		holder.Close()
	})
	shared := fmt.Sprintf("store: %q\npayloads: %s/payloads", c.database.URL, c.dir)
	if *slow {
		shared = onS3(c.database, s3test.New(c.t), c.nodes...)
	}
	for i, n := range c.nodes {
		must(c.t, os.Mkdir(n.path("probe"), 0o700))
		top := shared
		if c.urls != nil {
			top = strings.Replace(shared, c.database.URL, c.urls[i], 1)
		}
		c.configure(i, top,
			"probe: {type: folder.receive, path: probe, poll: 100ms, settle: 0s, next: probed}",
			"probed: {type: folder.send, path: "+c.dir+"/probed}",
			fmt.Sprintf("hold: {type: http.receive, path: /hold, auth: none, next: held}\n      held: {type: http.send, url: '%s/hold', headers: {Api-Key: 'key-of-node-%d'}}", holder.URL, i),
			fmt.Sprintf("refuse: {type: http.receive, path: /refuse, auth: none, next: refused}\n      refused: {type: http.send, url: '%s/refuse'}", holder.URL))
	}
	startTogether(c.nodes)
}

// startTogether fails if two nodes migrate an empty database: the second finds the tables there, and exits.
func startTogether(nodes []*node) {
	for _, n := range nodes {
		n.launch()
	}
	for _, n := range nodes {
		eventually(n.t, "every node runs", func() bool { return n.log.started() > 0 || n.exited() })
		if n.exited() {
			n.t.Fatal("a node did not start")
		}
	}
}

func (c *cluster) postTo(n *node, path, name string) {
	eventually(c.t, "a node takes "+name, func() bool {
		status, _ := post("http://"+n.listen+path, name, []byte(name))
		return status == http.StatusAccepted
	})
}

// poller returns the one node that polls. It lets that node poll three times, in which any other would poll too.
func (c *cluster) poller() *node {
	var probes []string
	for range 3 {
		probes = append(probes, c.probe())
	}
	var pollers []*node
	for _, n := range c.nodes {
		taken := false
		for _, name := range probes {
			if os.Remove(n.path("probe", name)) != nil {
				taken = true
			}
		}
		if taken {
			pollers = append(pollers, n)
		}
	}
	if len(pollers) != 1 {
		c.t.Errorf("%d nodes poll one source", len(pollers))
	}
	return pollers[0]
}

// probe puts a file where only one node can see it, for each node, and waits until one is taken.
func (c *cluster) probe() (name string) {
	c.probes++
	name = fmt.Sprint("probe-", c.probes)
	for i, n := range c.nodes {
		must(c.t, drop(n.path("probe"), name, fmt.Append(nil, i)))
	}
	eventually(c.t, "a node polls", func() bool {
		return slices.ContainsFunc(c.nodes, func(n *node) bool { return !slices.Contains(names(n.path("probe")), name) })
	})
	return name
}

// oneMailPerIncident has a file throw while all three nodes could tell of it.
func (c *cluster) oneMailPerIncident() {
	c.doomed["f/refused"].Add(1)
	c.postTo(c.nodes[1], "/refuse", "refused")
	c.nodes[0].alerted("f/refused: 1 file not delivered")
	c.t.Cleanup(func() {
		// A node that is killed just after a mail may have it repeated, under the same Message-ID.
		mails := map[string]bool{}
		for _, m := range c.mail.Mails() {
			if strings.Contains(m.Subject, "f/refused") {
				mails[m.Header.Get("Message-ID")] = true
			}
		}
		if len(mails) != 1 {
			c.t.Errorf("one incident made %d mails", len(mails))
		}
	})
}

func (c *cluster) nextHeld() (r heldRequest) {
	select {
	case r = <-c.held:
	case <-time.After(patience):
		c.t.Fatal("the held file did not come")
	}
	return r
}

// killOne kills a node in the middle of a send, and times its repeat by another.
func (c *cluster) killOne() {
	c.postTo(c.nodes[0], "/hold", "held")
	first := c.nextHeld()
	c.nodes[first.node].kill()
	killed := time.Now()
	second := c.nextHeld()
	took := time.Since(killed)
	c.t.Logf("node %d repeated the send of node %d %s after the kill", second.node, first.node, took.Round(100*time.Millisecond))
	if second.id != first.id || second.node == first.node {
		c.t.Errorf("%+v was repeated as %+v", first, second)
	}
	c.inTime(took)
	c.nodes[first.node].start()
	c.nodes[0].alerted("silent for longer than its lease")
}

// inTime holds a takeover to its promise under -slow. A short run may share its machine with every other test.
func (c *cluster) inTime(took time.Duration) {
	if promise := 15 * time.Second; took > 2*promise || *slow && took > promise {
		c.t.Errorf("the takeover took %s", took)
	}
}

// freezeThePoller stops the node that polls and alerts, until another has taken over.
func (c *cluster) freezeThePoller() {
	frozen := c.poller()
	frozen.signal(syscall.SIGSTOP)
	began := time.Now()
	if c.poller() == frozen {
		c.t.Error("a frozen node polls")
	}
	took := time.Since(began)
	c.t.Logf("another node polled %s after the freeze", took.Round(100*time.Millisecond))
	c.inTime(took)
	time.Sleep(time.Until(began.Add(store.Lease + 3*time.Second)))
	frozen.signal(syscall.SIGCONT)
	if c.poller() == frozen {
		c.t.Error("the node that woke polls again")
	}
	c.awaitReady()
}

func (c *cluster) restartDatabase() {
	c.database.Halt()
	for i, n := range c.nodes {
		if status, answer := post("http://"+n.listen+"/refuse", "unkept", []byte("x")); status != http.StatusServiceUnavailable {
			c.t.Errorf("without its database node %d answers %d %s", i, status, answer)
		}
		eventually(c.t, "no node is ready", func() bool {
			status, _ := get("http://" + n.console + "/readyz")
			return status == http.StatusServiceUnavailable
		})
	}
	time.Sleep(2 * time.Second) // the length of the outage
	must(c.t, c.database.Resume())
	back := time.Now()
	c.awaitReady()
	c.t.Logf("all nodes were ready %s after the database", time.Since(back).Round(100*time.Millisecond))
	c.nodes[0].alerted("the store is failing")
}

func (c *cluster) awaitReady() {
	for _, n := range c.nodes {
		eventually(c.t, "every node is ready", func() bool {
			status, _ := get("http://" + n.console + "/readyz")
			return status == http.StatusOK
		})
	}
}
