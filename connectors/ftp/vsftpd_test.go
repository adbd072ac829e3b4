package ftp

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/internal/files/filestest"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

var (
	must        = filestest.Must
	wantFailure = filestest.WantFailure
	wantJobs    = filestest.WantJobs
)

// A server is vsftpd, run as by inetd so that it needs no privilege and leaves no process behind.
type server struct {
	filestest.Dir
	port int
	ca   string
	// maxSessions makes it turn further clients away, and turnedAway counts them.
	maxSessions, sessions, turnedAway atomic.Int64
}

func listen(t *testing.T, serve func(*net.TCPConn)) (port int) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { _ = conn.CloseRead() })()
				serve(conn)
			})
		}
	})
	return listener.Addr().(*net.TCPAddr).Port
}

// vsftpd starts a server that requires TLS and the reuse of its session, unless options say otherwise.
func vsftpd(t *testing.T, options string) *server {
	program, authority, own := flowtest.Program(t, "vsftpd"), flowtest.NewAuthority(t), filestest.Dir(t.TempDir())
	certificate := authority.Issue(t)
	s := &server{Dir: filestest.Dir(t.TempDir()), ca: authority.File}
	own.Put(t, "passwords", "secret\n")
	own.Put(t, "vsftpd.conf", fmt.Sprintf(`listen=NO
run_as_launching_user=YES
seccomp_sandbox=NO
anonymous_enable=YES
anon_root=%s
secure_email_list_enable=YES
email_password_file=%s
delay_failed_login=0
write_enable=YES
anon_upload_enable=YES
anon_mkdir_write_enable=YES
anon_other_write_enable=YES
anon_world_readable_only=NO
ssl_enable=YES
allow_anon_ssl=YES
force_anon_logins_ssl=YES
force_anon_data_ssl=YES
require_ssl_reuse=YES
strict_ssl_read_eof=YES
rsa_cert_file=%s
rsa_private_key_file=%s
%s
`, s.Dir, own.Path("passwords"), certificate.File, certificate.KeyFile, options))
	s.port = listen(t, func(conn *net.TCPConn) {
		defer s.sessions.Add(-1)
		if n := s.sessions.Add(1); s.maxSessions.Load() > 0 && n > s.maxSessions.Load() {
			s.turnedAway.Add(1)
			fmt.Fprint(conn, "421 There are too many connected users.\r\n")
			return
		}
		socket, err := conn.File()
		if err != nil {
			t.Error(err)
			return
		}
		defer socket.Close()
		cmd := exec.CommandContext(t.Context(), program, own.Path("vsftpd.conf"))
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = socket, socket, os.Stderr, time.Second
		_ = cmd.Run() // it ends in many ways, which the client sees
	})
	return s
}

func (s *server) settings() string { return s.settingsAt(s.port) }

func (s *server) settingsAt(port int) string {
	return fmt.Sprintf("host: 127.0.0.1\nport: %d\nusername: anonymous\npassword: secret\ntls: {ca: %q}\n", port, s.ca)
}

// proxy carries only the control connection.
func (s *server) proxy(t *testing.T) *flowtest.Proxy {
	return flowtest.NewProxy(t, "127.0.0.1:"+strconv.Itoa(s.port))
}
