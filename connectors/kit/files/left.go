package files

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// named is how many files a condition or the status names.
const named = 10

// abandonedAfter is how long an upload under a temporary name must have stood still, before nothing waits for it.
const abandonedAfter = 30 * time.Minute

// A fileSummary counts files and names the newest few, so that each new file changes its text.
type fileSummary struct {
	count  int
	newest []summaryEntry
}

type summaryEntry struct {
	name     string
	modified time.Time
	failure  *flow.Failure
}

func (r *fileSummary) add(e Entry, f *flow.Failure) {
	r.count++
	entry := summaryEntry{e.Name, e.Modified, f}
	at, _ := slices.BinarySearchFunc(r.newest, entry, func(a, b summaryEntry) int {
		return cmp.Or(b.modified.Compare(a.modified), strings.Compare(a.name, b.name))
	})
	if at < named {
		r.newest = slices.Insert(r.newest[:min(len(r.newest), named-1)], at, entry)
	}
}

// byName gives the same order while the same files change.
func (r *fileSummary) byName() []summaryEntry {
	return slices.SortedFunc(slices.Values(r.newest), func(a, b summaryEntry) int { return strings.Compare(a.name, b.name) })
}

// failure joins those of the files, or returns nil if there are none.
func (r *fileSummary) failure() *flow.Failure {
	if r.count == 0 {
		return nil
	}
	var causes, hints []string
	entries := r.byName()
	for _, e := range entries {
		causes = append(causes, e.failure.Cause)
		if e.failure.Hint != "" && !slices.Contains(hints, e.failure.Hint) {
			hints = append(hints, e.failure.Hint)
		}
	}
	if more := r.count - len(entries); more > 0 {
		causes = append(causes, "and "+flow.Plural(more, "more name"))
	}
	return flow.Fail(entries[0].failure.Class, "%s", strings.Join(causes, "; ")).WithHint("%s", strings.Join(hints, " "))
}

// leave counts a file that is not wanted. One with a temporary name counts only once it has stood
// still, or each upload would cost two more commits.
func (p *pass) leave(e Entry) {
	if unfinishedMark(path.Base(e.Name)) == "" || p.at.Sub(p.sight(e).still) >= max(p.Settle, coarseTime) {
		p.left.add(e, nil)
	}
	if hasUploadEnding(e.Name) && p.at.Sub(p.sight(e).still) < abandonedAfter {
		p.keepWaiting(p.sight(e))
	}
}

// keepWaiting notes a file that is wanted, and is not complete.
func (p *pass) keepWaiting(s *candidate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.incomplete.Name == "" || cmp.Or(s.first.Compare(p.incomplete.Seen), strings.Compare(s.Name, p.incomplete.Name)) < 0 {
		p.incomplete = flow.WantedFile{Name: s.Name, Absent: s.absent, Seen: s.first}
	}
}

// complain notes a file that stays until a person acts.
func (p *pass) complain(e Entry, f *flow.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left.add(e, nil)
	p.untaken.add(e, f)
}

// tell passes on what the pass could not do.
func (p *pass) tell(ctx context.Context) error {
	p.condition(troubleSubfolder.Name, p.unreadable.failure())
	p.condition(troubleUntaken.Name, p.untaken.failure())
	p.condition(troubleCleanup.Name, p.uncleaned.failure())

	left := flow.Left{Count: p.left.count, Wanted: p.wanted()}
	for _, e := range p.left.byName() {
		left.Names = append(left.Names, e.name)
	}
	if told := p.toldLeft; told != nil && told.Count == left.Count && told.Wanted == left.Wanted && slices.Equal(told.Names, left.Names) {
		return nil
	}
	if err := p.in.Leave(ctx, left); err != nil {
		return err
	}
	p.toldLeft = &left
	return nil
}

// wanted is only for a source of answers, since each change of it costs a commit.
func (p *pass) wanted() flow.WantedFile {
	switch {
	case !p.env.BringsAnswers:
		return flow.WantedFile{}
	case p.untaken.count > 0:
		return flow.WantedFile{Name: p.untaken.newest[0].name}
	}
	return p.incomplete
}

func (t *Poller) condition(kind string, f *flow.Failure) {
	if f != nil {
		t.env.Trouble.Raise(kind, f)
	} else {
		t.env.Trouble.Clear(kind)
	}
}
