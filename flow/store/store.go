// Package store keeps jobs, steps, attempts, events and payloads. It offers whole operations, each of
// which is synced when it returns; one writer commits many of them per sync.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// ErrInUse means that another process has the store open.
var ErrInUse = errors.New("another Waybill process is using it")

// Options says how to open a store.
type Options struct {
	// Dir is the data folder. It is made if it is missing.
	Dir string
	// Now is the wall clock. It defaults to time.Now.
	Now func() time.Time
	// Scratch turns syncing off, for a store that is thrown away afterwards.
	Scratch bool
}

// A Store is safe for concurrent use.
type Store struct {
	opts    Options
	lock    *flock.Flock
	db      database
	readers statements
	files   *payloadFiles
	secret  []byte
	opened  time.Time

	dispatcher atomic.Pointer[Dispatcher]
	syncs      atomic.Int64

	closing sync.RWMutex
	closed  bool
	ops     chan op
	stopped chan struct{}
}

// database is all that differs between the SQL databases.
type database interface {
	// reader is the pool for queries outside transactions.
	reader() *sql.DB
	// writer opens the connection on which batches run.
	writer(ctx context.Context) (*sql.Conn, error)
	// ddl fills in the column types {key}, {serial} and {bytes}, and the table option {compact}.
	ddl(statement string) string
	// glob returns the condition that column matches the placeholder, and the value to bind to it.
	glob(column, placeholder, pattern string) (condition, value string)
	Close() error
}

// Open opens or creates the store, and holds it against other processes until Close.
func Open(ctx context.Context, opts Options) (*Store, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	s := &Store{opts: opts, opened: time.Now(), ops: make(chan op, maxBatch), stopped: make(chan struct{})}
	w, err := s.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store in %s: %w", opts.Dir, errors.Join(err, s.release()))
	}
	go w.run()
	return s, nil
}

func (s *Store) open(ctx context.Context) (*batch, error) {
	dir := s.opts.Dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(dir, "lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrInUse
	}
	var err error
	if s.files, err = openPayloadFiles(dir, s.opts.Scratch); err != nil {
		return nil, err
	}
	if s.db, err = openSQLite(dir, s.opts.Scratch); err != nil {
		return nil, err
	}
	s.readers.source = s.db.reader()

	b := newBatch(s)
	err = b.commit(op{run: func(b *batch) error {
		if err := b.migrate(); err != nil {
			return err
		}
		b.exec(`INSERT INTO meta (name, value) VALUES ('secret', $1) ON CONFLICT (name) DO NOTHING`, rand.Text())
		b.row(`SELECT value FROM meta WHERE name = 'secret'`, nil, &s.secret)
		return nil
	}})
	if err == nil {
		err = errors.Join(ctx.Err(), s.files.syncFolders())
	}
	if err != nil {
		b.disconnect()
	}
	return b, err
}

// Close waits for the operations that have begun.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	close(s.ops)
	<-s.stopped
	return s.release()
}

func (s *Store) release() error {
	var errs []error
	if s.db != nil {
		errs = append(errs, s.db.Close())
	}
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return errors.Join(errs...)
}

// Secret is a random key that is made with the store and never changes.
func (s *Store) Secret() []byte { return s.secret }

// Opened returns when this process opened the store, by the machine's clock, less a margin for the
// coarser clock that stamps files.
func (s *Store) Opened() time.Time { return s.opened.Add(-2 * time.Second) }

// Sync returns once the operations before it have been committed and announced.
func (s *Store) Sync(ctx context.Context) error {
	return s.write(ctx, func(*batch) error { return nil })
}

// Commits counts the transactions since Open.
func (s *Store) Commits() int64 { return s.syncs.Load() }

func (s *Store) now() time.Time { return s.opts.Now().UTC() }
