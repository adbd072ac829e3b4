package split

import (
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/cell"
	"github.com/waybill-flow/waybill/flow"
)

func (t *table) readHeader(header row, below []row) error {
	if t.HeaderRow > 0 && header.number != t.HeaderRow {
		return reject("row %d, the header_row, is empty", t.HeaderRow).
			WithHint("The next row with text is %d. Mend header_row.", header.number).ThenRetry()
	}
	if header.fault == nil && escapedSize(header.cells) > int(t.MaxItemSize) {
		header.fault = t.tooLarge()
	}
	if header.fault != nil {
		return reject("cannot read the header in row %d: %w", header.number, header.fault).
			WithHint("If that row is not the header, set header_row.").ThenRetry()
	}
	t.spaced = header.counted && !slices.ContainsFunc(header.cells[1:], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
	t.header = header.cells
	if len(t.Columns) > 0 {
		return nil
	}
	for _, cell := range header.cells {
		t.names = append(t.names, strings.TrimSpace(cell))
	}
	for t.names[len(t.names)-1] == "" {
		t.names = t.names[:len(t.names)-1]
	}
	if err := t.checkForTitle(header, below); err != nil {
		return err
	}
	var cellsBelow [][]string
	for _, r := range below {
		cellsBelow = append(cellsBelow, r.cells)
	}
	if why := cell.WhyNoHeader(header.cells, cellsBelow); why != "" && t.HeaderRow == 0 {
		return reject("row %d does not look like the header: %s", header.number, why).
			WithHint("If the file has no header, list the names under columns. If this is it, set header_row: %d. Then retry.", header.number)
	}
	if name, first, second := repeatedName(t.names); name != "" {
		return reject("columns %d and %d of the header in row %d are both called %q", first, second, header.number, name).
			WithHint("Have one renamed, or set header_row: %d and list the names under columns.", header.number).ThenRetry()
	}
	return nil
}

// repeatsHeader finds where another file was joined on. If its columns are in another order, all rows
// from there on would have their values under the wrong names.
func (t *table) repeatsHeader(r row) (bool, error) {
	if r.fault != nil {
		return false, nil
	}
	first := r.first()
	if !slices.ContainsFunc(t.headings, func(name string) bool { return strings.EqualFold(name, first) }) {
		return false, nil
	}
	cells := cell.Headings(r.cells)
	if slices.Equal(cells, t.headings) {
		// In a single column, the name in other letters may well be a value.
		return len(cells) > 1 || slices.ContainsFunc(t.header, func(name string) bool { return strings.TrimSpace(name) == first }), nil
	}
	slices.Sort(cells)
	if slices.Equal(cells, slices.Sorted(slices.Values(t.headings))) {
		return false, reject("row %d repeats the header with the columns in another order", r.number).
			WithHint("Have each table sent as a file of its own.")
	}
	return false, nil
}

// checkForTitle refuses a header that leaves the values of most rows without a name.
func (t *table) checkForTitle(header row, below []row) error {
	wider := slices.DeleteFunc(slices.Clone(below), func(r row) bool { return t.unnamed(r) == 0 })
	if len(wider) < 2 || len(wider)*2 <= len(below) {
		return nil
	}
	fullest := slices.MaxFunc(wider, func(a, b row) int { return a.filled() - b.filled() })
	return reject("row %d does not look like the header: it names %s, but row %d has a value in column %d",
		header.number, flow.Plural(header.filled(), "column"), fullest.number, t.unnamed(fullest)).
		WithHint("If it is a title, set header_row, probably to %d. If it is the header, check delimiter, "+
			"or set header_row: %d and list all names under columns. Then retry.", fullest.number, header.number)
}

// repeatedName returns the first name that comes twice and its columns, or "".
func repeatedName(names []string) (name string, first, second int) {
	columns := map[string]int{}
	for i, name := range names {
		if columns[name] > 0 && name != "" {
			return name, columns[name], i + 1
		}
		columns[name] = i + 1
	}
	return "", 0, 0
}
