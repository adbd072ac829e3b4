// Package branch routes messages by conditions.
//
// The connector type [Connector] is supported for use outside this module. Other exported names may
// change.
package branch

import (
	"context"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `branch`.
var Connector = flow.Define("branch", `Passes a message on, unchanged, by the first condition that it meets.
Conditions are [expressions](../expressions.md) over its name, its headers, its content and, on a red path, the error.
A message that meets none goes to `+"`else`"+`, or without one throws as rejected.`,
	func(s *settings, _ flow.Env) *router { return &router{s} })

type settings struct {
	When []route     `yaml:"when" required:"true" doc:"The routes, tried in order."`
	Else []flow.Link `yaml:"else" doc:"Where a message goes that meets no condition."`
}

type route struct {
	If expression.Condition `yaml:"if" required:"true" doc:"The condition, such as ext == '.xml' && size > 10 * MiB."`
	To []flow.Link          `yaml:"to" required:"true" doc:"Where a message goes that meets it."`
}

// Traits asks for many workers, since a choice takes far less time than its commit.
func (*settings) Traits() flow.Traits {
	return flow.Traits{Workers: 64, Repeat: flow.RepeatSafe, KeepsPayload: true}
}

func (r *route) Check(flow.Site) []flow.Problem {
	if len(r.To) == 0 {
		return []flow.Problem{{Key: "to", Text: "to needs a connector"}}
	}
	return nil
}

type router struct{ *settings }

func (r *router) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	to, err := r.choose(ctx, m)
	if err != nil {
		return err
	}
	return emit(flow.Output{File: flow.File{Name: m.Name, Header: m.Header, Payload: m.Payload}, To: to})
}

func (r *router) choose(ctx context.Context, m flow.Message) ([]flow.Link, error) {
	scope := expression.NewScope(ctx, m)
	defer scope.Close()
	for _, route := range r.When {
		holds, err := route.If.Holds(scope)
		if err != nil {
			return nil, err
		}
		if holds {
			flow.Note(ctx, "met %s", route.If)
			return route.To, nil
		}
	}
	if len(r.Else) == 0 {
		return nil, flow.Fail(flow.Rejected, "the message meets no condition").WithHint("Add a condition or an else.").ThenRetry()
	}
	flow.Note(ctx, "met no condition")
	return r.Else, nil
}
