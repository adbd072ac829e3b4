package cli

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"
)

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
