package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

// An operator's request for a pass goes through the store, since another node may be the one that polls.
// The request is an ID, and it is pending until the answer has that ID.
const (
	statePollRequest = "waybill.poll_request"
	statePollAnswer  = "waybill.poll_answer"
)

const (
	// pollPatience is how long Poll waits to learn how the pass came out, looking every pollLook.
	pollPatience = 15 * time.Second
	pollLook     = 50 * time.Millisecond
)

type pollAnswer struct {
	Request string        `cbor:"1,keyasint"`
	Failure *flow.Failure `cbor:"2,keyasint,omitempty"`
}

// A Pass is what became of an operator's request for one.
type Pass struct {
	Connector flow.Address `json:"connector"`
	// Running says that an engine runs. If none does, the pass is made when one starts.
	Running bool `json:"running"`
	// Ended says that the pass is over. Otherwise it goes on, or waits for room to keep files.
	Ended bool `json:"ended"`
	// Received counts the jobs that the source has made since the request.
	Received int `json:"received"`
	// Failure is why the source could not list.
	Failure *flow.Failure `json:"failure,omitempty"`
	// Closed is set for a connector that makes batches, which has closed the open ones in place of a pass.
	Closed *store.Gathering `json:"closed,omitempty"`
}

func (p Pass) String() string {
	files := flow.Plural(p.Received, "file")
	switch {
	case p.Closed != nil:
		return p.describeClosed()
	case !p.Running:
		return fmt.Sprintf("Waybill is not running, so %s makes the pass when it starts.", p.Connector)
	case p.Failure != nil:
		return fmt.Sprintf("%s could not look for files: %s", p.Connector, p.Failure.Cause)
	case !p.Ended:
		return fmt.Sprintf("%s has taken %s so far, and its pass goes on.", p.Connector, files)
	}
	return fmt.Sprintf("%s has made a pass and taken %s. Any that have yet to settle follow by themselves.", p.Connector, files)
}

// Poll has a source make a pass now, whatever its schedule, and waits a little for the outcome.
func (e *Engine) Poll(ctx context.Context, connector flow.Address, by string) (Pass, error) {
	pass := Pass{Connector: connector}
	b, err := e.find(connector)
	if err != nil {
		return pass, err
	}
	if err := b.canPoll(); err != nil {
		return pass, badRequest{err}
	}
	if b.poll == nil {
		return e.closeBatches(ctx, b, by)
	}
	before, err := e.store.Tallies(ctx)
	if err != nil {
		return pass, err
	}
	request := uuid.Must(uuid.NewV7()).String()
	if err := e.store.Put(ctx, b.Address, statePollRequest, []byte(request)); err != nil {
		return pass, err
	}
	if err := errors.Join(e.store.Refresh(ctx), e.Record(ctx, store.Action{By: by, Verb: "poll", Object: string(connector)})); err != nil {
		return pass, err
	}
	nodes, err := e.store.Nodes(ctx)
	pass.Running = e.Running() || len(nodes) > 0
	if err != nil || !pass.Running {
		return pass, err
	}
	for began := time.Now(); !pass.Ended && time.Since(began) < pollPatience && sleep(ctx, pollLook); {
		answer, err := e.pollAnswer(ctx, b.Address)
		if err != nil {
			return pass, err
		}
		if answer.Request >= request { // a later request's pass serves this one too
			pass.Ended, pass.Failure = true, answer.Failure
		}
	}
	after, err := e.store.Tallies(ctx)
	pass.Received = int(after[b.Address].Received - before[b.Address].Received)
	return pass, err
}

func (b *binding) canPoll() error {
	switch {
	case b.cannotStart() != nil:
		return fmt.Errorf("%s cannot start: %s", b.name, b.cannotStart().Cause)
	case b.poll == nil && b.Rule.Batch.IsZero():
		return fmt.Errorf("%s has the type %s, which does not look for files; name a source that polls, or a batch", b.name, b.Type.Name)
	case !b.Enabled:
		return fmt.Errorf("%s has enabled: false; turn it on in the flow file first", b.name)
	case b.lane.holdReason() != "":
		return fmt.Errorf("%s is paused; first run: waybill resume %s", b.name, b.name)
	}
	return nil
}

func (e *Engine) pollAnswer(ctx context.Context, connector flow.Address) (answer pollAnswer, err error) {
	stored, err := e.store.Get(ctx, connector, statePollAnswer)
	err = errors.Join(err, store.Decode(stored, &answer))
	return answer, err
}

// loadRequest finds out whether an operator waits for a pass.
func (p *poller) loadRequest(ctx context.Context) error {
	request, err := p.engine.store.Get(ctx, p.Address, statePollRequest)
	if err != nil || request == nil {
		return err
	}
	answer, err := p.engine.pollAnswer(ctx, p.Address)
	if err != nil {
		return err
	}
	p.request = ""
	if answer.Request != string(request) {
		p.request = string(request)
	}
	return nil
}

// answerRequest tells the operator, if there is one, how the pass came out.
func (p *poller) answerRequest(ctx context.Context, f *flow.Failure) error {
	if p.request == "" {
		return nil
	}
	answer := pollAnswer{p.request, f}
	p.request = ""
	return p.engine.store.Put(ctx, p.Address, statePollAnswer, store.Encode(answer))
}
