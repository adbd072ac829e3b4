package edisyntax

import (
	"bytes"
	"slices"
	"strings"
)

// A Segment is one as it was read.
type Segment struct {
	Syntax *Syntax
	// Data is all of it but its terminator, without the line ends of a wrapped file. Tag is its start.
	Data, Tag []byte
	// Start and End are its place in the source. It ends after its terminator and line end.
	Start, End int64
	// Wrapped says that a line end was taken out of the middle of Data.
	Wrapped bool
	// Unterminated says that the source ends where a terminator other than a line end should be.
	Unterminated bool
}

// An Element is a list of repeats, each of which is a list of components. Most have one of one.
type Element [][]string

// Simple returns the element that has only these components.
func Simple(components ...string) Element { return Element{components} }

// Component returns one of the first repeat, counting from 1, or "".
func (e Element) Component(n int) string {
	if len(e) == 0 || n > len(e[0]) {
		return ""
	}
	return e[0][n-1]
}

// Values are the elements of a segment, with the tag in place 0. So BEG03 is in place 3.
type Values []Element

// Plain returns the values of a segment without components.
func Plain(texts ...string) Values {
	values := make(Values, len(texts))
	for i, text := range texts {
		values[i] = Simple(text)
	}
	return values
}

// At returns an element, which is empty past the last.
func (v Values) At(position int) Element {
	if position >= len(v) {
		return nil
	}
	return v[position]
}

// Text returns the first component of an element, without the spaces that pad it.
func (v Values) Text(position int) string { return strings.Trim(v.At(position).Component(1), " ") }

// Tag names the segment.
func (v Values) Tag() string { return v.Text(0) }

// With returns a copy in which one element is replaced.
func (v Values) With(position int, text string) Values {
	changed := make(Values, max(len(v), position+1))
	copy(changed, v)
	changed[position] = Simple(text)
	return changed
}

// Values splits the segment, and takes the release characters out.
func (s *Segment) Values() Values {
	syntax, data := s.Syntax, string(s.Data)
	if syntax.Standard == X12 && string(s.Tag) == "ISA" {
		return Plain(strings.Split(data, syntax.Element)...) // two of its elements are separators
	}
	most := -1
	if position := binaryPosition(string(s.Tag)); position > 0 && syntax.Standard == X12 {
		most = position + 1
	}
	texts := syntax.split(data, syntax.Element, most)
	values := make(Values, len(texts))
	// Most elements are simple, and share these two lists.
	simple := make([][]string, len(texts))
	for i, text := range texts {
		if i == most-1 || !syntax.hasParts(text) {
			simple[i] = texts[i : i+1 : i+1]
			values[i] = simple[i : i+1 : i+1]
			continue
		}
		for _, repeat := range syntax.split(text, syntax.Repeat, -1) {
			components := syntax.split(repeat, syntax.Component, -1)
			for j, component := range components {
				components[j] = syntax.unrelease(component)
			}
			values[i] = append(values[i], components)
		}
	}
	return values
}

func (s *Syntax) hasParts(text string) bool {
	return strings.Contains(text, s.Component) ||
		s.Repeat != "" && strings.Contains(text, s.Repeat) ||
		s.Release != "" && strings.Contains(text, s.Release)
}

// split is strings.SplitN for separators that are not released.
func (s *Syntax) split(text, separator string, most int) (parts []string) {
	if separator == "" {
		return []string{text}
	}
	if s.Release == "" || !strings.Contains(text, s.Release) {
		return strings.SplitN(text, separator, most)
	}
	start := 0
	for i := 0; i < len(text); {
		switch {
		case strings.HasPrefix(text[i:], s.Release):
			i += len(s.Release) + 1
		case strings.HasPrefix(text[i:], separator):
			parts = append(parts, text[start:i])
			i += len(separator)
			start = i
		default:
			i++
		}
	}
	return append(parts, text[start:])
}

func (s *Syntax) unrelease(text string) string {
	if s.Release == "" || !strings.Contains(text, s.Release) {
		return text
	}
	var plain strings.Builder
	for {
		before, after, _ := strings.Cut(text, s.Release)
		plain.WriteString(before)
		if after == "" {
			return plain.String()
		}
		plain.WriteByte(after[0])
		text = after[1:]
	}
}

// HasStrayRelease says that a release character stands before one that needs none, so that Values would lose it.
func (s *Segment) HasStrayRelease() bool {
	syntax, rest := s.Syntax, s.Data
	if syntax.Release == "" {
		return false
	}
	for {
		_, after, found := bytes.Cut(rest, []byte(syntax.Release))
		if !found {
			return false
		}
		// Many programs release the repeat separator of syntax 4 in every version.
		separators := append(syntax.Separators(), "*")
		n := slices.IndexFunc(separators, func(separator string) bool { return bytes.HasPrefix(after, []byte(separator)) })
		if n < 0 {
			return true
		}
		rest = after[len(separators[n]):]
	}
}

// endsReleased says that the character after data stands for itself.
func (s *Syntax) endsReleased(data []byte) (released bool) {
	for s.Release != "" && bytes.HasSuffix(data, []byte(s.Release)) {
		data = data[:len(data)-len(s.Release)]
		released = !released
	}
	return released
}

// tagOf returns what stands before the first separator, if that is short enough to be a tag.
func tagOf(data []byte) []byte {
	n := 0
	for n < len(data) && n < 4 && isAlphanumeric(data[n]) {
		n++
	}
	return data[:n]
}
