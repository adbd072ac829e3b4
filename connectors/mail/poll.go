package mail

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// batchSize is how many mails share their round trips and syncs.
	batchSize = 100
	// maxBreaks is how often a mail may break the connection before it goes behind the others.
	maxBreaks = 3
	// maxRest is the longest time between two whole passes, which let memories age.
	maxRest = time.Hour
	// maxNamed is how many names a list for people has.
	maxNamed = 10
)

// A rest is the mailbox as a pass left it. While that stays so, a pass need not list it.
type rest struct {
	mailbox mailboxState
	since   time.Time
	// refused has the keys of the mails whose jobs have failed, and which a retry may take.
	refused []string
}

// A mailboxState changes whenever a mail comes or goes.
type mailboxState struct {
	validity, mails uint32
	next            imap.UID
}

// A pass is one call of Poll.
type pass struct {
	*receiver
	session  *session
	in       flow.Intake
	memories *memories
	// accepting has the fingerprints of this pass's jobs, which memories has only after their batch.
	accepting map[string]bool
	// others is for memoriesOf, and gone for takenByGone.
	others map[*receiver]map[string][]*memory
	gone   map[string][]*memory
	// untaken and uncleaned are the first reasons why a mail could not be taken, or removed.
	untaken, uncleaned *flow.Failure
}

// Poll implements flow.Poller.
func (r *receiver) Poll(ctx context.Context, in flow.Intake) error {
	s := r.newSession(ctx)
	defer s.close()
	if err := s.open(r.After == afterKeep); err != nil {
		return err
	}
	state := mailboxState{s.selected.UIDValidity, s.selected.NumMessages, s.selected.UIDNext}
	if r.rests(ctx, in, state) {
		return nil
	}
	r.rest = nil
	mails, err := s.list()
	if err != nil {
		return err
	}
	p := &pass{receiver: r, session: s, in: in, accepting: map[string]bool{}, others: map[*receiver]map[string][]*memory{}}
	p.memories, err = recall(ctx, in, mails)
	if err != nil {
		return err
	}
	if err := p.work(ctx, mails); err != nil {
		return err
	}
	p.tellTrouble(troubleUntaken, p.untaken)
	p.tellTrouble(troubleCleanup, p.uncleaned)
	sawAll := p.untaken == nil && len(mails) >= int(state.mails)
	if sawAll {
		if err := p.memories.age(ctx, r.env.Now(), p.patience); err != nil {
			return err
		}
	}
	if sawAll && p.uncleaned == nil && state.next != 0 {
		r.rest = &rest{mailbox: state, since: time.Now(), refused: p.refusedKeys()}
	}
	return storeFailure(in.Leave(ctx, p.left(mails)))
}

func (r *receiver) rests(ctx context.Context, in flow.Intake, state mailboxState) bool {
	if r.rest == nil || r.rest.mailbox != state || time.Since(r.rest.since) > maxRest {
		return false
	}
	for keys := range slices.Chunk(r.rest.refused, batchSize) {
		known, err := in.Lookup(ctx, keys...)
		if err != nil || slices.ContainsFunc(known, func(k flow.Known) bool { return !k.Deferred }) {
			return false
		}
	}
	return true
}

func (p *pass) work(ctx context.Context, mails []mail) error {
	var known, fresh []mail
	passed, breaks := map[position]string{}, map[position]int{}
	for _, m := range mails {
		if left, ok := p.passed[m.position]; ok {
			passed[m.position] = left
		} else if p.memories.listed[m.position] != nil {
			known = append(known, m)
		} else {
			fresh = append(fresh, m)
		}
		if count := p.breaks[m.position]; count > 0 {
			breaks[m.position] = count
		}
	}
	p.passed, p.breaks = passed, breaks
	for batch := range slices.Chunk(known, batchSize) {
		if err := p.clear(ctx, batch); err != nil {
			return err
		}
	}
	for _, batch := range p.batches(fresh) {
		if err := p.take(ctx, batch); err != nil {
			return err
		}
		if err := p.clear(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// batches keeps the order of arrival. But a server may hang up whenever it comes to a mail that it
// cannot read, so such mails go last and alone, and take turns.
func (p *pass) batches(mails []mail) [][]mail {
	var sound, suspects []mail
	for _, m := range mails {
		if p.breaks[m.position] < maxBreaks {
			sound = append(sound, m)
		} else {
			suspects = append(suspects, m)
		}
	}
	slices.SortStableFunc(suspects, func(a, b mail) int { return cmp.Compare(p.breaks[a.position], p.breaks[b.position]) })
	return slices.AppendSeq(slices.Collect(slices.Chunk(sound, batchSize)), slices.Chunk(suspects, 1))
}

// afterFetch deals with the mails that a fetch has missed. It returns an error if the pass cannot go on.
func (p *pass) afterFetch(missed []mail, err error) error {
	if errors.Is(err, flow.ErrUnavailable) {
		return err
	}
	if err != nil && !isRefusal(err) {
		p.breaks[missed[0].position]++
		return err
	}
	unread, searchErr := p.session.stillThere(missed)
	if len(unread) > 0 {
		p.breaks[unread[0].position]++
		cause := cmp.Or(err, p.session.fetchFailure(unread[0].UID, errNotGiven))
		p.untaken = cmp.Or(p.untaken, flow.AsFailure(cause))
	}
	return searchErr
}

// patience is how long a mail is remembered once listings lack it.
func (p *pass) patience(m *memory) time.Duration {
	if m.Cleared {
		return clearedFor
	}
	if p.After != afterKeep && !m.Deferred && !m.Elsewhere && m.At.Numbering == p.session.numbering() {
		return removedAfter
	}
	return p.env.Retention()
}

func (p *pass) tellTrouble(kind flow.TroubleKind, f *flow.Failure) {
	if f == nil {
		p.env.Trouble.Clear(kind.Name)
	} else {
		p.env.Trouble.Raise(kind.Name, f)
	}
}

func (p *pass) refusedKeys() (keys []string) {
	for _, m := range p.memories.listed {
		if m.Deferred {
			keys = append(keys, m.Key)
		}
	}
	return keys
}

// left is the mails that are left alone, newest first.
func (p *pass) left(mails []mail) flow.Left {
	left := flow.Left{Count: len(p.passed)}
	for _, m := range slices.Backward(mails) {
		if passed, ok := p.passed[m.position]; ok && len(left.Names) < maxNamed {
			left.Names = append(left.Names, passed)
		}
	}
	return left
}
