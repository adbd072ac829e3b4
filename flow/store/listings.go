package store

import (
	"context"
	"database/sql"

	"github.com/waybill-flow/waybill/flow"
)

// FailedListings counts the stored jobs at those sources that stand for a pass and not for a file.
func (s *Store) FailedListings(ctx context.Context, sources []flow.ConnectorID) (map[flow.ConnectorID]int, error) {
	counts := map[flow.ConnectorID]int{}
	if len(sources) == 0 {
		return counts, nil
	}
	var c conditions
	query := `SELECT source, count(*) FROM jobs WHERE NOT arrived AND ` + in(&c, "source", sources) + ` GROUP BY source`
	return counts, s.readers.each(ctx, query, c.values, func(rows *sql.Rows) error {
		var source flow.ConnectorID
		var n int
		err := rows.Scan(&source, &n)
		counts[source] = n
		return err
	})
}
