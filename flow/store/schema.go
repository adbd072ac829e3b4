package store

import "slices"

// Format is the version of the stored data that this build writes.
const Format = 2

// The schema keeps a step's attempts and events in its own row, as CBOR, and has columns only for
// what is searched. Times are Unix nanoseconds. Its indexes are partial, so a step that succeeds at
// once touches only steps_open. ids.go explains the keys.
var coreSchema = []string{
	`CREATE TABLE jobs (id {key}, source TEXT NOT NULL, name TEXT NOT NULL, ref TEXT,
		received BIGINT NOT NULL, updated BIGINT NOT NULL, status TEXT NOT NULL, body {bytes} NOT NULL)`,
	`CREATE INDEX jobs_ref ON jobs (ref) WHERE ref IS NOT NULL`,
	`CREATE INDEX jobs_failed ON jobs (source, id) WHERE status = 'failed'`,
	`CREATE TABLE blocks (block {key}, earliest BIGINT NOT NULL, latest BIGINT NOT NULL, names TEXT NOT NULL)`,
	`CREATE TABLE visits (connector TEXT NOT NULL, block BIGINT NOT NULL, PRIMARY KEY (connector, block)) {compact}`,

	`CREATE TABLE steps (id {key}, connector TEXT NOT NULL, name TEXT NOT NULL, item TEXT,
		state TEXT NOT NULL, due BIGINT, class TEXT, ref TEXT, body {bytes} NOT NULL)`,
	`CREATE INDEX steps_due ON steps (connector, due, id) WHERE due IS NOT NULL`,
	`CREATE INDEX steps_open ON steps (connector, state, id) WHERE state <> 'succeeded'`,
	`CREATE INDEX steps_ref ON steps (ref) WHERE ref IS NOT NULL`,
	`CREATE INDEX steps_item ON steps (item, id) WHERE item IS NOT NULL`,
	// The older attempts and events of a step that has many.
	`CREATE TABLE history (step BIGINT NOT NULL, seq BIGINT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (step, seq))`,

	`CREATE TABLE payloads (id {key}, size BIGINT NOT NULL, sha256 {bytes} NOT NULL, crc BIGINT NOT NULL, file TEXT, data {bytes})`,
	`CREATE INDEX payloads_file ON payloads (file) WHERE file IS NOT NULL`,

	`CREATE TABLE arrivals (hash {bytes} PRIMARY KEY, lasting BOOLEAN NOT NULL, body {bytes} NOT NULL) {compact}`,

	// A processor's outputs, unseen until the step is in published.
	`CREATE TABLE staged (step BIGINT NOT NULL, seq BIGINT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (step, seq))`,
	`CREATE TABLE published (step {key}, connector TEXT NOT NULL)`,
	// The latest version of each keyed item, whose steps have keys from step on, and the newest step at each
	// overwritten destination.
	`CREATE TABLE items (connector TEXT NOT NULL, hash {bytes} NOT NULL, sha256 {bytes} NOT NULL, step BIGINT NOT NULL,
		PRIMARY KEY (connector, hash)) {compact}`,
	`CREATE TABLE destinations (connector TEXT NOT NULL, hash {bytes} NOT NULL, step BIGINT NOT NULL,
		holder BIGINT NOT NULL, attempt TEXT NOT NULL, PRIMARY KEY (connector, hash)) {compact}`,
	`CREATE INDEX destinations_holder ON destinations (holder)`,
	`CREATE TABLE quota (step {key}, connector TEXT NOT NULL, at BIGINT NOT NULL)`,
	`CREATE INDEX quota_at ON quota (connector, at)`,

	`CREATE TABLE state (connector TEXT NOT NULL, name TEXT NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (connector, name))`,
	`CREATE TABLE tallies (connector TEXT PRIMARY KEY, ` + counterColumns(format1TallyColumns) + `) {compact}`,
	`CREATE TABLE traffic (connector TEXT NOT NULL, minute BIGINT NOT NULL, last BIGINT NOT NULL, ` +
		counterColumns(trafficColumns) + `, PRIMARY KEY (connector, minute)) {compact}`,
	`CREATE TABLE notices (seq {serial}, body {bytes} NOT NULL)`,
	`CREATE TABLE nodes (seq {serial}, seen BIGINT NOT NULL, session TEXT NOT NULL, body {bytes} NOT NULL)`,
	`CREATE TABLE actions (seq {serial}, at BIGINT NOT NULL, body {bytes} NOT NULL)`,
}

// format2 takes a store from format 1 to format 2.
var format2 = []string{
	// leases.go explains this.
	`CREATE TABLE leases (source TEXT PRIMARY KEY, node BIGINT NOT NULL, folders {bytes} NOT NULL)`,
	// mark.go explains this.
	`CREATE TABLE commits (writer TEXT PRIMARY KEY, n BIGINT NOT NULL, at BIGINT NOT NULL) {compact}`,
	`ALTER TABLE items ADD COLUMN doubt BOOLEAN NOT NULL DEFAULT FALSE`,
	// The last job in which an item came, and when.
	`ALTER TABLE items ADD COLUMN job BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE items ADD COLUMN seen BIGINT NOT NULL DEFAULT 0`,
	// numbers.go explains these.
	`CREATE TABLE counters (name TEXT PRIMARY KEY, next BIGINT NOT NULL) {compact}`,
	`CREATE TABLE draws (step BIGINT NOT NULL, counter TEXT NOT NULL, seq BIGINT NOT NULL, first BIGINT NOT NULL, count BIGINT NOT NULL,
		PRIMARY KEY (step, counter, seq)) {compact}`,
	// lineage.go explains this column.
	`ALTER TABLE steps ADD COLUMN lineage {bytes}`,
	`CREATE INDEX steps_lineage ON steps (lineage, id) WHERE lineage IS NOT NULL AND state <> 'succeeded'`,
	`CREATE INDEX steps_order ON steps (connector, lineage, id) WHERE ` + unfinishedItems,
	// waits.go explains this.
	`CREATE TABLE waits (connector TEXT NOT NULL, hash {bytes} NOT NULL, step BIGINT NOT NULL, PRIMARY KEY (connector, hash, step)) {compact}`,
	`CREATE INDEX waits_step ON waits (step)`,
	// arrivals_new.go explains this.
	`CREATE TABLE new_arrivals (id {key}, hash {bytes} NOT NULL, lasting BOOLEAN NOT NULL, body {bytes} NOT NULL)`,
	// refs.go explains this.
	`CREATE TABLE refs (ref TEXT NOT NULL, step BIGINT NOT NULL, PRIMARY KEY (ref, step)) {compact}`,
	`CREATE INDEX refs_step ON refs (step)`,
}

// migrations[n] takes a store from format n to n+1.
func migrations() [][]string {
	return [][]string{slices.Concat(coreSchema, alertSchema), slices.Concat(format2, groupSchema, memberSchema, totalSchema, nameSchema, stripSchema, orderSchema)}
}

func (b *batch) setMeta(name, value string) {
	b.exec(`INSERT INTO meta (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
}
