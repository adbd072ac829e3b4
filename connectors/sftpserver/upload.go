package sftpserver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/pkg/sftp"

	"github.com/waybill-flow/waybill/flow"
)

// maxSpans bounds the stretches of a file that a client has written and not yet joined.
const maxSpans = 4096

// An upload is a file that a client has open for writing.
type upload struct {
	*session
	name  string
	spool *spool

	mu      sync.Mutex
	written spans
	// size is the file's as the client knows it: the end of its last byte, or what it has set.
	size     int64
	modified time.Time
	// fault is the first thing that went wrong. It sticks, since a client may overlook an error.
	fault error
	// resumed is the waiting upload that this one goes on from, or nil.
	resumed fs.FileInfo
	// appended says that all of resumed is still there, so that it need not be set aside.
	appended bool
	// base is the waiting upload to which the client appends, or nil. See joinToBase.
	base *os.File
	// beneath is the size of the job's file that the client has opened again without emptying it, or 0.
	beneath  int64
	evidence evidence
}

func (s *session) openUpload(name string, flags sftp.FileOpenFlags) (*upload, error) {
	if err := s.mayCreate(name); err != nil {
		return nil, err
	}
	existing, err := s.stat(name)
	switch {
	case err == nil && existing.IsDir():
		return nil, errFolder
	case err == nil && flags.Excl, s.opened(name) != nil:
		return nil, errTaken
	case err != nil && !flags.Creat:
		return nil, err
	case s.stopping.Load():
		return nil, flow.ErrUnavailable
	}
	// An engine that takes no files says so now, and not after the whole upload.
	probe, err := s.in.Stage(s.ctx, strings.NewReader(""))
	if err != nil {
		return nil, err
	}
	probe.Discard()
	if err := s.takeHandle(); err != nil {
		return nil, err
	}
	u := &upload{session: s, name: name, spool: &spool{dir: s.openDir()}, modified: time.Now()}
	s.uploading.Add(1)
	s.writing.Add(1)
	s.uploads.Store(name, u)
	if err := u.takeOver(flags); err != nil {
		u.end()
		return nil, err
	}
	return u, nil
}

// takeOver deals with a waiting upload of the same name. One that is not to be resumed goes out of
// sight at once, lest the client resume it with another file's bytes after a broken connection.
func (u *upload) takeOver(flags sftp.FileOpenFlags) error {
	defer u.names.lock(u.name)()
	if flags.Trunc {
		u.delivered.forget(u.name)
		return u.makeRoom(u.ctx, u.name)
	}
	if err := u.leaveSlot(u.name); err != nil {
		return err
	}
	waiting, err := u.tree.Open(u.name)
	if errors.Is(err, fs.ErrNotExist) {
		return u.beginAfresh(flags)
	} else if err != nil {
		return err
	}
	u.resumed, err = waiting.Stat()
	if err == nil && flags.Append {
		u.base = waiting
		return nil
	}
	defer waiting.Close()
	if err == nil {
		_, err = io.Copy(io.NewOffsetWriter(u, 0), waiting)
		u.appended, u.evidence = true, evidence{}
	}
	return err
}

func (u *upload) beginAfresh(flags sftp.FileOpenFlags) error {
	if flags.Append {
		if err := u.mayAppend(u.ctx, u.name); err != nil {
			return err
		}
	}
	if taken, isJob := u.delivered.find(u.name); isJob && !u.exempt() {
		u.beneath = taken.size
		return nil
	}
	u.delivered.forget(u.name)
	return nil
}

// appendedSize is the length of base and all that the client has added. Some clients count their
// offsets from the start of the file and others from its end. Writes are served in any order, so
// only the lowest offset tells which.
func (u *upload) appendedSize() int64 {
	if len(u.written) == 0 {
		return u.resumed.Size()
	}
	return u.resumed.Size() + u.size - u.written[0].start
}

