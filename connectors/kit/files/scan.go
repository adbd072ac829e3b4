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

func (t *Poller) list(ctx context.Context) (*listing, error) {
	t.resting.listing++
	entries, all, err := t.listFolder(ctx, t.root, "")
	if err != nil {
		return nil, Explain(err, "list", t.fs.URL(t.root))
	}
	l := &listing{files: entries[:0], unlisted: map[string]bool{}, extent: all} // sorted in place, to halve the memory
	for level := t.sort(l, "", entries); len(level) > 0; {
		level, err = t.listLevel(ctx, l, level)
		if err != nil {
			return nil, err
		}
	}
	l.at = time.Now()
	return l, nil
}

// listFolder returns a folder's entries without the resting files, and the extent of them all.
func (t *Poller) listFolder(ctx context.Context, dir, prefix string) (entries []Entry, all extent, err error) {
	awake := func(page []Entry) []Entry {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, e := range page {
			all.add(extent{1, flow.Size(len(prefix) + len(e.Name))})
		}
		return slices.DeleteFunc(page, func(e Entry) bool { return t.isResting(prefix, e) })
	}
	if pager, ok := t.fs.(PageLister); ok {
		err = pager.ListPages(ctx, dir, func(page []Entry) { entries = append(entries, awake(page)...) })
	} else {
		entries, err = t.fs.List(ctx, dir)
		entries = awake(entries)
	}
	return entries, all, err
}

// listLevel lists sub-folders, and returns those in them.
func (t *Poller) listLevel(ctx context.Context, l *listing, dirs []string) (below []string, _ error) {
	var mu sync.Mutex
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(listers)
	for _, dir := range dirs {
		if stopped.Err() != nil {
			break
		}
		group.Go(func() error {
			entries, all, err := t.listFolder(stopped, t.path(dir), dir+"/")
			flow.Progress(ctx)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				l.add(all)
				if l.isTooLong() {
					return flow.AsFailure(fmt.Errorf("cannot list %s with its sub-folders: %w", t.fs.URL(t.root), flow.ListingTooLong()))
				}
				below = append(below, t.sort(l, dir+"/", entries)...)
				return nil
			}
			f := Explain(err, "list", t.fs.URL(t.path(dir)))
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
