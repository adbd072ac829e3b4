package mail

import (
	"cmp"
	"io"
	"mime"
	netmail "net/mail"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/waybill-flow/waybill/connectors/internal/entity"
	"github.com/waybill-flow/waybill/connectors/mail/internal/attachment"
	"github.com/waybill-flow/waybill/flow"
)

// envelopeFields are the fields of a mail's header that make its envelope.
var envelopeFields = []string{"From", "Subject", "Date", "Message-ID"}

// maxField is the most bytes that are kept of one of them.
const maxField = 2000

// An envelope is what a mail says of itself, each on one line of UTF-8.
type envelope struct {
	// from is the bare address, in lower case.
	from, subject, messageID string
	// date is zero if the mail has none that can be read.
	date time.Time
}

func readEnvelope(r io.Reader) (envelope, error) {
	header, err := attachment.ReadHeader(r)
	if err != nil {
		return envelope{}, err
	}
	date, _ := netmail.ParseDate(americanZones.Replace(header.Get("Date")))
	return envelope{
		from:      strings.ToLower(oneLine(senderIn(asUTF8(header.Get("From"))))),
		subject:   oneLine(entity.DecodeWords(header.Get("Subject"))),
		messageID: strings.Trim(oneLine(header.Get("Message-Id")), "<>"),
		date:      date,
	}, nil
}

// americanZones are the names that RFC 5322 defines. The time package knows only the machine's own.
var americanZones = strings.NewReplacer(" EDT", " -0400", " EST", " -0500", " CDT", " -0500", " CST", " -0600",
	" MDT", " -0600", " MST", " -0700", " PDT", " -0700", " PST", " -0800")

// addresses takes a display name in any character set, since only the address counts.
var addresses = netmail.AddressParser{WordDecoder: &mime.WordDecoder{
	CharsetReader: func(_ string, r io.Reader) (io.Reader, error) { return r, nil },
}}

var lastAddress = regexp.MustCompile(`<\s*([^<>\s]+)\s*>[^<>]*$`)

// onlyAddress finds the address in a field that has just one, whatever stands around it.
var onlyAddress = regexp.MustCompile(`^(?:[^@]*[\s<])?['"]?([^\s@<>"]+@[^\s@<>'"]+)[^@]*$`)

// senderIn never takes a display name for the address, even in a field that breaks the rules.
func senderIn(field string) string {
	if strings.HasSuffix(field, "'") { // Outlook's quotes, which would count as part of the address
		field = strings.Trim(field, "'")
	}
	if list, err := addresses.ParseList(field); err == nil && len(list) > 0 {
		return list[0].Address
	}
	if found := lastAddress.FindStringSubmatch(field); found != nil {
		return found[1]
	}
	if found := onlyAddress.FindStringSubmatch(entity.DecodeWords(field)); found != nil {
		return found[1]
	}
	return field
}

// asUTF8 reads bytes that state no character set as old mail programs meant them.
func asUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	decoded, _ := charmap.Windows1252.NewDecoder().String(text) // it knows every byte
	return decoded
}

func oneLine(text string) string {
	text = strings.Join(strings.FieldsFunc(asUTF8(text), flow.IsControl), " ")
	return strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), maxField)], ""))
}

// String names the mail for people.
func (e envelope) String() string {
	return `"` + e.subject + `" from ` + cmp.Or(e.from, "nobody")
}

// header is that of a message made of one of the mail's attachments.
func (e envelope) header(mediaType string, arrived time.Time) flow.Header {
	date := e.date
	if date.IsZero() {
		date = arrived
	}
	return flow.Header{
		"Content-Type":    oneLine(mediaType),
		"Mail-From":       e.from,
		"Mail-Subject":    e.subject,
		"Mail-Date":       date.Format(time.RFC3339),
		"Mail-Message-Id": e.messageID,
	}
}
