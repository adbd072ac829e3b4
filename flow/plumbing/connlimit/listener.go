package connlimit

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// writeTimeout is the longest that one write may wait for a client that does not read.
	writeTimeout = time.Minute
	// acceptRetry is the wait for a free descriptor.
	acceptRetry = 100 * time.Millisecond
)

// Limit keeps at most n connections open. For one more it closes the longest silent connection of
// the address that has the most. If that address is the newcomer's own and all its connections are
// in use, the newcomer is closed instead.
func Limit(l net.Listener, n int) net.Listener {
	return &listener{l, newLimiter(n)}
}

// Release stops counting a connection that a listener from Limit has returned, and leaves it open.
func Release(c net.Conn) {
	if limited, ok := c.(*conn); ok {
		limited.release()
	}
}

type listener struct {
	net.Listener
	*limiter
}

// Accept waits out a shortage of descriptors, which would otherwise end a server and all its sessions.
func (l *listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			time.Sleep(acceptRetry)
			continue
		} else if err != nil {
			return nil, err
		}
		c := &conn{Conn: socket, slot: l.newSlot(socket.RemoteAddr().String(), func() { socket.Close() })}
		if c.acquire() {
			return c, nil
		}
		socket.Close()
	}
}

type conn struct {
	net.Conn
	*slot
	// timed says that the server has set a write deadline of its own.
	timed atomic.Bool
}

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

func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

// closeWrite lets net/http get a refusal to a client that is still sending.
func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}
