package sftpserver

import (
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
)

const (
	outboxFolder = "outbox"
	// unfinishedPrefix begins the name of a file that folder.send is still writing.
	unfinishedPrefix = ".waybill-"
)

// outboxName returns a name as it is inside the outbox, if it lies there.
func outboxName(name string) (inner string, ok bool) {
	if name == outboxFolder {
		return ".", true
	}
	return strings.CutPrefix(name, outboxFolder+"/")
}

// openOutbox opens the folder anew for each request, since an operator may have replaced it. It
// shows only plain files and folders, and none that is still being written.
func (a *account) openOutbox(name string) (*os.Root, fs.FileInfo, error) {
	if a.Outbox == "" {
		return nil, nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(string(a.Outbox))
	if err != nil {
		return nil, nil, err
	}
	info, err := root.Lstat(name)
	if err == nil && !isCollectable(info) {
		err = fs.ErrNotExist
	}
	if err != nil {
		root.Close()
		return nil, nil, err
	}
	return root, info, nil
}

func isCollectable(info fs.FileInfo) bool {
	return info.IsDir() || info.Mode().IsRegular() && !strings.HasPrefix(info.Name(), unfinishedPrefix)
}

func (a *account) statOutbox(name string) (entry, error) {
	root, info, err := a.openOutbox(name)
	if err != nil {
		return entry{}, err
	}
	return entryOf(info), root.Close()
}

func (a *account) listOutbox(dir string) (listing, error) {
	root, info, err := a.openOutbox(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if !info.IsDir() {
		return nil, fs.ErrNotExist
	}
	return readFolder(root, dir, isCollectable)
}

func readFolder(root *os.Root, dir string, shown func(fs.FileInfo) bool) (entries listing, _ error) {
	folder, err := root.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	infos, err := folder.Readdir(0)
	for _, info := range infos {
		if shown(info) {
			entries = append(entries, entryOf(info))
		}
	}
	return entries, err
}

// A download is a file of the outbox that a client has open.
type download struct {
	*account
	file *os.File
}

func (s *session) openDownload(name string) (io.ReaderAt, error) {
	root, info, err := s.openOutbox(name)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info.IsDir() {
		return nil, errFolder
	}
	if err := s.takeHandle(); err != nil {
		return nil, err
	}
	file, err := root.Open(name)
	if err != nil {
		s.handles.give(1)
		return nil, err
	}
	s.collected.note(name, info)
	s.env.Log.Info("a partner is downloading", "user", s.Username, "name", name)
	return download{s.account, file}, nil
}

func (d download) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.file.ReadAt(p, offset)
	return n, d.answerRead(err)
}

func (d download) Close() error {
	d.handles.give(1)
	return d.answer(d.file.Close())
}

func (a *account) removeFromOutbox(name string, folder bool) error {
	root, info, err := a.openOutbox(name)
	if err != nil {
		return err
	}
	defer root.Close()
	switch {
	case name == ".":
		return forbidden("/outbox cannot be removed")
	case info.IsDir() != folder:
		return errKind
	case a.collected.replaced(name, info):
		return refusal("the file was replaced after you downloaded it; download it again")
	}
	if err = root.Remove(name); err == nil {
		a.env.Log.Info("a partner deleted from the outbox", "user", a.Username, "name", name)
	}
	return err
}

// versions remembers which file a user last downloaded under each name, so that their delete does
// not strike a newer one.
type versions struct {
	mu    sync.Mutex
	files map[string]fs.FileInfo
}

func (v *versions) note(name string, info fs.FileInfo) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.files == nil || len(v.files) >= maxEntries {
		v.files = map[string]fs.FileInfo{}
	}
	v.files[name] = info
}

// replaced says that the file is not the one that was downloaded. Otherwise it forgets the name.
func (v *versions) replaced(name string, now fs.FileInfo) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if then, ok := v.files[name]; ok && (!os.SameFile(then, now) || !then.ModTime().Equal(now.ModTime())) {
		return true
	}
	delete(v.files, name)
	return false
}
