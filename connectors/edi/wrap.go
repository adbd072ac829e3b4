package edi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/flow"
)

// Wrap is the type `edi.wrap`.
var Wrap = flow.Define("edi.wrap", `Puts documents, as EDI or JSON, in an X12 or EDIFACT envelope with stored control numbers.
A file that has its own envelope is checked, and passes unchanged. An `+"`ack.wait`"+` after the target needs no key. See [EDI](../edi.md).`,
	func(s *wrapSettings, env flow.Env) *wrapper { return &wrapper{s, env} }).
	WithSynonyms("edi.envelope", "edi.send", "envelope")

type wrapper struct {
	*wrapSettings
	env flow.Env
}

func (c *wrapper) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	var held memory.Account
	defer held.Close()
	w, enveloped, err := c.examine(ctx, m, &held)
	switch {
	case err != nil:
		return err
	case w == nil:
		return c.passOn(ctx, m, enveloped, emit)
	}
	if err := w.number(m.Counters); err != nil {
		return err
	}
	name := m.Name
	if strings.EqualFold(path.Ext(name), ".json") {
		name = name[:len(name)-len(".json")] + ".edi"
	}
	out, err := c.output(m, name, []*interchange{w.own})
	if err != nil {
		return err
	}
	return emitWritten(emit, out, m.Payload.Size(), w.write)
}

// Vet implements flow.Vetter.
func (c *wrapper) Vet(ctx context.Context, m flow.Message) (shape string, err error) {
	var held memory.Account
	defer held.Close()
	w, _, err := c.examine(ctx, m, &held)
	switch {
	case err != nil:
		return "", err
	case w == nil:
		return "an envelope of its own", nil
	case w.last.Syntax == nil:
		return "documents in JSON", nil
	case w.last.Unterminated:
		return "", flow.Fail(flow.Rejected, "its last segment lacks the terminator %q, and would run into the next file", w.last.Syntax.Terminator).
			WithHint("The batch goes without it. Send it in corrected.")
	}
	return fmt.Sprintf("%q between its elements and %q after its segments", w.last.Syntax.Element, w.last.Syntax.Terminator), nil
}

// examine finds all that is wrong with a file. It returns the envelope to be made, or else those that the file has.
func (c *wrapper) examine(ctx context.Context, m flow.Message, held *memory.Account) (*wrapping, []*interchange, error) {
	first, err := firstSegment(m.Payload)
	switch {
	case isTextFault(err):
		return nil, nil, flow.Fail(flow.Rejected, "the file holds no document: %v", err).
			WithHint("It must be X12 or EDIFACT from its ST or UNH on, a whole interchange, or the JSON that edi.unwrap makes.")
	case err != nil:
		return nil, nil, err
	case first == nil:
		return nil, nil, flow.Fail(flow.Rejected, "the file holds no document").WithHint("Cancel it.")
	case first.Tag() == x12.interchange.header || first.Tag() == edifact.interchange.header:
		enveloped, err := c.checkEnveloped(ctx, m, held)
		return nil, enveloped, err
	case !c.canWrap():
		return nil, nil, flow.Fail(flow.Rejected, "the file has no envelope, and the connector cannot make one").
			WithHint("Give it standard, local and partner.").ThenRetry()
	}
	w := c.newWrapping(m, first)
	return w, nil, w.survey(ctx, held)
}

const hintCorrectFile = "Nothing of the file was passed on. Have it corrected."

var errEnough = errors.New("enough is read")

// firstSegment returns nil if there is none.
func firstSegment(payload flow.Payload) (first edisyntax.Values, err error) {
	source, err := payload.Open()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	buffered := bufio.NewReader(source)
	if edisyntax.StartsJSON(buffered) {
		err = edisyntax.ReadJSON(buffered, func(v edisyntax.Values) error {
			first = v
			return errEnough
		}, func() error { return nil })
		if errors.Is(err, errEnough) {
			return first, nil
		}
		return nil, err
	}
	segment, err := edisyntax.NewReader(buffered).Next()
	if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return segment.Values(), nil
}

