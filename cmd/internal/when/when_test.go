package when

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestParse(t *testing.T) {
	zone, err := time.LoadLocation("Europe/London")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2027, 7, 10, 12, 0, 0, 0, zone)
	for _, c := range []struct {
		text string
		end  bool
		want string
	}{
		{"2h", false, "2027-07-10T09:00:00Z"},
		{"3d", true, "2027-07-07T11:00:00Z"},
		{"09:00", false, "2027-07-10T08:00:00Z"},
		{"09:00:30", false, "2027-07-10T08:00:30Z"},
		{"2027-01-31", false, "2027-01-31T00:00:00Z"},
		{"2027-03-28", true, "2027-03-28T22:59:59.999999999Z"},
		{"2027-07-01 09:00", true, "2027-07-01T08:00:00Z"},
		{"2027-07-01T09:00:00.5+02:00", false, "2027-07-01T07:00:00.5Z"},
		{"2", false, ""},
		{"31/01/2027", false, ""},
	} {
		got, err := Parse(c.text, now, c.end)
		if (err != nil) != (c.want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != c.want {
			t.Errorf("%s: %v, %v; want %q", c.text, got, err, c.want)
		}
	}
}
