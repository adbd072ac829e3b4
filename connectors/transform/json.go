package transform

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
)

func writeJSON(_ *settings, out *bytes.Buffer, data expression.Data) error {
	switch data.Kind {
	case expression.Null:
		out.WriteString("null")
	case expression.Text:
		return writeJSONText(out, data.Text)
	case expression.JSON:
		compact, err := jsontext.AppendFormat(out.AvailableBuffer(), []byte(data.Text))
		out.Write(compact)
		return err
	case expression.List:
		return writeJSONMembers(out, '[', data, ']')
	case expression.Object:
		return writeJSONMembers(out, '{', data, '}')
	default:
		out.WriteString(data.Text)
	}
	return nil
}

func writeJSONMembers(out *bytes.Buffer, opening byte, data expression.Data, closing byte) error {
	out.WriteByte(opening)
	for i, member := range data.Members {
		if i > 0 {
			out.WriteByte(',')
		}
		if data.Kind == expression.Object {
			if err := writeJSONText(out, member.Name); err != nil {
				return err
			}
			out.WriteByte(':')
		}
		if err := writeJSON(nil, out, member.Data); err != nil {
			return err
		}
	}
	return out.WriteByte(closing)
}

func writeJSONText(out *bytes.Buffer, text string) error {
	quoted, err := jsontext.AppendQuote(out.AvailableBuffer(), text)
	if err != nil {
		return notUTF8(text)
	}
	out.Write(quoted)
	return nil
}

// A jsonFilling writes a value as part of a string if the template has opened one, and else as a whole JSON value.
type jsonFilling struct {
	out                      *bytes.Buffer
	inString, afterBackslash bool
}

func newJSONFilling(_ *settings, out *bytes.Buffer) filling { return &jsonFilling{out: out} }

func (f *jsonFilling) literal(text []byte) {
	for _, c := range text {
		if c == '"' && !f.afterBackslash {
			f.inString = !f.inString
		}
		f.afterBackslash = c == '\\' && !f.afterBackslash
	}
	f.out.Write(text)
}

func (f *jsonFilling) value(data expression.Data) error {
	if f.afterBackslash {
		return reject("the template has a backslash before a value; write it twice")
	}
	if !f.inString {
		// The values of a table are text, so this is how a template asks for a number.
		if data.Kind == expression.Text && isJSONNumber(data.Text) {
			data.Kind = expression.Number
		}
		return writeJSON(nil, f.out, data)
	}
	text, err := single(data)
	if err != nil {
		return err
	}
	quoted, err := jsontext.AppendQuote(nil, text)
	if err != nil {
		return notUTF8(text)
	}
	f.out.Write(quoted[1 : len(quoted)-1])
	return nil
}

func isJSONNumber(text string) bool {
	value := jsontext.Value(text)
	return value.Kind() == '0' && value.IsValid() && len(bytes.TrimSpace(value)) == len(value)
}

func (f *jsonFilling) finish() error {
	if json.Valid(f.out.Bytes()) {
		return nil
	}
	return reject("the template does not give valid JSON: %v", json.Unmarshal(f.out.Bytes(), new(json.RawMessage)))
}
