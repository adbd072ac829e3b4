package store

import (
	"database/sql"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A jobRow is a job as stored. Its cbor tags are the store's format.
type jobRow struct {
	Stamp    uint64         `cbor:"1,keyasint"`
	Source   flow.Address   `cbor:"2,keyasint"`
	Original record.Content `cbor:"3,keyasint"`
	Size     int64          `cbor:"4,keyasint,omitempty"`
	Ref      string         `cbor:"5,keyasint,omitempty"`
	Received time.Time      `cbor:"6,keyasint"`
	Updated  time.Time      `cbor:"7,keyasint"`
	// Counts includes, as queued, the outputs that are published but not yet steps.
	Counts   record.Counts `cbor:"8,keyasint"`
	Outcomes record.Counts `cbor:"9,keyasint"`
	Skipped  int           `cbor:"10,keyasint,omitempty"`
	Retries  int           `cbor:"11,keyasint,omitempty"`
	// Steps and Payloads are the last numbers given out.
	Steps    int64 `cbor:"12,keyasint,omitempty"`
	Payloads int64 `cbor:"13,keyasint,omitempty"`
	// Key is the arrival's.
	Key string `cbor:"14,keyasint,omitempty"`
	// OnFailed is told when the job ends with failures, and then cleared.
	OnFailed flow.Address `cbor:"15,keyasint,omitempty"`
	// By is the operator who submitted the job.
	By string `cbor:"16,keyasint,omitempty"`
	// Purging says that retention has begun to remove the job.
	Purging bool `cbor:"17,keyasint,omitempty"`
	// Drew says that the job has rows in draws.
	Drew bool `cbor:"140,keyasint,omitempty"`
	// FirstVersion is the key of the first job of this file, if this one has an edit of it.
	FirstVersion int64 `cbor:"18,keyasint,omitempty"`
	// Edits is set in that first job, and has the keys of the others.
	Edits []int64 `cbor:"30,keyasint,omitempty"`
	// Listed is the key up to which an edit has listed the items of earlier jobs.
	Listed int64 `cbor:"31,keyasint,omitempty"`
	// WentOutIn has the keys of those earlier jobs in which an item went out.
	WentOutIn []int64 `cbor:"40,keyasint,omitempty"`
	// LacksEntry says that an edit lacks an item, such as an archive's entry, of which parts went out.
	LacksEntry bool `cbor:"41,keyasint,omitempty"`
	// Grown says that the edit is the whole of a file that was taken too early, so nothing has rewritten it.
	Grown bool `cbor:"42,keyasint,omitempty"`
	// Resumed and ResumedIn are as in record.Job.
	Resumed   int      `cbor:"32,keyasint,omitempty"`
	ResumedIn string   `cbor:"33,keyasint,omitempty"`
	Proof     proofRow `cbor:"90,keyasint,omitzero"`
	// Mode is the permissions that the original had, or zero.
	Mode fs.FileMode `cbor:"34,keyasint,omitempty"`
	// Group is set if the job is a batch.
	Group *groupJob `cbor:"60,keyasint,omitempty"`
	// Stripped says that retention has begun to remove the job's payloads, and ToStrip up to which number it has yet to.
	Stripped bool  `cbor:"180,keyasint,omitempty"`
	ToStrip  int64 `cbor:"181,keyasint,omitempty"`
	// Wiring is the one under which the job has set out.
	Wiring rules.WiringID `cbor:"19,keyasint,omitempty"`

	key     int64
	version *version
	// listing is set in a new job that stands for a failed listing.
	listing bool
	// refIsKey is set in a new job that is found by its key. refs.go explains this.
	refIsKey bool
	// held counts its steps in the cache.
	held                      int
	wasFailed                 bool
	touched, dirty, unwritten bool
}

var (
	newJobs     = newTable("jobs", []string{"id", "source", "name", "ref", "received", "arrived", "updated", "status", "body"}, "")
	changedJobs = updating("jobs", "updated", "status", "body")
)

func (j *jobRow) id() string { return makeID(j.Stamp, j.key) }

// arrived says that a new job is for a file that came from outside.
func (j *jobRow) arrived() bool { return !j.listing && j.Group == nil }

func (s *Store) view(j *jobRow) record.Job {
	source := s.Names().Address(j.Source)
	job := record.Job{
		ID: j.id(), Flow: source.Flow(), Source: source.Name(), Name: j.Original.Name, Size: j.Size, Ref: j.Ref,
		Received: j.Received, Updated: j.Updated, Status: j.Counts.Status(), Counts: j.Counts,
		Outcomes: j.Outcomes, Summary: j.Outcomes.String(), Skipped: j.Skipped, Retries: j.Retries,
		Resumed: j.Resumed, ResumedIn: j.ResumedIn, PayloadsRemoved: j.Stripped,
	}
	if j.Group != nil {
		job.Members, job.Group = j.Group.Members, j.Group.Name
	}
	return job
}

// scanJobs reads rows of "id, body".
func scanJobs(list *[]*jobRow) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		j := new(jobRow)
		*list = append(*list, j)
		return rows.Scan(&j.key, decoded{j})
	}
}

