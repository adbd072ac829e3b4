package store

import (
	"cmp"
	"database/sql"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

var (
	convertedJobs  = updating("jobs", "name", "arrived")
	convertedSteps = updating("steps", "name", "ended")
)

// convertRecords gives the jobs and steps of format 1 their folded names, their ends and their totals.
// A damaged row is left to verify.
func (b *batch) convertRecords(at *progress) {
	var all int
	b.row(`SELECT count(*) FROM jobs`, nil, &all)
	for after, done := int64(0), 0; done < all && b.err == nil; done += Chunk {
		at.reach("job", done, all)
		first, jobs := after+1, map[int64]*jobRow{}
		b.each(`SELECT id, body FROM jobs WHERE id > $1 ORDER BY id LIMIT $2`, args{after, Chunk}, func(rows *sql.Rows) error {
			j := new(jobRow)
			if rows.Scan(&j.key, decoded{j}) == nil {
				jobs[j.key] = j
			}
			after = max(after, j.key)
			return nil
		})
		b.convertSteps(jobs, first, after+MaxSteps)
		for _, j := range jobs {
			b.put(convertedJobs, folded(j.Original.Name), j.arrived(), j.key)
			if j.arrived() {
				b.totalArrival(j, 1)
			}
		}
		b.flush()
	}
	for _, block := range b.keys(`SELECT block FROM blocks`) {
		b.exec(`UPDATE blocks SET names = coalesce((SELECT string_agg(name, '`+nameSeparator+`') FROM jobs WHERE id >= $2 AND id < $3), '') WHERE block = $1`,
			block, block*blockKeys, (block+1)*blockKeys)
	}
}

func (b *batch) convertSteps(jobs map[int64]*jobRow, first, last int64) {
	for read := Chunk; read == Chunk; {
		read = 0
		b.each(`SELECT id, connector, state, body FROM steps WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3`, args{first, last, Chunk}, func(rows *sql.Rows) error {
			s := new(stepRow)
			err := rows.Scan(&s.key, &s.address, &s.State, decoded{s})
			first, read = s.key+1, read+1
			if j := jobs[jobKey(s.key)]; err == nil && j != nil {
				b.convertStep(s, j)
			}
			return nil
		})
		b.flush()
	}
}

func (b *batch) convertStep(s *stepRow, j *jobRow) {
	s.noteEnd(cmp.Or(rules.EndOf(&s.Step), j.Updated))
	b.put(convertedSteps, folded(s.Name), s.ended, s.key)
	b.totalStep(s, s.counts(), 1)
	if s.Name != j.Original.Name {
		b.noteName(s)
	}
	j.listing = j.listing || s.Via == record.ViaPoll
}
