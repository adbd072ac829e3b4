package sftpserver

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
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
	if err := a.checkOutboxPlace(); err != nil {
		return nil, nil, err
	}
	root, err := os.OpenRoot(a.outboxPlace)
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

// checkOutboxPlace refuses a link that has been made since the folders were compared, as it may lead to another's files.
func (a *account) checkOutboxPlace() error {
	place, err := filepath.EvalSymlinks(string(a.Outbox))
	if err != nil || place == a.outboxPlace {
		return err
	}
	a.env.Trouble.Report(troubleOutbox.Name, a.Username, flow.Fail(flow.Denied, "%s's outbox %s now leads to %s, so it is closed", a.Username, a.Outbox, place).
		WithHint("Take the link away. If it is meant, restart Waybill, which compares the folders again."))
	return refusal("the outbox is closed just now; try again later")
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

func (s *session) removeFromOutbox(name string, folder bool) error {
	defer s.work()()
	defer s.lockCollection(name)()
	var collected *collection
	if err := s.recall(s.ctx, collectedState, name, &collected); err != nil {
		return err
	}
	root, info, err := s.openOutbox(name)
	if err != nil {
		return err
	}
	defer root.Close()
	switch {
	case name == ".":
		return forbidden("/outbox cannot be removed")
	case info.IsDir() != folder:
		return errKind
	case folder || collected == nil:
		err = root.Remove(name)
	case versionOf(info) != collected.Version:
		return errReplaced
	case !collected.Finished:
		return errUnfinished
	default:
		err = removeVersion(root, name, collected.Version)
	}
	if err != nil {
		return err
	}
	s.env.Log.Info("a partner deleted from the outbox", "user", s.Username, "name", name)
	if collected == nil {
		return nil
	}
	if err := s.forget(s.ctx, collectedState, name); err != nil {
		s.env.Log.Warn("cannot forget a download", "user", s.Username, "name", name, "error", err)
	}
	return nil
}

const (
	errReplaced   refusal = "the file was replaced after you downloaded it; download it again"
	errUnfinished refusal = "your download stopped before the end of the file; download all of it first"
)

// removeVersion moves a file aside before it looks and deletes, since a flow may replace it at any
// moment. The user can see the name aside, so a file that stays there is not lost.
func removeVersion(root *os.Root, name string, collected version) error {
	aside := path.Join(path.Dir(name), "deleting-"+uuid.NewString())
	if err := root.Rename(name, aside); err != nil {
		return err
	}
	info, err := root.Lstat(aside)
	if err == nil && versionOf(info) == collected {
		return root.Remove(aside)
	}
	// Unlike a rename, a link cannot strike a third version.
	if root.Link(aside, name) == nil {
		_ = root.Remove(aside) // at worst the file is there twice
	}
	return errReplaced
}

// A version tells a file from the next of its name.
type version struct {
	Size     int64  `cbor:"1,keyasint"`
	Modified int64  `cbor:"2,keyasint"`
	Inode    uint64 `cbor:"3,keyasint"`
}

func versionOf(info fs.FileInfo) version {
	return version{info.Size(), info.ModTime().UnixNano(), inodeOf(info)}
}
