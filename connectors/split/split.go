// Package split turns a file of lines, rows, JSON values or XML elements into one message per item.
//
// The connector type [Connector] is supported for use outside this module. Other exported names may
// change.
package split

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/memory"
	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `split`.
var Connector = flow.Define("split", `Turns a file into one message per line, CSV row, JSON value, XML element or spreadsheet row.
A row becomes a JSON object of texts, in column order. Each item succeeds or fails alone: a malformed
one throws with its row number, and the rest go on.`,
	func(s *settings, _ flow.Env) *splitter { return &splitter{s} })

type splitter struct{ *settings }

// An item is what a format's reader finds.
type item struct {
	number int
	// place is where the user finds the item, if that takes more than its format's noun and number.
	place string
	// data is the item, or with a fault the text that could not be read.
	data  []byte
	fault *flow.Failure
	// raw is a table's row as the file has it, which stands in for data if the item fails.
	raw string
	// field looks up a column of a table. It is nil for other formats.
	field func(name string) string
}

// An input is the file that is being split.
type input struct {
	derive.Input
	size int64
	// memory counts what is held for longer than one item.
	memory memory.Account
}

// A format reads one kind of file.
type format struct {
	read        func(ctx context.Context, s *settings, file *input, yield func(item) error) error
	noun        string
	item        flow.ItemFormat
	extension   string
	contentType string
}

const plainText = "text/plain; charset=utf-8"

var formats = map[string]format{
	"lines": {readLines, "line", flow.ItemText, ".txt", plainText},
	"csv":   {readCSV, "row", flow.ItemJSON, ".json", "application/json"},
	"json":  {readJSON, "line", flow.ItemJSON, ".json", "application/json"},
	"xml":   {readXML, "element", flow.ItemXML, ".xml", "application/xml"},
	"xlsx":  {readXLSX, "row", flow.ItemJSON, ".json", "application/json"},
}

func (s *splitter) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	payload, err := m.Payload.Open()
	if err != nil {
		return err
	}
	defer payload.Close()
	file := &input{Input: derive.Input{PayloadReader: payload}, size: m.Payload.Size()}
	defer file.memory.Close()

	f := formats[s.Format]
	p := pass{
		settings: s.settings, format: f, input: m, keys: keySet{},
		stem: strings.TrimSuffix(m.Name, path.Ext(m.Name)), header: derive.Header(m, f.contentType),
	}
	var total, malformed int
	err = f.read(ctx, s.settings, file, func(it item) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		total++
		if total > s.MaxItems {
			return reject("the file has more than %s", flow.Plural(s.MaxItems, "item")).
				WithHint("Raise max_items and retry, or have it sent in parts.")
		}
		if len(s.Key) > 0 {
			if err := file.memory.Hold(ctx, memoryPerKey); err != nil {
				return err
			}
		}
		out, err := p.output(it)
		if err != nil {
			return err
		}
		if out.Failure != nil {
			malformed++
		}
		return emit(out)
	})
	if err != nil {
		return err
	}
	if total == 0 && !s.AllowEmpty {
		return reject("the file has no items").WithHint("If that is normal for this flow, set allow_empty: true.")
	}
	flow.Note(ctx, "%s, %d malformed", flow.Plural(total, "item"), malformed)
	return nil
}

// A pass turns the items of one file into outputs.
type pass struct {
	*settings
	format format
	input  flow.Message
	stem   string
	header flow.Header
	keys   keySet
}

// output returns an error for what is no fault of the item, such as a counter that cannot be drawn from.
func (p *pass) output(it item) (flow.Output, error) {
	if it.fault == nil && len(it.data) > int(p.MaxItemSize) {
		it.fault = p.tooLarge()
	}
	if it.fault != nil {
		return p.failed(it, it.fault), nil
	}
	m := p.message(it)
	name, err := derive.Name(p.Name, m, p.numbered(it, p.format.extension))
	if err == nil && len(p.Key) > 0 {
		m.Item.Key, err = p.key(m, it)
	}
	if failure := flow.AsFailure(err); failure != nil && failure.Class == flow.Rejected {
		return p.failed(it, failure), nil
	}
	return flow.Output{
		File: flow.File{Name: name, Header: p.header, Body: bytes.NewReader(it.data)},
		Item: m.Item, SkipUnchanged: p.SkipUnchanged,
	}, err
}

// message presents an item to templates.
func (p *pass) message(it item) flow.Message {
	m := p.input
	m.Item, m.ItemData = &flow.Item{Number: it.number, Format: p.format.item}, itemData(it.data)
	return m
}

func (p *pass) failed(it item, fault *flow.Failure) flow.Output {
	if it.place == "" {
		it.place = fmt.Sprintf("%s %d", p.format.noun, it.number)
	}
	key := p.apparentKey(it)
	if fault.Hint == "" && key != "" {
		fault.Hint = "Have it corrected and sent again in a file of the same name, which clears this failure."
	} else if fault.Hint == "" {
		fault.Hint = "Send in a corrected file, without the items that were delivered."
	}
	if it.raw != "" {
		it.data = []byte(it.raw)
	}
	body := it.data[:min(len(it.data), int(p.MaxItemSize))]
	return flow.Output{
		File:    flow.File{Name: p.numbered(it, ".txt"), Header: derive.Header(p.input, plainText), Body: bytes.NewReader(body)},
		Item:    &flow.Item{Number: it.number, Key: key, Format: flow.ItemText},
		Failure: flow.AsFailure(fmt.Errorf("%s: %w", it.place, fault)),
	}
}

// numbered pads to seven digits, which keeps the rows of the largest spreadsheet in order.
func (p *pass) numbered(it item, extension string) string {
	return fmt.Sprintf("%s-%07d%s", p.stem, it.number, extension)
}

func (s *settings) tooLarge() *flow.Failure {
	return reject("it is larger than %s", s.MaxItemSize).
		WithHint("Raise max_item_size and send the item again. This step holds only its start; the job's file holds all of it.")
}

func reject(format string, args ...any) *flow.Failure {
	return flow.Fail(flow.Rejected, format, args...)
}
