package store

import (
	"context"
	"sync"
)

// mostReadTogether is the most bytes of payloads that one query reads for attempts that start together.
const mostReadTogether = 1 << 20

// A payloadGroup is the payloads of claims that one transaction has made. The first attempt to ask reads them all,
// where each would otherwise wait for a connection and a round trip of its own.
type payloadGroup struct {
	keys  []int64
	bytes int64

	read  sync.Once
	mu    sync.Mutex
	found map[int64]*Payload
}

// groupPayload puts the payload of a new claim in a group, unless it is at hand.
func (q *connectorQueue) groupPayload(c *Claim) {
	if c.Loaded != nil || c.Payload == 0 || c.Size > inlineLimit {
		return
	}
	if q.payloads == nil || q.payloads.bytes+c.Size > mostReadTogether {
		q.payloads = new(payloadGroup)
	}
	c.payloads = q.payloads
	c.payloads.keys = append(c.payloads.keys, c.Payload)
	c.payloads.bytes += c.Size
}

// ClaimedPayload is Payload for a claim.
func (s *Store) ClaimedPayload(ctx context.Context, c *Claim) (*Payload, error) {
	if g := c.payloads; g != nil && len(g.keys) > 1 {
		g.read.Do(func() { g.found = s.readPayloads(ctx, g.keys) })
		if p := g.take(c.Payload); p != nil {
			return p, nil
		}
	}
	return s.Payload(ctx, c.Payload)
}

// take lets go of the payload, so that one slow attempt does not keep those of the others in memory.
func (g *payloadGroup) take(key int64) *Payload {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.found[key]
	delete(g.found, key)
	return p
}

// readPayloads returns nil after an error. Each attempt then reads its own, and gets the error that concerns it.
func (s *Store) readPayloads(ctx context.Context, keys []int64) map[int64]*Payload {
	var list []*Payload
	among, value := s.db.among(keys)
	if s.readers.each(context.WithoutCancel(ctx), selectPayloads+`WHERE `+among, args{value}, s.scanPayloads(&list)) != nil {
		return nil
	}
	found := make(map[int64]*Payload, len(list))
	for _, p := range list {
		found[p.key] = p
	}
	return found
}
