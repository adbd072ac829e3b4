package flow

import (
	"bytes"
	"encoding/xml"
	"strings"
)

// An xmlElement is an item of the format ItemXML, or a part of one.
type xmlElement struct {
	XMLName    xml.Name
	Attributes []xml.Attr   `xml:",any,attr"`
	Text       string       `xml:",chardata"`
	Children   []xmlElement `xml:",any"`
}

// xmlItemValue gives an element the shape of decoded JSON. Names lose their prefixes, and texts the white space around them.
func xmlItemValue(data []byte) (any, error) {
	var root xmlElement
	err := xml.NewDecoder(bytes.NewReader(data)).Decode(&root)
	return root.members(), err
}

// members has "@id" for an attribute, "#text" for text, and a list for a name that is repeated. A child that
// has no children is always its text, so its attributes stand beside it, as "Amt@Ccy".
func (e xmlElement) members() map[string]any {
	members := map[string]any{}
	e.addAttributes(members, "")
	if text := strings.TrimSpace(e.Text); text != "" {
		members["#text"] = text
	}
	for _, child := range e.Children {
		name := child.XMLName.Local
		if len(child.Children) > 0 {
			addMember(members, name, child.members())
			continue
		}
		addMember(members, name, strings.TrimSpace(child.Text))
		child.addAttributes(members, name)
	}
	return members
}

func (e xmlElement) addAttributes(members map[string]any, owner string) {
	for _, a := range e.Attributes {
		if a.Name.Space != "xmlns" && a.Name.Local != "xmlns" {
			addMember(members, owner+"@"+a.Name.Local, a.Value)
		}
	}
}

func addMember(members map[string]any, name string, value any) {
	switch earlier := members[name].(type) {
	case nil:
		members[name] = value
	case []any:
		members[name] = append(earlier, value)
	default:
		members[name] = []any{earlier, value}
	}
}
