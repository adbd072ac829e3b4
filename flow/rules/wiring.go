package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Wiring is the connectors of a flow file, with their paths. Its cbor tags are the store's format.
type Wiring map[flow.ConnectorID]Wire

// A Wire is one connector of a Wiring.
type Wire struct {
	// Every message goes to Next, and some to Links.
	Next     []flow.ConnectorID `cbor:"1,keyasint,omitempty"`
	Links    []flow.ConnectorID `cbor:"2,keyasint,omitempty"`
	OnError  []flow.ConnectorID `cbor:"4,keyasint,omitempty"`
	Fallback flow.ConnectorID   `cbor:"5,keyasint,omitempty"`
	Type     string             `cbor:"6,keyasint,omitempty"`
	// Settings is a digest of the connector's.
	Settings string `cbor:"3,keyasint,omitempty"`
}

// exits are the ways by which a message leaves a connector.
var exits = []record.Via{record.ViaNext, record.ViaFallback, record.ViaError}

// IsExit says that a step which comes by via has followed a path of the wiring.
func IsExit(via record.Via) bool { return slices.Contains(exits, via) }

func (w Wire) paths(exit record.Via) []flow.ConnectorID {
	switch {
	case exit == record.ViaNext:
		return slices.Concat(w.Next, w.Links)
	case exit == record.ViaError:
		return w.OnError
	case w.Fallback != "":
		return []flow.ConnectorID{w.Fallback}
	}
	return nil
}

func (w Wire) allPaths() (all []flow.ConnectorID) {
	for _, exit := range exits {
		all = append(all, w.paths(exit)...)
	}
	return all
}

// A WiringID is the same for two wirings exactly when they are. Zero stands for one that is not known.
type WiringID uint64

// ID returns the wiring's.
func (w Wiring) ID() WiringID {
	sum := sha256.Sum256(fmt.Append(nil, w)) // which sorts the keys
	return WiringID(binary.BigEndian.Uint64(sum[:]))
}

// A Route is where and under which wiring a file has set out. Its cbor tags are the store's format.
type Route struct {
	Source flow.ConnectorID `cbor:"1,keyasint"`
	Wiring WiringID         `cbor:"2,keyasint"`
}

// reach returns the given connectors and all on their blue paths, leaving out those that lie only beyond end.
func (w Wiring) reach(from []flow.ConnectorID, end flow.ConnectorID) map[flow.ConnectorID]bool {
	reached := map[flow.ConnectorID]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if !reached[id] && id != end {
			queue = append(queue, w[id].paths(record.ViaNext)...)
		}
		reached[id] = true
	}
	return reached
}

// AfterNext returns the connectors that follow from one's `next`, however far on.
func (w Wiring) AfterNext(id flow.ConnectorID) map[flow.ConnectorID]bool {
	return w.reach(w[id].Next, "")
}

// first returns the least of a connector and those that follow it that fits, or "".
func (w Wiring) first(from flow.ConnectorID, fits func(flow.ConnectorID) bool) flow.ConnectorID {
	if fits(from) {
		return from
	}
	for _, id := range slices.Sorted(maps.Keys(w.reach([]flow.ConnectorID{from}, ""))) {
		if fits(id) {
			return id
		}
	}
	return ""
}

func (w Wiring) leadsTo(id flow.ConnectorID) bool {
	for _, wire := range w {
		if slices.Contains(wire.allPaths(), id) {
			return true
		}
	}
	return false
}

// LeadsAsIn says that every path that a file from source can take is the same in the other wiring.
func (w Wiring) LeadsAsIn(other Wiring, source flow.ConnectorID) bool {
	seen := map[flow.ConnectorID]bool{}
	for queue := []flow.ConnectorID{source}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		differs := func(exit record.Via) bool { return !slices.Equal(w[id].paths(exit), other[id].paths(exit)) }
		if slices.ContainsFunc(exits, differs) {
			return false
		}
		if !seen[id] {
			queue = append(queue, w[id].allPaths()...)
		}
		seen[id] = true
	}
	return true
}

// A replacement gives the connector that has probably taken another's place, or that one itself.
type replacement func(flow.ConnectorID) flow.ConnectorID

// replacementsIn pairs a connector that has gone with a new one, if each is the only such of its type.
// A source is never paired, since it is what tells one partner's files from another's.
func (w Wiring) replacementsIn(now Wiring) replacement {
	gone, added := w.missingFrom(now), now.missingFrom(w)
	return func(id flow.ConnectorID) flow.ConnectorID {
		if t := w[id].Type; slices.Equal(gone[t], []flow.ConnectorID{id}) && len(added[t]) == 1 {
			return added[t][0]
		}
		return id
	}
}

// missingFrom lists by type the connectors that the other wiring lacks, sources aside.
func (w Wiring) missingFrom(other Wiring) map[string][]flow.ConnectorID {
	missing := map[string][]flow.ConnectorID{}
	for id, wire := range w {
		if _, found := other[id]; !found && w.leadsTo(id) {
			missing[wire.Type] = append(missing[wire.Type], id)
		}
	}
	return missing
}

func (w Wiring) with(replace replacement) Wiring {
	all := func(ids []flow.ConnectorID) (replaced []flow.ConnectorID) {
		for _, id := range ids {
			replaced = append(replaced, replace(id))
		}
		return replaced
	}
	replaced := Wiring{}
	for id, wire := range w {
		wire.Next, wire.Links, wire.OnError, wire.Fallback = all(wire.Next), all(wire.Links), all(wire.OnError), replace(wire.Fallback)
		replaced[replace(id)] = wire
	}
	return replaced
}