// joinToBase replaces the spool, which has only what the client added, by one with the whole file.
func (u *upload) joinToBase() error {
	size := u.appendedSize()
	var added span
	if len(u.written) > 0 {
		added = u.written[0]
	}
	if len(u.written) > 0 && added.end != u.size || added.start != 0 && added.start != u.resumed.Size() {
		return refusal("what was added does not follow on from the end of the file; send it again from the start")
	}
	if err := u.resize(size); err != nil {
		return err
	}
	joined := &spool{dir: u.openDir()}
	_, err := io.Copy(io.NewOffsetWriter(joined, 0), io.MultiReader(u.base, io.NewSectionReader(u.spool, added.start, added.length())))
	u.spool.drop()
	u.spool, u.written, u.appended = joined, spans{{0, size}}, true
	return err
}

func (u *upload) WriteAt(p []byte, offset int64) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.fault == nil && len(p) > 0 {
		u.fault = u.write(p, offset)
		u.evidence.wrote(span{offset, offset + int64(len(p))})
	}
	if u.fault != nil {
		return 0, u.answer(u.fault)
	}
	return len(p), nil
}

func (u *upload) write(p []byte, offset int64) error {
	end := offset + int64(len(p))
	if offset < 0 || end < 0 {
		return u.tooLarge()
	}
	if err := u.resize(max(u.size, end)); err != nil {
		return err
	}
	u.appended = u.appended && offset >= u.resumed.Size()
	u.written = u.written.with(span{offset, end})
	if len(u.written) > maxSpans {
		return refusal("the file is written in too many separate pieces")
	}
	_, err := u.spool.WriteAt(p, offset)
	return err
}

func (u *upload) tooLarge() error {
	return limit{refusal("the file is larger than " + u.MaxSize.String()), "max_size"}
}

func (u *upload) resize(size int64) error {
	if size < 0 || size > int64(u.MaxSize) {
		return u.tooLarge()
	}
	if !u.pending.take(size-u.size, int64(u.MaxPending)) {
		return limit{refusal("unfinished uploads take more than " + u.MaxPending.String()), "max_pending"}
	}
	u.size = size
	return nil
}

// ReadAt serves clients that open a file for reading and writing.
func (u *upload) ReadAt(p []byte, offset int64) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	n, err := u.spool.ReadAt(p, offset)
	return n, u.answerRead(err)
}

func (u *upload) stat() entry {
	u.mu.Lock()
	defer u.mu.Unlock()
	return entry{name: path.Base(u.name), size: u.shownSize(), modified: u.modified}
}

func (u *upload) shownSize() int64 {
	if u.base != nil {
		return u.appendedSize()
	}
	return u.size
}

// confirm notes that the client has seen how long the file is.
func (u *upload) confirm() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.evidence.confirmed = u.shownSize()
}

func (u *upload) set(which sftp.FileAttrFlags, to *sftp.FileStat) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if which.Acmodtime {
		u.modified = to.ModTime()
	}
	if which.Size && u.fault == nil {
		u.fault = u.resize(int64(to.Size))
		u.written = u.written.below(u.size)
		u.evidence.confirmed, u.evidence.announced = u.size, 0
		u.beneath = min(u.beneath, u.size)
		u.appended = u.appended && u.size >= u.resumed.Size()
	}
	return u.fault
}

// TransferError is how the library tells a lost connection from a close, since it calls Close for both.
func (u *upload) TransferError(error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fault = cmp.Or(u.fault, error(refusal("the connection ended before the file was closed")))
}

