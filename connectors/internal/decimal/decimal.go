// Package decimal reckons with amounts as they were written, and not with their binary neighbours.
package decimal

import (
	"math/big"
	"strconv"
)

// Of returns the shortest decimal that reads as n, or nil if n is not finite. For up to 15 digits, that is what was written.
func Of(n float64) *big.Rat {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(n, 'g', -1, 64))
	return exact
}

// Float returns the nearest float64, for which Of gives n again if that has up to 15 digits.
func Float(n *big.Rat) float64 {
	nearest, _ := n.Float64()
	return nearest
}