// checkEnveloped takes all of a file or none, since it must stay as it is.
func (c *wrapper) checkEnveloped(ctx context.Context, m flow.Message, held *memory.Account) ([]*interchange, error) {
	payload, err := m.Payload.Open()
	if err != nil {
		return nil, err
	}
	defer payload.Close()
	interchanges, err := check(ctx, payload, held)
	if err != nil {
		return nil, err
	}
	sums := map[string][32]byte{}
	for _, i := range interchanges {
		for f := range i.flaws() {
			return nil, flow.Fail(flow.Rejected, "%s", f.cause).WithHint(hintCorrectFile)
		}
		switch sum, seen := sums[i.key()]; {
		case seen && sum != i.sum:
			return nil, flow.Fail(flow.Rejected, "%s has the control number of another in the file, so the partner may drop it, and one answer would pass for both", i).
				WithHint(hintCorrectFile)
		case seen && m.Header[flow.CountHeader] == "":
			return nil, flow.Fail(flow.Rejected, "%s is in the file twice", i).WithHint(hintCorrectFile)
		}
		sums[i.key()] = i.sum
		if c.Standard != "" && c.Standard != i.standard.name || !c.Local.admits(i.from) || !c.Partner.admits(i.to) {
			return nil, flow.Fail(flow.Rejected, "%s: %s makes it %s to %s, which is not what standard, local and partner say", i, i.header.Tag(), i.standard.name, i.to).
				WithHint("If the file belongs here, mend those keys.").ThenRetry()
		}
		if c.Test && !i.isTest {
			return nil, flow.Fail(flow.Rejected, "%s: %s does not mark it as a test, and this connector sends only tests", i, i.header.Tag()).
				WithHint("Have the file marked as a test. If it is for production, remove test: true.").ThenRetry()
		}
	}
	return interchanges, nil
}

// passOn leaves out an interchange that two members of a batch have brought, since the others must not fail with it.
func (c *wrapper) passOn(ctx context.Context, m flow.Message, interchanges []*interchange, emit flow.Emit) error {
	var once []*interchange
	seen := map[[32]byte]bool{}
	for _, i := range interchanges {
		if seen[i.sum] {
			flow.Note(ctx, "%s is in the batch twice, and goes once", i)
			continue
		}
		once, seen[i.sum] = append(once, i), true
	}
	out, err := c.output(m, m.Name, once)
	if err != nil {
		return err
	}
	if len(once) == len(interchanges) {
		out.Payload = m.Payload
		return emit(out)
	}
	payload, err := m.Payload.Open()
	if err != nil {
		return err
	}
	defer payload.Close()
	var sections []io.Reader
	for _, i := range once {
		sections = append(sections, io.NewSectionReader(payload, i.start, i.end-i.start))
	}
	out.Body = io.MultiReader(sections...)
	return emit(out)
}

// output describes the first of the interchanges in its headers, and all of them in the keys for a wait.
func (c *wrapper) output(m flow.Message, name string, interchanges []*interchange) (out flow.Output, err error) {
	first := interchanges[0]
	m.Header = setHeaders(derive.Header(m, first.standard.contentType), first, first.groups)
	if keys := waitKeys(interchanges); len(keys.Parts) > 0 {
		m.Header[flow.WaitKeysHeader] = keys.String()
	}
	name, err = derive.Name(c.Name, m, name)
	return withRefs(flow.Output{File: flow.File{Name: name, Header: m.Header}, Summary: describe(interchanges)}, interchanges), err
}

// waitKeys names each group in X12, where only a TA1 speaks for the interchange. A CONTRL always does.
func waitKeys(interchanges []*interchange) (keys flow.WaitKeys) {
	// A wait refuses fewer keys than this, so more would only fill the header.
	const most = 1001
	// Groups that share a number share their count, so that the answer to one cannot pass for all.
	documents := map[string]int{}
	numbers := map[string][]string{}
	add := func(list *[]string, key string) {
		if len(*list) < most && !slices.Contains(*list, key) {
			*list = append(*list, key)
		}
	}
	for _, i := range interchanges {
		switch {
		case !i.wantsAnswer():
		case i.standard == edifact:
			key := i.key()
			add(&keys.Parts, key)
			for _, g := range i.groups {
				numbers[key] = g.appendNumbers(numbers[key])
			}
		default:
			add(&keys.Whole, i.key())
			for _, g := range i.groups {
				if g.wantsAnswer() {
					key := i.marked(i.groupKey(g.header.Text(1), g.number))
					add(&keys.Parts, key)
					documents[key] += len(g.documents)
					numbers[key] = g.appendNumbers(numbers[key])
				}
			}
		}
	}
	for _, key := range keys.Parts {
		keys.Documents = append(keys.Documents, documents[key])
		keys.Numbers = append(keys.Numbers, flow.NewDocumentNumbers(numbers[key]))
	}
	return keys
}

func (g *group) appendNumbers(numbers []string) []string {
	for _, d := range g.documents {
		numbers = append(numbers, d.number)
	}
	return numbers
}
