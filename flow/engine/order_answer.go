package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// maxResults is the most steps that an Answer lists, of those changed and of those refused.
const maxResults = 100

// An Answer says what an order did, or will do once it is confirmed.
type Answer struct {
	Order    string           `json:"order,omitempty" doc:"The order's ID. A dry run stores none."`
	State    store.OrderState `json:"state,omitempty" doc:"open until it is confirmed, then running, then finished."`
	Repeated bool             `json:"repeated,omitempty" doc:"The order had been confirmed before, so this request added nothing."`
	Changed  int              `json:"changed"`
	Refused  int              `json:"refused"`
	// Results lists the first hundred changed and the first hundred refused.
	Results []Result `json:"results"`
	// Notes say what holds the changed steps back, and what to know before acting.
	Notes []string `json:"notes,omitempty"`
}

// A Result is what an action did to one step, or why it did nothing to a step or job.
type Result struct {
	ID        string           `json:"id"`
	Job       string           `json:"job,omitempty"`
	Connector flow.Address     `json:"connector,omitempty"`
	Name      string           `json:"name,omitempty"`
	State     record.StepState `json:"state,omitempty"`
	Refusal   string           `json:"refusal,omitempty"`
	Note      string           `json:"note,omitempty"`

	Fate store.Fate `json:"-"`
	// Now is the step's state as this is read, and State the one in which the order found or left it.
	Now record.StepState `json:"-"`
}

// tryOrder draws an order without storing it.
func (e *Engine) tryOrder(ctx context.Context, a action, r Request) (Answer, error) {
	var taken, left []store.OrderedStep
	d := e.newDraft(a, r)
	d.keep = func(s store.OrderedStep) error {
		if s.Fate.Taken() && len(taken) < maxResults {
			taken = append(taken, s)
		} else if !s.Fate.Taken() && len(left) < maxResults {
			left = append(left, s)
		}
		return nil
	}
	if err := d.draw(ctx); err != nil {
		return Answer{}, err
	}
	results, err := e.results(ctx, slices.Concat(taken, left))
	return Answer{Changed: d.order.Taken(), Refused: d.order.Left(), Results: results, Notes: e.OrderNotes(ctx, d.order)}, err
}

func (e *Engine) answer(ctx context.Context, o store.Order) (Answer, error) {
	taken, err := e.OrderResults(ctx, o.ID, true, 0, maxResults)
	if err != nil {
		return Answer{}, err
	}
	left, err := e.OrderResults(ctx, o.ID, false, 0, maxResults)
	return Answer{Order: o.ID, State: o.State, Changed: o.Taken(), Refused: o.Left(), Results: append(taken, left...), Notes: e.OrderNotes(ctx, o)}, err
}

// OrderResults returns a page of either the steps that an order takes, or those that it leaves alone.
func (e *Engine) OrderResults(ctx context.Context, id string, taken bool, skip, limit int) ([]Result, error) {
	var steps []store.OrderedStep
	for step, err := range e.store.OrderedSteps(ctx, id, taken, skip) {
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
		if len(steps) == limit {
			break
		}
	}
	return e.results(ctx, steps)
}

func (e *Engine) results(ctx context.Context, steps []store.OrderedStep) ([]Result, error) {
	results := make([]Result, len(steps))
	for i, s := range steps {
		results[i] = Result{ID: s.ID, State: s.State, Fate: s.Fate}
		if s.Fate.Taken() {
			results[i].Note = s.Remark
		} else {
			results[i].Refusal = s.Remark
		}
		if err := e.identify(ctx, &results[i]); err != nil && !errors.Is(err, flow.ErrNotFound) {
			return nil, err
		}
	}
	return results, nil
}

// identify looks up a result's names. An order keeps only IDs, so that names go when retention says.
func (e *Engine) identify(ctx context.Context, r *Result) error {
	if !isStepID(r.ID) {
		job, err := e.store.Summary(ctx, r.ID)
		r.Job, r.Name = job.ID, job.Name
		return err
	}
	step, err := e.store.Step(ctx, r.ID)
	if err == nil {
		r.Job, r.Name, r.Connector, r.Now = step.Job, step.Name, step.Address(), step.State
	}
	return err
}

// OrderNotes says what to know before confirming an order, and what holds its steps back now.
func (e *Engine) OrderNotes(ctx context.Context, o store.Order) (notes []string) {
	if o.Verb != retrying.verb && o.Verb != replaying.verb || o.Taken() == 0 {
		return nil
	}
	if o.Doubtful > 0 && o.Next == 0 {
		notes = append(notes, fmt.Sprintf(
			"Careful: %s may have been delivered. Ask the partner, and confirm what has arrived first.", flow.Plural(o.Doubtful, "step")))
	}
	for _, connector := range o.Connectors {
		if reason := e.heldBack(ctx, connector); reason != "" {
			notes = append(notes, fmt.Sprintf("%s %s, so its steps wait; nothing is lost.", e.addressOf(connector), reason))
		}
	}
	slices.Sort(notes)
	nodes, _ := e.store.Nodes(ctx)
	if !e.Running() && len(nodes) == 0 {
		notes = append(notes, "Waybill is not running, so the steps go when it starts.")
	}
	return notes
}
