package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// The key of a part (flow.Parts) is a unique key whose pass is stored twice: as reserved for the attempt that
// asks, and for good when that succeeds. A reservation means nothing once its attempt has ended.

// FindRepeatedParts is flow.Parts.FindRepeats for a running attempt. It reserves nothing, and says busy, if another
// running attempt has one of the keys.
func (s *Store) FindRepeatedParts(ctx context.Context, c *Claim, parts []flow.Part, window time.Duration) (repeats []flow.EarlierPart, busy bool, err error) {
	err = s.whileHeld(ctx, c, func(b *batch, step *stepRow) {
		b.loadParts(c.Connector, parts)
		b.givenUpAfter = map[string][]flow.Header{}
		busy = slices.ContainsFunc(parts, func(part flow.Part) bool { return b.reservedByAnother(c, part.Key) })
		if busy {
			return
		}
		repeats = make([]flow.EarlierPart, len(parts))
		for i, part := range parts {
			repeats[i] = b.reservePart(c, step, part, window)
		}
		b.saveStep(step)
	})
	return repeats, busy, err
}

func (b *batch) loadParts(connector flow.ConnectorID, parts []flow.Part) {
	b.flush()
	for chunk := range slices.Chunk(parts, Chunk) {
		keys := make([]string, len(chunk))
		for i, part := range chunk {
			keys[i] = part.Key
		}
		b.loadArrivals(connector, keys...)
	}
}

func (b *batch) passesOf(connector flow.ConnectorID, key string) []pass {
	if known := b.arrival(arrivalKey{connector, key}); known != nil {
		return slices.Clone(known.Passes)
	}
	return nil
}

func (b *batch) reservedByAnother(c *Claim, key string) bool {
	return slices.ContainsFunc(b.passesOf(c.Connector, key), func(p pass) bool {
		return p.ReservedBy != "" && p.ReservedBy != c.Attempt && b.held(&Claim{Step: p.Step, Attempt: p.ReservedBy}) != nil
	})
}

func (b *batch) reservePart(c *Claim, s *stepRow, part flow.Part, window time.Duration) flow.EarlierPart {
	passes := slices.DeleteFunc(b.passesOf(c.Connector, part.Key), func(p pass) bool {
		return b.now.Sub(p.At) >= window || p.ReservedBy != "" && p.ReservedBy != c.Attempt
	})
	var earlier []flow.EarlierPart
	var copies []flow.EarlierCopy
	for _, p := range passes {
		if b.isEditOf(s, p.Step) { // the edit has taken its place, and its items are compared with those
			continue
		}
		found := flow.EarlierPart{Job: JobOf(p.Step), SameBytes: p.SHA256 == part.SHA256}
		if found.SameBytes && p.ReservedBy == "" && b.step(p.Step) != nil {
			copies = append(copies, flow.EarlierCopy{Step: p.Step, GivenUp: b.givenUp(p.Step)})
			found.Copies = copies
		}
		earlier = append(earlier, found)
	}
	repeated := rules.RepeatedPart(&s.Step, earlier)
	onlyEditedPassed := len(passes) > 0 && len(earlier) == 0
	repeated.LetThrough = repeated.LetThrough || onlyEditedPassed
	if !part.OnlyAsks && (repeated.Job == "" || repeated.LetThrough) {
		passes = append(passes, pass{Step: s.ID, At: b.now, SHA256: part.SHA256, ReservedBy: c.Attempt})
		b.remember(c.Connector, &arrivalRow{Key: part.Key, Passes: passes}, true)
	}
	return repeated
}

// isEditOf says that s is in an edit of the file that another step is in.
func (b *batch) isEditOf(s *stepRow, other string) bool {
	_, key := parseID(other)
	return slices.Contains(b.earlierEdits(s.job), jobKey(key))
}

