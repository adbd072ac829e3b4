package flow_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/waybill-flow/waybill/flow"
)

func TestCronAcrossClockChanges(t *testing.T) {
	for _, c := range []struct{ zone, schedule, from, want string }{
		{"Europe/Berlin", "30 2 * * *", "2027-03-27 00:00", "27 02:30 +01, 28 03:00 +02, 29 02:30 +02"},
		{"Europe/Berlin", "30 2 * * *", "2027-10-30 00:00", "30 02:30 +02, 31 02:30 +02, 01 02:30 +01"},
		{"America/New_York", "30 2 * * *", "2027-03-13 00:00", "13 02:30 -05, 14 03:00 -04, 15 02:30 -04"},
		{"America/New_York", "30 1 * * *", "2027-11-06 00:00", "06 01:30 -04, 07 01:30 -04, 08 01:30 -05"},
		{"Europe/Berlin", "0,30 2,3 * * *", "2027-03-28 00:00", "28 03:00 +02, 28 03:30 +02, 29 02:00 +02"},
		{"Europe/Berlin", "30 * * * *", "2027-10-31 01:45", "31 02:30 +02, 31 02:30 +01, 31 03:30 +01"},
		{"Europe/Berlin", "30 * * * *", "2027-03-28 01:00", "28 01:30 +01, 28 03:30 +02, 28 04:30 +02"},
		{"America/Santiago", "@daily", "2027-09-03 12:00", "04 00:00 -04, 05 01:00 -03, 06 00:00 -03"},
		{"UTC", "0 9 * * mon-fri", "2027-01-01 00:00", "01 09:00 +00, 04 09:00 +00, 05 09:00 +00"},
	} {
		zone, _ := time.LoadLocation(c.zone)
		at, _ := time.ParseInLocation("2006-01-02 15:04", c.from, zone)
		var cron flow.Cron
		if err := cron.UnmarshalText([]byte(c.schedule)); err != nil {
			t.Fatal(err)
		}
		var got []string
		for range 3 {
			at = cron.Next(at)
			got = append(got, at.Format("02 15:04 -07"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%v gave %v", c, got)
		}
	}
}

func TestCronRefuses(t *testing.T) {
	for _, text := range []string{"", "* * * *", "0 0 0 * * *", "61 * * * *", "0 0 30 2 *", "@every 5m", "TZ=UTC", ", * * * *"} {
		if err := new(flow.Cron).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
