package sftpserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/waybill-flow/waybill/connectors/folder"
	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	sftpclient "github.com/waybill-flow/waybill/connectors/sftp"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/store"
)

// round is a whole number of the blocks that pkg/sftp writes.
var round = strings.Repeat("0123456789abcdef", 3*2048)

// wantHeld waits for the jobs, which are given as their names, with a ! after each that is held.
func (r *rig) wantHeld(want ...string) []flowtest.Job {
	r.Helper()
	flowtest.Eventually(r.T, "the jobs", func() bool { return len(r.in.Jobs()) >= len(want) })
	jobs := r.in.Jobs()
	var got []string
	for _, job := range jobs {
		if job.Hold != nil {
			job.Name += "!"
		}
		got = append(got, job.Name)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the jobs are %q, want %q", got, want)
	}
	return jobs
}

// putAndLeave uploads as an interrupted client does, which closes its file and asks nothing more.
func (r *rig) putAndLeave(name, content string) {
	r.Helper()
	c, before := r.login("acme"), len(r.in.Jobs())
	must(r.T, errors.Join(c.put(name, content), c.conn.Close()))
	flowtest.Eventually(r.T, "the job", func() bool { return len(r.in.Jobs()) > before })
}

func (c client) check(name string) error {
	_, err := c.Stat(name)
	return err
}

// add opens a file for appending, and writes at an offset.
func (c client) add(name, content string, offset int64) error {
	f, err := c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(content), offset)
	return errors.Join(err, f.Close())
}

func TestWhatEndsWithAFullBuffer(t *testing.T) {
	curl := []int64{30_000, 30_000, 5536}
	for name, c := range map[string]struct {
		lengths           []int64
		knowsLimits, want bool
	}{
		"an empty file":                 {nil, false, false},
		"a small file":                  {[]int64{4096}, false, false},
		"one usual block":               {[]int64{32768}, false, true},
		"blocks":                        {[]int64{7000, 7000, 7000}, false, true},
		"blocks and a remainder":        {[]int64{7000, 7000, 6999}, false, false},
		"records of one length":         {[]int64{94, 94, 94}, false, false},
		"one buffer in pieces":          {curl, false, true},
		"part of a buffer in pieces":    {slices.Concat(curl, curl[:1]), false, true},
		"buffers in pieces, and a rest": {slices.Concat(curl, curl, []int64{77}), false, false},
		"the offered block":             {[]int64{offeredBlock}, true, true},
		"a round file in our blocks":    {[]int64{offeredBlock, 1<<18 - offeredBlock}, true, false},
		"a round file within our block": {[]int64{32768}, true, false},
		"a block of the client's own":   {[]int64{100, 100}, true, true},
	} {
		var e evidence
		for _, length := range c.lengths {
			e.wrote(span{e.bytes, e.bytes + length})
		}
		if got := e.endsWithFullBuffer(c.knowsLimits); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRoundUploadIsHeldUnlessItsSizeIsStatedOrChecked(t *testing.T) {
	r := start(t, "")
	c, pooled := r.login("acme"), r.login("acme")
	must(t, errors.Join(c.put("checked", round), c.check("checked")))
	must(t, errors.Join(c.put("pooled", round), pooled.check("pooled")))
	must(t, errors.Join(c.put("a.tmp", round), c.check("a.tmp"), c.Rename("a.tmp", "checked-first")))
	must(t, errors.Join(c.put("a.tmp", round), c.Rename("a.tmp", "checked-last"), c.check("checked-last")))
	f, err := c.Create("stated")
	must(t, err)
	_, err = f.Write([]byte(round))
	must(t, errors.Join(err, f.Truncate(int64(len(round))), f.Close()))
	passed := []string{"checked", "pooled", "checked-first", "checked-last", "stated"}
	r.wantHeld(passed...)

	must(t, errors.Join(c.put("silent", round), c.put("b.tmp", round), c.Rename("b.tmp", "renamed")))
	must(t, errors.Join(c.put("seen-later", round), r.login("acme").check("seen-later")))
	must(t, errors.Join(c.put("withdrawn", round), c.Remove("withdrawn"), c.put("c.tmp", round), c.put("stopped", round)))
	r.restart()
	c = r.login("acme")
	must(t, errors.Join(c.check("c.tmp"), c.Rename("c.tmp", "renamed-later")))
	for _, job := range r.wantHeld(append(passed, "silent!", "renamed!", "seen-later!", "stopped!", "renamed-later!")...) {
		if string(job.Data) != round || job.Hold != nil && !strings.Contains(job.Hold.Cause, "may be cut short") {
			t.Errorf("%s has %d bytes, and is held by %v", job.Name, len(job.Data), job.Hold)
		}
	}
}

func TestUserCanBeExempted(t *testing.T) {
	r := newRig(t, flowtest.NewEnv(t), "")
	r.setting = strings.Replace(r.setting, "username: bolt,", "username: bolt, warn_short: false,", 1)
	r.listen()
	bolt := r.login("bolt")
	must(t, errors.Join(bolt.put("a", round), bolt.add("a", "more", 0)))
	r.putAndLeave("b", round)
	r.wantHeld("a", "a", "b!")
}

func TestNewUploadTakesTheHeldOnesPlace(t *testing.T) {
	env := flowtest.NewEnv(t)
	r := newRig(t, env, "")
	r.listen()
	for _, name := range []string{"grown", "changed", "daily", "same"} {
		r.putAndLeave(name, round)
	}
	r.restart()
	must(t, r.login("bolt").put("changed", "another user's"))
	r.putAndLeave("changed", "other bytes")
	r.putAndLeave("changed", "and again")
	r.putAndLeave("same", round)
	r.stop()
	env.Now = func() time.Time { return time.Now().Add(flow.Day) }
	r.listen()
	r.putAndLeave("grown", round+"end")
	r.putAndLeave("daily", "the next day's")
	jobs := r.in.Jobs()
	for i, want := range [][2]string{{}, {}, {}, {jobs[3].ID, ""}, {"", jobs[0].ID}, {}} {
		if job := jobs[4+i]; job.Supersedes != want[0] || job.Completes != want[1] {
			t.Errorf("upload %d of %s supersedes %q and completes %q, want %q", i, job.Name, job.Supersedes, job.Completes, want)
		}
	}
}

// announce uploads by hand, since pkg/sftp's client cannot send a size with its open.
func (r *rig) announce(name string, size uint64, content string) {
	r.Helper()
	conn, err := r.dial("acme", ssh.Password(secret))
	must(r.T, err)
	defer conn.Close()
	channel, requests, err := conn.OpenChannel("session", nil)
	must(r.T, err)
	go ssh.DiscardRequests(requests)
	_, err = channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"sftp"}))
	must(r.T, err)
	ask := func(kind byte, id uint32, fields []byte) []byte {
		_, err := channel.Write(framed(append(binary.BigEndian.AppendUint32([]byte{kind}, id), fields...)))
		var length uint32
		must(r.T, errors.Join(err, binary.Read(channel, binary.BigEndian, &length)))
		answer := make([]byte, length)
		_, err = io.ReadFull(channel, answer)
		must(r.T, err)
		return answer[5:]
	}
	const initPacket, openPacket, closePacket, writePacket, createFlags, sizeFlag = 1, 3, 4, 6, 0x1a, 1
	ask(initPacket, 3, nil)
	handle := ask(openPacket, 1, ssh.Marshal(struct {
		Name         string
		Flags, Which uint32
		Size         uint64
	}{name, createFlags, sizeFlag, size}))
	ask(writePacket, 2, slices.Concat(handle, ssh.Marshal(struct {
		Offset uint64
		Data   string
	}{0, content})))
	ask(closePacket, 3, handle)
}

