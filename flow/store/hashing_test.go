package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestLargeBodiesAreCopiedAndHashedWhole(t *testing.T) {
	const many = hashAsideFrom + 3*asideBlocks*asideBlock + 5
	var all sync.WaitGroup
	// There are more of them than may hash aside.
	for _, size := range []int{hashAsideFrom - 1, hashAsideFrom, hashAsideFrom + 1, many, many, many, many, many, many} {
		all.Go(func() {
			data := noise(size)
			r := newHashingReader(iotest.DataErrReader(bytes.NewReader(data)))
			var copied bytes.Buffer
			n, err := io.Copy(&copied, r)
			if err != nil || n != int64(size) || !bytes.Equal(copied.Bytes(), data) {
				t.Errorf("%d of %d bytes were copied, or wrong ones: %v", n, size, err)
			}
			if [32]byte(r.sum.Sum(nil)) != sha256.Sum256(data) || r.crc.Sum32() != crc32.Checksum(data, castagnoli) {
				t.Errorf("the sums of %d bytes are wrong", size)
			}
		})
	}
	all.Wait()
}

func TestAFaultLateInALargeBodyEndsItsCopy(t *testing.T) {
	data := noise(3 * hashAsideFrom)
	cut := io.MultiReader(bytes.NewReader(data), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := io.Copy(io.Discard, newHashingReader(cut)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a body that broke off gave %v", err)
	}
	disk, file := io.Pipe()
	go func() {
		_, _ = io.CopyN(io.Discard, disk, 2*hashAsideFrom)
		disk.Close()
	}()
	if _, err := io.Copy(file, newHashingReader(bytes.NewReader(data))); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a disk that failed gave %v", err)
	}
}
