package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// A ChangeKind says what a reload does to a connector.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Changed ChangeKind = "changed"
	Renamed ChangeKind = "renamed"
	Removed ChangeKind = "removed"
)

// A Change is one connector that a reload touches.
type Change struct {
	Connector flow.Address `json:"connector"`
	Kind      ChangeKind   `json:"change"`
	// From is the address that a renamed connector had.
	From flow.Address `json:"from,omitempty"`
	// Unfinished counts its steps. They go on under the new settings, or are parked if it is removed.
	Unfinished int `json:"unfinished"`
	// Forgets says what is remembered for a removed connector, which no other will know.
	Forgets string `json:"forgets,omitempty"`
	// Leaves names the files that a removed source has set aside, and would have cleared away.
	Leaves string `json:"leaves,omitempty"`
	// Hint says what to write if the change is a rename that cannot be told from the settings.
	Hint string `json:"hint,omitempty"`
}

// mostSuggestions is how many new connectors a hint names.
const mostSuggestions = 3

// Plan returns what Reload would change, or why it cannot be done.
func (e *Engine) Plan(ctx context.Context, cfg *config.Config) ([]Change, error) {
	if err := e.checkReloadable(cfg); err != nil {
		return nil, err
	}
	s, err := e.planCatalog(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return e.changes(ctx, cfg, s)
}

func (e *Engine) checkReloadable(cfg *config.Config) error {
	old := e.Config()
	if cfg.Site.Data != old.Site.Data || cfg.Store != old.Store || cfg.Payloads != old.Payloads || cfg.Console.Listen != old.Console.Listen {
		return errors.New("data, store, payloads and console.listen cannot change while Waybill runs; restart it")
	}
	return e.checkUsable(cfg)
}

// changes compares a flow file with the one in force on this node.
func (e *Engine) changes(ctx context.Context, cfg *config.Config, s catalogChange) ([]Change, error) {
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	names, old := s.after.Names(), e.bindings()
	formerly := map[string]*binding{}
	for _, b := range old {
		formerly[b.SettingsDigest] = b
	}
	changes, kept := []Change{}, map[flow.ConnectorID]bool{}
	for _, declared := range cfg.Nodes {
		node := withIDs(declared, names)
		kept[node.Address] = true
		c := Change{Connector: declared.Address, Unfinished: tallies[node.Address].Steps.Unfinished()}
		switch b := e.lane(node.Address).binding(); {
		case b != nil && b.name != declared.Address:
			c.Kind, c.From = Renamed, b.name
		case b == nil && e.addressOf(node.Address) != declared.Address && tallies[node.Address] != store.Tally{}:
			c.Kind, c.From = Renamed, e.addressOf(node.Address)
		case b == nil:
			c.Kind = Added
		case !b.serves(node):
			c.Kind = Changed
		default:
			continue
		}
		if twin := formerly[node.SettingsDigest]; c.Kind != Renamed && twin != nil && twin.Address != node.Address {
			if now := cfg.Node(twin.name); now != nil && now.SettingsDigest != twin.SettingsDigest && names.ID(twin.name) == twin.Address {
				c.Hint = fmt.Sprintf("It has the settings that %s had. If it is that connector, add to it: renamed_from: %[1]s", twin.name)
			}
		}
		changes = append(changes, c)
	}
	var gone []flow.ConnectorID
	for _, b := range old {
		if !kept[b.Address] && names.Successors[b.Address] == "" {
			gone = append(gone, b.Address)
		}
	}
	removed, err := e.removals(ctx, gone, s)
	return append(changes, removed...), err
}

// removals describes connectors that have gone, in the order of their addresses.
func (e *Engine) removals(ctx context.Context, gone []flow.ConnectorID, s catalogChange) ([]Change, error) {
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	entries, newcomers := map[flow.ConnectorID]rules.Entry{}, map[string][]string{}
	for _, entry := range s.after.Connectors {
		entries[entry.ID] = entry
		if entry.Came == s.after.Version {
			// A store of format 1 does not say of what type its connectors were.
			newcomers[""] = append(newcomers[""], string(entry.Address))
			newcomers[entry.Type] = append(newcomers[entry.Type], string(entry.Address))
		}
	}
	var changes []Change
	for _, id := range gone {
		memory, err := e.store.Memory(ctx, id)
		if err != nil {
			return nil, err
		}
		entry, steps := entries[id], tallies[id].Steps
		c := Change{Connector: entry.Address, Kind: Removed, Unfinished: steps.Unfinished(), Forgets: describeMemory(memory, steps.Failed)}
		c.Leaves, err = e.describeSetAside(ctx, id)
		if err != nil {
			return nil, err
		}
		if like := newcomers[entry.Type]; len(like) > 0 {
			now := "it has only been renamed"
			if len(like) <= mostSuggestions {
				now = "it is now called " + strings.Join(like, " or ")
			}
			c.Hint = fmt.Sprintf("If %s, add to that connector: renamed_from: %s", now, entry.Address)
		}
		changes = append(changes, c)
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(string(a.Connector), string(b.Connector)) })
	return changes, nil
}

