package files

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// A marker is the pattern for the name of the file that says another is complete.
type marker string

func newMarker(setting string) marker {
	if strings.HasPrefix(setting, ".") && !strings.Contains(setting, "{{") {
		setting = "{{.Name}}" + setting
	}
	return marker(strings.NewReplacer("{{ ", "{{", " }}", "}}").Replace(setting))
}

func (m marker) of(name string) string {
	dir, base := path.Split(name)
	if before, after, ok := strings.Cut(string(m), "{{.Name}}"); ok {
		return dir + before + base + after
	}
	return dir + strings.Replace(string(m), "{{.Stem}}", strings.TrimSuffix(base, path.Ext(base)), 1)
}

// marked is a marker that is there, with the files that it stands for.
type marked struct {
	Entry
	files  int
	stored []Entry

	// A marker that holds checksums is complete at readyAt, and is then read once.
	readyAt time.Time
	reading sync.Once
	sums    checksums
	readErr error
}

// isOlderThan says that the marker is left from an earlier file, or came before this one was whole.
func (m *marked) isOlderThan(e Entry) bool { return m.Modified.Before(e.Modified) }

// hasMarker says that a file needs no marker, or has one that may vouch for it. A checksum may be
// older than its file, since it can only fit the whole one.
func (p *pass) hasMarker(s *candidate) bool {
	if p.marker == "" {
		return true
	}
	m := p.markers[p.marker.of(s.Name)]
	if m == nil || m.isOlderThan(s.Entry) && p.newHash == nil || s.mismatch != nil && s.mismatched == m.Version {
		p.waitForMarker(s, m)
		return false
	}
	if p.newHash == nil {
		return true
	}
	if m.readyAt.IsZero() {
		m.readyAt, _ = p.readyAt(p.path(m.Name), p.sight(m.Entry))
	}
	if m.readyAt.After(p.at) {
		p.await(s, m.readyAt)
		if p.at.Sub(p.waiting[m.Name].first) > overdue {
			p.reportOverdue(s, "its marker "+m.Name+" is still being written")
		}
		return false
	}
	return true
}

// waitForMarker notes a file that its marker, which may be nil, does not vouch for.
func (p *pass) waitForMarker(s *candidate, m *marked) {
	switch {
	case m != nil && !m.isOlderThan(s.Entry):
		p.complain(s.Entry, s.mismatch)
	case p.at.Sub(s.first) <= overdue:
		p.keepWaiting(s)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.left.add(s.Entry, nil)
	case m == nil:
		p.reportOverdue(s, "its marker "+p.marker.of(s.Name)+" has not come")
	default:
		p.reportOverdue(s, "its marker "+m.Name+" is older than the file")
	}
}

func (p *pass) findMarkers() {
	if p.marker == "" {
		return
	}
	listed := make(map[string]Entry, len(p.files))
	for _, e := range p.files {
		listed[e.Name] = e
	}
	p.markers = map[string]*marked{}
	for _, e := range p.files {
		m, ok := listed[p.marker.of(e.Name)]
		if !ok {
			continue
		}
		if p.markers[m.Name] == nil {
			p.markers[m.Name] = &marked{Entry: m}
			if p.isList(p.markers[m.Name]) {
				p.sight(m) // to know how long it has waited
			}
		}
		if e.Name != m.Name && e.Kind == File && p.filter.wantsFile(e.Name) {
			p.markers[m.Name].files++
		}
	}
}

// cleanMarked removes a marker once all its files are stored, and only then the files. The other
// order would, after a crash, leave a marker that vouches for tomorrow's file.
func (p *pass) cleanMarked(ctx context.Context) error {
	var free []Entry
	for _, e := range p.stored {
		if m := p.markers[p.marker.of(e.Name)]; m != nil {
			m.stored = append(m.stored, e)
		} else {
			free = append(free, e)
		}
	}
	err := each(ctx, p, slices.Collect(maps.Values(p.markers)), func(ctx context.Context, m *marked) error {
		if len(m.stored) == 0 {
			return nil
		}
		awaits, err := p.awaitsMore(ctx, m)
		if err != nil {
			return p.refused(err, "check", m.Entry)
		}
		if !awaits && len(m.stored) == m.files && p.unchanged(ctx, m.Entry) && p.unchanged(ctx, m.stored[0]) {
			if err := p.fs.Remove(ctx, p.path(m.Name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return p.refused(err, "delete", m.Entry)
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		free = append(free, m.stored...)
		return nil
	})
	if err != nil {
		return err
	}
	if err := each(ctx, p, free, p.clean); err != nil {
		return err
	}
	return p.reportAwaited(ctx)
}

func (p *pass) unchanged(ctx context.Context, e Entry) bool {
	now, err := p.fs.Stat(ctx, p.path(e.Name))
	return err != nil || now.same(e)
}
