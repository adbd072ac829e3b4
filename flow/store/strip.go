package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// Records outlive payloads. A job that has lost its payloads is stripped: readers find it as before, but for the
// writer it is gone, just as if it had been purged. So nothing can start one of its steps again, or take it
// for a reason to skip a file.

var stripSchema = []string{
	// What is left of a payload.
	`CREATE TABLE checksums (id {key}, size BIGINT NOT NULL, sha256 {bytes} NOT NULL)`,
	// It is set once the last of the job's payloads is removed.
	`ALTER TABLE jobs ADD COLUMN stripped BOOLEAN NOT NULL DEFAULT FALSE`,
	// The blocks in which that is so for every job.
	`CREATE TABLE stripped_blocks (block {key})`,
}

// ErrPayloadRemoved is the error of opening a payload of a stripped job.
var ErrPayloadRemoved = fmt.Errorf("the file is %w: retention has removed it, and keeps only its record. "+
	"To keep files longer, raise retention.payloads", flow.ErrNotFound)

// Strip removes the payloads and arrival keys of the succeeded and canceled jobs that have not changed since
// cutoff, and returns how many jobs. Their records and receipts stay.
func (s *Store) Strip(ctx context.Context, cutoff time.Time) (stripped int, err error) {
	if !s.removing.TryLock() {
		return 0, nil // a backup is being made
	}
	defer s.removing.Unlock()
	if may, err := s.mayDelete(ctx); !may {
		return 0, err
	}
	var blocks []int64
	err = s.readers.each(ctx, `SELECT block FROM (SELECT DISTINCT block FROM visits) AS visited LEFT JOIN blocks USING (block)
		WHERE block NOT IN (SELECT block FROM stripped_blocks) AND (earliest IS NULL OR earliest < $1) ORDER BY block`,
		args{cutoff.UnixNano()}, collect(&blocks))
	for i := 0; i < len(blocks) && err == nil; i++ {
		var n int
		n, err = s.stripBlock(ctx, blocks[i], cutoff)
		stripped += n
	}
	if err != nil || stripped == 0 {
		return stripped, err
	}
	return stripped, s.pruneOutlived(ctx)
}

func (s *Store) stripBlock(ctx context.Context, block int64, cutoff time.Time) (stripped int, err error) {
	const whole = `FROM jobs WHERE id >= $1 AND id < $2 AND NOT stripped`
	first, end := block*blockKeys, (block+1)*blockKeys
	var left int
	var due []int64
	err = s.readers.each(ctx, `SELECT id, updated, status `+whole+` ORDER BY id`, args{first, end}, func(rows *sql.Rows) error {
		var key, updated int64
		var status record.Status
		err := rows.Scan(&key, &updated, &status)
		left++
		if updated < cutoff.UnixNano() && purgeable(status) {
			due = append(due, key)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	stripped, err = s.removeInChunks(ctx, due, func(b *batch, j *jobRow) bool {
		return !j.Purging && (j.ToStrip > 0 || !j.Stripped && b.hasExpired(j, cutoff))
	}, (*batch).strip)
	if err != nil || stripped < left {
		return stripped, err
	}
	// A block that has no summary yet may get more jobs.
	if closed, err := s.readers.row(ctx, `SELECT block FROM blocks WHERE block = $1`, args{block}, &block); !closed {
		return stripped, err
	}
	return stripped, s.write(ctx, func(b *batch) error {
		b.exec(`INSERT INTO stripped_blocks (block) SELECT block FROM blocks WHERE block = $3 AND NOT EXISTS (SELECT 1 `+whole+`)
			ON CONFLICT (block) DO NOTHING`, first, end, block)
		return nil
	})
}

// strip is a removal.
func (b *batch) strip(j *jobRow, unnamed *[]string) (rows int, done bool) {
	b.flush()
	if !j.Stripped {
		j.Stripped, j.ToStrip = true, max(j.Steps, j.Payloads)
		b.indexRef(j)
		b.dropArrival(j)
	}
	remaining := max(j.ToStrip-Chunk, 0)
	first, last := j.key+remaining+1, j.key+j.ToStrip
	b.forgetSteps(j, first, last)
	receipt := j.receiptKey()
	const chunk = `FROM payloads WHERE id BETWEEN $1 AND $2 AND id <> $3`
	b.exec(`INSERT INTO checksums (id, size, sha256) SELECT id, size, sha256 `+chunk, first, last, receipt)
	b.each(`DELETE `+chunk+` RETURNING file`, args{first, last, receipt}, collectFiles(unnamed))

	rows, j.ToStrip = int(j.ToStrip-remaining)+1, remaining
	b.exec(`UPDATE jobs SET stripped = $2, body = $3 WHERE id = $1`, j.key, remaining == 0, encode(j))
	delete(b.jobs, j.key)
	return rows, remaining == 0
}

// receiptKey is that of the receipt which the job's source gave its partner, or zero.
func (j *jobRow) receiptKey() int64 {
	if j.Proof.Receipt == nil {
		return 0
	}
	return j.Proof.Receipt.Payload
}

// collectFiles is collect for the column payloads.file.
func collectFiles(names *[]string) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var file sql.NullString
		err := rows.Scan(&file)
		if file.Valid {
			*names = append(*names, file.String)
		}
		return err
	}
}

// removedPayload returns what is left of a payload that is not in its table.
func (s *Store) removedPayload(ctx context.Context, key int64) (*Payload, error) {
	p := &Payload{key: key, removed: true}
	var sum []byte
	found, err := s.readers.row(ctx, `SELECT size, sha256 FROM checksums WHERE id = $1`, args{key}, &p.Bytes, &sum)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, p.damaged("is missing")
	}
	copy(p.Sum[:], sum)
	return p, nil
}

// Removed says that retention has left only the size and the checksum.
func (p *Payload) Removed() bool { return p.removed }
