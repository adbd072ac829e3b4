package strict

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// A Decoder reads files and decodes their nodes, gathering the problems of all. The zero value is
// ready for use.
type Decoder struct {
	// Site is handed to each flow.Checker.
	Site flow.Site
	// Flow is the one in which a flow.Link without a slash is looked for.
	Flow string
	// Files are those read so far.
	Files []string
	// Lenient lets pass a variable that is not set or a file that is not there, and what then fails
	// to check. Result.Lacks names them.
	Lenient bool
	// WithoutSecrets is Lenient for the values of a flow.Secret alone.
	WithoutSecrets bool
	// TextDigest covers the bytes of Files.
	TextDigest string

	// excusesOutside is set during DecodeUsable.
	excusesOutside bool

	problems Problems
	reported map[Problem]bool
	errors   int
	// secrets maps what no message may show to its stand-in, which is "" for that of a flow.Secret.
	secrets map[string]string
	// contents and sums are of the files that values name.
	contents map[string]string
	sums     map[string]string
	// These count work against its limits.
	separators, repeats, values, comparisons int
}

// mostValues bounds what is decoded, since each connector decodes its profiles anew.
const mostValues = 1_000_000

// A Result is what decoding learned beside the values.
type Result struct {
	// OK says that every value decoded and passed its checks.
	OK    bool
	Links []Link
	// WaitLinks are the uses of flow.WaitLink.
	WaitLinks []Link
	// Misplaced are the outermost keys that are absent because of a slip that has been reported.
	Misplaced map[string]bool
	// Digest covers the values and the content of the files that they name.
	Digest string
	// Lacks are the variables and files that a lenient decoder did without.
	Lacks []string
	// Unusable are the faults that DecodeUsable has let pass.
	Unusable Problems

	// values are what Digest covers, by their paths, and linkPaths those that hold links.
	values    map[string]string
	linkPaths map[string]bool
}

