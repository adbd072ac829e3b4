package folder

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

// lstat describes a name in dir, or a path if dir is nil.
func lstat(dir *os.File, name string) (details, error) {
	var s unix.Stat_t
	err := unix.Fstatat(descriptor(dir), name, &s, unix.AT_SYMLINK_NOFOLLOW)
	return details{
		kind: kindOf(uint32(s.Mode)), mode: os.FileMode(s.Mode).Perm(), size: s.Size, device: uint64(s.Dev), inode: s.Ino,
		modified: s.Mtim.Nano(), changed: s.Ctim.Nano(), born: s.Btim.Nano(),
	}, err
}

func renameExclusive(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }

func isLocal(dir string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return false
	}
	kind := unix.ByteSliceToString(stat.Fstypename[:])
	return kind == "apfs" || kind == "hfs"
}

// macOS tells only root who has a file open.
func askWriters(string, files.Entry) files.Writers { return files.UnknownWriters }

func deviceOf(path string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return uint64(stat.Dev), err
}
