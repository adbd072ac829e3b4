package flow

import (
	"errors"
	"fmt"
	"io"
	"net/textproto"
	"path"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
)

// A Template is a setting in Go's text/template over a message. The zero value renders nothing.
type Template struct {
	source string
	parsed *template.Template
	// more are the functions that it has beside those of all templates.
	more template.FuncMap
}

// ParseTemplate refuses bad syntax and fields that no message has.
func ParseTemplate(source string) (Template, error) { return ParseTemplateWith(source, nil) }

// ParseTemplateWith is ParseTemplate for a template that has more functions. They are called in a trial run,
// and Write may replace them.
func ParseTemplateWith(source string, more template.FuncMap) (Template, error) {
	parsed, err := template.New("").Option("missingkey=error").Funcs(templateFunctions).Funcs(more).Parse(source)
	if err != nil && strings.HasSuffix(err.Error(), "not defined") {
		return Template{}, fmt.Errorf("%w; the functions are %s", plainTemplateError(err), templateFunctionNames)
	} else if err != nil {
		return Template{}, plainTemplateError(err)
	}
	// Other errors of a trial run depend on the message, such as a header that it lacks.
	err = parsed.Execute(io.Discard, templateFields{item: new(lazyItem), counters: trialCounters{}})
	switch _, mistaken := errors.AsType[templateMistake](err); {
	case err == nil:
	case mistaken, strings.Contains(err.Error(), "wrong number of args"):
		return Template{}, plainTemplateError(err)
	case strings.Contains(err.Error(), "can't evaluate field"):
		return Template{}, fmt.Errorf("%w; the fields are %s", plainTemplateError(err), templateFieldNames)
	}
	t := Template{source, parsed, more}
	t.EachCommand(canonicalizeHeader)
	return t, nil
}

// canonicalizeHeader lets `index .Header "Invoice-ID"` find its header in any letter case, as expressions do.
func canonicalizeHeader(command *parse.CommandNode) {
	if len(command.Args) != 3 || command.Args[0].String() != "index" || strings.TrimPrefix(command.Args[1].String(), "$") != ".Header" {
		return
	}
	if name, ok := command.Args[2].(*parse.StringNode); ok {
		name.Text = textproto.CanonicalMIMEHeaderKey(name.Text)
	}
}

type trialCounters struct{}

func (trialCounters) Draw(Draw) (int64, error) { return 1, nil }

// MustTemplate is ParseTemplate for constants.
func MustTemplate(source string) Template {
	t, err := ParseTemplate(source)
	if err != nil {
		panic(err)
	}
	return t
}

// UnmarshalText parses the template.
func (t *Template) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTemplate(string(text))
	return err
}

// String returns the template as it was written.
func (t Template) String() string { return t.source }

// IsZero says that the template is empty.
func (t Template) IsZero() bool { return t.source == "" }

// IsConstant says that the template renders the same for every message.
func (t Template) IsConstant() bool { return !strings.Contains(t.source, "{{") }

// Escaping returns a template that passes every inserted value through escape, so that a file's
// name stays text inside, say, a URL.
func (t Template) Escaping(escape func(string) string) Template {
	if t.IsConstant() {
		return t
	}
	t = t.Piping("_escape")
	t.parsed.Funcs(template.FuncMap{"_escape": func(v any) string { return escape(fmt.Sprint(v)) }})
	return t
}

// Piping returns a template that passes every inserted value through one of its functions.
func (t Template) Piping(function string) Template {
	t, _ = ParseTemplateWith(t.source, t.more) // it has been parsed before
	t.eachNode(func(node parse.Node) {
		if action, ok := node.(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 {
			call := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(function)}}
			action.Pipe.Cmds = append(action.Pipe.Cmds, call)
		}
	})
	return t
}

// EachCommand visits the calls of functions, and the fields and constants that stand alone.
func (t Template) EachCommand(visit func(*parse.CommandNode)) {
	t.eachNode(func(node parse.Node) {
		if command, ok := node.(*parse.CommandNode); ok {
			visit(command)
		}
	})
}

func (t Template) eachNode(visit func(parse.Node)) {
	for _, defined := range t.parsed.Templates() {
		walk(defined.Root, visit)
	}
}

