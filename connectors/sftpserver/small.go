package sftpserver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// mostSlots bounds one user's slots. Further uploads go straight into the tree.
const mostSlots = 64

// A smallUpload is whole and closed, and waits for its rename in a slot and not in the tree.
//
// The rename mostly comes at once, and a file of its own would cost more than all else: a creation, two syncs and a
// removal. Any request but that rename or a stat first moves the upload into the tree, so nothing else need know of slots.
type smallUpload struct {
	name   string
	closed time.Time
	data   []byte
	slot   slot
}

func (u *smallUpload) entry() entry {
	return entry{name: path.Base(u.name), size: int64(len(u.data)), modified: u.closed}
}

// smallUploads are those of one user. Only a request that has locked a name adds or removes its upload.
type smallUploads struct {
	mu sync.Mutex
	// waiting is by the name in lower case, since some disks ignore case.
	waiting map[string]*smallUpload
	spare   []slot
}

// like returns the upload of that name in any letter case, or nil.
func (s *smallUploads) like(name string) *smallUpload {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting[strings.ToLower(name)]
}

func (s *smallUploads) find(name string) *smallUpload {
	if u := s.like(name); u != nil && u.name == name {
		return u
	}
	return nil
}

func (s *smallUploads) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting) < mostSlots
}

func (s *smallUploads) takeSlot(dir string) (slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spare) == 0 {
		return newSlot(dir)
	}
	taken := s.spare[0]
	s.spare = s.spare[1:]
	return taken, nil
}

func (s *smallUploads) add(u *smallUpload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[strings.ToLower(u.name)] = u
}

// remove keeps the upload's slot for the next.
func (s *smallUploads) remove(u *smallUpload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, strings.ToLower(u.name))
	s.spare = append(s.spare, u.slot)
}

func (s *smallUploads) all() []*smallUpload {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.waiting))
}

func (s *smallUploads) removeSpareSlots() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spare := range s.spare {
		spare.remove()
	}
	s.spare = nil
}

// putInSlot is putInTree for an upload that is in memory.
func (a *account) putInSlot(name string, data []byte) error {
	if dir := path.Dir(name); dir != "." {
		if _, err := a.tree.Lstat(dir); err != nil {
			return err
		}
	}
	taken, err := a.small.takeSlot(a.waitingDir())
	if err != nil {
		return err
	}
	u := &smallUpload{name: name, closed: time.Now(), data: data, slot: taken}
	if err := taken.fill(slotRecord{User: a.Username, Name: []byte(name), Closed: u.closed.UnixNano(), Data: data}); err != nil {
		taken.remove()
		return err
	}
	a.small.add(u)
	return nil
}

// releaseSmall is release for an upload in a slot.
func (a *account) releaseSmall(ctx context.Context, u *smallUpload, to string) error {
	file := a.file(to)
	file.Body = bytes.NewReader(u.data)
	arrival := flow.Arrival{Files: []flow.File{file}, Key: a.key(u.name, u.entry(), sha256.Sum256(u.data))}
	if err := a.accept(ctx, arrival, io.NewSectionReader(bytes.NewReader(u.data), 0, int64(len(u.data))), whole); err != nil {
		return err
	}
	_ = u.slot.empty() // if it stays full, the next start knows its key
	a.small.remove(u)
	a.entries.give(1)
	a.pending.give(int64(len(u.data)))
	return nil
}

// leaveSlot moves any small upload of a name into the tree. The caller has locked the name.
func (a *account) leaveSlot(name string) error {
	u := a.small.like(name)
	if u == nil {
		return nil
	}
	if err := a.writeToTree(u); err != nil {
		return err
	}
	// Unless this is synced, a power cut could bring back an upload that the client then deletes or replaces.
	if err := errors.Join(u.slot.empty(), u.slot.Sync()); err != nil {
		return err
	}
	a.small.remove(u)
	return nil
}

func (a *account) writeToTree(u *smallUpload) error {
	copied := spool{dir: a.openDir(), data: u.data}
	defer copied.drop()
	file, err := copied.toFile()
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close(), a.tree.MkdirAll(path.Dir(u.name), 0o700)); err != nil {
		return err
	}
	return a.putInTree(file.Name(), u.name, u.closed)
}

// leaveSlots is leaveSlot for all names. The caller has locked none.
func (a *account) leaveSlots() (err error) {
	for _, u := range a.small.all() {
		unlock := a.names.lock(u.name)
		err = errors.Join(err, a.leaveSlot(u.name))
		unlock()
	}
	a.small.removeSpareSlots()
	return err
}

// closeSlots leaves in their slots, for the next start, any uploads that cannot be moved into the tree.
func (a *account) closeSlots() {
	if err := a.leaveSlots(); err != nil {
		a.env.Log.Warn("cannot move uploads out of their slots", "user", a.Username, "error", err)
	}
	for _, u := range a.small.all() {
		u.slot.Close()
	}
}

// recoverSlot moves an upload that a crash has left in a slot into the tree, unless it is a job or is there already.
func (a *account) recoverSlot(ctx context.Context, file string, record slotRecord) error {
	u := &smallUpload{name: string(record.Name), closed: time.Unix(0, record.Closed), data: record.Data}
	jobs, err := a.in.Lookup(ctx, a.key(u.name, u.entry(), sha256.Sum256(u.data)))
	if err != nil {
		return err
	}
	inTree, err := a.tree.Lstat(u.name)
	isInTree := err == nil && inTree.ModTime().Equal(u.closed)
	if len(jobs) == 0 && !isInTree {
		if err := a.makeRoom(ctx, u.name); err != nil {
			return err
		}
		if err := a.writeToTree(u); err != nil {
			return err
		}
		a.entries.used.Add(1)
		a.pending.used.Add(int64(len(u.data)))
	}
	return errors.Join(os.Remove(file), syncOpened(os.Open, filepath.Dir(file)))
}
