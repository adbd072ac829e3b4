package mail

import (
	"context"
	"slices"

	"github.com/emersion/go-imap/v2"
)

// copyOnce is the first half of a move on a server without MOVE. It notes its intent before the copy and the
// outcome after it, so that neither a crash nor a delete that keeps failing puts a mail in move_to twice.
func (p *pass) copyOnce(ctx context.Context, mails []mail) error {
	mails = slices.DeleteFunc(slices.Clone(mails), func(m mail) bool { return p.memories.listed[m.position].Copied })
	if len(mails) == 0 {
		return nil
	}
	lacking, err := p.notYetCopied(ctx, mails)
	if err != nil {
		return err
	}
	if len(lacking) > 0 {
		next := p.session.nextInMoveTo()
		if err := p.noteAll(ctx, lacking, func(n *note) { n.CopyFrom = next }); err != nil {
			return err
		}
		err := p.session.intoMoveTo(func() error {
			_, err := p.session.client.Copy(uidsOf(lacking), p.MoveTo).Wait()
			return err
		})
		if err != nil {
			return err
		}
	}
	return p.noteAll(ctx, mails, func(n *note) { n.Copied, n.CopyFrom = true, 0 })
}

func (p *pass) noteAll(ctx context.Context, mails []mail, change func(*note)) error {
	changed := make([]*memory, len(mails))
	for i, m := range mails {
		changed[i] = p.memories.listed[m.position]
		change(&changed[i].note)
	}
	return p.memories.save(ctx, changed...)
}

// nextInMoveTo returns the lowest UID that a copy can get. The folder may have yet to be created.
func (s *session) nextInMoveTo() imap.UID {
	status, err := s.client.Status(s.MoveTo, &imap.StatusOptions{UIDNext: true}).Wait()
	if err != nil {
		return 1
	}
	return max(status.UIDNext, 1)
}

// notYetCopied leaves out the mails whose copy was begun and is found in move_to. Each copy serves one mail.
func (p *pass) notYetCopied(ctx context.Context, mails []mail) ([]mail, error) {
	begun := slices.DeleteFunc(slices.Clone(mails), func(m mail) bool { return p.memories.listed[m.position].CopyFrom == 0 })
	if len(begun) == 0 {
		return mails, nil
	}
	from := p.memories.listed[begun[0].position].CopyFrom
	for _, m := range begun {
		from = min(from, p.memories.listed[m.position].CopyFrom)
	}
	originals, err := p.session.outlines(uidsOf(begun))
	if err != nil {
		return nil, err
	}
	copies, err := p.outlinesInMoveTo(ctx, from)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(mails), func(m mail) bool {
		original, begun := originals[m.UID]
		for uid, found := range copies {
			if begun && found == original && uid >= p.memories.listed[m.position].CopyFrom {
				delete(copies, uid)
				return true
			}
		}
		return false
	}), nil
}

// outlinesInMoveTo finds nothing in a folder that is missing or may not be read, since a second copy is better than none.
func (p *pass) outlinesInMoveTo(ctx context.Context, from imap.UID) (map[imap.UID]outline, error) {
	s := p.newSession(ctx)
	s.settings = p.atMoveTo()
	defer s.close()
	err := s.open(true)
	switch {
	case err != nil && s.stages[len(s.stages)-1].Name != stageMailbox, err != nil && !isRefusal(err):
		return nil, err
	case err != nil || s.selected.NumMessages == 0:
		return map[imap.UID]outline{}, nil
	}
	return s.outlines(imap.UIDSet{{Start: from}})
}

// An outline is what a mail shares with its copy, and can be had without reading either.
type outline struct {
	arrived, size      int64
	messageID, subject string
}

func (s *session) outlines(uids imap.UIDSet) (map[imap.UID]outline, error) {
	answers, err := s.client.Fetch(uids, &imap.FetchOptions{InternalDate: true, RFC822Size: true, Envelope: true}).Collect()
	if err != nil {
		return nil, s.failure("list the mailbox "+s.Mailbox, err, "Check that this login may read it.")
	}
	all := map[imap.UID]outline{}
	for _, a := range answers {
		if a.Envelope != nil {
			all[a.UID] = outline{a.InternalDate.Unix(), a.RFC822Size, a.Envelope.MessageID, a.Envelope.Subject}
		}
	}
	return all, nil
}
