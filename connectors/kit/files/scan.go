package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

// listers is how many sub-folders are listed at once.
const listers = 16

// A listing is what a pass found. Names are relative to the source's folder.
type listing struct {
	at    time.Time
	files []Entry
	// unlisted holds the sub-folders of whose files nothing is known.
	unlisted map[string]bool
	// unreadable is those of them that refused to be listed.
	unreadable fileSummary
	extent
}

// An extent is a number of entries, and the bytes of their names.
type extent struct {
	count int
	size  flow.Size
}

func (x *extent) add(more extent) {
	x.count += more.count
	x.size += more.size
}

// isTooLong holds a whole tree to the limits of one listing, since a server may show one that has no end.
func (x *extent) isTooLong() bool { return x.count > flow.MaxListed || x.size > flow.MaxListingSize }

// covers says that the file would be in the listing if it were there.
func (l *listing) covers(name string) bool {
	for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if l.unlisted[dir] {
			return false
		}
	}
	return true
}

func (p *pass) list(ctx context.Context) (*listing, error) {
	p.resting.listing++
	entries, all, err := p.listFolder(ctx, p.root, "")
	if err != nil {
		return nil, Explain(err, "list", p.fs.URL(p.root))
	}
	l := &listing{files: entries[:0], unlisted: map[string]bool{}, extent: all} // sorted in place, to halve the memory
	for level := p.sort(l, "", entries); len(level) > 0; {
		level, err = p.listLevel(ctx, l, level)
		if err != nil {
			return nil, err
		}
	}
	l.at = time.Now()
	return l, nil
}

// listFolder returns a folder's entries without the resting files and the backlog, and the extent of them all.
func (p *pass) listFolder(ctx context.Context, dir, prefix string) (entries []Entry, all extent, err error) {
	toPlan := func(page []Entry) []Entry {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, e := range page {
			all.add(extent{1, flow.Size(len(prefix) + len(e.Name))})
		}
		return slices.DeleteFunc(page, func(e Entry) bool { return p.isResting(prefix, e) || p.joinsBacklog(prefix, e) })
	}
	if pager, ok := p.fs.(PageLister); ok {
		err = pager.ListPages(ctx, dir, func(page []Entry) { entries = append(entries, toPlan(page)...) })
	} else {
		entries, err = p.fs.List(ctx, dir)
		entries = toPlan(entries)
	}
	return entries, all, err
}

// listLevel lists sub-folders, and returns those in them.
func (p *pass) listLevel(ctx context.Context, l *listing, dirs []string) (below []string, _ error) {
	var mu sync.Mutex
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	for _, dir := range dirs {
		if stopped.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			defer p.catchPanic(&err)
			entries, all, err := p.listFolder(stopped, p.path(dir), dir+"/")
			flow.Progress(ctx)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				l.add(all)
				if l.isTooLong() {
					return flow.AsFailure(fmt.Errorf("cannot list %s with its sub-folders: %w", p.fs.URL(p.root), flow.ListingTooLong()))
				}
				below = append(below, p.sort(l, dir+"/", entries)...)
				return nil
			}
			f := Explain(err, "list", p.fs.URL(p.path(dir)))
			if !answered(err) {
				return f
			}
			l.unlisted[dir] = true
			if !errors.Is(err, fs.ErrNotExist) {
				l.unreadable.add(Entry{Name: dir}, f.WithHint("Allow this account to read the sub-folder, or add it to exclude."))
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), ctx.Err())
	return below, err
}

// sort adds one folder's files to the listing, and returns the sub-folders to list.
func (t *Poller) sort(l *listing, prefix string, entries []Entry) (dirs []string) {
	for _, e := range entries {
		if e.Name == "" || e.Name == "." || e.Name == ".." || strings.Contains(e.Name, "/") {
			continue
		}
		e.Name = prefix + e.Name
		switch {
		case e.Kind != Folder:
			l.files = append(l.files, e)
		case t.recursive && t.filter.wantsFolder(e.Name) && t.path(e.Name) != t.moveTo && t.path(e.Name) != t.errorFolder:
			dirs = append(dirs, e.Name)
		default:
			l.unlisted[e.Name] = true
		}
	}
	return dirs
}

func (t *Poller) path(name string) string { return path.Join(t.root, name) }
