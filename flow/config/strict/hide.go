package strict

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

var (
	// urlPassword runs to the last "@" of the word, since passwords are often left unescaped.
	urlPassword = regexp.MustCompile(`(://[^/:@\s]*:)(\S+)@`)
	urlOrigin   = regexp.MustCompile(`^(\w+://)(?:[^/?#]*@)?([^/?#]*/?)`)
	// secretName matches a reference that says that it holds a secret.
	secretName = regexp.MustCompile(`(?i)^\$\{file:|key|token|secret|pass|pwd|credential`)
)

// ordinaryKeys say where and who. Operators need their values to make sense of a failure.
var ordinaryKeys = []string{
	"host", "listen", "server_name", "username", "path", "move_to", "bucket", "region", "prefix",
	"id", "name", "include", "exclude", "from", "to", "cc", "subject", "timezone", "schedule", "payloads",
}

// publicKeys hold public keys, which a hint must be able to show ready to paste.
var publicKeys = []string{"host_key", "authorized_keys"}

// Secrets returns what no message may show, of all that has been decoded: each flow.Secret, the
// passwords in URLs, and the values of variables and files that are not ordinary.
func (d *Decoder) Secrets() []flow.Hidden {
	return slices.DeleteFunc(listHidden(d.secrets), func(h flow.Hidden) bool { return len(h.Value) < flow.ShortestHidden })
}

// listHidden puts secrets before variables, so that a piece that both hold shows as a secret.
func listHidden(standIns map[string]string) []flow.Hidden {
	var list []flow.Hidden
	for _, value := range slices.Sorted(maps.Keys(standIns)) {
		list = append(list, flow.Hidden{Value: flow.Secret(value), StandIn: standIns[value]})
	}
	slices.SortStableFunc(list, func(a, b flow.Hidden) int { return cmp.Compare(a.StandIn, b.StandIn) })
	return list
}

// keep hides a value in all later messages. A secret stays one, though a variable holds it too.
func (d *Decoder) keep(value, standIn string) {
	if d.secrets == nil {
		d.secrets = map[string]string{}
	}
	if _, known := d.secrets[value]; !known || standIn == "" {
		d.secrets[value] = standIn
	}
}

func (r *run) keepSecret(text string) {
	if text == "none" { // the word that turns a setting such as proxy off
		return
	}
	r.keep(text, "")
	r.hidden[text] = ""
}

// keepSecrets finds those in a value, which may be a struct that has parsed its own text.
func (r *run) keepSecrets(v reflect.Value) {
	v = reflect.Indirect(v)
	if !v.IsValid() {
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

func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || ParsesText(t) && t.Kind() == reflect.Struct
}

// keepVariables hides the variables that went into text, the value of a setting of type t.
func (r *run) keepVariables(text string, t reflect.Type, f Field) {
	isPublic := len(f.Enum) > 0 || t == reflect.TypeFor[flow.Path]() || t == reflect.TypeFor[flow.Link]() || t == reflect.TypeFor[flow.WaitLink]() || slices.Contains(publicKeys, f.Key)
	if len(r.used) == 0 || !isText(t) || isPublic {
		return
	}
	origin := ""
	if parts := urlOrigin.FindStringSubmatch(text); parts != nil {
		origin = parts[1] + parts[2]
	}
	for _, variable := range r.used {
		value := variable.Value.Reveal()
		ordinary := slices.Contains(ordinaryKeys, f.Key) || strings.Contains(origin, value)
		if ordinary && !secretName.MatchString(variable.StandIn) {
			continue
		}
		r.keep(value, variable.StandIn)
		// A server that echoes a request leaves out the host.
		if u, err := url.Parse(value); err == nil && u.Host != "" && len(u.RequestURI()) > 1 {
			r.keep(u.RequestURI(), variable.StandIn)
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

// scrub takes secrets and the values of all variables out of a message about the file.
func (r *run) scrub(text string) string {
	return urlPassword.ReplaceAllString(flow.NewRedactor(listHidden(r.hidden)).Replace(text), "$1***@")
}
