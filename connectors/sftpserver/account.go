package sftpserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

// maxEntries bounds one user's folders and waiting uploads.
const maxEntries = 100_000

// An account is all that one user's connections share.
//
// Its tree holds the user's upload folders, and in them only closed, synced uploads that wait for
// their rename or their check. An upload that is still open lies elsewhere, so a broken one can never be renamed.
// A [smallUpload] comes into the tree only if its rename does not follow at once.
type account struct {
	*server
	user
	tree *os.Root
	// outboxPlace is where the outbox's path led at the start.
	outboxPlace string

	connections, sessions, handles quota
	// pending counts the bytes of uploads that are open, waiting or set aside, and entries the names in tree.
	pending, entries quota

	// lastBlock is the size of the writes in the user's last upload that had several alike, or 0.
	lastBlock atomic.Int64

	small     smallUploads
	delivered deliveredFiles
	names     nameLock
	// awaited holds the *awaitedCheck of each name that has one.
	awaited sync.Map
}

func openAccount(s *server, u user) (_ *account, err error) {
	a := &account{server: s, user: u}
	a.names.changed.L = new(sync.Mutex)
	a.small.waiting = map[string]*smallUpload{}
	dirs := []string{a.treeDir(), a.asideDir()}
	for _, folder := range s.Folders {
		dirs = append(dirs, filepath.Join(a.treeDir(), folder))
	}
	if u.Outbox != "" {
		if err := os.MkdirAll(string(u.Outbox), 0o777); err != nil {
			return nil, err
		}
		a.outboxPlace, err = filepath.EvalSymlinks(string(u.Outbox))
		if err != nil {
			return nil, err
		}
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	a.tree, err = os.OpenRoot(a.treeDir())
	if err != nil {
		return nil, err
	}
	waiting := measure(a.treeDir())
	a.pending.used.Store(waiting.bytes + measure(a.asideDir()).bytes)
	a.entries.used.Store(waiting.entries - 1)
	return a, nil
}

func (a *account) treeDir() string  { return filepath.Join(a.waitingDir(), a.Username) }
func (a *account) asideDir() string { return filepath.Join(a.dir, "set-aside", a.Username) }

func (a *account) file(name string) flow.File {
	return flow.File{Name: name, Header: flow.Header{flow.UserHeader: a.Username}}
}

// putInTree makes a closed, synced upload wait. The caller has locked the name and made room.
func (a *account) putInTree(from, name string, closed time.Time) error {
	// The time says when the upload expires, and tells it from the last one of its name.
	if err := os.Chtimes(from, closed, closed); err != nil {
		return err
	}
	if err := localfile.Replace(from, filepath.Join(a.treeDir(), name)); err != nil {
		return err
	}
	return a.syncFolder(path.Dir(name))
}

// makeRoom moves away a waiting upload that another is about to replace.
func (a *account) makeRoom(ctx context.Context, name string) error {
	if err := a.leaveSlot(name); err != nil {
		return err
	}
	info, err := a.tree.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return errFolder
	case localfile.CheckCase(a.treeDir(), name) != nil:
		return refusal("an upload whose name differs only in case is waiting for its rename")
	case a.isUnchecked(name, info):
		return a.release(ctx, name, name)
	}
	return a.setAside(name, "was replaced before it was renamed")
}

// syncFolder makes a folder's entries outlast a power cut, with those of the folders above it.
func (a *account) syncFolder(dir string) error {
	if err := syncOpened(a.tree.Open, dir); err != nil || dir == "." {
		return err
	}
	return a.syncFolder(path.Dir(dir))
}

// syncOpened syncs one folder, where the system can.
func syncOpened(open func(string) (*os.File, error), dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// release makes a job of a waiting upload. Its key spares a second job if a crash keeps the file.
func (a *account) release(ctx context.Context, from, to string) error {
	if u := a.small.find(from); u != nil {
		return a.releaseSmall(ctx, u, to)
	}
	waiting, err := a.tree.Open(from)
	if err != nil {
		return err
	}
	info, err := a.acceptWaiting(ctx, waiting, from, to)
	waiting.Close()
	if err != nil {
		return err
	}
	a.dropTaken(from, info)
	return nil
}

func (a *account) dropTaken(name string, info fs.FileInfo) {
	if err := a.drop(name, info); err != nil {
		a.env.Log.Warn("cannot remove an upload that is now a job", "user", a.Username, "name", name, "error", err)
	}
}

func (a *account) acceptWaiting(ctx context.Context, waiting *os.File, from, to string) (fs.FileInfo, error) {
	info, err := waiting.Stat()
	if err != nil {
		return nil, err
	}
	staged, err := a.in.Stage(ctx, waiting)
	if err != nil {
		return nil, err
	}
	defer staged.Discard()
	file := a.file(to)
	file.Payload = staged
	v := whole
	if isDoubted(info) {
		v = doubtful
	}
	arrival := flow.Arrival{Files: []flow.File{file}, Key: a.key(from, info, staged.SHA256())}
	return info, a.accept(ctx, arrival, io.NewSectionReader(waiting, 0, info.Size()), v)
}

func (a *account) key(name string, info fs.FileInfo, sum [sha256.Size]byte) string {
	return fmt.Sprintf("%s %q %d %x", a.Username, name, info.ModTime().UnixNano(), sum)
}

// drop removes a waiting upload or an empty folder.
func (a *account) drop(name string, info fs.FileInfo) error {
	if err := a.tree.Remove(name); err != nil {
		return err
	}
	a.entries.give(1)
	if !info.IsDir() {
		a.pending.give(info.Size())
	}
	return nil
}

// A nameLock lets one request at a time change a name in the tree.
type nameLock struct {
	changed sync.Cond
	held    []string
}

func (l *nameLock) lock(names ...string) (unlock func()) {
	// Some disks ignore letter case.
	wanted := func(held string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, held) })
	}
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for slices.ContainsFunc(l.held, wanted) {
		l.changed.Wait()
	}
	l.held = append(l.held, names...)
	return func() {
		l.changed.L.Lock()
		defer l.changed.L.Unlock()
		l.held = slices.DeleteFunc(l.held, wanted)
		l.changed.Broadcast()
	}
}
