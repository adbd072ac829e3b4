package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// progressEvery is how often a migration says how far it is.
	progressEvery = 2 * time.Second
	// olderNodesPatience lets the lease of a node that was killed for the upgrade run out.
	olderNodesPatience = Lease + time.Second
)

var (
	// declareFormat is an expression by which a PostgreSQL connection passes olderWritersFence. The writer's
	// evaluates it once, and any other uses takeWriteLock.
	declareFormat = fmt.Sprintf(`set_config('waybill.format', '%d', false)`, Format)
	takeWriteLock = `UPDATE turn SET n = n + 1 WHERE ` + declareFormat + ` IS NOT NULL`
)

// migrate brings the store to Format. It is all one transaction, so a kill leaves the store as it was.
func (b *batch) migrate(ctx context.Context) error {
	format := b.storedFormat()
	if format < Format && b.store.Shared() {
		b.ctx = ctx // a migration takes as long as it takes
		format = b.shutOutOthers()
	}
	if format > Format {
		return fmt.Errorf("its format is %d and this Waybill knows formats up to %d; run the newer Waybill that wrote it", format, Format)
	}
	var moved string
	if b.row(`SELECT value FROM meta WHERE name = 'moved'`, nil, &moved) {
		return fmt.Errorf("it was copied to PostgreSQL on %s, and working on it would deliver files twice; "+
			"set `store` in the flow file, or use another data folder", moved)
	}
	if format == Format || b.err != nil {
		return b.err
	}

	statements := slices.Concat(migrations()[format:]...)
	if b.store.Shared() {
		statements = slices.Concat(statements, olderWritersFence, []string{conflictFunction})
	}
	var at progress
	at.reach("change", 0, len(statements))
	if format > 0 {
		defer b.store.showProgress(format, &at)()
	}
	for i, statement := range statements {
		at.reach("change", i, len(statements))
		b.exec(b.store.db.dialect(statement))
	}
	if format == 1 {
		b.convertItems(&at)
		b.convertRecords(&at)
		b.convertMembers()
	}
	b.setMeta("format", strconv.Itoa(Format))
	b.storedFormat() // a query waits for the statements before it, so progress is shown until they end
	return nil
}

// convertItems does what SQL cannot for the items of format 1.
func (b *batch) convertItems(at *progress) {
	b.exec(`UPDATE items SET seen = $1`, b.now.UnixNano())
	b.fillLineages(at)
	b.fillEdits()
}

// storedFormat is 0 for a new store.
func (b *batch) storedFormat() (format int) {
	b.exec(`CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)`)
	b.row(`SELECT value FROM meta WHERE name = 'format'`, nil, &format)
	return format
}

// progress is how far a migration is, in words.
type progress struct{ words atomic.Pointer[string] }

// reach says that so many of all the things of a kind are done, and the next is begun.
func (p *progress) reach(kind string, done, all int) {
	p.words.Store(new(fmt.Sprintf("%s %d of %d", kind, done+1, all)))
}

// showProgress tells of a migration until stop is called.
func (s *Store) showProgress(from int, at *progress) (stop func()) {
	if s.opts.Progress == nil {
		return func() {}
	}
	fmt.Fprintf(s.opts.Progress, "Migrating the store from format %d to %d. If this is interrupted, the store stays as it was.\n", from, Format)
	began, stopped := time.Now(), make(chan struct{})
	var telling sync.WaitGroup
	telling.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(progressEvery):
				fmt.Fprintf(s.opts.Progress, "Still migrating after %v: at %s.\n", time.Since(began).Round(time.Second), *at.words.Load())
			}
		}
	})
	return func() {
		close(stopped)
		telling.Wait()
	}
}

// olderWritersFence makes PostgreSQL refuse the write lock to a Waybill that opened the store before the
// migration, such as a node that was frozen meanwhile. Format 1 declares no format.
var olderWritersFence = []string{
	fmt.Sprintf(`CREATE OR REPLACE FUNCTION refuse_older_writer() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN RAISE 'the store has format %d, which this Waybill does not know; run the newer Waybill that wrote it'; END $$`, Format),
	`DROP TRIGGER IF EXISTS older_writers ON turn`,
	fmt.Sprintf(`CREATE TRIGGER older_writers BEFORE UPDATE ON turn FOR EACH ROW
		WHEN (coalesce(nullif(current_setting('waybill.format', true), '')::int, 1) < %d AND current_setting('application_name') LIKE 'waybill-%%')
		EXECUTE FUNCTION refuse_older_writer()`, Format),
}

// shutOutOthers starts the transaction again with the whole table turn locked, and returns the format that
// it then finds. Holding only the row, the fence would deadlock with whoever waits for it. The batch
// fails if nodes still work on the older format, since the fence would cut them off in the middle of their sends.
func (b *batch) shutOutOthers() (format int) {
	for end := time.Now().Add(olderNodesPatience); len(b.olderNodes()) > 0 && time.Now().Before(end); {
		b.exec(`ROLLBACK AND CHAIN`)
		time.Sleep(250 * time.Millisecond)
	}
	b.exec(`ROLLBACK AND CHAIN`)
	b.exec(`SET LOCAL statement_timeout = 0`)
	b.exec(`SET LOCAL lock_timeout = 0`)
	b.exec(`LOCK TABLE turn IN EXCLUSIVE MODE`)
	b.row(takeWriteLock+` RETURNING n`, nil, &b.store.cluster.turn.count)
	if nodes := b.olderNodes(); len(nodes) > 0 {
		b.fail(fmt.Errorf("an older Waybill is still running on %s, and the store must be migrated for this one. "+
			"Stop or upgrade those nodes, and start this one again", strings.Join(nodes, ", ")))
	}
	// Unlike every other statement, those of a migration read whole tables.
	for _, plan := range []string{"seqscan", "hashjoin", "mergejoin"} {
		b.exec(`SET LOCAL enable_` + plan + ` = on`)
	}
	return b.storedFormat()
}

// olderNodes names the nodes that are alive on a store that has yet to be migrated.
func (b *batch) olderNodes() (names []string) {
	if format := b.storedFormat(); format == 0 || format >= Format {
		return nil
	}
	b.each(`SELECT body FROM nodes WHERE `+leaseHolds+` ORDER BY seq`, nil, func(rows *sql.Rows) error {
		var n Node
		err := rows.Scan(decoded{&n})
		names = append(names, n.Name)
		return err
	})
	return names
}
