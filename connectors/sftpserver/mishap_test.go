package sftpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	sftpclient "github.com/waybill-flow/waybill/connectors/sftp"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// patch opens a file without emptying it, and writes at its start.
func (c client) patch(name, content string) error {
	f, err := c.OpenFile(name, os.O_RDWR)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, content)
	return errors.Join(err, f.Close())
}

// peek reads some bytes of a file.
func (c client) peek(name string, offset, length int64) error {
	f, err := c.Open(name)
	if err != nil {
		return err
	}
	_, err = io.ReadAll(io.NewSectionReader(f, offset, length))
	return errors.Join(err, f.Close())
}

func TestPatchOfAJobIsNoJobOfItsOwn(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("a", "count=?,rows"), c.patch("a", "")))
	r.wantNoReports()
	for range 2 {
		wantError(t, c.patch("a", "count=1"), "no part of it can be changed")
	}
	r.awaitReport("upload", "no part of it can be changed")
	must(t, c.patch("a", "count=1,rows"))
	wantJobs(t, r.in, "a=count=?,rows", "a=count=1,rows")
}

func TestRenameAfterABrokenAppendIsHeld(t *testing.T) {
	r := start(t, "")
	c, broken := r.login("acme"), r.login("acme")
	must(t, c.put("a.tmp", "first part,"))
	f, err := broken.OpenFile("a.tmp", os.O_WRONLY|os.O_APPEND)
	must(t, err)
	_, err = io.WriteString(f, "sec")
	must(t, errors.Join(err, broken.conn.Close()))
	r.awaitReport("upload", "the connection ended")
	must(t, c.Rename("a.tmp", "a"))
	r.wantHeld("a!")
}

func TestOneBlockOfTheUsersOwnSizeIsHeld(t *testing.T) {
	r := start(t, "")
	block := strings.Repeat("x", 7000)
	f, err := r.login("acme").Create("long")
	must(t, err)
	for _, piece := range []string{block, block, "rest"} {
		_, err := io.WriteString(f, piece)
		must(t, err)
	}
	must(t, f.Close())
	r.restart()
	r.putAndLeave("cut", block)
	r.putAndLeave("small", block[1:])
	must(t, r.login("bolt").put("another user's", block))
	r.wantHeld("long", "cut!", "small", "another user's")
}

func TestOurOwnClientNeedsNoTemporaryName(t *testing.T) {
	r := start(t, "")
	_, port, _ := net.SplitHostPort(r.addr)
	target, _ := flowtest.Build(t, sftpclient.Send,
		fmt.Sprintf("{host: 127.0.0.1, port: %s, username: acme, password: %s, host_key: %s, path: /, temp_name: none}", port, secret, r.hostKey()))
	must(t, flowtest.Send(t.Context(), target.(flow.Target), flowtest.Deliver(flowtest.Message("a", []byte(round)))))
	r.wantHeld("a")
}

func TestDeleteWaitsForTheEndOfTheDownload(t *testing.T) {
	r := start(t, "")
	r.outbox.Put(t, "a", "0123456789")
	r.outbox.Put(t, "empty", "")
	must(t, r.login("acme").peek("outbox/a", 0, 4))
	r.restart()
	c := r.login("acme")
	wantError(t, c.Remove("outbox/a"), "stopped before the end")
	must(t, c.peek("outbox/a", 4, 6))

	r.outbox.Put(t, "a", "a newer file")
	must(t, c.peek("outbox/a", 0, 0))
	wantError(t, c.Remove("outbox/a"), "stopped before the end")
	must(t, errors.Join(c.peek("outbox/a", 0, 100), c.peek("outbox/a", 0, 1), c.Remove("outbox/a")))
	must(t, errors.Join(c.peek("outbox/empty", 0, 0), c.Remove("outbox/empty")))
	r.outbox.Want(t, nil)
}

func TestStateIsForgottenWithItsJobOrFile(t *testing.T) {
	r := start(t, "")
	r.putAndLeave("removed", round)
	r.stop()
	r.in = new(flowtest.Intake) // as when retention has removed the job
	r.listen()
	r.putAndLeave("held", round)
	for _, name := range []string{"gone", "lying"} {
		r.outbox.Put(t, name, "x")
		must(t, r.login("acme").peek("outbox/"+name, 0, 1))
	}
	must(t, os.Remove(r.outbox.Path("gone")))
	r.stop()

	s := &server{connector: r.env.Build(t, Connector, r.setting).(*connector), in: r.in}
	a, err := openAccount(s, s.Users[0])
	must(t, err)
	defer a.tree.Close()
	wantKept := func(keys ...string) {
		t.Helper()
		must(t, a.prune(t.Context()))
		kept, err := r.env.State.All(t.Context(), "")
		must(t, err)
		for key := range kept {
			if !strings.Contains(key, " acme ") || key == a.stateKey(blockState, "") {
				delete(kept, key)
			}
		}
		for _, key := range keys {
			if kept[key] == nil || len(kept) != len(keys) {
				t.Errorf("%d rows are kept, want %d with %s", len(kept), len(keys), key)
			}
		}
	}
	held, lying := a.stateKey(lastState, "held"), a.stateKey(collectedState, "lying")
	wantKept(held, lying, a.stateKey(collectedState, "gone"))
	a.env.Now = func() time.Time { return time.Now().Add(31 * flow.Day) }
	wantKept(held, lying)
}

func TestWaitingUploadsFollowALateRenamedFrom(t *testing.T) {
	r := newRig(t, flowtest.NewEnv(t), "")
	interim := filestest.Dir(filepath.Join(r.env.Site.Waiting("test/interim"), "acme"))
	own := filestest.Dir(filepath.Join(r.env.Site.Waiting(r.env.Address), "acme"))
	interim.Put(t, "a.tmp", "interim a")
	interim.Put(t, "b.tmp", "interim b")
	own.Put(t, "b.tmp", "own b")
	c := r.env.Build(t, Connector, r.setting).(*connector)
	c.env.Inherited = []flow.ConnectorID{"test/interim"}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- c.Listen(ctx, r.in) }()
	r.awaitServer()
	must(t, r.login("acme").Rename("a.tmp", "a"))
	cancel()
	must(t, <-ended)
	wantJobs(t, r.in, "a=interim a")
	interim.Want(t, map[string]string{"b.tmp": "interim b"})
	own.Want(t, map[string]string{"b.tmp": "own b"})
}