// Close is the client's question whether we have the file.
func (u *upload) Close() error {
	defer u.work()()
	defer u.end()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.fault == nil && u.size < u.beneath {
		if u.size == 0 {
			return nil // the client has changed nothing
		}
		u.fault = refusal("the file was taken when it was closed, so no part of it can be changed; send all of it again")
	}
	if u.fault == nil && u.base != nil {
		u.fault = u.joinToBase()
	}
	if missing := u.written.firstGap(); u.fault == nil && missing < u.size {
		u.fault = refusal(fmt.Sprintf("the file has a gap at byte %d; send it again from the start", missing))
	}
	if u.fault == nil {
		u.fault = u.keep()
	}
	if u.fault != nil {
		u.doubtResumed()
		u.reportRefused(u.name, u.fault)
	}
	return u.answer(u.fault)
}

// doubtResumed marks the waiting upload that the client has failed to finish, so that a rename alone does not pass it on.
func (u *upload) doubtResumed() {
	if u.resumed == nil || u.exempt() || len(u.written) == 0 {
		return
	}
	defer u.names.lock(u.name)()
	waiting, err := u.tree.Lstat(u.name)
	if err != nil || !waiting.ModTime().Equal(u.resumed.ModTime()) {
		return
	}
	if err := u.tree.Chmod(u.name, doubtedMode); err != nil {
		u.env.Log.Warn("cannot mark an upload as unfinished", "user", u.Username, "name", u.name, "error", err)
	}
}

func (u *upload) content() *io.SectionReader { return io.NewSectionReader(u.spool, 0, u.size) }

func (u *upload) keep() error {
	v := u.judge()
	u.noteBlock(u.ctx, u.evidence.block())
	if u.isTemporary(u.name) || v == unchecked {
		return u.keepWaiting(v)
	}
	defer u.names.lock(u.name)()
	old := u.extended()
	if old == nil && u.resumed != nil {
		if err := u.makeRoom(u.ctx, u.name); err != nil {
			return err
		}
	}
	file := u.file(u.name)
	file.Body = u.content()
	if err := u.accept(u.ctx, flow.Arrival{Files: []flow.File{file}}, u.content(), v); err != nil {
		return err
	}
	u.delivered.add(u.connection, u.name, u.size, u.modified)
	if old != nil {
		u.dropTaken(u.name, old)
	}
	return nil
}

func (u *upload) keepWaiting(v verdict) error {
	fitsSlot := v == whole && u.resumed == nil && u.spool.inMemory() && u.small.hasRoom()
	if !fitsSlot {
		if err := u.syncSpool(v); err != nil {
			return err
		}
	}
	defer u.names.lock(u.name)()
	if old := u.extended(); old != nil {
		if err := u.drop(u.name, old); err != nil {
			return err
		}
	}
	if err := u.makeRoom(u.ctx, u.name); err != nil {
		return err
	}
	if !u.entries.take(1, maxEntries) {
		return errTooManyEntries
	}
	var err error
	if fitsSlot {
		err = u.putInSlot(u.name, u.spool.data[:u.size])
	} else {
		err = u.putInTree(u.spool.file.Name(), u.name, time.Now())
	}
	if err != nil {
		u.entries.give(1)
		return err
	}
	u.delivered.forget(u.name)
	u.size = 0 // its bytes stay pending
	if v == unchecked {
		return u.awaitCheck(u.name)
	}
	return nil
}

// syncSpool leaves the spool as a closed file that is fit for the tree.
func (u *upload) syncSpool(v verdict) error {
	file, err := u.spool.toFile()
	if err == nil && v != whole {
		err = file.Chmod(doubtedMode)
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(u.size), file.Sync(), file.Close())
}

// extended returns the waiting upload of which this one has every byte, or nil.
func (u *upload) extended() fs.FileInfo {
	if !u.appended {
		return nil
	}
	old, err := u.tree.Lstat(u.name)
	if err != nil || !old.ModTime().Equal(u.resumed.ModTime()) {
		return nil
	}
	return old
}

func (u *upload) end() {
	u.spool.drop()
	if u.base != nil {
		u.base.Close()
	}
	u.pending.give(u.size)
	u.uploads.Delete(u.name)
	u.handles.give(1)
	u.writing.Add(-1)
	u.uploading.Add(-1)
}
