package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// trafficKept is how long the minutes of traffic stay, whatever the retention of jobs.
const trafficKept = 35 * flow.Day

// Purge removes the succeeded and canceled jobs that have not changed since cutoff, and returns how many.
func (s *Store) Purge(ctx context.Context, cutoff time.Time) (removed int, err error) {
	if !s.removing.TryLock() {
		return 0, nil // a backup is being made
	}
	defer s.removing.Unlock()
	for after, old := int64(0), true; old; {
		var due []int64
		old = false
		err := s.readers.each(ctx, `SELECT id, received, updated, status FROM jobs WHERE id > $1 ORDER BY id LIMIT $2`, args{after, Chunk},
			func(rows *sql.Rows) error {
				var received, updated int64
				var status flow.Status
				err := rows.Scan(&after, &received, &updated, &status)
				old = old || received < cutoff.UnixNano()
				if updated < cutoff.UnixNano() && purgeable(status) {
					due = append(due, after)
				}
				return err
			})
		if err != nil {
			return removed, err
		}
		for len(due) > 0 {
			var unnamed []string
			err := s.write(ctx, func(b *batch) error {
				for budget := Chunk; budget > 0 && len(due) > 0; {
					j := b.job(due[0])
					if j != nil && (j.Purging || j.Updated.Before(cutoff) && purgeable(j.Counts.Status())) {
						if budget -= b.purge(j, &unnamed); j.Purging {
							continue
						}
						removed++
					}
					due = due[1:]
				}
				return nil
			})
			if err != nil {
				return removed, err
			}
			for _, file := range unnamed {
				s.files.remove(file)
			}
		}
	}
	return removed, s.write(ctx, func(b *batch) error {
		if b.flush(); removed > 0 {
			b.pruneBlocks()
		}
		b.exec(`DELETE FROM actions WHERE at < $1`, min(cutoff.UnixNano(), b.now.Add(-365*flow.Day).UnixNano()))
		b.exec(`DELETE FROM traffic WHERE connector IN (SELECT connector FROM tallies) AND minute < $1`, b.now.Add(-trafficKept).UnixNano())
		return nil
	})
}

func purgeable(s flow.Status) bool { return s == flow.StatusSucceeded || s == flow.StatusCanceled }

// purge removes a chunk of a job's rows from its end, and returns about how many. A job that has more
// is left Purging, which hides it from every operation. Its files are added to unnamed.
func (b *batch) purge(j *jobRow, unnamed *[]string) int {
	b.flush()
	rows := max(j.Steps, j.Payloads)
	left := max(rows-Chunk, 0)
	span := args{j.key + left + 1, j.key + MaxSteps}
	b.each(`DELETE FROM steps WHERE id BETWEEN $1 AND $2 RETURNING connector, state`, span, func(rows *sql.Rows) error {
		var connector flow.Address
		var state flow.StepState
		err := rows.Scan(&connector, &state)
		b.countersOf(connector).Steps.Add(state, -1)
		return err
	})
	var files []sql.NullString
	b.each(`DELETE FROM payloads WHERE id BETWEEN $1 AND $2 RETURNING file`, span, collect(&files))
	for _, file := range files {
		if file.Valid {
			*unnamed = append(*unnamed, file.String)
		}
	}
	b.exec(`DELETE FROM history WHERE step BETWEEN $1 AND $2`, span...)
	for key := j.key + left + 1; key <= j.key+rows; key++ {
		delete(b.steps, key)
	}
	j.Steps, j.Payloads, j.Purging = min(j.Steps, left), min(j.Payloads, left), left > 0
	if j.Purging {
		b.putJob(j)
		b.flush()
		return Chunk
	}
	if j.Key != "" {
		b.exec(`DELETE FROM arrivals WHERE source = $1 AND hash = $2 AND NOT lasting`, string(j.Source), hashOf(j.Key))
	}
	b.exec(`DELETE FROM jobs WHERE id = $1`, j.key)
	b.notePurged(j)
	b.countersOf(j.Source).Jobs--
	delete(b.jobs, j.key)
	return int(rows) + 1
}

// Sweep removes the payload files that nothing names. A crash leaves those behind.
func (s *Store) Sweep(ctx context.Context) error { return s.orphans(ctx, s.files.remove) }

// stagedFiles returns the files that staged outputs name, and for each whether it is published.
func (s *Store) stagedFiles(ctx context.Context) (map[string]bool, error) {
	files := map[string]bool{}
	return files, s.readers.each(ctx, `SELECT step IN (SELECT step FROM published), body FROM staged`, nil, func(rows *sql.Rows) error {
		var published bool
		var chunk []stagedOutput
		err := rows.Scan(&published, decoded{&chunk})
		for _, out := range chunk {
			if out.Blob.File != "" {
				files[out.Blob.File] = published
			}
		}
		return err
	})
}

// orphans spares the files that a running process may have staged: any made since this one opened the
// store, or where nodes share it, within the last day.
func (s *Store) orphans(ctx context.Context, found func(name string)) error {
	cutoff := s.opened.Add(-2 * time.Second) // files are stamped by a coarser clock
	if s.Shared() {
		cutoff = time.Now().Add(-flow.Day)
	}
	// Outputs move from staged to payloads, so reading them in that order misses none.
	staged, err := s.stagedFiles(ctx)
	if err != nil {
		return err
	}
	for file, err := range s.files.list(ctx) {
		if err != nil {
			return err
		}
		if _, isStaged := staged[file.name]; isStaged || !file.made.Before(cutoff) {
			continue
		}
		if named, err := s.readers.row(ctx, `SELECT id FROM payloads WHERE file = $1 LIMIT 1`, args{file.name}, new(int64)); err != nil {
			return err
		} else if !named {
			found(file.name)
		}
	}
	return nil
}
