package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// The table refs has the further IDs by which a step is found, beside the one in its receipt.
var refsTable = newTable("refs", []string{"ref", "step"}, "ON CONFLICT DO NOTHING")

func (b *batch) putRefs(s *stepRow, refs []string) {
	for _, ref := range refs {
		b.put(refsTable, searchable(ref), s.key)
	}
}

// indexRef comes before a job loses its key. A ref that is also a key, and not a lasting one, is left out of the
// column jobs.ref until then: the key finds the job, and a second index of random values would slow each arrival.
func (b *batch) indexRef(j *jobRow) {
	if j.Ref != "" && j.Ref == j.Key {
		b.exec(`UPDATE jobs SET ref = $2 WHERE id = $1`, j.key, searchable(j.Ref))
	}
}

// indexRefs is indexRef for the jobs that have those keys of a source.
func (b *batch) indexRefs(source flow.Address, keys []string) {
	b.flush()
	b.loadArrivals(source, keys...)
	for _, key := range keys {
		known := b.arrival(arrivalKey{source, key})
		if known == nil {
			continue
		}
		_, job := parseID(known.Job)
		if j := b.job(job); j != nil {
			b.indexRef(j)
		}
	}
}

// findKeyed looks the search's ref up as a key of every source.
func (q *search) findKeyed(ctx context.Context, tallies map[flow.Address]Tally) error {
	if q.Ref == "" {
		return nil
	}
	var hashes [][]byte
	// A successor gets the keys before it has a tally.
	for _, source := range slices.AppendSeq(slices.Collect(maps.Keys(tallies)), maps.Values(q.store.Names().Successors)) {
		hashes = append(hashes, arrivalKey{source, q.Ref}.hash())
	}
	found, err := q.store.findArrivals(ctx, &q.store.readers, hashes)
	if err != nil {
		return err
	}
	for _, known := range found {
		_, key := parseID(known.Job)
		var j jobRow
		if _, err := q.store.readers.row(ctx, `SELECT body FROM jobs WHERE id = $1`, args{key}, decoded{&j}); err != nil {
			return err
		}
		if j.Ref == q.Ref {
			q.keyed = append(q.keyed, key)
		}
	}
	return nil
}

// hasRef returns the condition that a step, or its job, has the search's ref.
func (q *search) hasRef(c *conditions) string {
	steps := fmt.Sprintf(`SELECT id FROM steps WHERE ref = %[1]s UNION SELECT id FROM steps WHERE item = %[1]s
		UNION SELECT step FROM refs WHERE ref = %[1]s
		UNION SELECT steps.id FROM jobs CROSS JOIN steps WHERE jobs.ref = %[1]s AND %[2]s`, c.values.add(searchable(q.Ref)), stepOfJob)
	if len(q.keyed) > 0 {
		jobs := make([]string, len(q.keyed))
		for i, job := range q.keyed {
			jobs[i] = c.values.add(job)
		}
		steps += ` UNION SELECT steps.id FROM jobs CROSS JOIN steps WHERE jobs.id IN (` + strings.Join(jobs, ", ") + `) AND ` + stepOfJob
	}
	return `steps.id IN (` + steps + `)`
}
