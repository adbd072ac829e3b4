package folder

import (
	"crypto/sha256"
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// A folder can be opened only for reading, which allows only shared locks. So each name has a range of
// bytes, each owner locks its own byte in that, and then asks whether any other is locked. Of two that come
// at the same moment both may give way, but never neither.
const (
	nameBits  = 36
	ownerBits = 26
)

// claimName locks in the root folder, which every process can reach and nobody unmounts.
func claimName(name, owner string) (io.Closer, error) {
	return lockRange("/", hashBits(name, nameBits)<<ownerBits, owner)
}

func lockFolder(dir, owner string) (io.Closer, error) { return lockRange(dir, 0, owner) }

func lockRange(dir string, start int64, owner string) (io.Closer, error) {
	folder, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := lockOwnByte(folder.Fd(), start, owner); err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

func lockOwnByte(fd uintptr, start int64, owner string) error {
	own, end := start+hashBits(owner, ownerBits), start+1<<ownerBits
	if err := unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: own, Len: 1}); err != nil {
		return err
	}
	for _, others := range []unix.Flock_t{{Start: start, Len: own - start}, {Start: own + 1, Len: end - own - 1}} {
		if others.Len == 0 { // which would stand for all that follows
			continue
		}
		others.Type = unix.F_WRLCK
		if err := unix.FcntlFlock(fd, unix.F_OFD_GETLK, &others); err != nil {
			return err
		}
		if others.Type != unix.F_UNLCK && others.Len == 1 { // a longer lock is another program's
			return errClaimed
		}
	}
	return nil
}

func hashBits(text string, bits int) int64 {
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]) >> (64 - bits))
}
