package strict

import (
	"cmp"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/units"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

var (
	listIndex = regexp.MustCompile(`\[\d+\]`)
	// escapes are what double quotes make of a backslash and a letter.
	escapes = regexp.MustCompile(`[\x00-\x1f\x{85}\x{2028}\x{2029}]`)
)

func (r *run) scalar(n *Node, v reflect.Value, f Field, path string) bool {
	if n.Kind != Scalar {
		r.Errorf(n.Place, "%s %s", r.called(path), notScalar(n))
		return false
	}
	lenient, faults := r.Lenient, r.errors
	r.Lenient = lenient && !shapesFlow(v.Type(), f) || r.WithoutSecrets && v.Type() == reflect.TypeFor[flow.Secret]() ||
		r.excusesOutside && canWaitFor(v.Type(), f)
	r.used = nil
	text, ok := r.expand(n)
	r.Lenient = lenient
	if !ok {
		return (lenient || r.WithoutSecrets || r.excusesOutside) && r.errors == faults
	}
	if r.excusesOutside && len(r.used) > 0 && canWaitFor(v.Type(), f) {
		r.outside = append(r.outside, n)
	}
	r.keepVariables(text, v.Type(), f)
	r.keepURLPasswords(text)
	if text == "" && f.Required && !strings.HasSuffix(path, "]") {
		return r.refuseValue(n, r.called(path)+" is empty; give it a value")
	}
	err := r.set(n, v, f, path, text)
	r.keepSecrets(v)
	switch t := v.Type(); {
	case err == nil:
		return true
	case ParsesText(t):
		// Text in place of keys may hold a secret, as in `auth: Bearer abc`.
		if len(Fields(t)) > 0 && !hasKey(Fields(t), text) {
			r.hidden[text] = ""
		}
		return r.refuseValue(n, r.called(path)+": "+r.scrub(err.Error()))
	default:
		return r.refuseValue(n, fmt.Sprintf("%s %s: %v", r.called(path), Quote(n.Text), err))
	}
}

func notScalar(n *Node) string {
	switch {
	case n.Kind == List:
		return "takes one value, not a list; if the brackets are part of it, put it in quotes"
	case n.Kind == Mapping:
		return `takes one value, not keys; check the indentation, and put a value with ": " or { } in quotes`
	case n.Text != "":
		return "has no value, since YAML reads " + n.Text + " as none; put it in quotes or remove the key"
	}
	return `has no value; give it one (in quotes, if it starts with "#") or remove the key`
}

func (r *run) set(n *Node, v reflect.Value, f Field, path, text string) (err error) {
	if len(f.Enum) > 0 && !slices.Contains(f.Enum, text) {
		return errors.New("not one of the choices; " + r.Choices(text, f.Enum))
	}
	sum := ""
	switch v.Type() {
	case reflect.TypeFor[flow.Path]():
		text, err = absolute(text, n.Dir)
		if err != nil {
			return err
		}
		r.noteIfAbsent(n, text)
		r.noteIfFile(n, f, text)
		sum = r.sum(text)
		if strings.Contains(n.Text, "${") {
			r.hidden[text] = n.Text
		}
	case reflect.TypeFor[flow.WaitLink]():
		text = r.fullAddress(text)
		if text != "" {
			r.waitLinks = append(r.waitLinks, Link{flow.Address(text), r.called(path), n.Place, n.Text})
		}
	case reflect.TypeFor[flow.Link]():
		text = r.fullAddress(text)
		if text != "" {
			r.links = append(r.links, Link{flow.Address(text), r.called(path), n.Place, n.Text})
		} else if strings.HasSuffix(path, "]") {
			return errors.New("names no connector; write [] for none")
		}
	}
	if err := parse(v, text); err != nil {
		return err
	}
	r.recorded[path] = text + sum
	if v.CanInt() {
		r.recorded[path] = strconv.FormatInt(v.Int(), 10)
	}
	if f.Min != "" && compareWith(v, f.Min) < 0 || f.Max != "" && compareWith(v, f.Max) > 0 {
		return errors.New("must be " + f.Range())
	}
	return nil
}

// Range puts a field's bounds into words: "from 1 to 64", "at least 1s".
func (f Field) Range() string {
	switch {
	case f.Min != "" && f.Max != "":
		return "from " + f.Min + " to " + f.Max
	case f.Min != "":
		return "at least " + f.Min
	case f.Max != "":
		return "at most " + f.Max
	}
	return ""
}

func compareWith(v reflect.Value, bound string) int {
	b := reflect.New(v.Type()).Elem()
	if err := parse(b, bound); err != nil {
		panic(fmt.Sprintf("the bound %q of a %s: %v", bound, v.Type(), err))
	}
	if v.CanInt() {
		return cmp.Compare(v.Int(), b.Int())
	}
	return cmp.Compare(v.Float(), b.Float())
}

func parse(v reflect.Value, text string) (err error) {
	switch p := v.Addr().Interface().(type) {
	case *time.Duration:
		*p, err = units.ParseDuration(strings.TrimSpace(text))
	case *flow.Size:
		*p, err = units.ParseSize(strings.TrimSpace(text))
	case *flow.Percent:
		*p, err = units.ParsePercent(strings.TrimSpace(text))
	case encoding.TextUnmarshaler:
		err = p.UnmarshalText([]byte(text))
	default:
		err = parseBasic(v, text)
	}
	return err
}

func parseBasic(v reflect.Value, text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(word == "true" || word == "yes" || word == "on")
		if !v.Bool() && word != "false" && word != "no" && word != "off" {
			return errors.New("write true or false")
		}
	case v.CanInt():
		n, err := strconv.ParseInt(word, 10, v.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return errors.New("the number is too large")
		} else if err != nil {
			return errors.New("write a whole number")
		}
		v.SetInt(n)
	case v.CanFloat():
		n, err := strconv.ParseFloat(word, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("write a number, as in 2 or 1.5")
		}
		v.SetFloat(n)
	default:
		panic("a setting cannot be a " + v.Type().String())
	}
	return nil
}

func absolute(path, dir string) (string, error) {
	switch {
	case path == "":
		return "", nil
	case escapes.MatchString(path):
		return "", errors.New("the path holds a control character; " + mendBackslash)
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	return localfile.Absolute(dir, path)
}

// sum stands for the content of a small file, so that a renewed certificate changes the digest.
func (d *Decoder) sum(path string) string {
	if _, known := d.sums[path]; !known {
		if d.sums == nil {
			d.sums = map[string]string{}
		}
		d.sums[path], _ = Look(func() string {
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				return ""
			}
			content, _ := readSmall(path) // whoever uses the file reports that it cannot be read
			return fmt.Sprintf(" %x", sha256.Sum256(content))
		})
	}
	return d.sums[path]
}

// fullAddress puts a connector's bare name in the flow that is being decoded.
func (r *run) fullAddress(name string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	return string(flow.At(r.Flow, name))
}
