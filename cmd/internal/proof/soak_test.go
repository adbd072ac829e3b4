//go:build linux

package proof

import (
	"database/sql"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/store"
)

// TestSoak runs one engine with cut links, throws and a short retention, and demands that what it
// uses levels off.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak=20m to run it; a shorter run is too noisy for its limits")
	}
	t.Parallel()
	w := newWorld(t, 1)
	w.addFTPAndS3()
	w.addUploads()
	n := w.nodes[0]
	w.configure(0, "retention: 20s")
	n.start()
	w.send(300 * time.Millisecond)
	w.cutLinks(time.Second)

	gauges := []struct {
		name string
		read func() int
		// most is the greatest slope that passes, a minute.
		most float64
	}{
		{"memory KiB", func() int { return n.figure("RssAnon") }, 1.5 * leakKiB}, // it follows the busiest moment so far
		{"heap KiB", func() int { return n.metric("go_memstats_next_gc_bytes") >> 10 }, leakKiB},
		{"threads", func() int { return n.figure("Threads") }, 0.5},
		{"goroutines", func() int { return n.metric("go_goroutines") }, 1},
		{"descriptors", n.descriptors, 1},
		{"database KiB", n.databaseInUse, leakKiB},
		{"journal KiB", func() int { return diskUse(n.path("data", "waybill.db-wal")) }, leakKiB},
		{"payloads KiB", func() int { return diskUse(n.path("data", "payloads")) }, 5 * leakKiB},
	}
	const lines, samplesALine = 20, 30
	readings, began := make([][]int, len(gauges)), time.Now()
	for sample := 1; sample <= lines*samplesALine; sample++ {
		time.Sleep(time.Until(began.Add(*soak * time.Duration(sample) / (lines * samplesALine))))
		line := []any{time.Since(began).Round(time.Second)}
		for i, g := range gauges {
			readings[i] = append(readings[i], g.read())
			line = append(line, g.name, median(readings[i][max(0, sample-samplesALine):]))
		}
		if sample%samplesALine == 0 {
			t.Log(line...)
			// Failed jobs stay for ever, unless an operator dismisses them. One that a cut has left in doubt needs a decision.
			w.operate(n)
			for connector := range w.doomed {
				_, _ = n.run("cancel", "--status", "failed", "--connector", connector, "--yes") // there may be none
			}
		}
	}
	for i, g := range gauges {
		rise := slope(readings[i], *soak)
		t.Logf("%s: %+.1f a minute", g.name, rise)
		if rise > g.most {
			t.Errorf("%s rises by more than %g a minute", g.name, g.most)
		}
	}
	w.settle(n, patience/2)
	w.auditFolders()
	_, _ = n.run("cancel", "--status", "failed", "--yes") // there may be none
	if !within(patience, func() bool { return len(n.payloads())+len(n.jobs(store.Filter{})) == 0 }) {
		w.fault("left over: retention has left %d jobs and the payloads %v", len(n.jobs(store.Filter{})), n.payloads())
	}
	w.report(w.verdict())
}

// leakKiB is a rise a minute that noise does not reach in a run of 20 minutes.
const leakKiB = 50

// slope is the rise a minute from the second quarter of a run to its last. Caches fill in the first.
func slope(readings []int, run time.Duration) float64 {
	quarter := len(readings) / 4
	return float64(median(readings[3*quarter:])-median(readings[quarter:2*quarter])) / (run / 2).Minutes()
}

func median(readings []int) int { return slices.Sorted(slices.Values(readings))[len(readings)/2] }

func TestSlopeTellsALeakFromNoise(t *testing.T) {
	r := random("noise")
	for _, leak := range []int{0, 100} {
		var readings []int
		for sample := range 600 {
			readings = append(readings, 200*min(sample, 100)+leak*sample/30+r.IntN(1000))
		}
		if rise := slope(readings, 20*time.Minute); rise > leakKiB != (leak > 0) {
			t.Errorf("a leak of %d KiB a minute is seen as %g", leak, rise)
		}
	}
}

// databaseInUse leaves out the free pages: the file never shrinks, so its size tells only of the busiest moment.
func (n *node) databaseInUse() (kib int) {
	db, err := sql.Open("sqlite", "file:"+n.path("data", "waybill.db")+"?mode=ro&_pragma=busy_timeout(10000)")
	must(n.t, err)
	defer db.Close()
	must(n.t, db.QueryRow(`SELECT (page_count - freelist_count) * page_size / 1024 FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&kib))
	return kib
}

func (n *node) metric(name string) int {
	contact, err := service.Published(n.path("data"))
	must(n.t, err)
	r, err := http.NewRequest(http.MethodGet, contact.URL+"/metrics", nil)
	must(n.t, err)
	r.Header.Set("Authorization", "Bearer "+contact.Token)
	_, metrics := exchange(r)
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	var value float64
	_, err = fmt.Sscan(rest, &value)
	must(n.t, err)
	return int(value)
}

func diskUse(path string) (kib int) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // retention removes files meanwhile
			kib += int(info.Size() >> 10)
		}
		return nil
	})
	return kib
}