func (b *batch) newJob(source flow.Address) *jobRow {
	key := b.nextJobNumber() << stepBits
	b.visit(source, key)
	j := &jobRow{key: key, Stamp: newIDPrefix(), Source: source, Received: b.now, unwritten: true}
	b.jobs[j.key] = j
	b.saveJob(j)
	return j
}

func (b *batch) nextJobNumber() int64 {
	if b.store.Shared() {
		return b.store.cluster.nextJobNumber(b)
	}
	b.lastJob = b.lastJobNumber() + 1
	b.summarizeBlockBefore(b.lastJob << stepBits)
	return b.lastJob
}

func (b *batch) lastJobNumber() int64 {
	if b.lastJob != 0 {
		return b.lastJob
	}
	// Retention and nodes note the last number, so that none is used twice.
	var stored, noted int64
	b.row(`SELECT coalesce(max(id), 0), coalesce((SELECT value FROM meta WHERE name = 'last_job'), '0') FROM jobs`, nil, &stored, &noted)
	return max(stored>>stepBits, noted)
}

// notePurged keeps the number of a removed job from being given out again.
func (b *batch) notePurged(j *jobRow) {
	b.exec(`INSERT INTO meta (name, value) VALUES ('last_job', $1) ON CONFLICT (name) DO UPDATE SET value = excluded.value
		WHERE CAST(meta.value AS BIGINT) < CAST(excluded.value AS BIGINT)`, strconv.FormatInt(j.key>>stepBits, 10))
}

// record is job for retention and handovers, which also find a stripped one.
func (b *batch) record(key int64) *jobRow {
	if b.hasJob(key) {
		return b.jobs[key]
	}
	j := &jobRow{key: key}
	if !b.row(`SELECT body FROM jobs WHERE id = $1`, args{key}, decoded{j}) {
		return nil
	}
	b.holdJob(j)
	return j
}

// job returns nil if there is none with that key, or if it is stripped.
func (b *batch) job(key int64) *jobRow {
	b.loadJobs([]int64{key})
	return b.jobs[key]
}

// loadJobs reads those of the jobs that are not at hand.
func (b *batch) loadJobs(keys []int64) {
	keys = slices.DeleteFunc(keys, b.hasJob)
	if len(keys) == 0 {
		return
	}
	var found []*jobRow
	among, list := b.store.db.among(keys)
	b.each(`SELECT id, body FROM jobs WHERE `+among, args{list}, scanJobs(&found))
	for _, j := range found {
		b.holdJob(j)
	}
}

// hasJob says that a job is at hand, and then counts it as used.
func (b *batch) hasJob(key int64) bool {
	j := b.jobs[key]
	if j != nil {
		b.touchJob(j)
	}
	return j != nil
}

// holdJob puts a job that has been read in the cache, unless it is stripped.
func (b *batch) holdJob(j *jobRow) {
	if b.err == nil && !j.Stripped {
		j.wasFailed, b.jobs[j.key] = j.Counts.Status() == record.StatusFailed, j
		b.touchJob(j)
	}
}

func (b *batch) touchJob(j *jobRow) {
	if j.touched {
		return
	}
	j.touched, b.touchedJobs = true, append(b.touchedJobs, j)
	if b.optimistic {
		b.store.cluster.turn.jobs.relyOn(j.key, j.version)
	}
}

func (b *batch) saveJob(j *jobRow) {
	b.touchJob(j)
	j.Updated = b.now
	if !j.dirty {
		j.dirty, b.dirtyJobs = true, append(b.dirtyJobs, j)
	}
}

func (b *batch) putJob(j *jobRow) {
	j.dirty, j.version = false, b.version
	updated, status := j.Updated.UnixNano(), string(j.Counts.Status())
	if j.unwritten {
		ref := optional(j.Ref)
		if j.refIsKey {
			ref = nil
		}
		b.put(newJobs, j.key, string(j.Source), folded(j.Original.Name), ref, j.Received.UnixNano(), j.arrived(), updated, status, encode(j))
		if j.arrived() {
			b.totalArrival(j, 1)
		}
	} else {
		b.put(changedJobs, updated, status, encode(j), j.key)
	}
	j.unwritten = false
}
