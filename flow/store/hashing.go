package store

import (
	"crypto/sha256"
	"hash"
	"hash/crc32"
	"io"
	"sync"
)

const (
	// hashAsideFrom is the size from which a payload is hashed on another core while it is written.
	hashAsideFrom = 1 << 20
	asideBlock    = 256 << 10
	asideBlocks   = 4
)

// An asideBuffer is the memory in which one payload is hashed beside its copy.
type asideBuffer [asideBlocks][asideBlock]byte

var (
	// asideBuffers is all such memory, however many uploads there are. It costs nothing until it is used.
	asideBuffers [4]asideBuffer
	freeBuffers  = make(chan *asideBuffer, len(asideBuffers))
)

func init() {
	for i := range asideBuffers {
		freeBuffers <- &asideBuffers[i]
	}
}

// A hashingReader sums up all that is read through it.
type hashingReader struct {
	source io.Reader
	sum    hash.Hash
	crc    hash.Hash32
}

func newHashingReader(source io.Reader) *hashingReader {
	return &hashingReader{source: source, sum: sha256.New(), crc: crc32.New(castagnoli)}
}

func (r *hashingReader) add(p []byte) {
	r.sum.Write(p)
	r.crc.Write(p)
}

func (r *hashingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.add(p[:n])
	return n, err
}

// WriteTo is what io.Copy uses.
func (r *hashingReader) WriteTo(w io.Writer) (written int64, _ error) {
	for {
		n, err := io.Copy(w, io.LimitReader(r, hashAsideFrom))
		written += n
		if err != nil || n < hashAsideFrom {
			return written, err
		}
		select {
		case blocks := <-freeBuffers:
			defer func() { freeBuffers <- blocks }()
			n, err := r.copyAside(w, blocks)
			return written + n, err
		default:
		}
	}
}

// copyAside copies the rest, while another goroutine hashes it.
func (r *hashingReader) copyAside(w io.Writer, blocks *asideBuffer) (written int64, _ error) {
	free, full := make(chan []byte, asideBlocks), make(chan []byte, asideBlocks)
	for i := range blocks {
		free <- blocks[i][:]
	}
	var hashing sync.WaitGroup
	hashing.Go(func() {
		for block := range full {
			r.add(block)
			free <- block[:asideBlock]
		}
	})
	defer hashing.Wait()
	defer close(full)
	for {
		block := <-free
		n, readErr := r.source.Read(block)
		full <- block[:n]
		n, err := w.Write(block[:n])
		written += int64(n)
		switch {
		case err != nil, readErr == io.EOF:
			return written, err
		case readErr != nil:
			return written, readErr
		}
	}
}
