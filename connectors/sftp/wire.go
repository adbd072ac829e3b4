package sftp

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// A wire carries one session. It counts packets, and joins the library's many small writes into
// few SSH packets.
type wire struct {
	conn    *conn
	channel ssh.Channel
	in, out framing

	mu      sync.Mutex
	changed *sync.Cond
	queued  []byte
	err     error
}

// maxQueued bounds what waits for the network.
const maxQueued = 256 << 10

func newWire(c *conn, channel ssh.Channel) *wire {
	w := &wire{conn: c, channel: channel}
	w.changed = sync.NewCond(&w.mu)
	go w.flush()
	return w
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.channel.Read(p)
	if packets := w.in.count(p[:n]); packets > 0 {
		w.conn.answered.Add(packets)
		w.conn.heard.Store(int64(time.Since(w.conn.started)))
	}
	if err != nil {
		w.fail(err)
	}
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) >= maxQueued && w.err == nil {
		w.changed.Wait()
	}
	if w.err != nil {
		return 0, fmt.Errorf("%w: %w", sftp.ErrSSHFxConnectionLost, w.err)
	}
	w.queued = append(w.queued, p...)
	w.conn.asked.Add(w.out.count(p))
	w.changed.Broadcast()
	return len(p), nil
}

func (w *wire) flush() {
	var sending []byte
	for {
		w.mu.Lock()
		for len(w.queued) == 0 && w.err == nil {
			w.changed.Wait()
		}
		sending, w.queued = w.queued, sending[:0]
		err := w.err
		w.changed.Broadcast()
		w.mu.Unlock()
		if err == nil {
			_, err = w.channel.Write(sending)
		}
		if err != nil {
			w.fail(err)
			w.channel.Close()
			return
		}
	}
}

func (w *wire) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	w.changed.Broadcast()
}

func (w *wire) Close() error {
	w.fail(io.ErrClosedPipe)
	return nil
}

// A framing finds where SFTP packets begin in a stream.
type framing struct {
	length []byte
	rest   int
}

func (f *framing) count(p []byte) (packets int64) {
	for len(p) > 0 {
		if f.rest > 0 {
			n := min(f.rest, len(p))
			f.rest, p = f.rest-n, p[n:]
		} else if f.length, p = append(f.length, p[0]), p[1:]; len(f.length) == 4 {
			f.rest, f.length = int(binary.BigEndian.Uint32(f.length)), f.length[:0]
			packets++
		}
	}
	return packets
}
