package config

import (
	"maps"
	"reflect"
	"slices"

	"github.com/waybill-flow/waybill/flow/config/strict"
)

func (l *loader) setDefaults(n *strict.Node) {
	if n == nil {
		return
	}
	ownOnly := strict.Keys(reflect.TypeFor[connectorKeys]())
	for _, t := range l.types {
		ownOnly = append(ownOnly, strict.Keys(settingsType(t))...)
	}
	shared := strict.Keys(reflect.TypeFor[sharedKeys]())
	ownOnly = slices.DeleteFunc(ownOnly, func(key string) bool { return slices.Contains(shared, key) })
	for _, entry := range n.Only(ownOnly...).Entries() {
		l.Errorf(entry.Place, "%s does not suit every connector, so it cannot be in defaults; put it in a profile", entry.Key)
	}
	l.Decode(n.Without(ownOnly...), "defaults", new(sharedKeys))
	l.checkWaits(n)
	if n.Kind == strict.Mapping {
		l.defaults = n.Only(shared...)
	}
}

func (l *loader) addProfile(n *strict.Node) {
	if first := l.profiles[n.Key]; first != nil {
		l.Errorf(n.Place, "duplicate profile %s; it is also at %s, so remove or rename one", strict.Quote(n.Key), first.Place)
		return
	}
	l.Decode(n, "a profile", new(map[string]*strict.Node))
	l.checkWaits(n)
	if use := n.Get("use"); use != nil {
		l.Errorf(use.Place, "a profile cannot use another; list both on the connector, as in use: [first, second]")
	}
	l.profiles[n.Key] = n.Without("use")
}

// checkWaits looks at one layer, before merging drops any of its keys.
func (l *loader) checkWaits(layer *strict.Node) {
	retry := layer.Get("retry")
	switch delays := retry.Get("delays"); {
	case delays == nil:
	case retry.Get("interval") != nil:
		l.Errorf(delays.Place, "retry has both interval and delays; keep one")
	case delays.Kind == strict.List && len(delays.Items) == 0:
		l.Errorf(delays.Place, "retry.delays is empty; list the waits, or write max_attempts: 1 for no retry")
	}
}

// withProfiles returns a connector's own keys over those of its profiles, and whether all were found.
func (l *loader) withProfiles(own *strict.Node) (*strict.Node, bool) {
	var keys struct {
		Use []string `yaml:"use"`
	}
	ok := l.Decode(own.Only("use"), "a connector", &keys).OK
	if !ok {
		return own.Without("use"), false
	}
	l.checkWaits(own)
	var merged *strict.Node
	for i, name := range keys.Use {
		profile := l.profiles[name]
		if profile == nil && !l.incomplete {
			at := own.Get("use").Values()[i]
			mend := "declare it under profiles:"
			if near := l.Suggest(name, maps.Keys(l.profiles)); near != "" {
				mend = "did you mean " + strict.Quote(near) + "?"
			}
			l.Errorf(at.Place, "unknown profile %s; %s", strict.Quote(at.Text), mend)
		}
		if profile == nil || profile.Kind != strict.Mapping && profile.Kind != strict.Null {
			ok = false
			continue
		}
		merged = l.layer(merged, profile)
	}
	return l.layer(merged, own), ok
}

// layer puts one set of a connector's keys over another, in which interval and delays are one choice.
func (l *loader) layer(under, over *strict.Node) *strict.Node {
	if retry := under.Get("retry"); retry != nil && len(over.Get("retry").Only("interval", "delays").Entries()) > 0 {
		under = under.WithItems(append(under.Without("retry").Items, retry.Without("interval", "delays")))
	}
	return l.merge(under, over)
}

// merge joins mappings key by key. Any other value, a list too, replaces the one under it.
func (l *loader) merge(under, over *strict.Node) *strict.Node {
	if len(under.Entries()) == 0 || over.Kind != strict.Mapping && over.Kind != strict.Null || !l.Spend(over, len(under.Items)) {
		return over
	}
	merged := over.WithItems(slices.Clone(under.Items))
	merged.Kind = strict.Mapping
	positions := map[string]int{}
	for i, entry := range under.Items {
		positions[entry.Key] = i
	}
	for _, entry := range over.Items {
		if i, found := positions[entry.Key]; found {
			merged.Items[i] = l.merge(merged.Items[i], entry)
		} else {
			merged.Items = append(merged.Items, entry)
		}
	}
	return merged
}
