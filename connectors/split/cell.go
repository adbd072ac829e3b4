package split

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// A cellReader writes what cells mean, whatever the locale and however they are displayed.
type cellReader struct {
	book     *excelize.File
	date1904 bool
	formats  map[int]numberFormat
}

// A numberFormat is what a style says about the meaning of a number.
type numberFormat struct {
	date, clock bool
	// digits is the width to which a code such as 00123 is padded.
	digits int
}

func newCellReader(book *excelize.File) *cellReader {
	properties, _ := book.GetWorkbookProps()
	return &cellReader{book, properties.Date1904 != nil && *properties.Date1904, map[int]numberFormat{}}
}

// meaning returns a cell as text, and what is wrong with it, if anything.
func (r *cellReader) meaning(c cell, raw string) (value, problem string) {
	switch {
	case c.kind == "e":
		return raw, "holds the error " + raw
	case raw == "" && c.formula && c.kind != "str":
		return raw, "holds a formula that was never calculated"
	case c.kind == "b" && raw == "1":
		return "TRUE", ""
	case c.kind == "b" && raw == "0":
		return "FALSE", ""
	case c.kind == "d":
		return strings.TrimSuffix(strings.TrimSuffix(raw, "Z"), "T00:00:00"), ""
	}
	number, err := strconv.ParseFloat(raw, 64)
	if c.kind != "" && c.kind != "n" || err != nil {
		return raw, ""
	}
	format := r.format(c.style)
	if format.date || format.clock {
		return r.moment(number, format)
	}
	if strings.ContainsAny(raw, ".eE") {
		if number != math.Trunc(number) {
			// A spreadsheet keeps 15 digits; the rest is the noise of binary fractions.
			number, _ = strconv.ParseFloat(strconv.FormatFloat(number, 'e', 14, 64), 64)
		}
		raw = strconv.FormatFloat(number, 'f', -1, 64)
	}
	if number >= 0 && !strings.Contains(raw, ".") {
		raw = strings.Repeat("0", max(format.digits-len(raw), 0)) + raw
	}
	return raw, ""
}

// moment writes a number of days in the manner of ISO 8601.
func (r *cellReader) moment(days float64, format numberFormat) (value, problem string) {
	const daysToYear10000 = 2958466
	if !(days >= 0 && days < daysToYear10000) {
		return fmt.Sprint(days), "is shown as a date or time, but its number is none"
	}
	seconds := int64(math.Round(days * 86400))
	if !format.date || seconds < 86400 && format.clock {
		return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), ""
	}
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if r.date1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	} else if days < 61 {
		epoch = epoch.AddDate(0, 0, 1) // spreadsheets count a 29 February 1900
	}
	at := time.Unix(epoch.Unix()+seconds, 0).UTC()
	if format.clock || seconds%86400 != 0 {
		return at.Format("2006-01-02T15:04:05"), ""
	}
	return at.Format(time.DateOnly), ""
}

func (r *cellReader) format(id int) numberFormat {
	format, ok := r.formats[id]
	if ok {
		return format
	}
	if style, err := r.book.GetStyle(id); err == nil {
		if format = builtInFormat(style.NumFmt); style.CustomNumFmt != nil {
			format = customFormat(*style.CustomNumFmt)
		}
		r.formats[id] = format
	}
	return format
}

// builtInFormat knows the formats of ECMA-376 part 1, 18.8.30, with the East Asian and Thai ones.
func builtInFormat(id int) numberFormat {
	within := func(low, high int) bool { return low <= id && id <= high }
	return numberFormat{
		date:  within(14, 17) || id == 22 || within(27, 31) || within(34, 36) || within(50, 58) || within(71, 74) || id == 77 || id == 81,
		clock: within(18, 22) || within(32, 33) || within(45, 47) || within(75, 80),
	}
}

// decoration matches the parts of a format code that say nothing of its kind: literal text,
// padding, and colours, conditions and locales in brackets. [h] and [mm] count time, and stay.
var decoration = regexp.MustCompile(`"[^"]*"|[\\_*].|\[(?:[^hms\]][^\]]*|magenta)\]|general|am/pm`)

func customFormat(code string) numberFormat {
	code, _, _ = strings.Cut(decoration.ReplaceAllString(strings.ToLower(code), ""), ";")
	if strings.Trim(code, "0- ") == "" {
		return numberFormat{digits: strings.Count(code, "0")}
	}
	clock := strings.ContainsAny(code, "hs[")
	return numberFormat{date: strings.ContainsAny(code, "yd") || !clock && strings.Contains(code, "m"), clock: clock}
}
