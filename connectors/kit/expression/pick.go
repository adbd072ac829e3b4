package expression

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr/ast"
	"github.com/go-json-experiment/json/jsontext"
)

// onlyPath returns the path that is all of an expression, such as json.customer.name.
func onlyPath(node ast.Node) (path jsonPath, ok bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return nil, n.Value == "json"
	case *ast.MemberNode:
		path, ok = onlyPath(n.Node)
		ok = ok && path.extend(n.Property)
	}
	return path, ok
}

// A jsonPart is a value of a small payload, which is taken apart only as far as paths lead into it.
type jsonPart struct {
	name, text string
	// members is nil until a path has led through the part.
	members []jsonPart
}

// partSize is what a jsonPart takes, with the room that its list has to spare.
const partSize = 128

// mostPicked is the longest path that pick follows, since each step reads its part again.
const mostPicked = 16

// pick returns the JSON at a path in a small payload. Most values are no more than that, and so are spared the
// maps that a program needs. Whatever is not simply there is left to the program, which knows what to make of it.
func (s *Scope) pick(path jsonPath) (text string, found bool) {
	if !s.isSmall() || s.wholeJSON != nil || len(path) == 0 || len(path) > mostPicked {
		return "", false
	}
	if s.jsonRoot == nil {
		s.jsonRoot = new(jsonPart)
		s.jsonRoot.text, _ = s.text() // the program meets any error again
	}
	part := s.jsonRoot
	for _, step := range path {
		part = s.member(part, step)
		if part == nil {
			return "", false
		}
	}
	return part.text, s.hold(memberSize+writtenPerByte*len(part.text)) == nil
}

func (s *Scope) member(part *jsonPart, step jsonStep) *jsonPart {
	if part.members == nil {
		part.members = s.membersOf(part.text)
	}
	i := step.index
	if !step.isIndex {
		i = slices.IndexFunc(part.members, func(m jsonPart) bool { return m.name == step.name })
	}
	if i < 0 || i >= len(part.members) || step.isIndex != (kindOf(part.text) == '[') {
		return nil
	}
	return &part.members[i]
}

func kindOf(text string) byte { return strings.TrimLeft(text, " \t\r\n")[0] }

type partReader struct {
	buffer bytes.Buffer
	tokens jsontext.Decoder
}

var partReaders = sync.Pool{New: func() any { return new(partReader) }}

// membersOf finds none unless the text is one sound list or object, in which no object repeats a name.
func (s *Scope) membersOf(text string) []jsonPart {
	r := partReaders.Get().(*partReader)
	defer partReaders.Put(r)
	r.buffer.Reset()
	r.buffer.WriteString(text)
	r.tokens.Reset(&r.buffer)
	next := func() (string, error) {
		value, err := r.tokens.ReadValue()
		end := int(r.tokens.InputOffset())
		return text[end-len(value) : end], err
	}

	members := []jsonPart{}
	opening, err := r.tokens.ReadToken()
	isObject := opening.Kind() == '{'
	for err == nil && r.tokens.PeekKind() != '}' && r.tokens.PeekKind() != ']' {
		var m jsonPart
		if isObject {
			m.name, err = next()
		}
		if err == nil {
			m.text, err = next()
		}
		members = append(members, jsonPart{name: unquote(m.name), text: m.text})
		err = cmp.Or(err, s.hold(partSize))
	}
	if err == nil {
		_, err = r.tokens.ReadToken()
	}
	if _, end := r.tokens.ReadToken(); err != nil || !atEnd(end) {
		return []jsonPart{}
	}
	return members
}

// unquote takes a sound JSON string, or "".
func unquote(quoted string) string {
	if !strings.Contains(quoted, `\`) {
		return strings.Trim(quoted, `"`)
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return string(text)
}

// pickedData leaves a list or an object as JSON.
func pickedData(text string) Data {
	text = strings.Clone(text) // or a key would keep the whole payload in memory
	switch text[0] {
	case '{', '[':
		return Data{Kind: JSON, Text: text}
	case '"':
		return Data{Kind: Text, Text: unquote(text)}
	case 't', 'f':
		return Data{Kind: Bool, Text: text}
	case 'n':
		return Data{}
	}
	return Data{Kind: Number, Text: text}
}
