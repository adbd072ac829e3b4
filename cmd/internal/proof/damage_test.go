//go:build linux

package proof

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
)

// newWaitingStore returns a stopped node whose files are all due.
func newWaitingStore(t *testing.T, sizes ...int) (*node, *receiver) {
	p := newReceiver(t)
	n := newLoneNode(t, httpSource, p.target("out"))
	n.start()
	call(n, api.Pause, api.ConnectorRequest{Connector: "f/out"})
	for i, size := range sizes {
		n.accept(p.expect(fmt.Sprint("file-", i), size))
	}
	n.stop()
	n.mustRun("resume", "f/out")
	return n, p
}

func (n *node) payloads() []string {
	return slices.DeleteFunc(names(n.path("data", "payloads")), isNoPayload)
}

func TestDamagedPayload(t *testing.T) {
	t.Parallel()
	damages := map[string]func([]byte) []byte{
		"missing": nil,
		"flipped": func(data []byte) []byte { return slices.Concat(data[:1000], []byte{^data[1000]}, data[1001:]) },
		"short":   func(data []byte) []byte { return data[:len(data)/2] },
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			n, targets := w.nodes[0], []string{"to-folder", "to-sftp", "to-http", "to-as2"}
			w.configure(0, "", "all: {type: http.receive, path: /all, auth: none, next: ["+strings.Join(targets, ", ")+"]}")
			flows, err := os.ReadFile(n.path("flows.yaml"))
			must(t, err)
			must(t, drop(n.dir, "flows.yaml", bytes.Replace(flows, []byte("max_attempts: 0"), []byte("max_attempts: 2"), 1)))
			n.start()
			for _, target := range targets {
				call(n, api.Pause, api.ConnectorRequest{Connector: flow.Address("f/" + target)})
			}
			data := content("a", 200<<10)
			w.owe("a", data, targets...)
			if status, answer := post("http://"+n.listen+"/all", "a", data); status != http.StatusAccepted {
				t.Fatalf("%d %s", status, answer)
			}
			dir, file, want := n.path("data", "payloads"), n.payloads()[0], "has changed"
			if damage == nil {
				want = "is missing"
				must(t, os.Remove(filepath.Join(dir, file)))
			} else {
				must(t, drop(dir, file, damage(data)))
			}
			if said, err := n.run("verify"); err == nil || !strings.Contains(said, file) {
				t.Errorf("verify ends with %v: %s", err, said)
			}
			for _, target := range targets {
				call(n, api.Resume, api.ConnectorRequest{Connector: flow.Address("f/" + target)})
			}
			eventually(t, "every step has thrown", n.idle)
			for _, step := range n.allSteps() {
				if f := step.Failure; f == nil || !strings.Contains(f.Cause, file+" "+want) || !strings.Contains(f.Hint, "backup") || f.Unknown {
					t.Errorf("%s is %s with %#v", step.Connector, step.State, f)
				}
				n.alerted("FAILED. f/" + step.Connector + ": .*" + file)
			}
			must(t, drop(dir, file, data))
			n.mustRun("retry", "--status", "failed", "--yes")
			w.settle(n, patience/2)
			w.auditFolders()
			w.report(w.verdict())
		})
	}
}

func TestChangedSmallPayload(t *testing.T) {
	t.Parallel()
	n, p := newWaitingStore(t, 100, 100)
	whole, err := os.ReadFile(n.path("data", "waybill.db"))
	must(t, err)
	must(t, drop(n.path("data"), "waybill.db", bytes.ReplaceAll(whole, content("file-0", 100), content("another", 100))))
	n.configure("", httpSource, "out: {type: http.send, url: "+p.url+", retry: {max_attempts: 1}}")
	n.start()
	n.alerted("file-0.*payload in the database has changed")
	eventually(t, "the other file is delivered", n.idle)
	if faults, _ := p.close(); !slices.Equal(faults, []string{"lost: out never got file-0"}) {
		t.Errorf("the partner says %q", faults)
	}
}

var namesDamage = regexp.MustCompile(`(?i)damaged|malformed|not a database|empty|missing`)

