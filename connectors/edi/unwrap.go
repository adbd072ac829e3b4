package edi

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/flow"
)

// Unwrap is the type `edi.unwrap`.
var Unwrap = flow.Define("edi.unwrap", `Checks the envelopes of X12 and EDIFACT, passes each document on as an item, and acknowledges it.
A bad document, group or interchange fails alone. The partner's own acknowledgments can settle an `+"`ack.wait`"+`. See [EDI](../edi.md).`,
	func(s *unwrapSettings, env flow.Env) *unwrapper { return &unwrapper{s, env} }).
	WithSynonyms("edi", "x12", "edifact", "edi.parse", "edi.split", "edi.receive")

type unwrapper struct {
	*unwrapSettings
	env flow.Env
}

// An arrival is an interchange with what is decided about it.
type arrival struct {
	*interchange
	// refusal is set if it is not for this connector. Since the flow may be at fault, it gets no acknowledgment.
	refusal *flow.Failure
	// repeats is the job in which it has passed before.
	repeats string
}

// An unwrapping is one attempt.
type unwrapping struct {
	*unwrapper
	copier
	ctx      context.Context
	input    flow.Message
	emit     flow.Emit
	arrivals []*arrival
	numbers  numbers
	stem     string
	// items counts those emitted, and failed those among them that fail.
	items, failed int
	// passedBefore counts the documents that an earlier copy of their interchange has brought.
	passedBefore int
	// givenUp has what the steps of earlier copies have given up.
	givenUp map[string]givenUp
	// takeovers is made when the store first asks, which it does only after an earlier copy.
	takeovers map[documentName]flow.Takeover
	// acknowledged are the interchanges that it has written in answer, and verdicts what they say.
	acknowledged []*interchange
	verdicts     []string
}

func (c *unwrapper) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	payload, err := m.Payload.Open()
	if err != nil {
		return err
	}
	defer payload.Close()
	var held memory.Account
	defer held.Close()
	interchanges, err := check(ctx, payload, &held)
	if err != nil {
		return err
	}
	if len(interchanges) == 0 {
		return flow.Fail(flow.Rejected, "the file is empty").WithHint("Have it sent again, or cancel it.")
	}
	u := &unwrapping{
		unwrapper: c, copier: copier{payload, edisyntax.NewReader(nil)}, ctx: ctx, input: m, emit: emit,
		numbers: numbers{}, givenUp: map[string]givenUp{}, stem: strings.TrimSuffix(m.Name, path.Ext(m.Name)),
	}
	for _, i := range interchanges {
		u.arrivals = append(u.arrivals, &arrival{interchange: i, refusal: c.refusalOf(i)})
	}
	if err := u.markRepeats(); err != nil {
		return err
	}
	// A step that throws can be retried once the flow is mended, which a failed item cannot.
	allRefused := !slices.ContainsFunc(u.arrivals, func(a *arrival) bool { return a.refusal == nil })
	if !allRefused {
		if err := u.emitAll(); err != nil {
			return err
		}
	}
	receipt := flow.Output{File: flow.File{Name: m.Name, Payload: m.Payload}, To: []flow.Link{}, Summary: u.summary(interchanges)}
	if err := emit(withRefs(receipt, slices.Concat(interchanges, u.acknowledged))); err != nil || !allRefused {
		return err
	}
	return u.arrivals[0].refusal
}

func (c *unwrapper) refusalOf(i *interchange) *flow.Failure {
	if i.header == nil || i.from.isZero() && i.to.isZero() {
		return flow.Fail(flow.Rejected, "the text at byte %d is no interchange: %s", i.start, i.fault.text).
			WithHint("Have it sent as X12 or EDIFACT in its envelope, or cancel it.")
	}
	switch {
	case !c.Partner.admits(i.from):
		return flow.Fail(flow.Rejected, "%s: %s names a sender other than the partner, %s", i, i.header.Tag(), c.Partner).
			WithHint("If it is the partner's, mend partner in the flow file.").ThenRetry()
	case !c.Local.admits(i.to):
		return flow.Fail(flow.Rejected, "%s: %s names the receiver %s, and we are %s", i, i.header.Tag(), i.to, c.Local).
			WithHint("If it is for us, mend local in the flow file.").ThenRetry()
	case i.isTest && !c.AcceptTest:
		return flow.Fail(flow.Rejected, "%s: %s marks it as a test", i, i.header.Tag()).
			WithHint("If this flow may take tests, set accept_test: true.").ThenRetry()
	case !c.env.HasNext && c.passing(i) > 0:
		return flow.Fail(flow.Rejected, "%s holds documents, and the connector has no next for them", i).
			WithHint("Add next, which may name a discard.").ThenRetry()
	}
	return nil
}

// answers says that a sound document is for the wait, and goes no further.
func (c *unwrapper) answers(d document) bool { return c.AcksFor != "" && d.isAcknowledgment() }

// passes says that a sound document goes down the blue path. A TA1 that only rides along says nothing new.
func (c *unwrapper) passes(i *interchange, d document) bool {
	return !c.answers(d) && !d.passedBefore && (!d.onlyReceipt || len(i.groups) == 1)
}

func (c *unwrapper) passing(i *interchange) (n int) {
	for _, d := range i.sound() {
		if c.passes(i, d) {
			n++
		}
	}
	return n
}

func (u *unwrapping) emitAll() error {
	for _, a := range u.arrivals {
		if a.refusal == nil {
			u.needNumbers(a)
		}
	}
	if err := u.numbers.draw(u.input.Counters); err != nil {
		return err
	}
	for _, a := range u.arrivals {
		if err := u.emitItems(a); err != nil {
			return err
		}
	}
	for _, a := range u.arrivals {
		if err := u.acknowledge(a); err != nil {
			return err
		}
	}
	return nil
}

func (u *unwrapping) needNumbers(a *arrival) {
	if r, due := u.replyTo(a); due {
		r.needNumbers(u.numbers)
	}
	if a.repeats != "" || u.Format != "edi" || u.Split != "document" {
		return
	}
	for g, d := range a.sound() {
		if !u.passes(a.interchange, d) {
			continue
		}
		u.numbers.need(a.route, &a.standard.interchange, 1)
		if g.header != nil {
			u.numbers.need(a.route, &a.standard.group, 1)
		}
	}
}

func (u *unwrapping) summary(interchanges []*interchange) string {
	parts := []string{describe(interchanges)}
	var repeats []string
	for _, a := range u.arrivals {
		if a.repeats != "" {
			repeats = append(repeats, a.repeats)
		}
	}
	switch {
	case len(repeats) == 0:
	case len(u.arrivals) == 1:
		parts = append(parts, "not passed on, since it repeats job "+repeats[0])
	default:
		parts = append(parts, fmt.Sprintf("%s came before, as in job %s, and did not pass again", flow.Plural(len(repeats), "interchange"), repeats[0]))
	}
	if u.passedBefore > 0 {
		parts = append(parts, flow.Plural(u.passedBefore, "document")+" came before, and did not pass again")
	}
	if u.failed > 0 {
		parts = append(parts, flow.Plural(u.failed, "item")+" failed")
	}
	if len(u.verdicts) > 0 {
		parts = append(parts, "acknowledged: "+strings.Join(u.verdicts, ", "))
	}
	return strings.Join(parts, "; ")
}
