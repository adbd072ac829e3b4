package files

import (
	"context"
	"errors"
)

// errStays marks a file that is still there after its delete or move was confirmed.
var errStays = errors.New("the server says that it has done so, but the file is still there")

// checkRemoved returns errStays if a file has outlasted its removal, and stores that with its key.
// Were the server's word taken, such a file would pass for a new one in the next pass.
func (p *pass) checkRemoved(ctx context.Context, e Entry, m *memory) error {
	if !isRemote(p.fs) {
		return nil
	}
	if now, err := p.fs.Stat(ctx, p.path(e.Name)); err != nil || !now.same(e) {
		return nil
	}
	if m.Stays {
		return errStays
	}
	p.mu.Lock()
	m.Stays, m.vouched = true, nil // it may be a new file of that size and time
	p.mu.Unlock()
	if err := p.saveNotes(ctx, m); err != nil {
		return err
	}
	return errStays
}

func isRemote(fsys Source) bool {
	switch fsys.(type) {
	case Server, ObjectStore:
		return true
	}
	return false
}

// noteUnanswered stores that a file may be gone, unless a look shows that it is not or will show where it went.
func (p *pass) noteUnanswered(ctx context.Context, e Entry, m *memory) error {
	if p.isLingering(m) {
		return nil
	}
	if now, err := p.fs.Stat(ctx, p.path(e.Name)); err == nil && now.same(e) {
		return nil
	}
	m.Unanswered, m.Missing = true, p.env.Now()
	return p.saveNotes(ctx, m)
}

// mayBeRemoved says that a file which is listed again may be a new one just like it. A file that is to
// linger has its new place stored first, but a crash leaves no trace of any other removal.
func (p *pass) mayBeRemoved(m *memory, e Entry) bool {
	_, whole := p.fs.(ObjectStore)
	untraced := m.inherited && !m.Stays && (whole || p.Linger == 0 || m.Changed != 0)
	otherFile := m.ID != 0 && e.ID != 0 && m.ID != e.ID // on Windows, where the version lacks the ID
	return p.After != afterKeep && (otherFile || m.Returned && (m.Unanswered || untraced))
}
