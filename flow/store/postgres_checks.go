package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// An optimistic transaction knows the store from two sources: the queries that it made before it had the turn, and
// the cache. Both are checked under the turn, before anything is written that rests on them. If they hold, it is as if
// the transaction had taken the turn first. If not, PostgreSQL undoes it, and it runs again as a careful one.

// errConflict means that a transaction must run again, with the turn from its start.
var errConflict = &pgconn.PgError{Code: "40001", Message: "another node came first"}

var conflictFunction = fmt.Sprintf(`CREATE OR REPLACE FUNCTION conflict() RETURNS boolean LANGUAGE plpgsql AS $$
	BEGIN RAISE 'another Waybill node came first; this one runs its transaction again' USING ERRCODE = '%s'; END $$`, errConflict.Code)

func isConflict(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == errConflict.Code
}

// unchecked is what a transaction has relied on since its last checks.
type unchecked struct {
	// reads has a check for each query.
	reads       []encoded
	jobs, steps cachedRows
}

// A version is the transaction that last wrote a row. PostgreSQL keeps that as the row's xmin.
type version struct{ xid int64 }

type cachedRows struct{ keys, xids []int64 }

// relyOn notes that a transaction uses a row from the cache. A row that it has read or made has no version.
func (c *cachedRows) relyOn(key int64, v *version) {
	if v != nil {
		c.keys, c.xids = append(c.keys, key), append(c.xids, v.xid)
	}
}

// encodeCheck makes a statement that raises a conflict unless a condition holds. The condition is not even
// evaluated if the turn's count is the trusted one.
func (db *postgres) encodeCheck(ctx context.Context, trusted int64, condition string, values args) encoded {
	query := fmt.Sprintf(`SELECT CASE WHEN n = $%d THEN TRUE WHEN %s THEN TRUE ELSE conflict() END FROM turn`, len(values)+1, condition)
	return db.pipeline.encode(ctx, query, append(slices.Clip(values), trusted))
}

func (db *postgres) check(ctx context.Context, trusted int64, condition string, values ...any) {
	db.pipeline.addEncoded(db.encodeCheck(ctx, trusted, condition, values), nil)
}

// noteRead prepares the check that a query would still find the same.
func (db *postgres) noteRead(ctx context.Context, query string, values args, found *result) {
	same := fmt.Sprintf(`(SELECT sha256(coalesce(string_agg(record_send(found), ''), '')) FROM (%s) AS found) = $%d`, query, len(values)+1)
	db.turn.reads = append(db.turn.reads, db.encodeCheck(ctx, db.lastCount+1, same, append(slices.Clip(values), found.digest())))
}

// checkMembership leaves it to a careful transaction to find out that the lease has run out, or that the store went back.
func (db *postgres) checkMembership(ctx context.Context) {
	if m := db.member.Load(); m != nil {
		db.check(ctx, db.lastCount+1, `n > $3 AND `+holdsLease, m.seq, db.session, db.lastCount)
	} else {
		db.check(ctx, db.lastCount+1, `n > $1`, db.lastCount)
	}
}

func (db *postgres) checkReads(ctx context.Context) {
	u := db.turn.unchecked
	db.turn.unchecked = unchecked{}
	for _, read := range u.reads {
		db.pipeline.addEncoded(read, nil)
	}
	db.checkVersions(ctx, "jobs", u.jobs)
	db.checkVersions(ctx, "steps", u.steps)
}

func (db *postgres) checkVersions(ctx context.Context, table string, rows cachedRows) {
	if len(rows.keys) == 0 {
		return
	}
	trusted := db.lastCount + 1
	if db.cacheInDoubt {
		trusted = 0
	}
	db.check(ctx, trusted, `(SELECT count(*) FROM unnest($1::bigint[], $2::bigint[]) AS cached (id, xid) JOIN `+table+` AS stored USING (id)
		WHERE stored.xmin::text::bigint = xid) = cardinality($1)`, rows.keys, rows.xids)
}

// digest hashes the rows in the form that PostgreSQL's record_send gives them.
func (r *result) digest() []byte {
	const null = 1<<32 - 1
	sum := sha256.New()
	var record []byte
	for _, row := range r.Rows {
		record = binary.BigEndian.AppendUint32(record[:0], uint32(len(row)))
		for i, value := range row {
			length := uint32(len(value))
			if value == nil {
				length = null
			}
			record = binary.BigEndian.AppendUint32(record, r.FieldDescriptions[i].DataTypeOID)
			record = append(binary.BigEndian.AppendUint32(record, length), value...)
		}
		sum.Write(record)
	}
	return sum.Sum(nil)
}
