package edi

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/flow"
)

// The most that one file may hold. The check keeps a little of each.
const (
	maxDocuments = 1_000_000
	maxEnvelopes = 200_000
	// maxHeader is far more than the elements of any header add up to.
	maxHeader = 1024

	memoryPerDocument = 150
	memoryPerEnvelope = 1500
)

// A checker reads a file once, and finds its envelopes and their faults.
type checker struct {
	interchanges []*interchange
	// These are open, or nil.
	interchange *interchange
	group       *group
	document    *document

	segment *edisyntax.Segment
	// position counts the segments of the file, and first is the position of the open document's header.
	position, first int
	// end is where the segment before this one has ended.
	end int64

	groupNumbers, documentNumbers map[string]bool
	lastKind                      *kind
	sum                           hash.Hash
	summed                        *bufio.Writer
	documents, envelopes          int
	held                          *memory.Account
	accounted                     int
}

func newChecker(held *memory.Account) *checker {
	sum := sha256.New()
	return &checker{sum: sum, summed: bufio.NewWriter(sum), held: held}
}

func (c *checker) read(ctx context.Context, segments *edisyntax.Reader) error {
	for {
		segment, err := segments.Next()
		switch {
		case err == nil:
			c.take(segment)
		case err == io.EOF: //nolint:errorlint // a wrapped io.EOF is a failure
			c.cutShort()
			return nil
		case isTextFault(err):
			segments.Skip()
			c.takeUnreadable(err, segments.Offset())
		default:
			return err
		}
		size := c.documents*memoryPerDocument + c.envelopes*memoryPerEnvelope
		if size == c.accounted {
			continue
		}
		if c.documents > maxDocuments || c.envelopes > maxEnvelopes {
			return flow.Fail(flow.Rejected, "the file has more than %s, or more than %s and groups",
				flow.Plural(maxDocuments, "document"), flow.Plural(maxEnvelopes, "interchange")).WithHint("Have it sent in parts.")
		}
		if err := errors.Join(ctx.Err(), c.held.Hold(ctx, size-c.accounted)); err != nil {
			return err
		}
		c.accounted = size
	}
}

func isTextFault(err error) bool {
	_, is := errors.AsType[*edisyntax.Error](err)
	return is
}

func (c *checker) take(s *edisyntax.Segment) {
	c.segment = s
	c.position++
	if c.interchange == nil || s.Syntax != c.interchange.syntax {
		c.cutShort()
		c.openInterchange()
	} else if c.interchange.header != nil {
		c.takeInside()
	}
	c.end = s.End
}

func (c *checker) takeInside() {
	c.addToSum()
	std := c.interchange.standard
	switch string(c.segment.Tag) {
	case std.document.header:
		c.closeDocument(nil)
		c.openDocument()
	case std.document.trailer:
		if c.document == nil {
			c.takeStray()
			return
		}
		c.closeDocument(c.segment)
	case std.group.header:
		c.closeGroup(nil)
		c.openGroup()
	case std.group.trailer:
		if c.group == nil || c.group.header == nil {
			c.takeStray()
			return
		}
		c.closeGroup(c.segment)
	case std.interchange.trailer:
		c.closeInterchange(c.segment)
	default:
		if c.document == nil {
			c.takeStray()
		} else if !edisyntax.IsTag(c.segment.Tag) {
			c.blame(&c.document.fault, std.document.codes.badContent, "", "has no tag")
		}
	}
}

func (c *checker) addToSum() {
	// A hash takes all that it is given.
	_, _ = c.summed.Write(c.segment.Data)
	_ = c.summed.WriteByte('\n')
}

// blame gives an envelope the fault of the present segment, unless it has one.
func (c *checker) blame(f **fault, code, tag, format string, args ...any) {
	if *f == nil {
		*f = &fault{code, tag, fmt.Sprintf("segment %d (%s) ", c.position, c.segment.Tag) + fmt.Sprintf(format, args...)}
	}
}

// values returns those of a header or trailer, which are kept. One that is far too long counts as empty.
func (c *checker) values() edisyntax.Values {
	if len(c.segment.Data) > maxHeader {
		return edisyntax.Plain(string(c.segment.Tag))
	}
	return c.segment.Values()
}

func (c *checker) begin(start int64) *interchange {
	c.interchange = &interchange{extent: extent{start: start}}
	c.interchanges = append(c.interchanges, c.interchange)
	c.envelopes++
	return c.interchange
}

