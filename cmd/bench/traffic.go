package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
	// silence is how long a partner waits for the next message before it calls the rest missing.
	silence = 2 * time.Minute
)

// A codec makes the numbered messages of a row, and reads the number back.
type codec struct {
	append func(to []byte, number int) []byte
	number func(body []byte) int
}

// randomMessages returns messages of one size that do not compress.
func randomMessages(size int) codec {
	const offsets = 4093
	pool := make([]byte, size+offsets)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pool)
	return codec{
		append: func(to []byte, number int) []byte {
			return append(binary.BigEndian.AppendUint64(to, uint64(number)), pool[number%offsets:][:size-8]...)
		},
		number: func(body []byte) int {
			if len(body) < 8 {
				return -1
			}
			return int(binary.BigEndian.Uint64(body))
		},
	}
}

// A partner expects each of so many messages exactly once. It and the load speak just enough HTTP,
// since they share the processors with what they measure.
type partner struct {
	codec
	t    *trial
	addr string
	// accepts, if set, may take its time, and refuses with 503 by returning false.
	accepts func(number int) bool
	// name, if set, gives each message of the load a name.
	name func(number int) string

	seen  []atomic.Bool
	count atomic.Int64
	// ended closes with the last message or the first fault.
	ended chan struct{}
	end   func()
	fault atomic.Pointer[error]
}

func (t *trial) newPartner(c codec, messages int, accepts func(int) bool) *partner {
	listener := t.listen()
	p := &partner{codec: c, t: t, addr: listener.Addr().String(), accepts: accepts, seen: make([]atomic.Bool, messages), ended: make(chan struct{})}
	p.end = sync.OnceFunc(func() { close(p.ended) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(t.ctx, conn)
		}
	}()
	return p
}

func (p *partner) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var body bytes.Buffer
	var want []byte
	for reader := bufio.NewReader(conn); ; body.Reset() {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		} else if _, err := body.ReadFrom(request.Body); err != nil {
			return
		}
		answer := "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
		number := p.number(body.Bytes())
		known := number >= 0 && number < len(p.seen)
		if known {
			want = p.append(want[:0], number)
		}
		switch {
		case !known || !bytes.Equal(body.Bytes(), want):
			p.fail(fmt.Errorf("a wrong message was delivered: %.80q", body.Bytes()))
		case p.accepts != nil && !p.accepts(number):
			answer = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
		case p.seen[number].Swap(true):
			p.fail(fmt.Errorf("message %d was delivered twice", number))
		case p.count.Add(1) == int64(len(p.seen)):
			p.end()
		}
		if _, err := io.WriteString(conn, answer); err != nil {
			return
		}
	}
}

func (p *partner) fail(err error) {
	p.fault.CompareAndSwap(nil, &err)
	p.end()
}

// wait returns when every message has come.
func (p *partner) wait() {
	for before, waiting := int64(-1), true; waiting && p.count.Load() > before; {
		before = p.count.Load()
		select {
		case <-time.After(silence):
		case <-p.ended:
			waiting = false
		case <-p.t.ctx.Done():
			waiting = false
		}
	}
	p.check()
}

func (p *partner) checkFaults() {
	if fault := p.fault.Load(); fault != nil {
		p.t.must(*fault)
	}
}

func (p *partner) check() {
	p.checkFaults()
	if missing := len(p.seen) - int(p.count.Load()); missing > 0 {
		p.t.Fatalf("%d of %d messages are missing", missing, len(p.seen))
	}
}

// A client is one connection of the load.
type client struct {
	net.Conn
	reader  *bufio.Reader
	request []byte
	keyed   bool
}

func (t *trial) dial(addr string) *client {
	conn := try(net.Dial("tcp", addr))(t)
	context.AfterFunc(t.ctx, func() { conn.Close() })
	return &client{Conn: conn, reader: bufio.NewReader(conn), keyed: t.keyed}
}

func (c *client) post(path string, body []byte) error {
	c.request = fmt.Appendf(c.request[:0], "POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/octet-stream\r\n", path)
	if c.keyed {
		c.request = fmt.Appendf(c.request, "Idempotency-Key: %016x%016x\r\n", rand.Uint64(), rand.Uint64())
	}
	c.request = fmt.Appendf(c.request, "Content-Length: %d\r\n\r\n%s", len(body), body)
	_, _, err := c.exchange(c.request)
	return err
}

// exchange sends a whole request, and requires a 2xx answer.
func (c *client) exchange(request []byte) (http.Header, []byte, error) {
	if _, err := c.Write(request); err != nil {
		return nil, nil, err
	}
	answer, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return nil, nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode/100 != 2 {
		err = errors.Join(err, fmt.Errorf("the answer was %s: %.200s", answer.Status, body))
	}
	return answer.Header, body, err
}

// parallel shares out the numbers below n. Each worker's function is made before any of them starts.
func (t *trial) parallel(workers, n int, worker func(index int) func(number int) error) {
	var next atomic.Int64
	var group errgroup.Group
	all := make([]func(int) error, min(workers, n))
	for i := range all {
		all[i] = worker(i)
	}
	for _, work := range all {
		group.Go(func() error {
			for number := int(next.Add(1)) - 1; number < n; number = int(next.Add(1)) - 1 {
				if err := errors.Join(t.ctx.Err(), work(number)); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	t.must(group.Wait())
}

// load posts all that the partner expects, over connections that are spread over the relays.
func (p *partner) load(connections int, relays ...string) {
	p.t.parallel(connections, len(p.seen), func(index int) func(int) error {
		c := p.t.dial(relays[index%len(relays)])
		var body []byte
		return func(number int) error {
			body = p.append(body[:0], number)
			if p.name != nil {
				return c.post(relayPath+"?name="+p.name(number), body)
			}
			return c.post(relayPath, body)
		}
	})
}

// relayed is the time from the first post to the last delivery.
func (p *partner) relayed(connections int, relays ...string) time.Duration {
	return timed(func() {
		p.load(connections, relays...)
		p.wait()
	})
}
