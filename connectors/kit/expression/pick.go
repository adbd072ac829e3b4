package expression

import (
	"bytes"
	"io"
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

// pick returns what lies at a path in a small payload. Most values are no more than that, and so are spared the
// maps that a program needs. Whatever is not simply there is left to the program, which knows what to make of it.
func (s *Scope) pick(path jsonPath) (_ Data, found bool) {
	if !s.isSmall() || s.wholeJSON != nil {
		return Data{}, false
	}
	if !s.triedJSONData {
		s.triedJSONData, s.jsonData = true, s.readJSONData()
	}
	data := s.jsonData
	for i := 0; data != nil && i < len(path); i++ {
		data = data.member(path[i])
	}
	if data == nil {
		return Data{}, false
	}
	picked := *data
	picked.Text = strings.Clone(picked.Text) // or a key would keep the whole payload in memory
	return picked, s.hold(picked.writtenSize()) == nil
}

func (d *Data) member(step jsonStep) *Data {
	i := -1
	switch {
	case d.Kind == List && step.isIndex:
		i = step.index
	case d.Kind == Object && !step.isIndex:
		i = slices.IndexFunc(d.Members, func(m Member) bool { return m.Name == step.name })
	}
	if i < 0 || i >= len(d.Members) {
		return nil
	}
	return &d.Members[i].Data
}

func (d *Data) writtenSize() int {
	size := memberSize + writtenPerByte*len(d.Text)
	for i := range d.Members {
		size += d.Members[i].writtenSize()
	}
	return size
}

// readJSONData returns nil unless the payload is one sound value, in which no object repeats a name.
func (s *Scope) readJSONData() *Data {
	r := dataReaders.Get().(*dataReader)
	defer dataReaders.Put(r)
	r.buffer.Reset()
	err := s.readText(func(text io.Reader) error {
		_, err := r.buffer.ReadFrom(text)
		return err
	})
	if err != nil || s.hold(r.buffer.Len()) != nil {
		return nil
	}
	r.scope, r.text, r.open = s, r.buffer.String(), r.open[:0]
	r.tokens.Reset(&r.buffer)
	data, err := r.value()
	if err != nil {
		return nil
	}
	if _, err := r.tokens.ReadToken(); !atEnd(err) {
		return nil
	}
	return &data
}

var dataReaders = sync.Pool{New: func() any { return new(dataReader) }}

// A dataReader makes Data whose texts are parts of the payload's.
type dataReader struct {
	scope  *Scope
	text   string
	buffer bytes.Buffer
	tokens jsontext.Decoder
	// open has the members so far of the lists and objects that have not ended.
	open []Member
}

func (r *dataReader) value() (Data, error) {
	switch r.tokens.PeekKind() {
	case '{':
		return r.members(Object, '}')
	case '[':
		return r.members(List, ']')
	}
	raw, err := r.tokens.ReadValue()
	if err != nil {
		return Data{}, err
	}
	end := int(r.tokens.InputOffset())
	text := r.text[end-len(raw) : end]
	switch kind := raw.Kind(); {
	case kind == 'n':
		return Data{}, nil
	case kind == '0':
		return Data{Kind: Number, Text: text}, nil
	case kind != '"':
		return Data{Kind: Bool, Text: text}, nil
	case !strings.Contains(text, `\`):
		return Data{Kind: Text, Text: text[1 : len(text)-1]}, nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	return Data{Kind: Text, Text: string(unquoted)}, err
}

func (r *dataReader) members(kind Kind, closing jsontext.Kind) (Data, error) {
	first := len(r.open)
	_, err := r.tokens.ReadToken()
	for err == nil && r.tokens.PeekKind() != closing {
		var name, value Data
		if kind == Object {
			name, err = r.value()
		}
		if err == nil {
			value, err = r.value()
		}
		if err == nil {
			err = r.scope.hold(2 * memberSize) // here, and in its list or object
		}
		r.open = append(r.open, Member{name.Text, value})
	}
	if err != nil {
		return Data{}, err
	}
	data := Data{Kind: kind, Members: slices.Clone(r.open[first:])}
	r.open = r.open[:first]
	_, err = r.tokens.ReadToken()
	return data, err
}
