package store

import (
	"context"
	"database/sql"

	"github.com/waybill-flow/waybill/flow"
)

var noticesTable = newTable("notices", []string{"body"}, "")

func (b *batch) notice(n flow.Notice) {
	n.At = b.now
	b.put(noticesTable, encode(n))
	b.news.Notices = true
}

// Notify stores notices that belong to no step.
func (s *Store) Notify(ctx context.Context, notices ...flow.Notice) error {
	return writeChunks(ctx, s, notices, (*batch).notice)
}

// Notices returns the oldest pending notices. The operation that acts on them removes them.
func (s *Store) Notices(ctx context.Context, limit int) ([]flow.Notice, error) {
	var notices []flow.Notice
	err := s.readers.each(ctx, `SELECT seq, body FROM notices ORDER BY seq LIMIT $1`, args{limit}, func(rows *sql.Rows) error {
		var n flow.Notice
		err := rows.Scan(&n.Seq, decoded{&n})
		notices = append(notices, n)
		return err
	})
	return notices, err
}