// describeSetAside names the first few of the files that a source has under a hidden name, or returns "".
func (e *Engine) describeSetAside(ctx context.Context, source flow.ConnectorID) (string, error) {
	const mostNamed = 10
	var files []string
	for known, err := range e.store.Keys(ctx, source) {
		if err != nil {
			return "", err
		}
		if file := flow.LingerPath(known.Key); strings.HasPrefix(path.Base(file), flow.TakenPrefix) {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	if more := len(files) - mostNamed; more > 0 {
		files = append(files[:mostNamed], "and "+flow.Plural(more, "more name"))
	}
	return strings.Join(files, ", "), nil
}

func describeMemory(m store.Memory, failedSteps int) string {
	var parts []string
	if m.Arrivals > 0 {
		parts = append(parts, flow.Plural(m.Arrivals, "file")+" already taken")
	}
	if m.Items > 0 {
		parts = append(parts, flow.Plural(m.Items, "item")+" already sent")
	}
	if m.Next > 0 {
		parts = append(parts, fmt.Sprintf("its next sequence number (%d)", m.Next))
	}
	if failedSteps > 0 {
		parts = append(parts, flow.Plural(failedSteps, "failed step")+" (kept for you to cancel)")
	}
	if slices.Contains(m.State, statePaused) {
		parts = append(parts, "its pause")
	}
	if slices.ContainsFunc(m.State, func(name string) bool { return strings.HasPrefix(name, stateOwnPrefix) }) {
		parts = append(parts, "its own records (such as a host key, or what lies in its error folder)")
	}
	return strings.Join(parts, ", ")
}

// changesWhileStopped returns the renames and removals since the flow file that was last in force.
func (e *Engine) changesWhileStopped(ctx context.Context, s catalogChange) ([]Change, error) {
	var renamed []Change
	var gone []flow.ConnectorID
	for i, was := range s.before.Connectors {
		switch is := s.after.Connectors[i]; {
		case is.Present() && is.Address != was.Address:
			renamed = append(renamed, Change{Connector: is.Address, Kind: Renamed, From: was.Address})
		case was.Present() && !is.Present() && is.Successor == "":
			gone = append(gone, is.ID)
		}
	}
	removed, err := e.removals(ctx, gone, s)
	return append(renamed, removed...), err
}

// tell logs renames and what is forgotten. It alerts where a removal that loses something may be a
// rename, since a start, or a reload by a signal, shows its plan to nobody.
func (e *Engine) tell(changes []Change) {
	for _, c := range changes {
		if c.Leaves != "" {
			e.trouble.of(e.store.Names().ID(c.Connector)).Report(record.ReportLeftAside, string(c.Connector),
				flow.Fail(flow.Denied, "%s is gone from the flow file, and leaves files that it had taken and was still watching: %s", c.Connector, c.Leaves).
					WithHint("Put the source back until its linger is over. Or compare each file with the job in its name, since it may have grown, and then remove it."))
		}
		switch {
		case c.Kind == Renamed:
			e.log.Info("the connector is renamed, and keeps its steps and memory", "connector", c.Connector, "from", c.From)
		case c.Kind != Removed || c.Forgets == "":
		case c.Hint == "":
			e.log.Warn("the connector is gone; no other takes over its memory without renamed_from", "connector", c.Connector, "forgets", c.Forgets)
		default:
			e.trouble.of(e.store.Names().ID(c.Connector)).Report(record.ReportForgotten, string(c.Connector),
				flow.Fail(flow.Denied, "%s is gone from the flow file, and no other connector knows of %s", c.Connector, c.Forgets).WithHint("%s", c.Hint))
		}
	}
}
