package store

import (
	"cmp"
	"context"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// mostEarlierSteps is about how many steps of earlier items one operation changes.
const mostEarlierSteps = 4 * Chunk

// Release turns one chunk of each connector's published outputs into steps, and says if more may be left.
func (s *Store) Release(ctx context.Context) (more bool, err error) {
	var steps []int64
	if err := s.readers.each(ctx, `SELECT min(step) FROM published GROUP BY connector`, nil, collect(&steps)); err != nil {
		return false, err
	}
	for _, key := range steps {
		err := s.write(ctx, func(b *batch) error {
			b.releaseChunk(key)
			return nil
		})
		if err != nil {
			return true, err
		}
	}
	return len(steps) > 0, nil
}

func (b *batch) releaseChunk(key int64) {
	step := b.stepAt(key)
	if step != nil && step.job.mustList() {
		b.listEarlierItems(step.job)
		return
	}
	if step != nil && step.mustCompare() {
		b.compareChunk(step)
		return
	}
	b.flush()
	var seq int64
	var chunk []stagedOutput
	if step == nil || !b.row(`SELECT seq, body FROM staged WHERE step = $1 ORDER BY seq LIMIT 1`, args{key}, &seq, decoded{&chunk}) {
		b.exec(`DELETE FROM published WHERE step = $1`, key)
		if step != nil {
			b.wakeOrdered(b.queueOf(step.address))
		}
		return
	}
	b.exec(`DELETE FROM staged WHERE step = $1 AND seq = $2`, key, seq)
	rest := b.release(step, chunk)
	if len(rest) > 0 {
		b.put(stagedTable, key, seq, encode(rest))
	}
	b.countPublished(step.job, len(rest)-len(chunk))
	b.saveStep(step)
}

// release makes the steps that follow from outputs of s. It returns what it leaves for a later operation.
func (b *batch) release(s *stepRow, outputs []stagedOutput) (rest []stagedOutput) {
	b.supersedeCorrected(s, outputs)
	b.loadItems(s.address, outputs)
	defer func() { b.items = nil }()
	changed, hasTime := 0, b.share()
	for i, out := range outputs {
		if changed >= mostEarlierSteps || !hasTime() {
			return outputs[i:]
		}
		found := b.judge(s, out)
		var replaced itemTask
		if task := b.taskFor(found.verdict, found.earlier); task != nil {
			if task.continues(out.Task) {
				task = out.Task
			}
			steps := b.advance(task, s.job)
			if steps > 0 && !found.makesSteps() {
				b.doubtPasses(s)
			}
			if steps == Chunk { // a full chunk may not have been the last
				out.Task = task
				return append([]stagedOutput{out}, outputs[i+1:]...)
			}
			changed, replaced = changed+steps, *task
		}
		if found.remembered {
			b.rememberItem(s, out, found)
		}
		if found.makesSteps() {
			b.makeSteps(s, out, found.hold, replaced)
		} else {
			s.job.Skipped++
			b.saveJob(s.job)
		}
	}
	return nil
}

// makeSteps queues one output of s, or holds it if there is a reason. replaced tells of the steps that it has superseded.
func (b *batch) makeSteps(s *stepRow, out stagedOutput, hold *flow.Failure, replaced itemTask) {
	j := s.job
	c := record.Content{
		Name: out.Name, Header: out.Header, Size: out.Blob.Bytes, Payload: out.Payload,
		Item: s.Item, ItemData: s.ItemData, Error: s.Error, Report: s.Report,
	}
	if c.Payload == 0 {
		c.Payload = b.keepBlob(j, out.Blob)
	}
	if out.IsProof {
		j.Proof.Signed = &c
		return
	}
	splitter, items := s.Splitter, b.lineageOf(s)
	if out.Item != nil {
		c.Item, c.ItemData = out.Item, c.Payload
		splitter, items = s.address, items.with(j.key+j.Steps+1)
	}
	if rules.KindOf(s.Via).Work == rules.Fetch {
		b.fetched(j, c, out.Blob.Sum)
	}
	if rules.KindOf(s.Via).Work == rules.Pack {
		b.packed(j, c)
	}
	queue := func(to flow.Address, via record.Via) *stepRow {
		next := b.newStep(j, s, to, via, c)
		next.Splitter, next.lineage = splitter, items
		next.Behind, next.Displaced = replaced.Sending, cmp.Or(replaced.Displaced, next.Displaced)
		b.inherit(next, s)
		return next
	}
	switch {
	case out.Failure != nil && s.Outdated:
		queue(s.address, record.ViaItem).Failure = out.Failure
	case out.Failure != nil:
		bad := queue(s.address, record.ViaItem)
		b.follow(bad, b.machine(bad).Reject(&bad.Step, *out.Failure))
	case len(out.Answers) > 0:
		queue(s.address, record.ViaAnswer).ToAnswer = out.Answers
	case hold != nil:
		held := queue(s.address, record.ViaHeld)
		b.follow(held, b.machine(held).Hold(&held.Step, *hold))
	default:
		rewired, paths := b.rewiring(s, record.ViaNext), out.To
		if !out.Chosen {
			paths = rewired.Next(paths)
		}
		for _, to := range paths {
			next := queue(to, record.ViaNext)
			next.Forked = s.Forked || len(paths) > 1
			b.holdAfterRewiring(next, rewired)
		}
	}
}

// isKeyed says that the output is a sound item with a key.
func (out stagedOutput) isKeyed() bool {
	return out.Item != nil && out.Item.Key != "" && out.Failure == nil
}
