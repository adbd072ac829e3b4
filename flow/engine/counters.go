package engine

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// Draw makes an attempt the flow.Counters of its message.
func (a *attempt) Draw(d flow.Draw) (int64, error) {
	defer a.Progress()
	first, err := a.engine.store.Draw(a.ctx, a.Claim, d)
	return first, asFailure(err)
}

// A CounterChange sets a counter's next number.
type CounterChange struct {
	store.Counter
	Force bool   `json:"force,omitempty" doc:"Allows a lower number, which may have been used, or a name with spaces that no connector is known to use."`
	By    string `json:"-"`
}

// ownCounter matches the names that can only be a connector's address.
var ownCounter = regexp.MustCompile(`^[^\s/]+/[^\s/]+$`)

// SetCounter has a counter go on from another number, such as an old system's. It need not exist yet.
func (e *Engine) SetCounter(ctx context.Context, c CounterChange) error {
	switch {
	case strings.TrimSpace(c.Name) == "":
		return fmt.Errorf("%w: name a counter", ErrBadRequest)
	case c.Next < 1 || c.Next > rules.MaxNumber:
		return fmt.Errorf("%w: a counter's next number must be from 1 to %d", ErrBadRequest, rules.MaxNumber)
	case ownCounter.MatchString(c.Name):
		if _, err := e.find(flow.Address(c.Name)); err != nil {
			return err
		}
	case strings.Contains(c.Name, " ") && !c.Force:
		if err := e.knowsCounter(ctx, c.Name); err != nil {
			return err
		}
	}
	was, err := e.store.SetCounter(ctx, c.Counter, c.Force)
	if err != nil {
		return err
	}
	if c.Next < was && !c.Force {
		return fmt.Errorf("%w: the counter stands at %d, so %d may have been used; to set it back all the same, add --force", ErrBadRequest, was, c.Next)
	}
	return e.Record(ctx, store.Action{By: c.By, Verb: "counters set", Object: c.Name, Detail: fmt.Sprintf("from %d to %d", was, c.Next)})
}

// knowsCounter refuses a name that nothing has used or declares. Under a mistyped one, the real counter would begin at 1.
func (e *Engine) knowsCounter(ctx context.Context, name string) error {
	used, err := e.store.Counters(ctx)
	if err != nil || slices.ContainsFunc(used, func(c store.Counter) bool { return c.Name == name }) {
		return err
	}
	for _, b := range e.bindings() {
		if slices.Contains(b.Traits.Counters, name) {
			return nil
		}
	}
	return fmt.Errorf("%w: no connector is known to use the counter %q; copy its name from waybill explain or, if it is right, add --force", ErrBadRequest, name)
}
