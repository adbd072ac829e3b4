package flow

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Cron is a Schedule written as five cron fields, or as @hourly, @daily, @weekly, @monthly or @yearly.
//
// When the clocks change, a time that is skipped runs at the change, and one that comes twice runs
// only the first time. A schedule for every hour keeps its pace through the repeated hour.
type Cron struct {
	source string
	spec   *cron.SpecSchedule
}

// UnmarshalText parses the schedule.
func (c *Cron) UnmarshalText(text []byte) error {
	const form = `write minute, hour, day, month and weekday (0-6 or sun-sat), as in "30 2 * * mon-fri"`
	source := strings.TrimSpace(string(text))
	if strings.Contains(source, "TZ=") {
		return errors.New("a schedule has no zone of its own; set timezone at the top of the flow file")
	}
	parsed, err := cron.ParseStandard(source)
	if err != nil {
		return fmt.Errorf("not a cron schedule (%w); %s", err, form)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return errors.New("not a cron schedule; for a fixed wait between passes, use poll")
	}
	if spec.Next(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("no date matches this schedule; " + form)
	}
	*c = Cron{source, spec}
	return nil
}

// String returns the schedule as it was written.
func (c Cron) String() string { return c.source }

// IsZero says that no schedule was given.
func (c Cron) IsZero() bool { return c.spec == nil }

// Next returns the first time after t, or the zero time if there is none within five years.
func (c Cron) Next(t time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if c.spec == nil {
		return time.Time{}
	}
	if c.spec.Hour&everyHour == everyHour {
		return c.spec.Next(t)
	}
	// The library drops skipped times and repeats repeated ones, so it sees only clock readings, as UTC.
	for reading := c.spec.Next(clockReading(t)); !reading.IsZero(); reading = c.spec.Next(reading) {
		if at := firstShowing(reading, t.Location()); at.After(t) {
			return at
		}
	}
	return time.Time{}
}

func clockReading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShowing returns the first moment at which the clocks in zone show reading or later.
func firstShowing(reading time.Time, zone *time.Location) time.Time {
	for t := reading.Add(-Day).In(zone); ; {
		at := t.Add(max(0, reading.Sub(clockReading(t))))
		_, change := t.ZoneBounds()
		if !change.After(t) || at.Before(change) {
			return at
		}
		t = change
	}
}
