package payloadfiles

import "os"

const (
	// cachedHead is how much of a payload may stay in the system's cache. The rest would only push out what
	// is of more use, and getting memory for it costs more than reading it again.
	cachedHead = 64 << 20
	// releaseEvery is how much is read or written between two releases of the cache.
	releaseEvery = 8 << 20
)

// An uncachedFile is read or written from its start to its end, and leaves only its head in the cache.
// The disk then also works while the file is still being written, so that its sync finds little to do.
type uncachedFile struct {
	file             *os.File
	offset, released int64
}

func (f *uncachedFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.advance(n)
	return n, err
}

func (f *uncachedFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.advance(n)
	return n, err
}

func (f *uncachedFile) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

func (f *uncachedFile) Close() error { return f.file.Close() }

// advance releases from the head on each time, since pages that were still being written are not let go.
func (f *uncachedFile) advance(n int) {
	f.offset += int64(n)
	if f.offset-max(f.released, cachedHead) >= releaseEvery {
		releaseCache(f.file, cachedHead, f.offset-cachedHead)
		f.released = f.offset
	}
}
