package split

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/cell"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/connectors/split/internal/xlsx"
	"github.com/waybill-flow/waybill/flow"
)

// sampleRows is how many rows are looked at to learn a table's shape.
const sampleRows = 50

// sampleSize ends the sample early if its rows are large.
func (s *settings) sampleSize() int { return max(2*int(s.MaxItemSize), 8<<20) }

// A row is one of a CSV file or a sheet.
type row struct {
	number int
	place  string
	cells  []string
	raw    string
	fault  *flow.Failure
	// counted says that the format spells out empty cells, so that their number means something.
	counted bool
	// across has a sheet's values that are merged across columns.
	across []xlsx.Area
	// sumsAbove says that a sheet's formula adds up the rows above.
	sumsAbove bool
}

// memory is the most that a row holds: its text, that again in its cells, and a string for each cell.
func (r row) memory() int { return 2*len(r.raw) + 16*(len(r.cells)+len(r.across)) }

// escapedSize is a lower bound on the size of texts in JSON, where most control characters take six bytes.
func escapedSize(texts []string) (size int) {
	for _, text := range texts {
		size += len(text)
		for _, c := range []byte(text) {
			if c < ' ' && !strings.ContainsRune("\b\t\n\v\f\r", rune(c)) {
				size += 5
			}
		}
	}
	return size
}

func (r row) filled() int {
	n := 0
	for _, cell := range r.cells {
		if strings.TrimSpace(cell) != "" {
			n++
		}
	}
	return n
}

// A table turns rows into JSON objects.
type table struct {
	*settings
	// names ends with the last column that has one. Others may be "".
	names  []string
	labels [][]byte
	header []string
	// headings has the header's cells in the form in which a repeated header is compared.
	headings []string
	// usualWidth is how many cells most rows have, with any empty ones at their end.
	usualWidth int
	// spaced says that a space follows each delimiter of the header, and so belongs to the delimiter.
	spaced  bool
	totals  columnTotals
	json    bytes.Buffer
	encoder *json.Encoder
}

// readTable yields the rows below the header. next returns io.EOF after the last row.
func readTable(ctx context.Context, s *settings, account *memory.Account, next func() (row, error), yield func(item) error) error {
	var t *table
	var sample []row
	sampled := 0
	for {
		r, err := next()
		ended := atEnd(err)
		if err != nil && !ended {
			return err
		}
		if !ended && r.number >= s.HeaderRow && (r.fault != nil || r.filled() > 0) {
			if err := account.Hold(ctx, r.memory()); err != nil {
				return err
			}
			sample = append(sample, r)
			sampled += len(r.raw)
		}
		if t == nil && len(sample) > 0 && (ended || len(sample) == sampleRows || sampled > s.sampleSize()) {
			t, sample, err = newTable(s, sample)
			if err != nil {
				return err
			}
		}
		if t != nil {
			ready := max(len(sample)-s.FooterRows, 0)
			for _, r := range sample[:ready] {
				if err := t.take(ctx, r, yield); err != nil {
					return err
				}
				account.Drop(r.memory())
			}
			sample = slices.Delete(sample, 0, ready)
		}
		if ended {
			return t.takeFooter(ctx, sample, yield)
		}
	}
}

// take yields a row's item, if it is one.
func (t *table) take(ctx context.Context, r row, yield func(item) error) error {
	if repeats, err := t.repeatsHeader(r); err != nil {
		return err
	} else if repeats {
		flow.Note(ctx, "row %d repeats the header and is left out", r.number)
		return nil
	}
	var isTotal bool
	r.fault = t.fault(r)
	if r.fault == nil && t.CheckRows {
		isTotal, r.fault = t.totals.check(r)
	}
	if isTotal {
		flow.Note(ctx, "row %d is the total of those above and is left out", r.number)
		return nil
	}
	if r.fault == nil {
		r.fault = t.checkMerges(r)
	}
	return yield(t.item(r))
}

func (t *table) takeFooter(ctx context.Context, rows []row, yield func(item) error) error {
	for _, r := range rows {
		if t.CheckRows && t.fault(r) == nil {
			r.fault = t.totals.checkFooter(r)
			if r.fault != nil {
				if err := yield(t.item(r)); err != nil {
					return err
				}
				continue
			}
		}
		flow.Note(ctx, "row %d is a footer and is left out", r.number)
	}
	return nil
}

