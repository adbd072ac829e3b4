package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"io"

	"github.com/waybill-flow/waybill/flow"
)

// maxValue bounds a row of CSV and a value of JSON, each of which is checked in memory.
const maxValue = flow.Size(16 << 20)

// A text is a member's content without its byte-order mark, which would be garbage in the middle of a file.
type text struct {
	*bufio.Reader
}

// A withoutEndMark drops the Ctrl-Z with which some programs end a file, since others would stop reading the batch there.
type withoutEndMark struct{ from *bufio.Reader }

func dropEndMark(content io.Reader) io.Reader { return withoutEndMark{bufio.NewReader(content)} }

func (r withoutEndMark) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if n == 0 || p[n-1] != 0x1a || err != nil {
		return n, err
	}
	_, err = r.from.Peek(1)
	if err != nil {
		n--
	}
	return n, err
}

func openText(content io.Reader) (text, error) {
	t := text{bufio.NewReader(dropEndMark(content))}
	head, err := t.Peek(3)
	switch {
	case err != nil && err != io.EOF: //nolint:errorlint // a wrapped io.EOF is a failure
		return t, err
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		_, err = t.Discard(3)
		return t, err
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return t, flow.Fail(flow.Rejected, "it is UTF-16, which cannot be joined to other text").
			WithHint("Send it as UTF-8, or use format: zip.")
	}
	return t, nil
}

// A checkedText feeds a parser. It bounds what that holds, and keeps the errors of the
// store and the disk apart from the parser's own.
type checkedText struct {
	from io.Reader
	// pending counts the bytes since the parser last finished a value.
	pending flow.Size
	err     error
}

func (c *checkedText) Read(p []byte) (int, error) {
	if c.pending > maxValue {
		c.err = flow.Fail(flow.Rejected, "it has a row or a value of more than %s", maxValue).WithHint("Use format: zip or lines for such files.")
		return 0, c.err
	}
	n, err := c.from.Read(p[:min(len(p), 64<<10)])
	c.pending += flow.Size(n)
	if err != io.EOF {
		c.err = cmp.Or(c.err, err)
	}
	return n, err
}

// verdict returns the error for a member on which the parser has given up.
func (c *checkedText) verdict(format string, cause error) error {
	if c.err != nil {
		return c.err
	}
	return flow.Fail(flow.Rejected, "it is not valid %s: %v", format, cause).WithHint("The batch goes without it. Send it in corrected.")
}

// A lineWriter knows whether what has passed it ends in a line break, and of which kind the first was.
type lineWriter struct {
	io.Writer
	last      byte
	midLine   bool
	lineBreak string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if w.lineBreak == "" {
		switch i := bytes.IndexByte(p, '\n'); {
		case i > 0 && p[i-1] == '\r', i == 0 && w.last == '\r':
			w.lineBreak = "\r\n"
		case i >= 0:
			w.lineBreak = "\n"
		}
	}
	w.last = p[len(p)-1]
	w.midLine = w.last != '\n'
	return w.Writer.Write(p)
}

// endLine keeps the next member from running into the last line of this one.
func (w *lineWriter) endLine() error {
	if !w.midLine {
		return nil
	}
	lineBreak := cmp.Or(w.lineBreak, "\n")
	if w.last == '\r' {
		lineBreak = "\n"
	}
	_, err := io.WriteString(w, lineBreak)
	return err
}

// asLines describes a member whose lines are copied.
func asLines(m flow.Message) (member flow.Member, err error) {
	member.Encoding, err = encodingOf(m)
	if err == nil {
		member.Size, err = sizeAsLines(m)
	}
	return member, err
}

// sizeAsLines is the size of a member with the line break that it may need.
func sizeAsLines(m flow.Message) (int64, error) {
	size := m.Payload.Size()
	if size == 0 {
		return 0, nil
	}
	content, err := m.Payload.Open()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	var last [1]byte
	if n, err := content.ReadAt(last[:], size-1); n == 0 {
		return 0, err
	}
	if last[0] != '\n' {
		size += int64(len("\r\n"))
	}
	return size, nil
}

type linesFormat struct{}

func (linesFormat) fileType() (ext, contentType string) { return ".txt", "text/plain" }

func (linesFormat) admit(m flow.Message) (flow.Member, error) {
	err := withContent(m, func(content io.Reader) error {
		_, err := openText(content)
		return err
	})
	if err != nil {
		return flow.Member{}, err
	}
	return asLines(m)
}

func (linesFormat) write(w io.Writer, b flow.Batch) error {
	lines := &lineWriter{Writer: w}
	return eachMember(b, func(_ flow.Message, content io.Reader) error {
		t, err := openText(content)
		if err != nil {
			return err
		}
		if _, err := t.WriteTo(lines); err != nil {
			return err
		}
		return lines.endLine()
	})
}
