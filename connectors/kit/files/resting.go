package files

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// restingFiles holds the kept files for which a pass has nothing to do while they stay as they are. Each
// has a few bytes here in place of a memory, and is left out of the listing. When one is not listed as
// it was, it wakes: its memory is read from the store again.
type restingFiles struct {
	byKey map[keyHash]restingFile
	// listing numbers the listings.
	listing uint32
	// watchedUntil is when the first linger of a resting file ends, or zero.
	watchedUntil time.Time
}

type keyHash [12]byte

func hashOfKey(key string) keyHash {
	sum := sha256.Sum256([]byte(key))
	return keyHash(sum[:])
}

type restingFile struct {
	// changed is as in note. It is bytes, since a number would make each entry a third larger by its alignment.
	changed [8]byte
	listed  uint32
}

func bytesOf(changed int64) (b [8]byte) {
	binary.BigEndian.PutUint64(b[:], uint64(changed))
	return b
}

// mayRest is false where there are markers, since only the listing of its file shows a marker to be one.
func (t *Poller) mayRest(m *memory) bool {
	return t.After == afterKeep && t.marker == "" && !m.deferred && !m.mayBeAnother()
}

// restIfPossible says whether the file now rests.
func (t *Poller) restIfPossible(m *memory) bool {
	if !t.mayRest(m) {
		return false
	}
	t.resting.byKey[hashOfKey(m.key)] = restingFile{changed: bytesOf(m.Changed)}
	if !m.Taken.IsZero() {
		t.resting.watchedUntil = flow.Earliest(t.resting.watchedUntil, m.Taken.Add(t.Linger))
	}
	return true
}

// restListed ends a pass. Files that are still watched stay awake, or a steady trickle would have every pass wake some.
func (p *pass) restListed() {
	maps.DeleteFunc(p.known, func(_ string, m *memory) bool {
		return m.listed == p.passes && m.Taken.IsZero() && p.restIfPossible(m)
	})
}

// isResting says that a listed file is as it was, and notes that it has been listed. The caller holds the lock.
func (t *Poller) isResting(prefix string, e Entry) bool {
	if len(t.resting.byKey) == 0 {
		return false
	}
	e.Name = prefix + e.Name
	key := hashOfKey(keyOf(e))
	file, rests := t.resting.byKey[key]
	if !rests || file.changed != bytesOf(t.changeTime(e)) {
		return false
	}
	file.listed = t.resting.listing
	t.resting.byKey[key] = file
	return true
}

// wakeWatched precedes a listing, which must show the files whose linger is over.
func (p *pass) wakeWatched(ctx context.Context) error {
	if until := p.resting.watchedUntil; until.IsZero() || p.env.Now().Before(until) {
		return nil
	}
	if err := p.wake(ctx, func(m *memory, _ restingFile) bool { return !m.Taken.IsZero() }); err != nil {
		return err
	}
	p.resting.watchedUntil = time.Time{}
	return nil
}

// wakeUnlisted follows a listing. A file that it lacks has gone or changed, and the pass must know all about it.
func (p *pass) wakeUnlisted(ctx context.Context) error {
	for _, file := range p.resting.byKey {
		if file.listed != p.resting.listing {
			return p.recallAllButListed(ctx)
		}
	}
	return nil
}

func (p *pass) recallAllButListed(ctx context.Context) error {
	if err := p.wake(ctx, func(_ *memory, file restingFile) bool { return file.listed != p.resting.listing }); err != nil {
		return err
	}
	// The store has no key for those that are left.
	maps.DeleteFunc(p.resting.byKey, func(_ keyHash, file restingFile) bool { return file.listed != p.resting.listing })
	return nil
}

// wake reads the keys again, and remembers each unless it is that of a resting file which is not wanted.
func (p *pass) wake(ctx context.Context, wanted func(*memory, restingFile) bool) error {
	return p.readKeys(ctx, p.in, func(m *memory) bool {
		key := hashOfKey(m.key)
		if file, rests := p.resting.byKey[key]; rests && !wanted(m, file) {
			return true
		}
		delete(p.resting.byKey, key)
		return false
	})
}
