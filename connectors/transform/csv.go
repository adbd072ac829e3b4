package transform

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
)

// maxCells bounds a table whose rows each bring columns of their own, which would grow with the square of its data.
const maxCells = 20_000_000

// writeCSV writes one row, or one for each member of a list. The columns are all that any row has.
func writeCSV(s *settings, out *bytes.Buffer, data expression.Data) error {
	rows := []expression.Member{{Data: data}}
	if data.Kind == expression.List {
		rows = data.Members
	}
	var columns []string
	places := map[string]int{}
	for _, row := range rows {
		flatten("", row.Data, func(name string, _ expression.Data) {
			if _, known := places[name]; !known {
				places[name] = len(columns)
				columns = append(columns, name)
			}
		})
	}
	if len(rows)*len(columns) > maxCells {
		return reject("the table would have %d rows of %d columns, which is more than %d cells", len(rows), len(columns), maxCells)
	}
	w := newCSVWriter(s, out)
	if s.Header && len(columns) > 0 && columns[0] != "" {
		w.row(columns)
	}
	cells := make([]string, len(columns))
	for _, row := range rows {
		clear(cells)
		var clash error
		flatten("", row.Data, func(name string, value expression.Data) {
			if cells[places[name]] != "" {
				clash = reject("two values would share the column %.40q", name)
			}
			cells[places[name]] = value.Text
		})
		if clash != nil {
			return clash
		}
		w.row(cells)
	}
	return nil
}

// flatten visits the single values within data, under names such as address.city and tags.1.
func flatten(name string, data expression.Data, visit func(name string, value expression.Data)) {
	if data.Kind != expression.List && data.Kind != expression.Object {
		visit(name, data)
		return
	}
	for i, member := range data.Members {
		if data.Kind == expression.List {
			member.Name = strconv.Itoa(i + 1)
		}
		if name != "" {
			member.Name = name + "." + member.Name
		}
		flatten(member.Name, member.Data, visit)
	}
}

type csvWriter struct {
	out                *bytes.Buffer
	delimiter, lineEnd string
	escapesFormulas    bool
}

func newCSVWriter(s *settings, out *bytes.Buffer) csvWriter {
	w := csvWriter{out: out, delimiter: s.delimiter(), lineEnd: "\n", escapesFormulas: s.Formulas == "escape"}
	if s.CRLF {
		w.lineEnd = "\r\n"
	}
	return w
}

func (w csvWriter) row(cells []string) {
	for i, text := range cells {
		if i > 0 {
			w.out.WriteString(w.delimiter)
		}
		// Without quotes, a row of one empty value would be an empty line.
		w.cell(w.inert(text), len(cells) == 1 && text == "")
	}
	w.out.WriteString(w.lineEnd)
}

func (w csvWriter) cell(text string, quoted bool) {
	if quoted || strings.ContainsAny(text, "\"\r\n"+w.delimiter) {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	w.out.WriteString(text)
}

// signedFigures are amounts and telephone numbers, which start like a formula and can do no harm.
var signedFigures = regexp.MustCompile(`^[-+][\d .,()/-]*([eE][-+]?\d+)?$`)

// inert keeps a spreadsheet from running a text as a formula.
func (w csvWriter) inert(text string) string {
	start := strings.TrimLeft(text, " \t\r\n")
	if w.escapesFormulas && start != "" && strings.Contains("=@+-", start[:1]) && !signedFigures.MatchString(start) {
		return "'" + text
	}
	return text
}

// A csvFilling reads the template's own text as CSV, and writes each cell anew once it is whole. So a cell
// may be made of several values, with or without quotes around them.
type csvFilling struct {
	csvWriter
	text []byte
	// quoted says that the template began the cell with a quote, and inQuotes that it has not closed it.
	quoted, inQuotes bool
	hasValue         bool
}

func newCSVFilling(s *settings, out *bytes.Buffer) filling {
	return &csvFilling{csvWriter: newCSVWriter(s, out)}
}

func (f *csvFilling) literal(text []byte) {
	for len(text) > 0 {
		taken := 1
		switch c := text[0]; {
		case f.inQuotes && bytes.HasPrefix(text, []byte(`""`)):
			f.text = append(f.text, c)
			taken = 2
		case c == '"' && (f.inQuotes || len(f.text) == 0):
			f.quoted, f.inQuotes = true, !f.inQuotes
		case f.inQuotes:
			f.text = append(f.text, c)
		case bytes.HasPrefix(text, []byte(f.delimiter)):
			f.endCell(f.delimiter)
			taken = len(f.delimiter)
		case bytes.HasPrefix(text, []byte("\r\n")):
			f.endCell("\r\n")
			taken = 2
		case c == '\n':
			f.endCell(f.lineEnd)
		default:
			f.text = append(f.text, c)
		}
		text = text[taken:]
	}
}

func (f *csvFilling) value(data expression.Data) error {
	text, err := single(data)
	f.text = append(f.text, text...)
	f.hasValue = true
	return err
}

func (f *csvFilling) endCell(ending string) {
	text := string(f.text)
	if f.hasValue {
		text = f.inert(text)
	}
	f.cell(text, f.quoted)
	f.out.WriteString(ending)
	f.text, f.quoted, f.hasValue = f.text[:0], false, false
}

func (f *csvFilling) finish() error {
	if f.inQuotes {
		return reject("the template opens a quote and does not close it")
	}
	f.endCell("")
	return nil
}
