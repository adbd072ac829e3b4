package mail

import (
	"cmp"
	"context"
	"slices"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/flow"
)

const (
	moveHint   = "Check move_to, which some servers write as INBOX.Done, and that the account is not full."
	deleteHint = "Give this login the right to delete in the mailbox, or set after: keep."
)

// clear moves or deletes those of the mails that are stored, and notes the ones that are then gone.
func (p *pass) clear(ctx context.Context, mails []mail) error {
	stored := slices.DeleteFunc(slices.Clone(mails), func(m mail) bool {
		known := p.memories.listed[m.position]
		return known == nil || known.Deferred
	})
	if p.After == afterKeep || len(stored) == 0 {
		return nil
	}
	stored, err := p.withoutThoseElsewhere(ctx, stored)
	if err != nil || len(stored) == 0 {
		return err
	}
	err = p.remove(ctx, stored)
	if err != nil && !isRefusal(err) {
		return err
	}
	// A server may say OK and do nothing, or refuse after it has done a part.
	remaining, searchErr := p.session.stillThere(stored)
	if searchErr != nil {
		return searchErr
	}
	if len(remaining) > 0 {
		ignored := flow.Fail(flow.Denied, "the server leaves taken mail in %s", p.Mailbox).WithHint(deleteHint)
		p.uncleaned = cmp.Or(p.uncleaned, flow.AsFailure(err), p.session.cannotRemove(), ignored)
	}
	var gone []*memory
	for _, m := range stored {
		if !slices.Contains(remaining, m) {
			known := p.memories.listed[m.position]
			known.Cleared, known.Missed = true, p.env.Now()
			gone = append(gone, known)
			delete(p.memories.listed, m.position)
		}
	}
	return p.memories.save(ctx, gone...)
}

// withoutThoseElsewhere notes the mails that somebody has moved away meanwhile. A server confirms their removal all the same.
func (p *pass) withoutThoseElsewhere(ctx context.Context, mails []mail) ([]mail, error) {
	present, err := p.session.stillThere(mails)
	if err != nil || len(present) == len(mails) {
		return present, err
	}
	moved := slices.DeleteFunc(slices.Clone(mails), func(m mail) bool { return slices.Contains(present, m) })
	return present, p.noteAll(ctx, moved, func(n *note) { n.Elsewhere = true })
}

func (p *pass) remove(ctx context.Context, mails []mail) error {
	s := p.session
	switch {
	case s.selected.ReadOnly:
		return nil
	case p.After != afterMove:
		return s.expunge(mails)
	case s.client.Caps().Has(imap.CapMove):
		return s.intoMoveTo(func() error {
			_, err := s.client.Move(uidsOf(mails), p.MoveTo).Wait()
			return err
		})
	}
	// go-imap's own stand-in for MOVE deletes even if the copy fails, and may expunge other people's mail.
	if err := p.copyOnce(ctx, mails); err != nil {
		return err
	}
	return s.expunge(mails)
}

// intoMoveTo runs a command that needs move_to, and creates that if the server asks for it.
func (s *session) intoMoveTo(command func() error) error {
	err := command()
	if code := responseCode(err); code == imap.ResponseCodeTryCreate || code == imap.ResponseCodeNonExistent {
		if err := s.client.Create(s.MoveTo, nil).Wait(); err != nil {
			return s.failure("create the folder "+s.MoveTo, err, moveHint)
		}
		_ = s.client.Subscribe(s.MoveTo).Wait() // only so that mail programs show it
		err = command()
	}
	if err != nil {
		return s.failure("move mail to "+s.MoveTo, err, moveHint)
	}
	return nil
}

// expunge only marks the mails if the server lacks UID EXPUNGE. A plain EXPUNGE would also remove those that people have marked.
func (s *session) expunge(mails []mail) error {
	mark := &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagDeleted}}
	err := s.client.Store(uidsOf(mails), mark, nil).Close()
	if err == nil && s.client.Caps().Has(imap.CapUIDPlus) {
		err = s.client.UIDExpunge(uidsOf(mails)).Close()
	}
	if err != nil {
		return s.failure("delete mail in "+s.Mailbox, err, deleteHint)
	}
	return nil
}

// cannotRemove returns what is known to keep `after` from removing mail, or nil.
func (s *session) cannotRemove() *flow.Failure {
	offered := s.client.Caps()
	switch {
	case s.selected.ReadOnly:
		return flow.Fail(flow.Denied, "this login may only read the mailbox %s", s.Mailbox).WithHint(deleteHint)
	case offered.Has(imap.CapUIDPlus), s.After == afterMove && offered.Has(imap.CapMove):
		return nil
	}
	return flow.Fail(flow.Denied, "the mail server %s cannot expunge single mails (UIDPLUS), so taken ones are only marked as deleted", s.address()).
		WithHint("Have a mail program expunge the mailbox now and then, or set after: keep.")
}
