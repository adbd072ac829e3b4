package edi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/flow"
)

// maxGroups bounds the work, since the file is read once for each group.
const maxGroups = 100

// A wrapping makes one envelope. It surveys the documents before it draws, so that a bad file costs no number.
type wrapping struct {
	*wrapSettings
	payload flow.Payload
	now     time.Time
	own     *interchange
	version string
	// groupKeys says which documents each of own's groups takes.
	groupKeys []groupKey
	// encoder is nil where text stays UTF-8, or must be ASCII.
	encoder   *encoding.Encoder
	onlyASCII bool
	// last is as in bareReader, once the documents are surveyed.
	last edisyntax.Segment
}

// A groupKey is what the documents of a group share. It is zero in EDIFACT without groups.
type groupKey struct{ functionalID, version, release, agency string }

func (c *wrapper) newWrapping(m flow.Message, first edisyntax.Values) *wrapping {
	w := &wrapping{wrapSettings: c.wrapSettings, payload: m.Payload, now: c.env.Now().In(m.Received.Location()), version: c.Version}
	charset := c.Encoding.Encoding
	switch {
	case c.Standard == edisyntax.EDIFACT:
		charset = cmp.Or(charset, edisyntax.Charsets[c.syntaxIdentifier().Component(1)])
		w.onlyASCII = charset == nil
	case x12Version.MatchString(first.Text(3)):
		w.version = cmp.Or(c.Version, first.Text(3))
	default:
		w.version = cmp.Or(c.Version, "004010")
	}
	if charset != nil {
		w.encoder = charset.NewEncoder()
	}
	w.own = &interchange{route: c.route(), syntax: c.syntaxFor(w.version), isTest: c.Test}
	return w
}

// survey sorts the documents into groups, and tries to write each.
func (w *wrapping) survey(ctx context.Context, held *memory.Account) error {
	if err := w.own.syntax.Check(); err != nil {
		return flow.Fail(flow.Rejected, "in version %s, %v", w.version, err).WithHint("Set version, or choose other separators.").ThenRetry()
	}
	trial := edisyntax.NewWriter(io.Discard, w.own.syntax)
	r := &bareReader{standard: w.own.standard, end: func() error { return nil }}
	r.segment = func(v edisyntax.Values, isHeader bool) error {
		if isHeader {
			v = w.completed(v)
			if err := w.place(v); err != nil {
				return r.reject("%v", err)
			}
			if r.documents >= maxDocuments {
				return r.reject("an envelope holds fewer than %s", flow.Plural(maxDocuments, "document"))
			}
			if err := errors.Join(ctx.Err(), held.Hold(ctx, memoryPerDocument)); err != nil {
				return err
			}
		}
		if err := w.encode(v); err != nil {
			return r.reject("%v", err)
		}
		trial.Write(v)
		return trial.Err()
	}
	err := r.read(w.payload, w.own.syntax)
	w.last = r.last
	return err
}

// completed gives a UNH that names only the type the directory of the setting version.
func (w *wrapping) completed(header edisyntax.Values) edisyntax.Values {
	parts := directory.FindStringSubmatch(w.Version)
	if parts == nil || header.At(2).Component(2) != "" || header.Text(2) == "" {
		return header
	}
	header = slices.Clone(header)
	header[2] = edisyntax.Simple(header.Text(2), parts[1], parts[2], "UN")
	return header
}

func (w *wrapping) keyOf(header edisyntax.Values) groupKey {
	given := cmp.Or(w.Group, new(groupSettings)).FunctionalID
	switch {
	case w.own.standard == x12 && w.Version == "" && x12Version.MatchString(header.Text(3)):
		return groupKey{functionalID: cmp.Or(given, functionalIDs[header.Text(1)]), version: header.Text(3)}
	case w.own.standard == x12:
		return groupKey{functionalID: cmp.Or(given, functionalIDs[header.Text(1)]), version: w.version}
	case w.Group == nil:
		return groupKey{}
	default:
		e := header.At(2)
		return groupKey{cmp.Or(given, e.Component(1)), e.Component(2), e.Component(3), e.Component(4)}
	}
}

func (w *wrapping) place(header edisyntax.Values) error {
	std, key := w.own.standard, w.keyOf(header)
	k := kindOf(std, header)
	switch {
	case k.name == "":
		return errors.New(std.document.header + " names no type of document")
	case std == x12 && key.functionalID == "":
		return errors.New("the functional ID of the type " + short(k.name) + " is not known; set group.functional_id")
	case std == edifact && k.version == "":
		return errors.New("UNH names no directory; set version")
	}
	n := slices.Index(w.groupKeys, key)
	if n < 0 {
		n = len(w.groupKeys)
		if n == maxGroups {
			return errors.New("an envelope holds at most " + flow.Plural(maxGroups, "group"))
		}
		w.groupKeys, w.own.groups = append(w.groupKeys, key), append(w.own.groups, new(group))
	}
	g := w.own.groups[n]
	g.documents = append(g.documents, document{kind: &kind{name: short(k.name), version: short(cmp.Or(k.version, key.version))}})
	return nil
}

