package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A Deadline is a connector's, which runs on while the connector is held.
type Deadline struct {
	// Rule is the deadline in words, such as "2h after they arrived".
	Rule string `json:"rule"`
	// Next is when the first waiting step expires. It is set only while the connector is paused or parked.
	Next time.Time `json:"next,omitzero"`
}

// Warning says what a pause does not hold back, with times as clock words them.
func (d Deadline) Warning(clock func(time.Time) string) string {
	text := "Its deadline runs on: files that still wait " + d.Rule + " fail as expired."
	if !d.Next.IsZero() {
		text += " The first does at " + clock(d.Next) + "."
	}
	return text
}

// deadline returns nil if the connector has none, or is a source, at which no files wait.
func (b *binding) deadline(ctx context.Context) (*Deadline, error) {
	var d Deadline
	switch rule := b.Rule.Deadline; {
	case b.Type.Role == flow.RoleSource:
		return nil, nil
	case rule.After > 0:
		d.Rule = flow.FormatDuration(rule.After) + " after they arrived"
	case rule.Zone != nil:
		d.Rule = fmt.Sprintf("at %02d:%02d", rule.Hour, rule.Minute)
	default:
		return nil, nil
	}
	if b.lane.holdReason() == "" {
		return &d, nil
	}
	read := 0
	for step, err := range b.lane.unfinished(ctx) {
		if err != nil {
			return nil, err
		}
		// Steps are in order of arrival, but those on a red path may have no deadline.
		d.Next = b.Rule.DeadlineOf(&step)
		read++
		if !d.Next.IsZero() || read == watchDepth {
			break
		}
	}
	return &d, nil
}
