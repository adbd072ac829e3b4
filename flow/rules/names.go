package rules

import "github.com/waybill-flow/waybill/flow"

// Names translates between connectors' IDs and their addresses under one flow file. What it does not
// know stands for itself.
type Names struct {
	addresses map[flow.ConnectorID]flow.Address
	ids       map[flow.Address]flow.ConnectorID
	// Successors maps each connector that has a successor to it, as in Entry.
	Successors map[flow.ConnectorID]flow.ConnectorID
	// GoneSources are the sources that the flow file no longer has, and whose memory no other has taken over.
	GoneSources []flow.ConnectorID
}

// Names returns the names under the catalog's latest flow file.
func (r Catalog) Names() Names {
	n := Names{
		addresses:  map[flow.ConnectorID]flow.Address{},
		ids:        map[flow.Address]flow.ConnectorID{},
		Successors: map[flow.ConnectorID]flow.ConnectorID{},
	}
	for _, entry := range r.Connectors {
		if entry.Successor != "" {
			n.Successors[entry.ID] = entry.Successor
			continue
		}
		for _, former := range entry.Former {
			n.ids[former.Address] = entry.ID
		}
	}
	for _, entry := range r.Connectors {
		if entry.Successor == "" {
			n.addresses[entry.ID], n.ids[entry.Address] = entry.Address, entry.ID
		}
		// A store of format 1 does not say of what type its connectors were.
		if entry.Successor == "" && !entry.Present() && (entry.Role == flow.RoleSource || entry.Type == "") {
			n.GoneSources = append(n.GoneSources, entry.ID)
		}
	}
	for id, successor := range n.Successors {
		for n.Successors[successor] != "" {
			successor = n.Successors[successor]
		}
		n.Successors[id], n.addresses[id] = successor, n.addresses[successor]
	}
	return n
}

// Address returns what a connector is called now.
func (n Names) Address(id flow.ConnectorID) flow.Address {
	if address, known := n.addresses[id]; known {
		return address
	}
	return id
}

// ID returns the connector that has an address, or else one that had it.
func (n Names) ID(address flow.Address) flow.ConnectorID {
	if id, known := n.ids[address]; known {
		return id
	}
	return address
}

// Formerly returns the connectors that once had an address which fits, unless one has such an address now.
func (n Names) Formerly(fits func(flow.Address) bool) (ids []flow.ConnectorID) {
	for address, id := range n.ids {
		switch {
		case !fits(address):
		case address == n.addresses[id]:
			return nil
		default:
			ids = append(ids, id)
		}
	}
	return ids
}

// InheritedBy returns the connectors of which one is the successor.
func (n Names) InheritedBy(id flow.ConnectorID) (ids []flow.ConnectorID) {
	for from, successor := range n.Successors {
		if successor == id {
			ids = append(ids, from)
		}
	}
	return ids
}

// IDs is ID for a list.
func (n Names) IDs(addresses []flow.Address) []flow.ConnectorID {
	var ids []flow.ConnectorID
	for _, address := range addresses {
		ids = append(ids, n.ID(address))
	}
	return ids
}

// TakenByAnother is why a file that stays at its source is held, if a source that is gone has taken it. That
// may be this source under an earlier name.
func (n Names) TakenByAnother(gone flow.ConnectorID, job string) *flow.Failure {
	return flow.Fail(flow.Denied, "%s, which is gone from the flow file, has already taken this file as job %s", n.Address(gone), job).
		MayHaveDelivered().ForAPerson()
}
