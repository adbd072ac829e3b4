package store

import (
	"fmt"
	"slices"
	"strings"
)

// rowsPerInsert bounds the statements that are kept prepared for a table: one for each number of rows.
const rowsPerInsert = 16

// rowStatements remembers the SQL that writes a number of a table's rows. Only the writer uses it.
type rowStatements map[rowsOf]string

type rowsOf struct {
	*table
	count int
}

// put inserts many rows with one statement, which opens the table and its indexes only once. An update
// gains nothing by that.
func (known rowStatements) put(b *batch, pending []pendingRows) {
	for _, rows := range pending {
		width, most := len(rows.columns), rowsPerInsert
		if rows.updates {
			most = 1
		}
		for values := range slices.Chunk(rows.values, most*width) {
			shape := rowsOf{rows.table, len(values) / width}
			if known[shape] == "" {
				known[shape] = shape.statement()
			}
			b.exec(known[shape], values...)
		}
	}
}

// statement has bare placeholders, which bind faster than numbered ones. OR FAIL spares SQLite the journal
// with which it would undo one statement: an error undoes the whole transaction anyway.
func (r rowsOf) statement() string {
	if r.updates {
		return fmt.Sprintf("UPDATE OR FAIL %s SET %s WHERE id = ?", r.name, joinColumns("%s = ?", r.columns[:len(r.columns)-1]...))
	}
	row := "(?" + strings.Repeat(", ?", len(r.columns)-1) + ")"
	return fmt.Sprintf("INSERT OR FAIL INTO %s (%s) VALUES %s%s %s",
		r.name, strings.Join(r.columns, ", "), row, strings.Repeat(", "+row, r.count-1), r.onConflict)
}

// queue has no round trip to save.
func (sqlite) queue(*batch, string, args) bool { return false }
