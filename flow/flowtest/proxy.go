package flowtest

import (
	"net"
	"sync"
	"testing"
	"time"
)

// A Proxy is a TCP link on loopback that a test can spoil. It stops with the test.
type Proxy struct {
	// Addr is where clients connect, and Port is its port.
	Addr string
	Port int

	mu       sync.Mutex
	changed  *sync.Cond
	links    map[*link]bool
	accepted int
	delay    time.Duration
	stalled  bool
	// tripwire runs, under mu, once budget more bytes have passed.
	tripwire func()
	budget   int64
}

type link struct{ client, server net.Conn }

// NewProxy starts a proxy in front of the server at target.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener := listen(t)
	p := &Proxy{Addr: listener.Addr().String(), Port: listener.Addr().(*net.TCPAddr).Port, links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if l := p.open(client, target); l != nil {
				carrying.Go(func() { p.carry(l) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.Cut()
		carrying.Wait()
	})
	return p
}

// DeadAddr returns a loopback address at which nothing listens.
func DeadAddr(t testing.TB) string {
	t.Helper()
	// The local end of a connection refuses others, and no listener is given its port while it lasts.
	listener := listen(t)
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() {
		conn.Close()
		listener.Close()
	})
	return conn.LocalAddr().String()
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

// Cut closes every open connection. New ones are served.
func (p *Proxy) Cut() { p.change(p.cut) }

// CutAfter calls Cut once n more bytes have passed, counting both directions.
func (p *Proxy) CutAfter(n int64) { p.change(func() { p.budget, p.tripwire = n, p.cut }) }

// Stall holds all bytes, on open and new connections, until Resume.
func (p *Proxy) Stall() { p.change(p.stall) }

// StallAfter calls Stall once n more bytes have passed, counting both directions.
func (p *Proxy) StallAfter(n int64) { p.change(func() { p.budget, p.tripwire = n, p.stall }) }

// Resume ends a stall.
func (p *Proxy) Resume() { p.change(func() { p.stalled = false }) }

// Delay holds each byte for d in each direction, so that a round trip takes twice d.
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }) }

// Connections counts the connections that were ever made, and those that are open.
func (p *Proxy) Connections() (ever, open int) {
	p.change(func() { ever, open = p.accepted, len(p.links) })
	return ever, open
}

func (p *Proxy) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.changed.Broadcast()
}

func (p *Proxy) stall() { p.stalled = true }

func (p *Proxy) cut() {
	for l := range p.links {
		p.drop(l)
	}
}

func (p *Proxy) drop(l *link) {
	l.client.Close()
	l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) open(client net.Conn, target string) *link {
	server, err := net.Dial("tcp", target)
	if err != nil {
		client.Close()
		return nil
	}
	l := &link{client, server}
	p.change(func() { p.links[l], p.accepted = true, p.accepted+1 })
	return l
}

func (p *Proxy) carry(l *link) {
	var directions sync.WaitGroup
	directions.Go(func() { p.pump(l, l.client, l.server) })
	directions.Go(func() { p.pump(l, l.server, l.client) })
	directions.Wait()
	p.change(func() { p.drop(l) })
}

// pump reads ahead of its writes, so that a delay adds latency and leaves the bandwidth alone.
func (p *Proxy) pump(l *link, from, to net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 256)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			c := chunk{data: append([]byte(nil), buffer[:n]...)}
			p.change(func() { c.due = time.Now().Add(p.delay) })
			chunks <- c
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		for len(c.data) > 0 {
			n := p.admit(l, len(c.data))
			if _, err := to.Write(c.data[:n]); err != nil {
				p.change(func() { p.drop(l) })
				break
			}
			c.data = c.data[n:]
			p.change(p.trip)
		}
	}
	_ = to.(*net.TCPConn).CloseWrite() // it may be closed already
}

// admit waits out a stall, and returns how many of n bytes may pass before the tripwire.
func (p *Proxy) admit(l *link, n int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled && p.links[l] {
		p.changed.Wait()
	}
	if p.tripwire != nil {
		n = int(min(int64(n), p.budget))
		p.budget -= int64(n)
	}
	return n
}

func (p *Proxy) trip() {
	if p.tripwire != nil && p.budget == 0 {
		p.tripwire()
		p.tripwire = nil
	}
}
