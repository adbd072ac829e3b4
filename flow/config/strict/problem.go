package strict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// A Place is a position in a file. Line and Column start at 1.
type Place struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// A Problem is an error or a warning, whose Text names the cause and the mend.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Text    string `json:"text"`
	Warning bool   `json:"warning"`
}

func newProblem(at Place, text string, warning bool) Problem {
	return Problem{at.File, at.Line, at.Column, strings.Join(strings.Fields(text), " "), warning}
}

func (p Problem) String() string {
	place := Place{p.File, p.Line, p.Column}.String()
	if p.Warning {
		return place + ": warning: " + p.Text
	}
	return place + ": " + p.Text
}

// Problems are in the order of their files and lines.
type Problems []Problem

// String has one problem on each line.
func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Err returns the errors, one on each line, or nil if there are only warnings.
func (ps Problems) Err() error {
	faults := slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
	if len(faults) == 0 {
		return nil
	}
	return errors.New(faults.String())
}

// Errorf reports an error. One that was reported before, as from a profile, is listed once.
func (d *Decoder) Errorf(at Place, format string, args ...any) {
	d.report(at, fmt.Sprintf(format, args...), false)
}

// Warnf reports a warning.
func (d *Decoder) Warnf(at Place, format string, args ...any) {
	d.report(at, fmt.Sprintf(format, args...), true)
}

// Report places the problems of a check that needed more than the keys under n.
func (d *Decoder) Report(n *Node, problems []flow.Problem) {
	for _, p := range problems {
		d.report(n.Nearest(p.Key).Place, d.Scrub(n, p.Text), p.Warning)
	}
}

func (d *Decoder) report(at Place, text string, warning bool) {
	if !warning {
		d.errors++
	}
	p := newProblem(at, text, warning)
	if d.reported[p] {
		return
	}
	if d.reported == nil {
		d.reported = map[Problem]bool{}
	}
	d.reported[p] = true
	d.problems = append(d.problems, p)
}

// Failed says that an error has been reported.
func (d *Decoder) Failed() bool { return d.errors > 0 }

// Problems returns all that has been reported.
func (d *Decoder) Problems() Problems {
	order := map[string]int{}
	for i, file := range d.Files {
		order[file] = i
	}
	slices.SortStableFunc(d.problems, func(a, b Problem) int {
		return cmp.Or(order[a.File]-order[b.File], a.Line-b.Line, a.Column-b.Column)
	})
	return slices.Clone(d.problems)
}

// Quote shows a name or a value in a message: short, and without the password of a URL.
func Quote(text string) string {
	const longest = 60
	runes := []rune(urlPassword.ReplaceAllString(text, "$1***@"))
	if len(runes) > longest {
		runes = append(runes[:longest], '…')
	}
	return fmt.Sprintf("%q", string(runes))
}

// Or lists alternatives: "a, b or c".
func Or(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
