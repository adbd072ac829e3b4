// Package strays tells the admin of what a listing holds but a source cannot take.
package strays

import (
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// A Watch keeps a condition open while any folder's listing has something that cannot be made a
// files.Entry, so that it neither lies there unseen nor holds up the rest. The zero value is ready for use.
type Watch struct {
	mu      sync.Mutex
	folders map[string]bool
}

// Note records the latest listing of a folder: the trouble with one of its strays, or nil.
func (s *Watch) Note(trouble flow.Trouble, dir string, stray *flow.Failure) {
	const kind = "listing"
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folders == nil {
		s.folders = map[string]bool{}
	}
	if stray != nil {
		s.folders[dir] = true
		trouble.Raise(kind, stray)
	} else if delete(s.folders, dir); len(s.folders) == 0 {
		trouble.Clear(kind)
	}
}