func TestAnnouncedSizeDecides(t *testing.T) {
	r := start(t, "")
	r.announce("whole", 32768, round[:32768])
	r.announce("short", 100, "only this")
	r.announce("text", uint64(len("a\r\nb\r\n")), "a\nb\n")
	r.wantHeld("whole", "short!", "text")
}

func TestAppendsToAWaitingUploadMakeOneFile(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.add("a.tmp", "head,", 0), c.add("a.tmp", "from the end,", 0), c.add("a.tmp", "from the start,", 18), c.add("a.tmp", "", 0)))
	wantError(t, c.add("a.tmp", "nowhere", 7), "does not follow on")
	must(t, errors.Join(c.add("a.tmp", round+".", 0), c.Rename("a.tmp", "a")))
	must(t, errors.Join(c.put("b", round), c.add("b", "rest", 0)))
	wantJobs(t, r.in, "a=head,from the end,from the start,"+round+".", "b="+round+"rest")
	r.wantHeld("a", "b")
	r.wantListing(c, "/", "a b outbox")
	if reports := r.env.Trouble.Reports(); len(reports) != 1 {
		t.Errorf("got the reports %v, want one for the refused append", reports)
	}
}

// startEngine runs the server in an engine that delivers to the rig's outbox.
func startEngine(t *testing.T) (*rig, *enginetest.Rig) {
	r := newRig(t, flowtest.NewEnv(t), "next: out")
	e := enginetest.Start(t, fmt.Sprintf(`flows:
  f:
    connectors:
      out: {type: folder.send, path: %q}
      in:
        type: sftp.server
        %s`, r.outbox, strings.ReplaceAll(r.setting, "\n", "\n        ")), Connector, folder.Send)
	r.awaitServer()
	return r, e
}

func (r *rig) awaitServer() {
	flowtest.Eventually(r.T, "a login", func() bool {
		c, err := r.connect("acme")
		return err == nil && c.conn.Close() == nil
	})
}

