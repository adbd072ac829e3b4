package alerts

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// explainShortfall words an open `expect` by how its sources stand now. That is no news, since a source's trouble has its own alert.
func (t *tracker) explainShortfall(ctx context.Context, i *incident) error {
	trouble, err := t.sourceTrouble(ctx, i.Connector)
	if err != nil {
		return err
	}
	f := flow.Failure{Cause: i.Shortfall, Hint: "See whether files are held up before this connector, or never reached the flow."}
	switch {
	case trouble != nil:
		f = flow.Failure{Cause: i.Shortfall + "; " + trouble.Cause, Hint: trouble.Hint, Next: trouble.Next}
	case t.cfg.Node(i.Connector).Type.Role == flow.RoleSource:
		f.Hint = "Ask the sender whether anything was sent, and where to."
	}
	f = t.clean(record.Notice{Failure: f}).Failure
	if f.Cause != i.Cause || f.Hint != i.Hint {
		i.Cause, i.Hint, i.Next, t.changed[i] = f.Cause, f.Hint, f.Next, true
	}
	return nil
}

// sourceTrouble returns why no file can come to a connector, if that is known: a source of its flow is down or paused.
func (t *tracker) sourceTrouble(ctx context.Context, at flow.Address) (trouble *flow.Failure, err error) {
	listings, err := t.store.GetAll(ctx, store.StatePoll)
	if err != nil {
		return nil, err
	}
	paused, err := t.store.GetAll(ctx, store.StatePaused)
	if err != nil {
		return nil, err
	}
	for _, node := range t.cfg.Nodes {
		isSource := node.Type.Role == flow.RoleSource && node.Enabled
		if node.Address != at && (!isSource || !t.leadsTo(node.Address, at)) {
			continue
		}
		var listing rules.FailedListing
		id := t.names.ID(node.Address)
		if err := store.Decode(listings[id], &listing); err != nil {
			return nil, err
		}
		port, unusable := t.condition(node.Address, record.ConditionListen), t.condition(node.Address, record.ConditionUnusable)
		switch {
		case unusable != nil:
			return &flow.Failure{Cause: fmt.Sprintf("%s cannot start: %s", node.Address, unusable.Cause), Hint: unusable.Hint, Next: unusable.Next}, nil
		case paused[id] != nil:
			return flow.Fail(flow.Temporary, "%s is paused", node.Address).
				WithCommand("To let the files come", "waybill resume "+string(node.Address)), nil
		case listing.Failure != nil:
			return flow.Fail(flow.Temporary, "%s is down, and cannot look for files: %s", node.Address, listing.Failure.Cause).
				WithHint("The files may well be there. Mend the source.").ThenRun("waybill check --connect"), nil
		case port != nil:
			return flow.Fail(flow.Temporary, "%s is down, and cannot serve its port: %s", node.Address, port.Cause).
				WithHint("The sender cannot get through. Mend the source."), nil
		}
	}
	return nil, nil
}

// leadsTo says that a blue path goes from one connector to another.
func (t *tracker) leadsTo(from, to flow.Address) bool {
	seen := map[flow.Address]bool{}
	for queue := []flow.Address{from}; len(queue) > 0; queue = queue[1:] {
		if node := t.cfg.Node(queue[0]); node != nil && !seen[node.Address] {
			seen[node.Address] = true
			queue = slices.Concat(queue, node.Rule.Next, node.Links)
		}
	}
	return seen[to]
}
