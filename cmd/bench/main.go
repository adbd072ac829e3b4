// Bench runs the waybill binary beside its peers on loopback, checks every delivered byte, and prints
// a Markdown table. docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

type options struct {
	only, waybill, profile string
	runs                   int
	scale                  float64
	peers, hurry           bool
	patience               time.Duration
}

func main() {
	serveIfBare()
	var o options
	flag.StringVar(&o.only, "only", "", "run only these `rows`, separated by commas: "+strings.Join(rowNames(), ", "))
	flag.StringVar(&o.waybill, "waybill", "", "the `binary` to measure, in place of a fresh build")
	flag.StringVar(&o.profile, "profile", "", "write a CPU and a heap profile of Waybill for each line to this `folder`")
	flag.IntVar(&o.runs, "runs", 3, "how many runs each median is taken from")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies every count and size; 0.001 tries all rows quickly")
	flag.BoolVar(&o.peers, "peers", true, "build and run Benthos, Bento and River")
	flag.BoolVar(&o.hurry, "hurry", false, "set settle to 0s for folders, in place of letting their files lie for two seconds")
	flag.DurationVar(&o.patience, "timeout", 10*time.Minute, "the longest that one run may take")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	s3test.With(func() { err = run(ctx, o, os.Stdout, os.Stderr) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A bench is what all rows share.
type bench struct {
	options
	progress io.Writer
	// lasting owns what outlives a trial: the big stores and the dead partner's address.
	lasting *trial
	dead    string
	// database is the URL of the big store on PostgreSQL.
	database string
	filled   map[string]bool
	built    map[string]error
}

// run fails if a delivery was wrong or a program broke. A missed target is only reported.
func run(ctx context.Context, o options, table, progress io.Writer) (err error) {
	chosen, err := choose(o.only)
	if err != nil {
		return err
	} else if o.runs < 1 || o.scale <= 0 {
		return errors.New("-runs and -scale must be above zero")
	}
	b := &bench{options: o, progress: progress, filled: map[string]bool{}, built: map[string]error{}}
	b.lasting = &trial{bench: b, ctx: ctx}
	defer b.lasting.cleanUp()
	if err := b.lasting.attempt(b.prepare); err != nil {
		return err
	}
	b.printHead(table)
	for _, r := range chosen {
		lines := b.measure(ctx, r)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.print(table, lines)
		for _, l := range lines {
			if l.err != nil && !errors.Is(l.err, errUnavailable) {
				err = errors.Join(err, fmt.Errorf("%s, %s: %w", r.name, l.name, l.err))
			}
		}
	}
	return err
}

func (b *bench) prepare(t *trial) {
	t.dir = t.TempDir()
	if b.waybill == "" {
		b.waybill = executable(t.dir, "waybill")
		t.must(goBuild(t.ctx, "", b.waybill, "github.com/waybill-flow/waybill/cmd/waybill"))
	}
	b.waybill = try(filepath.Abs(b.waybill))(t)
	if b.profile != "" {
		b.profile = try(filepath.Abs(b.profile))(t)
		t.must(os.MkdirAll(b.profile, 0o750))
	}
}

func choose(only string) ([]row, error) {
	all := rows()
	if only == "" {
		return all, nil
	}
	var chosen []row
	for name := range strings.SplitSeq(only, ",") {
		i := slices.Index(rowNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q; the rows are %s", name, strings.Join(rowNames(), ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func rowNames() (names []string) {
	for _, r := range rows() {
		names = append(names, r.name)
	}
	return names
}

// measure takes the sides in turn, so that a drift of the machine touches all alike.
func (b *bench) measure(ctx context.Context, r row) []result {
	lines := make([]result, len(r.sides))
	for round := range b.runs {
		for i, s := range r.sides {
			l := &lines[i]
			l.side = s
			if l.err != nil || s.once && round > 0 || ctx.Err() != nil {
				continue
			}
			began := time.Now()
			var got sample
			got, l.err = b.sample(ctx, r.name+"."+s.name, s)
			if l.err == nil {
				l.samples = append(l.samples, got)
			}
			fmt.Fprintf(b.progress, "%s, %s: %s (%s)\n", r.name, s.name, r.progress(got, l.err), time.Since(began).Round(time.Second/10))
		}
	}
	return lines
}

func (b *bench) sample(ctx context.Context, name string, s side) (got sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	t := &trial{bench: b, ctx: ctx, name: name}
	defer t.cleanUp()
	err = t.attempt(func(t *trial) {
		t.dir = t.TempDir()
		got = s.run(t)
	})
	return got, err
}

// scaled returns a count or a size at the chosen scale.
func (b *bench) scaled(n int) int { return max(int(float64(n)*b.scale), 2) }
