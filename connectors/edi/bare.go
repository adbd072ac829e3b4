package edi

import (
	"bufio"
	"io"
	"slices"
	"strconv"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/flow"
)

// A bareReader reads documents that have no envelope, as EDI or JSON, and sees that each is whole.
type bareReader struct {
	standard *standard
	// segment gets each header and all that follows it up to the trailer, and end is called in place of that.
	segment func(v edisyntax.Values, isHeader bool) error
	end     func() error

	// documents counts those begun, and segments those of the open one. That is 0 between documents.
	documents, segments int
	// last is the last segment, whose bytes are no longer valid. It is zero for JSON.
	last edisyntax.Segment
}

func (r *bareReader) read(payload flow.Payload, assumed *edisyntax.Syntax) error {
	source, err := payload.Open()
	if err != nil {
		return err
	}
	defer source.Close()
	buffered := bufio.NewReader(source)
	if edisyntax.StartsJSON(buffered) {
		// JSON shows by itself that it is whole, so its trailers are optional and their counts mean nothing.
		err = edisyntax.ReadJSON(buffered, func(v edisyntax.Values) error { return r.take(v, false) }, r.close)
	} else {
		err = r.readEDI(buffered, assumed)
	}
	if !isTextFault(err) {
		return err
	}
	if r.segments > 0 {
		return r.rejectNext("%v", err)
	}
	return r.reject("%v", err)
}

func (r *bareReader) readEDI(source io.Reader, assumed *edisyntax.Syntax) error {
	segments := edisyntax.NewReader(source)
	segments.Assumed = assumed
	for {
		s, err := segments.Next()
		switch {
		case err == io.EOF && r.segments > 0: //nolint:errorlint // a wrapped io.EOF is a failure
			return r.reject("it ends without its %s", r.standard.document.trailer)
		case err == io.EOF: //nolint:errorlint // as above
			return nil
		case err == nil && s.Wrapped:
			// Joining the lines would run a file that was cut off into the next one of its batch.
			return r.rejectNext("a line ends inside %s, which is cut off or lacks its terminator %q", s.Tag, s.Syntax.Terminator)
		case err == nil && s.HasStrayRelease():
			return r.rejectNext("%s has a %q before no separator; write it twice if it is text", s.Tag, s.Syntax.Release)
		case err == nil:
			r.last = *s
			err = r.take(s.Values(), true)
		}
		if err != nil {
			return err
		}
	}
}

func (r *bareReader) take(v edisyntax.Values, checksCount bool) error {
	std, tag := r.standard, v.At(0).Component(1)
	envelopes := []string{x12.interchange.header, edifact.interchange.header, "UNA", "IEA", "UNZ", std.group.header, std.group.trailer}
	switch {
	case r.segments == 0 && tag == std.document.header:
		r.documents++
	case r.segments == 0:
		r.documents++
		return r.reject("it begins with %q, where %s needs %s", short(tag), std.name, std.document.header)
	case tag == std.document.header || slices.Contains(envelopes, tag):
		return r.reject("%s comes before its %s", tag, std.document.trailer)
	case !edisyntax.IsTag(tag):
		r.segments++
		return r.reject("%q is no tag", short(tag))
	}
	r.segments++
	if tag != std.document.trailer {
		err := r.segment(v, r.segments == 1)
		if isTextFault(err) {
			return r.reject("%v", err)
		}
		return err
	}
	// A program that cannot count leaves it empty or 0. Any other count shows whether segments were lost.
	if count := unpadded(v.Text(1)); checksCount && count != "" && count != "0" && count != strconv.Itoa(r.segments) {
		return r.reject("%s has the count %q, but the document has %s", tag, short(v.Text(1)), flow.Plural(r.segments, "segment"))
	}
	return r.close()
}

func (r *bareReader) close() error {
	if r.segments == 0 {
		return nil
	}
	err := r.end()
	r.segments = 0
	return err
}

// rejectNext is reject for a segment that has yet to be counted.
func (r *bareReader) rejectNext(format string, args ...any) error {
	if r.segments == 0 {
		r.documents++
	}
	r.segments++
	return r.reject(format, args...)
}

func (r *bareReader) reject(format string, args ...any) error {
	failure := flow.Fail(flow.Rejected, format, args...).WithHint("Correct the document, or the connector's keys.").ThenRetry()
	switch {
	case r.segments > 0:
		failure.Cause = "document " + strconv.Itoa(r.documents) + ", segment " + strconv.Itoa(r.segments) + ": " + failure.Cause
	case r.documents > 0:
		failure.Cause = "at document " + strconv.Itoa(r.documents) + ": " + failure.Cause
	}
	return failure
}
