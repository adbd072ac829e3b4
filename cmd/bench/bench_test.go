package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

func TestMain(m *testing.M) {
	serveIfBare()
	s3test.Main(m)
}

func TestEveryRowRunsAtATinyScale(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the binary and runs it for every row")
	}
	flowtest.Program(t, "sshd")
	flowtest.Program(t, "initdb")
	o := options{runs: 1, scale: 0.001, hurry: true, patience: 3 * time.Minute, profile: t.TempDir(), waybill: executable(t.TempDir(), "waybill")}
	if err := goBuild(t.Context(), "", o.waybill, "github.com/waybill-flow/waybill/cmd/waybill"); err != nil {
		t.Fatal(err)
	}
	// At this scale the rows mostly wait, for their servers and links.
	var tables [4]strings.Builder
	var running sync.WaitGroup
	for i := range tables {
		var names []string
		for n := i; n < len(rows()); n += len(tables) {
			names = append(names, rowNames()[n])
		}
		part := o
		part.only = strings.Join(names, ",")
		running.Go(func() {
			if err := run(t.Context(), part, &tables[i], t.Output()); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	var table string
	for i := range tables {
		table += tables[i].String()
	}
	for _, r := range rows() {
		_, rest, _ := strings.Cut(table, "| `"+r.name+"`: ")
		if cells := strings.Split(rest, " | "); len(cells) < 4 || cells[2] == "" || cells[3] != "1" {
			t.Errorf("%s has no figure:\n%.300s", r.name, rest)
		}
	}
	for _, kind := range []string{"cpu", "heap"} {
		if info, err := os.Stat(filepath.Join(o.profile, "sftp-small.Waybill."+kind+".pprof")); err != nil || info.Size() == 0 {
			t.Errorf("no %s profile: %v", kind, err)
		}
	}
}

// failure runs work as a trial, and returns why it failed, or "".
func failure(t *testing.T, work func(*trial)) string {
	b := &bench{options: options{scale: 1, patience: time.Minute}, progress: io.Discard}
	_, err := b.sample(t.Context(), t.Name(), by("test", func(t *trial) sample {
		work(t)
		return sample{}
	}))
	if err != nil {
		return err.Error()
	}
	return ""
}

func expectFailure(t *testing.T, want string, work func(*trial)) {
	t.Helper()
	if got := failure(t, work); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("the trial ended with %q, want %q", got, want)
	}
}

func TestThePartnerNoticesEveryBadDelivery(t *testing.T) {
	message := func(number int) []byte { return randomMessages(kib).append(nil, number) }
	changed := message(1)
	changed[kib-1]++
	for _, c := range []struct {
		want   string
		bodies [][]byte
	}{
		{"", [][]byte{message(1), message(0)}},
		{"1 of 2 messages are missing", [][]byte{message(0)}},
		{"delivered twice", [][]byte{message(0), message(1), message(1)}},
		{"wrong message", [][]byte{message(0), changed}},
		{"wrong message", [][]byte{message(0), message(1)[:kib-1]}},
		{"wrong message", [][]byte{message(0), message(1), message(2)}},
		{"wrong message", [][]byte{nil}},
	} {
		expectFailure(t, c.want, func(t *trial) {
			p := t.newPartner(randomMessages(kib), 2, nil)
			client := t.dial(p.addr)
			for _, body := range c.bodies {
				t.must(client.post("/", body))
			}
			p.check()
		})
	}
}

func TestAFolderCheckNoticesEveryBadDelivery(t *testing.T) {
	b := batch{3, kib}
	for want, spoil := range map[string]func(path string) error{
		"":                   func(string) error { return nil },
		"2 files were":       os.Remove,
		"4 files were":       func(path string) error { return os.Link(path, path+"-2") },
		"with wrong bytes":   func(path string) error { return writeFile(path, b.content(0), false) },
		"file-0000001.bin: ": func(path string) error { return os.Rename(path, path+".tmp") },
	} {
		expectFailure(t, want, func(t *trial) {
			dir := t.folder("to")
			b.write(t, dir)
			t.must(spoil(filepath.Join(dir, b.name(1))))
			b.check(t, dir)
		})
	}
}

func TestTheTableJudgesMediansAndEstimatesMissingPeers(t *testing.T) {
	taking := func(seconds ...float64) func(*trial) sample {
		return func(*trial) sample {
			s := sample{seconds: seconds[0], messages: 1000, peak: seconds[0] * 10 * mib}
			seconds = seconds[1:]
			return s
		}
	}
	r := row{"row", "work", perSecond, []side{
		by("us", taking(9, 1, 2), peakWithin(80*mib)),
		by("slow", taking(6, 6, 6), faster(3), faster(3.1)),
		by("absent", func(t *trial) sample { t.Skipf("gone"); return sample{} }, faster(2)).withShareOfBare(0.1),
		by("broken", func(t *trial) sample { t.Fatal("a|b\nc"); return sample{} }, faster(2)),
		by(bareName, taking(0.5)).runOnce(),
	}}
	b := &bench{options: options{runs: 3, patience: time.Minute}, progress: io.Discard}
	var table strings.Builder
	r.print(&table, b.measure(t.Context(), r))
	want := "| `row`: work | us | 500/s | 3 |  | 80 MiB: **missed** | 90 MiB |  |  |\n" +
		"|  | slow | 167/s | 3 | 3.00× | 3×: met; 3.1×: **missed** | 60 MiB |  |  |\n" +
		"|  | absent | 200/s | 0 | 2.50× | 2×: met |  |  | not available: gone; **estimated** as 0.1 of the bare relay |\n" +
		"|  | broken |  |  |  |  |  |  | **failed**: a\\|b c |\n" +
		"|  | bare `net/http` | 2,000/s | 1 | 0.25× |  | 5 MiB |  |  |\n"
	if table.String() != want {
		t.Errorf("got\n%swant\n%s", table.String(), want)
	}
}
