package smime

import (
	"bufio"
	"bytes"
	"io"
)

// A Body is content of a known size that can be written any number of times.
type Body struct {
	Size  int64
	Write func(io.Writer) error
}

// Bytes returns data as a body.
func Bytes(data []byte) Body {
	return Body{int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

func join(bodies ...Body) (joined Body) {
	for _, b := range bodies {
		joined.Size += b.Size
	}
	joined.Write = func(w io.Writer) error {
		for _, b := range bodies {
			if err := b.Write(w); err != nil {
				return err
			}
		}
		return nil
	}
	return joined
}

// inMemory is the size up to which content is held rather than streamed or spooled.
const inMemory = 256 << 10

// Open returns the body as a stream, which the caller closes.
func (b Body) Open() (io.ReadCloser, error) {
	if b.Size <= inMemory {
		buffer := bytes.NewBuffer(make([]byte, 0, b.Size))
		if err := b.Write(buffer); err != nil {
			return nil, err
		}
		return io.NopCloser(buffer), nil
	}
	r, w := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(w, inMemory)
		err := b.Write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		w.CloseWithError(err)
	}()
	return r, nil
}
