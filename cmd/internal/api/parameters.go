package api

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A field is a struct's field as encoding/json sees it.
type field struct {
	reflect.StructField
	name     string
	optional bool
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			fields = append(fields, field{f, name, strings.Contains(options, "omit")})
		}
	}
	return fields
}

func (f field) in(path string) bool { return strings.Contains(path, "{"+f.name+"}") }

func readParameters(r *http.Request, path string, request reflect.Value) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query is malformed: %v", err)
	}
	var known []string
	for _, f := range fieldsOf(request.Type()) {
		text := r.PathValue(f.name)
		if !f.in(path) {
			text, known = query.Get(f.name), append(known, f.name)
		}
		if text == "" && !f.optional {
			return badRequest("the parameter %s is missing", f.name)
		} else if text == "" {
			continue
		}
		if want := setParameter(request.FieldByIndex(f.Index), text); want != "" {
			return badRequest("%s takes %s, not %q", f.name, want, text)
		}
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return badRequest("unknown parameter %q; this endpoint takes %v", name, known)
		} else if len(values) > 1 {
			return badRequest("the parameter %s is given more than once", name)
		}
	}
	return nil
}

// setParameter returns what the value must look like, if text does not.
func setParameter(v reflect.Value, text string) (want string) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		t, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return "a time such as 2027-01-31T09:00:00Z, with + written as %2B"
		}
		v.Set(reflect.ValueOf(t))
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			return "a whole number, 0 or more"
		}
		v.SetInt(n)
	default:
		v.SetString(text)
	}
	return ""
}

// withParameters is the inverse of readParameters.
func withParameters(path string, request reflect.Value) string {
	query := url.Values{}
	for _, f := range fieldsOf(request.Type()) {
		v := request.FieldByIndex(f.Index)
		text := fmt.Sprint(v)
		if t, ok := v.Interface().(time.Time); ok {
			text = t.Format(time.RFC3339Nano)
		}
		if f.in(path) {
			path = strings.Replace(path, "{"+f.name+"}", strings.ReplaceAll(url.PathEscape(text), ".", "%2E"), 1)
		} else if !v.IsZero() {
			query.Set(f.name, text)
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
