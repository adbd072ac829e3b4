package expression

import (
	"errors"
	"strings"

	"github.com/expr-lang/expr"

	"github.com/waybill-flow/waybill/flow"
)

// A Condition is a setting that is true or false for a message. The zero value is false.
type Condition struct{ program }

// UnmarshalText compiles the condition.
func (c *Condition) UnmarshalText(text []byte) error {
	return c.compile(string(text), facts{}, expr.AsBool())
}

// Holds evaluates the condition.
func (c Condition) Holds(s *Scope) (bool, error) {
	if c.IsZero() {
		return false, nil
	}
	result, err := c.run(s)
	holds, ok := result.(bool)
	if err == nil && !ok {
		err = errors.New("the result is neither true nor false")
	}
	if err != nil {
		return false, s.failure("cannot decide whether "+c.source, err)
	}
	return holds, nil
}

// HoldsAnywhere is Holds, but fails where false would rest on the first of several matches that differ.
func (c Condition) HoldsAnywhere(s *Scope) (bool, error) { return c.holdsIfFirstSuffices(s, true) }

// HoldsThroughout is Holds, but fails where true would rest on the first of several matches that differ.
func (c Condition) HoldsThroughout(s *Scope) (bool, error) { return c.holdsIfFirstSuffices(s, false) }

// holdsIfFirstSuffices lets the first of differing matches decide only if it gives that result.
func (c Condition) holdsIfFirstSuffices(s *Scope, result bool) (bool, error) {
	s.wantsSole = true
	holds, notSole := c.Holds(s)
	s.wantsSole = false
	if notSole == nil {
		return holds, nil
	}
	if holds, err := c.Holds(s); holds == result || err != nil {
		return holds, err
	}
	return false, notSole
}

// A Value is a setting that is computed from a message. The zero value gives null.
type Value struct{ program }

// UnmarshalText compiles the expression.
func (v *Value) UnmarshalText(text []byte) error { return v.compile(string(text), facts{}) }

// Data evaluates the expression.
func (v Value) Data(s *Scope) (Data, error) {
	data, err := v.ForJSON(s)
	if data.Kind == JSON {
		return v.compute(s)
	}
	return data, err
}

// ForJSON is Data for a caller that writes JSON, and so has no need of a list's or an object's members.
func (v Value) ForJSON(s *Scope) (Data, error) {
	if v.IsZero() {
		return Data{}, nil
	}
	if v.isPath {
		if text, found := s.pick(v.path); found {
			return pickedData(text), nil
		}
	}
	return v.compute(s)
}

func (v Value) compute(s *Scope) (Data, error) {
	result, err := v.run(s)
	if err != nil {
		return Data{}, s.failure("cannot compute "+v.source, err)
	}
	data, err := s.heldData(result)
	if err != nil {
		return Data{}, s.failure("cannot compute "+v.source, err)
	}
	return data, nil
}

// Text evaluates an expression that must give a single value. A number keeps its digits, and null is "".
func (v Value) Text(s *Scope) (string, error) {
	data, err := v.Data(s)
	if data.Kind == List || data.Kind == Object {
		return "", flow.Fail(flow.Rejected, "%s gives several values, not one", v.source).
			WithHint("Pick one of them, or make a text of them with join or toJSON.").ThenRetry()
	}
	return data.Text, err
}

// MaxKey is the longest key, in bytes.
const MaxKey = 1024

// A Key is a setting that identifies a message.
type Key struct{ program }

// UnmarshalText compiles the expression.
func (k *Key) UnmarshalText(text []byte) error { return k.compile(string(text), facts{}) }

var keyPartEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`)

// Of returns the key without the white space around it, and fails if it is empty or longer than MaxKey.
// The parts of a list are joined by "|". A key may hold any bytes.
func (k Key) Of(s *Scope) (string, error) {
	return k.join(s, func(part Data) string { return part.Text })
}

// ByValue is Of, except that the numbers 2 and 2.0 are one, since programs that save a file again write either.
func (k Key) ByValue(s *Scope) (string, error) {
	return k.join(s, func(part Data) string {
		if part.Kind == Number && strings.Contains(part.Text, ".") && !strings.ContainsAny(part.Text, "eE") {
			return strings.TrimSuffix(strings.TrimRight(part.Text, "0"), ".")
		}
		return part.Text
	})
}

func (k Key) join(s *Scope, textOf func(Data) string) (string, error) {
	data, err := Value(k).Data(s)
	if err != nil {
		return "", err
	}
	members := []Member{{Data: data}}
	if data.Kind == List {
		members = data.Members
	}
	parts := make([]string, len(members))
	empty := true
	for i, member := range members {
		if member.Kind == List || member.Kind == Object {
			return "", k.refuse("is neither a value nor a list of values")
		}
		parts[i] = strings.TrimSpace(textOf(member.Data))
		if len(members) > 1 {
			parts[i] = keyPartEscaper.Replace(parts[i])
		}
		empty = empty && parts[i] == ""
	}
	key := strings.Join(parts, "|")
	switch {
	case empty:
		return "", k.refuse("is empty")
	case len(key) > MaxKey:
		return "", k.refuse("is longer than " + flow.Plural(MaxKey, "byte"))
	}
	return key, nil
}

// Sole is Of for a message that must be about one thing. It also fails if the text has different keys, since all
// but the first would be passed over.
func (k Key) Sole(s *Scope) (string, error) {
	s.wantsSole = true
	defer func() { s.wantsSole = false }()
	return k.Of(s)
}

func (k Key) refuse(fault string) error {
	return flow.Fail(flow.Rejected, "the key %s %s", k.source, fault).WithHint(mendHint).ThenRetry()
}
