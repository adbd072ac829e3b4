package flow

import (
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Day is the unit "d" of durations.
const Day = 24 * time.Hour

// FormatDuration writes d as a flow file would, without empty units: "1h30m", "3d", "7.5s".
func FormatDuration(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Millisecond).String()
	}
	d = d.Round(time.Second)
	var text strings.Builder
	for i, unit := range []time.Duration{Day, time.Hour, time.Minute, time.Second} {
		if n := d / unit; n > 0 {
			text.WriteString(strconv.Itoa(int(n)) + "dhms"[i:i+1])
			d -= n * unit
		}
	}
	return text.String()
}

// Plural writes a count with a noun that takes an s: "1 file", "4,990 files".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
