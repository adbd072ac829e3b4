package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

var taken = rules.Result{Receipt: flow.Receipt{AwaitAck: true}}

func twoAttempts(fallback flow.Address) *rules.Rule {
	return &rules.Rule{
		Retry:  rules.Retry{MaxAttempts: 2, Delays: []time.Duration{time.Minute}, Classes: retried},
		Resend: rules.Resend{Interval: time.Minute, MaxAttempts: 1}, Fallback: fallback,
	}
}

// attempt makes the step's next attempt when it is due.
func attempt(rule *rules.Rule, s *record.Step, r rules.Result) {
	m := rule.At(s.Due)
	m.Start(s, "a")
	m.Finish(s, "a", r)
}

func otherDigest() *flow.Failure { return flow.Fail(flow.Denied, "another digest").MayHaveDelivered() }

func TestAnAckThatLeavesDoubtStopsTheFallback(t *testing.T) {
	for name, first := range map[string]rules.Result{"awaiting its ack": taken, "retrying": busy} {
		rule, s := twoAttempts("f/spare"), &record.Step{State: record.Queued, Due: epoch}
		attempt(rule, s, first)
		rule.At(epoch).Ack(s, flow.Receipt{}, otherDigest())
		attempt(rule, s, busy)
		if s.State != record.Failed || !s.Failure.Unknown {
			t.Errorf("%s: the step is %s with %#v", name, s.State, s.Failure)
		}
	}
}

func TestAnAckThatLeavesDoubtAfterTheThrow(t *testing.T) {
	for _, fallback := range []flow.Address{"", "f/spare"} {
		rule, s := twoAttempts(fallback), &record.Step{State: record.Queued, Due: epoch}
		attempt(rule, s, busy)
		attempt(rule, s, busy)
		alerted := rules.Contradiction(s, otherDigest()) != nil
		rule.At(epoch).Ack(s, flow.Receipt{}, otherDigest())
		if alerted != (fallback != "") || s.Failure.Unknown != (fallback == "") {
			t.Errorf("with the fallback %q, alerted is %v and the failure %#v", fallback, alerted, s.Failure)
		}
	}
}

func TestAnAckThatLeavesDoubtDoesNotContradictASuccess(t *testing.T) {
	if f := rules.Contradiction(&record.Step{State: record.Succeeded}, otherDigest()); f != nil {
		t.Errorf("got %v", f)
	}
}

func TestSilenceIsNotBlamedOnceAnAckHasCome(t *testing.T) {
	for attemptsBefore := 1; attemptsBefore <= 3; attemptsBefore++ {
		rule, s := twoAttempts(""), &record.Step{State: record.Queued, Due: epoch}
		rule.Resend.MaxAttempts = 2
		for range attemptsBefore {
			attempt(rule, s, taken)
		}
		rule.At(epoch).Ack(s, flow.Receipt{}, flow.Fail(flow.Denied, "no such key").WithHint("Send the key."))
		for s.State != record.Failed {
			attempt(rule, s, taken)
		}
		if f := s.Failure; !strings.Contains(f.Cause, "no such key") || !strings.HasPrefix(f.Hint, "Send the key.") {
			t.Errorf("refused after %d attempts: got %#v", attemptsBefore, f)
		}
	}
}
