package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// An edit is a job that has another version of an earlier job's file: one that was mended in the error
// folder, or that has grown. The first job of a file lists its edits.
//
// Before an edit makes items, those of the earlier jobs are listed in the table items, a row for each
// occurrence. An item that finds a row takes it out, so one that is now twice in the file is sent once more.

// firstVersion returns the key of the first job of j's file, which may be j.
func (j *jobRow) firstVersion() int64 { return cmp.Or(j.FirstVersion, j.key) }

// firstJobOfFile returns the key of the job in which a job's file first came.
func (b *batch) firstJobOfFile(key int64) int64 {
	if j := b.job(key); j != nil {
		return j.firstVersion()
	}
	return key
}

// allVersions returns the keys of the jobs of j's file, oldest first.
func (b *batch) allVersions(j *jobRow) []int64 {
	first := j
	if j.FirstVersion != 0 {
		first = b.job(j.FirstVersion)
	}
	if first == nil {
		return []int64{j.key}
	}
	return append([]int64{first.key}, first.Edits...)
}

func (b *batch) earlierEdits(j *jobRow) []int64 {
	return slices.DeleteFunc(b.allVersions(j), func(key int64) bool { return key >= j.key })
}

// takeOver links a new job to the one that it edits or completes, and supersedes that one's first steps.
// It returns why the new job must be held, or nil.
func (b *batch) takeOver(j *jobRow, a Arrival) *flow.Failure {
	_, key := parseID(cmp.Or(a.Completes, a.Edits))
	if key == 0 {
		return nil
	}
	old := b.job(key)
	if old == nil && a.Completes == "" {
		return nil
	}
	if old == nil || b.job(old.firstVersion()) == nil {
		return rules.ForgottenVersion(a.Files[0].Name)
	}
	first := b.job(old.firstVersion())
	j.FirstVersion, j.Grown = first.key, a.Completes != ""
	first.Edits = append(first.Edits, j.key)
	b.saveJob(first)

	short := rules.ShortCopy{Job: old.id(), Name: old.Original.Name, Size: old.Size}
	var frozen *flow.Failure
	for _, earlier := range b.earlierEdits(j) {
		for _, s := range b.findSteps(`WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3`, earlier, earlier+MaxSteps, Chunk) {
			b.store.label(s)
			short.Add(&s.Step)
			if s.Item == nil && s.Error == nil && b.wentInBatch(s) {
				frozen = rules.EditOfMember(&s.Step)
			}
			frozen = cmp.Or(frozen, rules.EditOfRepeat(&s.Step))
			b.yieldToEdit(s, j)
		}
	}
	if a.Completes == "" {
		return cmp.Or(frozen, b.wentBack().EditHold(first.Received))
	}
	return short.Hold(a.Files[0].Payload.Bytes)
}

// holdSecondVersion holds a step that would bring an edited file to a target that may have an earlier
// version, and says whether it did.
func (b *batch) holdSecondVersion(s *stepRow) bool {
	if s.job.FirstVersion == 0 || s.job.Grown || !b.machine(s).BringsWholeFile(&s.Step) {
		return false
	}
	why := rules.SecondVersion(s.ID)
	if !b.gotEarlierVersion(s.job, func(target flow.ConnectorID) bool { return target == s.address }) {
		if !b.takesNewWay(s) {
			return false
		}
		why = rules.SecondWay(s.ID)
	}
	b.follow(s, b.machine(s).Hold(&s.Step, why))
	return true
}

// takesNewWay says that something of an earlier version has gone out, and that none was stopped on the way to the step.
// So its target may stand in for the one that has it.
func (b *batch) takesNewWay(s *stepRow) bool {
	way := map[flow.ConnectorID]bool{}
	for on := s; on != nil; on = b.step(on.From) {
		way[on.address] = true
	}
	wentOut := false
	for _, earlier := range b.earlierEdits(s.job) {
		steps := b.findSteps(`WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3`, earlier, earlier+MaxSteps, Chunk)
		wentOut = wentOut || len(steps) == Chunk
		for _, old := range steps {
			if way[old.address] && rules.StoppedWhole(&old.Step) {
				return false
			}
			wentOut = wentOut || b.machine(old).ShowsDelivery(&old.Step)
		}
	}
	return wentOut
}

// gotEarlierVersion says that one of some targets, or its fallback, may have the whole file that j is an edit of.
func (b *batch) gotEarlierVersion(j *jobRow, isTarget func(flow.ConnectorID) bool) bool {
	for _, earlier := range b.earlierEdits(j) {
		for _, s := range b.findSteps(`WHERE id BETWEEN $1 AND $2 AND lineage IS NULL ORDER BY id LIMIT $3`, earlier, earlier+MaxSteps, Chunk) {
			if !b.machine(s).GaveWholeFile(&s.Step) {
				continue
			}
			for s != nil && !isTarget(s.address) && rules.StandsIn(&s.Step) {
				s = b.step(s.From)
			}
			if s != nil && isTarget(s.address) {
				return true
			}
		}
	}
	return false
}

// yieldToEdit supersedes a step of an earlier version of j's file. If j has the same item, that takes it up again.
func (b *batch) yieldToEdit(s *stepRow, j *jobRow) {
	reportsError := s.Error != nil && s.State.Unfinished()
	hasWaited := s.Wait != nil // the partner has that version, and the edit may never go
	if s.KeptBy < j.key && !reportsError && !hasWaited && !s.Outdated {
		b.supersede(s, "job "+j.id()+" has a newer version of the file")
	}
}

