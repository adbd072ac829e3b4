package cell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// WhyNoHeader says why a table's first row looks like data, or returns "". below are the first rows under it.
func WhyNoHeader(first []string, below [][]string) string {
	for i := range first {
		if fraction.MatchString(at(first, i)) {
			return fmt.Sprintf("it has the amount %q", at(first, i))
		}
	}
	if i := likeItsColumn(first, below); i >= 0 {
		return fmt.Sprintf("%.40q is a value like those below it", at(first, i))
	}
	return ""
}

// at returns a value without its padding, or "" beyond the row's end.
func at(row []string, i int) string {
	if i >= len(row) {
		return ""
	}
	return strings.TrimSpace(row[i])
}

// An amount shows that the first item would be taken for the header, whatever is below it.
var fraction = regexp.MustCompile(`^-?\d+[.,]\d\d$`)

// A valueKind is a kind of value that does not name a column of its like. Years and dates may head amounts.
type valueKind int

const (
	otherValue valueKind = iota
	yearValue
	numberValue
	dateValue
	addressValue
	codeValue
)

var (
	year    = regexp.MustCompile(`^(19|20)\d\d$`)
	date    = regexp.MustCompile(`^(\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?[-. ]+\pL{3,9}[-. ]+\d{2,4}|\pL{3,9}\.? \d\d?, \d{4}|\d\d?:\d\d(:\d\d)?)([T ].*)?$`)
	address = regexp.MustCompile(`^\S+@\S+\.\S+$`)
	// A code is such as INV-1041, A-7 or an IBAN, and not such as address2 or Q1.
	code = regexp.MustCompile(`^[A-Z]+([-/]\d|[A-Z\d]*\d{3})[-/A-Z\d]*$`)
)

func kindOf(text string) valueKind {
	_, isNumber := ParseAmount(text)
	switch {
	case year.MatchString(text):
		return yearValue
	case date.MatchString(text):
		return dateValue
	case isNumber && !strings.HasSuffix(text, "+"): // 90+ names a range
		return numberValue
	case address.MatchString(text):
		return addressValue
	case code.MatchString(text):
		return codeValue
	}
	return otherValue
}

// likeItsColumn returns the first column in which the header has what most rows below have, or -1.
// Such a row is the first item, which would be lost.
func likeItsColumn(header []string, below [][]string) int {
	names := Headings(header)
	below = slices.DeleteFunc(slices.Clone(below), func(r []string) bool { return slices.Equal(Headings(r), names) })
	for i := range header {
		name := at(header, i)
		kind := kindOf(name)
		if len(below) == 0 && kind != otherValue && kind != yearValue && kind != codeValue {
			return i
		}
		filled, alike, same := 0, 0, 0
		for _, r := range below {
			value := at(r, i)
			if value == "" {
				continue
			}
			filled++
			if kind != otherValue && kind.covers(kindOf(value)) {
				alike++
			}
			if value == name {
				same++
			}
		}
		if alike*2 > filled || same > 1 && same == len(below) {
			return i
		}
	}
	return -1
}

func (k valueKind) covers(other valueKind) bool {
	return k == other || k == numberValue && other == yearValue
}

// Headings returns cells without their padding and letter case, up to the last that holds something.
func Headings(cells []string) []string {
	var list []string
	for _, cell := range cells {
		list = append(list, strings.ToLower(strings.TrimSpace(cell)))
	}
	for len(list) > 0 && list[len(list)-1] == "" {
		list = list[:len(list)-1]
	}
	return list
}
