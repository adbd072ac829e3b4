package store

import (
	"context"
	"iter"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// membersAtOnce is how many members are read together. Each may have a payload of inlineLimit in memory.
const membersAtOnce = 100

// BatchMembers yields the members of a batch's job in order of arrival, each as a claim with no attempt.
func (s *Store) BatchMembers(ctx context.Context, job string) iter.Seq2[*Claim, error] {
	var j *jobRow
	place := beforeAllPlaces
	return paged(func() (page []*Claim, err error) {
		if j == nil {
			j, err = s.jobRow(ctx, job)
		}
		for err == nil && len(page) == 0 {
			var keys []int64
			err = s.readers.each(ctx, nextMembers, args{j.Group.Key, place, membersAtOnce}, scanMembers(&place, &keys))
			if err != nil || len(keys) == 0 {
				break
			}
			page, err = s.readMembers(ctx, j.Group.Key, keys)
		}
		return page, err
	})
}

// readMembers leaves out those that have left a canceled batch, for retention or for another batch.
func (s *Store) readMembers(ctx context.Context, group int64, keys []int64) (members []*Claim, err error) {
	var steps []*stepRow
	among, list := s.db.among(keys)
	if err := s.readers.each(ctx, selectSteps+`WHERE `+among, args{list}, scanSteps(&steps)); err != nil {
		return nil, err
	}
	byKey, payloadKeys := map[int64]*stepRow{}, []int64{0}
	for _, step := range steps {
		byKey[step.key], payloadKeys = step, append(payloadKeys, step.Payload)
	}
	var payloads []*Payload
	among, list = s.db.among(payloadKeys)
	if err := s.readers.each(ctx, selectPayloads+`WHERE `+among, args{list}, s.scanPayloads(&payloads)); err != nil {
		return nil, err
	}
	loaded := map[int64]*Payload{}
	for _, p := range payloads {
		loaded[p.key] = p
	}
	for _, key := range keys {
		if step := byKey[key]; step != nil && step.Batch != nil && step.Batch.Key == group {
			members = append(members, &Claim{
				Step: step.ID, Job: step.Job, Connector: step.address, Content: step.Content, Received: step.Received, Loaded: loaded[step.Payload],
			})
		}
	}
	return members, nil
}

// An Ejection is a member that its batch cannot be packed with.
type Ejection struct {
	Step string
	Why  flow.Failure
}

// Eject takes members out of the batch that an attempt is packing, and throws them.
func (s *Store) Eject(ctx context.Context, packing *Claim, ejections []Ejection) error {
	return s.whileHeld(ctx, packing, func(b *batch, pack *stepRow) {
		for _, e := range ejections {
			member := b.step(e.Step)
			if member == nil || member.Batch == nil || member.Batch.Job != pack.Job {
				continue
			}
			b.follow(member, b.machine(member).Eject(&member.Step, e.Why))
			b.exec(`DELETE FROM batch_members WHERE step = $1`, member.key)
			pack.job.Group.Members--
			b.saveJob(pack.job)
		}
	})
}

// packed makes a group's file the original of its job, which searches then find by that name.
func (b *batch) packed(j *jobRow, c record.Content) {
	b.flush()
	b.exec(`UPDATE jobs SET name = $2 WHERE id = $1`, j.key, folded(c.Name))
	b.exec(`UPDATE blocks SET names = names || $2 WHERE block = $1`, j.key>>blockBits, nameSeparator+folded(c.Name))
	j.Original, j.Size = c, c.Size
	b.saveJob(j)
}

// noteEndedGroups finds the groups whose members must follow their job. Settle then takes them there.
func (b *batch) noteEndedGroups() {
	for _, j := range b.touchedJobs {
		if j.Group == nil || j.Purging {
			continue
		}
		b.moveMembers(j, rules.StateOfMembers(j.Outcomes, j.Group.State))
	}
}

// moveMembers sets the state to which Settle takes the members of a batch's job.
func (b *batch) moveMembers(j *jobRow, state record.StepState) {
	if state == j.Group.State {
		return
	}
	if g := b.group(j.Group.Key); g != nil {
		j.Group.State, g.Settled = state, beforeAllPlaces
		b.saveJob(j)
		b.saveGroup(g)
		b.news.Published = true
	}
}

// Settle has a chunk of the members of each batch follow its job, and says if more may be left.
func (s *Store) Settle(ctx context.Context) (more bool, err error) {
	var keys []int64
	if err := s.readers.each(ctx, `SELECT id FROM batches WHERE settling ORDER BY id LIMIT $1`, args{Chunk}, collect(&keys)); err != nil {
		return false, err
	}
	for left := keys; len(left) > 0; {
		var done int
		err := s.write(ctx, func(b *batch) error {
			done = 0
			hasTime := b.share()
			for budget := Chunk; budget > 0 && done < len(left) && hasTime(); done++ {
				budget -= b.settleChunk(left[done])
			}
			return nil
		})
		if err != nil {
			return true, err
		}
		left = left[done:]
	}
	return len(keys) > 0, nil
}

// settleChunk returns how many members it has dealt with.
func (b *batch) settleChunk(key int64) int {
	g := b.group(key)
	if g == nil || g.Settled == nil {
		return 0
	}
	_, job := parseID(g.Job)
	j := b.job(job)
	var keys []int64
	if j != nil {
		b.each(nextMembers, args{g.key, g.Settled, Chunk}, scanMembers(&g.Settled, &keys))
		b.loadSteps(slices.Clone(keys))
		b.saveJob(j) // so that retention keeps it as long as its members
	}
	for _, key := range keys {
		if s := b.steps[key]; s != nil && s.Batch != nil && s.Batch.Job == g.Job {
			b.follow(s, b.machine(s).FollowBatch(&s.Step, j.Group.State, j.Original.Name))
			// A member that is a batch takes its own members along. Its job's outcomes cannot tell this from a replay.
			if s.State == record.Batched && s.ReplayedAt == 0 && s.job.Group != nil && !s.job.Purging {
				b.moveMembers(s.job, record.Batched)
			}
		}
	}
	if len(keys) < Chunk {
		g.Settled = nil
	}
	b.saveGroup(g)
	return len(keys)
}

// isSettling says that members have yet to follow the job, which retention must therefore keep.
func (b *batch) isSettling(j *jobRow) bool {
	if j.Group == nil {
		return false
	}
	g := b.group(j.Group.Key)
	return g != nil && g.Settled != nil
}

// purgeGroup removes a chunk of the rows of a job's group, and says whether they are all gone.
func (b *batch) purgeGroup(j *jobRow) (gone bool) {
	if j.Group == nil {
		return true
	}
	if b.changes(`DELETE FROM batch_members WHERE step IN (SELECT step FROM batch_members WHERE batch = $1 LIMIT $2)`, j.Group.Key, Chunk) == Chunk {
		return false
	}
	if g := b.group(j.Group.Key); g != nil {
		b.deleteGroup(g)
	}
	j.Group = nil // its key is free for another
	return true
}
