package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-flow/waybill/flow/rules"
)

// checkAtOpen is the part of the first transaction that asks whether the store is as we left it. folderSign is
// what the data folder showed before the database was opened (see format1Sign).
func (b *batch) checkAtOpen(folderSign rules.Sign) error {
	s := b.store
	hadMark := s.marks.adopt(s.id)
	b.mark = s.marks.own

	var sign rules.Sign
	counted := b.row(`SELECT n FROM commits LIMIT 1`, nil, new(int64))
	switch {
	case b.changes(`DELETE FROM meta WHERE name = 'backup'`) > 0:
		sign = rules.SignBackup
	case s.Shared():
		// A dump that is as new as this node's mark has merely moved the store.
		if s.cluster.rehome(b) && !hadMark {
			sign = rules.SignDump
		}
	case !hadMark && counted:
		sign = rules.SignNoMark
	case !hadMark:
		sign = folderSign
	}
	b.checkMarks(sign)
	// An embedded store's mark comes before its first count, or a crash in between would pass for a mark that was
	// lost. But a new mark must not hide a sign that the store has yet to record.
	if !s.Shared() && sign == "" && b.err == nil {
		return s.marks.create()
	}
	return nil
}

// finishOpening follows the first transaction.
func (b *batch) finishOpening(ctx context.Context) error {
	s := b.store
	if err := s.marks.create(); err != nil {
		return err
	}
	for _, replacedByMark := range []string{closedFile, creatingFile} {
		if err := os.Remove(filepath.Join(s.opts.Dir, replacedByMark)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	isNew, err := s.readers.row(ctx, `SELECT name FROM meta WHERE name = 'unplaced'`, nil, new(string))
	if err != nil {
		return err
	}
	if isNew && !s.Shared() {
		// Otherwise the tables are only in the journal, and a store that lost it would not be known for this one.
		if _, err := b.conn.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`); err != nil {
			return err
		}
	}
	if err := s.checkPayloadPlace(ctx, isNew); err != nil {
		return err
	}
	if isNew {
		b.begin()
		b.exec(`DELETE FROM meta WHERE name = 'unplaced'`)
		if err := b.commit(); err != nil {
			return err
		}
	}
	s.marks.start()
	return nil
}
