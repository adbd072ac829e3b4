package files

import (
	"context"
	"errors"
	"iter"
	"maps"
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// Sources that keep their files may share a folder, and each then takes what it wants. But when a pattern moves from
// one to another, the files that the first has taken would pass for new.

// A keeper is a source that keeps its files, as the others on its folder see it.
type keeper struct {
	address flow.Address
	filter  filter
	keys    func(context.Context) iter.Seq2[flow.Known, error]

	mu sync.Mutex
	// dropped has the jobs, by key, of the files that it has taken and no longer wants. It is nil until they are read.
	dropped map[keyHash]string
}

// keepers are those of one folder.
type keepers struct {
	mu   sync.Mutex
	byID map[flow.ConnectorID]*keeper
}

type keepersKey struct{ folder string }

// joinKeepers takes the place of the source's earlier settings.
func (t *Poller) joinKeepers() {
	t.keepers = flow.Shared(t.env.Commons, keepersKey{t.fs.URL(t.root)}, func() *keepers { return &keepers{byID: map[flow.ConnectorID]*keeper{}} })
	t.keepers.mu.Lock()
	defer t.keepers.mu.Unlock()
	delete(t.keepers.byID, t.env.ID)
	if t.After == afterKeep {
		t.keepers.byID[t.env.ID] = &keeper{address: t.env.Address, filter: t.filter, keys: t.env.Keys}
	}
}

// doubtHandedOver returns why a file must wait if another source has taken it and no longer wants it, or nil.
func (p *pass) doubtHandedOver(ctx context.Context, e Entry) (hold *flow.Failure, _ error) {
	p.keepers.mu.Lock()
	all := maps.Clone(p.keepers.byID)
	p.keepers.mu.Unlock()
	for id, other := range all {
		if id == p.env.ID || other.filter.wantsFile(e.Name) {
			continue
		}
		job, err := other.jobOfDropped(ctx, e)
		if err != nil {
			return nil, errors.Join(flow.ErrUnavailable, err)
		}
		if job != "" {
			hold = p.takenBefore(e, job, "which "+string(other.address)+" made of it before this source wanted it")
		}
	}
	return hold, nil
}

func (k *keeper) jobOfDropped(ctx context.Context, e Entry) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dropped == nil {
		dropped := map[keyHash]string{}
		for known, err := range k.keys(ctx) {
			if err != nil {
				return "", err
			}
			if name, _ := parseKey(known.Key); !known.Deferred && !k.filter.wantsFile(name) {
				dropped[hashOfKey(known.Key)] = known.Job
			}
		}
		k.dropped = dropped
	}
	return k.dropped[hashOfKey(keyOf(e))], nil
}
