package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A sample is what one trial measured.
type sample struct {
	seconds  float64
	messages int
	// peak is resident memory in bytes, or 0 if unknown; syncs is per message.
	peak  float64
	syncs *float64
	note  string
}

func (s sample) withNote(format string, args ...any) sample {
	s.note = fmt.Sprintf(format, args...)
	return s
}

// A unit says how a row's samples are shown and compared.
type unit int

const (
	elapsed unit = iota
	// apart is elapsed time, of sides that are not compared.
	uncompared
	perSecond
	// share is processor time per second.
	cpuShare
)

// cost is what a unit compares. Less is better.
func (u unit) cost(s sample) float64 {
	if u == perSecond {
		return s.seconds / float64(s.messages)
	}
	return s.seconds
}

func (u unit) format(s sample) string {
	switch u {
	case perSecond:
		return rate(1 / u.cost(s))
	case cpuShare:
		return fmt.Sprintf("%.2f%%", 100*s.seconds)
	}
	return duration(s.seconds)
}

func rate(perSecond float64) string { return humanize.Comma(int64(math.Round(perSecond))) + "/s" }

func duration(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.3g ms", 1000*seconds)
	}
	return fmt.Sprintf("%.2f s", seconds)
}

func memory(bytes float64) string {
	if bytes == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f MiB", bytes/mib)
}

// A result is a side and what came of it.
type result struct {
	side
	samples []sample
	err     error
}

// median is the middle run, or the slower of two, with the highest peak of all.
func (u unit) median(samples []sample) sample {
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(u.cost(a), u.cost(b)) })
	middle := sorted[len(sorted)/2]
	for _, s := range samples {
		middle.peak = max(middle.peak, s.peak)
	}
	return middle
}

// A comparison is a side's median beside that of its row's first side, which is nil if that failed.
type comparison struct {
	unit  unit
	own   sample
	first *sample
}

// speed is how many times faster the first side is.
func (c comparison) speed() float64 { return c.unit.cost(c.own) / c.unit.cost(*c.first) }

// A target says what is asked of a side, and whether that is met.
type target func(comparison) string

func verdict(goal string, known, met bool) string {
	switch {
	case !known:
		return goal + ": not measured"
	case met:
		return goal + ": met"
	}
	return goal + ": **missed**"
}

func faster(times float64) target {
	return func(c comparison) string {
		return verdict(fmt.Sprintf("%g×", times), c.first != nil, c.first != nil && c.speed() >= times)
	}
}

// keepsShare asks that a side has at least that share of the first one's speed.
func keepsShare(share float64) target {
	return func(c comparison) string {
		return verdict(fmt.Sprintf("%g× of the first", share), c.first != nil, c.first != nil && c.speed()*share <= 1)
	}
}

func within(limit time.Duration) target {
	return func(c comparison) string {
		return verdict(duration(limit.Seconds()), true, c.own.seconds <= limit.Seconds())
	}
}

func belowShare(limit float64) target {
	return func(c comparison) string { return verdict(fmt.Sprintf("%g%%", 100*limit), true, c.own.seconds < limit) }
}

func peakWithin(bytes float64) target {
	return func(c comparison) string { return verdict(memory(bytes), c.own.peak > 0, c.own.peak <= bytes) }
}

// linear asks that ten times the work takes at most ten times the time and memory.
func linear(c comparison) string {
	if c.first == nil {
		return verdict("10× the time and memory at most", false, false)
	}
	growth := c.own.seconds / c.first.seconds
	text := verdict(fmt.Sprintf("%.1f× the time, of 10×", growth), true, growth <= 10)
	if c.first.peak > 0 {
		growth = c.own.peak / c.first.peak
		text += "; " + verdict(fmt.Sprintf("%.1f× the memory", growth), true, growth <= 10)
	}
	return text
}

func (b *bench) printHead(w io.Writer) {
	fmt.Fprintf(w, "%s, %d cores, %s/%s, %s. Scale %g, %s.\n\n", hardware(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH,
		runtime.Version(), b.scale, time.Now().Format(time.DateOnly))
	if b.scale != 1 {
		fmt.Fprint(w, "The sizes and targets named below are those of scale 1.\n\n")
	}
	printCells(w, "work", "by", "median", "runs", "first is faster by", "target", "peak memory", "syncs per message", "notes")
	printCells(w, slices.Repeat([]string{"---"}, 9)...)
}

func printCells(w io.Writer, cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }

func (r row) progress(s sample, err error) string {
	if err != nil {
		return err.Error()
	}
	return r.unit.format(s)
}

func (r row) print(w io.Writer, lines []result) {
	work := fmt.Sprintf("`%s`: %s", r.name, r.work)
	var first *sample
	for i, l := range lines {
		own, ok := r.figure(l, lines)
		if !ok {
			printCells(w, work, l.name, "", "", "", "", "", "", own.note)
			work = ""
			continue
		}
		c := comparison{r.unit, own, first}
		var ratio, syncs string
		if i == 0 {
			first = &own
		} else if first != nil && r.unit != uncompared {
			ratio = fmt.Sprintf("%.2f×", c.speed())
		}
		if own.syncs != nil {
			syncs = fmt.Sprintf("%.3g", *own.syncs)
		}
		var verdicts []string
		for _, judge := range l.targets {
			verdicts = append(verdicts, judge(c))
		}
		printCells(w, work, l.name, r.unit.format(own), fmt.Sprint(len(l.samples)), ratio, strings.Join(verdicts, "; "), memory(own.peak), syncs, own.note)
		work = ""
	}
}

// figure returns a line's median, an estimate for a peer that cannot be had, or only a note that says why not.
func (r row) figure(l result, lines []result) (s sample, ok bool) {
	if l.err == nil {
		return r.unit.median(l.samples), true
	}
	why := strings.NewReplacer("\n", " ", "|", `\|`).Replace(l.err.Error())
	if !errors.Is(l.err, errUnavailable) {
		return s.withNote("**failed**: %s", why), false
	}
	i := slices.IndexFunc(lines, func(l result) bool { return l.name == bareName && l.err == nil })
	if i < 0 || l.shareOfBare == 0 {
		return s.withNote("%s", why), false
	}
	limit := r.unit.median(lines[i].samples)
	s = sample{seconds: limit.seconds / l.shareOfBare, messages: limit.messages}
	return s.withNote("%s; **estimated** as %g of the bare relay", why, l.shareOfBare), true
}
