// Package config turns a flow file into a checked graph.
//
// It is not a supported API, and may change in any release.
package config

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Config is a flow file that has passed every check, with all defaults filled in and all paths absolute.
type Config struct {
	// Files are the flow file and then those that it includes.
	Files []string
	// Digest is the same for two loads exactly when their settings are.
	Digest string
	// TextDigest is the same for two loads exactly when the text of Files is.
	TextDigest string
	// FlowDigest is the same for nodes that run the same flows, whatever their own folders and addresses.
	FlowDigest string
	Site       flow.Site
	// Store and Payloads are empty for the embedded store in Site.Data.
	Store    flow.Secret
	Payloads string
	// Listen and TLS are the partners' listener.
	Listen  string
	TLS     *TLS
	Console Console
	// Retention is that of payloads, and RecordRetention that of the jobs themselves, which is no shorter.
	Retention, RecordRetention time.Duration
	Reports                    []Report
	Log                        Log
	// Alerts is nil if the file has no global sink.
	Alerts *Alerts
	// Nodes are in the order of the file.
	Nodes []*Node
	// Secrets are the values that must never be shown.
	Secrets []flow.Hidden
	// Tests are the items under `tests:` in all the files, left for a strict.Decoder.
	Tests []*strict.Node

	keyDigests map[string]string
}

// A Node is one connector of the graph.
type Node struct {
	Address flow.Address
	// Place is where the connector's name stands.
	Place    strict.Place
	Type     flow.Type
	Settings flow.Settings
	Traits   flow.Traits
	// Digest is the same across a reload exactly when the connector need not be rebuilt.
	Digest string
	// SettingsDigest covers its type and its settings, but not its address or its edges.
	SettingsDigest string
	// Upstream and Downstream are as in rules.Declaration.
	Upstream, Downstream string
	// RenamedFrom is the address that the connector had before, or "".
	RenamedFrom flow.Address
	Description string
	Rule        rules.Rule
	// Links are the blue paths that Settings name, beside Rule.Next.
	Links []flow.Address
	// Answers is the connector whose waits this one answers, or "".
	Answers flow.Address
	// Approach is set for a wait: itself, and the targets and processors that lead to it.
	Approach []flow.Address
	// OnJobFailed hears once of each job of this source that ends with failures.
	OnJobFailed flow.Address
	// WarnAfter is zero for no warning.
	WarnAfter   time.Duration
	IdleTimeout time.Duration
	Workers     int
	Ordered     bool
	// InOrder and Requeued are as in flow.Env.
	InOrder  bool
	Requeued bool
	Rate     Limit
	Quota    Limit
	Enabled  bool
	Expect   *Expect
	// Lacks are the variables and files without which Settings could not be checked.
	Lacks []string
	// Unusable says why LoadToRun found that the connector cannot start, or is nil.
	Unusable Problems
}

// Polls says that the connector is a source that looks for files.
func (n *Node) Polls() bool { return n.Traits.Poll > 0 || n.Traits.Schedule != nil }

// Delivers says that the connector hands files to a partner. A mail about a file is no delivery, nor is a discard.
func (n *Node) Delivers() bool {
	return n.Type.Role == flow.RoleTarget && len(n.Traits.Tells) == 0 && !n.Traits.Discards
}

// IsPure says that the connector has no effect outside the engine.
func (n *Node) IsPure() bool {
	return n.Type.Role == flow.RoleProcessor && n.Traits.Repeat == flow.RepeatSafe
}

// A Limit is Count per Period, written as 10/s or 1000/24h. The zero value is none.
type Limit struct {
	Count  int
	Period time.Duration
}

// Node returns the connector with the given address, or nil.
func (c *Config) Node(a flow.Address) *Node {
	for _, n := range c.Nodes {
		if n.Address == a {
			return n
		}
	}
	return nil
}
