package edi

import (
	"context"
	"io"
	"math"
	"slices"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/flow"
)

// check finds the interchanges of a file. One that was cut off runs into the next, so the file is then read again in pieces.
func check(ctx context.Context, payload flow.PayloadReader, held *memory.Account) ([]*interchange, error) {
	c := newChecker(held)
	if err := c.read(ctx, edisyntax.NewReader(payload)); err != nil {
		return nil, err
	}
	var cuts []int64
	for _, i := range c.interchanges {
		found, err := i.cuts(payload)
		if err != nil {
			return nil, err
		}
		cuts = append(cuts, found...)
	}
	if len(cuts) == 0 {
		return c.interchanges, nil
	}
	c = newChecker(held)
	var start int64
	for _, end := range append(cuts, math.MaxInt64) {
		if err := c.read(ctx, edisyntax.NewReaderAt(payload, start, end)); err != nil {
			return nil, err
		}
		start = end
	}
	return c.interchanges, nil
}

// cuts returns where other interchanges begin inside a faulty one. What a sound document holds is only its content.
func (i *interchange) cuts(payload io.ReaderAt) ([]int64, error) {
	if i.fault == nil {
		return nil, nil
	}
	headers, err := edisyntax.FindHeaders(payload, i.start, i.end)
	var cuts []int64
	for _, g := range i.groups {
		for _, d := range g.documents {
			if d.fault == nil {
				before, _ := slices.BinarySearch(headers, d.start)
				after, _ := slices.BinarySearch(headers, d.end)
				cuts, headers = append(cuts, headers[:before]...), headers[after:]
			}
		}
	}
	return append(cuts, headers...), err
}
