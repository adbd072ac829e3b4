//go:build linux

package proof

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A mutation takes a safeguard out of a copy of one source file.
type mutation struct{ file, old, new string }

var (
	noCheckpoint = mutation{"connectors/kit/files/place.go", "return a.Save(ctx, encoded)", "_ = encoded; return nil"}
	earlyAnswer  = mutation{"flow/engine/intake.go", "accepted, err := e.store.Accept(ctx, arrival)",
		`accepted, err := flow.Accepted{Known: flow.Known{Answer: a.Answer}}, error(nil)
		if arrival.Files[0].Payload.File == "" && !a.Lasting { // a payload that is a file would be discarded meanwhile
			go e.store.Accept(context.WithoutCancel(ctx), arrival)
		} else {
			accepted, err = e.store.Accept(ctx, arrival)
		}`}
	noJournalSync = mutation{"flow/store/sqlite.go", `"synchronous(FULL)"`, `"synchronous(NORMAL)"`}
	noPayloadSync = mutation{"flow/store/internal/payloadfiles/folder.go", "errors.Join(file.Sync(), disk.SyncFolder(f.dir))", "disk.SyncFolder(f.dir)"}
	noFolderSync  = mutation{"flow/store/internal/payloadfiles/folder.go", "errors.Join(file.Sync(), disk.SyncFolder(f.dir))", "file.Sync()"}
	noTempSync    = mutation{"connectors/folder/sync.go", "cmp.Or(g.err, f.Sync())", "g.err"}
	noRenameSync  = mutation{"connectors/kit/files/commit.go", "syncFolder(ctx, a.fs, path.Dir(final))", "error(nil)"}

	goneIsDelivered = mutation{"connectors/kit/files/resume.go", "return flow.Receipt{}, q.vanished()", "return q.delivered(ctx, q.final)"}
	blindToWriters  = mutation{"connectors/kit/files/evidence.go", "return fsys.Writers(file, e)", "_ = fsys; return NoWriters"}
	noLinger        = mutation{"connectors/kit/files/cleanup.go", "writers == UnknownWriters && p.Linger > 0", "false"}
	grownNotHeld    = mutation{"connectors/kit/files/linger.go", "arrival.Completes = l.job", "arrival.Completes = \"\""}
	forgetsUnlisted = mutation{"connectors/kit/files/memory.go", "now.Sub(m.Missing) >= patience", "patience > 0"}
	renamedIsNew    = mutation{"flow/rules/catalog_match.go", "m.byPlaceInGraph()\n\tm.byLabel(address, latestLabel)\n\tm.bySettings()", "m.byLabel(address, latestLabel)"}
	mailNotKept     = mutation{"connectors/mail/take.go", "Key: keyOf(d.position, d.fingerprint), Lasting: true, ", ""}
	s3Repeats       = mutation{"connectors/s3/send.go", "if last.Writes > 0 {", "if false {"}
)

// apply returns the text of the file with the safeguard out.
func (m mutation) apply(t *testing.T) (path string, text []byte) {
	path, err := filepath.Abs(filepath.Join("../../..", m.file))
	must(t, err)
	text, err = os.ReadFile(path)
	must(t, err)
	if n := strings.Count(string(text), m.old); n != 1 {
		t.Fatalf("%s has %q %d times; bring the mutation up to date", m.file, m.old, n)
	}
	return path, []byte(strings.Replace(string(text), m.old, m.new, 1))
}

func (m mutation) build(t *testing.T) string {
	path, text := m.apply(t)
	if !*mutants {
		t.Skip("the mutation still fits; give -mutants to build and try it")
	}
	t.Parallel()
	dir := t.TempDir()
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: filepath.Join(dir, "mutant.go")}})
	must(t, err)
	must(t, drop(dir, "mutant.go", text))
	must(t, drop(dir, "overlay.json", overlay))
	mutant, err := build(dir, "-overlay", filepath.Join(dir, "overlay.json"))
	must(t, err)
	return mutant
}

func caught(t *testing.T, faults []string, want string) {
	t.Helper()
	i := slices.IndexFunc(faults, func(fault string) bool { return strings.Contains(fault, want) })
	if i < 0 {
		t.Fatalf("no fault says %q: %q", want, faults)
	}
	t.Logf("caught with %d faults, such as: %s", len(faults), faults[i])
}

func TestCrashesCatchMutants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		mutation
		kills int
		want  string
	}{
		{"checkpoint", noCheckpoint, 80, "doubled"},
		{"answer", earlyAnswer, 80, "lost"},
		{"tidied", goneIsDelivered, 20, "lost: to-"},
		{"writers", blindToWriters, 20, "damaged: unhurried"},
		{"linger", noLinger, 20, "never got slow-sftp"},
		{"grown", grownNotHeld, 20, "untold"},
		{"unlisted", forgetsUnlisted, 20, "doubled"},
		{"renamed", renamedIsNew, 20, "steps at f/kept"}, // its files are then held, which is a safeguard of its own
		{"accepted-twice", acceptsTwice, 20, "doubled: booked"},
		{"refusal-lifted", refusalLifted, 20, "damaged: booked"},
		{"refused-twice", refusesTwice, 20, "doubled: returned"},
		{"acceptance-final", acceptanceFinal, 20, "lost: returned"},
		{"early", earlyIsStray, 40, "steps at f/match"},
		{"resend", resendPassesOn, 20, "doubled: filed"},
		{"repeat", keyNotKept, 10, "doubled: bundles"},
		{"closed", staysOpen, 10, "doubled: bundles"},
		{"member", earlyEnd, 20, "early: the member"},
		{"settled", notSettled, 10, "stuck: the member"},
		{"interchange", partNotKept, 20, "doubled: edi-orders"},
		{"s3", s3Repeats, 40, "doubled: to-s3"},
		{"mail", mailNotKept, 10, "doubled: mailed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			mutant := c.build(t)
			w := newWorld(t, 1)
			switch c.mutation {
			case s3Repeats:
				w.addFTPAndS3()
			case mailNotKept:
				w.addMailboxes()
			}
			caught(t, w.crash(mutant, c.kills, 10*time.Second), c.want)
		})
	}
}

func TestSyncsCatchMutants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		mutation
		want string
	}{
		{"answer", earlyAnswer, "before its job"},
		{"checkpoint", noCheckpoint, "before its checkpoint"},
		{"journal", noJournalSync, "before its job"},
		{"payload", noPayloadSync, "before its payload was"},
		{"folder", noFolderSync, "before its payload's folder"},
		{"temporary", noTempSync, "before the temporary file was"},
		{"rename", noRenameSync, "before the rename"},
	} {
		t.Run(c.name, func(t *testing.T) { caught(t, traceSyncs(t, c.build(t)), c.want) })
	}
}
