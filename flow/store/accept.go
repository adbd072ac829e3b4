package store

import (
	"cmp"
	"context"
	"io/fs"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A File is a staged payload with its name.
type File struct {
	Name    string
	Header  flow.Header
	Payload *Payload
	// Mode is as in flow.File. A job keeps that of its first file.
	Mode fs.FileMode
}

// An Origin is where a job starts.
type Origin struct {
	Source flow.Address
	// OnFailed is told once if the job ends with failures.
	OnFailed flow.Address
	// Key, Lasting, Ref and Answer are as in flow.Arrival.
	Key     string
	Lasting bool
	Ref     string
	Answer  []byte
	// By is the operator, for a file put in by hand.
	By string
	// Polled says that on a shared store only the node with the source's lease may make the job.
	Polled bool
	// Kept is set if the source keeps the file.
	Kept *Kept
	// Wiring is the one from which the job's first paths are taken, or zero for that in force.
	Wiring rules.WiringID
}

// An Arrival is a new job, with a step for each file at each connector in To.
type Arrival struct {
	Origin
	Files []File
	To    []flow.Address
	Via   record.Via
	Reply *File
	Proof Proof
	// Edits is the job of which this one has the edited file, or "".
	Edits string
	// Completes and Hold are as in flow.Arrival.
	Completes string
	Hold      *flow.Failure
}

// Accept makes the job, unless the source already has one with that key.
func (s *Store) Accept(ctx context.Context, a Arrival) (accepted flow.Accepted, err error) {
	k := arrivalKey{a.Source, a.Key}
	var fenced bool
	err = s.submit(ctx, op{arrival: k, makesJob: true, overlaps: true, run: func(b *batch) error {
		fenced = b.fenced(a.Origin)
		if fenced {
			return nil
		}
		known := b.arrival(k)
		duplicate := known != nil
		var j *jobRow
		if duplicate {
			_, key := parseID(known.Job)
			j = b.job(key)
		} else {
			j = b.beginJob(a.Origin)
			j.refIsKey = a.Ref == a.Key && !a.Lasting
			j.Original.Name = a.Files[0].Name // takeOver may write the row, and with it the name for good
			hold := cmp.Or(b.takeOver(j, a), a.Hold, b.doubtKept(a.Origin))
			for _, f := range a.Files {
				c := b.content(j, f)
				j.Size += c.Size
				if j.Original.Payload == 0 {
					j.Original, j.Mode = c, f.Mode
				}
				if hold != nil {
					held := b.newStep(j, nil, a.Source, record.ViaHeld, c)
					b.follow(held, b.machine(held).Hold(&held.Step, *hold))
					continue
				}
				for _, to := range a.To {
					b.newStep(j, nil, to, a.Via, c).Forked = len(a.To) > 1
				}
			}
			b.keepProof(j, a.Proof)
			b.countArrival(j, a.Via)
			known = &arrivalRow{Key: a.Key, Job: j.id(), SHA256: a.Files[0].Payload.Sum, Answer: a.Answer}
			if a.Lasting {
				b.remember(a.Source, known, true)
			} else {
				b.rememberRandom(k, known, false)
			}
		}
		if a.Reply != nil && j != nil && !j.Purging {
			b.newStep(j, nil, a.Source, record.ViaReply, b.content(j, *a.Reply))
		}
		accepted = flow.Accepted{Known: known.public(), Duplicate: duplicate}
		return nil
	}})
	if err == nil && fenced {
		return flow.Accepted{}, ErrNotLeased
	}
	return accepted, err
}

// Admit makes a job that has no file: one that could not be fetched, or a failed listing. Its only
// step stands at the source, and first goes through change. Admit returns that step's ID, or "" if
// the source already has a job with that key.
func (s *Store) Admit(ctx context.Context, o Origin, name string, via record.Via, change Transition) (step string, err error) {
	var fenced bool
	err = s.write(ctx, func(b *batch) error {
		fenced, step = b.fenced(o), ""
		if fenced || b.arrival(arrivalKey{o.Source, o.Key}) != nil {
			return nil
		}
		j := b.beginJob(o)
		j.Original.Name, j.listing = name, via == record.ViaPoll
		b.remember(o.Source, &arrivalRow{Key: o.Key, Job: j.id(), Deferred: true}, true)
		first := b.newStep(j, nil, o.Source, via, j.Original)
		if hold := b.doubtKept(o); hold != nil {
			b.follow(first, b.machine(first).Hold(&first.Step, *hold))
		} else {
			b.apply(first, change)
		}
		step = first.ID
		return nil
	})
	if err == nil && fenced {
		return "", ErrNotLeased
	}
	return step, err
}

// fetched records that a deferred file is now stored, so that its source may let go of it. Of several
// files that were fetched together, the first names the job.
func (b *batch) fetched(j *jobRow, c record.Content, sum [32]byte) {
	if j.Original.Payload != 0 {
		j.Size += c.Size
		b.countersOf(j.Source).Bytes += c.Size
		return
	}
	j.Original, j.Size = c, c.Size
	b.countArrival(j, record.ViaFetch)
	b.remember(j.Source, &arrivalRow{Key: j.Key, Job: j.id(), SHA256: sum}, true)
}

func (b *batch) beginJob(o Origin) *jobRow {
	j := b.newJob(o.Source)
	j.Key, j.Ref, j.OnFailed, j.By = o.Key, o.Ref, o.OnFailed, o.By
	j.Wiring = cmp.Or(o.Wiring, b.store.wiringID())
	b.countersOf(o.Source).Jobs++
	return j
}

func (b *batch) content(j *jobRow, f File) record.Content {
	return record.Content{Name: f.Name, Header: f.Header, Size: f.Payload.Bytes, Payload: b.keep(j, f.Payload)}
}
