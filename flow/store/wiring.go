package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Each job names the wiring under which it came in, and each wiring is kept in the state of the whole engine.

func wiringState(id rules.WiringID) string { return fmt.Sprintf("waybill.wiring/%x", id) }

// wiringInForce is this process's. Only the writer uses the maps, which hold what it has worked out.
type wiringInForce struct {
	rules.Wiring
	id        rules.WiringID
	earlier   map[rules.WiringID]rules.Wiring
	rewirings map[rewiringKey]rules.Rewiring
}

type rewiringKey struct {
	route rules.Route
	at    flow.ConnectorID
}

// PutWiring stores a wiring. That must come before jobs are made under it.
func (s *Store) PutWiring(ctx context.Context, w rules.Wiring) error {
	return s.Put(ctx, "", wiringState(w.ID()), encode(w))
}

// SetWiring says which wiring this process follows, and returns its ID. Another node may follow another.
func (s *Store) SetWiring(w rules.Wiring) rules.WiringID {
	inForce := &wiringInForce{w, w.ID(), map[rules.WiringID]rules.Wiring{}, map[rewiringKey]rules.Rewiring{}}
	s.wiring.Store(inForce)
	return inForce.id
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
		if member.followsRoute() && len(g.Routes) < mostRoutes && !slices.Contains(g.Routes, route) {
			g.Routes = append(g.Routes, route)
		}
	}
}

// followsRoute is false on a red path, and for a replay, which is meant to follow the present paths.
func (s *stepRow) followsRoute() bool { return s.Error == nil && s.ReplayedAt == 0 }

// rewiring returns what a person must decide at a step's connector.
func (b *batch) rewiring(s *stepRow) (r rules.Rewiring) {
	now, j := b.store.wiring.Load(), s.job
	if now == nil || j.Group == nil && j.Wiring == now.id || !s.followsRoute() {
		return r
	}
	if j.Group == nil && s.From == "" && s.address == j.Source { // it has yet to set out
		j.Wiring = now.id
		b.saveJob(j)
	}
	for _, route := range j.routes() {
		if route.Wiring != 0 && route.Wiring != now.id {
			r = r.With(b.rewiringOf(now, rewiringKey{route, s.address}))
		}
	}
	return r
}

func (b *batch) rewiringOf(now *wiringInForce, key rewiringKey) rules.Rewiring {
	found, known := now.rewirings[key]
	if known {
		return found
	}
	id := key.route.Wiring
	old := now.earlier[id]
	if old == nil && !b.row(`SELECT value FROM state WHERE connector = '' AND name = $1`, args{wiringState(id)}, decoded{&old}) {
		return found
	}
	found = rules.Rewired(old, now.Wiring, key.route.Source, key.at, b.store.Names())
	now.earlier[id], now.rewirings[key] = old, found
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
	changes, held := b.machine(s).HoldAtRewiring(&s.Step, b.rewiring(s))
	if held {
		s.HeldUnder = now
		b.follow(s, changes)
	}
	return held
}
