// Package cell tells what kind of value a cell of a table holds.
package cell

import (
	"strings"
	"unicode"
)

// An Amount is a number read both ways, with a decimal point and with a decimal comma, since 1.234
// does not say which it has. It serves only to recognise what a row is: cells keep their text.
type Amount [2]float64

// ParseAmount reads a number as people write it: 1,234.50, 1 234,50 €, (12.00), 12-.
func ParseAmount(text string) (a Amount, ok bool) {
	sign := 1.0
	text = strings.TrimFunc(text, func(r rune) bool {
		if r == '-' || r == '−' || r == '(' {
			sign = -1
			return true
		}
		return r == '+' || r == ')' || r == '%' || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r)
	})
	digits, scale := 0.0, Amount{}
	for _, r := range text {
		switch {
		case '0' <= r && r <= '9':
			digits, scale, ok = digits*10+float64(r-'0'), Amount{scale[0] * 10, scale[1] * 10}, true
		case r == '.':
			scale[0] = 1
		case r == ',':
			scale[1] = 1
		case r != '\'' && r != '’' && !unicode.IsSpace(r):
			return a, false
		}
	}
	return Amount{sign * digits / max(scale[0], 1), sign * digits / max(scale[1], 1)}, ok
}
