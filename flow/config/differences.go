package config

import (
	"maps"
	"reflect"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

// digestKeys returns a digest for each of the top-level keys that Differences only names.
func (l *loader) digestKeys(root *strict.Node) map[string]string {
	digests := map[string]string{}
	for _, key := range []string{"listen", "tls", "public_url", "timezone", "smtp"} {
		digests[key] = l.Decode(root.Only(key), "", new(siteKeys)).Digest
	}
	for _, key := range []string{"reports", "log", "alerts"} {
		digests[key] = l.Decode(root.Only(key), "", new(topKeys)).Digest
	}
	return digests
}

// Differences says in a few words each what has changed since an older flow file, apart from how its connectors work.
func (c *Config) Differences(old *Config) (changes []string) {
	for _, user := range c.Console.Users {
		was := old.Console.User(user.Username)
		switch {
		case was.Username == "":
			changes = append(changes, "user "+user.Username+" added as "+user.Role)
			continue
		case was.Role != user.Role:
			changes = append(changes, "role of "+user.Username+" changed from "+was.Role+" to "+user.Role)
		}
		if was.PasswordHash.Fingerprint != user.PasswordHash.Fingerprint {
			changes = append(changes, "password of "+user.Username+" changed")
		}
	}
	for _, user := range old.Console.Users {
		if c.Console.User(user.Username).Username == "" {
			changes = append(changes, "user "+user.Username+" removed")
		}
	}
	if c.Console.URL != old.Console.URL || c.Console.BehindProxy != old.Console.BehindProxy || !reflect.DeepEqual(c.Console.TLS, old.Console.TLS) {
		changes = append(changes, "console changed")
	}
	if c.Retention != old.Retention {
		changes = append(changes, "retention of payloads changed from "+flow.FormatDuration(old.Retention)+" to "+flow.FormatDuration(c.Retention))
	}
	if c.RecordRetention != old.RecordRetention {
		changes = append(changes, "retention of records changed from "+flow.FormatDuration(old.RecordRetention)+" to "+flow.FormatDuration(c.RecordRetention))
	}
	for _, key := range slices.Sorted(maps.Keys(c.keyDigests)) {
		if c.keyDigests[key] != old.keyDigests[key] {
			changes = append(changes, key+" changed")
		}
	}
	descriptions := map[flow.Address]string{}
	for _, node := range old.Nodes {
		descriptions[node.Address] = node.Description
	}
	for _, node := range c.Nodes {
		if was, known := descriptions[node.Address]; known && was != node.Description {
			changes = append(changes, "description of "+string(node.Address)+" changed")
		}
	}
	return changes
}
