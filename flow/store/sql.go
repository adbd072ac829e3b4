package store

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// statements prepares each constant query once, on a pool or on the writer's connection.
type statements struct {
	source interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map
}

func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.source.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if first, raced := s.prepared.LoadOrStore(query, stmt); raced {
		return first.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

// args are the values of $1, $2, ….
type args []any

// add appends a value and returns its placeholder.
func (a *args) add(value any) string {
	*a = append(*a, value)
	return "$" + strconv.Itoa(len(*a))
}

// each calls scan for every row. scan must not use the store.
func (s *statements) each(ctx context.Context, query string, values args, scan func(*sql.Rows) error) error {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(ctx, values...)
	if err != nil {
		return err
	}
	return scanAll(rows, scan)
}

func scanAll(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// row scans the only row, if there is one.
func (s *statements) row(ctx context.Context, query string, values args, into ...any) (found bool, err error) {
	err = s.each(ctx, query, values, func(rows *sql.Rows) error {
		found = true
		return rows.Scan(into...)
	})
	return found, err
}

// collect makes a scan function that appends the only column of each row to list.
func collect[T any](list *[]T) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		*list = append(*list, value)
		return err
	}
}

// A table is a way to write rows, which a batch gathers and sends when it flushes.
type table struct {
	name    string
	columns []string
	// updates says that the last column is the id of a row that is there. Otherwise rows are inserted.
	updates    bool
	onConflict string
}

func newTable(name string, columns []string, onConflict string) *table {
	return &table{name: name, columns: columns, onConflict: onConflict}
}

func updating(name string, columns ...string) *table {
	return &table{name: name, columns: append(columns, "id"), updates: true}
}

// pendingRows holds the values of one row of a table after another.
type pendingRows struct {
	*table
	values args
}

// joinColumns writes format, in which %[1]s is the column, for each of the columns.
func joinColumns(format string, columns ...string) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = fmt.Sprintf(format, column)
	}
	return strings.Join(parts, ", ")
}

func replacing(columns ...string) string { return joinColumns("%[1]s = excluded.%[1]s", columns...) }

func counterColumns(columns []string) string { return joinColumns("%s BIGINT NOT NULL", columns...) }

// searchable makes outside text fit for a TEXT column. The row's body keeps the exact bytes.
func searchable(text string) string {
	const longest = 1024
	text = text[:min(len(text), longest)]
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}

// optional is searchable, with NULL for the empty text so that partial indexes leave it out.
func optional(text string) any {
	if text == "" {
		return nil
	}
	return searchable(text)
}

// timeColumn holds any time that a user may type. Zero is no time, or one before 1970.
func timeColumn(t time.Time) int64 { return max(int64(t.Sub(time.Unix(0, 0))), 0) }

func timeOf(column int64) time.Time {
	if column == 0 {
		return time.Time{}
	}
	return time.Unix(0, column).UTC()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
