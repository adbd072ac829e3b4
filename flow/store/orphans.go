package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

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
