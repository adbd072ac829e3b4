package store

import (
	"context"
	"fmt"
	"iter"

	"github.com/waybill-flow/waybill/flow"
)

const (
	selectOrder      = `SELECT body FROM orders WHERE id = $1 AND state <> 'drawing'`
	selectOrderByKey = `SELECT body FROM orders WHERE request_key = $1`
)

func noSuchOrder(id string) error {
	return fmt.Errorf("order %q %w; one that has done nothing is removed after a day, so select the steps again", id, flow.ErrNotFound)
}

// Order returns the order with that ID.
func (s *Store) Order(ctx context.Context, id string) (o Order, err error) {
	found, err := s.readers.row(ctx, selectOrder, args{searchable(id)}, decoded{&o})
	if err == nil && !found {
		err = noSuchOrder(id)
	}
	return o, err
}

// OrderByKey returns the order that a request with that key has drawn.
func (s *Store) OrderByKey(ctx context.Context, key string) (o Order, found bool, err error) {
	found, err = s.readers.row(ctx, selectOrderByKey, args{key}, decoded{&o})
	return o, found, err
}

// RunningOrders returns the IDs of the orders that are confirmed and not finished, oldest first.
func (s *Store) RunningOrders(ctx context.Context) (ids []string, err error) {
	err = s.readers.each(ctx, `SELECT id FROM orders WHERE state = 'running' ORDER BY at`, nil, collect(&ids))
	return ids, err
}

// OrderedSteps yields either the steps that an order takes or those that it leaves alone, but for the first skip.
func (s *Store) OrderedSteps(ctx context.Context, id string, taken bool, skip int) iter.Seq2[OrderedStep, error] {
	column := "left_alone"
	if taken {
		column = "taken"
	}
	part := -1
	return paged(func() (page []OrderedStep, err error) {
		for {
			var count int
			found, err := s.readers.row(ctx, `SELECT part, `+column+` FROM order_parts WHERE order_id = $1 AND part > $2 AND `+column+` > 0
				ORDER BY part LIMIT 1`, args{id, part}, &part, &count)
			if !found || err != nil {
				return nil, err
			}
			if count > skip {
				break
			}
			skip -= count
		}
		var steps []OrderedStep
		_, err = s.readers.row(ctx, `SELECT body FROM order_parts WHERE order_id = $1 AND part = $2`, args{id, part}, decoded{&steps})
		for _, step := range steps {
			if step.Fate.Taken() == taken {
				page = append(page, step)
			}
		}
		page, skip = page[min(skip, len(page)):], 0
		return page, err
	})
}
