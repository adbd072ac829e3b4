package smime

import (
	"net/http"
	"strings"
)

// Names are the AS2 names of an exchange. They are case-sensitive.
type Names struct{ From, To string }

// ReadNames reads AS2-From and AS2-To.
func ReadNames(h http.Header) Names {
	return Names{unquote(h.Get("AS2-From")), unquote(h.Get("AS2-To"))}
}

// Reverse returns the names of the answer.
func (n Names) Reverse() Names { return Names{n.To, n.From} }

// Set writes the fields that every message and MDN has.
func (n Names) Set(h http.Header, messageID string) {
	h.Set("AS2-Version", "1.2")
	h.Set("EDIINT-Features", "multiple-attachments")
	h.Set("AS2-From", Quote(n.From))
	h.Set("AS2-To", Quote(n.To))
	h.Set("Message-ID", messageID)
	h.Set("MIME-Version", "1.0")
}

var (
	escape   = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// Quote writes an AS2 name, in quotes only if it needs them.
func Quote(name string) string {
	if !strings.ContainsAny(name, ` "\`) {
		return name
	}
	return `"` + escape.Replace(name) + `"`
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '"' || name[len(name)-1] != '"' {
		return name
	}
	return unescape.Replace(name[1 : len(name)-1])
}

// MessageID makes a Message-ID of a unique text.
func MessageID(unique string) string { return "<" + unique + "@waybill>" }

// BareID returns a Message-ID without the angle brackets that some software adds or drops.
func BareID(messageID string) string {
	return strings.TrimSuffix(strings.TrimPrefix(messageID, "<"), ">")
}

// Spelled returns the header with its names as the RFCs write them, for partners that compare them
// by case. Header.Get does not find those names.
func Spelled(h http.Header) http.Header {
	for _, name := range []string{"AS2-Version", "AS2-From", "AS2-To", "Message-ID", "MIME-Version", "EDIINT-Features"} {
		if values := h.Values(name); values != nil {
			h.Del(name)
			h[name] = values
		}
	}
	return h
}
