package split

import (
	"math"

	"github.com/waybill-flow/waybill/connectors/internal/cell"
)

// A sum adds up the amounts of a column, and counts those that are not zero.
type sum struct {
	amount cell.Amount
	terms  int
}

func (s *sum) add(a cell.Amount) {
	if a != (cell.Amount{}) {
		s.amount, s.terms = cell.Amount{s.amount[0] + a[0], s.amount[1] + a[1]}, s.terms+1
	}
}

// is allows for the error that adding a million binary fractions leaves.
func (s sum) is(a cell.Amount) bool {
	near := func(x, y float64) bool { return math.Abs(x-y) <= 1e-6+1e-11*math.Abs(x) }
	return s.terms > 0 && (near(s.amount[0], a[0]) || near(s.amount[1], a[1]))
}
