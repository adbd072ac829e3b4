// Package transform writes a new payload from the values of a message.
//
// The connector type [Connector] is supported for use outside this module. Other exported names may
// change.
package transform

import (
	"bytes"
	"context"
	"path"
	"strings"

	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `transform`.
var Connector = flow.Define("transform", `Writes a new payload in JSON, CSV, XML or text, from fields or from a template.
Numbers keep their digits, and each value is escaped for the format, so that text stays text.`,
	func(s *settings, _ flow.Env) *transformer { return &transformer{s, formats[s.Format]} }).WithSynonyms("map", "convert", "template")

// A format writes one kind of file.
type format struct {
	// write writes the values of fields.
	write func(s *settings, out *bytes.Buffer, data expression.Data) error
	// newFilling begins the result of a template.
	newFilling  func(s *settings, out *bytes.Buffer) filling
	extension   string
	contentType string
}

var formats = map[string]format{
	"json": {writeJSON, newJSONFilling, ".json", "application/json"},
	"csv":  {writeCSV, newCSVFilling, ".csv", "text/csv; charset=utf-8"},
	"xml":  {writeXML, newXMLFilling, ".xml", "application/xml"},
	"text": {writeText, newTextFilling, ".txt", "text/plain; charset=utf-8"},
}

type transformer struct {
	*settings
	format format
}

func (t *transformer) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	name, err := derive.Name(t.Name, m, strings.TrimSuffix(m.Name, path.Ext(m.Name))+t.format.extension)
	if err != nil {
		return err
	}
	// The scope accounts for the result too, so it stays open until that is stored.
	scope := expression.NewScope(ctx, m)
	defer scope.Close()
	var out bytes.Buffer
	out.Grow(int(min(m.Payload.Size(), 4<<10))) // most results are about as long as their input
	if t.Template.IsZero() {
		err = t.writeFields(scope, &out)
	} else {
		err = t.fillTemplate(scope, &out)
	}
	if err != nil {
		return err
	}
	return emit(flow.Output{File: flow.File{Name: name, Header: derive.Header(m, t.format.contentType), Body: &out}})
}

func (t *transformer) writeFields(scope *expression.Scope, out *bytes.Buffer) error {
	evaluate := expression.Value.Data
	if t.Format == "json" {
		evaluate = expression.Value.ForJSON
	}
	data, err := t.Fields.compute(scope, evaluate)
	if err != nil {
		return err
	}
	if data.Kind == expression.Null {
		return reject("fields gives nothing for this message, so there is nothing to write")
	}
	return t.format.write(t.settings, out, data)
}

// A filling is told a template's own text and its values apart, so that no value can pass for markup.
type filling interface {
	literal(text []byte)
	value(expression.Data) error
	// finish completes and checks the result.
	finish() error
}

func (t *transformer) fillTemplate(scope *expression.Scope, out *bytes.Buffer) error {
	f := t.format.newFilling(t.settings, out)
	if err := t.Template.Fill(scope, f.literal, f.value); err != nil {
		return err
	}
	return f.finish()
}

func reject(format string, args ...any) *flow.Failure {
	return flow.Fail(flow.Rejected, format, args...).WithHint("If the message is sound, mend the transform.").ThenRetry()
}

func notUTF8(text string) error {
	return flow.Fail(flow.Rejected, "the value %.40q is not valid UTF-8", text).
		WithHint("Name the file's character set, as with set and a Content-Type such as text/plain; charset=windows-1252.")
}

// single refuses a list or an object where only one value fits.
func single(data expression.Data) (string, error) {
	if data.Kind == expression.List || data.Kind == expression.Object {
		return "", reject("a list or an object stands where only a single value fits")
	}
	return data.Text, nil
}
