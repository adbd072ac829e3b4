package flow

import (
	"fmt"
	"io"
	"math/big"
	"strings"

	"github.com/waybill-flow/waybill/flow/plumbing/numeral"
)

// A message's numbers are text, so that they keep their digits. Go's own printf and comparisons would treat them as such.

// ordering returns one of a template's lt, le, gt and ge.
func ordering(holds func(order int) bool) func(a, b any) (bool, error) {
	return func(a, b any) (bool, error) {
		x, y := textOf(a), textOf(b)
		m, n := numeral.Parse(x), numeral.Parse(y)
		switch {
		case m != nil && n != nil:
			return holds(m.Cmp(n)), nil
		case m != nil || n != nil || numeral.InLocalForm(x) || numeral.InLocalForm(y):
			return false, fmt.Errorf("%.40q and %.40q are not both numbers", x, y)
		}
		return holds(strings.Compare(x, y)), nil
	}
}

// printf fails where Go's would write its complaint into the result.
func printf(format string, values ...any) (string, error) {
	var err error
	arguments := make([]any, len(values))
	for i, value := range values {
		arguments[i] = formatted{value, &err}
	}
	text := fmt.Sprintf(format, arguments...)
	if err == nil && strings.Contains(text, "%!") && !strings.Contains(fmt.Sprint(values...), "%!") {
		err = fmt.Errorf("the format %q does not fit its values", format)
	}
	return text, err
}

// A formatted is a value that is a number for the verbs that take one.
type formatted struct {
	value any
	err   *error
}

func (f formatted) Format(w fmt.State, verb rune) {
	value, text := f.value, textOf(f.value)
	switch n := numeral.Parse(text); {
	case verb == 's':
		value = text
	case !strings.ContainsRune("dfeg", verb):
	case n == nil || verb == 'd' && !n.IsInt():
		*f.err = fmt.Errorf("%.40q is no number for %%%c", text, verb)
	case verb == 'd':
		value = n.Num()
	default:
		if decimals, given := w.Precision(); given && verb == 'f' && decimals <= maxWidth {
			n = numeral.Parse(n.FloatString(decimals)) // which rounds 1.005 up, as binary would not
		}
		value = new(big.Float).SetPrec(256).SetRat(n)
	}
	_, _ = io.WriteString(w, fmt.Sprintf(fmt.FormatString(w, verb), value)) // it writes to memory
}
