package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// trafficKept is how long the minutes of traffic stay, whatever the retention of jobs.
const trafficKept = 35 * flow.Day

// Purge removes the succeeded and canceled jobs that have not changed since cutoff, and returns how many.
func (s *Store) Purge(ctx context.Context, cutoff time.Time) (removed int, err error) {
	if !s.removing.TryLock() {
		return 0, nil // a backup is being made
	}
	defer s.removing.Unlock()
	if may, err := s.mayDelete(ctx); !may {
		return 0, err
	}
	for after, moreOld := int64(0), true; moreOld; {
		var due []int64
		moreOld = false
		err := s.readers.each(ctx, `SELECT id, received, updated, status FROM jobs WHERE id > $1 ORDER BY id LIMIT $2`, args{after, Chunk},
			func(rows *sql.Rows) error {
				var received, updated int64
				var status record.Status
				err := rows.Scan(&after, &received, &updated, &status)
				moreOld = moreOld || received < cutoff.UnixNano()
				if updated < cutoff.UnixNano() && purgeable(status) {
					due = append(due, after)
				}
				return err
			})
		if err != nil {
			return removed, err
		}
		gone, err := s.removeInChunks(ctx, due, func(b *batch, j *jobRow) bool {
			return j.Purging || j.ToStrip == 0 && b.hasExpired(j, cutoff)
		}, (*batch).purge)
		removed += gone
		if err != nil {
			return removed, err
		}
	}
	if err := s.pruneOutlived(ctx); err != nil {
		return removed, err
	}
	return removed, s.write(ctx, func(b *batch) error {
		b.flush()
		if removed > 0 {
			b.pruneBlocks()
			b.pruneTotals(cutoff)
		}
		b.exec(`DELETE FROM actions WHERE at < $1`, min(cutoff.UnixNano(), b.now.Add(-365*flow.Day).UnixNano()))
		b.exec(`DELETE FROM traffic WHERE connector IN (SELECT connector FROM tallies) AND minute < $1`, b.now.Add(-trafficKept).UnixNano())
		return nil
	})
}

func (b *batch) hasExpired(j *jobRow, cutoff time.Time) bool {
	return j.Updated.Before(cutoff) && (j.Stripped || b.allVersionsFinished(j) && !b.isSettling(j))
}

// A removal takes away a chunk of a job's rows, from its end, and returns about how many. It adds the files that
// they named to unnamed.
type removal func(b *batch, j *jobRow, unnamed *[]string) (rows int, done bool)

// removeInChunks applies a removal to those of the jobs that are still due when the writer comes to them.
func (s *Store) removeInChunks(ctx context.Context, jobs []int64, due func(*batch, *jobRow) bool, remove removal) (removed int, err error) {
	for len(jobs) > 0 {
		var unnamed []string
		var passed, gone int
		err := s.write(ctx, func(b *batch) error {
			unnamed, passed, gone = nil, 0, 0
			hasTime := b.share()
			for budget := Chunk; budget > 0 && passed < len(jobs) && hasTime(); passed++ {
				j := b.record(jobs[passed])
				if j == nil || !due(b, j) {
					continue
				}
				rows, done := remove(b, j, &unnamed)
				if !done {
					break
				}
				budget, gone = budget-rows, gone+1
			}
			return nil
		})
		if err != nil {
			return removed, err
		}
		jobs = jobs[passed:]
		removed += gone
		for _, file := range unnamed {
			s.files.Remove(file)
		}
	}
	return removed, nil
}

// pruneOutlived removes the destinations that matter only while a job as old as theirs is left.
func (s *Store) pruneOutlived(ctx context.Context) error {
	// Only the oldest block with a job that is not stripped is read.
	var oldest int64
	_, err := s.readers.row(ctx, `SELECT coalesce((SELECT id FROM jobs WHERE NOT stripped AND id >= coalesce(
		(SELECT min(block) FROM visits WHERE block NOT IN (SELECT block FROM stripped_blocks)), 0) * $1 ORDER BY id LIMIT 1),
		(SELECT max(id) + $2 FROM jobs), (SELECT (CAST(value AS BIGINT) + 1) * $2 FROM meta WHERE name = 'last_job'), 0)`,
		args{int64(blockKeys), int64(MaxSteps + 1)}, &oldest)
	for removed := int64(Chunk); removed == Chunk && err == nil; {
		err = s.write(ctx, func(b *batch) error {
			b.flush()
			removed = b.changes(`DELETE FROM destinations WHERE (connector, hash) IN (SELECT connector, hash FROM destinations
				WHERE holder < $1 LIMIT $2)`, oldest, Chunk)
			return nil
		})
	}
	return err
}

func purgeable(s record.Status) bool {
	return s == record.StatusSucceeded || s == record.StatusCanceled
}

// purge is a removal. A job that has more rows is left Purging, which hides it from every operation.
func (b *batch) purge(j *jobRow, unnamed *[]string) (rows int, done bool) {
	b.flush()
	if !b.purgeGroup(j) {
		j.Purging = true
		b.putJob(j)
		b.flush()
		return Chunk, false
	}
	all := max(j.Steps, j.Payloads)
	remaining := max(all-Chunk, 0)
	first, last := j.key+remaining+1, j.key+all
	if j.Stripped {
		b.exec(`DELETE FROM checksums WHERE id BETWEEN $1 AND $2`, first, last)
	} else {
		b.forgetSteps(j, first, last)
	}
	b.each(`DELETE FROM steps WHERE id BETWEEN $1 AND $2 RETURNING `+stepColumns, args{first, last}, eachStep(func(s *stepRow) {
		b.countersOf(s.address).Steps.Add(s.State, -1)
		b.totalStep(s, s.counted, -1)
	}))
	b.each(`DELETE FROM payloads WHERE id BETWEEN $1 AND $2 RETURNING file`, args{first, last}, collectFiles(unnamed))
	b.exec(`DELETE FROM history WHERE step BETWEEN $1 AND $2`, first, last)
	b.exec(`DELETE FROM refs WHERE step BETWEEN $1 AND $2`, first, last)
	j.Steps, j.Payloads, j.Purging = min(j.Steps, remaining), min(j.Payloads, remaining), remaining > 0
	if j.Purging {
		b.putJob(j)
		b.flush()
		return Chunk, false
	}
	if !j.Stripped {
		b.dropArrival(j) // after a strip, the key may be a newer job's
	}
	var arrived bool
	b.row(`DELETE FROM jobs WHERE id = $1 RETURNING arrived`, args{j.key}, &arrived)
	if arrived {
		b.totalArrival(j, -1)
	}
	b.notePurged(j)
	b.countersOf(j.Source).Jobs--
	delete(b.jobs, j.key)
	return int(all) + 1, true
}

// forgetSteps ends all that rests on those of a job's steps, which the writer will not find again.
func (b *batch) forgetSteps(j *jobRow, first, last int64) {
	if j.Counts.Canceled+j.Counts.Superseded > 0 {
		b.doubtUndelivered(first, last)
		b.forgetUndelivered(first, last)
	}
	if j.Drew {
		b.exec(`DELETE FROM draws WHERE step BETWEEN $1 AND $2`, first, last)
	}
	b.exec(`DELETE FROM waits WHERE step BETWEEN $1 AND $2`, first, last)
	for key := first; key <= last; key++ {
		delete(b.steps, key)
	}
}

func (b *batch) dropArrival(j *jobRow) {
	if j.Key != "" {
		b.dropArrivals(j.Source, "NOT lasting", j.Key)
	}
}
