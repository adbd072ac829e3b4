package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

type watchesKey struct{}

// Watch wakes the source when a file appears in its folder or is closed there. Files that grow are
// left to the passes.
func (r *receiver) Watch(ctx context.Context, wake func()) {
	if r.settings.Schedule != nil {
		// By its first pass the folder may be away, and would pass for one that has never been there.
		// That pass tells of any fault.
		_ = r.hangs.run(ctx, r.disk.root, func() error { return r.disk.checkMount(ctx, false) })
	}
	if !canWatch {
		return
	}
	hints := make(chan struct{}, 1)
	defer r.watches.subscribe(r.disk.root, hints)()
	for {
		select {
		case <-ctx.Done():
			return
		case <-hints:
			wake()
		}
		// A stream of hints must not keep a core busy listing a large folder.
		select {
		case <-ctx.Done():
			return
		case <-time.After(20*time.Millisecond + 5*time.Duration(r.disk.listTime.Load())):
		}
	}
}

// A history is what the watch has seen of the file that has a name. The zero value proves nothing.
type history struct {
	// opens counts the opens, for reading too, that have had no close. The system merges equal events
	// that follow each other, so it may be off; then the file has unknown writers.
	opens int
	// written and closed say which of the two a writer did last.
	written, closed bool
	renamed         bool
}

func (h history) writers() files.Writers {
	switch {
	case h.written && h.opens > 0:
		return files.SomeWriters
	case h.closed && h.opens == 0:
		return files.NoWriters
	}
	return files.UnknownWriters
}

// A watchedDisk is a disk as a source takes from it. It implements files.WriteObserver.
type watchedDisk struct {
	*disk
	watches *watches
}

func (w watchedDisk) List(ctx context.Context, dir string) ([]files.Entry, error) {
	return listWhole(ctx, w, dir)
}

// ListPages watches a folder before it lists it, so that nothing happens unseen in between.
func (w watchedDisk) ListPages(ctx context.Context, dir string, found func([]files.Entry)) error {
	w.watches.renew(w.root, filepath.FromSlash(dir))
	defer w.watches.catchUp()
	return w.disk.ListPages(ctx, dir, found)
}

// Writers asks the system, and else the watch. Neither knows of other machines, so on a share they
// can show a writer but not that there is none.
func (w watchedDisk) Writers(path string, e files.Entry) files.Writers {
	writers := askWriters(path, e)
	if writers == files.UnknownWriters {
		w.watches.catchUp()
		writers = w.watches.historyOf(w.root, path).writers()
	}
	if writers == files.NoWriters && !onLocalDisk(e) {
		return files.UnknownWriters
	}
	return writers
}

func (w watchedDisk) RenamedIn(path string, e files.Entry) bool {
	return onLocalDisk(e) && w.watches.historyOf(w.root, path).renamed
}

func (watchedDisk) Forbids(path string, e files.Entry) bool {
	if !onLocalDisk(e) {
		return false
	}
	f, err := openFile(path, os.O_RDONLY, 0)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, fs.ErrPermission)
}

func (w watchedDisk) MovesByCopy(path, dir string) bool {
	from, err := deviceOf(path)
	if err != nil {
		return false
	}
	dir = nearestExisting(filepath.FromSlash(dir))
	to, err := deviceOf(dir)
	return err == nil && (from != to || filepath.VolumeName(path) != filepath.VolumeName(dir))
}

func onLocalDisk(e files.Entry) bool { return e.ID != 0 }
