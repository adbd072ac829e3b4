package split

import (
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/cell"
	"github.com/waybill-flow/waybill/flow"
)

// People put a total below a table, and units below its header. Such a row has as many fields as any
// other, and among payments a total would be paid as one more. So each row is held against those
// above it. It is left out only where the file proves it a total; in doubt it fails alone.

const totalWords = `(grand |sub[- ]?|sous-)?totals?|totale|totaal|totalt|totaux|sum|summa?|suma|soma|somme|(gesamt|zwischen|end)?summe|gesamt|` +
	`razem|celkem|yhteensä|i alt|toplam|итого|всего|合計|合计|総計|总计|小計|小计|합계`

var (
	totalLabel = regexp.MustCompile(`(?i)^\PL*(` + totalWords + `)(\PL*$|\PL)`)
	// A unit has no digit, but for a power as in m3.
	unit = regexp.MustCompile(`^\D*([a-z][23]\D*)?$`)
)

const keepHint = "If it is an item, set check_rows: false and have it sent again."

// columnTotals is what the items so far say of each column.
type columnTotals struct {
	columns []column
	rows    int
}

type column struct {
	filled, numbers int
	// whole is the sum of all items, and part of those since the last total.
	whole, part sum
	last        float64
}

// evidence is what speaks for a row being a total.
type evidence struct {
	texts []string
	// sums counts the numbers that are the sum of their column, the longest of which has so many terms.
	// others counts the numbers that are neither that nor the count of rows.
	sums, terms, others int
	// odd says that it has a gap where every item has a value, or text where each has a number.
	odd bool
	// counts says that a number follows on from the one above, as 3 does from 1 and 2.
	counts bool
}

func (l *columnTotals) weigh(r row) (e evidence) {
	for i, c := range l.columns {
		text := r.cell(i)
		a, isNumber := cell.ParseAmount(text)
		e.counts = e.counts || isNumber && a[0] == c.last+1
		switch {
		case text == "":
			e.odd = e.odd || c.filled == l.rows
		case !isNumber:
			e.texts, e.odd = append(e.texts, text), e.odd || c.numbers == l.rows
		case c.whole.is(a):
			e.sums, e.terms = e.sums+1, max(e.terms, c.whole.terms)
		case c.part.is(a):
			e.sums, e.terms = e.sums+1, max(e.terms, c.part.terms)
		case a != (cell.Amount{}) && a[0] != float64(l.rows):
			e.others++
		}
	}
	return e
}

// label returns the text that names a total, and whether it says nothing else, as "Total Ltd" does.
func (e evidence) label() (text string, bare bool) {
	// An item has more to say than a label and a currency.
	if len(e.texts) > 2 {
		return "", false
	}
	for _, text := range e.texts {
		if match := totalLabel.FindString(text); match != "" {
			return text, match == text
		}
	}
	return "", false
}

// check returns what to do with a well-formed row: leave it out, let it fail, or neither.
func (l *columnTotals) check(r row) (isTotal bool, doubt *flow.Failure) {
	if l.rows == 0 || len(l.columns) < 2 && !r.sumsAbove {
		l.enter(r)
		return false, nil
	}
	e := l.weigh(r)
	label, bare := e.label()
	addsUp := e.sums > 0 && e.others == 0
	alone := bare && len(e.texts) == 1
	switch {
	case alone && addsUp && r.first() == label && (e.terms > 1 || e.odd):
		isTotal = true
	case label != "" && (alone || e.odd || addsUp):
		doubt = reject("it looks like a total, since it says %.40q", label)
	case addsUp && e.odd && e.terms > 1 && len(e.texts) <= 1 && !e.counts:
		doubt = reject("it looks like a total, since its numbers are the sums of those above")
	case r.sumsAbove:
		doubt = reject("it looks like a total, since a formula in it adds up the rows above")
	default:
		l.enter(r)
		return false, nil
	}
	for i := range l.columns {
		l.columns[i].part = sum{}
	}
	if doubt != nil {
		doubt.Hint = "If it is one, cancel this failure; if every file ends so, set footer_rows. " + keepHint
	}
	return isTotal, doubt
}

func (l *columnTotals) enter(r row) {
	l.rows++
	for i := range l.columns {
		c, text := &l.columns[i], r.cell(i)
		if text != "" {
			c.filled++
		}
		if a, ok := cell.ParseAmount(text); ok {
			c.numbers, c.last = c.numbers+1, a[0]
			c.whole.add(a)
			c.part.add(a)
		}
	}
}

// checkFooter keeps footer_rows from dropping the last item of a file that came without its footer.
func (l *columnTotals) checkFooter(r row) *flow.Failure {
	e := l.weigh(r)
	if label, _ := e.label(); l.rows == 0 || label != "" || e.odd || e.sums > 0 || r.sumsAbove {
		return nil
	}
	return reject("footer_rows would leave it out, but it looks like the items above").
		WithHint("If it is an item, have it sent again with a footer below it. If such a row is the footer, set check_rows: false and cancel this failure.")
}

// checkUnits refuses a first row that has only words, some of them where the rows below have numbers.
func checkUnits(r row, below []row) *flow.Failure {
	if slices.ContainsFunc(r.cells, func(cell string) bool { return !unit.MatchString(cell) }) {
		return nil
	}
	for i := range r.cells {
		numbers, texts := 0, 0
		for _, other := range below {
			if _, ok := cell.ParseAmount(other.cell(i)); ok {
				numbers++
			} else if other.cell(i) != "" && other.fault == nil {
				texts++
			}
		}
		if r.cell(i) != "" && numbers > 0 && texts == 0 {
			return reject("it looks like units or a second header, since it has %.40q where the rows below have numbers", r.cell(i)).
				WithHint("If so, cancel this failure; if every file has it, set header_row: %d and list the names under columns. %s", r.number, keepHint)
		}
	}
	return nil
}

// cell returns a value without its padding, or "" beyond the row's end.
func (r row) cell(i int) string {
	if i >= len(r.cells) {
		return ""
	}
	return strings.TrimSpace(r.cells[i])
}

func (r row) first() string {
	return r.cell(slices.IndexFunc(r.cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }))
}
