package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"
)

const (
	relayPath        = "/in"
	relayMessages    = 40_000
	relayConnections = 64
	// slowMessages is the load of a peer that is several times slower, which then takes about as long.
	slowMessages = relayMessages / 8
)

func relayFlow(p *partner) string { return chain("relay", httpIn(relayPath), httpOut(p.addr)) }

// relay measures Waybill from HTTP to HTTP, on the store that open provides.
func relay(open func(t *trial, relayFlow string) *node) func(*trial) sample {
	return func(t *trial) sample {
		p := t.newPartner(randomMessages(kib), t.scaled(relayMessages), nil)
		return open(t, relayFlow(p)).serve().relay(p, relayConnections)
	}
}

func (n *node) relay(p *partner, connections int) sample {
	took := p.relayed(connections, n.listen)
	n.finish("relay/out")
	p.check()
	return n.sample(took, len(p.seen))
}

// keyed gives each message of a side's load a random Idempotency-Key.
func keyed(run func(*trial) sample) func(*trial) sample {
	return func(t *trial) sample {
		t.keyed = true
		return run(t)
	}
}

func emptyStore(t *trial, chain string) *node { return t.newNode("", flows(chain)) }

// peerRelay measures a program that listens on one address and posts to another.
func peerRelay(t *trial, messages int, command func(listen, url string) *exec.Cmd) sample {
	p, listen := t.newPartner(randomMessages(kib), t.scaled(messages), nil), t.freeAddr()
	peer := t.start(command(listen, "http://"+p.addr+"/"))
	t.awaitListener(peer, listen)
	took := p.relayed(relayConnections, listen)
	t.sleep(100 * time.Millisecond) // for a second copy that is under way
	peer.kill()
	p.check()
	return peer.sample(took, len(p.seen))
}

func (t *trial) awaitListener(p *process, addr string) {
	t.until("a listener at "+addr, func() bool {
		p.mustRun()
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

const benthosConfig = `
http: {enabled: false}
logger: {level: WARN}
metrics: {none: {}}
input:
  http_server: {address: %q, path: %s, timeout: 60s}
buffer: %s
output:
  http_client: {url: %q, verb: POST, timeout: 60s, max_in_flight: 8}
`

// benthos measures Benthos or its fork Bento, which read the same settings.
func benthos(program, buffer string, messages int) func(*trial) sample {
	return func(t *trial) sample {
		binary := t.peer(program)
		return peerRelay(t, messages, func(listen, url string) *exec.Cmd {
			return t.command(binary, "-c", t.write("peer.yaml", fmt.Sprintf(benthosConfig, listen, relayPath, buffer, url)))
		})
	}
}

// bareVariable makes this program the bare relay, so that it has a process of its own like the others.
const bareVariable = "WAYBILL_BENCH_BARE_RELAY"

func bare(t *trial) sample {
	return peerRelay(t, relayMessages, func(listen, url string) *exec.Cmd {
		cmd := t.command(try(os.Executable())(t), listen, url)
		cmd.Env = append(cmd.Env, bareVariable+"=1")
		return cmd
	})
}

// serveIfBare never returns in the process that bare starts.
func serveIfBare() {
	if os.Getenv(bareVariable) == "" {
		return
	}
	listen, url := os.Args[1], os.Args[2]
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: relayConnections}}
	fmt.Fprintln(os.Stderr, http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		var answer *http.Response
		if err == nil {
			answer, err = client.Post(url, "application/octet-stream", bytes.NewReader(body))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer answer.Body.Close()
		w.WriteHeader(answer.StatusCode)
	})))
	os.Exit(1)
}

// A probe sends single messages through the relay flow, and times each.
type probe struct {
	*partner
	arrivals chan time.Time
	sent     int
}

func (t *trial) newProbe(most int) *probe {
	p := &probe{arrivals: make(chan time.Time, most)}
	p.partner = t.newPartner(randomMessages(kib), most, func(int) bool {
		p.arrivals <- time.Now()
		return true
	})
	return p
}

// send returns the time from the post to the partner, and from the answer to the partner.
func (p *probe) send(c *client) (sincePost, sinceAnswer time.Duration) {
	posted := time.Now()
	p.t.must(c.post(relayPath, p.append(nil, p.sent)))
	answered := time.Now()
	p.sent++
	arrived := p.arrival()
	return arrived.Sub(posted), max(arrived.Sub(answered), 0)
}

// arrival waits for the next message, and returns when it came.
func (p *probe) arrival() (at time.Time) {
	select {
	case at = <-p.arrivals:
	case <-time.After(silence):
		p.check()
	}
	return at
}

func latency(t *trial) sample {
	p := t.newProbe(t.scaled(200))
	n := emptyStore(t, relayFlow(p.partner)).serve()
	c := t.dial(n.listen)
	var fromPost, fromAnswer []time.Duration
	for range p.seen {
		t.sleep(5 * time.Millisecond)
		sincePost, sinceAnswer := p.send(c)
		fromPost, fromAnswer = append(fromPost, sincePost), append(fromAnswer, sinceAnswer)
	}
	n.finish("relay/out")
	p.check()
	return n.sample(quantile(fromAnswer, 0.5), p.sent).withNote("%s from the post", duration(quantile(fromPost, 0.5).Seconds()))
}