// passParts makes the reservations of an attempt that has succeeded last.
func (b *batch) passParts(s *stepRow, e Ending) {
	c := e.Claim
	b.loadParts(c.Connector, e.Parts)
	var rows []*arrivalRow
	earlier := map[string]bool{}
	for _, part := range e.Parts {
		known := b.arrival(arrivalKey{c.Connector, part.Key})
		if known == nil || !slices.ContainsFunc(known.Passes, func(p pass) bool { return p.ReservedBy == c.Attempt }) {
			continue
		}
		for i, p := range known.Passes {
			known.Passes[i].ReservedBy = "" // reservePart has left no other attempt's
			if p.Step != s.ID && e.Takeover != nil {
				earlier[p.Step] = true
			}
		}
		rows = append(rows, known)
	}
	// loadParts has flushed, and each row is here once.
	for _, known := range rows {
		b.put(arrivalsTable, arrivalKey{c.Connector, known.Key}.hash(), true, encode(known))
	}
	for _, step := range slices.Sorted(maps.Keys(earlier)) {
		b.takeOverOutputs(s, step, e.Takeover)
	}
}

// takeOverOutputs applies flow.Parts.TakeOver of s to what has followed from the step of an earlier copy.
func (b *batch) takeOverOutputs(s *stepRow, earlier string, judge func(flow.Header) flow.Takeover) {
	b.eachOpenStepAfter(earlier, func(old, output *stepRow) bool {
		switch takeover := judge(output.Header); {
		case takeover == flow.OutputIsReliedOn && !slices.Contains(output.ReliedOnBy, s.ID):
			output.ReliedOnBy = append(output.ReliedOnBy, s.ID)
			b.saveStep(output)
			if !slices.Contains(s.ReliesOn, earlier) {
				s.ReliesOn = append(s.ReliesOn, earlier)
			}
		case takeover == flow.OutputIsDisplaced && !b.isEditOf(s, earlier): // an edit has superseded them
			b.yieldBatch(old, s.Job)
			b.outdateBatch(old, s.Job)
			b.store.label(old)
			b.follow(old, b.machine(old).Displace(&old.Step, s.Job))
		}
		return true
	})
}

// givenUp is flow.EarlierCopy.GivenUp for a processor's step. The parts of one file ask about the same few.
func (b *batch) givenUp(step string) (outputs []flow.Header) {
	if known, asked := b.givenUpAfter[step]; asked {
		return known
	}
	defer func() { b.givenUpAfter[step] = outputs }()
	for _, from := range append([]string{step}, b.step(step).ReliesOn...) {
		if made := b.step(from); made == nil || made.job.Counts.Canceled+made.job.Counts.Superseded+made.job.Counts.Failed == 0 {
			continue
		}
		b.eachOpenStepAfter(from, func(s, output *stepRow) bool {
			if rules.GivenUp(&s.Step) && (from == step || slices.Contains(output.ReliedOnBy, step)) {
				outputs = append(outputs, output.Header)
			}
			return len(outputs) < mostTraced
		})
	}
	if len(outputs) >= mostTraced {
		return []flow.Header{{}}
	}
	return outputs
}

// eachOpenStepAfter visits the steps that come from a processor's and have not succeeded, until visit returns false.
// output is the first step on the way to s.
func (b *batch) eachOpenStepAfter(processor string, visit func(s, output *stepRow) bool) {
	_, after := parseID(processor)
	last := jobKey(after) + MaxSteps
	for more := true; more; {
		steps := b.findSteps(`WHERE id > $1 AND id <= $2 AND state || '' <> 'succeeded' ORDER BY id LIMIT $3`, after, last, Chunk)
		more = len(steps) == Chunk
		for _, s := range steps {
			after = s.key
			if output := b.outputOf(processor, s); output != nil && !visit(s, output) {
				return
			}
		}
	}
}

// outputOf returns the step that follows a processor's directly on the way to s, or nil if s does not come from it.
func (b *batch) outputOf(processor string, s *stepRow) *stepRow {
	for s != nil && s.From != processor {
		s = b.step(s.From)
	}
	return s
}
