package sftp

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/pkg/sftp"

	"github.com/waybill-flow/waybill/connectors/internal/files"
)

const (
	// A file over smallDownload is read in blocks of downloadBlock, one being fetched while the last
	// is stored, and only largeDownloads such files at once.
	smallDownload  = 256 << 10
	downloadBlock  = 2 << 20
	largeDownloads = 4
)

// Open never looks at the open file, which a mailbox that hands out each file once may not allow.
func (r *remote) Open(ctx context.Context, file string, size int64) (_ io.ReadCloser, err error) {
	d := &download{ctx: ctx, size: size, block: downloadBlock}
	defer func() {
		if err != nil {
			d.leave()
		}
	}()
	places := []chan struct{}{r.large, r.handles}
	if size <= smallDownload {
		places, d.block = places[1:], smallDownload
	}
	for _, place := range places {
		if err := r.enter(ctx, place); err != nil {
			return nil, err
		}
		d.places = append(d.places, place)
	}
	if d.link, d.file, err = r.open(ctx, file, os.O_RDONLY); err != nil {
		return nil, err
	}
	d.fetch(nil)
	return d, nil
}

type download struct {
	ctx    context.Context
	link   *link
	file   *sftp.File
	places []chan struct{}

	size, offset, block int64
	// coming is the block that is being fetched. Of held, unread is what Read has yet to return.
	coming       *block
	held, unread []byte
	end          error
}

type block struct {
	data  []byte
	short bool
	done  chan error
}

// fetch begins to read the next block. Past the listed size it goes on until the server says that
// the file ends.
func (d *download) fetch(buffer []byte) {
	length := min(d.size-d.offset, d.block)
	if length <= 0 {
		length = min(1+d.offset-d.size, packet)
	}
	if int64(cap(buffer)) < length {
		buffer = make([]byte, length)
	}
	b, offset := &block{data: buffer[:length], done: make(chan error, 1)}, d.offset
	d.coming = b
	go func() {
		n, err := d.file.ReadAt(b.data, offset)
		b.data, b.short = b.data[:n], err == io.EOF //nolint:errorlint // a lost connection may wrap io.EOF
		if b.short {
			err = nil
		}
		b.done <- err
	}()
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.end != nil {
			return 0, d.end
		}
		b := d.coming
		if d.end = d.link.await(d.ctx, b.done, nil); d.end != nil {
			continue
		}
		if len(b.data) == 0 {
			d.end = io.EOF
			continue
		}
		if b.short {
			d.block = packet // the library takes a short answer for the end, except in a single packet
		}
		d.offset += int64(len(b.data))
		d.fetch(d.held)
		d.held, d.unread = b.data, b.data
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) Close() error {
	defer d.leave()
	defer d.link.release()
	if d.ctx.Err() != nil || errors.Is(d.end, files.ErrNoAnswer) {
		go d.file.Close()
		return nil
	}
	return d.link.call(d.ctx, d.file.Close)
}

func (d *download) leave() {
	for _, place := range d.places {
		<-place
	}
}
