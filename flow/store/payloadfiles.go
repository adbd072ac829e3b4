package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
)

// payloadFiles is the folder of large payloads. A file is synced, with the folder, before a row names it.
type payloadFiles struct {
	dir     string
	scratch bool

	mu       sync.Mutex
	disk     Disk
	measured time.Time
}

func openPayloadFiles(dataDir string, scratch bool) (*payloadFiles, error) {
	f := &payloadFiles{dir: filepath.Join(dataDir, "payloads"), scratch: scratch}
	return f, os.MkdirAll(f.dir, 0o700)
}

func (f *payloadFiles) path(name string) string { return filepath.Join(f.dir, name) }

func (f *payloadFiles) open(name string) (flow.PayloadReader, error) { return os.Open(f.path(name)) }

// remove leaves a file that it cannot remove to the next sweep.
func (f *payloadFiles) remove(name string) { _ = os.Remove(f.path(name)) }

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (f *payloadFiles) write(body io.Reader) (blob, error) {
	content := blob{File: uuid.Must(uuid.NewV7()).String()}
	file, err := os.OpenFile(f.path(content.File), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return blob{}, unavailable(err)
	}
	buffer := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buffer)
	sum, crc := sha256.New(), crc32.New(castagnoli)
	content.Bytes, err = io.CopyBuffer(io.MultiWriter(sum, crc, &guardedWriter{files: f, file: file}), struct{ io.Reader }{body}, buffer[:])
	if err == nil && !f.scratch {
		err = unavailable(errors.Join(file.Sync(), syncFolder(f.dir)))
	}
	if err = errors.Join(err, unavailable(file.Close())); err != nil {
		f.remove(content.File)
		return blob{}, err
	}
	sum.Sum(content.Sum[:0])
	content.CRC = crc.Sum32()
	return content, nil
}

// guardedWriter stops short of the reserve, which the database needs to go on with deliveries.
type guardedWriter struct {
	files     *payloadFiles
	file      *os.File
	unchecked int64
	allowed   int64
}

func (w *guardedWriter) Write(p []byte) (int, error) {
	if w.unchecked += int64(len(p)); w.unchecked > w.allowed {
		disk := w.files.measure(0)
		if disk.Free < disk.Reserve()/2+int64(len(p)) {
			return 0, disk.full()
		}
		w.unchecked, w.allowed = 0, disk.Reserve()/64
	}
	n, err := w.file.Write(p)
	return n, unavailable(err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: cannot store the payload: %w", flow.ErrUnavailable, err)
}

// syncFolders makes a new store's own folders and files survive a power cut.
func (f *payloadFiles) syncFolders() error {
	if f.scratch {
		return nil
	}
	data := filepath.Dir(f.dir)
	if err := syncFolder(filepath.Dir(data)); err != nil && !errors.Is(err, os.ErrPermission) {
		return err
	}
	return syncFolder(data)
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // NTFS journals folders, and refuses to flush them
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