// TestDamagedStore demands a refusal that touches nothing, so that a restored file finds its payloads.
func TestDamagedStore(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func([]byte) []byte{
		"removed":     nil,
		"zero-length": func([]byte) []byte { return nil },
		"truncated":   func(whole []byte) []byte { return whole[:len(whole)/2] },
		"garbage":     func(whole []byte) []byte { return content("garbage", len(whole)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, p := newWaitingStore(t, 100, 100<<10)
			path, payloads := n.path("data", "waybill.db"), n.payloads()
			old := time.Now().Add(-time.Hour)
			must(t, os.Chtimes(n.path("data", "payloads", payloads[0]), old, old))
			whole, err := os.ReadFile(path)
			must(t, err)
			if damage == nil {
				must(t, os.Remove(path))
			} else {
				must(t, os.WriteFile(path, damage(whole), 0o600))
			}
			for range 2 { // as a service manager would
				before := len(n.log.String())
				if n.tryStart() {
					t.Fatalf("it runs, with %d jobs", len(n.allSteps()))
				}
				if said := n.log.String()[before:]; !namesDamage.MatchString(said) || !strings.Contains(strings.ToLower(said), "restore") {
					t.Errorf("the refusal does not name the cause and the mend: %s", said)
				}
			}
			must(t, os.WriteFile(path, whole, 0o600))
			n.start()
			p.gotAll(n)
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	n, _ := newWaitingStore(t, 100)
	db, err := sql.Open("sqlite", n.path("data", "waybill.db"))
	must(t, err)
	_, err = db.Exec(`UPDATE meta SET value = value + 1 WHERE name = 'format'`)
	must(t, errors.Join(err, db.Close()))
	if n.tryStart() || !strings.Contains(n.log.String(), "run the newer Waybill") {
		t.Error("a newer format is not refused")
	}
}

// TestLostJournal takes the operator's way through a store that went back, and then through a restored backup.
func TestLostJournal(t *testing.T) {
	t.Parallel()
	n, p := newWaitingStore(t, 100)
	n.mustRun("backup", "copy")
	p.down.Store(true)
	n.start()
	name, data := p.expect("only-in-the-journal", 100<<10)
	n.accept(name, data)
	n.kill()
	must(t, os.Remove(n.path("data", "waybill.db-wal")))
	payload := n.path("data", "payloads", n.payloads()[0])
	old := time.Now().Add(-time.Hour)
	must(t, os.Chtimes(payload, old, old))

	p.down.Store(false)
	n.start()
	n.alerted("went back")
	if said, err := n.run("verify"); err == nil || !strings.Contains(said, "went back") || !strings.Contains(said, payload) {
		t.Fatalf("verify: %v: %s", err, said)
	}
	if !strings.Contains(n.log.String(), "went back") || p.outstanding("") != 2 {
		t.Fatalf("%d files are outstanding, and the log says: %s", p.outstanding(""), n.log.String())
	}
	if said, err := n.run("store", "reconciled"); err == nil || !strings.Contains(said, "--discard-payloads") {
		t.Fatalf("store reconciled, with a payload left over: %v: %s", err, said)
	}
	must(t, os.Rename(payload, n.path(name)))
	n.mustRun("submit", "f/in", name)
	n.mustRun("retry", "--status", "failed")
	p.gotAll(n)
	n.mustRun("store", "reconciled")
	n.alerted("the store is reconciled")
	n.mustRun("verify")
	n.stop()

	must(t, os.RemoveAll(n.path("data")))
	must(t, os.Rename(n.path("copy"), n.path("data")))
	if !n.says("it is a backup", "verify") {
		t.Error("verify does not know the backup")
	}
	n.mustRun("confirm", "--status", "failed")
	n.start()
	p.gotAll(n)
}

// TestSpoiledPage spoils each page of the store in turn. Every file must then arrive, or the
// operator be told: by a refusal to start, or by the log.
func TestSpoiledPage(t *testing.T) {
	t.Parallel()
	n, p := newWaitingStore(t, 100, 100, 100<<10)
	whole, err := os.ReadFile(n.path("data", "waybill.db"))
	must(t, err)
	mark, err := os.ReadFile(n.path("data", "last-commit"))
	must(t, err)
	n.configure("", httpSource, "out: {type: http.send, url: "+p.url+", retry: {max_attempts: 2}}")
	const page = 4096
	outcomes := map[string]int{}
	for at := 0; at < len(whole); at += page {
		if !*slow && at/page%4 != int(*seed%4) {
			continue
		}
		for _, journal := range []string{"waybill.db-wal", "waybill.db-shm"} {
			_ = os.Remove(n.path("data", journal))
		}
		must(t, drop(n.path("data"), "last-commit", mark))
		must(t, drop(n.path("data"), "waybill.db", slices.Concat(whole[:at], content("noise", page), whole[at+page:])))
		p.forgetDeliveries()
		before := len(n.log.String())
		told := func() bool { return namesDamage.MatchString(n.log.String()[before:]) }
		switch runs := n.tryStart(); {
		case !runs && told():
			outcomes["refused"]++
		case !runs || !within(patience/4, func() bool { return told() || p.outstanding("") == 0 }):
			t.Errorf("page %d: files are stuck, and the log says: %s", at/page, n.log.String()[before:])
		case told():
			outcomes["reported"]++
		default:
			outcomes["delivered"]++
		}
		n.kill()
		if len(n.payloads()) != 1 {
			t.Fatalf("page %d: the payload is gone", at/page)
		}
	}
	t.Log(outcomes)
	faults, _ := p.close()
	for _, fault := range faults {
		if !strings.HasPrefix(fault, "lost") {
			t.Error(fault)
		}
	}
}

// TestTooFewDescriptors lets the engine open nothing new for a while, with work of every kind due.
func TestTooFewDescriptors(t *testing.T) {
	t.Parallel()
	p, sftp := newReceiver(t), newAddress()
	n := newLoneNode(t, httpSource, "folder: {type: folder.receive, path: in, poll: 100ms, settle: 0s, retry: {max_attempts: 2}, next: out}",
		sftpSource(t, sftp, ""), p.target("out"))
	n.start()
	p.down.Store(true)
	n.accept(p.expect("before", 100<<10))
	eventually(t, "the folder is made", func() bool { return slices.Contains(names(n.dir), "in") })

	var usual unix.Rlimit
	must(t, unix.Prlimit(n.process.Pid, unix.RLIMIT_NOFILE, nil, &usual))
	must(t, unix.Prlimit(n.process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	p.down.Store(false)
	name, data := p.expect("dropped", 100<<10)
	must(t, drop(n.path("in"), name, data))
	for _, address := range []string{n.listen, n.console, sftp} {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		defer conn.Close()
	}
	eventually(t, "the log names the cause", func() bool { return strings.Contains(n.log.String(), "too many open files") })
	time.Sleep(2 * time.Second) // the length of the outage
	must(t, unix.Prlimit(n.process.Pid, unix.RLIMIT_NOFILE, &usual, nil))

	n.accept(p.expect("after", 100<<10))
	name, data = p.expect("uploaded", 100)
	eventually(t, "the SFTP server serves", func() bool { return upload(sftp, name, data) == nil })
	p.gotAll(n)
	n.alerted("too many open files")
}
