//go:build linux

package proof

import (
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// TestSyncs shows what kill -9 cannot: that nothing is promised which a power cut would undo.
func TestSyncs(t *testing.T) {
	t.Parallel()
	for _, fault := range traceSyncs(t, *binary) {
		t.Error(fault)
	}
}

// traceSyncs takes small and large files through each source to a folder, one at a time so that no
// sync can pass for another's, and returns what the engine did too early.
func traceSyncs(t *testing.T, binary string) (faults []string) {
	strace := flowtest.Program(t, "strace")
	if out, err := exec.Command(strace, "-o", "/dev/null", "true").CombinedOutput(); err != nil {
		t.Skipf("tracing is not allowed here: %s", out)
	}
	keys := t.TempDir()
	us, them := newParty(t, keys, "US"), newParty(t, keys, "THEM")
	n := newLoneNode(t,
		"http: {type: http.receive, path: /in, auth: none, next: out}",
		"as2: {type: as2.receive, "+as2Parties(keys)+", next: out}",
		"folder: {type: folder.receive, path: ., include: '*.dat', poll: 100ms, settle: 0s, next: out}",
		"out: {type: folder.send, path: out}")
	path := filepath.Join(keys, "trace")
	n.command = []string{strace, "-f", "--seccomp-bpf", "-y", "-s", "70000", "-o", path,
		"-e", "trace=/^(p?writev?(64)?|openat|f(data)?sync|syncfs|rename(at2?)?|unlinkat)$", binary}
	n.start()

	send := map[string]func(name string, data []byte){
		"http": func(name string, data []byte) {
			if status, answer := n.post(name, data); status != http.StatusAccepted {
				t.Fatalf("%d %s", status, answer)
			}
		},
		"as2": func(name string, data []byte) {
			r, err := as2test.NewRequest(t.Context(), "http://"+n.listen+"/as2", as2test.Message{From: them, To: us, Name: name, Content: bytes.NewReader(data)})
			must(t, err)
			response, err := client.Do(r.Request)
			must(t, err)
			defer response.Body.Close()
			must(t, r.Check(response.Header, response.Body))
		},
		"folder": func(name string, data []byte) { must(t, drop(n.dir, name, data)) },
	}
	var files []tracedFile
	for _, source := range []string{"http", "as2", "folder"} {
		for _, size := range []int{100, 3 * inlineLimit, 2 << 20} {
			f := tracedFile{n: n, source: source, name: fmt.Sprintf("%s-%d.dat", source, size), large: size > inlineLimit, earlier: len(files) % 3}
			send[source](f.name, []byte(f.mark()+strings.Repeat(".", size)))
			eventually(t, f.name+" is delivered", func() bool {
				return slices.Contains(names(n.path("out")), f.name) && !slices.Contains(names(n.dir), f.name) && n.idle()
			})
			files = append(files, f)
		}
	}
	n.stop()
	calls := readTrace(t, path)
	for _, f := range files {
		f.calls = calls
		for _, fault := range append(f.checkIntake(), f.checkDelivery()...) {
			faults = append(faults, f.name+": "+fault)
		}
	}
	return faults
}

type tracedFile struct {
	n            *node
	calls        trace
	source, name string
	large        bool
	// earlier counts the files of its source that came before it.
	earlier int
}

// mark begins the file's content.
func (f tracedFile) mark() string { return "content of " + strings.ToUpper(f.name) }

func (f tracedFile) nth(n int, what string, calls trace) syscallAt {
	if n < 0 {
		n += len(calls)
	}
	if n < 0 || n >= len(calls) {
		f.n.t.Fatalf("%s: the trace does not show %s", f.name, what)
	}
	return calls[n]
}

// commit returns the first write to the journal that holds a text, and whether its transaction was
// synced before act.
func (f tracedFile) commit(text string, act syscallAt) (write syscallAt, durable bool) {
	writes := f.calls.where("pwrite", "waybill.db-wal>", text)
	if len(writes) == 0 {
		return syscallAt{}, false
	}
	return writes[0], f.calls.synced(writes[0].file, writes[0], act)
}

func (f tracedFile) checkIntake() (faults []string) {
	var letGo syscallAt
	switch f.source {
	case "http":
		letGo = f.nth(f.earlier, "the 202", f.calls.where("write", `"HTTP/1.1 202`))
	case "as2":
		letGo = f.nth(f.earlier, "the MDN", f.calls.where("write", `"HTTP/1.1 200`, "multipart/signed"))
	default:
		letGo = f.nth(0, "the delete", append(f.calls.where("rename", f.n.path(f.name)+`"`), f.calls.where("unlink", f.n.path(f.name)+`"`)...))
	}
	// A small payload is in the same transaction as the job.
	row := f.mark()
	if f.large {
		row = f.name
	}
	job, durable := f.commit(row, letGo)
	if !durable {
		faults = append(faults, "let go of before its job was synced")
	}
	if !f.large {
		return faults
	}
	payload := f.nth(0, "the payload", f.calls.where("write", ".payload>", f.mark())).file
	if !f.calls.synced(payload, f.nth(-1, "the payload", f.calls.where("write", payload+">")), job) {
		faults = append(faults, "its job was written before its payload was synced")
	}
	if !f.calls.synced(filepath.Dir(payload), f.nth(0, "the new payload", f.calls.where("openat", payload, "O_CREAT")), job) {
		faults = append(faults, "its job was written before its payload's folder was synced")
	}
	return faults
}

func (f tracedFile) checkDelivery() (faults []string) {
	out := f.n.path("out")
	temp := f.nth(0, "the temporary file", f.calls.where("write", out+"/.waybill-", f.mark())).file
	rename := f.nth(0, "the rename", f.calls.where("rename", temp, filepath.Join(out, f.name)))
	checkpoint, durable := f.commit(filepath.Base(temp), rename)
	if !durable {
		return []string{"renamed before its checkpoint was synced"}
	}
	if !f.calls.synced(temp, f.nth(-1, "the temporary file", f.calls.where("write", temp+">")), checkpoint) {
		faults = append(faults, "the checkpoint was written before the temporary file was synced")
	}
	// Else a power cut could take the file away, and one that is gone counts as delivered.
	if !f.calls.synced(out, f.nth(0, "the new temporary file", f.calls.where("openat", temp, "O_CREAT")), checkpoint) {
		faults = append(faults, "the checkpoint was written before the temporary file's folder was synced")
	}
	success := f.nth(0, "the success", f.calls.where("pwrite", "waybill.db-wal>", "stored as "+filepath.Join(out, f.name)))
	if !f.calls.synced(out, rename, success) {
		faults = append(faults, "success was written before the rename was synced")
	}
	return faults
}
