package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io"
	"math"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// maxFaults is the most faults that an Audit lists.
const maxFaults = 100

// An Audit is what Verify counted, and what it found wrong.
type Audit struct {
	// Received is the stored count of jobs. The next four are counted from their steps, and must add up to it.
	Received   int `json:"received"`
	Succeeded  int `json:"succeeded"`
	Failed     int `json:"failed"`
	Canceled   int `json:"canceled"`
	Unfinished int `json:"unfinished"`

	Steps    int   `json:"steps"`
	Payloads int   `json:"payloads"`
	Bytes    int64 `json:"bytes"`
	// Faults lists the first hundred of FaultCount.
	Faults     []string `json:"faults"`
	FaultCount int      `json:"fault_count"`

	// WentBack is set until a store that went back is reconciled. Unclaimed then lists the payload files that no job names.
	WentBack  *rules.WentBack `json:"went_back,omitempty"`
	Unclaimed []string        `json:"unclaimed,omitempty"`
}

func (a *Audit) fault(format string, args ...any) {
	a.FaultCount++
	if a.FaultCount <= maxFaults {
		a.Faults = append(a.Faults, fmt.Sprintf(format, args...))
	}
}

// Verify accounts for every job, step and payload. It changes nothing, and may run beside the engine.
func (s *Store) Verify(ctx context.Context) (Audit, error) {
	a := Audit{Faults: []string{}}
	if err := s.auditRows(ctx, &a); err != nil {
		return a, err
	}
	if err := s.auditPayloads(ctx, &a); err != nil {
		return a, err
	}
	w, err := s.WentBack(ctx)
	if err != nil {
		return a, err
	}
	if w.Open() {
		if !w.Intended() {
			a.fault("%s", w)
		}
		a.WentBack = w
		a.Unclaimed, err = s.Unclaimed(ctx, w.Found)
		return a, err
	}
	return a, s.orphans(ctx, s.sweepCutoff(), func(name string) {
		a.fault("%s belongs to no job; retention removes it when Waybill next starts", s.files.Locate(name))
	})
}

// A rowAudit compares what is stored with what is counted, within one snapshot.
type rowAudit struct {
	*Audit
	sql     statements
	counted map[flow.Address]*Tally
	// pending counts each job's outputs that are published but not yet steps.
	pending map[int64]int
}

func (s *Store) auditRows(ctx context.Context, audit *Audit) error {
	tx, err := s.db.reader().BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it only read
	a := rowAudit{Audit: audit, sql: statements{source: tx}, counted: map[flow.Address]*Tally{}, pending: map[int64]int{}}
	if !s.Shared() {
		var findings []string
		if err := a.sql.each(ctx, `PRAGMA integrity_check(10)`, nil, collect(&findings)); err != nil {
			return err
		}
		for _, finding := range findings {
			if finding != "ok" {
				a.fault("the database is damaged: %s", finding)
			}
		}
	}
	err = a.sql.each(ctx, `SELECT step, body FROM staged WHERE step IN (SELECT step FROM published)`, nil, func(rows *sql.Rows) error {
		var step int64
		var chunk []stagedOutput
		err := rows.Scan(&step, decoded{&chunk})
		a.pending[jobKey(step)] += len(chunk)
		return err
	})
	for first := int64(0); err == nil && first != math.MaxInt64; {
		first, err = a.page(ctx, first)
	}
	if err != nil {
		return err
	}
	if err := a.auditGroups(ctx); err != nil {
		return err
	}
	if err := a.auditWaits(ctx); err != nil {
		return err
	}
	return a.compareTallies(ctx)
}

func (a *rowAudit) tally(connector flow.Address) *Tally {
	if a.counted[connector] == nil {
		a.counted[connector] = new(Tally)
	}
	return a.counted[connector]
}

const payloadKeys = `SELECT id FROM payloads WHERE id >= $1 AND id < $2 UNION ALL SELECT id FROM checksums WHERE id >= $1 AND id < $2`

