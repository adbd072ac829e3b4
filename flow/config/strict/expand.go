package strict

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{(?:file:(.+)|([A-Za-z_]\w*)(:-.*)?)\}$`)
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
			if r.excusesOutside {
				r.noteUnusable(n, err.Error())
			}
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
		r.use(content, written)
		return content, err
	}
	value, set := os.LookupEnv(name)
	switch {
	case value == "" && fallback != "":
		return strings.TrimPrefix(fallback, ":-"), nil
	case !set:
		return "", fmt.Errorf("the variable %s is not set; set it, or give a default as in ${%[1]s:-value}", name)
	}
	r.use(value, "${"+name+"}")
	return value, nil
}

// use notes the value of a variable or a file, and how messages call it.
func (r *run) use(value, reference string) {
	r.hidden[value] = reference
	r.used = append(r.used, flow.Hidden{Value: flow.Secret(value), StandIn: reference})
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
