package folder

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

// lstat describes a name in dir, or a path if dir is nil.
func lstat(dir *os.File, name string) (details, error) {
	var x unix.Statx_t
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Statx(descriptor(dir), name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x)
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	f := details{
		kind: kindOf(uint32(x.Mode)), mode: os.FileMode(x.Mode).Perm(), size: int64(x.Size), modified: nanos(x.Mtime), changed: nanos(x.Ctime),
		device: unix.Mkdev(x.Dev_major, x.Dev_minor), inode: x.Ino,
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		f.born = nanos(x.Btime)
	}
	return f, err
}

// deviceOf also tells two mounts of one device apart, since Linux 5.8.
func deviceOf(path string) (uint64, error) {
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &x)
	return unix.Mkdev(x.Dev_major, x.Dev_minor) ^ x.Mnt_id<<32, err
}

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return errors.ErrUnsupported
	}
	return err
}

func isLocal(dir string) bool {
	const zfs = 0x2fc12fc1
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	kind := uint32(stat.Type)
	return journals(kind) || kind == zfs || kind == unix.TMPFS_MAGIC || kind == unix.OVERLAYFS_SUPER_MAGIC
}

// journals names the local file systems on which syncfs is as good as a sync of each file.
func journals(kind uint32) bool {
	return kind == unix.EXT4_SUPER_MAGIC || kind == unix.XFS_SUPER_MAGIC || kind == unix.BTRFS_SUPER_MAGIC || kind == unix.F2FS_SUPER_MAGIC
}

// syncDisk syncs all of the file system that holds f, and says whether that worked.
func syncDisk(f *os.File) bool {
	var stat unix.Statfs_t
	fd := int(f.Fd())
	return unix.Fstatfs(fd, &stat) == nil && journals(uint32(stat.Type)) && unix.Syncfs(fd) == nil
}

// writeError reports a failure to write f's own data, which syncfs may have told to somebody else.
func writeError(f *os.File) error {
	return unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_AFTER)
}

// askWriters asks for a read lease, which Linux refuses while the file is open for writing, and which ends
// with the close. Only the file's owner, or a process with CAP_LEASE, is told. A share refuses for other
// reasons too.
func askWriters(path string, e files.Entry) files.Writers {
	if !onLocalDisk(e) {
		return files.UnknownWriters
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return files.UnknownWriters
	}
	defer unix.Close(fd)
	switch _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return files.NoWriters
	case errors.Is(err, unix.EAGAIN):
		return files.SomeWriters
	}
	return files.UnknownWriters
}
