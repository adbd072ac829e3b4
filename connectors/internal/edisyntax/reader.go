package edisyntax

import (
	"bytes"
	"cmp"
	"io"
	"strconv"
)

// The most that one segment may hold.
const (
	MaxSegment = 1 << 20
	MaxBinary  = 128 << 20
)

const (
	bufferSize = 32 << 10
	// lookahead is enough to see a whole ISA, or a UNA and the start of its UNB.
	lookahead = 512
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// A Reader reads segments, and learns the separators from the start of each interchange. It holds one
// segment at a time.
type Reader struct {
	// Assumed gives the separators that a document without an envelope does not show. It may be nil.
	Assumed *Syntax

	source io.Reader
	// unread is the end of what has been read into buffer, and offset its place in the source.
	buffer, unread []byte
	offset         int64
	// sourceErr is how the source has ended.
	sourceErr error
	// syntax is nil outside an interchange.
	syntax  *Syntax
	marked  bool
	segment Segment
	// joined holds a segment that cannot be handed out as it lies in the buffer.
	joined []byte
	// lineEndAt is where in joined the segment's first line end was left out, or 0.
	lineEndAt int
	// ranOut says that the source has ended inside a segment.
	ranOut bool
}

// NewReader reads from the start of a file.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, buffer: make([]byte, bufferSize)}
}

// NewReaderAt reads the stretch of a file from start to end as if it were all, but gives offsets in the file.
func NewReaderAt(file io.ReaderAt, start, end int64) *Reader {
	r := NewReader(io.NewSectionReader(file, start, end-start))
	r.offset = start
	return r
}

// Reset has r read a part of an interchange whose syntax is known.
func (r *Reader) Reset(source io.Reader, syntax *Syntax) {
	*r = Reader{source: source, syntax: syntax, buffer: r.buffer, joined: r.joined}
}

// Offset is how much of the source lies behind.
func (r *Reader) Offset() int64 { return r.offset }

// Next returns a segment, which is valid until the next call, or io.EOF. After an [Error], only Skip goes on.
func (r *Reader) Next() (*Segment, error) {
	r.skipFiller()
	if len(r.unread) == 0 {
		return nil, r.sourceErr
	}
	start := r.offset
	r.lineEndAt = 0
	var err error
	if r.syntax == nil || startsInterchange(r.unread) {
		err = r.learnSyntax()
	}
	var data []byte
	if err == nil {
		data, err = r.readSegment()
	}
	if r.sourceErr != nil && r.sourceErr != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
		return nil, r.sourceErr
	}
	if err != nil {
		return nil, err
	}
	r.segment = Segment{Syntax: r.syntax, Data: data, Tag: tagOf(data), Start: start, End: r.offset}
	r.segment.Wrapped = r.lineEndAt > 0 && r.lineEndAt < len(data)
	r.segment.Unterminated = r.ranOut && !r.syntax.endsAtLineEnd()
	switch string(r.segment.Tag) {
	case "UNB":
		r.learnFromUNB(r.segment.Values())
	case "IEA", "UNZ":
		r.syntax, r.marked = nil, false
	}
	return &r.segment, nil
}

// Skip passes over text that cannot be read, up to the next interchange or the end.
func (r *Reader) Skip() {
	r.syntax = nil
	for r.fill(lookahead); len(r.unread) > 0; r.fill(lookahead) {
		r.advance(1)
		if len(r.unread) > 0 && startsInterchange(r.unread) {
			return
		}
	}
}

// fill reads until n bytes are unread, or the source has ended.
func (r *Reader) fill(n int) {
	if len(r.unread) >= n || r.sourceErr != nil {
		return
	}
	have := copy(r.buffer, r.unread)
	for have < n && r.sourceErr == nil {
		var read int
		read, r.sourceErr = r.source.Read(r.buffer[have:])
		have += read
	}
	r.unread = r.buffer[:have]
}

func (r *Reader) advance(n int) {
	r.unread = r.unread[n:]
	r.offset += int64(n)
}

