package files

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A newFile is a settled file that needs no plan. A pass may find a million, so it leaves them out of
// its listing, holds only this of each, and describes the file again when its turn comes.
type newFile struct {
	name string // emptied once it has been taken, or has become a candidate
	size int64
	id   uint64
	// modified and changed are as in Entry, in Unix nanoseconds.
	modified, changed int64
}

func newFileOf(e Entry) newFile {
	return newFile{name: e.Name, size: e.Size, id: e.ID, modified: e.Modified.UnixNano(), changed: e.Changed.UnixNano()}
}

// takesFilesAlone says that no new file can depend on another, or be the successor of a taken one.
func (p *pass) takesFilesAlone() bool {
	_, rechecks := p.in.(flow.Recheck)
	return !rechecks && p.marker == "" && p.order == anyOrder && len(p.known)+len(p.resting.byKey)+len(p.lingering) == 0
}

// joinsBacklog says whether a listed file has been put there. Its disk must be this machine's, where a
// second look is cheap and shows any change. The caller holds the lock.
func (p *pass) joinsBacklog(prefix string, e Entry) bool {
	if e.Kind != File || e.Changed.IsZero() || !p.takesFilesAlone() || time.Since(e.Changed) < p.Settle {
		return false
	}
	e.Name = prefix + e.Name
	if p.waiting[e.Name] != nil || !p.filter.wantsFile(e.Name) || p.wasFilled(e.Name) {
		return false
	}
	p.backlog = append(p.backlog, new(newFileOf(e)))
	return true
}

// takeBacklog takes the oldest files first.
func (p *pass) takeBacklog(ctx context.Context) error {
	slices.SortFunc(p.backlog, func(a, b *newFile) int {
		return cmp.Or(cmp.Compare(a.modified, b.modified), cmp.Compare(a.name, b.name))
	})
	return each(ctx, p, p.backlog, p.takeNew)
}

func (p *pass) takeNew(ctx context.Context, f *newFile) (err error) {
	e, missing := p.fs.Stat(ctx, p.path(f.name))
	e.Name = f.name
	if missing != nil || e.Kind != File || newFileOf(e) != *f {
		p.lookAgain()
		return nil
	}
	s := new(candidate)
	s.see(e, p.at)
	if at, _ := p.readyAt(p.path(e.Name), s); at.After(p.at) {
		p.lookAt(at)
	} else {
		err = p.take(ctx, s)
	}
	f.name = ""
	if !s.taken {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting[e.Name] = s
	}
	return err
}

// dropBacklog leaves the rest to the next pass, with enough to tell if a file was replaced.
func (p *pass) dropBacklog() {
	for _, f := range p.backlog {
		if f.name != "" {
			p.waiting[f.name] = &candidate{Entry: Entry{Name: f.name, Size: f.size, ID: f.id}}
		}
	}
	p.backlog = nil
}
