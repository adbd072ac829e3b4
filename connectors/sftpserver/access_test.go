package sftpserver

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func (c client) get(name string) (string, error) {
	f, err := c.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	return string(data), err
}

func TestOutbox(t *testing.T) {
	r := start(t, "")
	outside := filestest.Dir(t.TempDir())
	outside.Put(t, "private", "not for partners")
	r.outbox.Put(t, "a.xml", "old")
	r.outbox.Put(t, ".waybill-1.tmp", "half")
	must(t, errors.Join(os.Symlink(string(outside), r.outbox.Path("dir")), os.Symlink(outside.Path("private"), r.outbox.Path("link"))))
	c, bolt := r.login("acme"), r.login("bolt")
	r.wantListing(c, "/outbox", "a.xml")
	r.wantListing(bolt, "/../..", "")
	for _, name := range []string{"outbox/.waybill-1.tmp", "outbox/link", "outbox/dir/private", "../../../host_key.pub", outside.Path("private")} {
		if _, err := c.get(name); err == nil || c.Remove(name) == nil || strings.Contains(err.Error(), string(r.outbox)) {
			t.Errorf("%s is within reach: %v", name, err)
		}
	}
	if _, err := bolt.get("outbox/a.xml"); err == nil {
		t.Error("another user read the outbox")
	}
	for _, err := range []error{c.put("outbox/b", ""), c.Rename("outbox/a.xml", "b"), c.Symlink("/", "up"), c.Link("outbox/a.xml", "b"), c.RemoveDirectory("outbox")} {
		if err == nil {
			t.Error("a forbidden request succeeded")
		}
	}

	for _, version := range []string{"old", "new"} {
		if got, err := c.get("outbox/a.xml"); got != version {
			t.Fatalf("downloaded %q, %v", got, err)
		}
		if version == "old" {
			r.outbox.Put(t, "a.xml", "new")
			if c.Remove("outbox/a.xml") == nil {
				t.Fatal("the delete struck a version that was never downloaded")
			}
		}
	}
	must(t, c.Remove("outbox/a.xml"))
	r.wantListing(c, "/outbox", "")
	wantJobs(t, r.in)
}

func TestWrongPasswordsLockOutOnlyThatUsersPasswords(t *testing.T) {
	r := start(t, "max_bad_logins: 2")
	for _, try := range [][2]string{{"acme", "guess-1"}, {"acme", "guess-2"}, {"acme", secret}, {"nobody", secret}} {
		_, err := r.dial(try[0], ssh.Password(try[1]))
		wantError(t, err, "unable to authenticate")
	}
	r.awaitReport("login", `"acme" from 127.0.0.1 was refused: wrong password`)
	r.awaitReport("login", "after too many wrong ones")
	r.awaitReport("login", "no such user")

	keys, err := readHostKeys([]flow.Path{flow.Path(r.keyFile)})
	must(t, err)
	_, err = r.dial("bolt", ssh.PublicKeys(keys...))
	wantError(t, err, "unable to authenticate")
	r.awaitReport("login", ssh.FingerprintSHA256(keys[0].PublicKey()))
	typed := ssh.KeyboardInteractive(func(string, string, []string, []bool) ([]string, error) { return []string{secret}, nil })
	for user, auth := range map[string]ssh.AuthMethod{"acme": ssh.PublicKeys(keys...), "bolt": typed} {
		conn, err := r.dial(user, auth)
		must(t, err)
		conn.Close()
	}
}

func TestOnlySFTPIsOffered(t *testing.T) {
	r := start(t, "")
	conn := r.login("acme").conn
	session, err := conn.NewSession()
	must(t, err)
	_, dialErr := conn.Dial("tcp", r.addr)
	_, listenErr := conn.Listen("tcp", "127.0.0.1:0")
	for i, err := range []error{session.RequestPty("xterm", 1, 1, nil), session.Shell(), session.Start("true"), session.RequestSubsystem("other"), dialErr, listenErr} {
		if err == nil {
			t.Errorf("request %d was granted", i)
		}
	}
}

