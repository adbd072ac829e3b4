package store

import (
	"context"
	"fmt"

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
	old        rules.WiringID
	source, at flow.ConnectorID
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

// rewiring is for a step that takes its blue path. A replay is meant to follow the present paths.
func (b *batch) rewiring(s *stepRow) rules.Rewiring {
	now, j := b.store.wiring.Load(), s.job
	if now == nil || j.Wiring == 0 || j.Wiring == now.id || s.Error != nil || s.ReplayedAt != 0 {
		return rules.Rewiring{}
	}
	if s.From == "" && s.address == j.Source { // only now does it set out
		j.Wiring = now.id
		b.saveJob(j)
		return rules.Rewiring{}
	}
	key := rewiringKey{j.Wiring, j.Source, s.address}
	found, known := now.rewirings[key]
	if known {
		return found
	}
	old := now.earlier[j.Wiring]
	if old == nil && !b.row(`SELECT value FROM state WHERE connector = '' AND name = $1`, args{wiringState(j.Wiring)}, decoded{&old}) {
		return found
	}
	found = rules.Rewired(old, now.Wiring, j.Source, s.address)
	now.earlier[j.Wiring], now.rewirings[key] = old, found
	return found
}

func (b *batch) holdRewired(next *stepRow, r rules.Rewiring) {
	if changes, held := b.machine(next).HoldRewired(&next.Step, r); held {
		b.follow(next, changes)
	}
}
