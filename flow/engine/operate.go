package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// ErrBadRequest is in the chain of an error that the caller can mend.
var ErrBadRequest = errors.New("bad request")

type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == ErrBadRequest }

// A Request selects steps for an operator's action: by the IDs of jobs and steps, by a filter, or by both, when
// the filter chooses among the steps of those jobs. The steps that it selects are stored as an order.
type Request struct {
	IDs     []string     `json:"ids,omitempty"`
	Filter  store.Filter `json:"filter,omitzero"`
	Order   string       `json:"order,omitempty" doc:"In place of ids and filter: the ID of a prepared order, which this confirms. It is carried out once."`
	Prepare bool         `json:"prepare,omitempty" doc:"Store the selected steps as an order that waits to be confirmed, and change none."`
	Key     string       `json:"key,omitempty" doc:"Your own name for the request. A repeat with the same key gets the first answer, and does nothing."`
	DryRun  bool         `json:"dry_run,omitempty"`
	// Force lifts a deadline that has passed. With a step's own ID it also lets a repeat through.
	Force bool   `json:"force,omitempty"`
	Note  string `json:"note,omitempty"`
	By    string `json:"-"`
	// Seen is the rules.Mark of the one step that the operator had in view. If it is set, no other is taken.
	Seen string `json:"-"`
}

func (r Request) check(verb string) error {
	byIDs, byFilter := len(r.IDs) > 0, FilterFlags(r.Filter) != ""
	switch {
	case r.Order != "" && (byIDs || byFilter || r.Prepare || r.Key != ""):
		return errors.New("an order has its steps already; give it without IDs, filters, prepare or a key")
	case r.Order == "" && !byIDs && !byFilter:
		return fmt.Errorf("say what to %s: the IDs of jobs or steps, or a filter such as --status failed", verb)
	case byIDs && byFilter && (r.Filter.Job != "" || slices.ContainsFunc(r.IDs, isStepID)):
		return errors.New("a filter chooses among the steps of jobs; give either the IDs of steps or filters, not both")
	case r.DryRun && r.Prepare:
		return errors.New("a dry run stores no order; leave out either that or prepare")
	}
	return r.Filter.Check()
}

func isStepID(id string) bool { return !strings.EqualFold(store.JobOf(id), id) }

// An action is retry, confirm, cancel or replay.
type action struct {
	verb string
	// states are those that a job's ID or a filter with no status selects.
	states []record.StepState
	apply  func(rules.Machine, *record.Step, rules.Order) (rules.Changes, error)
}

var (
	retrying   = action{"retry", []record.StepState{record.Failed, record.Retrying, record.AwaitingAck, record.Queued}, rules.Machine.RetryByHand}
	canceling  = action{"cancel", append([]record.StepState{record.Failed, record.Batched}, unfinished...), rules.Machine.Cancel}
	confirming = action{"confirm", []record.StepState{record.Failed}, rules.Machine.Confirm}
	replaying  = action{"replay", nil, rules.Machine.Replay}

	actions = map[string]action{retrying.verb: retrying, canceling.verb: canceling, confirming.verb: confirming, replaying.verb: replaying}
)

// applyTo is apply with the one refusal that depends on how the step was selected.
func (a action) applyTo(m rules.Machine, s *record.Step, o rules.Order) (rules.Changes, error) {
	if a.verb == retrying.verb && s.State == record.Canceled && o.Selected != rules.ByStep {
		return rules.Changes{}, errors.New("a canceled step is retried only by its own ID")
	}
	return a.apply(m, s, o)
}

// doubts says that the action would send again what may have been delivered.
func (a action) doubts(s *record.Step) bool {
	failedInDoubt := s.State == record.Failed && s.Failure.Unknown
	return a.verb == retrying.verb && (failedInDoubt || s.State == record.Canceled && s.Cycle.Unknown)
}

// Retry starts a new cycle for the selected steps, with the same bytes and operation IDs.
func (e *Engine) Retry(ctx context.Context, r Request) (Answer, error) {
	return e.order(ctx, retrying, r)
}

// Confirm records a person's word that the partner has the files of the selected steps, which succeed.
func (e *Engine) Confirm(ctx context.Context, r Request) (Answer, error) {
	return e.order(ctx, confirming, r)
}

// CanConfirm says whether Confirm would take the step by its own ID.
func (e *Engine) CanConfirm(s *record.Step) bool {
	return e.machine(s.ConnectorID).CanConfirm(s, rules.Order{Selected: rules.ByStep}) == nil
}

// Cancel ends the selected steps on purpose, and dismisses failures.
func (e *Engine) Cancel(ctx context.Context, r Request) (Answer, error) {
	return e.order(ctx, canceling, r)
}

// Replay sends finished steps again under new operation IDs. It takes only the IDs of steps.
func (e *Engine) Replay(ctx context.Context, r Request) (Answer, error) {
	if len(r.IDs) == 0 && r.Order == "" || slices.ContainsFunc(r.IDs, func(id string) bool { return !isStepID(id) }) {
		return Answer{}, badRequest{errors.New("replay takes the ID of a step; `waybill show JOB` lists them")}
	}
	return e.order(ctx, replaying, r)
}

// Can says which actions a step would take now.
func (e *Engine) Can(s *record.Step) (retry, cancel, replay bool) {
	m, forced := e.machine(s.ConnectorID), rules.Order{Force: true}
	return m.CanRetry(s, forced) == nil, rules.CanCancel(s) == nil, m.CanReplay(s, forced) == nil
}

func (e *Engine) machine(connector flow.Address) rules.Machine {
	if b := e.lane(connector).binding(); b != nil {
		return b.Rule.At(e.now())
	}
	return new(rules.Rule).At(e.now())
}

// order draws the order that a request asks for, or finds it, and carries it out unless it is only to be shown.
func (e *Engine) order(ctx context.Context, a action, r Request) (Answer, error) {
	if err := r.check(a.verb); err != nil {
		return Answer{}, badRequest{err}
	}
	if r.DryRun && r.Order == "" {
		return e.tryOrder(ctx, a, r)
	}
	o, err := e.orderFor(ctx, a, r)
	if err != nil {
		return Answer{}, fmt.Errorf("nothing was done: %w", err)
	}
	if r.DryRun || r.Prepare {
		return e.answer(ctx, o)
	}
	// A caller who goes away does not leave the order half done.
	ctx = context.WithoutCancel(ctx)
	done, confirmed, err := e.carryOut(ctx, o.ID, store.Confirmation{By: r.By, Note: e.cleanText(r.Note), Force: r.Force})
	if err != nil {
		e.housekeeping.orders.at(e.now().Add(storeRetry))
		return Answer{}, fmt.Errorf("order %s may not have been carried out in full; confirm it again, which does nothing twice: %w", o.ID, err)
	}
	answer, err := e.answer(ctx, done)
	answer.Repeated = !confirmed
	return answer, err
}

// Record notes who did what, in the store and in the application log.
func (e *Engine) Record(ctx context.Context, a store.Action) error {
	a.Object, a.Detail = e.cleanText(a.Object), e.cleanText(a.Detail)
	e.logAction(a)
	return e.store.Record(ctx, a)
}

func (e *Engine) logAction(a store.Action) {
	log := e.log
	if a.Order != "" {
		log = log.With("order", a.Order)
	}
	log.Info("operator action", "action", a.Verb, "by", a.By, "object", e.cleanText(a.Object), "detail", a.Detail)
}
