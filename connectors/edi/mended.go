package edi

import (
	"crypto/sha256"
	"fmt"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/flow"
)

func (i *interchange) hasFlaws() bool {
	for range i.flaws() {
		return true
	}
	return false
}

// markRepeatedDocuments remembers the documents that pass from these interchanges, and marks those that have passed
// before. So the mended copy of one that was accepted in part brings only what was missing.
func (u *unwrapping) markRepeatedDocuments(interchanges []*interchange) error {
	var documents []*document
	var names []documentName
	var parts []flow.Part
	for _, i := range interchanges {
		// Two groups may hold the same document, and then both count.
		copies := map[[32]byte]int{}
		for _, g := range i.groups {
			for n := range g.documents {
				d := &g.documents[n]
				if g.fault != nil || d.fault != nil || !u.passes(i, *d) {
					continue
				}
				sum, err := u.sumOf(i, *d)
				if err != nil {
					return err
				}
				copies[sum]++
				key := fmt.Sprintf("%s, copy %d of document %x", i.key(), copies[sum], sum)
				documents, names = append(documents, d), append(names, i.nameOf(*d))
				parts = append(parts, flow.Part{Key: key, SHA256: sum})
			}
		}
	}
	if len(parts) == 0 {
		return nil
	}
	earlier, err := u.input.Parts.FindRepeats(parts, u.RepeatWindow)
	if err != nil {
		return err
	}
	for n, d := range documents {
		if earlier[n].SameBytes && !u.isWanting(names[n], earlier[n]) {
			d.passedBefore = true
			u.passedBefore++
		}
	}
	return nil
}

func (c *copier) sumOf(i *interchange, d document) (sum [32]byte, err error) {
	hash := sha256.New()
	err = c.each(i, d, func(s *edisyntax.Segment) error {
		_, err := fmt.Fprintf(hash, "%s\n", s.Data)
		return err
	})
	return [32]byte(hash.Sum(nil)), err
}
