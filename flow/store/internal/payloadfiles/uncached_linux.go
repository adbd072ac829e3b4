package payloadfiles

import (
	"os"

	"golang.org/x/sys/unix"
)

// releaseCache starts to write the changed pages of a range, and frees the others.
func releaseCache(file *os.File, offset, length int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, length, unix.FADV_DONTNEED) // the sync reports what could not be written
}
