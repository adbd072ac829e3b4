package files

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// overdue is how long a file may wait for its marker, or go on changing, before the admin is told.
const overdue = time.Hour

// A candidate is a file that has not been taken.
type candidate struct {
	Entry
	first, still time.Time // since when it has been there, and unchanged
	// absent is when a listing last lacked it, or zero.
	absent time.Time
	listed uint32
	// rewrites counts the changes in a row that left its size as it was.
	rewrites int
	// earlier holds the keys of other versions under its name.
	earlier []*memory
	// head is the last job of its name that may have had only a first part, or nil.
	head *head
	// mismatch is why it does not fit the checksum in the marker of version mismatched, or nil.
	mismatch   *flow.Failure
	mismatched string
	// awaited is what a list of checksums still names, once that is overdue.
	awaited *awaited

	missed bool // it was not as listed; if that happens to the same version again, it is a failure
	taken  bool
}

// see takes in how the file was listed at the given time.
func (s *candidate) see(e Entry, at time.Time) {
	switch {
	case s.first.IsZero():
		*s = candidate{Entry: e, absent: s.absent, first: at, still: at}
		if !e.Changed.IsZero() {
			s.still = at.Add(-max(at.Sub(e.Changed), 0))
		}
	case s.same(e):
	case e.Size == s.Size:
		*s = candidate{Entry: e, absent: s.absent, first: s.first, still: at, rewrites: s.rewrites + 1}
	default:
		*s = candidate{Entry: e, absent: s.absent, first: s.first, still: at}
	}
}

// A head is what a job has of a file whose writer may not have finished.
type head struct {
	job   string
	size  int64
	sum   [32]byte
	taken time.Time
}

func (s *candidate) follows(h head) {
	if s.head == nil || h.taken.After(s.head.taken) {
		s.head = &h
	}
}

// plan sorts the listed files.
func (p *pass) plan() {
	p.passes++
	p.findMarkers()
	for _, e := range p.files {
		m := p.known[keyOf(e)]
		if m != nil {
			m.listed = p.passes
		}
		switch {
		case m != nil && p.After == afterKeep && !m.deferred && !m.mayBeAnother(), p.markers[e.Name] != nil:
		case strings.HasPrefix(path.Base(e.Name), tempPrefix):
			p.considerOwn(e)
		case p.filter.wantsButForCase(e.Name):
			p.complain(e, flow.Fail(flow.Denied, "%s matches include but for its letter case, and is not taken", p.fs.URL(p.path(e.Name))).
				WithHint("Add that spelling to include, as in *.{xml,XML}, or to exclude."))
		case !p.filter.wantsFile(e.Name):
			p.leave(e)
		case e.Kind == Misnamed:
			p.complain(e, flow.Fail(flow.Denied, "%s has a name that this system cannot open, and is not taken", p.fs.URL(p.path(e.Name))).
				WithHint("Rename it from the system that made it, or add the name to exclude."))
		case e.Kind == Other:
			p.complain(e, flow.Fail(flow.Denied, "%s is a link, pipe or device, and is not taken", p.fs.URL(p.path(e.Name))).
				WithHint("Put the file itself there, or add the name to exclude."))
		case m != nil:
			p.leftovers = append(p.leftovers, e)
		case p.wasFilled(e.Name):
			p.complainOfFilled(e)
		default:
			p.consider(e)
		}
	}
	waiting := map[string]*candidate{} // a new map, since the old would keep the room of a backlog
	for name, s := range p.waiting {
		if s.listed == p.passes {
			waiting[name] = s
		}
	}
	p.waiting, p.planned = waiting, p.at
	for _, l := range p.lingering { // an upload that broke off may be made again from its start
		if s := waiting[l.name]; s != nil {
			s.follows(head{l.job, l.Size, l.sum, l.Taken})
		}
	}
	slices.SortFunc(p.ready, p.compare)
	if p.order != anyOrder && p.unsettled != nil {
		before, _ := slices.BinarySearchFunc(p.ready, p.unsettled, p.compare)
		p.ready = p.ready[:before]
	}
}

func (t *Poller) compare(a, b *candidate) int {
	if t.order == byName {
		return strings.Compare(a.Name, b.Name)
	}
	return cmp.Or(a.Modified.Compare(b.Modified), strings.Compare(a.Name, b.Name))
}

// sight returns the candidate for a listed file, brought up to date.
func (p *pass) sight(e Entry) *candidate {
	s := p.waiting[e.Name]
	if s == nil || s.taken {
		s = &candidate{absent: p.planned}
		p.waiting[e.Name] = s
	}
	s.see(e, p.at)
	s.listed, s.earlier, s.head = p.passes, nil, nil
	return s
}

// consider makes a new file ready if it has its marker and has settled.
func (p *pass) consider(e Entry) {
	if s := p.waiting[e.Name]; s != nil && p.marker == "" && p.replaces(e, s) {
		p.env.Trouble.Report(troubleReplaced.Name, e.Name, flow.Fail(flow.Temporary, "%s was written anew before the earlier file of that name could be taken", p.fs.URL(p.path(e.Name))).
			WithHint("Ask whether the earlier file is missed. Have the writer give each file its own name, or shorten settle."))
	}
	s := p.sight(e)
	if !p.hasMarker(s) {
		return
	}
	at, open := p.readyAt(p.path(e.Name), s)
	if !at.After(p.at) {
		p.ready = append(p.ready, s)
		return
	}
	p.await(s, at)
	p.reportIfChanging(s, open)
}

// replaces says that a listed file is not the waiting one with more bytes. One change that keeps the
// size is no sign of that, since many writers set the file's time at the end.
func (p *pass) replaces(e Entry, s *candidate) bool {
	if s.taken || e.Version == s.Version {
		return false
	}
	if e.ID != s.ID || e.Size < s.Size {
		return true
	}
	return e.Size == s.Size && e.Size > 0 && s.rewrites > 0 && p.writers(p.path(e.Name), e) != SomeWriters
}

// await notes a file that may be ready at the given time.
func (p *pass) await(s *candidate, at time.Time) {
	p.lookAt(at)
	p.keepWaiting(s)
	if p.unsettled == nil || p.compare(s, p.unsettled) < 0 {
		p.unsettled = s
	}
}

func (p *pass) reportIfChanging(s *candidate, open bool) {
	switch {
	case p.at.Sub(s.first) <= overdue:
	case open:
		p.reportOverdue(s, "a program has it open for writing")
	case s.still.After(s.first):
		p.reportOverdue(s, "it keeps changing")
	}
}

func (p *pass) reportOverdue(s *candidate, why string) {
	p.complain(s.Entry, flow.Fail(flow.Temporary, "%s has waited over %s: %s", p.fs.URL(p.path(s.Name)), flow.FormatDuration(overdue), why).
		WithHint("Check the program that writes it, or add the name to exclude."))
}
