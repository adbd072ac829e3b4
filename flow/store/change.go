package store

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// A Transition changes a step through the machine of its connector. It runs on the writer, so it must
// be quick and must not use the store. It runs again if another operation has undone its transaction.
type Transition func(rules.Machine, *record.Step) rules.Changes

// Change applies a transition to each of the steps that exist, with all that follows from it.
func (s *Store) Change(ctx context.Context, steps []string, change Transition) error {
	return writeChunks(ctx, s, steps, func(id string) []string { return []string{id} }, func(b *batch, id string) {
		if step := b.step(id); step != nil {
			b.apply(step, change)
		}
	})
}

// Ack is Change for a partner's word on one step. The transition may first see a step that is out of date,
// and is then run again.
func (s *Store) Ack(ctx context.Context, id string, change Transition) (found bool, err error) {
	err = s.submit(ctx, op{steps: []string{id}, overlaps: true, run: func(b *batch) error {
		step := b.step(id)
		found = step != nil
		if found {
			b.apply(step, change)
		}
		return nil
	}})
	return found, err
}

func (b *batch) machine(s *stepRow) rules.Machine { return b.queueOf(s.address).Rule.At(b.now) }

func (b *batch) apply(s *stepRow, change Transition) {
	b.store.label(s)
	wasFinished, wasSuperseded := !s.State.Unfinished(), s.State == record.Superseded
	changes := change(b.machine(s), &s.Step)
	goesOn := s.State.Unfinished() || len(changes.Queue) > 0
	if wasFinished && goesOn && s.Error == nil {
		b.doubtOtherVersions(s)
	}
	b.follow(s, changes)
	if wasSuperseded && s.State == record.Succeeded {
		b.holdForestalledMembers(s)
	}
}

// follow saves a step that has just changed, with the steps and the alert that follow from that.
func (b *batch) follow(s *stepRow, changes rules.Changes) {
	if changes.DropRed {
		b.dropRed(s)
	}
	var rewired rules.Rewiring
	if rules.IsExit(changes.Via) {
		rewired = b.rewiring(s, changes.Via)
		changes.Queue = rewired.Next(changes.Queue)
	}
	if len(changes.Queue) > 0 {
		b.queueAfter(s, changes, rewired)
	}
	if changes.Notice != "" {
		b.notice(s.Notice(changes.Notice))
	}
	if s.Cycle.Ending == record.Canceled {
		q := b.queueOf(s.address)
		q.Canceled = append(q.Canceled, s.ID)
	}
	if changes.Throws() {
		b.news.Thrown = append(b.news.Thrown, s.Notice(record.NoticeThrown))
	}
	b.saveStep(s)
	if s.Trail != nil && s.State == record.Succeeded && b.machine(s).Discards {
		b.forgetDiscarded(s)
	}
	if rules.CallsOffResend(&s.Step) {
		b.callOffResend(s)
	}
}

// queueAfter makes the steps that changes asks for.
func (b *batch) queueAfter(s *stepRow, changes rules.Changes, rewired rules.Rewiring) {
	c := s.Content
	if changes.Throws() {
		c = b.redContent(s)
	}
	if rules.KindOf(changes.Via).Requested {
		b.yieldBatch(s, s.Job)
	}
	s.HandedOn = s.HandedOn || changes.HandsOn()
	for _, to := range changes.Queue {
		next := b.newStep(s.job, s, to, changes.Via, c)
		next.Forked = next.Forked || changes.Via == record.ViaNext && len(changes.Queue) > 1
		b.inherit(next, s)
		if rules.InheritsDoubt(&next.Step, &s.Step) {
			b.holdAfter(next)
		}
		b.holdAfterRewiring(next, rewired)
	}
}

func (b *batch) inherit(next, from *stepRow) {
	next.ReplayedAt, next.ReplayAsked = from.ReplayedAt, from.ReplayAsked
	if rules.KindOf(next.Via).Requested {
		next.ReplayedAt = b.lastJobNumber()<<stepBits + MaxSteps
		next.ReplayAsked = b.now.UnixNano()
	}
	if changes, ended := b.machine(next).Inherit(&next.Step, &from.Step); ended {
		b.follow(next, changes)
	}
}

// dropRed supersedes what is left of the red paths from a step that has now succeeded.
func (b *batch) dropRed(s *stepRow) {
	for _, id := range s.RedSteps {
		red := b.step(id)
		if red == nil {
			continue
		}
		if changes, dropped := b.machine(red).DropRed(&red.Step); dropped {
			b.follow(red, changes)
			b.dropRed(red)
		}
	}
}

// ErrLostClaim means that an attempt no longer holds its step, so it must not go on.
var ErrLostClaim = errors.New("the step has ended or been taken over")

// held returns the step of a claim, or nil if its attempt is no longer the running one.
func (b *batch) held(c *Claim) *stepRow {
	if s := b.step(c.Step); s != nil && s.Running != nil && s.Running.ID == c.Attempt {
		return s
	}
	return nil
}

