//go:build unix

package store

import "golang.org/x/sys/unix"

func diskOf(dir string) (Disk, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	block := uint64(fs.Bsize)
	return Disk{Free: int64(fs.Bavail * block), Total: int64(fs.Blocks * block)}, err
}
