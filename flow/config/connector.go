package config

import (
	"cmp"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/flow/rules"
)

const defaultWorkers = 4

// connector is a Node while it is being checked.
type connector struct {
	*Node
	flow string
	// own are the keys written on the connector; given has those of its profiles too, but no defaults.
	own, given *strict.Node
	edges      []edge
	// waitLinks are its uses of flow.WaitLink.
	waitLinks []strict.Link
	// pathsKnown says that no error can have hidden one of its edges.
	pathsKnown, settingsOK bool
}

func settingsType(t flow.Type) reflect.Type { return reflect.TypeOf(t.NewSettings()).Elem() }

func (l *loader) decodeConnector(c *connector) {
	l.Flow = c.flow
	var whole bool
	c.given, whole = l.withProfiles(c.own)
	if !whole && c.given.Get("type") == nil {
		return
	}
	var keys connectorKeys
	common := reflect.TypeOf(keys)
	if !l.findType(c) || !whole {
		c.addEdges(l.Decode(c.given.Only(strict.Keys(common)...), "the connector", &keys).Links, false)
		return
	}

	sharers := []reflect.Type{settingsType(c.Type), common}
	c.Settings = c.Type.NewSettings()
	decode := l.Decode
	if l.parks {
		decode = l.DecodeUsable
	}
	settings := decode(c.given, c.Type.Name, c.Settings, sharers...)
	if traiter, ok := c.Settings.(flow.Traiter); ok && settings.OK {
		c.Traits = traiter.Traits()
	}
	c.Lacks, c.Unusable = settings.Lacks, settings.Unusable
	if c.Lacks != nil {
		c.Traits.Claims, c.Traits.Folders = nil, nil // they may rest on a value that is missing
	}
	merged := l.layer(l.defaults.Without(c.unfitDefaults()...), c.given).Without("use")
	decoded := l.decodeWhole(merged, c.Type.Name, &keys, sharers...)
	c.addEdges(decoded.Links, false)
	c.addEdges(settings.Links, true)
	c.waitLinks = settings.WaitLinks
	c.Digest = digest(settings.Digest, decoded.DigestWithout("description", "renamed_from"))
	c.SettingsDigest = digest(settings.DigestWithoutLinks(), decoded.DigestWithoutLinks("description", "renamed_from"))
	c.Description, c.RenamedFrom = strings.TrimSpace(keys.Description), c.formerAddress(keys.RenamedFrom)
	c.fill(keys, l.Site)
	c.settingsOK = settings.OK
	c.pathsKnown = (settings.OK || c.Type.Role != flow.RoleProcessor) && !hidesPath(merged, decoded)

	l.checkResend(c)
	if c.Rule.Retry.ExtendedFor > 0 && keys.Shared.Retry.MaxAttempts != nil && c.Rule.Retry.MaxAttempts <= 0 && decoded.OK {
		at := cmp.Or(c.given.Get("retry").Get("extended_for"), c.given.Get("retry").Get("max_attempts"), merged.Nearest("retry.extended_for"))
		l.Errorf(at.Place, "extended_for never starts when max_attempts is for ever; set max_attempts to 1 or more, or extended_for: off")
	}
	if workers := c.own.Get("workers"); workers != nil && c.Ordered && keys.Shared.Workers > 1 {
		l.Warnf(workers.Place, "ordered runs one step at a time, so workers does nothing; remove one of them")
	}
	l.checkRole(c, settings.OK && !decoded.Misplaced["next"])
}

// hidesPath says that a key for a path is faulty, or may be meant by one that is unknown.
func hidesPath(keys *strict.Node, decoded strict.Result) bool {
	return decoded.Misplaced[""] || decoded.Misplaced["use"] || slices.ContainsFunc([]string{"next", "on_error", "fallback", "on_job_failed"}, func(key string) bool {
		n := keys.Get(key)
		return decoded.Misplaced[key] || n != nil && !decoded.OK && !slices.ContainsFunc(decoded.Links, func(l strict.Link) bool { return l.Key == key })
	})
}

func (l *loader) findType(c *connector) bool {
	var key struct {
		Type string `yaml:"type"`
	}
	at := c.given.Get("type")
	if at == nil || !l.Decode(c.given.Only("type"), "", &key).OK || key.Type == "" {
		return false
	}
	protocol, _, _ := strings.Cut(key.Type, ".")
	var names, family, synonyms []string
	for _, t := range l.types {
		if t.Name == key.Type {
			c.Type = t
			return true
		}
		names = append(names, t.Name)
		if strings.HasPrefix(t.Name, protocol+".") {
			family = append(family, t.Name)
		}
		if slices.Contains(t.Synonyms, protocol) {
			synonyms = append(synonyms, t.Name)
		}
	}
	if len(family) > 0 {
		names = family
	} else if len(synonyms) > 0 {
		names = synonyms
	}
	l.Errorf(at.Place, "unknown type %s; %s", strict.Quote(at.Text), l.Choices(key.Type, names))
	return false
}

