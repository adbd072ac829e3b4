package store

import (
	"bytes"
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// The table items is all that is remembered of items beside their steps. It has the latest version of
// each key, and what an edit may repeat (edits.go). rules.JudgeItem decides what follows from that.

// An itemRow is the latest version of a key.
type itemRow struct {
	sum []byte
	// first is the key of its first step, and job that of the last job in which it came.
	first, job int64
	doubt      bool
}

type itemKey struct {
	splitter flow.Address
	hash     string
}

// latest returns nil for a key that is not remembered.
func (b *batch) latest(splitter flow.Address, key string) *itemRow {
	hash := hashOf(key)
	k := itemKey{splitter, string(hash)}
	if row, loaded := b.items[k]; loaded {
		return row
	}
	return b.readItems(splitter, [][]byte{hash})[k]
}

// loadItems reads the latest versions of a chunk's keys in one statement.
func (b *batch) loadItems(splitter flow.Address, outputs []stagedOutput) {
	var hashes [][]byte
	for _, out := range outputs {
		if out.isKeyed() {
			hashes = append(hashes, hashOf(out.Item.Key))
		}
	}
	if len(hashes) > 0 {
		b.items = b.readItems(splitter, hashes)
	}
}

func (b *batch) readItems(splitter flow.Address, hashes [][]byte) map[itemKey]*itemRow {
	found := map[itemKey]*itemRow{}
	for _, hash := range hashes {
		found[itemKey{splitter, string(hash)}] = nil
	}
	among, list := b.store.db.amongHashes(hashes)
	b.each(`SELECT hash, sha256, step, job, doubt FROM items WHERE `+among+` AND connector = $2`, args{list, string(splitter)}, func(rows *sql.Rows) error {
		k, row := itemKey{splitter: splitter}, new(itemRow)
		err := rows.Scan(&k.hash, &row.sum, &row.first, &row.job, &row.doubt)
		row.job = max(row.job, jobKey(row.first)) // format 1 has no job
		found[k] = row
		return err
	})
	return found
}

func (b *batch) putItem(splitter flow.Address, hash, sum []byte, first int64, j *jobRow) {
	b.exec(`INSERT INTO items (connector, hash, sha256, step, job, seen, doubt) VALUES ($1, $2, $3, $4, $5, $6, FALSE)
		ON CONFLICT (connector, hash) DO UPDATE SET `+replacing("sha256", "step", "job", "seen", "doubt"),
		string(splitter), hash, sum, first, j.key, b.now.UnixNano())
	if b.items != nil {
		b.items[itemKey{splitter, string(hash)}] = &itemRow{sum: sum, first: first, job: max(j.key, jobKey(first))}
	}
}

// replaces says that a later version has taken the place of the item with that first step.
func (row *itemRow) replaces(first int64) bool { return row != nil && row.first > first }

// A judgement is what becomes of an output.
type judgement struct {
	verdict rules.ItemVerdict
	// earlier is the first step of the item that it repeats or replaces, or 0.
	earlier int64
	// remembered says that it becomes the latest version of its key.
	remembered bool
	// hold is why it waits for a person, or nil.
	hold *flow.Failure
}

// judge looks an output of s up. It changes nothing.
func (b *batch) judge(s *stepRow, out stagedOutput) judgement {
	if out.Item == nil || out.Failure != nil || len(out.To) == 0 || s.Outdated {
		return judgement{verdict: rules.ItemIsNew}
	}
	j, key, unedited := s.job, out.Item.Key, out.Unedited
	history := rules.ItemHistory{
		SkipUnchanged: out.SkipUnchanged && s.ReplayedAt == 0,
		InEditedFile:  unedited != 0,
		MayRepeat:     s.Comparison.MayRepeat(),
	}
	var latest *itemRow
	if key != "" {
		latest = b.latest(s.address, key)
	}
	found := judgement{remembered: key != ""}
	if latest != nil {
		found.earlier = latest.first
		history.Latest = &rules.ItemVersion{
			SameBytes: bytes.Equal(latest.sum, out.Blob.Sum[:]),
			SameFile:  slices.Contains(b.earlierEdits(j), jobKey(latest.first)),
			Newer:     latest.job > j.key || b.standsAfter(latest.first, s),
			LaterFile: j.FirstVersion != 0 && b.firstJobOfFile(jobKey(latest.first)) > j.FirstVersion,
			Replaces:  latest.replaces(unedited),
			Doubtful:  latest.doubt,
		}
		if history.Latest.SameFile && unedited == 0 && b.hadOtherHeader(latest.first, s) {
			history.Latest.SameBytes = false
		}
		history.Latest.Unsent = history.MayRepeat && history.Latest.SameFile && !s.Comparison.Rearranged && !b.isLackedThoughSent(s, latest.first)
	}
	found.verdict = rules.JudgeItem(history)
	switch found.verdict {
	case rules.ItemIsOutdated:
		return judgement{verdict: found.verdict}
	case rules.ItemMayRepeat:
		return judgement{verdict: found.verdict, hold: new(s.Comparison.Hold())}
	case rules.ItemIsOvertaken:
		return judgement{verdict: found.verdict, hold: new(rules.OvertakenItem(key))}
	case rules.ItemIsDoubtful:
		found.hold = new(rules.DoubtfulItem(key))
	case rules.ItemIsUnedited:
		found.earlier = unedited
		if latest != nil && latest.first != unedited { // it was held, and never became the latest version
			found.remembered = false
		}
	}
	return found
}

// hadOtherHeader says that an item was made of a message with other headers than that of s.
func (b *batch) hadOtherHeader(first int64, s *stepRow) bool {
	item := b.stepAt(first)
	return item != nil && !maps.Equal(b.step(item.From).Header, s.Header)
}

// standsAfter says that an item is from a later entry of the same archive as s, which was split sooner.
func (b *batch) standsAfter(first int64, s *stepRow) bool {
	if s.Item == nil || jobKey(first) != s.job.key || s.ReplayedAt != 0 {
		return false
	}
	other := b.stepAt(first)
	return other != nil && bytes.Compare(b.lineageOf(other), b.lineageOf(s).end()) > 0
}

// makesSteps says that the output gets steps of its own, where others keep those of the earlier item.
func (found judgement) makesSteps() bool {
	return found.verdict == rules.ItemIsNew || found.hold != nil
}

// rememberItem makes an output of s the latest version of its key. Its steps, if it gets any, must be made next.
func (b *batch) rememberItem(s *stepRow, out stagedOutput, found judgement) {
	first := found.earlier
	if found.makesSteps() {
		first = s.job.key + s.job.Steps + 1
	}
	b.putItem(s.address, hashOf(out.Item.Key), out.Blob.Sum[:], first, s.job)
}

// An itemTask is what a verdict means for the open steps of an earlier item. An entry of an archive
// can have a million, so it is done a chunk at a time, and stored in between.
type itemTask struct {
	Verdict rules.ItemVerdict `cbor:"1,keyasint"`
	Item    lineage           `cbor:"2,keyasint"`
	// Reached and After are the lineage and key of the last step that is done.
	Reached lineage `cbor:"3,keyasint"`
	After   int64   `cbor:"4,keyasint"`
	// Sending has the IDs of the superseded steps that may still be sending.
	Sending []string `cbor:"5,keyasint,omitempty"`
	// Displaced is the job of the steps that it has superseded, or "".
	Displaced string `cbor:"6,keyasint,omitempty"`
}

// taskFor returns nil if the earlier item has no open step.
func (b *batch) taskFor(verdict rules.ItemVerdict, earlier int64) *itemTask {
	if earlier == 0 {
		return nil
	}
	if j := b.job(jobKey(earlier)); j == nil || j.Counts.Succeeded == j.Counts.Total() {
		return nil
	}
	first := b.stepAt(earlier)
	if first == nil || !b.beginsItem(first) {
		return nil
	}
	return &itemTask{Verdict: verdict, Item: first.lineage, Reached: first.lineage}
}

// continues says that t is the same task as an earlier one, which may be nil.
func (t *itemTask) continues(earlier *itemTask) bool {
	return earlier != nil && t.Verdict == earlier.Verdict && bytes.Equal(t.Item, earlier.Item)
}

// advance does one chunk of a task for job j, and returns how many steps that was.
func (b *batch) advance(t *itemTask, j *jobRow) (steps int) {
	open := b.findSteps(openStepsOfItem, []byte(t.Reached), t.After, t.Item.end(), Chunk)
	for _, old := range open {
		t.Reached, t.After = old.lineage, old.key
		switch {
		case old.Error != nil:
		case t.Verdict == rules.ItemIsUnedited || t.Verdict == rules.ItemIsRepeat:
			b.resume(old, t, j)
		default:
			t.Sending = append(t.Sending, old.Behind...)
			if old.State == record.Sending {
				t.Sending = append(t.Sending, old.ID)
			}
			t.Displaced = old.Job
			b.outdateBatch(old, j.id())
			b.supersede(old, "job "+j.id()+" has a newer version of the item")
		}
	}
	slices.Sort(t.Sending)
	t.Sending = slices.DeleteFunc(slices.Compact(t.Sending), func(id string) bool {
		s := b.step(id)
		return s == nil || s.State != record.Sending
	})
	return len(open)
}

func (b *batch) supersede(s *stepRow, why string) { b.follow(s, b.machine(s).Supersede(&s.Step, why)) }

// resume keeps a step of an item that has come again in job j.
func (b *batch) resume(s *stepRow, t *itemTask, j *jobRow) {
	for _, inner := range s.lineage[len(t.Item):].items() {
		first := b.stepAt(inner)
		if first != nil && first.Item.Key != "" && b.latest(first.Splitter, first.Item.Key).replaces(inner) {
			return
		}
	}
	if s.State == record.Canceled && b.wentInBatch(s) {
		return
	}
	if t.Verdict == rules.ItemIsRepeat {
		b.yieldBatch(s, j.id())
	}
	changes, resumed := b.machine(s).Resume(&s.Step, rules.RepeatedItem{Job: j.id(), Received: j.Received, Unedited: t.Verdict == rules.ItemIsUnedited})
	s.KeptBy = j.key
	if resumed {
		s.job.OnFailed = j.OnFailed
		j.Resumed, j.ResumedIn = j.Resumed+1, s.Job
		b.saveJob(j)
	}
	b.follow(s, changes)
}

// supersedeCorrected ends the malformed items of earlier files that are sound among the outputs of s.
func (b *batch) supersedeCorrected(s *stepRow, outputs []stagedOutput) {
	if !slices.ContainsFunc(outputs, stagedOutput.isKeyed) {
		return
	}
	b.flush()
	if len(b.keys(`SELECT id FROM steps `+openSteps+`AND id < $3 LIMIT 1`, string(s.address), string(record.Failed), s.job.key)) == 0 {
		return
	}
	for _, out := range outputs {
		if !out.isKeyed() {
			continue
		}
		for _, old := range b.findSteps(`WHERE item = $1 AND id < $2 AND state = 'failed'`, searchable(out.Item.Key), s.job.key) {
			file := b.step(old.From)
			if file != nil && old.address == s.address && rules.Corrects(out.Item, s.Name, &old.Step, file.Name) {
				b.supersede(old, "job "+s.Job+" has the corrected item")
			}
		}
	}
}

// doubtItems marks all that is remembered of keyed items as doubtful.
func (b *batch) doubtItems() {
	b.exec(`UPDATE items SET doubt = TRUE`)
}

// doubtOtherVersions comes when a person sends a finished step on. If its item is not the latest version
// of its key, the partner may no longer have that one.
func (b *batch) doubtOtherVersions(s *stepRow) {
	b.rememberReleased(s)
	for _, key := range b.lineageOf(s).items() {
		if first := b.stepAt(key); first != nil && first.Item.Key != "" {
			b.exec(`UPDATE items SET doubt = TRUE WHERE connector = $1 AND hash = $2 AND step <> $3`, string(first.Splitter), hashOf(first.Item.Key), key)
		}
	}
}

// rememberReleased makes a held item of an edit the latest version of its key, unless a later file has had that key.
func (b *batch) rememberReleased(s *stepRow) {
	if s.job.FirstVersion == 0 || rules.KindOf(s.Via).Work != rules.Release || !b.beginsItem(s) || s.Item.Key == "" {
		return
	}
	latest := b.latest(s.Splitter, s.Item.Key)
	if latest != nil && (latest.job > s.job.key || b.firstJobOfFile(latest.job) > s.job.FirstVersion) {
		return
	}
	var sum []byte
	b.row(`SELECT sha256 FROM payloads WHERE id = $1`, args{s.ItemData}, &sum)
	b.putItem(s.Splitter, hashOf(s.Item.Key), sum, s.key, s.job)
}

// doubtUndelivered comes before retention removes steps. Without them, nothing would show that an item
// had not been delivered.
func (b *batch) doubtUndelivered(first, last int64) {
	var steps []*stepRow
	b.each(selectSteps+`WHERE id BETWEEN $1 AND $2 AND state || '' <> 'succeeded'`, args{first, last}, scanSteps(&steps))
	for _, s := range steps {
		if !rules.Undelivered(&s.Step) {
			continue
		}
		for _, key := range s.lineage.items() {
			var found []*stepRow
			b.each(selectSteps+`WHERE id = $1`, args{key}, scanSteps(&found))
			for _, begun := range found {
				b.exec(`UPDATE items SET doubt = TRUE WHERE connector = $1 AND hash = $2 AND step = $3`, string(begun.Splitter), hashOf(begun.Item.Key), key)
			}
		}
	}
}

// PruneItems forgets the items that have not come since cutoff. It reads the whole table.
func (s *Store) PruneItems(ctx context.Context, cutoff time.Time) error {
	if may, err := s.mayDelete(ctx); !may {
		return err
	}
	type rowKey struct {
		connector string
		hash      []byte
	}
	for last := (rowKey{hash: []byte{0}}); ; {
		var old []rowKey
		err := s.readers.each(ctx, `SELECT connector, hash FROM items WHERE (connector, hash) > ($1, $2) AND seen < $3 ORDER BY connector, hash LIMIT $4`,
			args{last.connector, last.hash, timeColumn(cutoff), Chunk}, func(rows *sql.Rows) error {
				err := rows.Scan(&last.connector, &last.hash)
				old = append(old, last)
				return err
			})
		if err != nil || len(old) == 0 {
			return err
		}
		err = writeChunks(ctx, s, old, nil, func(b *batch, k rowKey) {
			b.exec(`DELETE FROM items WHERE connector = $1 AND hash = $2 AND seen < $3`, k.connector, k.hash, timeColumn(cutoff))
		})
		if err != nil {
			return err
		}
	}
}
