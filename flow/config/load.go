package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

var (
	topLevel  = []reflect.Type{reflect.TypeFor[siteKeys](), reflect.TypeFor[topKeys](), reflect.TypeFor[partKeys]()}
	validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)
)

// Load reads and checks a flow file and those that it includes. The Config is nil if any problem is an error.
func Load(path string, types []flow.Type) (*Config, Problems) {
	return load(path, &loader{types: types})
}

// LoadToRun is Load for an engine, which parks a connector that lacks a usable key, certificate or variable.
// Such faults are no errors here, but fill in Node.Unusable.
func LoadToRun(path string, types []flow.Type) (*Config, Problems) {
	return load(path, &loader{types: types, parks: true})
}

// LoadForDrills is Load for a machine that has no secrets or key files. It fills in Node.Lacks, and
// the Config must not be used to reach a partner.
func LoadForDrills(path string, types []flow.Type) (*Config, Problems) {
	return load(path, &loader{types: types, Decoder: strict.Decoder{Lenient: true}})
}

// LoadWithoutSecrets is Load for describing the flows in a shell that lacks their secrets. The Config
// must not be used to reach a partner.
func LoadWithoutSecrets(path string, types []flow.Type) (*Config, Problems) {
	return load(path, &loader{types: types, Decoder: strict.Decoder{WithoutSecrets: true}})
}

func load(path string, l *loader) (*Config, Problems) {
	if problems := missing(path); problems != nil {
		return nil, problems
	}
	l.profiles, l.named = map[string]*strict.Node{}, map[flow.Address]*connector{}
	var cfg *Config
	if root := l.ReadFile(path); root != nil {
		cfg = l.load(root, filepath.Join(root.Dir, filepath.Base(path)))
	}
	if l.Failed() {
		return nil, l.Problems()
	}
	return cfg, l.Problems()
}

func missing(path string) Problems {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return Problems{{File: path, Line: 1, Column: 1, Text: "there is no such flow file; name one with -c, or write a starter with waybill init"}}
}

type loader struct {
	strict.Decoder
	types      []flow.Type
	defaults   *strict.Node
	profiles   map[string]*strict.Node
	connectors []*connector
	named      map[flow.Address]*connector
	tests      []*strict.Node
	// predecessors is made by leadingTo.
	predecessors map[*connector][]*connector
	// incomplete says that a reported fault may hide names, so that unknown ones prove nothing.
	incomplete bool
	// parks is set by LoadToRun.
	parks bool
}

