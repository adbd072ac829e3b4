package split

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/connectors/internal/codepage"
	"github.com/waybill-flow/waybill/flow"
)

type settings struct {
	Format        string          `yaml:"format" required:"true" enum:"lines,csv,json,xml,xlsx" doc:"What the file holds. json takes an array or one value per line."`
	Key           []flow.Template `yaml:"key" doc:"What identifies an item across files: the names of one or more columns or fields, or a template over .Item. An item with an empty or repeated key fails."`
	SkipUnchanged bool            `yaml:"skip_unchanged" doc:"Leaves out an item whose key last came with the same content and did not fail."`
	Name          flow.Template   `yaml:"name" doc:"The name of each item, as a template in which .Stem is the file's and .Item the item. Defaults to the stem and the row number, as in orders-0000002.json."`
	AllowEmpty    bool            `yaml:"allow_empty" doc:"Lets a file without items succeed. By default it is rejected."`

	Encoding   string   `yaml:"encoding" doc:"The character set of a text file that has no byte-order mark and declares none, such as windows-1252 or utf-16le. Defaults to UTF-8."`
	Delimiter  string   `yaml:"delimiter" doc:"csv: the character between fields, or the word tab. By default it is a comma, semicolon, tab or bar, whichever the first rows agree on."`
	Multiline  string   `yaml:"multiline" default:"auto" enum:"auto,always,never" doc:"csv: whether a quoted value may span lines. auto allows it unless each of the lines looks like a whole row."`
	HeaderRow  int      `yaml:"header_row" min:"0" max:"1000" doc:"csv, xlsx: the row that names the columns; rows above it are left out. Defaults to the first row that is not empty."`
	FooterRows int      `yaml:"footer_rows" min:"0" max:"20" doc:"csv, xlsx: how many rows at the end are no items, such as a total. Empty rows do not count."`
	CheckRows  bool     `yaml:"check_rows" default:"true" doc:"csv, xlsx: leaves out a row that proves to be a total, and fails one that looks like a total or like units. With false, every row between header and footer is an item."`
	Columns    []string `yaml:"columns" doc:"csv, xlsx: the column names, for a table that has no header. With header_row, they replace the names in that row."`
	Trim       bool     `yaml:"trim" doc:"csv, xlsx, lines: removes white space around each value. Column names and keys are always trimmed."`
	Sheet      string   `yaml:"sheet" doc:"xlsx: the name of the sheet. Needed if more than one visible sheet holds data."`
	Array      string   `yaml:"array" doc:"json: the field that holds the array, if the file is an object. Dots lead into nested objects, as in data.orders."`
	Element    string   `yaml:"element" doc:"xml: the elements that are items: a name such as Order, or a path such as Orders/Order or /Document/Orders/Order. Defaults to the children of the root."`

	MaxItemSize flow.Size `yaml:"max_item_size" default:"4MiB" min:"1KiB" max:"1GiB" doc:"The largest item. A larger one fails alone."`
	MaxItems    int       `yaml:"max_items" default:"10000000" min:"1" max:"2000000000" doc:"The most items in one file. A file with more is rejected."`
	MaxInflated flow.Size `yaml:"max_inflated" default:"2GiB" min:"1MiB" doc:"xlsx: the largest size of a workbook once unzipped."`
}

var variesByItem = regexp.MustCompile(`\.(Item|Sequence|Counter)\b`)

func (s *settings) Traits() flow.Traits {
	traits := flow.Traits{Workers: 2, Repeat: flow.RepeatSafe}
	if len(s.Key) > 0 {
		traits.NeedsOrder, traits.SkipsRepeats = true, "key"
	}
	return traits
}

func (s *settings) Check(flow.Site) []flow.Problem {
	var problems []flow.Problem
	add := func(key, format string, args ...any) {
		problems = append(problems, flow.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
	}
	onlyFor := func(key string, set bool, formats ...string) {
		if set && !slices.Contains(formats, s.Format) {
			add(key, "%s does not apply to format %s, only to %s; remove it", key, s.Format, strings.Join(formats, ", "))
		}
	}
	onlyFor("encoding", s.Encoding != "", "lines", "csv", "json", "xml")
	onlyFor("delimiter", s.Delimiter != "", "csv")
	onlyFor("multiline", s.Multiline != "auto", "csv")
	onlyFor("header_row", s.HeaderRow != 0, "csv", "xlsx")
	onlyFor("footer_rows", s.FooterRows != 0, "csv", "xlsx")
	onlyFor("check_rows", !s.CheckRows, "csv", "xlsx")
	onlyFor("columns", len(s.Columns) > 0, "csv", "xlsx")
	onlyFor("trim", s.Trim, "lines", "csv", "xlsx")
	onlyFor("sheet", s.Sheet != "", "xlsx")
	onlyFor("array", s.Array != "", "json")
	onlyFor("element", s.Element != "", "xml")
	if s.Element != "" && !elementPath.MatchString(s.Element) {
		add("element", "element must be a name such as Order, or names with slashes between them; to choose by content, add a branch")
	}

	if s.SkipUnchanged && len(s.Key) == 0 {
		add("skip_unchanged", "skip_unchanged needs a key, by which it knows an item again")
	}
	if s.Format == "lines" && slices.ContainsFunc(s.Key, flow.Template.IsConstant) {
		add("key", `a line has no fields; write the key as a template, such as "{{.Item}}" for the whole line`)
	}
	if !s.Name.IsZero() && !variesByItem.MatchString(s.Name.String()) {
		add("name", `every item of a file would get the same name; use .Item in it, as in "{{.Item.id}}.json"`)
	}
	if s.Encoding != "" && codepage.Named(s.Encoding) == nil {
		add("encoding", "unknown encoding %q; use a name such as utf-8, utf-16le, windows-1252 or shift_jis", s.Encoding)
	}
	if d := s.delimiter(); utf8.RuneCountInString(d) > 1 || strings.ContainsAny(d, "\"\r\n") {
		add("delimiter", "the delimiter must be the word tab, or one character that is no quote or line break")
	}
	if name, _, _ := repeatedName(s.Columns); name != "" {
		add("columns", "two columns are called %q; rename one", name)
	}
	return problems
}

func (s *settings) delimiter() string {
	if s.Delimiter == "tab" || s.Delimiter == `\t` {
		return "\t"
	}
	return s.Delimiter
}
