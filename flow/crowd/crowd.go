// Package crowd limits the connections of a listener so that those who hold theirs and say nothing
// cannot keep others out.
package crowd

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// quiet is how long a connection must have been silent before another from its own address may take its place.
	quiet = time.Second
	// writeTimeout is the longest that one write may wait for a client that does not read.
	writeTimeout = time.Minute
	// breath is the wait for a free descriptor.
	breath = 100 * time.Millisecond
)

// Limit keeps at most n connections open. For one more it closes the longest silent connection of
// the address that has the most. If that address is the newcomer's own and all its connections are
// in use, the newcomer is closed instead.
func Limit(l net.Listener, n int) net.Listener {
	return &listener{Listener: l, limit: n, born: time.Now(), hosts: map[string]map[*conn]bool{}}
}

type listener struct {
	net.Listener
	limit int
	born  time.Time

	mu    sync.Mutex
	open  int
	hosts map[string]map[*conn]bool
}

// Accept waits out a shortage of descriptors, which would otherwise end a server and all its sessions.
func (l *listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			time.Sleep(breath)
			continue
		} else if err != nil {
			return nil, err
		}
		c := &conn{Conn: socket, owner: l}
		c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
		c.touch()
		loser := l.admit(c)
		if loser != nil {
			_ = loser.Close()
		}
		if loser != c {
			return c, nil
		}
	}
}

// admit returns the connection that must go, if there are now too many.
func (l *listener) admit(newcomer *conn) (loser *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hosts[newcomer.host] == nil {
		l.hosts[newcomer.host] = map[*conn]bool{}
	}
	l.hosts[newcomer.host][newcomer] = true
	if l.open++; l.open <= l.limit {
		return nil
	}
	most := len(l.hosts[newcomer.host])
	for _, conns := range l.hosts {
		most = max(most, len(conns))
	}
	for _, conns := range l.hosts {
		if len(conns) < most {
			continue
		}
		for c := range conns {
			if loser == nil || c.active.Load() < loser.active.Load() {
				loser = c
			}
		}
	}
	if len(l.hosts[newcomer.host]) == most && newcomer.active.Load()-loser.active.Load() < int64(quiet) {
		return newcomer
	}
	return loser
}

func (l *listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if conns := l.hosts[c.host]; conns[c] {
		l.open--
		if delete(conns, c); len(conns) == 0 {
			delete(l.hosts, c.host)
		}
	}
}

type conn struct {
	net.Conn
	owner *listener
	host  string
	// active is when bytes last passed, from the listener's birth.
	active atomic.Int64
	// timed says that the server has set a write deadline of its own.
	timed atomic.Bool
}

func (c *conn) touch() { c.active.Store(int64(time.Since(c.owner.born))) }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.touch()
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.timed.Load() {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // if it is closed, the write says so
	}
	defer c.touch()
	return c.Conn.Write(p)
}

func (c *conn) SetDeadline(t time.Time) error {
	c.timed.Store(!t.IsZero())
	return c.Conn.SetDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.timed.Store(!t.IsZero())
	return c.Conn.SetWriteDeadline(t)
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *conn) Close() error {
	c.owner.forget(c)
	return c.Conn.Close()
}
