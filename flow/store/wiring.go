package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Each job names the wiring under which it came in, and each wiring is kept in the state of the whole engine.

func wiringState(id rules.WiringID) string { return fmt.Sprintf("waybill.wiring/%x", id) }

// wiringInForce is this process's. Only the writer uses the maps, which hold what it has worked out.
type wiringInForce struct {
	rules.Wiring
	id        rules.WiringID
	known     map[rules.WiringID]rules.Wiring
	changed   map[rules.Route]bool
	rewirings map[string]rules.Rewiring
}

// PutWiring stores a wiring. That must come before jobs are made under it.
func (s *Store) PutWiring(ctx context.Context, w rules.Wiring) error {
	return s.Put(ctx, "", wiringState(w.ID()), encode(w))
}

// SetWiring says which wiring this process follows, and returns its ID. Another node may follow another.
func (s *Store) SetWiring(w rules.Wiring) rules.WiringID {
	id := w.ID()
	s.wiring.Store(&wiringInForce{w, id, map[rules.WiringID]rules.Wiring{id: w}, map[rules.Route]bool{}, map[string]rules.Rewiring{}})
	return id
}

func (s *Store) wiringID() rules.WiringID {
	if now := s.wiring.Load(); now != nil {
		return now.id
	}
	return 0
}

// mostRoutes is how many routes of its members a batch keeps.
const mostRoutes = 64

// routes returns those of the job's file or, for a batch, of its members.
func (j *jobRow) routes() []rules.Route {
	if j.Group != nil {
		return j.Group.Routes
	}
	return []rules.Route{{Source: j.Source, Wiring: j.Wiring}}
}

// addRoutes takes in those of a member.
func (g *groupRow) addRoutes(member *stepRow) {
	for _, route := range member.job.routes() {
		if member.followsRoute() && member.Error == nil && len(g.Routes) < mostRoutes && !slices.Contains(g.Routes, route) {
			g.Routes = append(g.Routes, route)
		}
	}
}

// followsRoute is false for a replay, which is meant to follow the present paths, and for a step that follows none.
func (s *stepRow) followsRoute() bool { return s.ReplayedAt == 0 && !rules.KindOf(s.Via).EndsPath }

// rewiring returns what a person must decide for a step that starts, or leaves its connector by an exit.
func (b *batch) rewiring(s *stepRow, exit record.Via) (r rules.Rewiring) {
	now, j := b.store.wiring.Load(), s.job
	if now == nil || j.Group == nil && j.Wiring == now.id && s.MadeUnder == 0 || !s.followsRoute() {
		return r
	}
	if j.Group == nil && s.From == "" && s.address == j.Source { // it has yet to set out
		j.Wiring = now.id
		b.saveJob(j)
		return r
	}
	for _, route := range j.routes() {
		if route.Wiring != 0 && (b.hasChanged(now, route) || b.hasChanged(now, rules.Route{Source: route.Source, Wiring: s.MadeUnder})) {
			r = r.With(b.rewiringOf(now, b.wayTo(s, route), exit))
		}
	}
	return r
}

// hasChanged says that the paths from a route's source are no longer those of its wiring.
func (b *batch) hasChanged(now *wiringInForce, route rules.Route) bool {
	changed, known := now.changed[route]
	if !known && route.Wiring != 0 && b.loadWiring(now, route.Wiring) {
		changed = !now.known[route.Wiring].LeadsAsIn(now.Wiring, route.Source)
		now.changed[route] = changed
	}
	return changed
}

func (b *batch) loadWiring(now *wiringInForce, id rules.WiringID) (found bool) {
	w := now.known[id]
	if w == nil && !b.row(`SELECT value FROM state WHERE connector = '' AND name = $1`, args{wiringState(id)}, decoded{&w}) {
		return false
	}
	now.known[id] = w
	return true
}

// wayTo returns the legs by which a step's message has come, or nil if it has followed no path, as a job's report has not.
func (b *batch) wayTo(s *stepRow, route rules.Route) (way []rules.Leg) {
	for s.From != "" {
		from := b.step(s.From)
		if from == nil || from.address != s.address && !rules.IsExit(s.Via) {
			return nil
		}
		if rules.IsExit(s.Via) {
			way = append(way, rules.Leg{From: from.address, To: s.address, Exit: s.Via, Wiring: cmp.Or(s.MadeUnder, s.job.Wiring)})
		}
		s = from
	}
	if s.Error != nil {
		return nil
	}
	if s.address != route.Source {
		way = append(way, rules.Leg{From: route.Source, To: s.address, Exit: record.ViaNext, Wiring: route.Wiring})
	}
	slices.Reverse(way)
	return way
}

func (b *batch) rewiringOf(now *wiringInForce, way []rules.Leg, exit record.Via) rules.Rewiring {
	key := fmt.Sprint(way, exit)
	found, known := now.rewirings[key]
	if known || way == nil || slices.ContainsFunc(way, func(l rules.Leg) bool { return !b.loadWiring(now, l.Wiring) }) {
		return found
	}
	found = rules.Rewired(way, exit, now.known, now.Wiring, b.store.Names())
	now.rewirings[key] = found
	return found
}

func (b *batch) holdAfterRewiring(next *stepRow, r rules.Rewiring) {
	if changes, held := b.machine(next).HoldAfterRewiring(&next.Step, r); held {
		next.HeldUnder = b.store.wiringID()
		b.follow(next, changes)
	}
}

// holdAtRewiring says whether it has held a step that is about to start. It does so once for each wiring.
func (b *batch) holdAtRewiring(s *stepRow) bool {
	now := b.store.wiringID()
	if s.HeldUnder == now {
		return false
	}
	changes, held := b.machine(s).HoldAtRewiring(&s.Step, b.rewiring(s, record.ViaNext))
	if held {
		s.HeldUnder = now
		b.follow(s, changes)
	}
	return held
}
