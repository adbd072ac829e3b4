package transform

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/connectors/internal/xmltext"
	"github.com/waybill-flow/waybill/connectors/kit/expression"
)

// textName is the field that holds an element's text beside its attributes.
const textName = "#text"

var xmlName = regexp.MustCompile(`^(?:[\pL_][\pL\pN_.-]*:)?[\pL_][\pL\pN_.-]*$`)

// prefixedName finds a tag that may have one. Text cannot pass for a tag, since it is escaped.
var prefixedName = regexp.MustCompile(`<[^>]*:`)

func writeXML(s *settings, out *bytes.Buffer, data expression.Data) error {
	root := expression.Member{Name: cmp.Or(s.Root, "root"), Data: data}
	switch {
	case data.Kind == expression.List || data.Kind == expression.Null:
		root.Data = expression.Data{Kind: expression.Object, Members: []expression.Member{{Name: "item", Data: data}}}
	case s.Root == "" && len(data.Members) == 1 && data.Members[0].Kind == expression.Object:
		root = data.Members[0]
	}
	out.WriteString(xml.Header)
	if err := writeElement(out, root.Name, root.Data); err != nil {
		return err
	}
	out.WriteByte('\n')
	if prefixedName.Match(out.Bytes()) {
		return checkXML(out.Bytes())
	}
	return nil
}

// writeElement writes nothing for null, and one element for each member of a list.
func writeElement(out *bytes.Buffer, name string, data expression.Data) error {
	switch data.Kind {
	case expression.Null:
		return nil
	case expression.List:
		for _, member := range data.Members {
			if err := writeElement(out, name, member.Data); err != nil {
				return err
			}
		}
		return nil
	}
	if err := checkXMLName(name); err != nil {
		return err
	}
	out.WriteString("<" + name)
	if err := writeAttributes(out, data.Members); err != nil {
		return err
	}
	out.WriteString(">")
	if err := writeContent(out, data); err != nil {
		return err
	}
	out.WriteString("</" + name + ">")
	return nil
}

func writeAttributes(out *bytes.Buffer, members []expression.Member) error {
	for _, member := range members {
		name, isAttribute := strings.CutPrefix(member.Name, "@")
		if !isAttribute || member.Kind == expression.Null {
			continue
		}
		if err := checkXMLName(name); err != nil {
			return err
		}
		out.WriteString(" " + name + `="`)
		if err := writeXMLText(out, member.Data); err != nil {
			return err
		}
		out.WriteString(`"`)
	}
	return nil
}

func writeContent(out *bytes.Buffer, data expression.Data) error {
	if data.Kind != expression.Object {
		return writeXMLText(out, data)
	}
	for _, member := range data.Members {
		var err error
		if member.Name == textName {
			err = writeXMLText(out, member.Data)
		} else if !strings.HasPrefix(member.Name, "@") {
			err = writeElement(out, member.Name, member.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkXMLName is for the names that come with a copied object.
func checkXMLName(name string) error {
	if !xmlName.MatchString(name) {
		return reject("%.40q cannot be a name in XML", name)
	}
	return nil
}

// writeXMLText refuses what xml.EscapeText would silently replace.
func writeXMLText(out *bytes.Buffer, data expression.Data) error {
	text, err := single(data)
	switch {
	case err != nil:
		return err
	case !utf8.ValidString(text):
		return notUTF8(text)
	case strings.ContainsFunc(text, isBarredFromXML):
		return reject("the value %.40q has a control character, which XML cannot hold", text)
	}
	return xml.EscapeText(out, []byte(text))
}

func isBarredFromXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == '\ufffe' || r == '\uffff'
}

type xmlFilling struct{ out *bytes.Buffer }

func newXMLFilling(_ *settings, out *bytes.Buffer) filling { return xmlFilling{out} }

func (f xmlFilling) literal(text []byte)              { f.out.Write(text) }
func (f xmlFilling) value(data expression.Data) error { return writeXMLText(f.out, data) }

func (f xmlFilling) finish() error { return checkXML(f.out.Bytes()) }

// checkXML refuses a document that a partner's parser would.
func checkXML(document []byte) error {
	tokens := xmltext.NewDecoder(bytes.NewReader(document))
	declared := []string{"", "xml", "xmlns"}
	var declaredOutside []int // how many of them, for each open element
	for {
		token, err := tokens.Next()
		if err != nil {
			return reject("the template does not give well-formed XML: %v", err)
		}
		switch token := token.(type) {
		case nil:
			return nil
		case xml.EndElement:
			last := len(declaredOutside) - 1
			declared, declaredOutside = declared[:declaredOutside[last]], declaredOutside[:last]
		case xml.StartElement:
			declaredOutside = append(declaredOutside, len(declared))
			names := []xml.Name{token.Name}
			for _, attribute := range token.Attr {
				names = append(names, attribute.Name)
				if prefix, declares := xmltext.DeclaredPrefix(attribute.Name); declares {
					declared = append(declared, prefix)
				}
			}
			for _, name := range names {
				if !slices.Contains(declared, name.Space) {
					return reject("the prefix of %.40q is not declared; give an element around it the attribute xmlns:%.40s", xmltext.Written(name), name.Space)
				}
			}
		}
	}
}