// encode turns a segment's UTF-8 text into the envelope's character set. Other bytes are taken to be in it already.
func (w *wrapping) encode(v edisyntax.Values) error {
	if w.encoder == nil && !w.onlyASCII {
		return nil
	}
	for position, element := range v {
		for _, components := range element {
			for n, text := range components {
				if edisyntax.IsASCII(text) || !utf8.ValidString(text) || w.own.standard == x12 && v.IsBinary(position) {
					continue
				}
				var err error
				if !w.onlyASCII {
					components[n], err = w.encoder.String(text)
				}
				if w.onlyASCII || err != nil {
					place := edisyntax.Reference{Tag: v.Tag(), Position: position}
					return errors.New(place.String() + " holds a character that " + cmp.Or(w.Encoding.name, w.syntaxIdentifier().Component(1)) + " does not have")
				}
			}
		}
	}
	return nil
}

// number draws the control numbers, and makes the headers.
func (w *wrapping) number(counters flow.Counters) error {
	own, std, n := w.own, w.own.standard, numbers{}
	hasGroups := std == x12 || w.Group != nil
	n.need(own.route, &std.interchange, 1)
	for _, g := range own.groups {
		n.need(own.route, &std.document, len(g.documents))
		if hasGroups {
			n.need(own.route, &std.group, 1)
		}
	}
	if err := n.draw(counters); err != nil {
		return err
	}
	own.number = n.take(own.route, &std.interchange)
	own.header = w.interchangeHeader()
	for place, g := range own.groups {
		for d := range g.documents {
			g.documents[d].number = n.take(own.route, &std.document)
		}
		if hasGroups {
			g.number = n.take(own.route, &std.group)
			g.header = w.groupHeader(w.groupKeys[place], g.number)
		}
	}
	return nil
}

func (w *wrapping) interchangeHeader() edisyntax.Values {
	own := w.own
	asks := own.standard == edifact
	if w.RequestAck != nil {
		asks = *w.RequestAck
	}
	request, usage := own.standard.pick("0", ""), "P"
	if asks && slices.ContainsFunc(own.groups, (*group).wantsAnswer) {
		request = "1"
	}
	if w.Test {
		usage = "T"
	}
	if own.standard == x12 {
		return newISA(own, w.now, "U", w.version[:5], request, usage)
	}
	sender, receiver := edisyntax.Simple(own.from.id, own.from.qualifier), edisyntax.Simple(own.to.id, own.to.qualifier)
	return newUNB(own, w.syntaxIdentifier(), sender, receiver, w.now).With(7, w.Reference).With(edifact.requestAt, request)
}

func (w *wrapping) groupHeader(key groupKey, number string) edisyntax.Values {
	given := cmp.Or(w.Group, new(groupSettings))
	sender, receiver := edisyntax.Simple(cmp.Or(given.Sender, w.Local.id)), edisyntax.Simple(cmp.Or(given.Receiver, w.Partner.id))
	if w.own.standard == x12 {
		return newGS(key.functionalID, sender, receiver, w.now, number, key.version)
	}
	return edisyntax.Values{
		edisyntax.Simple("UNG"), edisyntax.Simple(key.functionalID), sender, receiver, edifactTime(w.syntaxIdentifier(), w.now),
		edisyntax.Simple(number), edisyntax.Simple(key.agency), edisyntax.Simple(key.version, key.release),
	}
}

func (w *wrapping) write(to io.Writer) error {
	own, std := w.own, w.own.standard
	out := edisyntax.NewWriter(to, own.syntax)
	out.Write(own.header)
	for place, g := range own.groups {
		if g.header != nil {
			out.Write(g.header)
		}
		if err := w.writeDocuments(out, w.groupKeys[place], g.documents); err != nil {
			return err
		}
		if g.header != nil {
			out.Write(std.group.trailerOf(g.header, len(g.documents)))
		}
	}
	count, _ := std.count(own.groups)
	out.Write(std.interchange.trailerOf(own.header, count))
	return out.Err()
}

func (w *wrapping) writeDocuments(out *edisyntax.Writer, key groupKey, documents []document) error {
	level := &w.own.standard.document
	// header is nil while a document of another group is read.
	var header edisyntax.Values
	var before int
	r := &bareReader{standard: w.own.standard}
	r.segment = func(v edisyntax.Values, isHeader bool) error {
		if isHeader && w.keyOf(w.completed(v)) == key {
			header, before = w.completed(v).With(level.numberAt, documents[0].number), out.Count
			v, documents = header, documents[1:]
		}
		if header == nil {
			return nil
		}
		if err := w.encode(v); err != nil {
			return err
		}
		out.Write(v)
		return out.Err()
	}
	r.end = func() error {
		if header != nil {
			out.Write(level.trailerOf(header, out.Count-before+1))
			header = nil
		}
		return out.Err()
	}
	return r.read(w.payload, w.own.syntax)
}
