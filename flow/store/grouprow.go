package store

import (
	"database/sql"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// What users call a batch is a group here, since a batch is the writer's transaction. A row of batches is
// one group, and a row of batch_members puts a step in it. So closing a group of any size changes one row.

var groupSchema = []string{
	// hash is that of the group's name, and NULL once it has closed.
	`CREATE TABLE batches (id {key}, connector TEXT NOT NULL, hash {bytes}, opened BIGINT NOT NULL,
		settling BOOLEAN NOT NULL, body {bytes} NOT NULL)`,
	`CREATE INDEX batches_open ON batches (connector, hash) WHERE hash IS NOT NULL`,
	`CREATE INDEX batches_oldest ON batches (connector, opened, id) WHERE hash IS NOT NULL`,
	`CREATE INDEX batches_settling ON batches (id) WHERE settling`,
	`CREATE TABLE batch_members (step {key}, batch BIGINT NOT NULL, place {bytes} NOT NULL)`,
	`CREATE INDEX batch_members_place ON batch_members (batch, place)`,
	`ALTER TABLE tallies ADD COLUMN batched BIGINT NOT NULL DEFAULT 0`,
}

var (
	groupsTable = newTable("batches", []string{"id", "connector", "hash", "opened", "settling", "body"},
		"ON CONFLICT (id) DO UPDATE SET "+replacing("hash", "opened", "settling", "body"))
	groupMembersTable = newTable("batch_members", []string{"step", "batch", "place"},
		"ON CONFLICT (step) DO UPDATE SET "+replacing("batch", "place"))
)

// A groupRow is a group as stored. Its cbor tags are the store's format.
type groupRow struct {
	rules.OpenBatch `cbor:"1,keyasint"`
	// OnFailed is that of the first member's job, and becomes that of the group's.
	OnFailed flow.Address `cbor:"2,keyasint,omitempty"`
	// Job is "" while the group is open.
	Job string `cbor:"3,keyasint,omitempty"`
	// Settled is the place up to which the members have followed that job's latest change, or nil if all have.
	Settled []byte `cbor:"4,keyasint,omitempty"`
	// Routes are those of the members.
	Routes []rules.Route `cbor:"5,keyasint,omitempty"`

	key       int64
	connector flow.ConnectorID
	dirty     bool
}

// A groupJob is what the job of a closed group knows of it. Its cbor tags are the store's format.
type groupJob struct {
	Key     int64  `cbor:"1,keyasint"`
	Name    string `cbor:"2,keyasint,omitempty"`
	Members int    `cbor:"3,keyasint"`
	// State is the one in which the members belong.
	State  record.StepState `cbor:"4,keyasint"`
	Routes []rules.Route    `cbor:"5,keyasint,omitempty"`
}

// A groupName is what tells the open groups apart.
type groupName struct {
	connector flow.ConnectorID
	name      string
}

// groups is what one transaction knows of them.
type groups struct {
	groupByKey  map[int64]*groupRow
	openGroups  map[groupName]*groupRow
	dirtyGroups []*groupRow
}

const (
	selectGroups = `SELECT id, connector, body FROM batches `
	// oldestOpenGroups selects those of a connector, up to a number.
	oldestOpenGroups = `WHERE connector = $1 AND hash IS NOT NULL ORDER BY opened, id LIMIT $2`
)

// scanGroups reads the rows of selectGroups.
func scanGroups(list *[]*groupRow) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		g := new(groupRow)
		*list = append(*list, g)
		return rows.Scan(&g.key, &g.connector, decoded{g})
	}
}

// findGroups returns the groups that match the end of a query, as this transaction has them.
func (b *batch) findGroups(where string, values ...any) (found []*groupRow) {
	if len(b.dirtyGroups) > 0 {
		b.flush()
	}
	b.each(selectGroups+where, values, scanGroups(&found))
	if b.err != nil {
		return nil
	}
	for i, g := range found {
		if b.groupByKey[g.key] == nil {
			b.holdGroup(g)
		}
		found[i] = b.groupByKey[g.key]
	}
	return found
}

func (b *batch) holdGroup(g *groupRow) {
	if b.groupByKey == nil {
		b.groupByKey, b.openGroups = map[int64]*groupRow{}, map[groupName]*groupRow{}
	}
	b.groupByKey[g.key] = g
	if g.Job == "" {
		b.openGroups[groupName{g.connector, g.Group}] = g
	}
}

// group returns nil if there is none with that key.
func (b *batch) group(key int64) *groupRow {
	if b.groupByKey[key] == nil {
		b.findGroups(`WHERE id = $1`, key)
	}
	return b.groupByKey[key]
}

// openGroup returns nil if the connector has none of that name.
func (b *batch) openGroup(connector flow.ConnectorID, name string) *groupRow {
	if b.openGroups[groupName{connector, name}] == nil {
		b.findGroups(`WHERE connector = $1 AND hash = $2 AND hash IS NOT NULL LIMIT 1`, string(connector), hashOf(name))
	}
	return b.openGroups[groupName{connector, name}]
}

func (b *batch) newGroup(connector flow.ConnectorID, open rules.OpenBatch) *groupRow {
	b.flush()
	g := &groupRow{OpenBatch: open, connector: connector}
	b.row(`SELECT coalesce(max(id), 0) + 1 FROM batches`, nil, &g.key)
	b.holdGroup(g)
	b.saveGroup(g)
	return g
}

func (b *batch) saveGroup(g *groupRow) {
	if !g.dirty {
		g.dirty, b.dirtyGroups = true, append(b.dirtyGroups, g)
	}
}

func (b *batch) putGroups() {
	for _, g := range b.dirtyGroups {
		var hash any
		if g.Job == "" {
			hash = hashOf(g.Group)
		}
		g.dirty = false
		b.put(groupsTable, g.key, string(g.connector), hash, g.Opened.UnixNano(), g.Settled != nil, encode(g))
	}
	b.dirtyGroups = nil
}

func (b *batch) deleteGroup(g *groupRow) {
	b.flush()
	b.exec(`DELETE FROM batches WHERE id = $1`, g.key)
	delete(b.groupByKey, g.key)
	if g.Job == "" {
		delete(b.openGroups, groupName{g.connector, g.Group})
	}
}

// beforeAllPlaces is less than the place of any member.
var beforeAllPlaces = []byte{0}

// place orders the members of a group as compareArrival does.
func (s *stepRow) place() []byte {
	return append(lineage{}.with(s.job.key), s.lineage.with(s.key)...)
}

// nextMembers selects the places and keys of a group's members, from a place on.
const nextMembers = `SELECT place, step FROM batch_members WHERE batch = $1 AND place > $2 ORDER BY place LIMIT $3`

// scanMembers reads the rows of nextMembers, and moves the place past them.
func scanMembers(place *[]byte, keys *[]int64) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		*keys = append(*keys, 0)
		return rows.Scan(place, &(*keys)[len(*keys)-1])
	}
}
