package edisyntax

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding"
)

// In JSON a document is {"segments": [["ST", "850", "0001"], …]}. An element is a text, a list of
// components, {"repeats": […]} of either, or {"base64": "…"} in a binary segment.

// AppendJSON appends a segment as JSON.
func AppendJSON(to []byte, s *Segment, charset encoding.Encoding) []byte {
	to = append(to, '[')
	binary := binaryPosition(string(s.Tag))
	for position, element := range s.Values() {
		if position > 0 {
			to = append(to, ',')
		}
		switch {
		case position > 0 && position == binary && s.Syntax.Standard == X12:
			to = append(to, `{"base64":"`...)
			to = base64.StdEncoding.AppendEncode(to, []byte(element.Component(1)))
			to = append(to, `"}`...)
		case len(element) == 1:
			to = appendComponents(to, element[0], charset)
		default:
			to = append(to, `{"repeats":[`...)
			for _, components := range element {
				to = append(appendComponents(to, components, charset), ',')
			}
			to = append(to[:len(to)-1], "]}"...)
		}
	}
	return append(to, ']')
}

func appendComponents(to []byte, components []string, charset encoding.Encoding) []byte {
	if len(components) == 1 {
		return appendString(to, Decode(components[0], charset))
	}
	to = append(to, '[')
	for _, text := range components {
		to = append(appendString(to, Decode(text, charset)), ',')
	}
	return append(to[:len(to)-1], ']')
}

func appendString(to []byte, text string) []byte {
	for i := range len(text) {
		if text[i] < ' ' || text[i] == '"' || text[i] == '\\' {
			quoted, _ := json.Marshal(text) // a string always can be
			return append(to, quoted...)
		}
	}
	return append(append(append(to, '"'), text...), '"')
}

// StartsJSON passes over a byte-order mark before JSON, and says whether source holds that and not EDI.
func StartsJSON(source *bufio.Reader) bool {
	start, _ := source.Peek(lookahead) // its error comes again with the next read
	text := bytes.TrimLeft(bytes.TrimPrefix(start, byteOrderMark), " \t\r\n")
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return false
	}
	_, err := source.Discard(len(start) - len(text))
	return err == nil
}

// ReadJSON reads documents, lists of them, or several of either in a row. It calls segment for each
// segment, and end after each document. Texts are in UTF-8.
func ReadJSON(source io.Reader, segment func(Values) error, end func() error) error {
	r := &jsonReader{source: source, segment: segment, end: end}
	r.decoder = json.NewDecoder(r)
	r.decoder.UseNumber()
	for {
		token, err := r.decoder.Token()
		if errors.Is(err, io.EOF) && r.sourceErr == nil {
			return nil
		}
		if err != nil {
			return r.failure(err)
		}
		if err := r.readDocuments(token); err != nil {
			return err
		}
	}
}

type jsonReader struct {
	source    io.Reader
	sourceErr error
	read      int64
	decoder   *json.Decoder
	segment   func(Values) error
	end       func() error
}

// Read keeps the decoder from holding more than one segment of the largest size.
func (r *jsonReader) Read(p []byte) (int, error) {
	if r.read-r.decoder.InputOffset() > int64(base64.StdEncoding.EncodedLen(MaxBinary)+MaxSegment) {
		return 0, errors.New("a segment is too large")
	}
	n, err := r.source.Read(p)
	r.read += int64(n)
	if err != io.EOF {
		r.sourceErr = err
	}
	return n, err
}

func (r *jsonReader) failure(err error) error {
	switch {
	case r.sourceErr != nil:
		return r.sourceErr
	case errors.Is(err, io.EOF):
		return faultf("the JSON is cut short")
	case err != nil:
		return faultf("the JSON is not valid: %v", err)
	}
	return nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	return token, r.failure(err)
}

// each calls read until the list or object ends.
func (r *jsonReader) each(read func() error) error {
	for r.decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.token()
	return err
}

var errNoDocument = faultf(`a document in JSON must look like {"segments": [["ST", "810"], …]}`)

func (r *jsonReader) readDocuments(first json.Token) error {
	if first != json.Delim('[') {
		return r.readDocument(first)
	}
	return r.each(func() error {
		token, err := r.token()
		if err != nil {
			return err
		}
		return r.readDocument(token)
	})
}

func (r *jsonReader) readDocument(first json.Token) error {
	if first != json.Delim('{') {
		return errNoDocument
	}
	found := false
	err := r.each(func() error {
		name, err := r.token()
		if err != nil {
			return err
		}
		if name != "segments" {
			return faultf(`%v, and has the key %.40q`, errNoDocument, name)
		}
		list, err := r.token()
		if err != nil {
			return err
		}
		if list != json.Delim('[') || found {
			return errNoDocument
		}
		found = true
		return r.each(r.readSegment)
	})
	if err != nil {
		return err
	}
	if !found {
		return errNoDocument
	}
	return r.end()
}

func (r *jsonReader) readSegment() error {
	var decoded any
	if err := r.decoder.Decode(&decoded); err != nil {
		return r.failure(err)
	}
	elements, _ := decoded.([]any)
	if len(elements) == 0 {
		return errNoDocument
	}
	values := make(Values, len(elements))
	for position, element := range elements {
		var ok bool
		values[position], ok = elementOf(element, position > 0 && position == binaryPosition(values.Tag()))
		switch {
		case position == 0 && !IsTag(values.At(0).Component(1)):
			return faultf("a segment must begin with its tag, of two or three letters and digits")
		case !ok:
			return faultf(`%s must be a text, a list of components or {"repeats": […]}`, Reference{Tag: values.Tag(), Position: position})
		}
	}
	return r.segment(values)
}

func elementOf(value any, isBinary bool) (element Element, ok bool) {
	repeats := []any{value}
	if object, isObject := value.(map[string]any); isObject {
		if text, found := object["base64"].(string); found && isBinary {
			data, err := base64.StdEncoding.DecodeString(text)
			return Simple(string(data)), err == nil
		}
		repeats, ok = object["repeats"].([]any)
		if !ok || len(object) > 1 {
			return nil, false
		}
	}
	for _, repeat := range repeats {
		components, isList := repeat.([]any)
		if !isList {
			components = []any{repeat}
		}
		texts := make([]string, len(components))
		for i, component := range components {
			switch c := component.(type) {
			case string:
				texts[i] = c
			case json.Number:
				texts[i] = c.String()
			case nil:
			default:
				return nil, false
			}
		}
		element = append(element, texts)
	}
	return element, !isBinary || len(element) == 1 && len(element[0]) == 1
}

// IsBinary says that an element holds bytes and no text.
func (v Values) IsBinary(position int) bool {
	return position > 0 && position == binaryPosition(v.Tag())
}
