package flow

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Secret is a setting that never shows in errors, logs, mail or JSON.
type Secret string

const masked = "***"

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

// Format masks the secret under every verb.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, masked) }

// MarshalText masks the secret in JSON.
func (Secret) MarshalText() ([]byte, error) { return []byte(masked), nil }

// Path is a local path. Loading makes it absolute, relative to the file in which it stands.
type Path string

// Link is a setting that names another connector. Loading makes it a full address, checks it, and
// counts it as a blue path.
type Link Address

// Size is a number of bytes, written with a unit: 10MiB.
type Size int64

// Percent is a fraction, written with a sign: 25% is 0.25.
type Percent float64

// A Schedule gives the times of a source's passes.
type Schedule interface {
	// Next returns the first time after t, reading the schedule in t's location.
	Next(t time.Time) time.Time
}

// The errors of these parsers leave the value out, since it may come from a variable.

var (
	bareNumber    = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
	clockDuration = regexp.MustCompile(`^([0-9]+):([0-5][0-9]):([0-5][0-9])$`)
	unitDuration  = regexp.MustCompile(`^(?:([0-9]+(?:\.[0-9]+)?)d)?((?:[0-9]+(?:\.[0-9]+)?(?:ms|s|m|h))*)$`)
	unitSize      = regexp.MustCompile(`^[0-9]+(\.[0-9]+)? ?(?i:([kmgtp]i?)?b)$`)
)

// longestDuration keeps sums of durations and times far from overflow.
const longestDuration = 36500 * Day

// ParseDuration reads a duration as a flow file has it: 500ms, 1h30m, 1d12h or 00:05:00.
func ParseDuration(text string) (time.Duration, error) {
	parts := unitDuration.FindStringSubmatch(clockDuration.ReplaceAllString(text, "${1}h${2}m${3}s"))
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, errors.New("a duration cannot be negative")
	case bareNumber.MatchString(text):
		return 0, errors.New("a duration needs a unit, as in 30s, 10m, 2h or 3d")
	case parts == nil || text == "":
		return 0, errors.New("not a duration; write it as in 500ms, 30s, 10m, 1h30m, 3d or 00:05:00")
	}
	days, _ := strconv.ParseFloat("0"+parts[1], 64)
	rest, err := time.ParseDuration("0s" + parts[2])
	if err != nil || days*float64(Day)+float64(rest) > float64(longestDuration) {
		return 0, errors.New("a duration can be 100 years at most")
	}
	return time.Duration(math.Round(days*float64(Day))) + rest, nil
}

// ParseSize reads a size with its unit: 512B, 10MB or 10MiB.
func ParseSize(text string) (Size, error) {
	if bareNumber.MatchString(text) {
		return 0, errors.New("a size needs a unit, as in 512B, 64KiB, 10MiB or 2GiB")
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 || !unitSize.MatchString(text) {
		return 0, errors.New("not a size; write it as in 512B, 64KiB, 10MiB or 2GiB")
	}
	return Size(bytes), nil
}

// ParsePercent reads a percentage with its sign: 25%.
func ParsePercent(text string) (Percent, error) {
	number, signed := strings.CutSuffix(text, "%")
	number = strings.TrimSuffix(number, " ")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !signed || !bareNumber.MatchString(number) {
		return 0, errors.New("not a percentage; write it with its sign, as in 25%")
	}
	return Percent(value / 100), nil
}
