package mail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/flow"
)

// removedAfter is how long listings must lack a mail whose removal the server never confirmed.
const removedAfter = time.Hour

// clearedFor is how long a mail that was cleared away is remembered. Mail servers give up sending within five days.
const clearedFor = 7 * flow.Day

const keyFormat = "mail %s %d %d %s"

// keyOf returns the lasting key of a mail: where it was first seen, and its fingerprint.
func keyOf(at position, fingerprint string) string {
	return fmt.Sprintf(keyFormat, at.Numbering, at.UID, at.Arrived, fingerprint)
}

func parseKey(key string) (at position, fingerprint string, err error) {
	_, err = fmt.Sscanf(key, keyFormat, &at.Numbering, &at.UID, &at.Arrived, &fingerprint)
	return at, fingerprint, err
}

// A memory is of a mail that has a job.
type memory struct {
	flow.Known
	fingerprint string
	note
}

// mayBe says that a mail with this memory's fingerprint may be its mail. Without a Message-ID, two mails may well be alike.
func (m *memory) mayBe(alike mail) bool {
	return alike.messageID != "" || m.At.Arrived == alike.Arrived
}

// A note is stored with a key.
type note struct {
	// At is where the mail was last seen.
	At position `json:"at"`
	// Missed is when a listing first lacked it.
	Missed time.Time `json:"missed,omitzero"`
	// Copied says that it is in move_to already, on a server that cannot move in one step.
	Copied bool `json:"copied,omitempty"`
	// CopyFrom is set while a copy may or may not have been made. It is the lowest UID that the copy can have.
	CopyFrom imap.UID `json:"copy_from,omitempty"`
	Haul     haul     `json:"haul,omitzero"`
	// Cleared says that the server has confirmed its removal. It is remembered only to know a second delivery.
	Cleared bool `json:"cleared,omitempty"`
	// Elsewhere says that somebody took it out of the mailbox before we could, and so may put it back.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// memories are the source's lasting keys, read anew for each pass.
type memories struct {
	in flow.Intake
	// listed are those whose mails are in the mailbox, and missing the others, by fingerprint.
	listed  map[position]*memory
	missing map[string][]*memory
	// taken are the listed ones that were not refused, by fingerprint.
	taken map[string]*memory
	// byEnvelope has those of earlier passes, by Haul.Envelope.
	byEnvelope map[string][]*memory
}

func recall(ctx context.Context, in flow.Intake, mails []mail) (*memories, error) {
	all := &memories{in: in, listed: map[position]*memory{}, missing: map[string][]*memory{}, taken: map[string]*memory{}}
	all.byEnvelope = map[string][]*memory{}
	present := make(map[position]bool, len(mails))
	for _, m := range mails {
		present[m.position] = true
	}
	for m, err := range remembered(in.Keys(ctx)) {
		if err != nil {
			return nil, err
		}
		if envelope := m.Haul.Envelope; envelope != "" {
			all.byEnvelope[envelope] = append(all.byEnvelope[envelope], m)
		}
		if present[m.At] {
			all.list(m)
		} else {
			all.missing[m.fingerprint] = append(all.missing[m.fingerprint], m)
		}
	}
	return all, nil
}

// remembered reads a source's lasting keys.
func remembered(keys iter.Seq2[flow.Known, error]) iter.Seq2[*memory, error] {
	return func(yield func(*memory, error) bool) {
		for known, err := range keys {
			if err != nil {
				yield(nil, storeFailure(err))
				return
			}
			m := &memory{Known: known}
			m.At, m.fingerprint, err = parseKey(known.Key)
			if err != nil { // left by a connector of another type that had this name
				continue
			}
			if len(known.Answer) > 0 {
				err = json.Unmarshal(known.Answer, &m.note)
			}
			if err != nil {
				err = fmt.Errorf("cannot read what is remembered of job %s: %w", known.Job, err)
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

func (n note) encode() []byte {
	encoded, _ := json.Marshal(n) // plain values cannot fail
	return encoded
}

// list notes that the mail of a memory is in the mailbox.
func (all *memories) list(m *memory) {
	all.listed[m.At] = m
	if !m.Deferred {
		all.taken[m.fingerprint] = m
	}
}

// storeFailure marks an error as our own trouble, and not the mail server's.
func storeFailure(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(flow.ErrUnavailable, err)
}

// recognize looks among the missing mails for one that has only got a new UID. It is the same if it
// arrived at the same time, or if the mailbox was renumbered since the last pass. Any other with that
// fingerprint is a twin: this may be that mail, or a second one like it. Each memory serves one mail.
func (all *memories) recognize(m mail, fingerprint, after string) (same, twin *memory) {
	candidates := all.missing[fingerprint]
	i := slices.IndexFunc(candidates, func(c *memory) bool { return !c.Cleared && c.At.Arrived == m.Arrived })
	if i < 0 {
		i = slices.IndexFunc(candidates, func(c *memory) bool { return c.At.Numbering != m.Numbering && c.Missed.IsZero() })
	}
	if i >= 0 {
		same = candidates[i]
		all.missing[fingerprint] = slices.Delete(candidates, i, i+1)
		return same, nil
	}
	if i := slices.IndexFunc(candidates, func(c *memory) bool { return !c.Cleared && !c.Deferred }); i >= 0 {
		return nil, candidates[i]
	}
	// A mailbox that is restored under a new numbering brings back what was cleared away.
	if i := slices.IndexFunc(candidates, func(c *memory) bool { return c.Cleared && c.At.Numbering != m.Numbering && c.mayBe(m) }); i >= 0 {
		return nil, candidates[i]
	}
	// Without a Message-ID, two mails may well be alike.
	if original := all.taken[fingerprint]; original != nil && m.messageID != "" {
		return nil, original
	}
	// A cleared mail that somebody moves back, to have it taken again, keeps its time of arrival. So does a deleted one that is restored.
	movedBack := after == afterMove && slices.ContainsFunc(candidates, func(c *memory) bool { return c.At.Arrived == m.Arrived })
	if i := slices.IndexFunc(candidates, func(c *memory) bool { return c.Cleared && c.mayBe(m) }); i >= 0 && !movedBack {
		return nil, candidates[i]
	}
	return nil, nil
}

// save stores the notes of some memories.
func (all *memories) save(ctx context.Context, changed ...*memory) error {
	known := make([]flow.Known, len(changed))
	for i, m := range changed {
		known[i] = m.Known
		known[i].Answer = m.encode()
	}
	return storeFailure(all.in.Remember(ctx, known...))
}

// age notes which mails are missing, and forgets those that have been for as long as patience says.
func (all *memories) age(ctx context.Context, now time.Time, patience func(*memory) time.Duration) error {
	var changed []*memory
	var ended []string
	for _, m := range all.listed {
		if !m.Missed.IsZero() {
			m.Missed = time.Time{}
			changed = append(changed, m)
		}
	}
	for _, alike := range all.missing {
		for _, m := range alike {
			if m.Missed.IsZero() {
				m.Missed = now
				changed = append(changed, m)
			} else if now.Sub(m.Missed) >= patience(m) {
				ended = append(ended, m.Key)
			}
		}
	}
	if err := all.save(ctx, changed...); err != nil {
		return err
	}
	return storeFailure(all.in.Forget(ctx, ended...))
}
