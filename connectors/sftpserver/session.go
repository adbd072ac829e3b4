package sftpserver

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/sftp"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

const (
	maxName = 255
	maxPath = 700
)

// A session answers one SFTP channel's requests. Names are relative to the user's /, which is ".".
type session struct {
	*connection
	wire *limitsWire
	// uploads holds the open *upload of each name.
	uploads sync.Map
}

func nameOf(file string) string { return cmp.Or(path.Clean("/" + file)[1:], ".") }

func (s *session) opened(name string) *upload {
	found, _ := s.uploads.Load(name)
	u, _ := found.(*upload)
	return u
}

func (s *session) takeHandle() error {
	if !s.handles.take(1, int64(s.MaxOpenFiles)) {
		return limit{"too many open files", "max_open_files"}
	}
	return nil
}

// mayCreate says why a file or folder cannot get this name.
func (s *session) mayCreate(name string) error {
	if _, inOutbox := outboxName(name); inOutbox {
		return forbidden("/outbox is for downloads; upload to / or another folder")
	}
	if len(name) > maxPath || len(path.Base(name)) > maxName || strings.Contains(name, "\x00") || !filepath.IsLocal(name) {
		return errBadName
	}
	if err := localfile.CheckName(name); err != nil {
		return refusal("that name cannot be stored: " + err.Error())
	}
	parent, err := s.tree.Lstat(path.Dir(name))
	if err == nil && !parent.IsDir() {
		return fs.ErrNotExist
	}
	return err
}

func (s *session) stat(name string) (entry, error) {
	if inner, inOutbox := outboxName(name); inOutbox {
		return s.statOutbox(inner)
	}
	if u := s.opened(name); u != nil {
		return u.stat(), nil
	}
	if u := s.small.find(name); u != nil {
		return u.entry(), nil
	}
	info, err := s.tree.Lstat(name)
	if err == nil {
		return entryOf(info), nil
	}
	if e, ok := s.delivered.find(name); ok {
		return e, nil
	}
	return entry{}, err
}

// Filewrite implements sftp.FileWriter.
func (s *session) Filewrite(r *sftp.Request) (io.WriterAt, error) { return s.OpenFile(r) }

// OpenFile implements sftp.OpenFileWriter.
func (s *session) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	name := nameOf(r.Filepath)
	u, err := s.openUpload(name, r.Pflags())
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) { // clients try first, and then make the folder
			s.reportRefused(name, err)
		}
		return nil, s.answer(err)
	}
	if attributes := r.Attributes(); attributes != nil && r.AttrFlags().Size {
		u.evidence.announced = int64(attributes.Size)
	}
	return u, nil
}

// Fileread implements sftp.FileReader.
func (s *session) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	name := nameOf(r.Filepath)
	inner, inOutbox := outboxName(name)
	if !inOutbox {
		_, err := s.stat(name)
		return nil, s.answer(cmp.Or(err, forbidden("uploads cannot be read back")))
	}
	d, err := s.openDownload(inner)
	return d, s.answer(err)
}

// Filelist implements sftp.FileLister.
func (s *session) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	name := nameOf(r.Filepath)
	switch r.Method {
	case "Stat":
		s.noteCheck(name)
		e, err := s.stat(name)
		return listing{e}, s.answer(err)
	case "List":
		entries, err := s.list(name)
		if err == nil {
			err = s.takeHandle()
		}
		return openFolder{entries, &s.handles}, s.answer(err)
	}
	return nil, sftp.ErrSSHFxOpUnsupported
}

func (s *session) list(dir string) (listing, error) {
	if inner, inOutbox := outboxName(dir); inOutbox {
		return s.listOutbox(inner)
	}
	if err := s.leaveSlots(); err != nil {
		return nil, err
	}
	entries, err := readFolder(s.tree, dir, func(fs.FileInfo) bool { return true })
	if dir == "." && s.Outbox != "" {
		outbox, _ := s.statOutbox(".") // its trouble shows when it is opened
		entries = append(entries, entry{name: outboxFolder, modified: outbox.modified, folder: true})
	}
	entries = append(entries, s.delivered.list(dir)...)
	slices.SortStableFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(entries, func(a, b fs.FileInfo) bool { return a.Name() == b.Name() }), err
}

// Filecmd implements sftp.FileCmder.
func (s *session) Filecmd(r *sftp.Request) error {
	name := nameOf(r.Filepath)
	switch r.Method {
	case "Setstat":
		return s.answer(s.setstat(name, r.AttrFlags(), r.Attributes()))
	case "Rename":
		return s.answer(s.rename(name, nameOf(r.Target)))
	case "Mkdir":
		return s.answer(s.mkdir(name))
	case "Remove", "Rmdir":
		return s.answer(s.remove(name, r.Method == "Rmdir"))
	}
	return sftp.ErrSSHFxOpUnsupported
}