func (c *checker) openInterchange() {
	i, std := c.begin(c.segment.Start), standards[c.segment.Syntax.Standard]
	i.syntax, i.standard = c.segment.Syntax, std
	if string(c.segment.Tag) != std.interchange.header {
		c.blame(&i.fault, "", "", "has no %s before it", std.interchange.header)
		return
	}
	c.summed.Reset(c.sum)
	c.sum.Reset()
	c.addToSum()
	c.groupNumbers = map[string]bool{}
	h := c.values()
	i.header, i.number = h, h.Text(std.interchange.numberAt)
	if std == x12 {
		i.from, i.to, i.isTest = party{h.Text(5), h.Text(6)}, party{h.Text(7), h.Text(8)}, strings.EqualFold(h.Text(15), "T")
	} else {
		i.from, i.to, i.isTest = partyIn(h.At(2)), partyIn(h.At(3)), h.Text(11) != "" && h.Text(11) != "0"
	}
	tag := std.interchange.header
	switch {
	case i.from.isZero():
		c.blame(&i.fault, std.pick("006", "13"), tag, "names no sender")
	case i.to.isZero():
		c.blame(&i.fault, std.pick("008", "13"), tag, "names no receiver")
	case std == x12 && !slices.Contains([]string{"P", "T", "I"}, strings.ToUpper(h.Text(15))):
		c.blame(&i.fault, "020", tag, "has %q where P or T must say whether it is a test", h.Text(15))
	}
	c.checkNumber(&i.fault, &std.interchange, i.number)
}

func (c *checker) checkNumber(f **fault, l *level, number string) {
	mustBeDigits := l == &x12.interchange || l == &x12.group
	if number == "" || mustBeDigits && (!isDigits(number) || len(unpadded(number)) > 9) {
		c.blame(f, l.codes.badNumber, l.header, "has %q for its control number", short(number))
	}
}

func (c *checker) checkUnique(f **fault, l *level, used map[string]bool, key string) {
	if used[key] {
		c.blame(f, l.codes.usedNumber, l.header, "has the control number of an earlier %s", l.noun)
	}
	used[key] = true
}

// beginGroup also begins the one without a header.
func (c *checker) beginGroup(header edisyntax.Values) {
	i := c.interchange
	if i.standard == edifact && len(i.groups) > 0 && (header == nil) != (i.groups[0].header == nil) {
		c.blame(&i.fault, "30", "", "mixes groups with messages outside any")
	}
	c.group = &group{extent: extent{start: c.segment.Start}, header: header, number: header.Text(i.standard.group.numberAt)}
	i.groups = append(i.groups, c.group)
	c.documentNumbers = map[string]bool{}
	c.envelopes++
}

func (c *checker) openGroup() {
	c.beginGroup(c.values())
	g, l := c.group, &c.interchange.standard.group
	c.checkNumber(&g.fault, l, g.number)
	c.checkUnique(&g.fault, l, c.groupNumbers, g.header.Text(1)+" "+unpadded(g.number))
}

func (c *checker) addDocument(k kind, number string) *document {
	if c.group == nil {
		c.beginGroup(nil)
	}
	last := c.lastKind
	if last == nil || last.name != k.name || last.version != k.version || last.onlyReceipt != k.onlyReceipt || !slices.Equal(last.identifier, k.identifier) {
		c.lastKind = new(k)
	}
	c.group.documents = append(c.group.documents, document{extent: extent{c.segment.Start, c.segment.End}, kind: c.lastKind, number: strings.Clone(number)})
	c.documents++
	return &c.group.documents[len(c.group.documents)-1]
}

func (c *checker) openDocument() {
	std, header := c.interchange.standard, c.values()
	k := kindOf(std, header)
	if std == x12 {
		if c.group == nil || c.group.header == nil {
			c.blame(&c.interchange.fault, "022", "", "stands outside any group")
		} else {
			k.version = c.group.header.Text(8)
		}
	}
	d := c.addDocument(k, header.Text(std.document.numberAt))
	c.document, c.first = d, c.position
	if d.name == "" {
		c.blame(&d.fault, std.pick("6", "13"), std.document.header, "names no type of document")
	}
	c.checkNumber(&d.fault, &std.document, d.number)
	c.checkUnique(&d.fault, &std.document, c.documentNumbers, d.number)
}

