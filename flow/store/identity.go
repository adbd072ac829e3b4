package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// ID is the store's own, which its copies and backups have too.
func (s *Store) ID() string { return s.id }

// markerName is a file beside the payloads that holds the ID of their store. Without it, a database that
// was lost or mistyped would open as a new one, and the first sweep would remove every payload.
const markerName = "store-id"

// A marker is what that file says. Its ID is empty if a crash cut its writing short.
type marker struct {
	found bool
	id    string
}

func (s *Store) readMarker() (marker, error) {
	file, err := s.files.Open(markerName)
	if errors.Is(err, fs.ErrNotExist) {
		return marker{}, nil
	} else if err != nil {
		return marker{}, err
	}
	defer file.Close()
	id, err := io.ReadAll(io.LimitReader(file, 100))
	return marker{true, string(id)}, err
}

func (s *Store) writeMarker() error {
	err := s.files.Put(markerName, strings.NewReader(s.id))
	if errors.Is(err, fs.ErrExist) {
		return nil // a node that started with this one was first
	}
	return err
}

func (s *Store) strangerError(what string) error {
	return fmt.Errorf("the database %s, and %s belongs to a store that was in use. Restore the database or name the right one; "+
		"to start afresh, move that folder aside", what, s.PayloadPlace())
}

// identify gives a new store its ID and secret, and refuses one that is not the marker's.
func (b *batch) identify(m marker) error {
	s := b.store
	known := b.row(`SELECT value FROM meta WHERE name = 'id'`, nil, &s.id)
	switch {
	case b.err != nil:
		return b.err
	case !known && m.found:
		return s.strangerError("is empty")
	case known && m.id != "" && m.id != s.id:
		return s.strangerError("is another one")
	case !known:
		s.id = rand.Text()
		b.setMeta("id", s.id)
		b.setMeta("secret", rand.Text())
		b.setMeta("unplaced", "") // until the marker is written
	}
	b.row(`SELECT value FROM meta WHERE name = 'secret'`, nil, &s.secret)
	return nil
}

// checkPayloadPlace gives a new store's payloads their marker, and refuses a place that lacks it, such as a
// share that is not mounted. It follows the commit of the ID, since a marker must never be there without its database.
func (s *Store) checkPayloadPlace(ctx context.Context, isNew bool) error {
	m, err := s.readMarker()
	if err != nil || m.found {
		return err
	}
	inUse, err := s.readers.row(ctx, `SELECT id FROM payloads WHERE file IS NOT NULL LIMIT 1`, nil, new(int64))
	if err != nil {
		return err
	}
	// Without `payloads` the place cannot be mistaken, and an embedded store may change one that it has not used.
	if !isNew && s.opts.Payloads != "" && (s.Shared() || inUse) {
		return fmt.Errorf("%s does not hold this store's payloads: it has no file %s. Mount the share, or set `payloads` to where "+
			"they are; a relative path starts at each node's own flow file. If they are lost for good, create an empty %[2]s there",
			s.PayloadPlace(), markerName)
	}
	return s.writeMarker()
}

// checkLeftBehind refuses to work on PostgreSQL beside an embedded store that nobody would look at again.
func checkLeftBehind(ctx context.Context, dir string) error {
	if !hasContent(dir, sqliteFile) {
		return nil
	}
	db, err := openSQLite(dir, false)
	if err != nil {
		return err
	}
	var holdsData bool
	err = db.reader().QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM tallies) AND NOT EXISTS (SELECT 1 FROM meta WHERE name = 'moved')`).Scan(&holdsData)
	err = errors.Join(err, db.Close())
	if err == nil && holdsData {
		err = fmt.Errorf("%s holds an embedded store, whose waiting files would never be delivered. "+
			"Bring them along with `waybill store copy`; to leave them behind, use another data folder", dir)
	}
	return err
}
