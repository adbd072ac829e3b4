package payloadfiles

import (
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/waybill-flow/waybill/flow/store/internal/disk"
)

func TestAPayloadLongerThanItsCachedHeadIsReadAsItWasWritten(t *testing.T) {
	const size = cachedHead + 2*releaseEvery + 1
	storage, err := OpenFolder(t.TempDir(), new(disk.Meter), false)
	if err != nil {
		t.Fatal(err)
	}
	written, read := crc32.NewIEEE(), crc32.NewIEEE()
	if err := storage.Put("large", io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), written)); err != nil {
		t.Fatal(err)
	}
	file, err := storage.Open("large")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	n, err := io.Copy(read, file)
	if err != nil || n != size || read.Sum32() != written.Sum32() {
		t.Errorf("%d of %d bytes were read, or wrong ones: %v", n, size, err)
	}
}
