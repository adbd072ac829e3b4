package store

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Before any item of an edit becomes a step, all of them are compared with the earlier versions of the
// file. For that the edit has a checklist in the table items, on which each item that is found again is
// ticked off. What is left is what the edit lacks, and rules.Comparison says what follows from that.

// A checklist is how the hashes of its rows begin. Each place in the file has two of them.
type checklist []byte

// The kinds of checklist.
const (
	itemsOut = 'o' // those that went out, by first step
	partsOut = 'p' // those whose parts went out, by label, since a change in one part leaves the others
)

// checklistOf returns nil where occurrencesOf does.
func (b *batch) checklistOf(j *jobRow, splitter *stepRow, kind byte) checklist {
	place := b.occurrencesOf(j, splitter, new(flow.Item), "", nil)
	if place == nil {
		return nil
	}
	return append(checklist{'c', kind}, place...)
}

func (c checklist) step(first int64) []byte {
	return binary.BigEndian.AppendUint64(append(slices.Clip(c), 0), uint64(first))
}

func (c checklist) label(item *flow.Item, name string) []byte {
	sum := sha256.Sum256([]byte(rules.ItemLabel(item, name)))
	return slices.Concat([]byte(c), []byte{0}, sum[:])
}

// listWentOut puts the items of a step that went out on j's checklists, from the outermost in.
func (b *batch) listWentOut(j *jobRow, s *stepRow) {
	items := b.lineageOf(s).items()
	for i, key := range items {
		first := b.stepAt(key)
		if first == nil {
			return
		}
		if !slices.Contains(j.WentOutIn, s.job.key) {
			j.WentOutIn = append(j.WentOutIn, s.job.key)
		}
		splitter := b.step(first.From)
		if i == len(items)-1 || rules.ItemLabel(first.Item, first.Name) == "" {
			list := b.checklistOf(j, splitter, itemsOut)
			b.putItem(splitter.address, list.step(key), list, key, j)
			return
		}
		list := b.checklistOf(j, splitter, partsOut)
		b.putItem(splitter.address, list.label(first.Item, first.Name), list, key, j)
	}
}

// mustCompare says that s is a step of an edit whose outputs have not all been compared.
func (s *stepRow) mustCompare() bool {
	return s.job.FirstVersion != 0 && s.Error == nil && !s.Outdated && !s.Compared
}

// compareChunk compares one more chunk of the outputs of s, or concludes if none is left.
func (b *batch) compareChunk(s *stepRow) {
	b.flush()
	var seq int64
	var chunk []stagedOutput
	if b.row(`SELECT seq, body FROM staged WHERE step = $1 AND seq >= $2 ORDER BY seq LIMIT 1`, args{s.key, s.NextChunk}, &seq, decoded{&chunk}) {
		for i := range chunk {
			b.compare(s, &chunk[i])
		}
		b.put(stagedTable, s.key, seq, encode(chunk))
		s.NextChunk = seq + 1
	} else {
		b.concludeComparison(s)
	}
	b.saveStep(s)
}

func (b *batch) compare(s *stepRow, out *stagedOutput) {
	if out.Item == nil {
		return
	}
	tick := func(hash []byte) {
		b.exec(`DELETE FROM items WHERE connector = $1 AND hash = $2`, string(s.address), hash)
	}
	tick(b.checklistOf(s.job, s, partsOut).label(out.Item, out.Name))
	if out.Failure == nil && len(out.To) > 0 {
		out.Unedited = b.takeUnedited(s, *out)
	}
	if out.Unedited == 0 {
		s.Comparison.New++
		return
	}
	tick(b.checklistOf(s.job, s, itemsOut).step(out.Unedited))
}

func (b *batch) concludeComparison(s *stepRow) {
	s.Compared = true
	j, c := s.job, &s.Comparison
	if j.Grown || b.checklistOf(j, s, itemsOut) == nil {
		return
	}
	left := func(kind byte) (n int) {
		list := b.checklistOf(j, s, kind)
		b.row(`SELECT count(*) FROM items WHERE connector = $1 AND hash > $2 AND hash < $3`,
			args{string(s.address), []byte(list), append([]byte(list), 0xff)}, &n)
		return n
	}
	c.LacksSent = left(itemsOut)
	c.Rearranged = j.LacksEntry || c.New > 0 && (b.tookAnotherWay(s) || b.wentOutWholeAfter(s))
	if left(partsOut) > 0 {
		j.LacksEntry = true
		b.saveJob(j)
	}
}

// tookAnotherWay says that items of the file went out without passing the connector of s.
func (b *batch) tookAnotherWay(s *stepRow) bool {
	passed := 0
	for _, job := range s.job.WentOutIn {
		passed += len(b.keys(`SELECT id FROM steps WHERE id BETWEEN $1 AND $2 AND connector || '' = $3 LIMIT 1`, job, job+MaxSteps, string(s.address)))
	}
	if s.Item != nil { // an entry comes here only in the versions that change it
		return passed == 0 && len(s.job.WentOutIn) > 0
	}
	return passed < len(s.job.WentOutIn)
}

// wentOutWholeAfter says that a target to which the items of s go may have the whole file, from before it was split.
func (b *batch) wentOutWholeAfter(s *stepRow) bool {
	now := b.store.wiring.Load()
	if now == nil {
		return false
	}
	after := now.AfterNext(s.address)
	return b.gotEarlierVersion(s.job, func(target flow.ConnectorID) bool { return after[target] })
}

// isLackedThoughSent says that the item with that first step went out, and is not among the outputs of s.
func (b *batch) isLackedThoughSent(s *stepRow, first int64) bool {
	hash := b.checklistOf(s.job, s, itemsOut).step(first)
	return b.row(`SELECT step FROM items WHERE connector = $1 AND hash = $2`, args{string(s.address), hash}, new(int64))
}
