package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// orderFor returns the order that a request names by its ID or its key, or else stores a new one.
func (e *Engine) orderFor(ctx context.Context, a action, r Request) (store.Order, error) {
	if r.Order != "" {
		o, err := e.store.Order(ctx, r.Order)
		if err == nil && o.Verb != a.verb {
			err = badRequest{fmt.Errorf("order %s is one to %s, not to %s", o.ID, o.Verb, a.verb)}
		}
		return o, err
	}
	d := e.newDraft(a, r)
	if r.Key == "" {
		return d.save(ctx)
	}
	request := hashOf(a.verb, slices.Sorted(slices.Values(r.IDs)), FilterFlags(r.Filter), r.Force)
	d.order.Key, d.order.Request = hashOf(r.Key), request
	o, found, err := e.store.OrderByKey(ctx, d.order.Key)
	if err == nil && !found {
		o, err = d.save(ctx)
	}
	if err == nil && o.Request != request {
		err = badRequest{fmt.Errorf("the key was used for another request, which became order %s; use a new key", o.ID)}
	}
	return o, err
}

func hashOf(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

// A draft is an order whose steps are being drawn.
type draft struct {
	engine  *Engine
	action  action
	request Request
	order   store.Order
	// keep is given each step, once the order has counted it.
	keep func(store.OrderedStep) error
	// drawn keeps a step that two IDs select from being taken twice.
	drawn map[string]bool
}

func (e *Engine) newDraft(a action, r Request) *draft {
	d := &draft{engine: e, action: a, request: r, order: store.NewOrder(a.verb), drawn: map[string]bool{}}
	d.order.Shown = r.Prepare
	d.order.Confirmation = store.Confirmation{By: r.By, Note: e.cleanText(r.Note), Force: r.Force}
	if len(r.IDs) == 0 {
		d.order.Flags = e.cleanText(FilterFlags(r.Filter))
	}
	return d
}

// errDrawnAlready ends a draft whose key another has taken in the meantime.
var errDrawnAlready = errors.New("the order has been drawn already")

// save draws the steps into the store, and returns the order.
func (d *draft) save(ctx context.Context) (store.Order, error) {
	var part []store.OrderedStep
	d.keep = func(s store.OrderedStep) error {
		part = append(part, s)
		if len(part) < store.Chunk {
			return nil
		}
		err := d.engine.store.PutOrderPart(ctx, &d.order, part)
		part = nil
		if err == nil && d.order.State != store.OrderDrawing {
			return errDrawnAlready
		}
		return err
	}
	err := d.draw(ctx)
	if errors.Is(err, errDrawnAlready) {
		return d.order, nil
	} else if err != nil {
		return store.Order{}, err
	}
	d.order.State = store.OrderOpen
	err = d.engine.store.PutOrderPart(ctx, &d.order, part)
	return d.order, err
}

func (d *draft) draw(ctx context.Context) error {
	filter := d.request.Filter
	filter.States = d.action.states
	if len(d.request.IDs) == 0 {
		for step, err := range d.engine.store.Steps(ctx, filter) {
			if err == nil {
				err = d.addStep(step, rules.ByFilter)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	// A step's own ID allows more than its job's, so it comes first.
	ids := slices.Compact(slices.Sorted(slices.Values(d.request.IDs)))
	for _, ofSteps := range []bool{true, false} {
		for _, id := range ids {
			if isStepID(id) != ofSteps {
				continue
			}
			if err := d.drawID(ctx, id, filter); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) drawID(ctx context.Context, id string, filter store.Filter) error {
	job, err := d.engine.store.Summary(ctx, id)
	switch {
	case errors.Is(err, flow.ErrNotFound):
		return d.refuse(d.engine.cleanText(id), "there is no such job or step; retention may have removed it")
	case err != nil:
		return err
	case job.PayloadsRemoved:
		return d.refuse(id, "retention has removed the file, and keeps only its record; to send it again, submit it")
	case !isStepID(id):
		return d.drawJob(ctx, job, filter)
	}
	step, err := d.engine.store.Step(ctx, id)
	if err != nil {
		return err
	}
	return d.addStep(step, rules.ByStep)
}

func (d *draft) drawJob(ctx context.Context, job record.Job, filter store.Filter) error {
	// A job is listed under its source, where it has no steps.
	if source := flow.At(job.Flow, job.Source); filter.Status == "" && filter.Names(source) && d.engine.isSource(source) {
		filter.Connector = ""
	}
	// For confirm, a job's ID also selects its waits for an answer.
	withWaits := d.action.verb == confirming.verb && filter.Status == ""
	if withWaits {
		filter.States = append([]record.StepState{record.AwaitingAck}, filter.States...)
	}
	onlyHeld, err := d.confirmsOnlyHeld(ctx, job.ID, filter)
	if err != nil {
		return err
	}
	found := false
	for step, err := range d.engine.stepsOfJob(ctx, job.ID, filter) {
		if err != nil {
			return err
		}
		if withWaits && step.State == record.AwaitingAck && step.Wait == nil {
			continue
		}
		// Were it to wait again, it would take the key and the answer of its correction.
		isWaitBeforeEdit := step.Job != job.ID && step.Wait != nil
		if isWaitBeforeEdit && d.action.verb != canceling.verb || onlyHeld && !rules.HoldsBack(&step) {
			continue
		}
		found = true
		if err := d.addStep(step, rules.ByJob); err != nil {
			return err
		}
	}
	switch {
	case found:
		return nil
	case FilterFlags(filter) != "":
		return d.refuse(job.ID, "among the steps that match the filter, the job has none to "+d.action.verb)
	}
	return d.refuse(job.ID, d.action.nothingIn(job))
}

// confirmsOnlyHeld says that the order confirms a job which holds messages back. A person does that to skip those,
// and does not mean that the job's other files have arrived or been accepted.
func (d *draft) confirmsOnlyHeld(ctx context.Context, job string, filter store.Filter) (bool, error) {
	if d.action.verb != confirming.verb {
		return false, nil
	}
	for step, err := range d.engine.stepsOfJob(ctx, job, filter) {
		if err != nil || rules.HoldsBack(&step) {
			return true, err
		}
	}
	return false, nil
}

func (e *Engine) isSource(connector flow.Address) bool {
	node := e.Config().Node(connector)
	return node != nil && node.Type.Role == flow.RoleSource
}

// stepsOfJob includes the earlier versions of an edited file, in which its unchanged items go on.
func (e *Engine) stepsOfJob(ctx context.Context, id string, filter store.Filter) iter.Seq2[record.Step, error] {
	return func(yield func(record.Step, error) bool) {
		jobs, err := e.store.WithEarlierEdits(ctx, id)
		if err != nil {
			yield(record.Step{}, err)
			return
		}
		for _, job := range jobs {
			filter.Job = job
			for step, err := range e.store.Steps(ctx, filter) {
				if !yield(step, err) {
					return
				}
			}
		}
	}
}

func (d *draft) addStep(step record.Step, selected rules.Selection) error {
	if selected != rules.ByFilter {
		if d.drawn[step.ID] {
			return nil
		}
		d.drawn[step.ID] = true
	}
	ordered := store.OrderedStep{ID: step.ID, Selected: selected, Drawn: rules.StandingOf(&step), State: step.State}
	ordered.Fate, ordered.Remark = d.judge(step, selected)
	if ordered.Fate != store.FateReady {
		return d.add(ordered)
	}
	if d.action.doubts(&step) {
		d.order.Doubtful++
		ordered.Remark = mayHaveIt
	} else if step.Replayed && (d.action.verb == replaying.verb || d.action.verb == retrying.verb) {
		ordered.Remark = "it has been replayed before"
	}
	if !slices.Contains(d.order.Connectors, step.ConnectorID) {
		d.order.Connectors = append(d.order.Connectors, step.ConnectorID)
	}
	return d.add(ordered)
}

// judge tries the action on copies of the step. It returns the reason with any fate but FateReady.
func (d *draft) judge(step record.Step, selected rules.Selection) (store.Fate, string) {
	if seen := d.request.Seen; seen != "" && seen != rules.Mark(&step) {
		return store.FateChanged, "it has changed since it was shown"
	}
	try := func(force bool) error {
		trial := step
		_, err := d.action.applyTo(d.engine.machine(step.ConnectorID), &trial, rules.Order{Force: force, Selected: selected})
		return err
	}
	refusal := try(d.request.Force)
	switch {
	case refusal == nil:
		return store.FateReady, ""
	case try(true) != nil:
		return store.FateRefused, refusal.Error()
	case errors.Is(refusal, rules.ErrLate):
		return store.FateLate, refusal.Error()
	}
	return store.FateOvertaken, refusal.Error()
}

// refuse adds an ID that selects no step.
func (d *draft) refuse(id, reason string) error {
	return d.add(store.OrderedStep{ID: id, Fate: store.FateRefused, Remark: reason})
}

func (d *draft) add(s store.OrderedStep) error {
	d.order.Add(s)
	return d.keep(s)
}

func (a action) nothingIn(job record.Job) string {
	switch {
	case job.Counts.Batched > 0:
		return "nothing in the job has failed, and it waits in a batch; to see which, run: waybill show " + job.ID
	case a.verb == canceling.verb:
		return "the job has no unfinished or failed step"
	case a.verb == confirming.verb:
		return "nothing in the job has failed; a step that waits or was canceled is confirmed only by its own ID"
	case job.Counts.Sending > 0:
		return "nothing in the job has failed, and it is being sent now; to reset that step's cycle, retry it by its own ID"
	case job.Counts.Canceled > 0:
		return "nothing in the job has failed; a canceled step is retried only by its own ID"
	}
	return "the job has succeeded; to send a step again under a new operation ID, use replay"
}
