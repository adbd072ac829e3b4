package store

import (
	"cmp"
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// PutOrderPart stores an order with at most Chunk further steps, which it has counted. The last call has the
// state OrderOpen. If another order has taken the same key by then, that one takes the place of o.
func (s *Store) PutOrderPart(ctx context.Context, o *Order, steps []OrderedStep) error {
	o.Parts++
	o.At = s.Now()
	var earlier Order
	err := s.write(ctx, func(b *batch) error {
		earlier = Order{}
		if o.Key != "" && b.row(selectOrderByKey, args{o.Key}, decoded{&earlier}) {
			return nil
		}
		b.putOrderPart(o.ID, o.Parts-1, steps)
		b.putOrder(o)
		return nil
	})
	if earlier.ID != "" {
		*o = earlier
	}
	return err
}

// An OrderTransition is a Transition that also decides the fate of the step in its order.
type OrderTransition func(*Order, *OrderedStep, rules.Machine, *record.Step) rules.Changes

// OrderProgress is what one operation did to an order.
type OrderProgress struct {
	Order Order
	// Confirmed says that it was this operation which confirmed the order.
	Confirmed bool
	// Advanced is false if the order had finished. Otherwise Steps are those of the part that it carried out.
	Advanced bool
	Steps    []OrderedStep
	Part     int
}

// AdvanceOrder carries out the next part of an order, having confirmed the order if that is still open.
func (s *Store) AdvanceOrder(ctx context.Context, id string, word Confirmation, change OrderTransition) (p OrderProgress, err error) {
	err = s.write(ctx, func(b *batch) error {
		p = OrderProgress{}
		o := &p.Order
		if !b.row(selectOrder, args{id}, decoded{o}) || o.State == OrderFinished {
			return nil
		}
		if o.State == OrderOpen {
			word.Note, word.Force = cmp.Or(word.Note, o.Note), word.Force || o.Force
			o.State, o.At, o.Confirmation, p.Confirmed = OrderRunning, b.now, word, true
		}
		p.Advanced, p.Part = true, o.Next
		p.Steps = b.rewriteOrderPart(o, p.Part, func(steps []OrderedStep) { b.carryOutSteps(o, steps, change) })
		o.Next++
		if o.Next == o.Parts {
			o.State = OrderFinished
		}
		b.putOrder(o)
		return nil
	})
	if err == nil && p.Order.ID == "" {
		err = noSuchOrder(id)
	}
	return p, err
}

func (b *batch) carryOutSteps(o *Order, steps []OrderedStep, change OrderTransition) {
	var due []*OrderedStep
	var keys []int64
	for i := range steps {
		if fate := steps[i].Fate; fate == FateReady || fate.NeedsForce() && o.Force {
			_, key := parseID(steps[i].ID)
			due, keys = append(due, &steps[i]), append(keys, key)
		}
	}
	b.loadSteps(keys)
	for _, ordered := range due {
		step := b.step(ordered.ID)
		if step == nil {
			ordered.Fate, ordered.Remark = FateRefused, "retention has removed the file in the meantime"
			continue
		}
		b.apply(step, func(m rules.Machine, s *record.Step) rules.Changes { return change(o, ordered, m, s) })
	}
}

// AmendOrder replaces the steps of a part that has been carried out, with what was learned of them afterwards.
func (s *Store) AmendOrder(ctx context.Context, id string, part int, amended []OrderedStep) (o Order, err error) {
	err = s.write(ctx, func(b *batch) error {
		o = Order{}
		if b.row(selectOrder, args{id}, decoded{&o}) {
			b.rewriteOrderPart(&o, part, func(steps []OrderedStep) { copy(steps, amended) })
			b.putOrder(&o)
		}
		return nil
	})
	return o, err
}

func (b *batch) rewriteOrderPart(o *Order, part int, edit func([]OrderedStep)) (steps []OrderedStep) {
	b.row(`SELECT body FROM order_parts WHERE order_id = $1 AND part = $2`, args{o.ID, part}, decoded{&steps})
	o.count(steps, -1)
	edit(steps)
	o.count(steps, 1)
	b.putOrderPart(o.ID, part, steps)
	return steps
}

func (b *batch) putOrderPart(id string, part int, steps []OrderedStep) {
	taken := 0
	for _, s := range steps {
		if s.Fate.Taken() {
			taken++
		}
	}
	b.exec(`INSERT INTO order_parts (order_id, part, taken, left_alone, body) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (order_id, part) DO UPDATE SET `+replacing("taken", "left_alone", "body"), id, part, taken, len(steps)-taken, encode(steps))
}

// putOrder also keeps the order's entry among the actions true, so that no step is changed off the record.
func (b *batch) putOrder(o *Order) {
	switch done := o.Counts[FateDone]; {
	case done > 0 && o.Action == 0:
		b.row(`INSERT INTO actions (at, body) VALUES ($1, $2) RETURNING seq`, args{o.At.UnixNano(), encode(o.Entry())}, &o.Action)
	case done > 0:
		b.exec(`UPDATE actions SET body = $1 WHERE seq = $2`, encode(o.Entry()), o.Action)
	case o.Action != 0:
		b.exec(`DELETE FROM actions WHERE seq = $1`, o.Action)
		o.Action = 0
	}
	var key any
	if o.State != OrderDrawing {
		key = optional(o.Key)
	}
	b.exec(`INSERT INTO orders (id, request_key, state, at, action_seq, body) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET `+replacing("request_key", "state", "at", "action_seq", "body"),
		o.ID, key, string(o.State), o.At.UnixNano(), o.Action, encode(o))
}

// PruneOrders removes the orders from before cutoff that are neither running nor named by an action.
func (s *Store) PruneOrders(ctx context.Context, cutoff time.Time) error {
	const (
		unwanted     = `at < $1 AND state <> 'running' AND NOT EXISTS (SELECT 1 FROM actions WHERE seq = action_seq)`
		partsAtATime = 20
	)
	var ids []string
	err := s.readers.each(ctx, `SELECT id FROM orders WHERE `+unwanted, args{cutoff.UnixNano()}, collect(&ids))
	for err == nil && len(ids) > 0 {
		var left []string
		err = s.write(ctx, func(b *batch) error {
			left = ids
			for budget := int64(partsAtATime); budget > 0 && len(left) > 0; {
				// From here nobody can confirm it.
				b.exec(`UPDATE orders SET state = 'drawing', request_key = NULL WHERE `+unwanted+` AND id = $2`, cutoff.UnixNano(), left[0])
				budget -= b.changes(`DELETE FROM order_parts WHERE order_id = $1 AND part IN (SELECT part FROM order_parts, orders
					WHERE order_id = $1 AND id = $1 AND state = 'drawing' LIMIT $2)`, left[0], budget)
				if budget > 0 {
					b.exec(`DELETE FROM orders WHERE id = $1 AND state = 'drawing'`, left[0])
					left = left[1:]
				}
			}
			return nil
		})
		ids = left
	}
	return err
}
