//go:build linux

package proof

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A syscallAt is a call that worked. began and ended are its lines in the trace, which are in order of time.
type syscallAt struct {
	name string
	// file is what the first argument is open on, and text all the arguments.
	file, text   string
	began, ended int
}

type trace []syscallAt

var (
	callBegins  = regexp.MustCompile(`^(\d+) +(\w+)\((?:\d+<([^>]*)>)?`)
	callResumes = regexp.MustCompile(`^(\d+) +<\.\.\. \w+ resumed>`)
	callWorked  = regexp.MustCompile(`^\) += \d`)
)

// readTrace reads what strace -f -y wrote.
func readTrace(t *testing.T, path string) (calls trace) {
	text, err := os.ReadFile(path)
	must(t, err)
	running := map[string]syscallAt{}
	for i, line := range strings.Split(string(text), "\n") {
		var thread string
		if m := callBegins.FindStringSubmatch(line); m != nil {
			thread, running[m[1]] = m[1], syscallAt{name: m[2], file: m[3], text: line, began: i}
		} else if m := callResumes.FindStringSubmatch(line); m != nil {
			thread = m[1]
		}
		end := line[max(strings.LastIndexByte(line, ')'), 0):]
		if c, ok := running[thread]; ok && !strings.HasSuffix(line, "<unfinished ...>") && callWorked.MatchString(end) {
			c.ended = i
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, func(a, b syscallAt) int { return a.began - b.began })
	return calls
}

// where returns the calls whose name begins with call, and whose arguments have all the parts.
func (calls trace) where(call string, parts ...string) trace {
	return slices.DeleteFunc(slices.Clone(calls), func(c syscallAt) bool {
		return !strings.HasPrefix(c.name, call) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(c.text, part) })
	})
}

// synced says that a sync of a file or folder began after a change had ended, and ended before an act began.
func (calls trace) synced(path string, change, act syscallAt) bool {
	return slices.ContainsFunc(calls, func(c syscallAt) bool {
		covers := c.name == "syncfs" || (c.name == "fsync" || c.name == "fdatasync") && c.file == path
		return covers && c.began > change.ended && c.ended < act.began
	})
}