func TestLimitsOnSessionsAndFiles(t *testing.T) {
	r := start(t, "max_sessions: 1\nmax_open_files: 1")
	c := r.login("acme")
	_, err := r.connect("acme")
	wantError(t, err, "too many sessions")
	_, err = c.conn.NewSession()
	wantError(t, err, "too many sessions")
	r.awaitReport("limit", "max_sessions")
	f, err := c.Create("a")
	must(t, err)
	wantError(t, c.put("b", ""), "too many open files")
	must(t, errors.Join(r.login("bolt").put("c", ""), f.Close()))
	r.wantListing(c, "/", "a outbox")
	must(t, c.put("b", ""))
}

func TestSilentClientsAreDropped(t *testing.T) {
	r := start(t, "login_timeout: 50ms")
	conn, err := net.Dial("tcp", r.addr)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = io.ReadAll(conn)
	must(t, err)

	r = start(t, "max_idle: 100ms")
	idle, err := r.dial("acme", ssh.Password(secret))
	must(t, err)
	flowtest.Eventually(t, "a client that only sends keepalives to be dropped", func() bool {
		_, _, err := idle.SendRequest("keepalive@openssh.com", true, nil)
		return err != nil
	})
}

func TestDiagnose(t *testing.T) {
	r := newRig(t, flowtest.NewEnv(t), "")
	diagnose := func(env *flowtest.Env) []flow.Stage {
		return env.Build(t, Connector, r.setting).(flow.Diagnoser).Diagnose(t.Context())
	}
	if stages := diagnose(r.env); !strings.Contains(stages[1].Detail, "is free") {
		t.Errorf("before the start: %+v", stages)
	}
	r.listen()
	if stages := diagnose(r.env); !strings.HasPrefix(stages[0].Detail, r.hostKey()+", ecdsa-") || stages[1].Failure != nil || !strings.Contains(r.env.Logged(), r.hostKey()) {
		t.Errorf("while serving: %+v", stages)
	}
	if stages := diagnose(flowtest.NewEnv(t)); stages[1].Failure == nil {
		t.Errorf("with the port taken: %+v", stages)
	}
	r.wantNoReports()
}

func TestSettingsAreChecked(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	const good = "{username: a, authorized_keys: " + key + ", outbox: out}"
	for users, want := range map[string]string{
		"{username: a}":                                               "cannot log in",
		"{username: a, password_hash: hunter2}":                       "not a bcrypt hash",
		"{username: ../a, authorized_keys: " + key + "}":              "a username has",
		"{username: a, authorized_keys: 'no-pty " + key + "'}":        "not supported",
		"[" + good + ", {username: A, authorized_keys: " + key + "}]": "already",
		good + "\nfolders: outbox/in":                                 "cannot be an upload folder",
		good + "\nhost_key_file: missing":                             "cannot read the host key",
		good + "\nmax_size: 1TiB":                                     "raise max_pending",
	} {
		_, err := config.DecodeSettings(Connector, []byte("listen: 127.0.0.1:2222\nusers: "+users), t.TempDir(), flow.Site{})
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password shows: %v", err)
		}
	}
}

func TestAnOutboxThatIsLinkedElsewhereMeanwhileIsClosed(t *testing.T) {
	r := start(t, "")
	others := filestest.Dir(t.TempDir())
	others.Put(t, "bolt.xml", "x")
	must(t, os.Remove(string(r.outbox)))
	must(t, os.Symlink(string(others), string(r.outbox)))
	if listed, err := r.login("acme").ReadDir("outbox"); err == nil {
		t.Errorf("the outbox lists %v", listed)
	}
	r.awaitReport(troubleOutbox.Name, "now leads to")
}

func TestThoseWhoHaveLoggedInLeaveRoomForLogins(t *testing.T) {
	r := start(t, "max_sessions: 200")
	var clients []client
	for range 130 {
		clients = append(clients, r.login("acme"))
	}
	for _, c := range clients {
		r.wantListing(c, "/", "outbox")
	}
}
