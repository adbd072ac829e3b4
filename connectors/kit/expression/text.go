package expression

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waybill-flow/waybill/flow"
)

// maxText is the most text that an expression can have at once.
const maxText = maxHeld / bufferedPerByte

// readText hands the payload to use as UTF-8, by its byte-order mark or else the charset of its
// Content-Type. Bytes that are not UTF-8, though they should be, pass unchanged.
func (s *Scope) readText(use func(io.Reader) error) error {
	return s.read(s.message.Payload, func(payload io.Reader) error {
		text := bufio.NewReaderSize(payload, 16)
		start, _ := text.Peek(1) // the scope has noted any error, and the next read repeats it
		var decoder transform.Transformer = transform.Nop
		if charset := s.charset(); charset != "" {
			if named, err := htmlindex.Get(charset); err == nil && named != unicode.UTF8 {
				decoder = named.NewDecoder()
			}
		}
		// Most payloads are spared the buffers of a decoder.
		if decoder == transform.Nop && (len(start) == 0 || start[0] < utf8.RuneSelf) {
			return use(text)
		}
		return use(transform.NewReader(text, unicode.BOMOverride(decoder)))
	})
}

// readAll returns text that counts as held from now on.
func (s *Scope) readAll(text io.Reader) (string, error) {
	m := &meter{source: text, scope: s}
	all, err := io.ReadAll(m)
	m.Parsed()
	if err != nil {
		return "", err
	}
	return string(all), s.hold(len(all))
}

func (s *Scope) text() (string, error) {
	if s.wholeText != nil {
		return *s.wholeText, nil
	}
	if size := flow.Size(s.message.Payload.Size()); size > maxText {
		s.memory.exceeded = true
		return "", fmt.Errorf("that needs the whole text, and the file has %s, over the limit of %s", size, maxText)
	}
	var all string
	err := s.readText(func(text io.Reader) (err error) {
		all, err = s.readAll(text)
		return err
	})
	if err == nil {
		s.wholeText = &all
	}
	return all, err
}

// textBetween returns the bytes of the text from start up to end, or as many of them as there are.
func (s *Scope) textBetween(start, end int) (part string, err error) {
	err = s.readText(func(text io.Reader) error {
		if _, err := io.CopyN(io.Discard, text, int64(start)); err != nil {
			return err
		}
		part, err = s.readAll(io.LimitReader(text, int64(end-start)))
		return err
	})
	return part, err
}

func textStart(length int) reading {
	return func(s *Scope) (string, error) { return s.textBetween(0, length) }
}

// A test looks for something in the text without holding it.
type test func(*Scope) (bool, error)

func textStartsWith(prefix string) test {
	return func(s *Scope) (bool, error) {
		start, err := s.textBetween(0, len(prefix))
		return start == prefix, err
	}
}

func textContains(sought string) test {
	return func(s *Scope) (found bool, err error) {
		if s.isSmall() {
			text, err := s.text()
			return strings.Contains(text, sought), err
		}
		err = s.readText(func(text io.Reader) error {
			window := bufio.NewReaderSize(text, 64<<10+len(sought))
			for {
				part, err := window.Peek(window.Size())
				found = bytes.Contains(part, []byte(sought))
				if found || atEnd(err) {
					return nil
				} else if err != nil {
					return err
				}
				_, _ = window.Discard(len(part) - len(sought)) // they are buffered
			}
		})
		return found, err
	}
}

func textMatches(pattern *regexp.Regexp) test {
	return func(s *Scope) (bool, error) {
		match, err := s.match(pattern)
		return match != nil, err
	}
}

func textCapture(pattern *regexp.Regexp) reading {
	return func(s *Scope) (string, error) {
		match, err := s.match(pattern)
		if err != nil || match == nil || match[2] < 0 {
			return "", err
		}
		first, err := s.textBetween(match[2], match[3])
		if err != nil || !s.wantsSole {
			return first, err
		}
		return first, s.captureNoOther(pattern, first)
	}
}

func (s *Scope) captureNoOther(pattern *regexp.Regexp, first string) error {
	text, err := s.text()
	if err != nil {
		return err
	}
	const mend = "put a split before this connector, or begin the pattern with ^(?s:.*?) for the first"
	matches := pattern.FindAllStringSubmatch(text, mostCompared+1)
	for _, match := range matches {
		if other := match[1]; other != "" && other != first {
			return fmt.Errorf("the file has both %.60q and %.60q there; %s", first, other, mend)
		}
	}
	if len(matches) > mostCompared {
		return fmt.Errorf("the pattern matches more than %d times, too often to see that all are the same; %s", mostCompared, mend)
	}
	return nil
}

// mostCompared bounds the memory for the matches that are compared with the first.
const mostCompared = 10_000

// match returns the places of the first match in the text and of its groups, or nil.
func (s *Scope) match(pattern *regexp.Regexp) (places []int, err error) {
	if s.isSmall() {
		text, err := s.text()
		return pattern.FindStringSubmatchIndex(text), err
	}
	err = s.readText(func(text io.Reader) error {
		places = pattern.FindReaderSubmatchIndex(bufio.NewReader(text))
		return s.fault // regexp takes an error for the end
	})
	return places, err
}

func compileCapture(source string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(source)
	if err == nil && pattern.NumSubexp() == 0 {
		err = fmt.Errorf("the regular expression %q has no group; put ( ) around the part to capture", source)
	}
	return pattern, err
}

// capture takes a pattern that is compiled, or a text.
func capture(value, pattern any) (string, error) {
	text, err := stringOf(value)
	if err != nil {
		return "", err
	}
	compiled, ok := pattern.(*regexp.Regexp)
	if !ok {
		compiled, err = compileCapture(fmt.Sprint(pattern))
		if err != nil {
			return "", err
		}
	}
	if match := compiled.FindStringSubmatch(text); match != nil {
		return match[1], nil
	}
	return "", nil
}
