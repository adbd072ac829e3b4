package folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

// A disk is this machine's file system, as seen from one connector's folder.
type disk struct {
	root   string
	state  flow.State
	syncer *syncer
	// system has the tables of mounts.
	system fs.FS

	mounting sync.Mutex
	// device is the one on which root was last found, or nil.
	device atomic.Pointer[uint64]
	// local says by device whether it is this machine's own, so that its times come from our clock.
	local sync.Map
	// listTime is how long the last listing of root took.
	listTime atomic.Int64
}

func newDisk(root string, env flow.Env) *disk {
	return &disk{
		root: filepath.Clean(root), state: env.State, system: os.DirFS("/"),
		syncer: flow.Shared(env.Commons, syncerKey{}, newSyncer),
	}
}

func (d *disk) URL(path string) string { return path }

// details is what a system tells of a file. Numbers that it does not tell are zero.
type details struct {
	kind                    files.Kind
	size                    int64
	mode                    fs.FileMode
	modified, changed, born int64 // Unix nanoseconds
	device, inode           uint64
}

// entry tells a file that was dropped again from the first by its inode and time of birth. It uses
// neither on a share, where they may change with a new mount and come from another clock.
func (d *disk) entry(dir, name string, f details) files.Entry {
	e := files.Entry{Name: name, Kind: f.kind, Size: f.size, Mode: f.mode, Modified: time.Unix(0, f.modified)}
	local, known := d.local.Load(f.device)
	if !known && f.kind == files.File {
		local, _ = d.local.LoadOrStore(f.device, isLocal(dir))
	}
	version := append(strconv.AppendInt(make([]byte, 0, 64), f.size, 10), '-')
	version = strconv.AppendInt(version, f.modified, 36)
	if local == true {
		version = strconv.AppendUint(append(version, '-'), f.inode, 36)
		version = strconv.AppendInt(append(version, '-'), f.born, 36)
		e.ID, e.IDReused = f.inode^uint64(f.born), f.born == 0
		if f.changed != 0 {
			e.Changed = time.Unix(0, f.changed)
		}
		addIdentity(dir, &e)
	}
	e.Version = string(version)
	return e
}

// SameVersion implements files.VersionMatcher. A copy has the size and time, but another inode.
func (*disk) SameVersion(was, now string) bool { return sizeAndTime(was) == sizeAndTime(now) }

func sizeAndTime(version string) [2]string {
	size, rest, _ := strings.Cut(version, "-")
	modified, _, _ := strings.Cut(strings.TrimPrefix(rest, "-"), "-")
	return [2]string{size, modified}
}

func (d *disk) Stat(_ context.Context, path string) (files.Entry, error) {
	f, err := lstat(nil, path)
	if err != nil {
		return files.Entry{}, err
	}
	return d.entry(filepath.Dir(path), filepath.Base(path), f), nil
}

func (d *disk) Open(_ context.Context, path string, _ int64) (io.ReadCloser, error) {
	return openFile(path, os.O_RDONLY, 0)
}

func (d *disk) Remove(_ context.Context, path string) error { return localfile.Remove(path) }

func (d *disk) Replace(_ context.Context, from, to string) error {
	return withoutPaths(localfile.Replace(from, to))
}

func (d *disk) Rename(ctx context.Context, from, to string) error {
	err := withoutPaths(renameNoReplace(from, to))
	if errors.Is(err, errOtherDisk) {
		return d.carry(ctx, from, to)
	}
	return err
}

// carry moves a file to another disk.
func (d *disk) carry(ctx context.Context, from, to string) error {
	original, err := openFile(from, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer original.Close()
	info, err := original.Stat()
	if err != nil {
		return err
	}
	before, err := d.Stat(ctx, from)
	if err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(to), ".waybill-"+before.Version+".tmp")
	defer os.Remove(temp)
	if err := d.write(ctx, temp, original, info.Size(), os.O_TRUNC, info.Mode().Perm()); err != nil {
		return err
	}
	_ = os.Chtimes(temp, time.Time{}, info.ModTime()) // some shares keep no times
	if err := withoutPaths(renameNoReplace(temp, to)); err != nil {
		return err
	}
	err = d.Sync(ctx, filepath.Dir(to))
	if err == nil {
		original.Close()
		if now, _ := d.Stat(ctx, from); now.Version == before.Version {
			err = localfile.Remove(from)
		}
	}
	if err != nil {
		_ = localfile.Remove(to) // or each further try would leave a copy
	}
	return err
}

func withoutPaths(err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return link.Err
	}
	return err
}

// Mkdir syncs each folder that gains an entry, or a power cut could take the new one away with its files.
func (d *disk) Mkdir(ctx context.Context, dir string) error {
	dir = filepath.FromSlash(dir)
	top := nearestExisting(dir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for ; dir != top; dir = filepath.Dir(dir) {
		if err := d.Sync(ctx, filepath.Dir(dir)); err != nil {
			return err
		}
	}
	return nil
}

func (d *disk) Write(ctx context.Context, path string, body io.Reader, size int64, exclusive bool) error {
	if exclusive {
		return d.write(ctx, path, body, size, os.O_EXCL, 0o666)
	}
	return d.write(ctx, path, body, size, os.O_TRUNC, 0o666)
}

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func (d *disk) write(ctx context.Context, path string, body io.Reader, size int64, flag int, perm fs.FileMode) error {
	small := size <= smallFile
	if small {
		d.syncer.coming.Add(1)
	}
	f, err := openFile(path, os.O_WRONLY|os.O_CREATE|flag, perm)
	if err == nil {
		defer f.Close()
		err = copyTo(ctx, f, body)
	}
	if small {
		d.syncer.arrived()
	}
	if err != nil {
		return err
	}
	if small {
		err = d.syncer.sync(f, filepath.Dir(path))
	} else {
		err = f.Sync()
		if err == nil {
			err = d.Sync(ctx, filepath.Dir(path))
		}
	}
	if err != nil {
		return err
	}
	return f.Close()
}

func copyTo(ctx context.Context, f *os.File, body io.Reader) error {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	for ; ctx.Err() == nil; flow.Progress(ctx) {
		// Flushing as we go keeps the last sync, during which nothing shows progress, short.
		const stretch = 64 << 20
		n, err := io.CopyBuffer(stoppable{ctx, f}, io.LimitReader(body, stretch), buffer[:])
		if err != nil || n < stretch {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

type stoppable struct {
	ctx context.Context
	w   io.Writer
}

func (s stoppable) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.w.Write(p)
}

func (d *disk) Sync(_ context.Context, dir string) error {
	return d.syncer.sync(nil, filepath.FromSlash(dir))
}
