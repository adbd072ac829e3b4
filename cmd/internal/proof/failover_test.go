//go:build linux

package proof

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// Two nodes are behind PgBouncer, and the third names both servers.
func TestAFailoverToASynchronousStandby(t *testing.T) {
	long(t)
	c := newCluster(t)
	primary, standby := c.database, c.database.NewStandby(t)
	pooler := newPooler(t, primary)
	both := strings.Replace(primary.URL, primary.Addr(), standby.Addr()+","+primary.Addr(), 1)
	c.urls = []string{pooler.url, pooler.url, both}
	c.start()
	c.send(50 * time.Millisecond)
	c.oneMailPerIncident()
	c.killOne()

	primary.Halt()
	must(t, standby.Promote())
	pooler.pointAt(standby)
	promoted := time.Now()
	for i, n := range c.nodes {
		c.postTo(n, "/hold", fmt.Sprint("after-", i))
	}
	t.Logf("all nodes took files %s after the promotion", time.Since(promoted).Round(100*time.Millisecond))
	c.poller()

	n := c.nodes[0]
	c.settle(n, patience/2)
	c.audit(n)
	if pgtest.Exec(standby.URL, `DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM state WHERE name = 'waybill.went_back'); END $$`) != nil {
		t.Error("the nodes think that the store went back")
	}
}

// A pooler is PgBouncer in session mode.
type pooler struct {
	t         *testing.T
	url, addr string
	dir       string
	process   *os.Process
}

func newPooler(t *testing.T, database *pgtest.Server) *pooler {
	program := flowtest.Program(t, "pgbouncer")
	dir, err := os.MkdirTemp("", "waybill-pgbouncer-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	p := &pooler{t: t, addr: newAddress(), dir: dir}
	p.url = strings.Replace(database.URL, database.Addr(), p.addr, 1)

	cmd := exec.Command(program, p.configure(database))
	if os.Geteuid() == 0 { // which it refuses
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	must(t, cmd.Start())
	p.process = cmd.Process
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	eventually(t, "PgBouncer answers", func() bool { return pgtest.Exec(p.url, "SELECT 1") == nil })
	return p
}

func (p *pooler) configure(database *pgtest.Server) (path string) {
	host, port, _ := net.SplitHostPort(database.Addr())
	ownHost, ownPort, _ := net.SplitHostPort(p.addr)
	path = filepath.Join(p.dir, "pgbouncer.ini")
	must(p.t, os.WriteFile(path, fmt.Appendf(nil, `[databases]
postgres = host=%s port=%s user=waybill
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = session
default_pool_size = 40
server_login_retry = 1
`, host, port, ownHost, ownPort), 0o644))
	return path
}

func (p *pooler) pointAt(database *pgtest.Server) {
	p.configure(database)
	must(p.t, p.process.Signal(syscall.SIGHUP))
}