// checkResend refuses `resend` on a connector that waits for no ack.
func (l *loader) checkResend(c *connector) {
	resend := c.given.Get("resend")
	if resend == nil || c.Traits.Acks {
		return
	}
	mend := "use retry for attempts that fail"
	if switcher, ok := c.Settings.(flow.AckSwitcher); ok {
		key, value := switcher.AckSwitch()
		if !c.settingsOK && c.given.Get(key) != nil {
			return // settings with faults have no traits, so it may wait after all
		}
		mend = "set " + key + ": " + value + ", or use retry for sends that fail"
	}
	l.Errorf(resend.Place, "%s waits for no ack, so resend would do nothing; %s", c.Address, mend)
}

func (c *connector) fill(keys connectorKeys, site flow.Site) {
	k := keys.Shared
	c.Rule = rules.Rule{
		Retry: k.Retry.rule(c.Traits.Repeat), Resend: rules.Resend(k.Resend),
		Deadline: k.Deadline.rule(site.Timezone), Repeat: c.Traits.Repeat, Alerts: k.Alerts,
		Delivers: c.Type.Role == flow.RoleTarget && !c.Traits.Discards, PassesAnswer: c.Traits.PassesAnswer, Mails: c.isMail(),
		Discards:  c.Traits.Discards,
		Processes: c.Type.Role == flow.RoleProcessor && !c.waits(), Wait: c.Traits.Wait, Remembers: c.Traits.Remembers > 0,
	}
	if c.Traits.Repeat == flow.RepeatDoubles && c.given.Get("resend").Get("max_attempts") == nil {
		c.Rule.Resend.MaxAttempts = 1
	}
	if c.Rule.Delivers && !c.Rule.Mails {
		c.Rule.Recipient = c.recipient()
	}
	if !c.Traits.Batch.IsZero() {
		c.Rule.Batch = rules.Batching{BatchLimits: c.Traits.Batch, Zone: site.Timezone}
	}
	c.Rule.Inherited = rules.Inherited{
		Deadline: c.inherits("deadline") && c.Rule.Deadline != rules.Deadline{},
		Fallback: c.inherits("fallback") && k.Fallback != "",
	}
	c.WarnAfter, c.IdleTimeout, c.Rate, c.Quota = k.WarnAfter, k.IdleTimeout, k.Rate, k.Quota
	c.Ordered, c.Enabled, c.Expect = k.Ordered, k.Enabled, keys.Expect
	c.Workers = k.Workers
}

// recipient is never zero. Steps store it, so a change in how it is made holds those that are in doubt at an upgrade.
func (c *connector) recipient() uint32 {
	parts := []string{c.Type.Name, c.Traits.Recipient}
	for _, folder := range c.Traits.Folders {
		parts = append(parts, folder.Server, folder.Path)
	}
	return max(crc32.ChecksumIEEE([]byte(digest(parts...))), 1)
}

// fillWorkers comes once it is known whether the connector is ordered.
func (c *connector) fillWorkers() {
	if c.Workers != 0 || c.Ordered {
		c.Traits.ColdWorkers = 0
	}
	c.Workers = cmp.Or(c.Workers, c.Traits.Workers, defaultWorkers)
	if c.Ordered {
		c.Workers = 1
	}
}

// checkRole finds keys that the connector's role forbids or needs. whole says that none can have been missed.
func (l *loader) checkRole(c *connector, whole bool) {
	if next := c.given.Get("next"); c.Type.Role == flow.RoleProcessor && !c.Traits.SidePaths && len(next.Values()) > 0 {
		if i := slices.IndexFunc(c.edges, func(e edge) bool { return e.ofType }); i >= 0 {
			l.Errorf(next.Place, "%s sends only where its own keys say, as in %s, so next would get nothing; remove it", c.Type.Name, c.edges[i].Key)
		}
	}
	if next := c.given.Get("next"); c.Traits.Discards && len(next.Values()) > 0 {
		l.Errorf(next.Place, "%s ends a path, so it takes no next; remove it", c.Type.Name)
	}
	if c.Type.Role != flow.RoleSource {
		if at := c.given.Get("on_job_failed"); at != nil {
			l.Errorf(at.Place, "on_job_failed belongs on a source, and %s is a %s; use on_error here", c.Type.Name, c.Type.Role)
		}
		return
	}
	if at := c.given.Get("fallback"); at != nil {
		l.Errorf(at.Place, "a source has no message to hand to a fallback; use on_error")
	}
	if next := c.given.Get("next"); len(next.Values()) == 0 && !slices.ContainsFunc(c.edges, edge.isBlue) && (whole && next == nil || next != nil && next.Kind == strict.List) {
		l.Errorf(cmp.Or(next, c.own).Place, "the source %s would take files and send them nowhere; add next: and a connector's name", c.Address)
	}
}

func (l *loader) checkClaims() {
	type holder struct {
		*connector
		sharedBy string
	}
	holders := map[string]holder{}
	for _, c := range l.connectors {
		for _, claim := range c.Traits.Claims {
			first, held := holders[claim.What]
			if held && first.connector != c && (claim.SharedBy == "" || claim.SharedBy != first.sharedBy) {
				what := l.Scrub(c.given, claim.What)
				l.Errorf(c.given.Nearest(claim.Key).Place, "%s and %s (%s) both have %s; change one of them", c.Address, first.Address, first.Place, what)
			} else {
				holders[claim.What] = holder{c, claim.SharedBy}
			}
		}
	}
}
