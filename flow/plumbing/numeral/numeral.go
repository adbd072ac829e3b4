// Package numeral reads numbers that stand in messages as text.
//
// It is not a supported API, and may change in any release.
package numeral

import (
	"math/big"
	"regexp"
	"strings"
)

var (
	plain   = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	grouped = regexp.MustCompile(`^[-+]?(\p{Sc} ?|[A-Z]{3} )?-?\d([\d.,' \x{a0}]*\d)?-?( ?\p{Sc}| [A-Z]{3})?$`)
)

// Parse returns the number that a text such as "19.90" says, or nil.
func Parse(text string) *big.Rat {
	text = strings.TrimSpace(text)
	if !plain.MatchString(text) {
		return nil
	}
	n, _ := new(big.Rat).SetString(text) // nil if it is none
	return n
}

// InLocalForm says that a text is a number or a date as some country writes it, such as "1.234,50", "$5" or "31.01.2030".
// Ordering those as text gives wrong results.
func InLocalForm(text string) bool {
	return Parse(text) == nil && grouped.MatchString(strings.TrimSpace(text))
}
