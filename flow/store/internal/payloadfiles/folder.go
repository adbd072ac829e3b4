package payloadfiles

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store/internal/disk"
)

// listPage is how many names are read from the folder at once.
const listPage = 500

// A folderStorage syncs each file, and the folder, before Put returns.
type folderStorage struct {
	dir     string
	meter   *disk.Meter
	scratch bool
}

// OpenFolder keeps payloads in a folder, which it makes if it is missing. With scratch nothing is synced.
func OpenFolder(dir string, meter *disk.Meter, scratch bool) (Storage, error) {
	err := os.MkdirAll(dir, 0o700)
	if err == nil && !scratch {
		err = disk.SyncNewFolder(dir)
	}
	return folderStorage{dir, meter, scratch}, err
}

func (f folderStorage) Locate(name string) string { return filepath.Join(f.dir, name) }

func (f folderStorage) Open(name string) (flow.PayloadReader, error) {
	file, err := os.Open(f.Locate(name))
	if err != nil {
		return nil, err
	}
	return &uncachedFile{file: file}, nil
}

func (f folderStorage) Remove(name string) { _ = os.Remove(f.Locate(name)) }

func (f folderStorage) Put(name string, body io.Reader) error {
	file, err := os.OpenFile(f.Locate(name), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f.meter.Guard(&uncachedFile{file: file}), body)
	if err == nil && !f.scratch {
		err = errors.Join(file.Sync(), disk.SyncFolder(f.dir))
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		f.Remove(name)
	}
	return err
}

func (f folderStorage) List(context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		folder, err := os.Open(f.dir)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		defer folder.Close()
		for {
			files, err := folder.Readdir(listPage)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, file := range files {
				if strings.HasSuffix(file.Name(), suffix) && !yield(Entry{file.Name(), file.ModTime()}, nil) {
					return
				}
			}
		}
	}
}