// SupersedeEarlier supersedes the open steps of the earlier versions of a job's file, where they
// are more than Accept could.
func (s *Store) SupersedeEarlier(ctx context.Context, job string) error {
	_, key := parseID(job)
	var after, reached int64
	for more := true; more; after = reached {
		err := s.write(ctx, func(b *batch) error {
			j := b.job(key)
			if j == nil {
				more = false
				return nil
			}
			steps := b.earlierSteps(j, after)
			for _, step := range steps {
				b.yieldToEdit(step, j)
				reached = step.key
			}
			more = len(steps) > 0
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// earlierSteps returns the next chunk of the steps of the earlier versions of j's file.
func (b *batch) earlierSteps(j *jobRow, after int64) []*stepRow {
	for _, earlier := range b.earlierEdits(j) {
		steps := b.findSteps(`WHERE id > $1 AND id <= $2 ORDER BY id LIMIT $3`, max(after, earlier), earlier+MaxSteps, Chunk)
		if len(steps) > 0 {
			return steps
		}
	}
	return nil
}

// mustList says that j is an edit whose earlier items are not all listed.
func (j *jobRow) mustList() bool { return j.FirstVersion != 0 && j.Listed < j.key }

// listEarlierItems lists those of one more chunk of steps.
func (b *batch) listEarlierItems(j *jobRow) {
	steps := b.earlierSteps(j, j.Listed)
	j.Listed = j.key
	hasTime := b.share()
	for _, s := range steps {
		if !hasTime() {
			break
		}
		j.Listed = s.key
		if b.wentOut(s) {
			b.listWentOut(j, s)
		}
		if s.Error != nil || rules.Undecided(&s.Step) || !b.beginsItem(s) || rules.KindOf(s.Via).Malformed {
			continue
		}
		var sum []byte
		splitter := b.step(s.From)
		b.row(`SELECT sha256 FROM payloads WHERE id = $1`, args{s.ItemData}, &sum)
		prefix := b.occurrencesOf(j, splitter, s.Item, s.Name, sum)
		if prefix == nil {
			continue
		}
		// Of equal items, those that were delivered are matched first, so that taking one out sends nothing.
		var open byte
		b.flush()
		if len(b.keys(`SELECT id FROM steps `+openStepsOfItem, []byte(s.lineage), int64(0), s.lineage.end(), 1)) > 0 {
			open = 1
		}
		newestFirst := ^uint64(s.key)
		b.putItem(splitter.address, binary.BigEndian.AppendUint64(append(prefix, open), newestFirst), sum, s.key, j)
	}
	b.saveJob(j)
}

// occurrencesOf returns how the hashes begin under which j lists an item that a step has made. It
// returns nil for a part of something that has no name, since equal parts of two rows are not the same.
func (b *batch) occurrencesOf(j *jobRow, splitter *stepRow, item *flow.Item, name string, sum []byte) []byte {
	hash := sha256.New()
	for _, key := range b.lineageOf(splitter).items() {
		outer := b.stepAt(key)
		label := rules.ItemLabel(outer.Item, outer.Name)
		if label == "" {
			return nil
		}
		fmt.Fprintf(hash, "%q", label)
	}
	fmt.Fprintf(hash, "%q%x", rules.ItemLabel(item, name), sum)
	return hash.Sum(binary.BigEndian.AppendUint64(nil, uint64(j.key)))
}

// takeUnedited returns the first step of an item that stood in the file before the edit, or 0.
func (b *batch) takeUnedited(s *stepRow, out stagedOutput) (first int64) {
	prefix := b.occurrencesOf(s.job, s, out.Item, out.Name, out.Blob.Sum[:])
	if prefix == nil {
		return 0
	}
	b.row(`DELETE FROM items WHERE connector = $1 AND hash = (SELECT hash FROM items WHERE connector = $1 AND hash > $2 AND hash < $3 ORDER BY hash LIMIT 1)
		RETURNING step`, args{string(s.address), prefix, append(slices.Clip(prefix), 0xff)}, &first)
	if first != 0 && b.hadOtherHeader(first, s) && b.isYetToGo(s, first) {
		return 0 // its old steps would take it where the old headers say, which may be what the edit has corrected
	}
	return first
}

// isYetToGo says that an item of an earlier version of the file of s has neither gone out anywhere nor been canceled.
func (b *batch) isYetToGo(s *stepRow, first int64) bool {
	item := b.stepAt(first).lineage
	open := b.findSteps(openStepsOfItem, []byte(item), int64(0), item.end(), 1)
	return len(open) > 0 && open[0].State != record.Canceled && !b.isLackedThoughSent(s, first)
}

// allVersionsFinished says that no job of j's file needs the others' steps any more.
func (b *batch) allVersionsFinished(j *jobRow) bool {
	return !slices.ContainsFunc(append(b.allVersions(j), j.key), func(key int64) bool {
		other := b.job(key)
		return other != nil && !purgeable(other.Counts.Status())
	})
}

// fillEdits has the first job of each file list its edits, which format 1 did not.
func (b *batch) fillEdits() {
	var edits []int64
	b.each(fmt.Sprintf(`SELECT DISTINCT step - step %% %d FROM settled`, MaxSteps+1), nil, collect(&edits))
	b.each(`SELECT id, body FROM jobs WHERE status <> 'succeeded'`, nil, func(rows *sql.Rows) error {
		var j jobRow
		if rows.Scan(&j.key, decoded{&j}) == nil && j.FirstVersion != 0 { // a damaged row is left to verify
			edits = append(edits, j.key)
		}
		return nil
	})
	slices.Sort(edits)
	for _, key := range slices.Compact(edits) {
		if j := b.job(key); j != nil && j.FirstVersion != 0 && b.job(j.FirstVersion) != nil {
			first := b.job(j.FirstVersion)
			first.Edits = append(first.Edits, key)
			b.saveJob(first)
		}
	}
	b.flush()
	b.exec(`DROP TABLE settled`)
}
