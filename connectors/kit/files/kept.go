package files

import (
	"context"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// A likeness is what a file keeps when it is renamed.
type likeness struct {
	version string
	sum     [32]byte
}

// twinOf returns the memory of a kept file that a download may be once more, or nil. That one has the same
// bytes, and had the same name, or had the same version and has gone from under its own name.
func (p *pass) twinOf(s *candidate, d *download) *memory {
	if p.After != afterKeep {
		return nil
	}
	for _, m := range s.earlier {
		if m.sum == d.SHA256() {
			return m
		}
	}
	return p.missing[likeness{s.Version, d.SHA256()}]
}

// mayHaveTwin says that only its bytes can tell a kept file from the last of its name.
func (p *pass) mayHaveTwin(s *candidate) bool {
	return p.After == afterKeep && slices.ContainsFunc(s.earlier, func(m *memory) bool { return !m.deferred && m.Size == s.Size })
}

// isUnchanged says that a file has the name and time of its twin too, as when its folder was restored.
func (p *pass) isUnchanged(s *candidate, twin *memory) bool {
	matcher, ok := p.fs.(VersionMatcher)
	_, was := parseKey(twin.key)
	return ok && twin.name == s.Name && matcher.SameVersion(was, s.Version)
}

// rekey remembers an unchanged file under its new version.
func (p *pass) rekey(ctx context.Context, s *candidate, old *memory) error {
	known := flow.Known{Key: keyOf(s.Entry), Job: old.job, SHA256: old.sum, Answer: encode(note{Size: s.Size, Changed: p.changeTime(s.Entry)})}
	if err := p.in.Remember(ctx, known); err != nil {
		return err
	}
	s.taken = true
	p.remember(known, nil)
	p.forgetSoon(old.key)
	return nil
}

// changeTime returns what shows that a kept file was rewritten with its old size and time, or that another is
// not the one that had its ID. Otherwise it returns 0.
func (t *Poller) changeTime(e Entry) int64 {
	if e.Changed.IsZero() || t.After != afterKeep && !e.IDReused {
		return 0
	}
	return e.Changed.UnixNano()
}

// doubtTouched has a file read again if anything about it has changed, and it is kept or was left by an earlier
// poller. A key without that time gets it.
func (p *pass) doubtTouched(ctx context.Context) error {
	if len(p.known) == 0 {
		return nil
	}
	var noted []*memory
	for _, e := range p.files {
		changed := p.changeTime(e)
		if changed == 0 {
			continue
		}
		switch m := p.known[keyOf(e)]; {
		case m == nil || m.deferred || p.After != afterKeep && !m.inherited:
		case m.Changed == 0:
			m.Changed = changed
			noted = append(noted, m)
		case m.Changed != changed:
			m.Returned = true
		}
	}
	return p.saveNotes(ctx, noted...)
}

// takenBefore is why a file waits for a person, if it may be a job's old file or a new one just like it.
func (p *pass) takenBefore(e Entry, job, why string) *flow.Failure {
	return flow.Fail(flow.Rejected, "%s has the same bytes as job %s, %s", p.fs.URL(p.path(e.Name)), job, why).
		WithHint("If it is the same file, cancel this job. If it is meant to go once more, retry.").MayRepeat()
}