// setstat accepts the owners, modes and times that clients set after an upload, and keeps none on disk.
func (s *session) setstat(name string, which sftp.FileAttrFlags, to *sftp.FileStat) error {
	if to == nil {
		return refusal("the attributes cannot be read")
	}
	if u := s.opened(name); u != nil {
		return u.set(which, to)
	}
	e, err := s.stat(name)
	switch {
	case err != nil:
		return err
	case which.Size && int64(to.Size) != e.size:
		return forbidden("a closed file cannot be resized")
	case which.Acmodtime:
		s.delivered.touch(name, to.ModTime())
	}
	return nil
}

func (s *session) mkdir(name string) error {
	defer s.names.lock(name)()
	if err := s.leaveSlot(name); err != nil {
		return err
	}
	if _, err := s.stat(name); err == nil {
		return errTaken
	}
	if err := s.mayCreate(name); err != nil {
		return err
	}
	if !s.entries.take(1, maxEntries) {
		return errTooManyEntries
	}
	err := s.tree.Mkdir(name, 0o700)
	if err != nil {
		s.entries.give(1)
	}
	return err
}

func (s *session) remove(name string, folder bool) error {
	if inner, inOutbox := outboxName(name); inOutbox {
		return s.removeFromOutbox(inner, folder)
	}
	if folder { // it may not be empty
		if err := s.leaveSlots(); err != nil {
			return err
		}
	}
	defer s.names.lock(name)()
	if err := s.leaveSlot(name); err != nil {
		return err
	}
	e, err := s.stat(name)
	switch {
	case err != nil:
		return err
	case e.folder != folder:
		return errKind
	case name == "." || s.opened(name) != nil:
		return forbidden("it is in use")
	}
	if _, isJob := s.delivered.find(name); isJob && !folder {
		s.delivered.forget(name)
		s.env.Log.Info("a client deleted its upload, whose job goes on", "user", s.Username, "name", name)
		return nil
	}
	err = s.drop(name, e)
	if err == nil && !folder {
		s.env.Log.Info("a client deleted its upload before the rename", "user", s.Username, "name", name)
	}
	return err
}

func (s *session) rename(from, to string) error {
	defer s.work()()
	if err := s.mayCreate(to); err != nil {
		return err
	}
	defer s.names.lock(from, to)()
	e, err := s.stat(from)
	_, inOutbox := outboxName(from)
	target, _ := s.stat(to)
	switch {
	case err != nil:
		return err
	case inOutbox || e.folder || s.opened(from) != nil:
		return forbidden("only an upload that is closed can be renamed")
	case target.folder:
		return errFolder
	case from == to:
		return nil
	}
	_, isJob := s.delivered.find(from)
	switch {
	case isJob:
		// A refusal would make the client send the file a second time.
		s.env.Trouble.Report(troubleRenamed.Name, from, flow.Fail(flow.Rejected, "%s's upload %s was already a job when it was renamed to %s", s.Username, from, to).
			WithHint("The job has the first name. Add a pattern for such names to temp_names."))
		s.delivered.forget(from)
	case s.isAwaited(from): // the client may check the size under the new name
		if err := s.moveWaiting(from, to); err != nil {
			return err
		}
		return s.awaitCheck(to)
	case s.isTemporary(to):
		return s.moveWaiting(from, to)
	default:
		if err := s.makeRoom(s.ctx, to); err != nil {
			return err
		}
		if err := s.release(s.ctx, from, to); err != nil {
			return err
		}
	}
	s.delivered.add(s.connection, to, e.size, e.modified)
	return nil
}

func (s *session) moveWaiting(from, to string) error {
	if err := s.leaveSlot(from); err != nil {
		return err
	}
	if err := s.makeRoom(s.ctx, to); err != nil {
		return err
	}
	if err := s.tree.Rename(from, to); err != nil {
		return err
	}
	s.delivered.forget(to)
	return s.syncFolder(path.Dir(to))
}

type listing []fs.FileInfo

func (l listing) ListAt(page []fs.FileInfo, offset int64) (int, error) {
	if offset >= int64(len(l)) {
		return 0, io.EOF
	}
	return copy(page, l[offset:]), nil
}

type openFolder struct {
	listing
	handles *quota
}

func (f openFolder) Close() error {
	f.handles.give(1)
	return nil
}
