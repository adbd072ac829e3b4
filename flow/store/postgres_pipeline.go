package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
)

// A pipeline is the writer's connection to PostgreSQL. Statements wait in it until an answer is needed,
// and then go in one round trip. Its first error waits for that too.
type pipeline struct {
	conn    *pgx.Conn
	waiting pgconn.Batch
	// readers has an entry for each waiting statement, which is nil if nobody needs its result.
	readers []func(*result) error
	err     error
}

var inBinary = []int16{pgtype.BinaryFormatCode}

func (p *pipeline) prepare(ctx context.Context, query string) (prepared *pgconn.StatementDescription, ok bool) {
	if p.err == nil {
		prepared, p.err = p.conn.Prepare(ctx, query, query)
	}
	return prepared, p.err == nil
}

// add appends a statement whose result nobody needs.
func (p *pipeline) add(ctx context.Context, query string, values ...any) {
	p.ask(ctx, query, values, nil)
}

// ask appends a statement whose result goes to read.
func (p *pipeline) ask(ctx context.Context, query string, values args, read func(*result) error) {
	p.addEncoded(p.encode(ctx, query, values), read)
}

// An encoded statement has its own copy of its values, so it can be sent later.
type encoded struct {
	prepared *pgconn.StatementDescription
	params   [][]byte
	formats  []int16
}

func (p *pipeline) encode(ctx context.Context, query string, values args) encoded {
	prepared, ok := p.prepare(ctx, query)
	if !ok {
		return encoded{}
	}
	var built pgx.ExtendedQueryBuilder
	p.err = built.Build(p.conn.TypeMap(), prepared, values)
	return encoded{prepared, built.ParamValues, built.ParamFormats}
}

func (p *pipeline) addEncoded(s encoded, read func(*result) error) {
	if p.err == nil {
		p.waiting.ExecStatement(s.prepared, s.params, s.formats, inBinary)
		p.readers = append(p.readers, read)
	}
}

// send makes the round trip.
func (p *pipeline) send(ctx context.Context) error {
	defer p.clear()
	if p.err != nil {
		return p.err
	}
	answers, err := p.conn.PgConn().ExecBatch(ctx, &p.waiting).ReadAll()
	for i := 0; err == nil && i < len(answers); i++ {
		if read := p.readers[i]; read != nil {
			err = read(&result{Result: answers[i], types: p.conn.TypeMap()})
		}
	}
	return err
}

func (p *pipeline) clear() { p.waiting, p.readers, p.err = pgconn.Batch{}, nil, nil }

// A result is a statement's whole answer. It implements driver.Rows and driver.Result.
type result struct {
	*pgconn.Result
	types *pgtype.Map
	next  int
}

// into makes a reader for a statement that returns one row.
func into(columns ...any) func(*result) error {
	return func(r *result) error {
		if len(r.Rows) != 1 {
			return pgx.ErrNoRows
		}
		return pgx.ScanRow(r.types, r.FieldDescriptions, r.Rows[0], columns...)
	}
}

func (r *result) Columns() []string {
	names := make([]string, len(r.FieldDescriptions))
	for i, field := range r.FieldDescriptions {
		names[i] = field.Name
	}
	return names
}

func (r *result) Next(values []driver.Value) (err error) {
	if r.next == len(r.Rows) {
		return io.EOF
	}
	for i, raw := range r.Rows[r.next] {
		field := r.FieldDescriptions[i]
		values[i] = raw
		if t, known := r.types.TypeForOID(field.DataTypeOID); known {
			values[i], err = t.Codec.DecodeDatabaseSQLValue(r.types, field.DataTypeOID, field.Format, raw)
		}
		if err != nil {
			return err
		}
	}
	r.next++
	return nil
}

func (*result) Close() error                   { return nil }
func (r *result) RowsAffected() (int64, error) { return r.CommandTag.RowsAffected(), nil }
func (*result) LastInsertId() (int64, error)   { return 0, errors.ErrUnsupported }

// The rest of this file puts postgres.run beneath database/sql, so that no statement of the writer can pass it by.

type writerConnector struct {
	driver.Connector
	db *postgres
}

func (c writerConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return writerConn{conn.(*stdlib.Conn), c.db}, nil
}

type writerConn struct {
	*stdlib.Conn
	db *postgres
}

func (c writerConn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	return writerStmt{c.db, query}, nil
}

type writerStmt struct {
	db    *postgres
	query string
}

func (s writerStmt) ExecContext(ctx context.Context, values []driver.NamedValue) (driver.Result, error) {
	s.db.takeTurn(ctx)
	return s.db.run(ctx, s.query, argsOf(values))
}

func (s writerStmt) QueryContext(ctx context.Context, values []driver.NamedValue) (driver.Rows, error) {
	return s.db.run(ctx, s.query, argsOf(values))
}

func (writerStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (writerStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
func (writerStmt) NumInput() int                              { return -1 }
func (writerStmt) Close() error                               { return nil }

func argsOf(named []driver.NamedValue) args {
	values := make(args, len(named))
	for i, value := range named {
		values[i] = value.Value
	}
	return values
}
