package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A file that is half way when its flow is rewired has gone by the old paths, and goes on by the new ones. Each may
// be right, while the two halves lead to a connector twice or never, or to another file's partner.

// A Wiring is the connectors of a flow file, with their blue paths. Its cbor tags are the store's format.
type Wiring map[flow.ConnectorID]Wire

// A Wire is one connector of a Wiring.
type Wire struct {
	// Every message goes to Next, and some to Links.
	Next  []flow.ConnectorID `cbor:"1,keyasint,omitempty"`
	Links []flow.ConnectorID `cbor:"2,keyasint,omitempty"`
	// Settings is a digest of the connector's.
	Settings string `cbor:"3,keyasint,omitempty"`
}

func (w Wire) paths() []flow.ConnectorID { return slices.Concat(w.Next, w.Links) }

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

// reach returns the given connectors and all that follow them, leaving out those that lie only beyond end.
func (w Wiring) reach(from []flow.ConnectorID, end flow.ConnectorID) map[flow.ConnectorID]bool {
	reached := map[flow.ConnectorID]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if !reached[id] && id != end {
			queue = append(queue, w[id].paths()...)
		}
		reached[id] = true
	}
	return reached
}

// AfterNext returns the connectors that follow from one's `next`, however far on.
func (w Wiring) AfterNext(id flow.ConnectorID) map[flow.ConnectorID]bool {
	return w.reach(w[id].Next, "")
}

func (w Wiring) after(id flow.ConnectorID) map[flow.ConnectorID]bool {
	return w.reach(w[id].paths(), "")
}

// first returns the least of a connector and those that follow it that fits, or "".
func (w Wiring) first(from flow.ConnectorID, fits func(flow.ConnectorID) bool) flow.ConnectorID {
	if fits(from) {
		return from
	}
	for _, id := range slices.Sorted(maps.Keys(w.after(from))) {
		if fits(id) {
			return id
		}
	}
	return ""
}

// A Rewiring says what a person must decide for a file at one connector.
type Rewiring struct {
	// here is why the file must not go on at the connector itself, or "".
	here string
	// held says why for the paths from it. missed are those of them that only the old wiring has.
	held   map[flow.ConnectorID]string
	missed []flow.ConnectorID
}

// Rewired compares two wirings for a file that has set out from source under the old one, and is now at a connector.
func Rewired(old, now Wiring, source, at flow.ConnectorID, names Names) (r Rewiring) {
	samePaths := slices.Equal(old[at].paths(), now[at].paths())
	if samePaths && old[at].Settings == now[at].Settings {
		return r
	}
	from := []flow.ConnectorID{source}
	besideOld, besideNow := old.reach(from, at), now.reach(from, at)
	if !besideOld[at] { // the file has come here by a new path, and that was judged as a whole
		return r
	}
	// One that nothing leads to is only left to finish its work, and one whose source has gone has nothing to go by.
	_, hasSource := now[source]
	repurposed := hasSource && !besideNow[at] && now.leadsTo(at)
	const notItsOwn = "and its source no longer leads to %s"
	if repurposed && old[at].Settings != now[at].Settings {
		r.here = fmt.Sprintf(notItsOwn+", which has other settings now", names.Address(at))
	}
	if samePaths {
		return r
	}

	r.held = map[flow.ConnectorID]string{}
	afterOld, afterNow := old.after(at), now.after(at)
	var astray string
	if repurposed {
		astray = fmt.Sprintf(notItsOwn+", so this may be another file's way", names.Address(at))
	}
	for _, to := range old[at].paths() {
		missed := old.first(to, func(id flow.ConnectorID) bool { return !afterNow[id] && besideNow[id] && !besideOld[id] })
		if missed == "" {
			continue
		}
		astray = cmp.Or(astray, fmt.Sprintf("and it would come here without having passed %s", names.Address(missed)))
		if slices.Contains(old[at].Next, to) {
			r.held[to], r.missed = fmt.Sprintf("and the new paths would never take it to %s", names.Address(missed)), append(r.missed, to)
		}
	}
	for _, to := range now[at].paths() {
		repeated := now.first(to, func(id flow.ConnectorID) bool { return !afterOld[id] && besideOld[id] && !besideNow[id] })
		switch {
		case repeated != "":
			r.held[to] = fmt.Sprintf("and the old paths may have taken it to %s already", names.Address(repeated))
		case astray != "" && !slices.Contains(old[at].paths(), to):
			r.held[to] = astray
		}
	}
	return r
}

func (w Wiring) leadsTo(id flow.ConnectorID) bool {
	for _, wire := range w {
		if slices.Contains(wire.Next, id) || slices.Contains(wire.Links, id) {
			return true
		}
	}
	return false
}

// With adds what another member of a batch needs decided.
func (r Rewiring) With(other Rewiring) Rewiring {
	both := Rewiring{here: cmp.Or(r.here, other.here), held: map[flow.ConnectorID]string{}, missed: other.Next(r.missed)}
	maps.Copy(both.held, other.held)
	maps.Copy(both.held, r.held)
	return both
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

// HoldAfterRewiring holds a new step if a person must decide on the path by which it has come.
func (m Machine) HoldAfterRewiring(s *record.Step, r Rewiring) (_ Changes, held bool) {
	return m.holdRewired(s, r.held[s.ConnectorID])
}

// HoldAtRewiring holds a step that is about to start at a connector which may now serve other files.
func (m Machine) HoldAtRewiring(s *record.Step, r Rewiring) (_ Changes, held bool) {
	if !m.sends(s) {
		return Changes{}, false
	}
	return m.holdRewired(s, r.here)
}

func (m Machine) holdRewired(s *record.Step, why string) (_ Changes, held bool) {
	if why == "" {
		return Changes{}, false
	}
	f := flow.Fail(flow.Denied, "the flow was rewired while this file was on its way, %s", why).MayRepeat().
		WithHint("See where it has been with: waybill show %s. A retry goes on from here by the flow file then in force, so to have it "+
			"go as before, undo the change first. If it must not go on from here, cancel this step.", s.Job)
	return m.holdWithoutRedPath(s, *f), true
}
