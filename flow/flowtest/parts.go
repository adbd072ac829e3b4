package flowtest

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// newParts takes every part for a new one.
type newParts struct{}

func (newParts) FindRepeats(parts []flow.Part, _ time.Duration) ([]flow.EarlierPart, error) {
	return make([]flow.EarlierPart, len(parts)), nil
}

func (newParts) TakeOver(func(flow.Header) flow.Takeover) {}
