package store

import (
	"context"
	"database/sql"

	"github.com/waybill-flow/waybill/flow/record"
)

var noticesTable = newTable("notices", []string{"body"}, "")

func (b *batch) notice(n record.Notice) {
	n.At = b.now
	if n.Type.ChangesFailure() {
		b.addContext(&n)
	}
	b.put(noticesTable, encode(n))
	b.news.Notices = true
}

// addContext adds what a step does not know of itself to its notice.
func (b *batch) addContext(n *record.Notice) {
	s := b.step(n.Step)
	if s == nil {
		return
	}
	if s.Item != nil {
		n.File = s.job.Original.Name
	}
	if delivery := b.lastDelivery(s); delivery != nil {
		n.DeliveredTo = delivery.address
	}
}

// conditionPrefix starts the names under which a connector's state holds its open conditions.
const conditionPrefix = "waybill.condition."

// Notify stores notices that belong to no step, and keeps track of the open conditions.
func (s *Store) Notify(ctx context.Context, notices ...record.Notice) error {
	return writeChunks(ctx, s, notices, nil, func(b *batch, n record.Notice) {
		n.At = b.now
		switch n.Type {
		case record.NoticeRaised:
			b.putState(n.Connector, conditionName(n), encode(n))
		case record.NoticeCleared:
			n = b.clearCondition(n)
		}
		b.notice(n)
	})
}

func conditionName(n record.Notice) string {
	if n.Local {
		return conditionPrefix + n.Kind + "@" + n.Node
	}
	return conditionPrefix + n.Kind
}

// clearCondition returns the notice that it is given, or that of another node which still has the condition.
func (b *batch) clearCondition(cleared record.Notice) record.Notice {
	var open []record.Notice
	b.each(`SELECT value FROM state WHERE connector = $1 AND name LIKE $2`, args{string(cleared.Connector), conditionPrefix + "%"}, scanConditions(&open))
	tell := cleared
	for _, n := range open {
		switch {
		case n.Kind != cleared.Kind:
		case n.Local && n.Node != cleared.Node:
			tell = n
		default:
			b.putState(cleared.Connector, conditionName(n), nil)
		}
	}
	return tell
}

func scanConditions(list *[]record.Notice) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var n record.Notice
		err := rows.Scan(decoded{&n})
		*list = append(*list, n)
		return err
	}
}

// Conditions returns the notices that raised the open conditions.
func (s *Store) Conditions(ctx context.Context) ([]record.Notice, error) {
	var open []record.Notice
	err := s.readers.each(ctx, `SELECT value FROM state WHERE name LIKE $1`, args{conditionPrefix + "%"}, scanConditions(&open))
	return open, err
}

// Notices returns the oldest pending notices. The operation that acts on them removes them.
func (s *Store) Notices(ctx context.Context, limit int) ([]record.Notice, error) {
	var notices []record.Notice
	err := s.readers.each(ctx, `SELECT seq, body FROM notices ORDER BY seq LIMIT $1`, args{limit}, func(rows *sql.Rows) error {
		var n record.Notice
		err := rows.Scan(&n.Seq, decoded{&n})
		notices = append(notices, n)
		return err
	})
	return notices, err
}