func TestAppendToAJobIsRefused(t *testing.T) {
	r, e := startEngine(t)
	const name = "pay [1]*.csv"
	c := r.login("acme")
	must(t, errors.Join(c.put(name, "1,10\n"), c.put("touched", ""), c.add("touched", "all", 0)))
	wantError(t, c.add(name, "2,20\n", 5), "nothing can be added")
	e.Advance(0)
	e.Restart()
	r.awaitServer()
	c = r.login("acme")
	wantError(t, c.add(name, "2,20\n", 0), "nothing can be added")

	must(t, c.put(name, "1,10\n2,20\n"))
	e.Advance(0)
	held := e.Jobs(store.Filter{Status: "failed"})
	if len(held) != 1 || held[0].Size != 10 {
		t.Fatalf("held: %v; want the whole file, since its beginning was delivered", held)
	}
	must(t, r.login("bolt").add(name, "another user's", 0))
	e.Advance(2 * sameTransfer)
	must(t, c.add(name, "a later file", 0))
}

func TestHeldUploadGoesOnlyByRetryOrANewUpload(t *testing.T) {
	r, e := startEngine(t)
	c := r.login("acme")
	must(t, errors.Join(c.put("kept", round), c.put("cut", round), c.put("changed", round), c.conn.Close()))
	failed := store.Filter{Status: "failed"}
	flowtest.Eventually(t, "three held jobs", func() bool { return len(e.Jobs(failed)) == 3 })
	c = r.login("acme")
	must(t, errors.Join(c.put("cut", round+"end"), c.put("changed", "new")))
	e.Advance(0)
	r.outbox.Want(t, map[string]string{"cut": round + "end", "changed": "new"})
	_, err := e.Retry(t.Context(), engine.Request{Filter: failed})
	must(t, err)
	e.Advance(0)
	r.outbox.Want(t, map[string]string{"cut": round + "end", "changed": "new", "changed-2": round, "kept": round})
}

func TestOpenSSHSendsRoundFilesWholeAndStopsOnOurBlock(t *testing.T) {
	program, r, dir := flowtest.Program(t, "sftp"), start(t, ""), filestest.Dir(t.TempDir())
	_, port, _ := net.SplitHostPort(r.addr)
	dir.Put(t, "known_hosts", "[127.0.0.1]:"+port+" "+r.hostKey()+"\n")
	dir.Put(t, "small", round[:32768])
	dir.Put(t, "large", strings.Repeat(round, 64))
	run := func(script string, flags ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, slices.Concat(flags,
			[]string{"-F", "none", "-i", r.keyFile, "-o", "UserKnownHostsFile=known_hosts", "-b", "-", "-P", port, "acme@127.0.0.1"})...)
		cmd.Dir, cmd.Stdin = string(dir), strings.NewReader(script)
		must(t, cmd.Start())
		return cmd
	}
	must(t, run("put small\nput large\n").Wait())
	r.wantHeld("small", "large")

	// At Ctrl-C, OpenSSH stops between two blocks and goes on with its script. These files end there.
	dir.Put(t, "blocks", strings.Repeat("x", 2*offeredBlock))
	must(t, run("put blocks\nls -l blocks\nput blocks a.tmp\nls -l a.tmp\nrename a.tmp renamed\n").Wait())
	dir.Put(t, "own", strings.Repeat("x", 3*20_000))
	must(t, run("put own\n", "-B", "20000").Wait())
	r.wantHeld("small", "large", "blocks!", "renamed!", "own!")
}

func TestOurOwnClientSendsRoundFilesWhole(t *testing.T) {
	r := start(t, "")
	_, port, _ := net.SplitHostPort(r.addr)
	target, _ := flowtest.Build(t, sftpclient.Send, fmt.Sprintf("{host: 127.0.0.1, port: %s, username: acme, password: %s, host_key: %s, path: /}", port, secret, r.hostKey()))
	must(t, flowtest.Send(t.Context(), target.(flow.Target), flowtest.Deliver(flowtest.Message("a", []byte(round)))))
	r.wantHeld("a")
}

func TestOutboxGuardOutlivesTheServer(t *testing.T) {
	r := start(t, "")
	r.outbox.Put(t, "rates", "1.08")
	_, err := r.login("acme").get("outbox/rates")
	must(t, err)
	old, err := os.Stat(r.outbox.Path("rates"))
	must(t, err)
	r.outbox.Put(t, "next", "1.09")
	must(t, errors.Join(os.Chtimes(r.outbox.Path("next"), time.Time{}, old.ModTime()), os.Rename(r.outbox.Path("next"), r.outbox.Path("rates"))))

	r.stop()
	r.env.Site.Data = filepath.Join(t.TempDir(), "another-node")
	r.listen()
	c := r.login("acme")
	wantError(t, c.Remove("outbox/rates"), "download it again")
	root, err := os.OpenRoot(string(r.outbox))
	must(t, err)
	defer root.Close()
	wantError(t, removeVersion(root, "rates", versionOf(old)), "download it again") // as when it is replaced at the last moment
	r.outbox.Want(t, map[string]string{"rates": "1.09"})

	_, err = c.get("outbox/rates")
	must(t, errors.Join(err, c.Remove("outbox/rates")))
	r.outbox.Put(t, "rates", "unwanted")
	must(t, c.Remove("outbox/rates"))
	r.outbox.Want(t, nil)
}
