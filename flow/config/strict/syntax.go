package strict

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	mendTemplate  = `YAML reads a value that starts with "{{" as a mapping; put the template in quotes`
	mendBackslash = `in double quotes a backslash starts an escape; use single quotes, as in 'C:\new\temp'`
	mendOddSpace  = "a no-break space indents this line, as after copying from a web page; use plain spaces"
	mendIndent    = "this line does not fit under the ones above; line it up with the keys beside it, and write it as key: value"
)

// syntaxMends are tried in order. The first whose complaint is part of yaml.v3's, and whose sign
// is on the line, wins; the sign's first group gives the column.
var syntaxMends = []struct {
	complaint string
	sign      *regexp.Regexp
	mend      string
}{
	{"UTF-8", regexp.MustCompile(`(\x{fffd})`), "the file is not in UTF-8; save it with that encoding"},
	{"control characters", regexp.MustCompile(`(\x00)`), "the file holds a zero byte; save it as plain text in UTF-8"},
	{"control characters", regexp.MustCompile(`([^\t\r\n\P{Cc}])`), "the line holds a control character; remove it"},
	{"", regexp.MustCompile(`^ *(\t)`), "a tab indents this line; YAML takes only spaces"},
	{"", oddIndent, mendOddSpace},
	{"", regexp.MustCompile(`^ *[\w-]+:([^ \P{Zs}])`), "a no-break space follows the colon; use a plain space"},
	{"", regexp.MustCompile(`^(<{7}|={7}|>{7})`), "this is the mark of a merge conflict; resolve it"},
	{"", regexp.MustCompile("^(```)"), "this is a Markdown fence; remove it"},
	{"escape", regexp.MustCompile(`"[^"]*?(\\)`), mendBackslash},
	{"hexdecimal", regexp.MustCompile(`"[^"]*?(\\)`), mendBackslash},
	{"mapping values", regexp.MustCompile(`: .*?(:)(?: |\r?$)`), `a value that holds ": " needs quotes; a key needs a line of its own`},
	{"", regexp.MustCompile(`(?:: +|- +|\[ *)(\{\{)`), mendTemplate},
	{"expected ','", regexp.MustCompile(`(?:^|[:,\[]) *[^"' ,]*(\$\{)`), `inside { } or [ ] a variable needs quotes, as in "${NAME}"`},
	{"", regexp.MustCompile(`(?:: +|- +|[\[,] *)(\*)`), `YAML reads a value that starts with "*" as an alias; put the value in quotes, or define the anchor above`},
	{"", regexp.MustCompile("(?:: +|- +|[\\[,] *)([@%`!&|>])\\S"), "a value that starts with this character needs quotes"},
	{"expected ',' or ']'", regexp.MustCompile(`(\[)|$`), `this list lacks a comma or its "]", or a value in it needs quotes`},
	{"expected ',' or '}'", regexp.MustCompile(`(\{)|$`), `this mapping lacks a comma or its "}", or a value in it needs quotes`},
	{"unexpected end of stream", regexp.MustCompile(`(["'])`), "this quote is never closed"},
	{"", regexp.MustCompile(`^ *[\w-]+(:)[^\s]`), "put a space after the colon"},
	{"", regexp.MustCompile(`^ *[\w-]+ *(=)`), `write key: value, with a colon in place of "="`},
	{"expected ':'", regexp.MustCompile(`(\S)`), "this line lacks a colon; write it as key: value"},
	{"expected key", regexp.MustCompile(`: +(?:"[^"]*"|'[^']*') *([^\s#,}])`), "text follows the closing quote; put the whole value in quotes of the other kind"},
	{"mapping values", regexp.MustCompile(`(\S)`), "this line is indented too far, or the one above lacks its colon or the space after it"},
	{"expected key", regexp.MustCompile(`(\S)`), mendIndent},
	{"expected '-'", regexp.MustCompile(`(\S)`), mendIndent},
	{"<document start>", regexp.MustCompile(`(\S)`), mendIndent},
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// explainSyntax finds the place of a syntax error and says how to mend it.
func explainSyntax(text []byte, err error) (line, column int, mend string) {
	if decoded, err := withoutBOM(text); err == nil {
		text = decoded
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1])
	complaint := parts[2]
	line, content := faultyLine(text, reported, err)
	if strings.HasPrefix(complaint, "unknown anchor") {
		complaint = "an alias names no anchor" // the name may be a password that starts with "*"
	}
	// A key without its colon, or after odd spaces, is noticed only on the next line.
	if above := lineAbove(text, line); oddIndent.MatchString(above) || strings.Contains(complaint, "mapping values") && lacksColon.MatchString(above) {
		line, content, complaint = line-1, above, "expected ':'"
	}
	for _, m := range syntaxMends {
		if at := m.sign.FindStringSubmatchIndex(content); at != nil && strings.Contains(complaint, m.complaint) {
			return line, utf8.RuneCountInString(content[:max(at[2], 0)]) + 1, m.mend
		}
	}
	return line, 1, "this is not valid YAML: " + complaint
}

var (
	lacksColon = regexp.MustCompile(`^ *\w[^:]*(:\S[^:]*)?$`)
	oddIndent  = regexp.MustCompile(`^ *([^ \P{Zs}])`)
)

func lineAbove(text []byte, line int) string {
	if line < 2 {
		return ""
	}
	return strings.TrimRight(string(bytes.SplitN(text, []byte("\n"), line)[line-2]), "\r")
}

// faultyLine returns the first line by whose end the error shows. yaml.v3 itself often names only
// the line where the enclosing block starts, or none.
func faultyLine(text []byte, reported int, err error) (int, string) {
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	last := len(ends) - 1
	shows := func(line int) bool {
		_, again := parseDocuments(text[:ends[line]])
		return again != nil && again.Error() == err.Error()
	}
	low := min(max(reported, 1), last)
	high := low
	for step := 1; high < last && !shows(high); step *= 4 {
		low, high = high+1, min(high+step, last)
	}
	line := low + sort.Search(high-low, func(i int) bool { return shows(low + i) })
	if line == 0 {
		return 1, ""
	}
	return line, strings.TrimRight(string(text[ends[line-1]:ends[line]]), "\r\n")
}

// withoutBOM turns text that starts with a byte order mark into plain UTF-8.
func withoutBOM(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}
