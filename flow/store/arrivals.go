package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"iter"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// An arrivalKey is what makes a second arrival at a source the same as the first.
type arrivalKey struct {
	source flow.Address
	key    string
}

// hash begins with the source. With that as a column of its own, PostgreSQL would read all its keys to find a few.
func (k arrivalKey) hash() []byte { return append(sourcePrefix(k.source), hashOf(k.key)...) }

func sourcePrefix(source flow.Address) []byte {
	sum := sha256.Sum256([]byte(source))
	return sum[:12]
}

type arrivalRow struct {
	Key      string   `cbor:"1,keyasint"`
	Job      string   `cbor:"2,keyasint,omitempty"`
	SHA256   [32]byte `cbor:"3,keyasint,omitzero"`
	Answer   []byte   `cbor:"4,keyasint,omitempty"`
	Deferred bool     `cbor:"5,keyasint,omitempty"`
	// Passes is set for a unique key, which has no other field but Key.
	Passes []pass `cbor:"10,keyasint,omitempty"`
}

func (r *arrivalRow) public() flow.Known {
	return flow.Known{Key: r.Key, Job: r.Job, SHA256: r.SHA256, Answer: r.Answer, Deferred: r.Deferred}
}

var arrivalsTable = newTable("arrivals", []string{"hash", "lasting", "body"}, "ON CONFLICT (hash) DO UPDATE SET "+replacing("body"))

func hashesOf(source flow.Address, keys []string) [][]byte {
	hashes := make([][]byte, len(keys))
	for i, key := range keys {
		hashes[i] = arrivalKey{source, key}.hash()
	}
	return hashes
}

// findArrivals returns the rows of those hashes that are known.
func (s *Store) findArrivals(ctx context.Context, from *statements, hashes [][]byte) (found []*arrivalRow, err error) {
	scan := func(rows *sql.Rows) error {
		known := new(arrivalRow)
		found = append(found, known)
		return rows.Scan(decoded{known})
	}
	rest := make([][]byte, 0, len(hashes))
	for _, hash := range hashes {
		before := len(found)
		if id := s.newArrivals.id(hash); id != 0 {
			if err := from.each(ctx, `SELECT body FROM new_arrivals WHERE id = $1 AND hash = $2`, args{id, hash}, scan); err != nil {
				return nil, err
			}
		}
		if len(found) == before {
			rest = append(rest, hash)
		}
	}
	among, list := s.db.amongHashes(rest)
	err = from.each(ctx, `SELECT body FROM arrivals WHERE `+among, args{list}, scan)
	return found, err
}

// loadArrivals reads keys of a source together. One that is unknown is noted as nil.
func (b *batch) loadArrivals(source flow.Address, keys ...string) {
	for _, key := range keys {
		b.arrivals[arrivalKey{source, key}] = nil
	}
	if b.err != nil {
		return
	}
	found, err := b.store.findArrivals(b.ctx, b.sql, hashesOf(source, keys))
	b.fail(err)
	for _, known := range found {
		b.arrivals[arrivalKey{source, known.Key}] = known
	}
}

// arrival returns nil for a key that is unknown, or empty.
func (b *batch) arrival(k arrivalKey) *arrivalRow {
	if _, loaded := b.arrivals[k]; !loaded && k.key != "" {
		b.loadArrivals(k.source, k.key)
	}
	return b.arrivals[k]
}

func (b *batch) remember(source flow.Address, known *arrivalRow, lasting bool) {
	k := arrivalKey{source, known.Key}
	if k.key == "" {
		return
	} else if b.arrivals[k] != nil {
		b.flush() // one statement cannot write a row twice
	}
	b.arrivals[k] = known
	hash := k.hash()
	b.mergeNow(hash)
	b.put(arrivalsTable, hash, lasting, encode(known))
}

// dropArrivals removes those of a source's keys that meet a condition, and returns how many.
func (b *batch) dropArrivals(source flow.Address, condition string, keys ...string) int {
	if slices.ContainsFunc(keys, func(key string) bool { return b.arrivals[arrivalKey{source, key}] != nil }) {
		b.flush()
	}
	hashes := hashesOf(source, keys)
	b.mergeNow(hashes...)
	for _, key := range keys {
		delete(b.arrivals, arrivalKey{source, key})
	}
	among, list := b.store.db.amongHashes(hashes)
	return int(b.changes(`DELETE FROM arrivals WHERE `+among+` AND `+condition, list))
}

// Remember stores lasting keys of a source, in place of what was known of them.
func (s *Store) Remember(ctx context.Context, source flow.Address, known ...flow.Known) error {
	for chunk := range slices.Chunk(known, Chunk) {
		err := s.write(ctx, func(b *batch) error {
			for _, k := range chunk {
				b.remember(source, &arrivalRow{Key: k.Key, Job: k.Job, SHA256: k.SHA256, Answer: k.Answer, Deferred: k.Deferred}, true)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Forget drops keys of a source.
func (s *Store) Forget(ctx context.Context, source flow.Address, keys ...string) error {
	for chunk := range slices.Chunk(keys, Chunk) {
		err := s.write(ctx, func(b *batch) error {
			if b.dropArrivals(source, "lasting", chunk...) < len(chunk) {
				b.indexRefs(source, chunk)
				b.dropArrivals(source, "TRUE", chunk...)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Lookup returns what is known of those keys that are.
func (s *Store) Lookup(ctx context.Context, source flow.Address, keys ...string) (list []flow.Known, err error) {
	found, err := s.findArrivals(ctx, &s.readers, hashesOf(source, keys))
	for _, known := range found {
		list = append(list, known.public())
	}
	return list, err
}

// Keys lists a source's lasting keys.
func (s *Store) Keys(ctx context.Context, source flow.Address) iter.Seq2[flow.Known, error] {
	after, end := sourcePrefix(source), append(sourcePrefix(source), bytes.Repeat([]byte{0xff}, 64)...) // longer than any hash
	return paged(func() (page []flow.Known, err error) {
		err = s.readers.each(ctx, `SELECT hash, body FROM arrivals WHERE hash > $1 AND hash < $2 AND lasting ORDER BY hash LIMIT $3`,
			args{after, end, Chunk}, func(rows *sql.Rows) error {
				var known arrivalRow
				err := rows.Scan(&after, decoded{&known})
				page = append(page, known.public())
				return err
			})
		return page, err
	})
}
