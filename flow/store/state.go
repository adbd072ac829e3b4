package store

import (
	"context"
	"database/sql"
	"math"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Get returns a value of a connector's state, or nil.
func (s *Store) Get(ctx context.Context, connector flow.Address, name string) (value []byte, err error) {
	_, err = s.readers.row(ctx, `SELECT value FROM state WHERE connector = $1 AND name = $2`, args{string(connector), name}, &value)
	return value, err
}

// GetAll returns the value of that name for every connector that has one.
func (s *Store) GetAll(ctx context.Context, name string) (map[flow.Address][]byte, error) {
	values := map[flow.Address][]byte{}
	return values, s.readers.each(ctx, `SELECT connector, value FROM state WHERE name = $1`, args{name}, func(rows *sql.Rows) error {
		var connector flow.Address
		var value []byte
		err := rows.Scan(&connector, &value)
		values[connector] = value
		return err
	})
}

// GetByPrefix returns a connector's values whose names begin with prefix, by the rest of their names.
func (s *Store) GetByPrefix(ctx context.Context, connector flow.Address, prefix string) (map[string][]byte, error) {
	values := map[string][]byte{}
	const query = `SELECT name, value FROM state WHERE connector = $1 AND substr(name, 1, length($2)) = $2`
	return values, s.readers.each(ctx, query, args{string(connector), prefix}, func(rows *sql.Rows) error {
		var name string
		var value []byte
		err := rows.Scan(&name, &value)
		values[strings.TrimPrefix(name, prefix)] = value
		return err
	})
}

// Refresh has every running engine look at the store afresh, as after a change of shared state.
func (s *Store) Refresh(ctx context.Context) error {
	return s.write(ctx, func(b *batch) error {
		b.news.Stale = true
		return nil
	})
}

// Put sets a value of a connector's state. An empty one removes it.
func (s *Store) Put(ctx context.Context, connector flow.Address, name string, value []byte) error {
	return s.write(ctx, func(b *batch) error {
		b.putState(connector, name, value)
		return nil
	})
}

func (b *batch) putState(connector flow.Address, name string, value []byte) {
	if len(value) == 0 {
		b.exec(`DELETE FROM state WHERE connector = $1 AND name = $2`, string(connector), name)
		return
	}
	b.exec(`INSERT INTO state (connector, name, value) VALUES ($1, $2, $3)
		ON CONFLICT (connector, name) DO UPDATE SET value = excluded.value`, string(connector), name, value)
}

// SetFlag sets or removes a value of state that only is there or not, and says whether that changed anything.
func (s *Store) SetFlag(ctx context.Context, connector flow.Address, name string, on bool) (changed bool, err error) {
	var value []byte
	if on {
		value = []byte{1}
	}
	err = s.write(ctx, func(b *batch) error {
		changed = on != b.row(`SELECT 1 FROM state WHERE connector = $1 AND name = $2`, args{string(connector), name}, new(int))
		b.putState(connector, name, value)
		return nil
	})
	return changed, err
}

// Encode writes a value of state in the store's own format.
func Encode(value any) []byte { return encode(value) }

// Decode reads what Encode wrote. It leaves value alone for no data.
func Decode(data []byte, value any) error {
	if len(data) == 0 {
		return nil
	}
	return decoded{value}.Scan(data)
}

// An Action is something that an operator did.
type Action struct {
	Seq int64     `json:"seq" cbor:"-"`
	At  time.Time `json:"at" cbor:"1,keyasint"`
	By  string    `json:"by" cbor:"2,keyasint"`
	// Verb is the command, such as "retry", and Object what it was given.
	Verb   string `json:"action" cbor:"3,keyasint"`
	Object string `json:"object" cbor:"4,keyasint,omitempty"`
	Detail string `json:"detail,omitempty" cbor:"5,keyasint,omitempty"`
	// Order is the ID of the order, for an action on steps.
	Order string `json:"order,omitempty" cbor:"6,keyasint,omitempty"`
}

// Record adds an action, at the present time, to the list of who did what.
func (s *Store) Record(ctx context.Context, a Action) error {
	return s.write(ctx, func(b *batch) error {
		a.At = b.now
		b.exec(`INSERT INTO actions (at, body) VALUES ($1, $2)`, a.At.UnixNano(), encode(a))
		return nil
	})
}

// Actions returns the newest actions before the given Seq, or of all for zero.
func (s *Store) Actions(ctx context.Context, before int64, limit int) ([]Action, error) {
	if before == 0 {
		before = math.MaxInt64
	}
	actions := []Action{}
	err := s.readers.each(ctx, `SELECT seq, body FROM actions WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, args{before, limit},
		func(rows *sql.Rows) error {
			var a Action
			err := rows.Scan(&a.Seq, decoded{&a})
			actions = append(actions, a)
			return err
		})
	return actions, err
}
