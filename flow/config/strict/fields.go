package strict

import (
	"encoding"
	"reflect"
	"strings"
	"sync"
)

// A Field is one key of a struct, as its tags declare it. flow.Settings describes the tags.
type Field struct {
	Key, Doc, Default string
	Min, Max          string
	Enum              []string
	Required          bool
	Type              reflect.Type

	index []int
}

var fieldCache sync.Map

// Fields returns the keys of a struct, those of inline structs among them. Other types have none.
// The caller must not change the result.
func Fields(t reflect.Type) []Field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
	for i := range t.NumField() {
		f := t.Field(i)
		key, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if isInline(f) {
			for _, lifted := range Fields(f.Type) {
				lifted.index = append([]int{i}, lifted.index...)
				fields = append(fields, lifted)
			}
		} else if key != "" && key != "-" {
			fields = append(fields, Field{
				Key: key, Doc: f.Tag.Get("doc"), Default: f.Tag.Get("default"),
				Min: f.Tag.Get("min"), Max: f.Tag.Get("max"),
				Enum:     strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
				Required: f.Tag.Get("required") == "true", Type: f.Type, index: []int{i},
			})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// Keys returns the names of a struct's keys.
func Keys(t reflect.Type) (keys []string) {
	for _, f := range Fields(t) {
		keys = append(keys, f.Key)
	}
	return keys
}

// Direct returns what a pointer type points to, or any other type itself.
func Direct(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// ParsesText says that a type reads a scalar by itself.
func ParsesText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isInline(f reflect.StructField) bool { return f.Tag.Get("yaml") == ",inline" }

// hooks returns a struct's inline structs and then the struct itself, where they implement H. A
// promoted method is thus called twice, but none is hidden by another.
func hooks[H any](v reflect.Value) (found []H) {
	for i := range v.NumField() {
		if isInline(v.Type().Field(i)) {
			found = append(found, hooks[H](v.Field(i))...)
		}
	}
	if v.CanInterface() {
		if hook, ok := reflect.TypeAssert[H](v.Addr()); ok {
			found = append(found, hook)
		}
	}
	return found
}