func (l *loader) load(root *strict.Node, file string) *Config {
	var site siteKeys
	siteDigest := l.Decode(root, "", &site, topLevel...).Digest
	site.checkAddresses(&l.Decoder, root)
	l.Decode(root.Only("store", "payloads"), "", new(storage)) // checked even if other keys are wrong
	if site.SMTP == nil && root.Get("smtp") != nil {
		site.SMTP = new(flow.SMTP) // its fault has been reported, and its users need not add theirs
	}
	l.Site = site.site()
	l.Site.FlowFile = file
	if l.Lenient {
		l.decodeWhole(root.Only("timezone"), "", new(siteKeys))
		l.decodeWhole(root.Only("include"), "", new(topKeys))
	}

	var top topKeys
	decoded := l.Decode(root, "", &top, topLevel...)
	l.incomplete = decoded.Misplaced["include"]
	l.setDefaults(top.Defaults)
	l.gather(root, topLevel...)
	l.include(root, top.Include)
	if len(l.connectors) == 0 && !l.Failed() {
		l.Errorf(root.Nearest("flows").Place, "the file has no flows; add one under flows:, or see what waybill init writes")
	}

	for _, c := range l.connectors {
		l.decodeConnector(c)
	}
	l.connectEdges()
	l.checkAnswers()
	l.checkVetting()
	l.checkComparisons()
	l.checkRenames()
	l.checkClaims()
	l.checkFolders(root.Dir, site.Storage.payloads(root.Dir), top.Include)
	written := func(key string) bool { return root.Get(key) != nil || decoded.Misplaced[key] }
	if top.Defaults != nil || !written("defaults") { // defaults that cannot be read may hold paths
		l.warn(written("alerts"))
	}
	if l.Failed() {
		return nil
	}

	cfg := &Config{
		Files: l.Files, TextDigest: l.TextDigest, Site: l.Site, Store: site.Storage.Store, Payloads: site.Storage.payloads(root.Dir),
		Listen: site.Listen, TLS: site.TLS, Console: site.Console,
		Retention: top.Retention.Payloads, RecordRetention: top.Retention.Records, Reports: top.Reports,
		Log: top.Log, Alerts: top.Alerts, Secrets: l.hidden(), Tests: l.tests,
	}
	// Connectors are built from the Site too, but not from the listeners' certificates or logins.
	shared := digest(l.Site.Data, l.Site.PublicURL, l.Site.ConsoleURL, l.Site.Timezone.String(), l.Decode(root.Only("smtp"), "", new(siteKeys)).Digest)
	digests := []string{siteDigest, l.Decode(root.Only("retention", "reports", "log", "alerts"), "", new(topKeys)).Digest}
	l.markInOrder()
	l.markRequeued()
	l.markOrdered()
	l.markSurroundings()
	for _, c := range l.connectors {
		cfg.FlowDigest = digest(cfg.FlowDigest, string(c.Address), c.Digest, string(c.RenamedFrom))
		tellsOfRequeue := c.Requeued && len(c.Traits.Tells) > 0
		c.Digest = digest(shared, string(c.Address), c.Digest, fmt.Sprint(c.Rule.OnError, c.Rule.Fallback, c.InOrder, tellsOfRequeue), c.Unusable.String())
		cfg.Nodes, digests = append(cfg.Nodes, c.Node), append(digests, digest(c.Digest, c.Description, string(c.RenamedFrom)))
	}
	slices.Sort(digests)
	cfg.Digest, cfg.keyDigests = digest(digests...), l.digestKeys(root)
	l.Report(root.Get("alerts"), cfg.checkAlerts())
	l.Report(root.Get("reports"), cfg.checkReports())
	return cfg
}

// decodeWhole is Decode for keys that not even a drill can do without.
func (l *loader) decodeWhole(n *strict.Node, name string, target any, sharers ...reflect.Type) strict.Result {
	defer func(lenient bool) { l.Lenient = lenient }(l.Lenient)
	l.Lenient = false
	return l.Decode(n, name, target, sharers...)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// gather takes in the profiles, connectors and tests of one file.
func (l *loader) gather(root *strict.Node, sharers ...reflect.Type) {
	var part partKeys
	decoded := l.Decode(root, "", &part, sharers...)
	l.incomplete = l.incomplete || !decoded.OK || decoded.Misplaced["connectors"]
	l.tests = append(l.tests, part.Tests...)
	for _, profile := range root.Get("profiles").Entries() {
		l.addProfile(profile)
	}
	for _, f := range root.Get("flows").Entries() {
		l.checkName(f, "flow")
		if !l.Decode(f, "the flow", new(flowKeys)).OK {
			l.incomplete = true
		}
		for _, n := range f.Get("connectors").Entries() {
			l.addConnector(flow.At(f.Key, n.Key), f.Key, n)
		}
	}
}

func (l *loader) addConnector(address flow.Address, flowName string, n *strict.Node) {
	l.checkName(n, "connector")
	if first := l.named[address]; first != nil {
		l.Errorf(n.Place, "duplicate connector %s; it is also at %s, so remove or rename one", address, first.Place)
		return
	}
	if len(n.Entries()) == 0 && slices.ContainsFunc(ConnectorKeys(), func(f strict.Field) bool { return f.Key == n.Key }) {
		l.Errorf(n.Place, "%s stands where a connector's name does; indent it one level further, below its connector", strict.Quote(n.Key))
		l.incomplete = true
		return
	}
	if slices.ContainsFunc(n.Entries(), func(key *strict.Node) bool { return key.Get("type") != nil }) {
		l.incomplete = true // the next connector, indented too far
	}
	c := &connector{Node: &Node{Address: address, Place: n.Place}, flow: flowName, own: n}
	l.connectors, l.named[address] = append(l.connectors, c), c
}

func (l *loader) checkName(n *strict.Node, of string) {
	if !validName.MatchString(n.Key) {
		l.Errorf(n.Place, `%s cannot name a %s; use up to 64 of a-z, A-Z, 0-9, "_", "-" and ".", starting with a letter or a digit`, strict.Quote(n.Key), of)
	}
}
