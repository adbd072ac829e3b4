package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// A body is the byte bodyMark, the CRC-32C of the rest, and a record in CBOR. SQLite has no checksums of
// its own. Format 1 stored only the record, which never begins with that byte.
const (
	bodyMark   = 0xff
	bodyHeader = 5
)

var (
	encoder = must(cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.UserBufferEncMode())
	// File names need not be UTF-8.
	decoder = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode())

	bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// encode panics on a type that CBOR cannot hold, which no stored type is.
func encode(value any) []byte {
	buffer := bodyBuffers.Get().(*bytes.Buffer)
	defer bodyBuffers.Put(buffer)
	buffer.Reset()
	buffer.Write([]byte{bodyMark, 0, 0, 0, 0})
	if err := encoder.MarshalToBuffer(value, buffer); err != nil {
		panic(err)
	}
	body := bytes.Clone(buffer.Bytes())
	binary.BigEndian.PutUint32(body[1:], crc32.Checksum(body[bodyHeader:], castagnoli))
	return body
}

func decode(body []byte, into any) error {
	if len(body) < bodyHeader || body[0] != bodyMark {
		return decoder.Unmarshal(body, into)
	}
	if binary.BigEndian.Uint32(body[1:]) != crc32.Checksum(body[bodyHeader:], castagnoli) {
		return errors.New("it does not match its checksum")
	}
	return decoder.Unmarshal(body[bodyHeader:], into)
}

// decoded is a scan destination for a body.
type decoded struct{ into any }

func (d decoded) Scan(column any) error {
	body, _ := column.([]byte)
	if err := decode(body, d.into); err != nil {
		return fmt.Errorf("a stored row is damaged: %w", err)
	}
	return nil
}
