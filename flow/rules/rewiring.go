package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A file that is half way when its flow is rewired has gone by the old paths, and goes on by the new ones. Each may
// be right, while the two halves lead to a connector twice or never, or to another file's partner.

// A Leg is a part of the way that a file has come: it left From by an exit under some wiring, and came to To.
// Only for a member of a batch do connectors lie between.
type Leg struct {
	From, To flow.ConnectorID
	Exit     record.Via
	Wiring   WiringID
}

// beside returns the connectors to which a wiring takes a file that goes the leg, up to its end.
func (l Leg) beside(w Wiring) map[flow.ConnectorID]bool {
	return w.reach(w[l.From].paths(l.Exit), l.To)
}

// A Rewiring says what a person must decide for a file at one connector.
type Rewiring struct {
	// here is why the file must not go on at the connector itself, or "". With onlyTargets, a processor may still take it.
	here        string
	onlyTargets bool
	// held says why for the paths from it. missed are those of them that only the old wiring has.
	held   map[flow.ConnectorID]doubt
	missed []flow.ConnectorID
}

// A doubt is the end of a hold's cause, and its hint.
type doubt struct{ why, hint string }

const (
	ifMissed   = "Retry this step to take it there, or cancel the step if it need not go."
	ifRepeated = "If it has been there, a retry of this step makes a second copy. Cancel the step to end this path, " +
		"or confirm it at a target that has the file, to go on after that."
	ifAstray = "Retry this step only if the file belongs here and on the paths that follow. Otherwise cancel it."
)

// Rewired judges a file that has come a way from its source, and is to leave that way's end by an exit. wirings has those of the legs.
func Rewired(way []Leg, exit record.Via, wirings map[WiringID]Wiring, now Wiring, names Names) (r Rewiring) {
	replace := wirings[way[0].Wiring].replacementsIn(now)
	way = slices.Clone(way)
	var old Wiring
	been := map[flow.ConnectorID]bool{}
	for i, leg := range way {
		leg.From, leg.To = replace(leg.From), replace(leg.To)
		way[i] = leg
		then := wirings[leg.Wiring].with(replace)
		maps.Copy(been, leg.beside(then))
		if !leg.beside(old)[leg.To] { // a new path is judged as a whole when the file takes it
			old = then
		}
	}
	at := way[len(way)-1].To
	beside, isItsWay := now.besideWay(way)
	// One that nothing leads to is only left to finish its work.
	repurposed := !isItsWay && now.leadsTo(at)
	notItsOwn := fmt.Sprintf("and its source no longer leads to %s", names.Address(at))
	_, hasSource := now[way[0].From]
	if repurposed && old[at].Settings != now[at].Settings {
		r.here = notItsOwn + ", which has other settings now"
	} else if repurposed && hasSource && !slices.ContainsFunc(way, Leg.isDetour) {
		r.here, r.onlyTargets = notItsOwn+", which serves other files", true
	}

	r.held = map[flow.ConnectorID]doubt{}
	oldPaths, newPaths := old[at].paths(exit), now[at].paths(exit)
	afterOld, afterNow := old.reach(oldPaths, ""), now.reach(newPaths, "")
	var astray string
	if repurposed {
		astray = notItsOwn + ", so this may be another file's way"
	}
	isMissed := func(id flow.ConnectorID) bool {
		return !afterNow[id] && !been[id] && (beside[id] || repurposed && now.leadsTo(id))
	}
	for _, to := range oldPaths { // a path that both have is judged where it changes
		missed := old.first(to, isMissed)
		if missed == "" || exit != record.ViaNext || slices.Contains(newPaths, to) {
			continue
		}
		astray = cmp.Or(astray, fmt.Sprintf("and it would come here without having passed %s", names.Address(missed)))
		if slices.Contains(old[at].Next, to) {
			r.held[to] = doubt{fmt.Sprintf("and the new paths would never take it to %s", names.Address(missed)), ifMissed}
			r.missed = append(r.missed, to)
		}
	}
	for _, to := range newPaths {
		repeated := now.first(to, func(id flow.ConnectorID) bool { return !afterOld[id] && been[id] && !beside[id] })
		switch {
		case slices.Contains(oldPaths, to):
		case repeated != "":
			r.held[to] = doubt{fmt.Sprintf("and the old paths may have taken it to %s already", names.Address(repeated)), ifRepeated}
		case astray != "":
			r.held[to] = doubt{astray, ifAstray}
		}
	}
	return r
}

func (l Leg) isDetour() bool { return l.Exit != record.ViaNext }

// besideWay returns where the wiring takes a file that throws where this one has, up to the way's end, and whether it comes to that.
func (w Wiring) besideWay(way []Leg) (beside map[flow.ConnectorID]bool, arrives bool) {
	beside, arrives = map[flow.ConnectorID]bool{}, true
	for len(way) > 0 {
		stretch := way[0]
		for way = way[1:]; len(way) > 0 && !way[0].isDetour(); way = way[1:] {
			stretch.To = way[0].To
		}
		reached := stretch.beside(w)
		maps.Copy(beside, reached)
		arrives = arrives && reached[stretch.To]
	}
	return beside, arrives
}

// With adds what another member of a batch needs decided.
func (r Rewiring) With(other Rewiring) Rewiring {
	both := Rewiring{here: r.here, onlyTargets: r.onlyTargets, held: map[flow.ConnectorID]doubt{}, missed: other.Next(r.missed)}
	if r.here == "" || r.onlyTargets && other.here != "" {
		both.here, both.onlyTargets = other.here, other.onlyTargets
	}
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

// HoldAfterRewiring holds a new step if a person must decide on the path by which it has come. Other steps of its
// job may be held for the opposite reason, so each needs its own order.
func (m Machine) HoldAfterRewiring(s *record.Step, r Rewiring) (_ Changes, held bool) {
	d, held := r.held[s.ConnectorID]
	if !held || m.Mails && s.Error != nil {
		return Changes{}, false
	}
	f := d.failure(s)
	f.Next.OneByOne = true
	return m.holdWithoutRedPath(s, f), true
}

// HoldAtRewiring holds a step that is about to start at a connector which may now serve other files.
func (m Machine) HoldAtRewiring(s *record.Step, r Rewiring) (_ Changes, held bool) {
	if r.here == "" || r.onlyTargets && !m.SendsFiles() || s.Wait != nil || m.Waits() || m.Mails && s.Error != nil {
		return Changes{}, false
	}
	return m.holdWithoutRedPath(s, doubt{r.here, ifAstray}.failure(s)), true
}

func (d doubt) failure(s *record.Step) flow.Failure {
	return *flow.Fail(flow.Denied, "the flow was rewired while this file was on its way, %s", d.why).MayRepeat().
		WithHint("See where it has been with: waybill show %s. %s", s.Job, d.hint)
}
