package sftpserver

import (
	"io/fs"
	"maps"
	"path"
	"sync"
	"time"
)

// remembered is the longest that an upload stays in sight after it became a job.
const remembered = 10 * time.Minute

// A ledger shows uploads that have become jobs, to clients that check their size or set their time.
// Each goes with the connection that brought it, so that a later run of the partner's program finds
// nothing to skip or resume.
type ledger struct {
	mu    sync.Mutex
	lines map[string]line
}

type line struct {
	entry
	by    *connection
	added time.Time
}

func (l *ledger) add(by *connection, name string, size int64, modified time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == nil || len(l.lines) >= maxEntries {
		l.lines = map[string]line{}
	}
	l.lines[name] = line{entry{name: path.Base(name), size: size, modified: modified}, by, time.Now()}
}

func (l *ledger) find(name string) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found, ok := l.lines[name]
	return found.entry, ok
}

func (l *ledger) touch(name string, modified time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if found, ok := l.lines[name]; ok {
		found.modified = modified
		l.lines[name] = found
	}
}

func (l *ledger) list(dir string) (entries []fs.FileInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, found := range l.lines {
		if path.Dir(name) == dir {
			entries = append(entries, found.entry)
		}
	}
	return entries
}

func (l *ledger) forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.lines, name)
}

// forgetAll drops the lines of a connection, and those that are too old.
func (l *ledger) forgetAll(by *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.lines, func(_ string, found line) bool { return found.by == by || time.Since(found.added) > remembered })
}

// An entry is a file or folder as clients see it, without this machine's owners and modes.
type entry struct {
	name     string
	size     int64
	modified time.Time
	folder   bool
}

func entryOf(info fs.FileInfo) entry {
	return entry{info.Name(), info.Size(), info.ModTime(), info.IsDir()}
}

func (e entry) Name() string       { return e.name }
func (e entry) Size() int64        { return e.size }
func (e entry) ModTime() time.Time { return e.modified }
func (e entry) IsDir() bool        { return e.folder }
func (e entry) Sys() any           { return nil }

func (e entry) Mode() fs.FileMode {
	if e.folder {
		return fs.ModeDir | 0o755
	}
	return 0o644
}