// page audits a chunk of jobs with all the rows from first up to the key that it returns.
func (a *rowAudit) page(ctx context.Context, first int64) (end int64, err error) {
	var jobs []*jobRow
	if err := a.sql.each(ctx, `SELECT id, body FROM jobs WHERE id >= $1 ORDER BY id LIMIT $2`, args{first, Chunk}, scanJobs(&jobs)); err != nil {
		return 0, err
	}
	end = math.MaxInt64
	if len(jobs) == Chunk {
		end = jobs[Chunk-1].key + MaxSteps + 1
	}
	steps, payloads := map[int64]*record.Counts{}, map[int64]int64{}
	for _, j := range jobs {
		steps[j.key] = new(record.Counts)
	}
	err = a.sql.each(ctx, selectSteps+`WHERE id >= $1 AND id < $2`, args{first, end}, func(rows *sql.Rows) error {
		var one []*stepRow
		if err := scanSteps(&one)(rows); err != nil {
			a.fault("a step cannot be read: %v", err)
			return nil
		}
		s := one[0]
		a.Steps++
		a.tally(s.address).Steps.Add(s.State, 1)
		if counts := steps[jobKey(s.key)]; counts != nil {
			counts.Add(s.State, 1)
		} else {
			a.fault("step %s belongs to no job", s.ID)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	err = a.sql.each(ctx, payloadKeys, args{first, end}, func(rows *sql.Rows) error {
		var key int64
		err := rows.Scan(&key)
		payloads[jobKey(key)]++
		if steps[jobKey(key)] == nil {
			a.fault("payload %d belongs to no job", key)
		}
		return err
	})
	for _, j := range jobs {
		a.job(j, *steps[j.key], payloads[j.key])
	}
	return end, err
}

func (a *rowAudit) job(j *jobRow, steps record.Counts, payloads int64) {
	a.tally(j.Source).Jobs++
	if j.Purging {
		steps = j.Counts
	}
	steps.Add(record.Queued, a.pending[j.key])
	if steps != j.Counts {
		a.fault("job %s counts %q, but has %q", j.id(), j.Counts, steps)
	}
	if payloads != j.Payloads {
		a.fault("job %s has %d of its %s", j.id(), payloads, flow.Plural(int(j.Payloads), "payload"))
	}
	switch steps.Status() {
	case record.StatusSucceeded:
		a.Succeeded++
	case record.StatusFailed:
		a.Failed++
	case record.StatusCanceled:
		a.Canceled++
	default:
		a.Unfinished++
	}
}

func (a *rowAudit) compareTallies(ctx context.Context) error {
	stored := map[flow.Address]Tally{}
	if err := a.sql.each(ctx, selectTallies, nil, scanTallies(stored)); err != nil {
		return err
	}
	for connector, tally := range stored {
		a.Received += int(tally.Jobs)
		a.tally(connector)
	}
	for connector, counted := range a.counted {
		if tally := stored[connector]; tally.Jobs != counted.Jobs {
			a.fault("%s received %s, but has %d", connector, flow.Plural(int(tally.Jobs), "job"), counted.Jobs)
		} else if tally.Steps != counted.Steps {
			a.fault("%s counts %q, but has %q", connector, tally.Steps, counted.Steps)
		}
	}
	return nil
}

func (s *Store) auditPayloads(ctx context.Context, a *Audit) error {
	var after int64
	for p, err := range paged(func() (page []*Payload, err error) {
		err = s.readers.each(ctx, selectPayloads+`WHERE id > $1 ORDER BY id LIMIT 100`, args{after}, s.scanPayloads(&page))
		if len(page) > 0 {
			after = page[len(page)-1].key
		}
		return page, err
	}) {
		if err != nil {
			return err
		}
		a.Payloads, a.Bytes = a.Payloads+1, a.Bytes+p.Bytes
		if err := p.check(); err != nil {
			// Retention may have removed it since the page was read.
			j := &jobRow{key: jobKey(p.key)}
			if found, err := s.readers.row(ctx, `SELECT body FROM jobs WHERE id = $1`, args{j.key}, decoded{j}); err != nil {
				return err
			} else if !found || j.Purging || j.Stripped && p.key != j.receiptKey() {
				continue
			}
			a.fault("job %s (%s): %v", j.id(), j.Original.Name, err)
		}
	}
	return nil
}

func (p *Payload) check() error {
	r, err := p.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, r); err != nil {
		return err
	}
	if [32]byte(sum.Sum(nil)) != p.Sum {
		return p.damaged("has changed")
	}
	return nil
}
