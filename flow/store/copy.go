package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var createTable = regexp.MustCompile(`^CREATE TABLE (\w+)`)

// Copied says how much Copy or Backup copied.
type Copied struct {
	Jobs     int `json:"jobs"`
	Steps    int `json:"steps"`
	Payloads int `json:"payload_files"`
}

// Copy moves all that an embedded store holds into a shared one that has never had a job. The rows
// arrive in one transaction, after the payload files, so a copy that fails can be run again. The
// embedded store is then marked, so that nobody works its steps a second time.
func Copy(ctx context.Context, from, to *Store) (copied Copied, err error) {
	if from.Shared() || !to.Shared() {
		return copied, errors.New("only an embedded store can be copied, and only into PostgreSQL")
	}
	if nodes, err := to.Nodes(ctx); err != nil {
		return copied, err
	} else if slices.ContainsFunc(nodes, func(n Node) bool { return n.Alive }) {
		return copied, errors.New("nodes are running on that database; stop them first")
	}
	if used, err := to.readers.row(ctx, `SELECT 1 FROM tallies LIMIT 1`, nil, new(int)); err != nil {
		return copied, err
	} else if used {
		return copied, errors.New("that database has had jobs; copy into a new database or schema")
	}
	err = from.write(ctx, func(b *batch) error {
		b.mergeAllNow()
		return nil
	})
	if err != nil {
		return copied, err
	}
	copied.Payloads, err = copyFiles(ctx, from, to, from)
	if err != nil {
		return copied, err
	}

	tx, err := to.cluster.pool.BeginTx(ctx, nil)
	if err != nil {
		return copied, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; `+takeWriteLock); err != nil {
		return copied, err
	}
	rows := map[string]int{}
	for _, statement := range append(slices.Concat(migrations()...), "CREATE TABLE meta") {
		// Each store counts its own commits.
		if name := createTable.FindStringSubmatch(statement); name != nil && name[1] != commitsTable.name {
			rows[name[1]], err = copyTable(ctx, from, tx, name[1], strings.Contains(statement, "{serial}"))
			if err != nil {
				return copied, fmt.Errorf("cannot copy the table %s: %w", name[1], err)
			}
		}
	}
	if _, err := tx.ExecContext(ctx, `UPDATE meta SET value = $1 WHERE name = 'id'`, to.id); err != nil {
		return copied, err
	}
	if err := tx.Commit(); err != nil {
		return copied, err
	}
	copied.Jobs, copied.Steps = rows["jobs"], rows["steps"]
	return copied, from.write(ctx, func(b *batch) error {
		b.setMeta("moved", b.now.Format("2006-01-02"))
		return nil
	})
}

// copyFiles copies the payload files that the rows of one store name.
func copyFiles(ctx context.Context, from, to, rows *Store) (copied int, err error) {
	staged, err := rows.stagedFiles(ctx)
	if err != nil {
		return 0, err
	}
	maps.DeleteFunc(staged, func(_ string, published bool) bool { return !published })
	names, after := slices.Collect(maps.Keys(staged)), ""
	for name, err := range paged(func() (page []string, err error) {
		err = rows.readers.each(ctx, `SELECT file FROM payloads WHERE file IS NOT NULL AND file > $1 ORDER BY file LIMIT $2`, args{after, Chunk}, collect(&page))
		if len(page) > 0 {
			after = page[len(page)-1]
		}
		page, names = append(page, names...), nil
		return page, err
	}) {
		if err != nil {
			return copied, err
		}
		body, err := from.files.Open(name)
		if err == nil {
			to.files.Remove(name) // from an earlier try
			err = errors.Join(to.files.Put(name, body), body.Close())
		}
		if err != nil {
			return copied, fmt.Errorf("cannot copy %s: %w", from.files.Locate(name), err)
		}
		copied++
	}
	return copied, nil
}

func copyTable(ctx context.Context, from *Store, tx *sql.Tx, name string, serial bool) (copied int, err error) {
	if _, err := tx.ExecContext(ctx, "DELETE FROM "+name); err != nil {
		return 0, err
	}
	var values args
	var tuples []string
	send := func() error {
		if len(tuples) == 0 {
			return nil
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO "+name+" VALUES "+strings.Join(tuples, ", "), values...)
		values, tuples = nil, nil
		return err
	}
	err = from.readers.each(ctx, "SELECT * FROM "+name, nil, func(rows *sql.Rows) error {
		columns, err := rows.ColumnTypes()
		if err != nil {
			return err
		}
		row, into, placeholders := make([]any, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i, column := range columns {
			if n, isNumber := row[i].(int64); isNumber && column.DatabaseTypeName() == "BOOLEAN" {
				row[i] = n != 0
			}
			placeholders[i] = values.add(row[i])
		}
		tuples, copied = append(tuples, "("+strings.Join(placeholders, ", ")+")"), copied+1
		if len(tuples) == 200 {
			return send()
		}
		return nil
	})
	err = errors.Join(err, send())
	if err == nil && serial {
		_, err = tx.ExecContext(ctx, fmt.Sprintf("SELECT setval(pg_get_serial_sequence('%[1]s', 'seq'), max(seq)) FROM %[1]s", name))
	}
	return copied, err
}
