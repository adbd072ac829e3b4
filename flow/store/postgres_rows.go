package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// keptArrayBytes is the most room for encoded arrays that stays allocated between statements.
const keptArrayBytes = 1 << 20

// bulkWriter writes any number of a table's rows in one statement, with an array for each column.
// Only the writer uses it.
type bulkWriter struct {
	queries map[*table]string
	// arrays is reused, where pgx would grow a new buffer for every statement.
	arrays []byte
}

// addRows appends the statement for a table's rows to the pipeline.
func (db *postgres) addRows(ctx context.Context, query string, rows pendingRows) {
	p := &db.pipeline
	prepared, ok := p.prepare(ctx, query)
	if !ok {
		return
	}
	var params [][]byte
	params, p.err = db.encode(p.conn.TypeMap(), prepared.ParamOIDs, rows)
	p.addEncoded(encoded{prepared, params, inBinary}, nil)
}

func (w *bulkWriter) query(b *batch, t *table) string {
	if query := w.queries[t]; query != "" {
		return query
	}
	var arrays []string
	b.each(`SELECT format('$%s::%s[]', place, format_type(atttypid, NULL)) FROM unnest($2::text[]) WITH ORDINALITY AS named (name, place)
		JOIN pg_attribute ON attrelid = $1::text::regclass AND attname = name ORDER BY place`, args{t.name, t.columns}, collect(&arrays))
	query := fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM unnest(%s) %s",
		t.name, strings.Join(t.columns, ", "), strings.Join(arrays, ", "), t.onConflict)
	if t.updates {
		query = fmt.Sprintf("UPDATE %s SET %s FROM unnest(%s) AS changed (%s) WHERE %[1]s.id = changed.id", t.name,
			joinColumns("%[1]s = changed.%[1]s", t.columns[:len(t.columns)-1]...), strings.Join(arrays, ", "), strings.Join(t.columns, ", "))
	}
	if b.err == nil {
		w.queries[t] = query
	}
	return query
}

// encode returns parameters that are good until its next call.
func (w *bulkWriter) encode(types *pgtype.Map, oids []uint32, rows pendingRows) (params [][]byte, err error) {
	arrays := w.arrays[:0]
	for i, oid := range oids {
		start := len(arrays)
		arrays, err = types.Encode(oid, pgtype.BinaryFormatCode, column{rows, i}, arrays)
		if err != nil {
			return nil, err
		}
		params = append(params, arrays[start:])
	}
	if cap(arrays) <= keptArrayBytes {
		w.arrays = arrays
	}
	return params, nil
}

// A column shows one column of rows as a pgtype.ArrayGetter.
type column struct {
	rows  pendingRows
	place int
}

func (c column) Dimensions() []pgtype.ArrayDimension {
	return []pgtype.ArrayDimension{{Length: int32(len(c.rows.values) / len(c.rows.columns)), LowerBound: 1}}
}

func (c column) Index(row int) any { return c.rows.values[row*len(c.rows.columns)+c.place] }

func (column) IndexType() any { return nil }
