package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/expr-lang/expr/ast"
	"github.com/go-json-experiment/json/jsontext"
)

// What decoded values take in memory, beside their text.
const (
	valueSize  = 48
	objectSize = 400
	memberSize = 64
)

// A jsonPath is the fixed start of the way that an expression takes into the JSON, as in json.orders[0].id.
type jsonPath []jsonStep

// A jsonStep is a member's name, or an index.
type jsonStep struct {
	name    string
	index   int
	isIndex bool
}

// extend adds a step, unless it is computed.
func (p *jsonPath) extend(property ast.Node) bool {
	switch n := property.(type) {
	case *ast.StringNode:
		*p = append(*p, jsonStep{name: n.Value})
	case *ast.IntegerNode:
		*p = append(*p, jsonStep{index: n.Value, isIndex: true})
	default:
		return false
	}
	return true
}

// json returns the payload's value. That of a large payload holds only what lies on the path.
func (s *Scope) json(path jsonPath) (value any, err error) {
	if s.wholeJSON != nil {
		return *s.wholeJSON, nil
	}
	// An answer such as 204 has no members, and is not at fault for that.
	if s.isAnswer && s.message.Payload.Size() == 0 {
		return map[string]any{}, s.read(s.message.Payload, func(io.Reader) error { return nil })
	}
	if s.isSmall() {
		path = nil
	}
	var name string
	if len(path) > 0 {
		name = fmt.Sprint(path)
	}
	if value, ok := s.partsOfJSON[name]; ok {
		return value, nil
	}
	err = s.readText(func(text io.Reader) error {
		value, err = s.decodeJSON(text, path)
		return err
	})
	switch {
	case err != nil:
	case len(path) == 0:
		s.wholeJSON = &value
	case s.partsOfJSON == nil:
		s.partsOfJSON = map[string]any{name: value}
	default:
		s.partsOfJSON[name] = value
	}
	return value, err
}

// decodeJSON stops reading once it has what the path leads to. Without a path it reads and checks all.
func (s *Scope) decodeJSON(text io.Reader, path jsonPath) (any, error) {
	m := &meter{source: text, scope: s}
	// Programs disagree on which of two members with one name counts. To look for them along a path would need all names in memory.
	d := jsonDecoder{jsontext.NewDecoder(m, jsontext.AllowDuplicateNames(len(path) > 0)), m}
	value, err := d.along(path)
	if err == nil && (len(path) == 0 || s.wantsSole) {
		err = d.expectEnd()
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("cannot read the JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if atEnd(err) {
		return nil, errors.New("cannot read the JSON: it is empty")
	}
	// The decoder wraps the errors of its reader in words of its own.
	if inner := errors.Unwrap(err); inner != nil {
		return nil, inner
	}
	return value, err
}

type jsonDecoder struct {
	tokens *jsontext.Decoder
	meter  *meter
}

func (d jsonDecoder) next() (jsontext.Token, error) {
	defer d.meter.Parsed()
	return d.tokens.ReadToken()
}

// expectEnd reads what is left of the first value, and requires that to be all.
func (d jsonDecoder) expectEnd() error {
	for d.tokens.StackDepth() > 0 {
		if _, err := d.next(); err != nil {
			return err
		}
	}
	_, err := d.next()
	if err == nil {
		return errors.New("cannot read the JSON: there is more after its first value")
	}
	if atEnd(err) {
		return nil
	}
	return err
}

// along reads the next value, less all that lies beside the path.
func (d jsonDecoder) along(path jsonPath) (any, error) {
	token, err := d.next()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return d.object(path)
	case '[':
		return d.array(path)
	case 't', 'f':
		return token.Bool(), d.meter.Hold(valueSize)
	case 'n':
		return nil, d.meter.Hold(valueSize)
	}
	text := token.String()
	err = d.meter.Hold(valueSize + len(text))
	if token.Kind() == '0' {
		return json.Number(text), err
	}
	return text, err
}

func (d jsonDecoder) object(path jsonPath) (any, error) {
	members := map[string]any{}
	var names []string
	for {
		token, err := d.next()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			return d.meter.scope.keepOrder(members, names), d.meter.Hold(objectSize)
		}
		name := token.String()
		switch {
		case len(path) > 0 && path[0] == jsonStep{name: name}:
			members[name], err = d.along(path[1:])
			return members, err
		case len(path) > 0:
			err = d.skip()
		default:
			names = append(names, name)
			members[name], err = d.along(nil)
			if err == nil {
				err = d.meter.Hold(memberSize + len(name))
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

func (d jsonDecoder) array(path jsonPath) (any, error) {
	members := []any{}
	for d.tokens.PeekKind() != ']' {
		var member any
		var err error
		switch {
		case len(path) == 0:
			member, err = d.along(nil)
		case !path[0].isIndex:
			return members, nil // the expression fails at it
		case path[0].index == len(members):
			member, err = d.along(path[1:])
			return append(members, member), err
		default:
			err = d.skip()
			if err == nil {
				err = d.meter.Hold(valueSize)
			}
		}
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	if _, err := d.next(); err != nil {
		return nil, err
	}
	return members, d.meter.Hold(valueSize)
}

// skip passes a value token by token, so that the meter sees none of it as held.
func (d jsonDecoder) skip() error {
	depth := d.tokens.StackDepth()
	for {
		if _, err := d.next(); err != nil || d.tokens.StackDepth() == depth {
			return err
		}
	}
}
