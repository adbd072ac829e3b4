package edi

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/flow"
)

type wrapSettings struct {
	Standard   edisyntax.Standard `yaml:"standard" enum:"x12,edifact" doc:"The standard of the envelope. Like local and partner, it is required for documents that have none."`
	Local      party              `yaml:"local" doc:"Our qualifier and ID, such as ZZ:US. A file that has its envelope must be from it."`
	Partner    party              `yaml:"partner" doc:"The receiver's qualifier and ID, such as ZZ:ACME. A file that has its envelope must be to it."`
	Version    string             `yaml:"version" doc:"In X12 GS08, such as 004010 or 005010X222A1, which defaults to the first document's ST03 and else to 004010. In EDIFACT the directory, such as D96A, for messages whose UNH names none."`
	Group      *groupSettings     `yaml:"group" doc:"The group's header. An EDIFACT interchange has groups only if this is set."`
	Test       bool               `yaml:"test" default:"false" doc:"Marks the interchange as a test."`
	RequestAck *bool              `yaml:"request_ack" doc:"Asks for a TA1 in X12, where it defaults to false, and for a CONTRL in EDIFACT, where it defaults to true."`
	Separators separatorSettings  `yaml:"separators" doc:"One character each."`
	LineEnd    string             `yaml:"line_end" default:"none" enum:"none,lf,crlf" doc:"What follows each segment's terminator."`
	Syntax     string             `yaml:"syntax" doc:"In EDIFACT, the character set and syntax version in UNB. Defaults to UNOC:3."`
	Reference  string             `yaml:"application_reference" doc:"In EDIFACT, the application reference in UNB."`
	Encoding   charset            `yaml:"encoding" doc:"The character set in which UTF-8 text is written. Defaults to UTF-8 in X12, and to that of syntax in EDIFACT."`
	Name       flow.Template      `yaml:"name" doc:"The file's new name, as a template that sees the Edi- headers. By default it keeps its name, with .edi in place of .json."`
}

type groupSettings struct {
	Sender       string `yaml:"sender" doc:"GS02, or the sender in UNG. Defaults to the ID in local."`
	Receiver     string `yaml:"receiver" doc:"GS03, or the recipient in UNG. Defaults to the ID in partner."`
	FunctionalID string `yaml:"functional_id" doc:"GS01, such as IN, or the first element of UNG. Defaults to what the standard gives the type of document."`
}

type separatorSettings struct {
	Element    string `yaml:"element" doc:"Defaults to * in X12, and + in EDIFACT."`
	Component  string `yaml:"component" doc:"Defaults to > in X12, and to : under a 005010X guide and in EDIFACT."`
	Repeat     string `yaml:"repeat" doc:"Defaults to ^ in X12 from 004020 on, and * in EDIFACT's syntax 4. Earlier versions have none."`
	Terminator string `yaml:"terminator" doc:"Defaults to ~ in X12, and ' in EDIFACT. It may be \"\\n\"."`
	Release    string `yaml:"release" doc:"Defaults to ? in EDIFACT. X12 has none."`
}

var (
	x12Version    = regexp.MustCompile(`^00[0-9]{4}[0-9A-Z]{0,6}$`)
	directory     = regexp.MustCompile(`^([DS])[:.]?([0-9]{2}[A-C])(?::UN)?$`)
	edifactSyntax = regexp.MustCompile(`^UNO[A-LWY]:[1-4]$`)
	lineEnds      = map[string]string{"lf": "\n", "crlf": "\r\n"}
)

func (s *wrapSettings) Traits() flow.Traits {
	traits := flow.Traits{Workers: workers, Repeat: flow.RepeatSafe, GivesWaitKeys: true, Vets: true, Varies: s.canWrap()}
	traits.Does = "It checks a file that has its EDI envelope, and passes it unchanged."
	if s.canWrap() {
		r := s.route()
		interchange, group, document := r.counter(&r.standard.interchange), r.counter(&r.standard.group), r.counter(&r.standard.document)
		traits.Counters = []string{interchange, group, document}
		traits.Does += fmt.Sprintf(" Other documents get one, with numbers from the counters %q, %q and %q.", interchange, group, document)
	}
	return traits
}

func (s *wrapSettings) canWrap() bool {
	return standards[s.Standard] != nil && !s.Local.isZero() && !s.Partner.isZero()
}

func (s *wrapSettings) route() route { return route{standards[s.Standard], s.Local, s.Partner} }

// syntaxIdentifier is the first element of UNB.
func (s *wrapSettings) syntaxIdentifier() edisyntax.Element {
	return edisyntax.Simple(strings.Split(cmp.Or(s.Syntax, "UNOC:3"), ":")...)
}