// newTable learns the columns from the first rows, and returns those of them that are items.
func newTable(s *settings, rows []row) (*table, []row, error) {
	t := &table{settings: s, names: s.Columns, header: s.Columns}
	t.encoder = json.NewEncoder(&t.json)
	t.encoder.SetEscapeHTML(false)
	if len(s.Columns) == 0 || s.HeaderRow > 0 {
		if err := t.readHeader(rows[0], rows[1:]); err != nil {
			return nil, nil, err
		}
		rows = rows[1:]
	}
	t.headings = cell.Headings(t.header)
	for _, key := range s.Key {
		if key.IsConstant() && !slices.Contains(t.names, key.String()) {
			return nil, nil, reject("the key %q is not one of the columns: %.300s", key, strings.Join(t.names, ", ")).
				WithHint("Check key, and header_row if those are not the column names.").ThenRetry()
		}
	}
	var widths []int
	for _, r := range rows {
		widths = append(widths, len(r.cells))
	}
	if width, votes := commonest(widths); votes > 1 && votes*2 > len(rows) {
		t.usualWidth = width
	}
	t.totals.columns = make([]column, len(t.names))
	if s.CheckRows && len(rows) > 0 && t.fault(rows[0]) == nil && !slices.Equal(rows[0].cells, t.header) {
		rows[0].fault = checkUnits(rows[0], rows[1:])
	}
	for _, name := range t.names {
		t.json.Reset()
		t.writeString(name)
		t.labels = append(t.labels, append(bytes.Clone(t.json.Bytes()), ':'))
	}
	return t, rows, nil
}

// unnamed returns the first column, from 1, in which r has a value and the table no name, or 0.
func (t *table) unnamed(r row) int {
	for i, cell := range r.cells {
		if (i >= len(t.names) || t.names[i] == "") && strings.TrimSpace(cell) != "" {
			return i + 1
		}
	}
	return 0
}

func (t *table) fault(r row) *flow.Failure {
	// Empty fields at the end are harmless only if they are the file's habit. In a single row they
	// mean that an unquoted delimiter has shifted the values.
	n := len(r.cells)
	fits := n == len(t.names) || n > len(t.names) && (n == len(t.header) || n == t.usualWidth)
	switch column := t.unnamed(r); {
	case r.fault != nil:
		return r.fault
	case r.counted && (!fits || column > max(len(t.header), len(t.names))):
		return reject("it has %s, but the table has %s", flow.Plural(n, "field"), flow.Plural(len(t.names), "column"))
	case column > 0:
		return reject("it has a value in column %d, which has no name", column)
	}
	return nil
}

// item returns data that is valid until the next call.
func (t *table) item(r row) item {
	it := item{number: r.number, place: r.place, raw: r.raw, fault: r.fault}
	cells := append(r.cells, make([]string, max(len(t.names)-len(r.cells), 0))...)
	it.field = func(name string) string { return cells[slices.Index(t.names, name)] }
	if it.fault == nil && 6*len(r.raw) > int(t.MaxItemSize) && escapedSize(cells) > int(t.MaxItemSize) {
		it.fault = t.tooLarge()
	}
	if it.fault != nil {
		return it
	}
	t.json.Reset()
	separator := byte('{')
	for i, name := range t.names {
		if t.spaced && i > 0 {
			cells[i] = strings.TrimPrefix(cells[i], " ")
		}
		if name != "" {
			t.json.WriteByte(separator)
			t.json.Write(t.labels[i])
			t.writeString(t.trim(cells[i]))
			separator = ','
		}
	}
	t.json.WriteByte('}')
	it.data = t.json.Bytes()
	return it
}

func (t *table) writeString(text string) {
	_ = t.encoder.Encode(text) // a string always encodes, followed by a newline
	t.json.Truncate(t.json.Len() - 1)
}

// commonest returns the value that comes most often, and how often that is.
func commonest(values []int) (value, count int) {
	counts := map[int]int{}
	for _, v := range values {
		counts[v]++
		if counts[v] > count {
			value, count = v, counts[v]
		}
	}
	return value, count
}
