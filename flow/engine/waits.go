package engine

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// maxEvidence is the largest answer that is copied into a receipt. A larger one is read from its own job.
const maxEvidence = 1 << 20

// findKeys is the attempt at a Waiter.
func (a *attempt) findKeys(w flow.Waiter, m flow.Message) error {
	keys, err := w.WaitKeys(a.ctx, m)
	if err == nil {
		err = rules.CheckWaitKeys(keys)
	}
	if err == nil {
		a.waits = &keys
	}
	return err
}

// takeAnswers makes an output's answers those of the attempt. Those of an item stay, for a step of its own.
func (a *attempt) takeAnswers(out *flow.Output) error {
	answers := out.Answers
	switch {
	case len(answers) == 0:
		return nil
	case out.Item != nil:
		out.To = []flow.Link{}
		return nil
	}
	out.Answers = nil
	return a.findWaits(answers)
}

// findWaits finds the steps that the attempt's answers are for. They hear them when its end is stored.
func (a *attempt) findWaits(answers []flow.Answer) error {
	if a.binding.Answers == "" {
		return flow.Fail(flow.Denied, "%s names no connector whose files it answers", a.binding.name).WithHint("Name one, or cancel the step.")
	}
	if a.answers == nil {
		a.answers = &store.Answers{At: a.binding.Answers, SHA256: a.Loaded.Sum[:]}
	}
	for _, answer := range answers {
		if answer.Key == "" {
			return flow.Fail(flow.Rejected, "the key is empty").WithHint("If the file is an answer, mend the key.").ThenRetry()
		}
		answer.Reason = a.engine.cleanText(answer.Reason)
		wait, err := a.findWait(answer.Key)
		if err != nil {
			return flow.AsFailure(err)
		}
		if !a.answers.Add(answer, wait) {
			return rules.NoWaitFor(answer.Key, a.engine.addressOf(a.binding.Answers))
		}
	}
	if a.answers.Evidence != nil || a.Loaded.Size() > maxEvidence {
		return nil
	}
	var err error
	a.answers.Evidence, err = flow.ReadAll(a.Loaded)
	return asFailure(err)
}

// findWait returns the step that a key means. A quick partner's answer can overtake the end of the send, and
// would then find nothing, or the key's last file. So such an answer lets the sends that are under way end first.
func (a *attempt) findWait(key string) (store.FoundWait, error) {
	st, at := a.engine.store, a.binding.Answers
	wait, err := st.FindWait(a.ctx, a.Claim, at, key)
	waiter := a.engine.lane(at).binding()
	if err != nil || wait.Waiting || waiter == nil {
		return wait, err
	}
	patience, cancel := context.WithTimeout(a.ctx, min(rules.AnswerLead, a.Received.Add(rules.AnswerLead).Sub(a.engine.now())))
	defer cancel()
	for sending := true; sending && !wait.Waiting; {
		sending, err = st.SendingBetween(a.ctx, waiter.Approach, wait, a.Claim)
		if err != nil {
			return wait, err
		}
		sending = sending && sleep(patience, 20*time.Millisecond)
		wait, err = st.FindWait(a.ctx, a.Claim, at, key)
		if err != nil {
			return wait, err
		}
	}
	if wait.Waiting || wait == (store.FoundWait{}) {
		return wait, nil
	}
	later, err := st.ApproachingBetween(a.ctx, waiter.Approach, at, wait, a.Claim)
	if err != nil {
		return wait, err
	} else if later != nil {
		return wait, rules.MayBeForLater(key, later)
	}
	return st.FindWait(a.ctx, a.Claim, at, key) // one may have begun to wait meanwhile
}

// endListening lets the waits that are due end in silence, once RunOnce has worked all that the sources held.
func (e *Engine) endListening() {
	e.answersRead.Store(true)
	for _, b := range e.bindings() {
		if b.Rule.Waits() {
			b.lane.listen.soon()
		}
	}
}

// onlyWaits says that RunOnce has nothing to do for a connector's steps, which wait for answers or for their first copies.
func (b *binding) onlyWaits(ctx context.Context, steps record.Counts) bool {
	switch {
	case steps.Queued+steps.Sending > 0:
		return false
	case !b.Rule.Remembers:
		return b.Rule.Waits() && steps.Retrying == 0
	}
	for step, err := range b.engine.store.Steps(ctx, store.Filter{ConnectorID: b.Address, States: unfinished}) {
		if err != nil || !step.AwaitsFirstCopy() {
			return false
		}
	}
	return true
}