func walk(node parse.Node, visit func(parse.Node)) {
	visit(node)
	var children []parse.Node
	switch node := node.(type) {
	case *parse.ListNode:
		if node != nil {
			children = node.Nodes
		}
	case *parse.ActionNode:
		children = []parse.Node{node.Pipe}
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			children = append(children, command)
		}
	case *parse.CommandNode:
		children = node.Args
	case *parse.IfNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.RangeNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.WithNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	}
	for _, child := range children {
		walk(child, visit)
	}
}

// Render fills the template in. A field that the message lacks makes a Rejected failure.
func (t Template) Render(m Message) (string, error) {
	if t.IsConstant() {
		return t.source, nil
	}
	var text boundedText
	if err := t.Write(&text, m, nil); err != nil {
		return "", err
	}
	return text.String(), nil
}

// Write is Render without its limit. The functions replace those that the template was parsed with. If one
// of them or w fails with a Failure, that is returned as it is.
func (t Template) Write(w io.Writer, m Message, functions template.FuncMap) error {
	ext := path.Ext(m.Name)
	fields := templateFields{
		Name: m.Name, Stem: strings.TrimSuffix(m.Name, ext), Ext: ext, Size: m.Payload.Size(),
		Job: m.Job, Step: m.Step, Flow: m.Flow, Connector: m.Connector,
		Received: m.Received, Header: m.Header, item: &lazyItem{message: m}, counters: m.Counters,
	}
	defer fields.item.close()
	if m.Error != nil {
		fields.Error = *m.Error
		fields.Error.Hint = m.Error.Advice().String()
	}
	parsed := t.parsed
	if functions != nil {
		parsed = template.Must(parsed.Clone()).Funcs(functions)
		// The item's memory comes first, so that no two attempts wait for what the other holds.
		fields.item.reserve()
	}
	err := parsed.Execute(w, fields)
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	} else if err != nil {
		return Fail(Rejected, "cannot fill in the template: %w", plainTemplateError(err)).
			WithHint("Mend the template in the flow file.").ThenRetry()
	}
	return nil
}

// maxRendered bounds a template's result, which each of a connector's workers may hold several times.
const maxRendered = Size(256 << 10)

type boundedText struct{ strings.Builder }

func (t *boundedText) Write(p []byte) (int, error) {
	if t.Len()+len(p) > int(maxRendered) {
		return 0, fmt.Errorf("it gives more than %s", maxRendered)
	}
	return t.Builder.Write(p)
}

const templateFieldNames = ".Name .Stem .Ext .Size .Job .Step .Flow .Connector .Received .Header .Item .Sequence .Counter .Group .Count " +
	".Error.Cause .Error.Class .Error.Connector .Error.Attempts .Error.Hint"

type templateFields struct {
	Name, Stem, Ext            string
	Size                       int64
	Job, Step, Flow, Connector string
	Received                   time.Time
	Header                     Header
	Error                      Throw

	item     *lazyItem
	counters Counters
}

// Item is a method so that only templates that use it read it.
func (f templateFields) Item() (any, error) { return f.item.get() }

// Sequence is the step's number from the connector's own counter.
func (f templateFields) Sequence() (int64, error) { return f.draw("") }

// Counter is the step's number from a counter that connectors share.
func (f templateFields) Counter(name string) (int64, error) {
	if name == "" || strings.Contains(name, "/") {
		return 0, templateMistake{errors.New("a counter needs a name, without a slash")}
	}
	return f.draw(name)
}

// draw gives each item its own number, since a processor that splits names them all in one step.
func (f templateFields) draw(counter string) (int64, error) {
	if f.counters == nil {
		return 0, errors.New("there are no counters here")
	}
	d := Draw{Counter: counter}
	if item := f.item.message.Item; item != nil {
		d.Index = item.Number
	}
	return f.counters.Draw(d)
}

// plainTemplateError drops the parts of text/template's messages that speak of Go, not of the template.
func plainTemplateError(err error) error {
	text := strings.TrimLeft(strings.TrimPrefix(err.Error(), "template: "), ":0123456789 ")
	text = strings.TrimPrefix(text, `executing "" `)
	text, _, _ = strings.Cut(text, " in type flow.")
	return errors.New(text)
}
