package expression

import (
	"cmp"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm/runtime"
)

// expr's len counts characters, but its slices and indexOf count bytes. A column of a fixed-width
// record would then move with each accent before it.

const toSlice = "_slice"

var characterFunctions = []expr.Option{
	expr.Function(toSlice, func(a ...any) (any, error) { return slice(a[0], a[1], a[2]), nil }),
	expr.Function("indexOf", inCharacters(strings.Index), strings.Index),
	expr.Function("lastIndexOf", inCharacters(strings.LastIndex), strings.LastIndex),
}

func inCharacters(index func(text, part string) int) func(...any) (any, error) {
	return func(a ...any) (any, error) {
		text := a[0].(string)
		i := index(text, a[1].(string))
		if i < 0 {
			return i, nil
		}
		return utf8.RuneCountInString(text[:i]), nil
	}
}

// slice is expr's, in which a bound may be nil.
func slice(value, from, to any) any {
	from, to = cmp.Or(from, any(0)), cmp.Or(to, any(math.MaxInt))
	if text, ok := value.(string); ok {
		length := utf8.RuneCountInString(text)
		from, to = offsetOf(text, length, runtime.ToInt(from)), offsetOf(text, length, runtime.ToInt(to))
	}
	return runtime.Slice(value, from, to)
}

// offsetOf returns where the character n begins. A negative n counts from the end.
func offsetOf(text string, length, n int) int {
	if n < 0 {
		n += length
	}
	for offset := range text {
		if n <= 0 {
			return offset
		}
		n--
	}
	return len(text)
}
