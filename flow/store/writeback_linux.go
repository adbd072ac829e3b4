package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the disk begin on what is written so far, so that the sync at the end is short.
// It promises nothing, and leaves errors to that sync.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
