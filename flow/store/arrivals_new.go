package store

import (
	"database/sql"
	"maps"
	"slices"
	"sync"
)

// Senders' keys and unique keys are mostly random, so in arrivals each would dirty a page of its own, and SQLite
// writes whole pages. An embedded store therefore appends them to new_arrivals. When many have gathered there,
// they are merged into arrivals in its order, a chunk with each commit.
//
// A key is in one table, or the same in both. It leaves new_arrivals only after it has come to arrivals, so a
// reader looks there first. And it leaves before it is changed.
var newArrivalsTable = newTable("new_arrivals", []string{"id", "hash", "lasting", "body"}, "")

const (
	// enoughToMerge is how many keys gather before a merge begins.
	enoughToMerge = 16384

	copyNewArrivals = `INSERT OR IGNORE INTO arrivals (hash, lasting, body) SELECT hash, lasting, body FROM new_arrivals WHERE `
)

// newArrivals stands for an index of that table. It has the id of every hash there, and may have more.
type newArrivals struct {
	// Only the writer changes ids, and holds mu for that.
	mu  sync.RWMutex
	ids map[string]int64
	// Only the writer uses these.
	lastID int64
	merge  merge
	// moved has the ids, by hash, that this transaction has taken out of the table one by one.
	moved map[string]int64
}

// A merge is the copying of all that new_arrivals held when it began. One that is cut off is begun again.
type merge struct {
	// left are the ids that have yet to be copied, in the order of arrivals.
	left []int64
	// lastID is the highest of all, or zero if there is no merge.
	lastID int64
}

// id returns zero for a hash that is surely not in new_arrivals.
func (n *newArrivals) id(hash []byte) int64 {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.ids[string(hash)]
}

// readNewArrivals comes first on each connection, since nobody knows what became of the last one's transaction.
func (b *batch) readNewArrivals() {
	if b.store.Shared() {
		return
	}
	ids := map[string]int64{}
	var id int64
	b.each(`SELECT id, hash FROM new_arrivals ORDER BY id`, nil, func(rows *sql.Rows) error {
		var hash string
		err := rows.Scan(&id, &hash)
		ids[hash] = id
		return err
	})
	if b.err != nil {
		return
	}
	n := &b.store.newArrivals
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ids, n.lastID, n.merge, n.moved = ids, id, merge{}, map[string]int64{}
}

// rememberRandom is remember for a key that is likely to be random, and that [Store.Keys] need not list.
func (b *batch) rememberRandom(k arrivalKey, known *arrivalRow, lasting bool) {
	if k.key == "" || b.store.Shared() || b.arrival(k) != nil {
		b.remember(k.source, known, lasting)
		return
	}
	n, hash := &b.store.newArrivals, k.hash()
	n.lastID++
	b.arrivals[k] = known
	b.put(newArrivalsTable, n.lastID, hash, lasting, encode(known))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ids[string(hash)] = n.lastID
}

// mergeArrivals is the last work of a transaction. It takes a merge one chunk further, or begins one that is due.
func (b *batch) mergeArrivals() {
	n := &b.store.newArrivals
	if n.merge.lastID == 0 && len(n.ids) >= enoughToMerge {
		b.flush()
		n.merge = merge{left: b.keys(`SELECT id FROM new_arrivals ORDER BY hash`), lastID: n.lastID}
	}
	if n.merge.lastID == 0 {
		return
	}
	chunk := n.merge.left[:min(len(n.merge.left), Chunk)]
	n.merge.left = n.merge.left[len(chunk):]
	among, list := b.store.db.among(chunk)
	b.exec(copyNewArrivals+among, list)
	if len(n.merge.left) == 0 {
		b.exec(`DELETE FROM new_arrivals WHERE id <= $1`, n.merge.lastID)
	}
}

// forgetMerged follows a commit. Until then, readers find the keys that it has merged only in new_arrivals.
func (n *newArrivals) forgetMerged() {
	ended := n.merge.lastID != 0 && len(n.merge.left) == 0
	if !ended && len(n.moved) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for hash, id := range n.moved {
		if n.ids[hash] == id {
			delete(n.ids, hash)
		}
	}
	clear(n.moved)
	if ended {
		maps.DeleteFunc(n.ids, func(_ string, id int64) bool { return id <= n.merge.lastID })
		n.merge = merge{}
	}
}

// mergeNow moves keys to arrivals, where they can be changed.
func (b *batch) mergeNow(hashes ...[]byte) {
	var ids []int64
	for _, hash := range hashes {
		if id := b.store.newArrivals.id(hash); id != 0 {
			ids = append(ids, id)
			b.store.newArrivals.moved[string(hash)] = id
		}
	}
	b.moveNewArrivals(ids)
}

// mergeAllNow is mergeNow for every key.
func (b *batch) mergeAllNow() {
	b.moveNewArrivals(slices.Collect(maps.Values(b.store.newArrivals.ids)))
}

func (b *batch) moveNewArrivals(ids []int64) {
	if len(ids) == 0 {
		return
	}
	b.flush()
	among, list := b.store.db.among(ids)
	b.exec(copyNewArrivals+among+` ORDER BY hash`, list)
	b.exec(`DELETE FROM new_arrivals WHERE `+among, list)
}
