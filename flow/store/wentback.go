package store

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

const (
	// wentBackState is the name, in the engine's own state, of the latest rules.WentBack. It stays for good.
	wentBackState = "waybill.went_back"
	// unlistedState is set for a polled source, until it has listed its files after the store went back.
	unlistedState = "waybill.unlisted"
	// jobJump is how many job numbers are left out for the jobs that were lost.
	jobJump = 1 << 24
)

// WentBack returns the latest time that the store went back, or nil if it never has.
func (s *Store) WentBack(ctx context.Context) (w *rules.WentBack, err error) {
	stored, err := s.Get(ctx, "", wentBackState)
	err = errors.Join(err, Decode(stored, &w))
	return w, err
}

func (b *batch) wentBack() (w *rules.WentBack) {
	b.row(`SELECT value FROM state WHERE connector = '' AND name = $1`, args{wentBackState}, decoded{&w})
	return w
}

// checkMarks comes first on each new connection, since that may lead to a database that went back. sign is
// what is known already, or "".
func (b *batch) checkMarks(sign rules.Sign) {
	marks, last := b.store.marks, b.wentBack()
	found := b.now
	for _, m := range []mark{marks.own, marks.shared} {
		var stored int64
		b.row(`SELECT n FROM commits WHERE writer = $1`, args{m.writer}, &stored)
		// A node that was stopped comes back with a mark from before a loss that others have dealt with.
		dealtWith := last != nil && m.at.Before(last.Found)
		if stored < m.commits && !dealtWith && sign == "" {
			sign = rules.SignBehind
		}
		if !m.at.Before(found) {
			found = m.at.Add(time.Nanosecond) // the clock has been set back
		}
		if m.writer == marks.own.writer {
			b.mark.commits = max(b.mark.commits, stored) // a power cut leaves the mark behind
		}
	}
	if sign != "" {
		last = b.goBack(sign, found)
	}
	if last != nil && b.mark.at.Before(last.Found) {
		b.mark.at = last.Found
	}
}

// goBack does all that must precede any further work on a store that went back.
func (b *batch) goBack(sign rules.Sign, found time.Time) *rules.WentBack {
	b.ctx = context.WithoutCancel(b.ctx) // it takes as long as the backlog needs
	w := &rules.WentBack{Sign: sign, Found: found}
	var to int64
	b.row(`SELECT coalesce(max(at), 0) FROM commits`, nil, &to)
	w.To = timeOf(to)
	if earlier := b.wentBack(); earlier.Open() {
		w.To, w.Journal = earlier.To, earlier.Journal
	}
	if b.err == nil && !b.store.Shared() && sign == rules.SignBehind {
		copied, err := keepJournal(b.store.opts.Dir, found)
		b.fail(err)
		w.Journal = cmp.Or(copied, w.Journal)
	}

	b.releaseAll()
	w.Held = b.holdUnfinished(w)
	b.doubtItems()
	b.jumpCounters(w.CounterJump())
	b.setMeta("last_job", strconv.FormatInt(b.lastJobNumber()+jobJump, 10))
	b.shed() // with the last job number
	b.putState("", wentBackState, encode(w))
	b.news.Stale = true
	return w
}

// releaseAll makes steps of all published outputs, so that they are held too.
func (b *batch) releaseAll() {
	for {
		b.flush()
		steps := b.keys(`SELECT step FROM published ORDER BY step LIMIT 1`)
		if len(steps) == 0 {
			return
		}
		b.releaseChunk(steps[0])
		b.shed()
	}
}

func (b *batch) holdUnfinished(w *rules.WentBack) (held int) {
	b.putCounters()
	b.flush()
	var connectors []string
	b.each(`SELECT connector FROM tallies`, nil, collect(&connectors))
	for _, connector := range connectors {
		for _, state := range append([]record.StepState{record.Failed}, unfinishedStates()...) {
			for after := int64(0); ; {
				steps := b.findSteps(openSteps+`AND id > $3 ORDER BY id LIMIT $4`, connector, string(state), after, Chunk)
				if len(steps) == 0 {
					break
				}
				for _, s := range steps {
					b.follow(s, w.HoldStep(goneRule.At(b.now), &s.Step))
					if s.State == record.Failed && state != record.Failed {
						held++
					}
					after = s.key
				}
				b.shed()
			}
		}
	}
	return held
}

