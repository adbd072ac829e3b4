package store

import (
	"context"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// groupsAtOnce is the most groups that one operation closes.
const groupsAtOnce = 100

// admit ends the attempt of a step that is to join a group.
func (b *batch) admit(s *stepRow, e Ending) {
	m, member, result := b.machine(s), *e.Member, e.Result
	g := b.openGroup(s.address, member.Group)
	if g != nil && g.Rival != nil {
		b.vote(g, member.Shape)
	}
	if g != nil && b.closeFor(g, m.WhyCloseBefore(g.OpenBatch, member), "") {
		g = nil
	}
	isRival := g != nil && g.TakesAsRival(member)
	if g != nil && !isRival {
		result.Failure = g.Misfit(member)
	}
	result.Joins = true
	b.follow(s, m.Finish(&s.Step, e.Claim.Attempt, result))
	if s.State != record.Batched {
		return
	}
	if g == nil {
		g = b.newGroup(s.address, rules.NewBatch(&s.Step, member, b.now))
		g.OnFailed = s.job.OnFailed
		q := b.queueOf(s.address)
		q.Due = flow.Earliest(q.Due, m.Batch.Closes(g.OpenBatch))
	}
	if isRival {
		g.Rival = &rules.Rival{Step: s.ID, Member: member}
	} else {
		g.Add(&s.Step, member)
	}
	g.addRoutes(s)
	b.saveGroup(g)
	s.Batch = &record.Membership{Group: g.Group, Key: g.key, Size: member.Size}
	b.saveStep(s)
	b.put(groupMembersTable, s.key, g.key, s.place())
	if likelier := g.LikelierShape(); likelier != "" {
		b.vote(g, likelier)
	}
	b.closeFor(g, m.WhyClose(g.OpenBatch), "")
}

// vote throws a group's only member or its rival, if a third has the shape of the other.
func (b *batch) vote(g *groupRow, shape string) {
	loser, losing := b.step(g.Rival.Step), g.Rival.Member.Shape
	switch shape {
	case g.Shape:
	case losing:
		losing = g.Shape
		_, rival := parseID(g.Rival.Step)
		first := b.findSteps(`WHERE id IN (SELECT step FROM batch_members WHERE batch = $1 AND step <> $2)`, g.key, rival)
		if len(first) == 0 {
			return
		}
		loser = first[0]
	default:
		return
	}
	if loser != nil {
		b.follow(loser, b.machine(loser).Outvote(&loser.Step, rules.Unlike(losing, shape)))
	}
}

// closeFor closes a group, unless there is no reason. It makes the group's job, whose first step packs it.
func (b *batch) closeFor(g *groupRow, why, by string) (closed bool) {
	if why == "" {
		return false
	}
	if g.Rival != nil {
		b.vote(g, g.Shape)
	}
	j := b.beginJob(Origin{Source: g.connector, OnFailed: g.OnFailed})
	j.Original.Name = rules.BatchName(g.OpenBatch)
	j.Group = &groupJob{Key: g.key, Name: g.Group, Members: g.Members, State: record.Batched, Routes: g.Routes}
	pack := b.newStep(j, nil, g.connector, record.ViaBatch, record.Content{Name: j.Original.Name, Header: g.Header})
	pack.startTrail()
	b.machine(pack).Closed(&pack.Step, why, by)

	g.Job = j.id()
	b.saveGroup(g)
	delete(b.openGroups, groupName{g.connector, g.Group})
	for _, s := range b.touchedSteps {
		if s.InOpenBatch() && s.Batch.Key == g.key {
			s.Batch.Job = g.Job
		}
	}
	return true
}

// learnGroup tells a step that has just been read whether its group has closed since it was written.
func (b *batch) learnGroup(s *stepRow) {
	if !s.InOpenBatch() {
		return
	}
	if g := b.group(s.Batch.Key); g != nil {
		s.Batch.Job = g.Job
	}
}

// leaveGroup takes a step out of its open group, which ends with its last member.
func (b *batch) leaveGroup(s *stepRow) {
	membership := s.Batch
	s.Batch = nil
	b.flush()
	b.exec(`DELETE FROM batch_members WHERE step = $1`, s.key)
	g := b.group(membership.Key)
	if g == nil {
		return
	}
	b.saveGroup(g)
	switch {
	case g.Rival == nil:
		g.Remove(membership)
	case g.Rival.Step == s.ID:
		g.Rival = nil
	default:
		b.promoteRival(g)
	}
	if g.Members == 0 {
		b.deleteGroup(g)
	}
}

// promoteRival has a group begin anew with the rival of the member that has left.
func (b *batch) promoteRival(g *groupRow) {
	s, member := b.step(g.Rival.Step), g.Rival.Member
	if s == nil {
		return
	}
	g.OpenBatch, g.OnFailed = rules.NewBatch(&s.Step, member, g.Opened), s.job.OnFailed
	g.Add(&s.Step, member)
}

// claimWithGroups is claim for a connector that makes batches. It first closes those whose time has come.
func (b *batch) claimWithGroups(connector flow.ConnectorID, q *connectorQueue) {
	m := q.Rule.At(b.now)
	oldest := b.findGroups(oldestOpenGroups, string(connector), groupsAtOnce)
	closed := 0
	for _, g := range oldest {
		if rules.Rewind(b.now, &g.Opened) {
			b.saveGroup(g)
		}
		if b.closeFor(g, m.WhyClose(g.OpenBatch), "") {
			closed++
		}
	}
	b.claim(connector, q)
	if closed > 0 {
		oldest = b.findGroups(oldestOpenGroups, string(connector), 1)
	}
	if len(oldest) > 0 {
		q.Due = flow.Earliest(q.Due, m.Batch.Closes(oldest[0].OpenBatch))
	}
}

// CloseBatches closes a connector's open batches on an operator's word, and returns how many members they have.
func (s *Store) CloseBatches(ctx context.Context, connector flow.ConnectorID, by string) (batches, members int, err error) {
	for began, closed := s.Now(), groupsAtOnce; closed == groupsAtOnce; {
		var theirMembers int
		err := s.write(ctx, func(b *batch) error {
			closed, theirMembers = 0, 0
			for _, g := range b.findGroups(oldestOpenGroups, string(connector), groupsAtOnce) {
				if batches == 0 || !g.Opened.After(began) { // or new files could keep it going for ever
					b.closeFor(g, "an operator has closed it", by)
					closed++
					theirMembers += g.Members
				}
			}
			return nil
		})
		if err != nil {
			return batches, members, err
		}
		batches += closed
		members += theirMembers
	}
	return batches, members, nil
}

// moveGroups gives a chunk of a connector's open groups to its successor.
func (b *batch) moveGroups(from, successor flow.ConnectorID) (moved int) {
	moved = int(b.changes(`UPDATE batches SET connector = $2 WHERE id IN (SELECT id FROM batches WHERE connector = $1 AND hash IS NOT NULL LIMIT $3)`,
		string(from), string(successor), Chunk))
	if moved > 0 {
		b.groups = groups{}
		b.queueOf(successor).claim = true // it has new times to keep
	}
	return moved
}