// syntaxFor returns how an interchange is written. Only X12 depends on the version.
func (s *wrapSettings) syntaxFor(version string) *edisyntax.Syntax {
	syntax, given := edisyntax.Default(s.Standard), s.Separators
	switch {
	case s.Standard == edisyntax.EDIFACT:
		syntax.HasUNA, syntax.Release = true, cmp.Or(given.Release, syntax.Release)
		if s.syntaxIdentifier().Component(2) == "4" {
			syntax.Repeat = cmp.Or(given.Repeat, "*")
		}
	case strings.HasPrefix(version, "005010X"):
		syntax.Component, syntax.Repeat = ":", cmp.Or(given.Repeat, "^")
	case version >= "00402":
		syntax.Repeat = cmp.Or(given.Repeat, "^")
	}
	syntax.Element = cmp.Or(given.Element, syntax.Element)
	syntax.Component = cmp.Or(given.Component, syntax.Component)
	syntax.Terminator = cmp.Or(given.Terminator, syntax.Terminator)
	syntax.LineEnd = lineEnds[s.LineEnd]
	return &syntax
}

// problems gathers those of the settings.
type problems []flow.Problem

func (p *problems) addIf(found bool, key, format string, args ...any) {
	if found {
		*p = append(*p, flow.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
	}
}

func (s *wrapSettings) Check(flow.Site) []flow.Problem {
	var p problems
	switch s.Standard {
	case edisyntax.X12:
		p.addIf(s.Version != "" && !x12Version.MatchString(s.Version), "version", "write version as in GS08, such as 004010 or 005010X222A1")
		p.addIf(s.Syntax != "", "syntax", "syntax is only for EDIFACT; remove it")
		p.addIf(s.Reference != "", "application_reference", "application_reference is only for EDIFACT; remove it")
		p.addIf(s.Separators.Release != "", "separators.release", "X12 has no release character; remove it")
	case edisyntax.EDIFACT:
		p.addIf(s.Version != "" && !directory.MatchString(s.Version), "version", "write version as a directory, such as D96A; the syntax version goes in syntax")
		p.addIf(s.Syntax != "" && !edifactSyntax.MatchString(s.Syntax), "syntax", "write syntax as in UNB, such as UNOC:3 or UNOW:4")
	default:
		p.addIf(s.Version != "" || s.Group != nil || s.Test || s.Separators != separatorSettings{}, "",
			"the keys for a new envelope need standard; add standard: x12 or standard: edifact")
		return p
	}
	syntax := s.syntaxFor(s.Version)
	s.checkSeparators(&p, syntax)
	if len(p) == 0 {
		s.checkNames(&p, syntax)
	}
	return p
}

func (s *wrapSettings) checkSeparators(p *problems, syntax *edisyntax.Syntax) {
	for _, separator := range syntax.Separators() {
		isLineEnd := separator == "\n" || separator == "\r"
		p.addIf(utf8.RuneCountInString(separator) != 1 || isLineEnd && separator != syntax.Terminator,
			"separators", "%q cannot be a separator; write one character, and a line end only as the terminator", separator)
	}
	err := syntax.Check()
	p.addIf(err != nil, "separators", "%v; choose another", err)
}

func (s *wrapSettings) checkNames(p *problems, syntax *edisyntax.Syntax) {
	longest := 35
	if s.Standard == edisyntax.X12 {
		longest = 15
	}
	fits := func(key, value string, longest int) {
		w := edisyntax.NewWriter(io.Discard, syntax)
		w.Write(edisyntax.Plain("ID", value))
		p.addIf(w.Err() != nil, key, "%s holds a separator or a line end; mend it, or choose other separators", key)
		p.addIf(len(value) > longest || !edisyntax.IsASCII(value), key, "%s may have %d ASCII characters at most", key, longest)
	}
	checkParty := func(key string, party party) {
		fits(key, party.id, longest)
		fits(key, party.qualifier, 4)
		p.addIf(s.Standard == edisyntax.X12 && !party.isZero() && len(party.qualifier) != 2, key, "X12 needs a qualifier of two characters, as in ZZ:%s", party.id)
	}
	checkParty("local", s.Local)
	checkParty("partner", s.Partner)
	fits("application_reference", s.Reference, 14)
	if s.Group != nil {
		fits("group.sender", s.Group.Sender, longest)
		fits("group.receiver", s.Group.Receiver, longest)
		fits("group.functional_id", s.Group.FunctionalID, 6)
	}
}
