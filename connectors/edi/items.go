package edi

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/flow"
)

func (u *unwrapping) emitItems(a *arrival) error {
	i := a.interchange
	if a.refusal != nil {
		refusal := *a.refusal
		refusal.Hint += " To try it again, submit this item's payload as a file."
		refusal.Next = flow.Action{}
		return u.emitFailed(i, i.extent, i.groups, &refusal)
	}
	if a.repeats != "" {
		return nil
	}
	flaws := slices.Collect(i.flaws())
	isWhole := len(flaws) == 0
	for g, d := range i.sound() {
		var err error
		flaws, err = u.emitFlaws(i, flaws, d.start)
		if err != nil {
			return err
		}
		switch {
		case d.onlyReceipt && !u.passes(i, d):
			flow.Note(u.ctx, "a TA1 confirms the receipt of interchange %s", short(d.number))
		case d.passedBefore && u.Split == "document":
			u.items++ // so that the others keep their numbers
		case d.passedBefore:
			isWhole = false
		case u.answers(d):
			isWhole = false
			err = u.emitAnswer(i, g, d)
		case u.Split == "document":
			err = u.emitDocument(i, g, d)
		}
		if err != nil {
			return err
		}
	}
	if _, err := u.emitFlaws(i, flaws, math.MaxInt64); err != nil {
		return err
	}
	if u.Split == "none" && u.passing(i) > 0 {
		return u.emitInterchange(i, isWhole)
	}
	return nil
}

// emitFlaws emits those that begin before an offset, and returns the others. Each uses up the numbers of its
// documents, so that all keep theirs when the file is mended.
func (u *unwrapping) emitFlaws(i *interchange, flaws []flaw, before int64) ([]flaw, error) {
	for ; len(flaws) > 0 && flaws[0].start < before; flaws = flaws[1:] {
		f := flaws[0]
		failure := flow.Fail(flow.Rejected, "%s", f.cause).WithHint("Have the partner correct it and send it again.")
		if err := u.emitFailed(i, f.extent, f.groups, failure); err != nil {
			return nil, err
		}
		documents := 0
		for _, g := range f.groups {
			documents += len(g.documents)
		}
		if u.Split == "document" {
			u.items += max(documents-1, 0)
		}
	}
	return flaws, nil
}

// newItem returns the next item, as yet without a body.
func (u *unwrapping) newItem(i *interchange, groups []*group, format string) flow.Output {
	u.items++
	contentType := "application/json"
	switch {
	case i.header == nil:
		contentType = ""
	case format == "edi":
		contentType = i.standard.contentType
	}
	return flow.Output{
		File: flow.File{
			// Seven digits keep the most documents that a file may have in order.
			Name:   fmt.Sprintf("%s-%07d.%s", u.stem, u.items, format),
			Header: setHeaders(derive.Header(u.input, contentType), i, groups),
		},
		Item: &flow.Item{Number: u.items},
	}
}

// rename applies the setting name. If that fails, so does the attempt: the document must not be
// acknowledged and then be stuck as a failed item.
func (u *unwrapping) rename(out *flow.Output) (err error) {
	m := u.input
	m.Header, m.Item = out.Header, out.Item
	out.Name, err = derive.Name(u.Name, m, out.Name)
	return err
}

func (u *unwrapping) emitFailed(i *interchange, e extent, groups []*group, failure *flow.Failure) error {
	u.failed++
	out := u.newItem(i, groups, "edi")
	out.Body, out.Failure = u.section(e), failure
	return u.emit(out)
}

func (u *unwrapping) emitDocument(i *interchange, g *group, d document) error {
	groups := g.only(d)
	out := u.newItem(i, groups, u.Format)
	if err := u.rename(&out); err != nil {
		return err
	}
	size := d.end - d.start
	if u.Format == "json" {
		if size <= largestBuffered {
			out.Item.Format = flow.ItemJSON
		}
		return emitWritten(u.emit, out, size, func(w io.Writer) error { return u.writeJSON(w, i, d, u.charsetOf(i)) })
	}
	std := i.standard
	// An answer to the fresh number would mean nothing to the partner, so none is asked for.
	header := i.header.With(std.interchange.numberAt, u.numbers.take(i.route, &std.interchange))
	if header.Text(std.requestAt) != "0" {
		header = header.With(std.requestAt, std.pick("0", ""))
	}
	if g.header != nil {
		groups[0].header = g.header.With(std.group.numberAt, u.numbers.take(i.route, &std.group))
	}
	return emitWritten(u.emit, out, size, func(w io.Writer) error { return u.writeEDI(w, i, header, groups) })
}

func (u *unwrapping) charsetOf(i *interchange) encoding.Encoding {
	return cmp.Or(u.Encoding.Encoding, edisyntax.Charsets[i.syntax.Charset])
}

// emitInterchange passes an interchange on as it is if all of it goes, and otherwise only the documents that do.
func (u *unwrapping) emitInterchange(i *interchange, isWhole bool) error {
	groups := u.passingGroups(i)
	out := u.newItem(i, groups, u.Format)
	isWholeFile := len(u.arrivals) == 1 && isWhole && u.Format == "edi"
	if isWholeFile {
		out.Name, out.Item = u.input.Name, nil
	}
	if err := u.rename(&out); err != nil {
		return err
	}
	size := i.end - i.start
	switch {
	case isWholeFile:
		out.Payload = u.input.Payload
	case u.Format == "json":
		return emitWritten(u.emit, out, size, func(w io.Writer) error { return u.writeJSONList(w, i, groups, u.charsetOf(i)) })
	case isWhole:
		out.Body = u.section(i.extent)
	default:
		return emitWritten(u.emit, out, size, func(w io.Writer) error { return u.writeEDI(w, i, i.paddedHeader(), groups) })
	}
	return u.emit(out)
}

func (u *unwrapping) passingGroups(i *interchange) (groups []*group) {
	var last *group
	for g, d := range i.sound() {
		if !u.passes(i, d) {
			continue
		}
		if g != last {
			groups, last = append(groups, &group{header: g.header, number: g.number, documents: make([]document, 0, len(g.documents))}), g
		}
		kept := groups[len(groups)-1]
		kept.documents = append(kept.documents, d)
	}
	return groups
}

// paddedHeader is the header with its own control number, at the width that the standard asks for.
func (i *interchange) paddedHeader() edisyntax.Values {
	return i.header.With(i.standard.interchange.numberAt, i.paddedNumber())
}

func (i *interchange) paddedNumber() string {
	return strings.Repeat("0", max(i.standard.interchange.digits-len(i.number), 0)) + i.number
}

// emitAnswer gives an acknowledgment a step of its own, so that one which finds no wait fails alone.
func (u *unwrapping) emitAnswer(i *interchange, g *group, d document) error {
	answer, err := u.readAnswer(i, d)
	if failure := flow.AsFailure(err); failure != nil && failure.Class == flow.Rejected {
		failure.Cause = fmt.Sprintf("%s in %s: %s", d, i, failure.Cause)
		return u.emitFailed(i, d.extent, g.only(d), failure.WithHint("Ask the partner what it means, and then confirm or cancel the wait."))
	}
	if err != nil {
		return err
	}
	out := u.newItem(i, g.only(d), "edi")
	out.Answers = []flow.Answer{answer}
	return emitWritten(u.emit, out, d.end-d.start, func(w io.Writer) error { return u.writeEDI(w, i, i.paddedHeader(), g.only(d)) })
}