// skipFiller passes over what may stand between segments: padding, a DOS end-of-file mark, empty segments.
func (r *Reader) skipFiller() {
	for r.fill(lookahead); len(r.unread) > 0; r.fill(lookahead) {
		switch c := r.unread[0]; {
		case isAlphanumeric(c):
			return
		case isLineEnd(c) || c == ' ' || c == '\t' || c == 0 || c == 0x1a:
			r.advance(1)
		case bytes.HasPrefix(r.unread, byteOrderMark):
			r.advance(len(byteOrderMark))
			r.marked = true
		case r.segment.Syntax != nil && bytes.HasPrefix(r.unread, []byte(r.segment.Syntax.Terminator)):
			r.advance(len(r.segment.Syntax.Terminator))
		default:
			return
		}
	}
}

func (r *Reader) readSegment() ([]byte, error) {
	if r.syntax.Standard == X12 && len(r.unread) > 0 && r.unread[0] == 'B' {
		if head, size, isBinary := r.binaryHead(); isBinary {
			return r.readBinary(head, size)
		}
	}
	end := bytes.Index(r.unread, []byte(r.syntax.Terminator))
	if end >= 0 {
		data := bytes.TrimRight(r.unread[:end], "\r")
		if !hasLineEnd(data) && !r.syntax.endsReleased(data) {
			r.advance(end + len(r.syntax.Terminator))
			r.skipLineEnd()
			return data, nil
		}
	}
	r.joined = r.joined[:0]
	return r.readRest(MaxSegment)
}

func hasLineEnd(data []byte) bool {
	return bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0
}

// skipLineEnd does not fill the buffer, in which the segment may lie.
func (r *Reader) skipLineEnd() {
	for len(r.unread) > 0 && isLineEnd(r.unread[0]) {
		r.advance(1)
	}
}

// readRest adds to r.joined up to the terminator. The last segment of a file needs none.
func (r *Reader) readRest(limit int) ([]byte, error) {
	syntax, start := r.syntax, len(r.joined)
	terminator := []byte(syntax.Terminator)
	// Bytes before literal stand for themselves, since a terminator among them was released.
	literal := start
	for r.fill(1); len(r.unread) > 0; r.fill(1) {
		c := r.unread[0]
		r.advance(1)
		if isLineEnd(c) && c != terminator[0] {
			r.lineEndAt = cmp.Or(r.lineEndAt, len(r.joined))
			continue
		}
		r.joined = append(r.joined, c)
		if len(r.joined) > limit {
			return nil, faultf("a segment has no terminator %q within %d MiB", syntax.Terminator, MaxSegment>>20)
		}
		if c != terminator[len(terminator)-1] || !bytes.HasSuffix(r.joined[literal:], terminator) {
			continue
		}
		data := r.joined[:len(r.joined)-len(terminator)]
		if !syntax.endsReleased(data[literal:]) {
			r.skipLineEnd()
			return data, nil
		}
		literal = len(r.joined)
	}
	r.ranOut = true
	return r.joined[:start+len(bytes.TrimRight(r.joined[start:], " \x00\x1a"))], nil
}

// binaryHead says that the next segment is a BIN or BDS. head is the length of what comes before its size bytes.
func (r *Reader) binaryHead() (head, size int, isBinary bool) {
	position := binaryPosition(string(tagOf(r.unread)))
	if position == 0 {
		return 0, 0, false
	}
	parts := bytes.SplitN(r.unread[:min(len(r.unread), lookahead)], []byte(r.syntax.Element), position+1)
	if len(parts) <= position {
		return 0, 0, false
	}
	for _, part := range parts[:position] {
		head += len(part) + len(r.syntax.Element)
	}
	size, err := strconv.Atoi(string(parts[position-1]))
	return head, size, err == nil && size >= 0 && !bytes.Contains(r.unread[:head], []byte(r.syntax.Terminator))
}

func (r *Reader) readBinary(head, size int) ([]byte, error) {
	if size > MaxBinary {
		return nil, faultf("a binary segment has more than %d MiB", MaxBinary>>20)
	}
	r.joined = r.joined[:0]
	for len(r.joined) < head+size {
		r.fill(1)
		if len(r.unread) == 0 {
			return nil, faultf("the file ends inside a binary segment of %d bytes", size)
		}
		n := min(len(r.unread), head+size-len(r.joined))
		r.joined = append(r.joined, r.unread[:n]...)
		r.advance(n)
	}
	data, err := r.readRest(head + size + MaxSegment)
	if len(data) > head+size {
		return nil, faultf("a binary segment does not end after the %d bytes that it states", size)
	}
	return data, err
}
