package flow

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"
	"text/template"
	"time"
	"unicode/utf8"
)

// templateFunctions take their subject last, so that it can be piped in: {{.Sequence | pad 6}}.
var templateFunctions = template.FuncMap{
	"upper": func(v any) string { return strings.ToUpper(textOf(v)) },
	"lower": func(v any) string { return strings.ToLower(textOf(v)) },
	"trim":  func(v any) string { return strings.TrimSpace(textOf(v)) },
	"base":  func(v any) string { return path.Base(textOf(v)) },
	"dir":   func(v any) string { return path.Dir(textOf(v)) },

	"replace":    func(old, with string, v any) string { return strings.ReplaceAll(textOf(v), old, with) },
	"trimPrefix": func(prefix string, v any) string { return strings.TrimPrefix(textOf(v), prefix) },
	"trimSuffix": func(suffix string, v any) string { return strings.TrimSuffix(textOf(v), suffix) },
	"default":    orDefault,

	"pad":      padWithZeros,
	"padLeft":  padLeft,
	"padRight": padRight,
	"left":     leftOf,
	"right":    rightOf,
	"slice":    sliceOf,
	"len":      lengthOf,

	"printf": printf,
	"lt":     ordering(func(order int) bool { return order < 0 }),
	"le":     ordering(func(order int) bool { return order <= 0 }),
	"gt":     ordering(func(order int) bool { return order > 0 }),
	"ge":     ordering(func(order int) bool { return order >= 0 }),

	"date":      formatDate,
	"parseDate": parseDate,
	"addDays":   func(days int, t time.Time) time.Time { return t.AddDate(0, 0, days) },
	"utc":       time.Time.UTC,
	"inZone":    inZone,
}

const templateFunctionNames = "upper lower trim base dir replace trimPrefix trimSuffix default pad padLeft padRight left right " +
	"date parseDate addDays utc inZone, and those of Go's text/template"

// A templateMistake is an argument that is wrong for any message, so that a trial run can report it.
type templateMistake struct{ error }

// textOf writes a value as a template does, but for JSON's null, which is nothing.
func textOf(v any) string {
	if v == nil {
		return ""
	}
	return fmt.Sprint(v)
}

func orDefault(fallback, v any) any {
	if textOf(v) == "" {
		return fallback
	}
	return v
}

// maxWidth keeps a slip of the pen from filling the memory.
const maxWidth = 10_000

// padding returns what text lacks of a width in characters. A longer text is never cut.
func padding(width int, filler, text string) (string, error) {
	if width < 0 || width > maxWidth {
		return "", templateMistake{fmt.Errorf("the width must be from 0 to %d", maxWidth)}
	}
	return strings.Repeat(filler, max(width-utf8.RuneCountInString(text), 0)), nil
}

func padWithZeros(width int, v any) (string, error) {
	text := textOf(v)
	zeros, err := padding(width, "0", text)
	if err == nil && text == "" {
		return "", errors.New("the value to pad is empty; if that means zero, put `default 0` before pad")
	}
	if digits, negative := strings.CutPrefix(text, "-"); negative {
		return "-" + zeros + digits, err
	}
	return zeros + text, err
}

func padLeft(width int, v any) (string, error) {
	spaces, err := padding(width, " ", textOf(v))
	return spaces + textOf(v), err
}

func padRight(width int, v any) (string, error) {
	spaces, err := padding(width, " ", textOf(v))
	return textOf(v) + spaces, err
}

func leftOf(count int, v any) string {
	characters := []rune(textOf(v))
	return string(characters[:min(max(count, 0), len(characters))])
}

func rightOf(count int, v any) string {
	characters := []rune(textOf(v))
	return string(characters[len(characters)-min(max(count, 0), len(characters)):])
}

// inCharacters returns a text as a list of its characters, and any other value as it is. Go's slice and len count bytes.
func inCharacters(v any) (_ reflect.Value, isText bool) {
	value := reflect.ValueOf(v)
	if value.Kind() != reflect.String {
		return value, false
	}
	return reflect.ValueOf(strings.Split(value.String(), "")), true
}

func lengthOf(v any) (int, error) {
	value, _ := inCharacters(v)
	if value.Kind() != reflect.Slice && value.Kind() != reflect.Map {
		return 0, fmt.Errorf("%.40q has no length", textOf(v))
	}
	return value.Len(), nil
}

func sliceOf(v any, bounds ...int) (any, error) {
	value, isText := inCharacters(v)
	if value.Kind() != reflect.Slice || len(bounds) > 2 {
		return nil, errors.New("slice takes a text or a list, a start and perhaps an end")
	}
	within := []int{0, value.Len()}
	copy(within, bounds)
	if from, to := within[0], within[1]; from < 0 || from > to || to > value.Len() {
		return nil, fmt.Errorf("%d to %d is out of range, since the length is %d", from, to, value.Len())
	}
	part := value.Slice(within[0], within[1]).Interface()
	if isText {
		return strings.Join(part.([]string), ""), nil
	}
	return part, nil
}

// checkLayout refuses the notations of other languages, which Go would copy as they are.
func checkLayout(layout string) error {
	if time.Unix(0, 0).UTC().Format(layout) == layout {
		return templateMistake{fmt.Errorf(`the layout %q holds no date; write how 2 January 2006, 15:04:05 would look, as in "20060102-150405"`, layout)}
	}
	return nil
}

func formatDate(layout string, v any) (string, error) {
	if err := checkLayout(layout); err != nil {
		return "", err
	}
	t, ok := v.(time.Time)
	if !ok {
		return "", errors.New(`it takes a time; read a text first, as in parseDate "2006-01-02"`)
	}
	return t.Format(layout), nil
}

func parseDate(layout string, v any) (time.Time, error) {
	if err := checkLayout(layout); err != nil {
		return time.Time{}, err
	}
	t, err := time.Parse(layout, strings.TrimSpace(textOf(v)))
	if err != nil {
		return t, fmt.Errorf("%.40q is no date like %q", textOf(v), layout)
	}
	return t, nil
}

func inZone(name string, t time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(name)
	if err != nil {
		return t, templateMistake{fmt.Errorf("there is no time zone %q; write one such as Europe/Berlin", name)}
	}
	return t.In(zone), nil
}