// whileHeld is write for an operation that only the running attempt may make.
func (s *Store) whileHeld(ctx context.Context, c *Claim, run func(*batch, *stepRow)) error {
	return s.submitWhileHeld(ctx, op{}, c, run)
}

func (s *Store) submitWhileHeld(ctx context.Context, o op, c *Claim, run func(*batch, *stepRow)) error {
	lost := false
	o.steps = []string{c.Step}
	o.run = func(b *batch) error {
		step := b.held(c)
		lost = step == nil
		if !lost {
			run(b, step)
		}
		return nil
	}
	err := s.submit(ctx, o)
	if err == nil && lost {
		return ErrLostClaim
	}
	return err
}

// Checkpoint stores what a running attempt needs the next to know.
func (s *Store) Checkpoint(ctx context.Context, c *Claim, checkpoint []byte) error {
	return s.submitWhileHeld(ctx, op{overlaps: true}, c, func(b *batch, step *stepRow) {
		step.Checkpoint = checkpoint
		b.saveStep(step)
		// From here a crash may hide a delivery, which an older step must not overwrite.
		b.reached(step, c.Destination)
	})
}

// An Ending is the end of an attempt.
type Ending struct {
	Claim  *Claim
	Result rules.Result
	// Outputs replace the step's own message on the blue path, unless they are nil.
	Outputs *Outputs
	// Answers is nil unless the attempt has read some.
	Answers *Answers
	// Member is set for a step that has been admitted to a batch.
	Member *flow.Member
	// Parts are those that the attempt has reserved, and Refs further IDs by which its step is found.
	Parts []flow.Part
	Refs  []string
	// Takeover is the judge of flow.Parts.TakeOver, or nil.
	Takeover func(flow.Header) flow.Takeover

	// dropped says that the output was a repeat, so nothing goes down the blue path.
	dropped bool
}

// Finish ends attempts. Each step's new state, the steps after it and its alert are one transaction.
func (s *Store) Finish(ctx context.Context, endings ...Ending) error {
	if len(endings) != 1 {
		return writeChunks(ctx, s, endings, Ending.steps, (*batch).finish)
	}
	e := endings[0]
	return s.submit(ctx, op{steps: e.steps(), arrival: e.uniqueKey(), overlaps: true, run: func(b *batch) error {
		b.finish(e)
		return nil
	}})
}

func (e Ending) steps() []string { return append(e.Answers.prefetched(), e.Claim.Step) }

func (b *batch) finish(e Ending) {
	b.queueOf(e.Claim.Connector).refill = true
	step := b.step(e.Claim.Step)
	if step == nil {
		return
	}
	if p := e.Claim.Loaded; p != nil && p.key != 0 {
		b.payloads[p.key] = p // so that the next step need not read it
	}
	held := b.held(e.Claim) != nil
	if held && e.Member != nil {
		b.admit(step, e)
		return
	}
	if held && e.uniqueKey().key != "" {
		e = b.checkUnique(step, e)
		held = step.Running != nil // a copy that is to wait has ended its attempt
	}
	if held {
		e.Result = b.settleWaits(step, e)
		b.putRefs(step, e.Refs)
	}
	changes := b.machine(step).Finish(&step.Step, e.Claim.Attempt, e.Result)
	if e.dropped && !changes.Throws() {
		changes.Queue, changes.Via = nil, ""
	}
	if held && step.State == record.Succeeded {
		b.reached(step, e.Claim.Destination)
		if len(e.Parts) > 0 {
			b.passParts(step, e)
		}
		if e.Outputs != nil {
			b.dropRed(step)
			changes.Queue, changes.Via, changes.DropRed = nil, "", false
			b.publish(step, e.Outputs)
		}
	}
	b.follow(step, changes)
}

// Recover deals with the steps that are stored as being sent, but whose attempt nobody runs. abandoned
// tells which those are; it also runs on the writer.
func (s *Store) Recover(ctx context.Context, abandoned func(*record.Step) bool) (steps int, err error) {
	recovered := map[string]bool{} // only the writer uses it
	var together errgroup.Group    // so that they share their commits
	together.SetLimit(Chunk)
	for step, err := range s.Steps(ctx, Filter{Status: string(record.Sending)}) {
		if err != nil {
			return 0, errors.Join(err, together.Wait())
		} else if !abandoned(&step) {
			continue
		}
		together.Go(func() error {
			if err := s.unstage(ctx, step.ID, step.Running.ID); err != nil {
				return err
			}
			return s.Change(ctx, []string{step.ID}, func(m rules.Machine, current *record.Step) rules.Changes {
				if current.Running == nil || current.Running.ID != step.Running.ID || !abandoned(current) {
					return rules.Changes{}
				}
				recovered[current.ID] = true
				return m.Recover(current)
			})
		})
	}
	err = together.Wait()
	return len(recovered), err
}
