package ack

import (
	"context"
	"strings"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Match is the type `ack.match`.
var Match = flow.Define("ack.match", `Reads a file as the partner's answer to one that waits at an `+"`ack.wait`"+`.
An answer that neither accepts nor refuses is pending, and the wait goes on. One for which no file has waited is retried, since it may be early.
Whatever it says, an answer that has found its file goes on to `+"`next`"+`, if there is one.
See [answers that come as files](../answers.md).`,
	func(s *matchSettings, _ flow.Env) *matcher { return &matcher{s} })

type matchSettings struct {
	For      flow.WaitLink        `yaml:"for" required:"true" doc:"The ack.wait at which the files wait: a name in this flow, or other-flow/name."`
	Key      expression.Key       `yaml:"key" required:"true" doc:"An expression for the key of the file that this answers, such as xpath(\"//OrgnlMsgId\")."`
	Accepted expression.Condition `yaml:"accepted" doc:"The condition under which the answer accepts. Without it, any answer that does not refuse accepts."`
	Refused  expression.Condition `yaml:"refused" doc:"The condition under which the answer refuses. It wins over accepted."`
	Reason   expression.Value     `yaml:"reason" doc:"An expression for the partner's words: the cause of a refusal, or a note on any other answer."`
}

func (*matchSettings) Traits() flow.Traits {
	return flow.Traits{Workers: workers, Repeat: flow.RepeatSafe, NeedsNoNext: true}
}

type matcher struct{ *matchSettings }

func (c *matcher) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	scope := expression.NewScope(ctx, m)
	defer scope.Close()
	key, err := c.Key.Sole(scope)
	if err != nil {
		return err
	}
	answer, err := c.read(ctx, scope, key, m.Payload.Size() == 0)
	if err == nil {
		err = emit(flow.Output{File: flow.File{Name: m.Name, Header: m.Header, Payload: m.Payload}, Answers: []flow.Answer{answer}})
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	failure := flow.AsFailure(err)
	failure.AnswerKey = key
	return failure
}

func (c *matcher) read(ctx context.Context, scope *expression.Scope, key string, isEmpty bool) (flow.Answer, error) {
	verdict, err := c.verdict(scope, isEmpty)
	if err != nil {
		return flow.Answer{}, err
	}
	// Most answers have no reason, and a verdict must not be lost for want of one.
	reason, err := c.Reason.Data(scope)
	if err != nil {
		flow.Note(ctx, "the reason is left out: %v", err)
	}
	return flow.Answer{Key: key, Verdict: verdict, Reason: strings.Join(wordsOf(reason), "; ")}, nil
}

// wordsOf returns all the texts in a value, since partners often give a list of errors.
func wordsOf(value expression.Data) (words []string) {
	if text := strings.TrimSpace(value.Text); text != "" {
		return []string{text}
	}
	for _, member := range value.Members {
		words = append(words, wordsOf(member.Data)...)
	}
	return words
}

func (c *matcher) verdict(scope *expression.Scope, isEmpty bool) (flow.Verdict, error) {
	refused, err := c.Refused.HoldsAnywhere(scope)
	if err != nil || refused {
		return flow.AnswerRefuses, err
	}
	if c.Accepted.IsZero() && scope.HasRead() && isEmpty {
		return "", flow.Fail(flow.Rejected, "the answer is empty, so it cannot be seen not to refuse").
			WithHint("Ask the partner for it again. If an empty file accepts, say so in accepted.").ThenRetry()
	}
	if c.Accepted.IsZero() {
		return flow.AnswerAccepts, nil
	}
	accepted, err := c.Accepted.HoldsThroughout(scope)
	if err != nil || accepted {
		return flow.AnswerAccepts, err
	}
	return flow.AnswerPends, nil
}
