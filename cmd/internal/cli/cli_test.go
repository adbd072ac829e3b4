package cli

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"
)

func TestParseWhen(t *testing.T) {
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
		got, err := parseWhen(c.text, now, c.end)
		if (err != nil) != (c.want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != c.want {
			t.Errorf("%s: %v, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestSafeNameIsOnePlainName(t *testing.T) {
	if got := safeName("Grüße 1.xml"); got != "Grüße 1.xml" {
		t.Errorf("an ordinary name became %q", got)
	}
	part := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"..", "/", `\`, ".", "\xff", " ", strings.Repeat("é", 150)}))
	rapid.Check(t, func(t *rapid.T) {
		name := safeName(strings.Join(rapid.SliceOf(part).Draw(t, "parts"), ""))
		if !filepath.IsLocal(name) || filepath.Base(name) != name || name[0] == '.' || len(name) > 210 || !utf8.ValidString(name) {
			t.Fatalf("%q", name)
		}
	})
}

// The examples in the help must stay commands that the parser takes.
func TestExamplesParse(t *testing.T) {
	word := regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	call := regexp.MustCompile(`waybill ([^|<>)\n]*)`)
	var walk func(*cobra.Command)
	walk = func(parent *cobra.Command) {
		for _, example := range call.FindAllStringSubmatch(parent.Example, -1) {
			cmd, args, err := new(app).root().Find(word.FindAllString(example[1], -1))
			if err == nil {
				err = errors.Join(cmd.ParseFlags(args), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags())
			}
			if err != nil {
				t.Errorf("%s: %v", example[0], err)
			}
		}
		for _, child := range parent.Commands() {
			walk(child)
		}
	}
	walk(new(app).root())
}
