package api

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// An OrderQuery selects an order and a page of its steps.
type OrderQuery struct {
	ID    string `json:"id"`
	Steps string `json:"steps,omitempty" doc:"Which to list: changed, unless it is refused."`
	After int    `json:"after,omitempty" doc:"The value of more on the page before."`
	Paging
}

// An Order is an action on a fixed set of steps, with a page of them.
type Order struct {
	ID      string           `json:"id"`
	Verb    string           `json:"action"`
	State   store.OrderState `json:"state" doc:"open until it is confirmed, then running, then finished."`
	At      time.Time        `json:"at" doc:"When it was confirmed, or while it is open when it was prepared."`
	By      string           `json:"by"`
	Note    string           `json:"note,omitempty"`
	Changed int              `json:"changed" doc:"The steps that it has changed, or is yet to."`
	Refused int              `json:"refused"`
	Results []engine.Result  `json:"results"`
	More    int              `json:"more,omitempty" doc:"Pass it as after for the next page. The last page has none."`
}

func getOrder(ctx context.Context, s *service.Service, q OrderQuery) (Order, error) {
	if q.Steps != "" && q.Steps != "changed" && q.Steps != "refused" {
		return Order{}, badRequest("steps takes changed or refused, not %q", q.Steps)
	}
	o, err := s.Engine.Store().Order(ctx, q.ID)
	if err != nil {
		return Order{}, err
	}
	order := Order{ID: o.ID, Verb: o.Verb, State: o.State, At: o.At, By: o.By, Note: o.Note, Changed: o.Taken(), Refused: o.Left()}
	results, err := s.Engine.OrderResults(ctx, o.ID, q.Steps != "refused", q.After, q.limit()+1)
	order.Results, order.More = cut(results, q.Paging, func(engine.Result) int { return q.After + q.limit() })
	return order, err
}