// shed writes the rows at hand and lets go of them, so that a long transaction needs little memory. Their
// steps are not dispatched, and their jobs not reported.
func (b *batch) shed() {
	b.flush()
	b.forget()
	b.touchedSteps, b.touchedJobs, b.fresh, b.news.Thrown = nil, nil, nil, nil
	clear(b.payloads)
}

// Restored takes an operator's word that the store went back, as with a snapshot that holds its marks too.
func (s *Store) Restored(ctx context.Context) error {
	return s.write(ctx, func(b *batch) error {
		b.checkMarks(rules.SignOperator)
		return nil
	})
}

// DoubtSources names the polled sources. Only the first call after the store went back counts.
func (s *Store) DoubtSources(ctx context.Context, sources []flow.Address) error {
	return s.write(ctx, func(b *batch) error {
		w := b.wentBack()
		if w == nil || w.SourcesDoubted {
			return nil
		}
		for _, source := range sources {
			b.putState(source, unlistedState, encode(true))
		}
		w.SourcesDoubted = true
		b.putState("", wentBackState, encode(w))
		return nil
	})
}

// Listed records that a source has offered all its files since the store was found, at that time, to have gone back.
func (s *Store) Listed(ctx context.Context, source flow.Address, found time.Time) error {
	return s.write(ctx, func(b *batch) error {
		if w := b.wentBack(); w != nil && w.Found.Equal(found) {
			b.putState(source, unlistedState, nil)
		}
		return nil
	})
}

// A Kept describes a file that is still at its source, so that only the store's memory keeps it from going twice.
type Kept struct {
	// Modified is zero if the source does not say.
	Modified time.Time
	// UntilStored says that the source removes the file once it has a job.
	UntilStored bool
	// Relisted says that it may have been taken in a commit that is lost, if the store went back.
	Relisted bool
}

// doubtKept returns why a new arrival must be held, or nil.
func (b *batch) doubtKept(o Origin) *flow.Failure {
	if o.Kept == nil {
		return nil
	}
	names := b.store.Names()
	for _, gone := range names.GoneSources {
		if known := b.arrival(arrivalKey{gone, o.Key}); known != nil && !known.Deferred {
			return names.TakenByAnother(gone, known.Job)
		}
	}
	if !o.Kept.Relisted {
		return nil
	}
	w := b.wentBack()
	if w == nil {
		return nil
	}
	unlisted := b.row(`SELECT value FROM state WHERE connector = $1 AND name = $2`, args{string(o.Source), unlistedState}, new([]byte))
	listed := w.SourcesDoubted && !unlisted
	doubted := w.DoubtsFile(listed, o.Kept.Modified)
	if o.Kept.UntilStored {
		doubted = w.DoubtsLeftover(listed, o.Kept.Modified, b.now)
	}
	if !doubted {
		return nil
	}
	return w.FileHold()
}

// holdAfter holds a new step that follows one whose end was lost, and is now known by a person's word or a
// late ack. It may have been done in the same lost commits.
func (b *batch) holdAfter(next *stepRow) {
	if w := b.wentBack(); w != nil {
		b.follow(next, w.HoldStep(b.machine(next), &next.Step))
	}
}

// Reconcile ends the state of a store that was found at that time to have gone back, so that retention deletes again.
func (s *Store) Reconcile(ctx context.Context, found time.Time) error {
	return s.write(ctx, func(b *batch) error {
		if w := b.wentBack(); w != nil && w.Found.Equal(found) {
			w.Reconciled = true
			b.putState("", wentBackState, encode(w))
			b.news.Stale = true
		}
		return nil
	})
}

// mayDelete says that the store is as we left it, or has been reconciled. It asks on the writer, which
// first checks the marks if it has had to connect again.
func (s *Store) mayDelete(ctx context.Context) (may bool, err error) {
	err = s.write(ctx, func(b *batch) error {
		may = !b.wentBack().Open()
		return nil
	})
	return may && err == nil, err
}
