package store

import (
	"context"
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
	earlier := make([]flow.EarlierPart, len(passes))
	for i, p := range passes {
		earlier[i] = flow.EarlierPart{Job: JobOf(p.Step), SameBytes: p.SHA256 == part.SHA256}
		earlier[i].Canceled = earlier[i].SameBytes && p.ReservedBy == "" && b.hasCanceledMessage(p.Step)
	}
	repeated := rules.RepeatedPart(&s.Step, earlier)
	if repeated.Job == "" {
		repeated.LetThrough = len(earlier) > 0
		passes = append(passes, pass{Step: s.ID, At: b.now, SHA256: part.SHA256, ReservedBy: c.Attempt})
		b.remember(c.Connector, &arrivalRow{Key: part.Key, Passes: passes}, true)
	}
	return repeated
}

// passParts makes the reservations of an attempt that has succeeded last.
func (b *batch) passParts(c *Claim, parts []flow.Part) {
	b.loadParts(c.Connector, parts)
	var rows []*arrivalRow
	for _, part := range parts {
		known := b.arrival(arrivalKey{c.Connector, part.Key})
		if known == nil || !slices.ContainsFunc(known.Passes, func(p pass) bool { return p.ReservedBy == c.Attempt }) {
			continue
		}
		for i := range known.Passes {
			known.Passes[i].ReservedBy = "" // reservePart has left no other attempt's
		}
		rows = append(rows, known)
	}
	// loadParts has flushed, and each row is here once.
	for _, known := range rows {
		b.put(arrivalsTable, arrivalKey{c.Connector, known.Key}.hash(), true, encode(known))
	}
}

// hasCanceledMessage looks at the job of a step. If that has too many canceled steps to read, it says yes.
func (b *batch) hasCanceledMessage(step string) bool {
	_, key := parseID(step)
	j := b.job(jobKey(key))
	if j == nil || j.Counts.Canceled == 0 {
		return false
	}
	canceled := b.findSteps(`WHERE id BETWEEN $1 AND $2 AND state || '' = 'canceled' LIMIT $3`, j.key, j.key+MaxSteps, Chunk)
	return len(canceled) == Chunk || slices.ContainsFunc(canceled, func(s *stepRow) bool { return rules.CarriedSoundMessage(&s.Step) })
}
