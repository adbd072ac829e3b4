package sftpserver

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/connlimit"
)

// A connection is a user who has logged in.
type connection struct {
	*account
	ctx  context.Context
	idle idleTimer
	// program is the client's name for itself.
	program string
	began   time.Time
	// checks are the waits of awaitCheck, which are cut short when ended closes.
	checks sync.WaitGroup
	ended  chan struct{}
	// writing counts the uploads that are open, during which the client must keep up the least speed.
	writing atomic.Int64
	// working counts the requests that the client is waiting for, during which it is not idle.
	working atomic.Int64
}

func (s *server) serve(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	l := &login{server: s, loginKey: loginKey{address: hostOf(socket.RemoteAddr())}}
	if !s.logins.enter(l.address) {
		s.logins.leave(l.address)
		s.env.Log.Debug("too many logins at once", "from", l.address)
		return
	}
	loginEnds := time.Now().Add(s.LoginTimeout)
	_ = socket.SetDeadline(loginEnds)
	bounded := &loginSocket{Conn: socket}
	keys, greeted := s.keysToShow(bounded, loginEnds)
	conn, channels, requests, err := ssh.NewServerConn(greeted, l.config(keys))
	s.logins.leave(l.address)
	if err != nil {
		l.failed(err)
		return
	}
	bounded.loggedIn.Store(true)
	connlimit.Release(socket) // from maxAllHandshakes; it still counts against max_connections
	go ssh.DiscardRequests(requests)

	c := &connection{account: s.accounts[conn.User()], ctx: ctx, program: string(conn.ClientVersion()), began: time.Now(), ended: make(chan struct{})}
	if !c.connections.take(1, int64(s.MaxSessions)) {
		for channel := range channels { // until the client leaves, or the login's deadline
			c.tooManySessions(channel)
		}
		return
	}
	defer c.connections.give(1)
	defer c.delivered.forgetAll(c)
	defer c.checks.Wait()
	defer close(c.ended)
	_ = socket.SetDeadline(time.Time{})
	s.env.Log.Debug("logged in", "user", c.Username, "from", l.address)
	c.idle.start(s.MaxIdle, func() {
		if c.working.Load() == 0 {
			socket.Close()
		}
	})
	defer c.idle.timer.Stop()

	var sessions sync.WaitGroup
	defer sessions.Wait()
	for channel := range channels {
		switch {
		case channel.ChannelType() != "session":
			_ = channel.Reject(ssh.Prohibited, "this server offers only SFTP")
		case !c.sessions.take(1, int64(s.MaxSessions)):
			c.tooManySessions(channel)
		default:
			sessions.Go(func() {
				defer c.sessions.give(1)
				c.serveChannel(channel)
			})
		}
	}
}

func (c *connection) tooManySessions(channel ssh.NewChannel) {
	_ = channel.Reject(ssh.ResourceShortage, "too many sessions")
	c.env.Trouble.Report(troubleLimit.Name, c.Username, flow.Fail(flow.Temporary, "%s was refused a session, having %d already", c.Username, c.MaxSessions).
		WithHint("Ask the partner to open fewer at once, or raise max_sessions."))
}

func (c *connection) serveChannel(asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	wanted := awaitSFTP(channel, requests)
	go ssh.DiscardRequests(requests)
	if !wanted {
		return
	}
	s := &session{connection: c, wire: withLimits(wire{channel, c})}
	err = sftp.NewRequestServer(s.wire, sftp.Handlers{FileGet: s, FilePut: s, FileCmd: s, FileList: s}).Serve()
	var exit struct{ Status uint32 }
	if err != nil && !errors.Is(err, io.EOF) {
		exit.Status = 1
	}
	// Without this, scp reports a failure.
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
}

// awaitSFTP refuses every request until the one for SFTP.
func awaitSFTP(channel ssh.Channel, requests <-chan *ssh.Request) bool {
	for request := range requests {
		var subsystem struct{ Name string }
		if request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &subsystem) == nil && subsystem.Name == "sftp" {
			return request.Reply(true, nil) == nil
		}
		if request.Type == "shell" || request.Type == "exec" {
			_, _ = io.WriteString(channel.Stderr(), "This server offers only SFTP. With scp, use -s and not -O.\r\n")
		}
		_ = request.Reply(false, nil)
	}
	return false
}

// work marks a request that may take long, and that a stopping server waits for.
func (c *connection) work() (done func()) {
	c.working.Add(1)
	c.uploading.Add(1)
	return func() {
		c.idle.restart()
		c.working.Add(-1)
		c.uploading.Add(-1)
	}
}

// A wire carries SFTP packets. They count as activity, and SSH's keepalives do not.
type wire struct {
	ssh.Channel
	connection *connection
}

func (w wire) Read(p []byte) (int, error) {
	n, err := w.Channel.Read(p)
	w.connection.idle.earn(n)
	return n, err
}

func (w wire) Write(p []byte) (int, error) {
	if w.connection.writing.Load() > 0 {
		w.connection.idle.earn(len(p))
	} else {
		w.connection.idle.restart()
	}
	return w.Channel.Write(p)
}
