package mail

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// A haul is what was taken from a mail. It knows the mail when the fingerprint cannot: after a mail program has
// rewritten it, or at another source.
type haul struct {
	// Envelope is a digest of the envelope but for the subject, which people edit. It is "" for a mail without a Message-ID.
	Envelope string `json:"envelope,omitempty"`
	// Subject is a digest too.
	Subject string `json:"subject,omitempty"`
	// Files are digests of the attachments that went into the job.
	Files []string `json:"files,omitempty"`
}

func shortDigest(sum []byte) string { return hex.EncodeToString(sum[:16]) }

func (d *download) haul() haul {
	subject := sha256.Sum256([]byte(d.subject))
	h := haul{Subject: shortDigest(subject[:]), Files: d.digests}
	if d.messageID != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", d.messageID, d.from, d.date.Unix()))
		h.Envelope = shortDigest(sum[:])
	}
	return h
}

// covers says that no wanted file of a mail is new.
func (h haul) covers(d *download) bool {
	if d.damage != nil {
		return false
	}
	taken := map[string]int{}
	for _, file := range h.Files {
		taken[file]++
	}
	for _, file := range d.digests {
		taken[file]--
		if taken[file] < 0 {
			return false
		}
	}
	return true
}

// rewrittenFrom returns the memory of a taken mail of which this is a version with another subject or fewer attachments, or nil. sure says
// that it has that mail's subject and time of arrival. A mail program may remove the old version only later.
func (all *memories) rewrittenFrom(d *download, after string) (original *memory, sure bool) {
	for _, m := range all.byEnvelope[d.haul().Envelope] {
		movedBack := m.Cleared && after == afterMove && m.At.Arrived == d.Arrived
		if m.fingerprint == d.fingerprint || movedBack || !m.Haul.covers(d) {
			continue
		}
		if m.At.Arrived == d.Arrived && m.Haul.Subject == d.haul().Subject && !m.Cleared {
			return m, true
		}
		original = m
	}
	return original, false
}

// handedOver returns another source's memory of a mail that it has taken and no longer wants, or nil. Two
// sources that both want a kept mail both take it.
func (p *pass) handedOver(ctx context.Context, d *download) (*memory, error) {
	for _, other := range p.rivals.list() {
		if other.env.ID == p.env.ID || other.filter.wantsMail(d.envelope) {
			continue
		}
		theirs, err := p.memoriesOf(ctx, other)
		if err != nil {
			return nil, err
		}
		alike := theirs[d.fingerprint]
		i := slices.IndexFunc(alike, func(m *memory) bool { return m.At.Arrived == d.Arrived })
		if i >= 0 {
			return alike[i], nil
		}
	}
	return nil, nil //nolint:nilnil // the mail is new
}

// memoriesOf returns the mails that another source has taken and left in this mailbox, by fingerprint. A pass reads them once.
func (p *pass) memoriesOf(ctx context.Context, other *receiver) (map[string][]*memory, error) {
	theirs, read := p.others[other]
	if read {
		return theirs, nil
	}
	var err error
	if p.sharesMailbox(ctx, other.settings) {
		theirs, err = takenAndLeft(other.env.Keys(ctx))
	}
	p.others[other] = theirs
	return theirs, err
}

// takenByGone returns the memory of a mail like this one at a source that has left the flow file, or nil. Nothing
// says which mailbox that source read, and the mail may have had another UID then.
func (p *pass) takenByGone(ctx context.Context, d *download) (_ *memory, err error) {
	if p.gone == nil {
		p.gone, err = takenAndLeft(p.env.GoneKeys(ctx))
	}
	for _, m := range p.gone[d.fingerprint] {
		if m.mayBe(d.mail) {
			return m, nil
		}
	}
	return nil, err
}

// takenAndLeft returns the mails that were taken and not cleared away, by fingerprint.
func takenAndLeft(keys iter.Seq2[flow.Known, error]) (map[string][]*memory, error) {
	found := map[string][]*memory{}
	for m, err := range remembered(keys) {
		if err != nil {
			return nil, err
		}
		if !m.Deferred && !m.Cleared {
			found[m.fingerprint] = append(found[m.fingerprint], m)
		}
	}
	return found, nil
}

// adopt remembers a mail under the job that has taken its files.
func (p *pass) adopt(d *download, earlier *memory) commit {
	m := &memory{Known: earlier.Known, fingerprint: d.fingerprint, note: note{At: d.position, Haul: earlier.Haul}}
	m.Key = keyOf(d.position, d.fingerprint)
	return func(ctx context.Context) (*memory, error) { return m, p.memories.save(ctx, m) }
}
