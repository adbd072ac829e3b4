// Package set gives messages headers, a reference and a name.
//
// The connector type [Connector] is supported for use outside this module. Other exported names may
// change.
package set

import (
	"context"
	"maps"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `set`.
var Connector = flow.Define("set", `Gives a message headers, a reference or a new name, and leaves its payload unchanged.
Headers pass through every processor, so a value can be read here and used after the file has been encrypted or split.`,
	func(s *settings, _ flow.Env) *setter { return newSetter(s) }).WithSynonyms("rename", "header", "headers", "label")

// maxValue is the longest header or reference. Every later step stores the headers again.
const maxValue = flow.Size(8 << 10)

type settings struct {
	Headers map[string]expression.Value `yaml:"headers" doc:"The headers to set. Each expression sees the message as it came. One that comes out empty removes its header."`
	Ref     expression.Value            `yaml:"ref" doc:"A value by which jobs --ref finds the job, such as an order number. It sees the new headers."`
	Name    flow.Template               `yaml:"name" doc:"The message's new name, as a template. It sees the new headers."`
}

// Traits asks for many workers, since the work takes far less time than its commit.
func (*settings) Traits() flow.Traits {
	return flow.Traits{Workers: 64, Repeat: flow.RepeatSafe, KeepsPayload: true}
}

func (s *settings) Check(flow.Site) []flow.Problem {
	if len(s.Headers) == 0 && s.Ref.IsZero() && s.Name.IsZero() {
		return []flow.Problem{{Text: "set has nothing to do; add headers, ref or name"}}
	}
	var problems []flow.Problem
	written := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		canonical := textproto.CanonicalMIMEHeaderKey(name)
		var fault string
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			fault = "cannot be the name of a header; use letters, digits and hyphens"
		case flow.IsOwnHeader(name):
			fault = "is a header that only Waybill sets; choose another name"
		case written[canonical] != "":
			fault = "is the same header as " + written[canonical] + "; remove one"
		}
		if fault != "" {
			problems = append(problems, flow.Problem{Key: "headers." + name, Text: name + " " + fault})
		}
		written[canonical] = name
	}
	return problems
}

type setter struct {
	*settings
	// names is in order, so that of two faults the same one is always reported.
	names []string
}

func newSetter(s *settings) *setter { return &setter{s, slices.Sorted(maps.Keys(s.Headers))} }

func (s *setter) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	header, ref, err := s.compute(ctx, m)
	if err != nil {
		return err
	}
	m.Header = header
	name, err := derive.Name(s.Name, m, m.Name)
	if err != nil {
		return err
	}
	return emit(flow.Output{File: flow.File{Name: name, Header: header, Payload: m.Payload}, Ref: ref})
}

func (s *setter) compute(ctx context.Context, m flow.Message) (header flow.Header, ref string, err error) {
	scope := expression.NewScope(ctx, m)
	defer scope.Close()
	header = make(flow.Header, len(m.Header)+len(s.names))
	maps.Copy(header, m.Header)
	for _, name := range s.names {
		value, err := shortText(s.Headers[name], scope)
		if err != nil {
			return nil, "", err
		}
		name = textproto.CanonicalMIMEHeaderKey(name)
		if value == "" {
			delete(header, name)
		} else {
			header[name] = value
		}
	}
	scope.SetHeader(header)
	ref, err = shortText(s.Ref, scope)
	return header, ref, err
}

func shortText(v expression.Value, scope *expression.Scope) (string, error) {
	text, err := v.Text(scope)
	text = strings.TrimSpace(text)
	if len(text) > int(maxValue) {
		return "", flow.Fail(flow.Rejected, "%s gives more than %s, which is too much for a header or a ref", v, maxValue).
			WithHint("Take a part of it, as with capture.").ThenRetry()
	}
	// A part of a large payload would keep all of it in memory.
	return strings.Clone(text), err
}
