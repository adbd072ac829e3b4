package strict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{(?:file:(.+)|([A-Za-z_]\w*)(:-.*)?)\}$`)
	// urlPassword runs to the last "@" of the word, since passwords are often left unescaped.
	urlPassword = regexp.MustCompile(`(://[^/:@\s]*:)(\S+)@`)
)

// expand replaces the variables in a scalar. What they hold is not expanded again.
func (r *run) expand(n *Node) (text string, ok bool) {
	if !strings.Contains(n.Text, "${") {
		return n.Text, true
	}
	ok = true
	text = reference.ReplaceAllStringFunc(n.Text, func(written string) string {
		if written == "$${" {
			return "${"
		}
		value, err := r.lookUp(written, n.Dir)
		if err != nil && r.Lenient && variable.MatchString(written) {
			r.lack(written)
		} else if err != nil {
			r.Errorf(n.Place, "%v", err)
		}
		if err != nil || !r.Spend(n, len(value)/64) {
			ok = false
			return ""
		}
		return value
	})
	return text, ok
}

func (r *run) lookUp(written, dir string) (string, error) {
	parts := variable.FindStringSubmatch(written)
	if parts == nil || strings.Contains(written[1:], "${") {
		return "", errors.New(`"${" starts a variable; write ${NAME}, ${NAME:-default} or ${file:PATH}, or $${ for the characters themselves`)
	}
	file, name, fallback := parts[1], parts[2], parts[3]
	if file != "" {
		content, err := r.content(file, dir)
		r.hidden[content] = written
		return content, err
	}
	value, set := os.LookupEnv(name)
	switch {
	case value == "" && fallback != "":
		return strings.TrimPrefix(fallback, ":-"), nil
	case !set:
		return "", fmt.Errorf("the variable %s is not set; set it, or give a default as in ${%[1]s:-value}", name)
	}
	r.hidden[value] = "${" + name + "}"
	return value, nil
}

// content is a file without the byte order mark and the last line break that editors add.
func (d *Decoder) content(file, dir string) (string, error) {
	path, err := absolute(file, dir)
	if err != nil {
		return "", err
	}
	if text, known := d.contents[path]; known {
		return text, nil
	}
	content, err := readSmall(path)
	if err == nil {
		content, err = withoutBOM(content)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read ${file:%s}: %w", file, err)
	}
	if d.contents == nil {
		d.contents = map[string]string{}
	}
	d.contents[path] = strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r")
	return d.contents[path], nil
}

func (r *run) keepSecret(text string) {
	if text == "" {
		return
	}
	if r.secrets == nil {
		r.secrets = map[flow.Secret]bool{}
	}
	r.secrets[flow.Secret(text)] = true
	r.hidden[text] = "***"
}

// keepSecrets finds those in a value, which may be a struct that has parsed its own text.
func (r *run) keepSecrets(v reflect.Value) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return
	}
	if v.Type() == reflect.TypeFor[flow.Secret]() {
		r.keepSecret(v.String())
	}
	for _, f := range Fields(v.Type()) {
		r.keepSecrets(v.FieldByIndex(f.index))
	}
}

func (r *run) keepURLPasswords(text string) {
	if !strings.Contains(text, "://") {
		return
	}
	for _, parts := range urlPassword.FindAllStringSubmatch(text, -1) {
		if u, err := url.Parse(text); err == nil && u.Host != "" && u.User == nil {
			continue // a port, and an "@" further on
		}
		r.keepSecret(parts[2])
		if plain, err := url.PathUnescape(parts[2]); err == nil {
			r.keepSecret(plain)
		}
	}
}

// Scrub takes the values of the variables under n, and passwords in URLs, out of a message about n.
func (d *Decoder) Scrub(n *Node, text string) string {
	r := &run{Decoder: d, hidden: map[string]string{}}
	for queue := []*Node{n}; len(queue) > 0; queue = append(queue[1:], queue[0].Items...) {
		r.expand(queue[0])
	}
	return r.scrub(text)
}

// scrub takes secrets and the values of variables out of a message that a connector wrote.
func (r *run) scrub(text string) string {
	// A short value is hidden only where it stands as a word: it would be found inside too many others.
	const short = 6
	standIns := map[string]string{}
	for value, standIn := range r.hidden {
		quoted := strconv.Quote(value)
		for _, form := range []string{value, quoted[1 : len(quoted)-1]} {
			if form != "" && strings.Contains(text, form) {
				standIns[form] = standIn
			}
		}
	}
	forms := slices.SortedFunc(maps.Keys(standIns), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var clean strings.Builder
	for i := 0; i < len(text); {
		found := slices.IndexFunc(forms, func(form string) bool {
			return strings.HasPrefix(text[i:], form) && (len(form) >= short || !inWord(text, i-1) && !inWord(text, i+len(form)))
		})
		if found < 0 {
			clean.WriteByte(text[i])
			i++
			continue
		}
		clean.WriteString(standIns[forms[found]])
		i += len(forms[found])
	}
	return urlPassword.ReplaceAllString(clean.String(), "$1***@")
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
