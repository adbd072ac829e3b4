package notify

import (
	_ "embed" // for letter.html
	"fmt"
	"html/template"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/waybill-flow/waybill/flow"
)

// Tone is the kind of news in a letter. It colours the HTML part.
type Tone string

// The tones.
const (
	Failed   Tone = "FAILED"
	Warning  Tone = "WARNING"
	Resolved Tone = "RESOLVED"
	Plain    Tone = ""
)

// MaxNames is how many names a letter spells out. It counts the rest.
const MaxNames = 10

// A Letter is what a mail says, apart from its form: text, HTML or a chat message. Every field is
// plain text. Names from outside must have passed through flow.Line.
type Letter struct {
	Tone    Tone   `json:"tone,omitempty"`
	Subject string `json:"subject"`
	// Impact says what happened, and Standing whether the files are safe and what happens next.
	Impact   string `json:"impact,omitempty"`
	Standing string `json:"standing,omitempty"`
	Facts    []Fact `json:"facts,omitempty"`
	// Body is free text, shown as it is laid out.
	Body string `json:"body,omitempty"`
	// Link leads to the console.
	Link   string `json:"link,omitempty"`
	Footer string `json:"footer,omitempty"`
}

// A Fact is one labelled row of a letter.
type Fact struct {
	Label   string   `json:"label"`
	Text    string   `json:"text,omitempty"`
	Command string   `json:"command,omitempty"`
	Names   []string `json:"names,omitempty"`
	// More counts the names that are left out.
	More int `json:"more,omitempty"`
}

// Add appends facts, but for those that say nothing.
func (l *Letter) Add(facts ...Fact) {
	for _, f := range facts {
		if f.Text != "" || f.Command != "" || len(f.Names) > 0 {
			l.Facts = append(l.Facts, f)
		}
	}
}

// Locate makes the letter's commands work in any folder.
func (l *Letter) Locate(site flow.Site) {
	for i := range l.Facts {
		l.Facts[i].Command = Anywhere(site, l.Facts[i].Command)
	}
}

// Text returns the letter as plain text, without its subject.
func (l Letter) Text() string {
	var rows []string
	row := func(label, text string) {
		rows = append(rows, fmt.Sprintf("%-7s %s", label, strings.ReplaceAll(text, "\n", "\n        ")))
	}
	for _, f := range l.Facts {
		row(f.Label, f.String())
	}
	if l.Link != "" {
		row("Open", l.Link)
	}
	return join("\n\n", join("\n", l.Impact, l.Standing), strings.TrimRight(l.Body, "\n"), join("\n", rows...), l.Footer) + "\n"
}

// String returns the fact without its label.
func (f Fact) String() string {
	return join("\n", f.Text, f.Command, join(", ", strings.Join(f.Names, ", "), f.Rest()))
}

// Rest counts the names that are left out, in words.
func (f Fact) Rest() string {
	if f.More == 0 {
		return ""
	}
	return "… and " + humanize.Comma(int64(f.More)) + " more"
}

// join leaves out empty parts.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

//go:embed letter.html
var letterHTML string

var letterPage = template.Must(template.New("letter").Funcs(template.FuncMap{
	"lines": func(text string) []string { return strings.Split(text, "\n") },
	"words": strings.Fields,
}).Parse(letterHTML))

func (l Letter) html() string {
	var page strings.Builder
	if err := letterPage.Execute(&page, l); err != nil {
		panic(err) // the template is a constant, and no value can fail it
	}
	return page.String()
}
