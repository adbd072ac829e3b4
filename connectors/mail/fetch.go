package mail

import (
	"cmp"
	"context"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/flow"
)

// Fetch implements flow.Poller. It reads a refused mail again, under today's settings.
func (r *receiver) Fetch(ctx context.Context, key string, keep func(flow.File) error) error {
	at, fingerprint, err := parseKey(key)
	if err != nil {
		return flow.Fail(flow.Rejected, "this job is not of a mail").WithHint("Cancel it.")
	}
	s := r.newSession(ctx)
	defer s.close()
	if err := s.open(true); err != nil {
		return err
	}
	candidates, err := s.arrivedWith(at)
	if err != nil {
		return err
	}
	for _, m := range candidates {
		// The first reading keeps nothing, since only its end shows whether this is the mail.
		section := wholeSection
		found, err := r.readAgain(s, m, section, discard)
		if err == nil && s.needsBinary(found) {
			section = binarySection
			found, err = r.readAgain(s, m, section, discard)
		}
		if err != nil {
			return err
		}
		if found.fingerprint != fingerprint {
			continue
		}
		if refusal := found.refusal(m); refusal != nil {
			return refusal
		}
		kept, err := r.readAgain(s, m, section, func(f flow.File) error {
			found.noteLeftOut(f)
			return keep(f)
		})
		if err != nil || kept.damage != nil || r.After != afterDelete {
			return cmp.Or(err, kept.damage)
		}
		return fetchOne(s, m, wholeSection, func(_ mail, body *literal) error {
			return cmp.Or(keep(flow.File{Name: wholeName, Body: body, IsProof: true}), body.finish())
		})
	}
	return flow.Fail(flow.Rejected, "the mail is no longer in %s", r.Mailbox).WithHint("Cancel this job, or move the mail back.").ThenRetry()
}

// arrivedWith returns the mail at a position or, since it may have a new UID, all that arrived at its time.
func (s *session) arrivedWith(at position) ([]mail, error) {
	mails, err := s.list()
	if err != nil {
		return nil, err
	}
	var alike []mail
	for _, m := range mails {
		if m.position == at {
			alike = []mail{m}
			break
		}
		if m.Arrived == at.Arrived {
			alike = append(alike, m)
		}
	}
	alike, _, err = s.fetchEnvelopes(alike)
	return alike, err
}

func (r *receiver) readAgain(s *session, m mail, section *imap.FetchOptions, keep func(flow.File) error) (found contents, err error) {
	err = fetchOne(s, m, section, func(m mail, body *literal) (err error) {
		found, err = r.readMail(m, body, keep)
		return err
	})
	return found, err
}

func fetchOne(s *session, m mail, section *imap.FetchOptions, read func(mail, *literal) error) error {
	missed, err := s.fetch([]mail{m}, section, read)
	if err == nil && len(missed) > 0 {
		return s.fetchFailure(m.UID, errNotGiven)
	}
	return err
}
