package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store/internal/payloadfiles"
)

func (s *Store) openPayloadFiles() (payloadfiles.Storage, error) {
	if strings.HasPrefix(s.opts.Payloads, "s3://") {
		s.disk.Folders = []string{s.opts.Dir}
		return payloadfiles.OpenS3(s.opts.Payloads, filepath.Join(s.opts.Dir, "payload-spool"), &s.disk)
	}
	dir := cmp.Or(s.opts.Payloads, filepath.Join(s.opts.Dir, "payloads"))
	if !s.opts.Scratch {
		s.disk.Folders = []string{s.opts.Dir, dir}
	}
	return payloadfiles.OpenFolder(dir, &s.disk, s.opts.Scratch)
}

// writeFile stores a body under a new name. Errors of the storage have flow.ErrUnavailable in their chain.
func (s *Store) writeFile(body io.Reader) (blob, error) {
	name := payloadfiles.NewName()
	source := &countingReader{Reader: body}
	hashed := newHashingReader(source)
	err := s.files.Put(name, hashed)
	switch {
	case source.err != nil:
		s.files.Remove(name) // the storage may take a body that broke off for a short one
		return blob{}, source.err
	case errors.Is(err, flow.ErrUnavailable):
		return blob{}, err
	case err != nil:
		return blob{}, fmt.Errorf("%w: cannot store the payload: %w", flow.ErrUnavailable, err)
	}
	return blob{File: name, Bytes: source.n, Sum: [32]byte(hashed.sum.Sum(nil)), CRC: hashed.crc.Sum32()}, nil
}

// countingReader also keeps its reader's error apart from the storage's.
type countingReader struct {
	io.Reader
	n   int64
	err error
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.n += int64(n)
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}
