package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store/internal/disk"
	"github.com/waybill-flow/waybill/flow/store/internal/payloadfiles"
)

// ErrInUse means that another process has the store open.
var ErrInUse = errors.New("another Waybill process is using it")

// Options says how to open a store.
type Options struct {
	// Dir is the data folder. It is made if it is missing.
	Dir string
	// URL names a PostgreSQL database that several nodes share. Without it the store is embedded in Dir.
	URL string
	// Payloads is a folder or an s3:// URL for large payloads. It defaults to a folder in Dir.
	Payloads string
	// Now replaces the wall clock, which is the database's.
	Now func() time.Time
	// Scratch turns syncing off, for a store that is thrown away afterwards.
	Scratch bool
	// Progress, if it is set, is told in plain lines how a migration goes.
	Progress io.Writer
}

// A Store is safe for concurrent use.
type Store struct {
	opts    Options
	lock    *flock.Flock
	db      database
	readers statements
	files   payloadfiles.Storage
	marks   *marks
	disk    disk.Meter
	cluster *postgres
	id      string
	secret  []byte
	opened  time.Time

	dispatcher atomic.Pointer[Dispatcher]
	names      atomic.Pointer[rules.Names]
	wiring     atomic.Pointer[wiringInForce]
	syncs      atomic.Int64
	failing    atomic.Bool
	held       atomic.Int64

	newArrivals newArrivals

	// removing is held while retention removes payload files, or must not.
	removing sync.Mutex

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
	// dialect fills in the column types {key}, {serial} and {bytes}, the table option {compact} and the function {instr}.
	dialect(statement string) string
	// begin starts a transaction that no other writer overlaps. It says whether another process may
	// have written since this one's last.
	begin(b *batch) (disturbed bool)
	// queue has a statement run before the next, without waiting for it, or returns false if it cannot.
	queue(b *batch, query string, values args) bool
	// put writes rows, in any order.
	put(b *batch, pending []pendingRows)
	// commit writes the last rows, ends the transaction, and lets other processes know of its news.
	commit(b *batch, pending []pendingRows)
	// among returns the condition that id is in the list $1, and the value to bind to that.
	among(keys []int64) (condition string, value any)
	// amongHashes is among for the column hash.
	amongHashes(hashes [][]byte) (condition string, value any)
	// glob returns the condition that column matches the placeholder, and the value to bind to it.
	glob(column, placeholder, pattern string) (condition, value string)
	Close() error
}

// Open opens or creates the store, and holds it against other processes until Close.
func Open(ctx context.Context, opts Options) (*Store, error) {
	s := &Store{opts: opts, opened: time.Now(), ops: make(chan op, maxBatch), stopped: make(chan struct{})}
	w, err := s.open(ctx)
	if err != nil {
		where := opts.Dir
		if opts.URL != "" && !errors.Is(err, ErrInUse) {
			where = "PostgreSQL"
		}
		return nil, fmt.Errorf("cannot open the store in %s: %w", where, errors.Join(explainDamage(err), s.release()))
	}
	go w.run()
	return s, nil
}

func (s *Store) open(ctx context.Context) (*batch, error) {
	dir := s.opts.Dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set `data` to a folder that Waybill may write to", err)
	}
	if err := CheckOwner(dir); err != nil {
		return nil, err
	}
	if err := localfile.KeepPrivate(dir); err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(dir, lockFile))
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrInUse
	}
	var err error
	s.files, err = s.openPayloadFiles()
	if err != nil {
		return nil, err
	}
	marker, err := s.readMarker()
	if err != nil {
		return nil, err
	}
	s.marks, err = readMarks(s.opts, s.files)
	if err != nil {
		return nil, err
	}
	folderSign := format1Sign(dir)
	if s.opts.URL == "" {
		// SQLite would take such a file for a new database, and throw its journal away.
		if marker.found && !hasContent(dir, sqliteFile) {
			return nil, s.strangerError(sqliteFile + " is missing or empty")
		}
		if s.marks.own.commits > 0 && !hasContent(dir, sqliteFile) {
			return nil, fmt.Errorf("it has no %s, but has served a store that was in use. If that is on PostgreSQL, set `store` "+
				"in the flow file; otherwise restore the database. To start afresh, remove the file %s", sqliteFile, markFile)
		}
		if err := noteCreation(dir); err != nil {
			return nil, err
		}
		s.db, err = openSQLite(dir, s.opts.Scratch)
		if err != nil {
			return nil, err
		}
	} else {
		if err := checkLeftBehind(ctx, dir); err != nil {
			return nil, err
		}
		s.cluster, err = openPostgres(ctx, s.opts.URL)
		if err != nil {
			return nil, err
		}
		s.db = s.cluster
	}
	s.readers.source = s.db.reader()

	b := newBatch(s)
	b.begin()
	b.marksChecked = true // checkAtOpen does that, once the tables are there
	err = b.commit(op{run: func(b *batch) error {
		if err := b.migrate(ctx); err != nil {
			return err
		}
		if err := b.identify(marker); err != nil {
			return err
		}
		b.readNewArrivals()
		return b.checkAtOpen(folderSign)
	}})
	if err == nil {
		err = b.finishOpening(ctx)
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
	if s.marks != nil {
		errs = append(errs, s.marks.close())
	}
	if closer, ok := s.files.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return errors.Join(errs...)
}

// Secret is a random key that is made with the store and never changes.
func (s *Store) Secret() []byte { return s.secret }

// Sync returns once the operations before it have been committed and announced.
func (s *Store) Sync(ctx context.Context) error {
	return s.submit(ctx, op{overlaps: true, run: func(*batch) error { return nil }})
}

// Failing says that the last transaction failed.
func (s *Store) Failing() bool { return s.failing.Load() }

// Commits counts the transactions since Open.
func (s *Store) Commits() int64 { return s.syncs.Load() }

// Now is the wall clock of due times: PostgreSQL's where nodes share one, else the machine's.
func (s *Store) Now() time.Time {
	switch {
	case s.opts.Now != nil:
		return s.opts.Now().UTC()
	case s.cluster != nil:
		return s.cluster.now()
	}
	return time.Now().UTC()
}
