package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Kind is the shape of Data.
type Kind int

// The kinds, which are those of JSON.
const (
	Null Kind = iota
	Text
	Number
	Bool
	List
	Object
	// JSON is a list or an object that is still as the payload has it. Only Value.ForJSON gives it.
	JSON
)

// Data is the result of a Value.
type Data struct {
	Kind Kind
	// Text is a text, a number as JSON writes it, "true" or "false".
	Text string
	// Members are those of a list or an object, in order.
	Members []Member
}

// A Member of a list has no name.
type Member struct {
	Name string
	Data
}

func (s *Scope) dataOf(value any) (Data, error) {
	v := reflect.ValueOf(value)
	switch v.Kind() {
	case reflect.Invalid:
		return Data{}, nil
	case reflect.Slice, reflect.Array:
		return s.listOf(v)
	case reflect.Map:
		return s.objectOf(v)
	}
	text, err := stringOf(value)
	data := Data{Kind: Text, Text: text}
	switch value.(type) {
	case bool:
		data.Kind = Bool
	case json.Number, int, int64, float64:
		data.Kind = Number
	case time.Time, time.Duration, time.Month, time.Weekday:
	default:
		if v.Kind() != reflect.String {
			err = errors.New("the result is no text, number, list or object")
		}
	}
	return data, err
}

func (s *Scope) listOf(list reflect.Value) (Data, error) {
	data := Data{Kind: List, Members: make([]Member, list.Len())}
	for i := range data.Members {
		var err error
		data.Members[i].Data, err = s.heldData(list.Index(i).Interface())
		if err != nil {
			return Data{}, err
		}
	}
	return data, nil
}

func (s *Scope) objectOf(object reflect.Value) (Data, error) {
	values, err := valuesByName(object)
	if err != nil {
		return Data{}, err
	}
	names := s.order[object.UnsafePointer()]
	if len(names) != len(values) {
		names = slices.Sorted(maps.Keys(values))
	}
	data := Data{Kind: Object, Members: make([]Member, len(names))}
	for i, name := range names {
		member, err := s.heldData(values[name])
		if err != nil {
			return Data{}, err
		}
		data.Members[i] = Member{name, member}
	}
	return data, nil
}

// valuesByName takes any map, such as the headers or a result of groupBy.
func valuesByName(object reflect.Value) (map[string]any, error) {
	if values, ok := object.Interface().(map[string]any); ok {
		return values, nil
	}
	values := make(map[string]any, object.Len())
	for key, value := range object.Seq2() {
		name, err := stringOf(key.Interface())
		if err != nil {
			return nil, err
		}
		values[name] = value.Interface()
	}
	return values, nil
}

// heldData counts the result as held, since expressions can repeat a large value many times.
func (s *Scope) heldData(value any) (Data, error) {
	data, err := s.dataOf(value)
	if err != nil {
		return Data{}, err
	}
	return data, s.hold(memberSize + writtenPerByte*len(data.Text))
}

// keepOrder notes the order of an object's members, which a map of Go forgets. It returns the object.
func (s *Scope) keepOrder(object map[string]any, names []string) map[string]any {
	if len(names) > 1 {
		if s.order == nil {
			s.order = map[unsafe.Pointer][]string{}
		}
		s.order[reflect.ValueOf(object).UnsafePointer()] = names
	}
	return object
}

// stringOf is the function string of expressions.
func stringOf(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case json.Number:
		return string(value), nil
	case int:
		return strconv.Itoa(value), nil
	case float64:
		return formatFloat(value)
	case time.Time:
		return value.Format(time.RFC3339Nano), nil
	}
	return fmt.Sprint(value), nil
}

// truthIfAny reads a truth value that a table or a careless API has written as text or as a number.
func truthIfAny(value any) any {
	switch value.(type) {
	case string, json.Number:
		if truth, err := strconv.ParseBool(strings.TrimSpace(fmt.Sprint(value))); err == nil {
			return truth
		}
	}
	return value
}
