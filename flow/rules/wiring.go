package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A file that is half way when its flow is rewired has gone by the old paths, and goes on by the new ones. Each may
// lead to a target exactly once, while the two halves lead there twice or never.

// A Wiring is the blue paths of a flow file. Its cbor tags are the store's format.
type Wiring map[flow.ConnectorID]Wire

// A Wire is one connector of a Wiring.
type Wire struct {
	// Every message goes to Next, and some to Links.
	Next  []flow.ConnectorID `cbor:"1,keyasint,omitempty"`
	Links []flow.ConnectorID `cbor:"2,keyasint,omitempty"`
	// Acts says that the connector has an effect outside the engine.
	Acts bool `cbor:"3,keyasint,omitempty"`
}

func (w Wire) paths() []flow.ConnectorID { return slices.Concat(w.Next, w.Links) }

// A WiringID is the same for two wirings exactly when they are. Zero stands for one that is not known.
type WiringID uint64

// ID returns the wiring's.
func (w Wiring) ID() WiringID {
	sum := sha256.Sum256(fmt.Append(nil, w)) // which sorts the keys
	return WiringID(binary.BigEndian.Uint64(sum[:]))
}

// reach returns the connectors that act on what comes to the given ones, leaving out all that lies only beyond end.
func (w Wiring) reach(from []flow.ConnectorID, end flow.ConnectorID) map[flow.ConnectorID]bool {
	acts := map[flow.ConnectorID]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if _, seen := acts[id]; seen {
			continue
		}
		acts[id] = w[id].Acts
		if id != end {
			queue = append(queue, w[id].paths()...)
		}
	}
	return acts
}

// A Rewiring says which paths from one connector a person must decide on.
type Rewiring struct {
	// missed are old paths to a target that files now reach before they come here. repeated are new paths to a
	// target that they used to reach so.
	missed, repeated []flow.ConnectorID
}

// Rewired compares the paths from a connector, for a file that came in at source under the old wiring.
func Rewired(old, now Wiring, source, at flow.ConnectorID) (r Rewiring) {
	if slices.Equal(old[at].paths(), now[at].paths()) {
		return r
	}
	from := []flow.ConnectorID{source}
	besideOld, besideNow := old.reach(from, at), now.reach(from, at)
	afterOld, afterNow := old.reach(old[at].paths(), ""), now.reach(now[at].paths(), "")
	for _, to := range old[at].Next {
		if anyActs(old, to, func(target flow.ConnectorID) bool {
			return !afterNow[target] && besideNow[target] && !besideOld[target]
		}) {
			r.missed = append(r.missed, to)
		}
	}
	for _, to := range now[at].paths() {
		if anyActs(now, to, func(target flow.ConnectorID) bool {
			return !afterOld[target] && besideOld[target] && !besideNow[target]
		}) {
			r.repeated = append(r.repeated, to)
		}
	}
	return r
}

// anyActs says that a connector which acts, at or after from, fits.
func anyActs(w Wiring, from flow.ConnectorID, fits func(flow.ConnectorID) bool) bool {
	for id, acts := range w.reach([]flow.ConnectorID{from}, "") {
		if acts && fits(id) {
			return true
		}
	}
	return false
}

// Next adds the paths that a message would miss to those that it takes.
func (r Rewiring) Next(taken []flow.ConnectorID) []flow.ConnectorID {
	for _, to := range r.missed {
		if !slices.Contains(taken, to) {
			taken = append(slices.Clip(taken), to)
		}
	}
	return taken
}

// HoldRewired holds a new step if a person must decide on the path by which it has come.
func (m Machine) HoldRewired(s *record.Step, r Rewiring) (_ Changes, held bool) {
	const cause = "the flow was rewired while this file was on its way, "
	switch {
	case slices.Contains(r.missed, s.ConnectorID):
		return m.holdWithoutRedPath(s, *flow.Fail(flow.Rejected, cause+"so that it would have missed a target here or further on").
			WithHint("If it is to go on from here, retry. Otherwise cancel this step.")), true
	case slices.Contains(r.repeated, s.ConnectorID):
		return m.holdWithoutRedPath(s, *flow.Fail(flow.Rejected, cause+"so that it may come twice to a target here or further on").
			WithHint("If another step of the job takes it there, cancel this step. Otherwise retry.").MayRepeat()), true
	}
	return Changes{}, false
}