// DigestWithout is Digest but for some keys.
func (r Result) DigestWithout(keys ...string) string {
	digest := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(r.values)) {
		if !slices.Contains(keys, path) {
			fmt.Fprintf(digest, "%q %q\n", path, r.values[path])
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// DigestWithoutLinks is DigestWithout, and leaves out the links too.
func (r Result) DigestWithoutLinks(keys ...string) string {
	r.values = maps.Clone(r.values)
	maps.DeleteFunc(r.values, func(path, _ string) bool { return r.linkPaths[path] })
	return r.DigestWithout(keys...)
}

// A Link is one use of a flow.Link.
type Link struct {
	To flow.Address
	// Key is the dotted path of the setting.
	Key string
	At  Place
	// Written is the name as the file has it, before variables expand.
	Written string
}

// Decode fills what target points to from n, with defaults, and checks it. Messages call n by the
// given name, which may be empty. If several structs share n's keys, sharers lists them all.
func (d *Decoder) Decode(n *Node, name string, target any, sharers ...reflect.Type) Result {
	r := &run{Decoder: d, name: name, sharers: sharers, recorded: map[string]string{}, linkPaths: map[string]bool{}, hidden: map[string]string{}}
	v := reflect.ValueOf(target).Elem()
	r.setDefaults(n, v, "")
	ok := r.decode(n, v, Field{}, "", nil)
	result := Result{OK: ok, Links: r.links, WaitLinks: r.waitLinks, Misplaced: r.excused, Lacks: r.lacks, values: r.recorded, linkPaths: r.linkPaths}
	result.Digest, result.Unusable = result.DigestWithout(), r.unusable
	return result
}

// Inputs returns the absolute paths of the files that were read, and of those that values name.
func (d *Decoder) Inputs() (files []string) {
	for _, file := range d.Files {
		if path, err := filepath.Abs(file); err == nil {
			files = append(files, path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(d.sums)) {
		if d.sums[path] != "" {
			files = append(files, path)
		}
	}
	return append(files, slices.Sorted(maps.Keys(d.contents))...)
}

// Spend counts work on values at n, and says whether the limit still holds.
func (d *Decoder) Spend(n *Node, values int) bool {
	if d.values > mostValues {
		return false
	}
	d.values += values
	if d.values > mostValues {
		d.Errorf(n.Place, "with profiles and variables written out, the settings are over 1,000,000 values; make the shared ones smaller")
	}
	return d.values <= mostValues
}

// run is one call of Decode.
type run struct {
	*Decoder
	name      string
	sharers   []reflect.Type
	links     []Link
	waitLinks []Link
	excused   map[string]bool
	recorded  map[string]string
	linkPaths map[string]bool
	// hidden maps what messages must not show to what stands in for it.
	hidden map[string]string
	// used are the variables and files in the latest scalar.
	used  []flow.Hidden
	lacks []string
	// absent are the paths at which there is nothing.
	absent []*Node
	// outside are the values that name a file or come from a variable, and unusable is as in Result.
	outside  []*Node
	unusable Problems
}

// scope is a mapping that is being decoded into a struct.
type scope struct {
	fields []Field
	// excused keys are absent because of a fault that has been reported.
	excused map[string]bool
}

func (r *run) decode(n *Node, v reflect.Value, f Field, path string, outer *scope) bool {
	t := v.Type()
	if t == reflect.TypeFor[flow.Link]() || t == reflect.TypeFor[[]flow.Link]() || t == reflect.TypeFor[flow.WaitLink]() {
		r.linkPaths[path] = true
	}
	switch {
	case n.Kind == Broken || !r.Spend(n, 1+len(n.Text)/64):
		return false
	case t == reflect.TypeFor[*Node]():
		v.Set(reflect.ValueOf(n))
		return true
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
			r.recorded[path] = "present"
			r.setDefaults(n, v.Elem(), path)
		}
		return r.decode(n, v.Elem(), f, path, outer)
	case (n.Kind == Mapping || n.Kind == List) && Nests(t):
		return r.nested(n, v.Addr().Interface().(flow.Nester), path)
	case ParsesText(t) && (n.Kind != Mapping || len(Fields(t)) == 0):
		return r.scalar(n, v, f, path) && r.check(n, v)
	case t.Kind() == reflect.Slice:
		return r.list(n, v, f, path)
	case t.Kind() != reflect.Struct && t.Kind() != reflect.Map:
		return r.scalar(n, v, f, path)
	case n.Kind != Mapping && n.Kind != Null:
		r.wantMapping(n, t, path)
		return false
	case t.Kind() == reflect.Map:
		return r.mapping(n, v, f, path)
	}
	return r.structure(n, v, path, outer) && r.check(n, v)
}

func (r *run) wantMapping(n *Node, t reflect.Type, path string) {
	mend := "write each as key: value, with a space after the colon"
	if n.Kind == List {
		mend = `write each as key: value, without "-" or [ ]`
	}
	if keys := Keys(t); len(keys) > 0 && len(keys) < 12 {
		mend += "; they are " + strings.Join(keys, ", ")
	}
	r.Errorf(n.Place, "%s takes keys; %s", r.called(path), mend)
}

func (r *run) list(n *Node, v reflect.Value, f Field, path string) bool {
	// A list whose items are commented out must not silently drop a default, such as as2.receive's require.
	if n.Kind == Null && v.Type().Elem() != reflect.TypeFor[*Node]() {
		r.Errorf(n.Place, "%s has no value; give it one, write [] for none, or remove the key", r.called(path))
		return false
	}
	items := n.Values()
	if !r.Spend(n, len(items)) {
		return false
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	r.recorded[path] = fmt.Sprint(len(items))
	ok := true
	for i, item := range items {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		r.setDefaults(item, v.Index(i), itemPath)
		ok = r.decode(item, v.Index(i), f, itemPath, nil) && ok
	}
	return ok
}

func (r *run) mapping(n *Node, v reflect.Value, f Field, path string) bool {
	v.Set(reflect.MakeMap(v.Type()))
	ok := true
	for _, entry := range n.Entries() {
		value := reflect.New(v.Type().Elem()).Elem()
		r.setDefaults(entry, value, join(path, entry.Key))
		ok = r.decode(entry, value, f, join(path, entry.Key), nil) && ok
		v.SetMapIndex(reflect.ValueOf(entry.Key).Convert(v.Type().Key()), value)
	}
	return ok
}

// structure says whether the struct is whole enough to be checked.
func (r *run) structure(n *Node, v reflect.Value, path string, outer *scope) bool {
	own := Fields(v.Type())
	here := &scope{fields: own, excused: map[string]bool{}}
	where := r.called(path)
	if path == "" {
		where, r.excused = r.name, here.excused
		if len(r.sharers) > 0 {
			here.fields = nil
		}
		for _, t := range r.sharers {
			here.fields = append(here.fields, Fields(t)...)
		}
	}
	ok := true
	var previous *Node
	for _, entry := range n.Entries() {
		if i := slices.IndexFunc(own, func(f Field) bool { return f.Key == entry.Key }); i >= 0 {
			ok = r.decode(entry, v.FieldByIndex(own[i].index), own[i], join(path, entry.Key), here) && ok
		} else if !hasKey(here.fields, entry.Key) && r.Spend(entry, len(here.fields)) {
			here.excused[r.unknownKey(entry, previous, where, here.fields, outer)] = true
		}
		previous = entry
	}
	for _, f := range own {
		ok = !here.excused[f.Key] && r.require(n, v.FieldByIndex(f.index), f, path) && ok
	}
	return ok
}

func (r *run) require(parent *Node, v reflect.Value, f Field, path string) bool {
	n := parent.Get(f.Key)
	switch {
	case n == nil && f.Required && v.IsZero():
		about, _, _ := strings.Cut(f.Doc, ". ")
		r.Errorf(parent.Place, "%s lacks the key %q; add it. %s.", r.called(path), f.Key, strings.TrimSuffix(about, "."))
		return false
	case n == nil && !ParsesText(f.Type):
		ok := true
		for _, inner := range Fields(f.Type) {
			ok = r.require(parent.WithItems(nil), v.FieldByIndex(inner.index), inner, join(path, f.Key)) && ok
		}
		return ok
	case f.Required && v.Kind() == reflect.Slice && !ParsesText(f.Type) && v.Len() == 0 && n != nil && n.Kind == List:
		r.Errorf(n.Place, "%s is empty; give it at least one value", r.called(join(path, f.Key)))
		return false
	}
	return true
}

func (r *run) check(n *Node, v reflect.Value) bool {
	if v.Kind() != reflect.Struct {
		return true
	}
	ok := true
	for _, checker := range hooks[flow.Checker](v) {
		for _, p := range checker.Check(r.Site) {
			if at := n.Nearest(p.Key); !p.Warning && (r.excuses(at) || r.blamesOutside(at, p)) {
				continue
			}
			r.report(n.Nearest(p.Key).Place, r.scrub(p.Text), p.Warning)
			ok = ok && p.Warning
		}
	}
	return ok
}

// called is the name of a value in messages: its path without positions in lists.
func (r *run) called(path string) string {
	path = listIndex.ReplaceAllString(path, "")
	switch {
	case path != "":
		return strings.TrimPrefix(path, ".")
	case r.name != "":
		return r.name
	}
	return "the file"
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