// kindOf reads ST or UNH. The version of an X12 document is that of its group.
func kindOf(std *standard, header edisyntax.Values) kind {
	if std == x12 {
		return kind{name: header.Text(1), identifier: []string{header.Text(3)}}
	}
	e := header.At(2)
	k := kind{name: header.Text(2), version: e.Component(2) + e.Component(3)}
	if len(e) > 0 {
		k.identifier = e[0]
	}
	return k
}

// takeStray takes a segment that stands in no document.
func (c *checker) takeStray() {
	i, tag := c.interchange, string(c.segment.Tag)
	switch inGroup := c.group != nil && c.group.header != nil; {
	case inGroup:
		c.blame(&c.group.fault, i.standard.group.codes.badContent, "", "stands outside any document")
	case i.standard == x12 && tag == "TA1":
		ta1 := c.values()
		c.addDocument(kind{name: tag, onlyReceipt: ta1.Text(4) == "A" || ta1.Text(4) == "E"}, ta1.Text(1))
	case i.standard == x12 && (tag == "ISB" || tag == "ISE"): // requests to the network
	default:
		c.blame(&i.fault, i.standard.interchange.codes.badContent, "", "stands outside any document")
	}
}

// checkTrailer returns where an envelope ends. trailer is nil if it has none.
func (c *checker) checkTrailer(f **fault, l *level, trailer *edisyntax.Segment, number string, count int, noun string) (end int64) {
	if trailer == nil {
		if *f == nil {
			*f = &fault{l.codes.noTrailer, l.trailer, fmt.Sprintf("it ends at byte %d without its %s", c.end, l.trailer)}
		}
		return c.end
	}
	switch v := c.values(); {
	case unpadded(v.Text(2)) != unpadded(number):
		c.blame(f, l.codes.otherNumber, l.trailer, "has the control number %q, but %s has %q", short(v.Text(2)), l.header, short(number))
	case unpadded(v.Text(1)) != strconv.Itoa(count):
		c.blame(f, l.codes.wrongCount, l.trailer, "has the count %q, but the %s has %s", short(v.Text(1)), l.noun, flow.Plural(count, noun))
	}
	return trailer.End
}

func (c *checker) closeDocument(trailer *edisyntax.Segment) {
	if d := c.document; d != nil {
		d.end = c.checkTrailer(&d.fault, &c.interchange.standard.document, trailer, d.number, c.position-c.first+1, "segment")
		c.document = nil
	}
}

func (c *checker) closeGroup(trailer *edisyntax.Segment) {
	c.closeDocument(nil)
	if g := c.group; g != nil && g.header != nil {
		g.end = c.checkTrailer(&g.fault, &c.interchange.standard.group, trailer, g.number, len(g.documents), "document")
		if trailer != nil {
			g.stated = c.values().Text(1)
		}
	}
	c.group = nil
}

func (c *checker) closeInterchange(trailer *edisyntax.Segment) {
	c.closeGroup(nil)
	i := c.interchange
	count, noun := i.standard.count(i.groups)
	i.end = c.checkTrailer(&i.fault, &i.standard.interchange, trailer, i.number, count, noun)
	if !slices.ContainsFunc(i.groups, func(g *group) bool { return len(g.documents) > 0 || g.fault != nil }) && i.fault == nil {
		c.blame(&i.fault, i.standard.pick("024", "32"), "", "ends an interchange that holds no document")
	}
	_ = c.summed.Flush() // a hash takes all that it is given
	c.sum.Sum(i.sum[:0])
	c.interchange = nil
}

// cutShort closes what is open where no trailer can come any more.
func (c *checker) cutShort() {
	switch i := c.interchange; {
	case i == nil:
	case i.header == nil:
		i.end, c.interchange = c.end, nil
	default:
		c.closeInterchange(nil)
	}
}

// takeUnreadable takes text up to end that could not be read as segments.
func (c *checker) takeUnreadable(err error, end int64) {
	i := c.interchange
	if i == nil {
		i = c.begin(c.end)
		i.fault = &fault{text: err.Error()}
	} else if i.fault == nil {
		i.fault = &fault{code: i.standard.pick("024", "18"), text: fmt.Sprintf("segment %d cannot be read: %v", c.position+1, err)}
	}
	c.end = end
	c.cutShort()
}
