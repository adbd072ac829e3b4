package transform

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

type settings struct {
	Format   string              `yaml:"format" required:"true" enum:"json,csv,xml,text" doc:"What to write. It is in UTF-8."`
	Fields   field               `yaml:"fields" doc:"The values to write, in this order: names with expressions, in mappings and lists nested at will. For xml, @name is an attribute and #text is the text beside attributes."`
	Template expression.Template `yaml:"template" doc:"The whole result as a template, in place of fields. It also has text, json, xpath and capture, and each value is escaped for the format."`
	Name     flow.Template       `yaml:"name" doc:"The result's name, as a template. Defaults to the message's stem with the format's extension."`

	Root      string `yaml:"root" doc:"xml: the element around the fields. Defaults to the only field if that holds others, and else to root."`
	Header    bool   `yaml:"header" default:"true" doc:"csv: whether the fields' names come first."`
	CRLF      bool   `yaml:"crlf" doc:"csv: ends rows with CR LF, and not with LF alone."`
	Delimiter string `yaml:"delimiter" default:"," doc:"csv: the character between values, or the word tab."`
	Formulas  string `yaml:"formulas" default:"escape" enum:"escape,keep" doc:"csv: with escape, a text that a spreadsheet would run as a formula gets an apostrophe before it. Use keep if only programs read the file."`
}

// Traits asks for many workers, since the work takes far less time than its commit.
func (*settings) Traits() flow.Traits { return flow.Traits{Workers: 64, Repeat: flow.RepeatSafe} }

var (
	valueInCDATA     = regexp.MustCompile(`<!\[CDATA\[(?:[^\]]|\][^\]])*\{\{`)
	actions          = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	betweenValues    = regexp.MustCompile(`\}\}"?([,;|\t])"?\{\{`)
	declaredEncoding = regexp.MustCompile(`<\?xml[^>]*\sencoding\s*=\s*["']([^"']*)`)
)

func (s *settings) Check(flow.Site) []flow.Problem {
	var problems []flow.Problem
	add := func(key, format string, args ...any) {
		problems = append(problems, flow.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
	}
	onlyFor := func(key string, set bool, format string) {
		if set && s.Format != format {
			add(key, "%s does not apply to format %s, only to %s; remove it", key, s.Format, format)
		}
	}
	onlyFor("root", s.Root != "", "xml")
	onlyFor("header", !s.Header, "csv")
	onlyFor("crlf", s.CRLF, "csv")
	onlyFor("delimiter", s.Delimiter != ",", "csv")
	onlyFor("formulas", s.Formulas != "escape", "csv")

	switch hasFields := !s.Fields.isZero(); {
	case !hasFields && s.Template.IsZero():
		add("", "transform needs fields or a template; add one of them")
	case hasFields && !s.Template.IsZero():
		add("template", "transform takes fields or a template, not both; remove one")
	case !hasFields && (s.Root != "" || !s.Header):
		add("template", "root and header apply only to fields; write them in the template")
	}
	if d := s.delimiter(); utf8.RuneCountInString(d) != 1 || strings.ContainsAny(d, "\"\r\n") {
		add("delimiter", "the delimiter must be the word tab, or one character that is no quote or line break")
	}
	if between := betweenValues.FindStringSubmatch(s.Template.String()); s.Format == "csv" && between != nil &&
		!strings.Contains(actions.ReplaceAllString(s.Template.String(), ""), s.delimiter()) {
		add("template", "its values have %q between them, but are escaped for %q; set delimiter", between[1], s.delimiter())
	}
	if s.Format != "xml" {
		return problems
	}
	if s.Root != "" && !xmlName.MatchString(s.Root) {
		add("root", "%q cannot be the name of an XML element", s.Root)
	}
	s.Fields.eachName("fields", func(key, name string) {
		if name != textName && !xmlName.MatchString(strings.TrimPrefix(name, "@")) {
			add(key, "%q cannot be a name in XML; start with a letter, and use no spaces", name)
		}
	})
	if valueInCDATA.MatchString(s.Template.String()) {
		add("template", "values are escaped, which CDATA would undo; remove <![CDATA[ and ]]> around them")
	}
	if declared := declaredEncoding.FindStringSubmatch(s.Template.String()); declared != nil && !strings.EqualFold(declared[1], "UTF-8") {
		add("template", "the result is in UTF-8, so it cannot declare %s; write UTF-8", declared[1])
	}
	return problems
}

func (s *settings) delimiter() string {
	if s.Delimiter == "tab" || s.Delimiter == `\t` {
		return "\t"
	}
	return s.Delimiter
}

// A field is an expression, or a mapping or list of fields.
type field struct {
	value expression.Value
	// kind is List or Object if it has members.
	kind    expression.Kind
	names   []string
	members []field
}

func (f *field) UnmarshalText(text []byte) error { return f.value.UnmarshalText(text) }

func (f *field) Nest(keys []string, isList bool) []flow.Nester {
	f.kind, f.names, f.members = expression.Object, keys, make([]field, len(keys))
	if isList {
		f.kind = expression.List
	}
	places := make([]flow.Nester, len(keys))
	for i := range places {
		places[i] = &f.members[i]
	}
	return places
}

func (f *field) isZero() bool { return f.value.IsZero() && len(f.members) == 0 }

// eachName visits the keys at all depths, each with its dotted path.
func (f *field) eachName(path string, visit func(path, name string)) {
	for i, name := range f.names {
		inner := fmt.Sprintf("%s.%d", path, i)
		if f.kind == expression.Object {
			inner = path + "." + name
			visit(inner, name)
		}
		f.members[i].eachName(inner, visit)
	}
}

// An evaluator is expression.Value.Data, or a method like it.
type evaluator func(expression.Value, *expression.Scope) (expression.Data, error)

func (f *field) compute(scope *expression.Scope, evaluate evaluator) (expression.Data, error) {
	if f.kind == expression.Null {
		return evaluate(f.value, scope)
	}
	data := expression.Data{Kind: f.kind, Members: make([]expression.Member, len(f.members))}
	for i := range f.members {
		member, err := f.members[i].compute(scope, evaluate)
		if err != nil {
			return expression.Data{}, err
		}
		data.Members[i] = expression.Member{Name: f.names[i], Data: member}
	}
	return data, nil
}
