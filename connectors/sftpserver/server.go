// Package sftpserver is the SFTP server to which partners upload, and from which they collect.
//
// The connector type [Connector] is supported for use outside this module. Other exported names may
// change.
package sftpserver

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/connlimit"
	"github.com/waybill-flow/waybill/flow/plumbing/netcheck"
)

// Connector is the type sftp.server.
var Connector = flow.Define("sftp.server", `Serves SFTP to partners, who upload files and collect those left for them.

An upload becomes a job when it is closed or, under a temporary name, when it is renamed. The client
hears that it is done only once it is on disk. One that may be cut short is held as a failed job. See [SFTP server](../sftp-server.md).`, newConnector, troubles...).
	WithDataFolder(dataFolder)

const (
	// dataFolder is the sub-folder of the data folder that all such servers share.
	dataFolder = "sftp-server"
	// waybillProgram is the name that this server and sftp.send give themselves.
	waybillProgram = "SSH-2.0-Waybill"
	// grace is how long running uploads may go on when the server stops.
	grace = 5 * time.Second
	// flush is the time for a last answer to leave.
	flush = 100 * time.Millisecond
)

type connector struct {
	*settings
	env flow.Env
	// dir holds the public host keys, and the uploads that are open or set aside.
	dir string
}

func newConnector(s *settings, env flow.Env) *connector {
	return &connector{s, env, filepath.Join(env.Site.Data, dataFolder, env.ID.Flow(), env.ID.Name())}
}

func (c *connector) openDir() string    { return filepath.Join(c.dir, "open") }
func (c *connector) waitingDir() string { return c.env.Site.Waiting(c.env.ID) }

// A server is one call of Listen.
type server struct {
	*connector
	in       flow.Intake
	hostKeys []ssh.Signer
	accounts map[string]*account
	logins   *loginLimiter
	// stopping refuses new uploads, while those that are counted in uploading end.
	stopping  atomic.Bool
	uploading atomic.Int64
}

// Listen implements flow.Listener.
func (c *connector) Listen(ctx context.Context, in flow.Intake) error {
	listener, err := net.Listen("tcp", c.settings.Listen)
	if err != nil {
		return c.cannotListen(err)
	}
	defer listener.Close()
	s := &server{connector: c, in: in, accounts: map[string]*account{}, logins: newLoginLimiter(c.MaxBadLogins)}
	s.hostKeys, err = c.hostKeys(ctx)
	if err != nil {
		return err
	}
	if err := s.doubtLastAnswers(ctx); err != nil {
		return err
	}
	defer os.RemoveAll(s.openDir())
	defer s.closeAccounts()
	if err := s.prepare(ctx); err != nil {
		return flow.Fail(flow.Temporary, "cannot prepare the SFTP server's folders: %w", err).
			WithHint("Allow Waybill to write there, and check that the disk has room.")
	}
	if err := s.recallBlocks(ctx); err != nil {
		return err
	}
	for _, key := range s.hostKeys {
		c.env.Log.Info("serving SFTP", "address", listener.Addr().String(),
			"host_key", publicLine(key.PublicKey()), "fingerprint", ssh.FingerprintSHA256(key.PublicKey()))
	}

	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer s.drain()
	running.Go(func() { s.sweepUntil(serving) })
	running.Go(func() { s.pruneUntil(serving) })

	limited := connlimit.Limit(connlimit.Limit(listener, c.MaxConnections), maxAllHandshakes)
	defer context.AfterFunc(ctx, func() { limited.Close() })()
	for {
		conn, err := limited.Accept()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return c.cannotListen(err)
		}
		running.Go(func() { s.serve(serving, conn) })
	}
}

func (c *connector) cannotListen(err error) *flow.Failure {
	hint := "Stop what uses that address, or change listen."
	if errors.Is(err, os.ErrPermission) {
		hint = "Ports below 1024 need a privilege; choose a higher one, such as 2222."
	}
	return flow.Fail(flow.Denied, "cannot serve SFTP on %s: %w", c.settings.Listen, netcheck.Plain(err)).WithHint("%s", hint)
}

// prepare drops the uploads that a crash broke off, and opens an account for each user. One who
// has left the flow file keeps an account without a login, so that their uploads still expire.
func (s *server) prepare(ctx context.Context) error {
	err := errors.Join(os.RemoveAll(s.openDir()), os.MkdirAll(s.openDir(), 0o700), os.MkdirAll(s.waitingDir(), 0o700), s.publish(s.hostKeys))
	if err != nil {
		return err
	}
	for _, id := range s.env.Inherited {
		if err := s.adoptWaiting(s.env.Site.Waiting(id)); err != nil {
			return err
		}
	}
	former, err := os.ReadDir(s.waitingDir())
	if err != nil {
		return err
	}
	slots, err := readSlots(s.waitingDir())
	if err != nil {
		return err
	}
	users := map[string]user{}
	for _, record := range slots {
		users[record.User] = user{Username: record.User}
	}
	for _, dir := range former {
		if dir.IsDir() {
			users[dir.Name()] = user{Username: dir.Name()}
		}
	}
	for _, u := range s.Users {
		users[u.Username] = u
	}
	for name, u := range users {
		a, err := openAccount(s, u)
		if err != nil {
			return err
		}
		s.accounts[name] = a
	}
	for file, record := range slots {
		if err := s.accounts[record.User].recoverSlot(ctx, file, record); err != nil {
			return err
		}
	}
	return nil
}

// adoptWaiting takes over the uploads that came between a rename of the connector and its renamed_from.
// One whose name is taken stays where it is, and so the engine reports it as stranded.
func (s *server) adoptWaiting(dir string) error {
	if dir == s.waitingDir() {
		return nil
	}
	for file, info := range filesBelow(dir) {
		to := filepath.Join(s.waitingDir(), strings.TrimPrefix(file, dir))
		if _, err := os.Lstat(to); info.IsDir() || !errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(file, to)); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) closeAccounts() {
	for _, a := range s.accounts {
		a.closeSlots()
		a.tree.Close()
	}
}

// drain lets running uploads end, since a client that misses its answer sends the file again.
func (s *server) drain() {
	s.stopping.Store(true)
	for start := time.Now(); s.uploading.Load() > 0 && time.Since(start) < grace; {
		time.Sleep(flush / 10)
	}
	for _, a := range s.accounts {
		if a.connections.used.Load() > 0 {
			time.Sleep(flush)
			return
		}
	}
}

// A quota counts something of which there may be only so much.
type quota struct{ used atomic.Int64 }

func (q *quota) take(n, limit int64) bool {
	if q.used.Add(n) > limit && n > 0 {
		q.give(n)
		return false
	}
	return true
}

func (q *quota) give(n int64) { q.used.Add(-n) }
