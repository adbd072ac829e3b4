//go:build linux

package proof

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
)

// TestSoak runs one engine with cut links, throws and a short retention, and demands that what it
// uses levels off.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak=20m to run it")
	}
	t.Parallel()
	w := newWorld(t, 1)
	n := w.nodes[0]
	w.configure(0, "retention: 20s")
	n.start()
	w.send(300 * time.Millisecond)
	w.cutLinks(time.Second)

	gauges := []struct {
		name  string
		read  func() int
		slack int
	}{
		{"memory KiB", func() int { return n.figure("RssAnon") }, 8 << 10},
		{"threads", func() int { return n.figure("Threads") }, 8},
		{"goroutines", n.goroutines, 100},
		{"descriptors", n.descriptors, 16},
		{"store KiB", func() int { return diskUse(n.path("data", "waybill.db")) + diskUse(n.path("data", "waybill.db-wal")) }, 2 << 10},
		{"payloads KiB", func() int { return diskUse(n.path("data", "payloads")) }, 4 << 10},
	}
	const samples = 20
	readings, began := make([][]int, len(gauges)), time.Now()
	for sample := range samples {
		time.Sleep(time.Until(began.Add(*soak * time.Duration(sample+1) / samples)))
		line := []any{time.Since(began).Round(time.Second)}
		for i, g := range gauges {
			readings[i] = append(readings[i], g.read())
			line = append(line, g.name, readings[i][sample])
		}
		t.Log(line...)
		// Failed jobs stay for ever, unless an operator dismisses them.
		n.mustRun("cancel", "--status", "failed", "--yes")
	}
	for i, g := range gauges {
		early, late := slices.Max(readings[i][samples/4:samples/2]), slices.Min(readings[i][samples*3/4:])
		if late > early+early/10+g.slack {
			t.Errorf("%s grew from %d at most in the second quarter to %d at least in the last", g.name, early, late)
		}
	}
	w.settle(n, patience/2)
	w.auditFolders()
	w.report(w.verdict())
}

func (n *node) goroutines() int {
	contact, err := service.Published(n.path("data"))
	must(n.t, err)
	r, err := http.NewRequest(http.MethodGet, contact.URL+"/metrics", nil)
	must(n.t, err)
	r.Header.Set("Authorization", "Bearer "+contact.Token)
	_, metrics := exchange(r)
	_, rest, _ := strings.Cut(metrics, "\ngo_goroutines ")
	var count int
	_, err = fmt.Sscan(rest, &count)
	must(n.t, err)
	return count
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
