package edisyntax

import (
	"io"
	"regexp"
)

// headerStart is strict, so that no value such as VISA is taken for a header.
var headerStart = regexp.MustCompile(`^(ISA\W0\d\W.{0,10}\W0\d\W|UNA\W{6,8}$|(UNA\W{6,8})?UNB\W(UNO|IAT)[A-Z]\W\d)`)

// longestHeaderStart is more than headerStart can match.
const longestHeaderStart = 32

// FindHeaders returns where interchanges begin between start and end, whatever their separators.
// A Reader sees only those that follow a whole segment, and not one that follows a cut.
func FindHeaders(file io.ReaderAt, start, end int64) (offsets []int64, err error) {
	r := NewReaderAt(file, start, end)
	for r.fill(lookahead); len(r.unread) > 0; r.Skip() {
		header := headerStart.Find(r.unread[:min(len(r.unread), longestHeaderStart)])
		if header == nil {
			continue
		}
		if r.offset > start {
			offsets = append(offsets, r.offset)
		}
		r.advance(len(header) - 1) // past the UNB that belongs to a UNA
	}
	if r.sourceErr != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
		return nil, r.sourceErr
	}
	return offsets, nil
}
