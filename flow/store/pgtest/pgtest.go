// Package pgtest runs a PostgreSQL cluster of its own on loopback, for tests and the benchmark.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

// A Server is a running cluster.
type Server struct {
	// URL names its database.
	URL string

	bin, dir string
	flags    []string
	port     int
	process  *exec.Cmd
}

// New starts a server that ends with the test. It does not sync, which only a power cut would show.
func New(t testing.TB) *Server {
	t.Helper()
	s, err := Start(flowtest.Program(t, "initdb"), "-F")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start makes and starts a cluster, using the programs beside initdb. flags are the server's.
func Start(initdb string, flags ...string) (*Server, error) {
	initdb, err := filepath.EvalSymlinks(initdb)
	if err != nil {
		return nil, err
	}
	return start(filepath.Dir(initdb), flags, "initdb", "-U", "waybill", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
}

// start runs a server on the folder that a program has filled.
func start(bin string, flags []string, program string, args ...string) (*Server, error) {
	socket, err := flowtest.ReservePort()
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, flags: flags, port: socket.Addr().(*net.TCPAddr).Port}
	s.URL = fmt.Sprintf("postgres://waybill@127.0.0.1:%d/postgres?sslmode=disable", s.port)
	s.dir, err = os.MkdirTemp("", "waybill-postgres-")
	err = errors.Join(err, socket.Close(), handOver(s.dir))
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for PostgreSQL: %w", err)
	}
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.Close()
		return nil, fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	if err := s.Resume(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), append([]string{"-D", s.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, unprivileged()
	return cmd
}

// Resume starts the server after Halt, and waits until it answers.
func (s *Server) Resume() error {
	s.process = s.command("postgres", append([]string{"-p", fmt.Sprint(s.port), "-h", "127.0.0.1", "-k", "", "-N", "300"}, s.flags...)...)
	err := s.process.Start()
	if err != nil {
		s.process = nil
		return err
	}
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(20 * time.Millisecond) {
		err = Exec(s.URL, "SELECT 1")
		if err == nil {
			break
		}
	}
	return err
}

// Halt ends the server as a crash would.
func (s *Server) Halt() {
	if s.process != nil {
		if s.command("pg_ctl", "stop", "-m", "immediate", "-W").Run() != nil {
			_ = s.process.Process.Kill()
		}
		_ = s.process.Wait()
		s.process = nil
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	s.Halt()
	_ = os.RemoveAll(s.dir)
}

// Schema makes an empty schema in the database at url, and returns the URL that uses it.
func Schema(url string) (string, error) {
	name := "s" + strings.ToLower(rand.Text())
	return url + "&search_path=" + name, Exec(url, "CREATE SCHEMA "+name)
}

// Exec runs statements on a connection of their own.
func Exec(url, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}
