package store

import (
	"context"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Every row names its connector by its flow.ConnectorID, and so do the store's operations. Only what
// people read and type has addresses: jobs, steps, filters and traffic.

// catalogState is the name of the catalog in the state of the whole engine.
const catalogState = "waybill.roster"

// Catalog returns the connectors that the store has known. A store of format 1 has no list of them, so
// those that left a trace count too, under their IDs.
func (s *Store) Catalog(ctx context.Context) (catalog rules.Catalog, err error) {
	stored, err := s.Get(ctx, "", catalogState)
	if err != nil {
		return catalog, err
	}
	if err := Decode(stored, &catalog); err != nil || catalog.Version > 0 {
		return catalog, err
	}
	var traces []flow.ConnectorID
	err = s.readers.each(ctx, `SELECT connector FROM tallies UNION SELECT connector FROM state ORDER BY connector`, nil, collect(&traces))
	for _, id := range traces {
		if strings.Contains(string(id), "/") {
			entry := rules.Entry{ID: id}
			entry.Address = id
			catalog.Connectors = append(catalog.Connectors, entry)
		}
	}
	return catalog, err
}

// PutCatalog replaces the stored catalog, unless its version is no longer the given one.
func (s *Store) PutCatalog(ctx context.Context, version int, catalog rules.Catalog) (done bool, err error) {
	body := encode(catalog)
	err = s.write(ctx, func(b *batch) error {
		var stored rules.Catalog
		b.row(`SELECT value FROM state WHERE connector = '' AND name = $1`, args{catalogState}, decoded{&stored})
		done = stored.Version == version
		if done {
			b.putState("", catalogState, body)
		}
		return nil
	})
	return done, err
}

// SetNames says what this process calls the connectors. Another node may call them otherwise.
func (s *Store) SetNames(names rules.Names) { s.names.Store(&names) }

// Names returns what SetNames was given.
func (s *Store) Names() rules.Names {
	if names := s.names.Load(); names != nil {
		return *names
	}
	return rules.Names{}
}

// label gives a step the present address of its connector.
func (s *Store) label(step *stepRow) {
	address := s.Names().Address(step.address)
	step.Flow, step.Connector = address.Flow(), address.Name()
}

// selects says whether the filter's flow and connector mean the connector with that ID.
func (q *search) selects(id flow.ConnectorID) bool {
	if q.ConnectorID != "" {
		return id == q.ConnectorID
	}
	return q.Names(q.store.Names().Address(id)) || slices.Contains(q.renamed, id)
}

// Memory sums up what the store remembers for a connector, beside its steps.
type Memory struct {
	// Arrivals counts its keys of arrivals, and Items the items whose last version it knows.
	Arrivals, Items int
	// Next is where its own counter stands, or zero if it has none.
	Next int64
	// State lists the names in its state.
	State []string
}

// Memory returns what is remembered for a connector.
func (s *Store) Memory(ctx context.Context, id flow.ConnectorID) (m Memory, err error) {
	first, end := arrivalRange(id)
	_, err = s.readers.row(ctx, `SELECT (SELECT count(*) FROM arrivals WHERE hash > $1 AND hash < $2) +
		(SELECT count(*) FROM new_arrivals WHERE hash > $1 AND hash < $2 AND NOT EXISTS (SELECT 1 FROM arrivals WHERE arrivals.hash = new_arrivals.hash)),
		(SELECT count(*) FROM items WHERE connector = $3)`, args{first, end, string(id)}, &m.Arrivals, &m.Items)
	if err == nil {
		_, err = s.readers.row(ctx, `SELECT next FROM counters WHERE name = $1`, args{string(id)}, &m.Next)
	}
	if err == nil {
		err = s.readers.each(ctx, `SELECT name FROM state WHERE connector = $1`, args{string(id)}, collect(&m.State))
	}
	return m, err
}
