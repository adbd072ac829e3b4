// Package mdn reads and writes AS2's receipts, the message disposition notifications of RFC 4130,
// and the headers that ask for one. Signing them is package smime's part.
package mdn

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/entity"
)

// MediaType is that of an MDN inside its signature.
const MediaType = "multipart/report"

const maxParts = 16

// A Disposition is what became of a message: the Disposition field after its action mode.
type Disposition string

// The dispositions that Waybill sends.
const (
	Processed            Disposition = "processed"
	AuthenticationFailed Disposition = "processed/error: authentication-failed"
	DecompressionFailed  Disposition = "processed/error: decompression-failed"
	DecryptionFailed     Disposition = "processed/error: decryption-failed"
	InsufficientSecurity Disposition = "processed/error: insufficient-message-security"
	IntegrityCheckFailed Disposition = "processed/error: integrity-check-failed"
	UnexpectedError      Disposition = "processed/error: unexpected-processing-error"
	UnknownPartner       Disposition = "processed/error: unknown-trading-partner"
	UnsupportedFormat    Disposition = "failed/Failure: unsupported format"
	UnsupportedMIC       Disposition = "failed/Failure: unsupported MIC-algorithms"
)

// Success says that the message was processed, with at most a warning.
func (d Disposition) Success() bool {
	kind, _, _ := strings.Cut(strings.ToLower(string(d)), ":")
	kind = strings.Join(strings.Fields(kind), "")
	return kind == "processed" || kind == "processed/warning"
}

// Duplicate says that the partner has seen the message before. RFC 4130 makes that a warning, and
// some products an error.
func (d Disposition) Duplicate() bool {
	return strings.Contains(strings.ToLower(string(d)), "duplicate")
}

// A Report is the content of an MDN.
type Report struct {
	// MessageID is that of the original message, exactly as it came.
	MessageID string
	// Recipient is the AS2 name of the one who reports.
	Recipient   string
	Disposition Disposition
	MIC         MIC
	// Text is for people.
	Text string
}

// Encode returns the report's Content-Type and body.
func (r Report) Encode(boundary string) (contentType string, body []byte) {
	body = fmt.Appendf(nil, "--%[1]s\r\nContent-Type: text/plain; charset=us-ascii\r\nContent-Transfer-Encoding: 7bit\r\n\r\n"+
		"%[2]s\r\n\r\n--%[1]s\r\nContent-Type: message/disposition-notification\r\nContent-Transfer-Encoding: 7bit\r\n\r\n"+
		"Reporting-UA: Waybill\r\nOriginal-Recipient: rfc822; %[3]s\r\nFinal-Recipient: rfc822; %[3]s\r\n"+
		"Original-Message-ID: %[4]s\r\nDisposition: automatic-action/MDN-sent-automatically; %[5]s\r\n",
		boundary, strings.Map(printable, r.Text), r.Recipient, r.MessageID, r.Disposition)
	if r.MIC.Digest != nil {
		body = fmt.Appendf(body, "Received-Content-MIC: %s\r\n", r.MIC)
	}
	body = fmt.Appendf(body, "\r\n--%s--\r\n", boundary)
	return fmt.Sprintf(`%s; report-type=disposition-notification; boundary="%s"`, MediaType, boundary), body
}

func printable(r rune) rune {
	if r < ' ' || r > '~' {
		return '?'
	}
	return r
}

// Read reads a multipart/report, whose size the caller has bounded.
func Read(e entity.Entity) (Report, error) {
	if mediaType, _ := e.Type(); mediaType != MediaType {
		return Report{}, fmt.Errorf("its type is %.80q, not %s", mediaType, MediaType)
	}
	parts, err := e.Parts()
	if err != nil {
		return Report{}, err
	}
	var r Report
	for range maxParts {
		if more, err := parts.Next(); err != nil {
			return Report{}, err
		} else if !more {
			break
		}
		if err := r.readPart(parts); err != nil {
			return Report{}, err
		}
		if r.Disposition != "" {
			return r, nil
		}
	}
	return Report{}, errors.New("it has no Disposition field")
}

func (r *Report) readPart(raw io.Reader) error {
	part, err := entity.Read(raw)
	if err != nil {
		return err
	}
	content, err := part.Content()
	if err != nil {
		return err
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	switch mediaType, _ := part.Type(); mediaType {
	case "text/plain", "":
		r.Text = strings.Join(strings.Fields(string(data)), " ")
	case "message/disposition-notification":
		return r.readFields(strings.TrimSpace(string(data)))
	}
	return nil
}

func (r *Report) readFields(text string) error {
	fields, err := entity.Read(strings.NewReader(text))
	if err != nil {
		return err
	}
	h := fields.Header
	r.MessageID = h.Get("Original-Message-ID")
	r.Recipient = afterSemicolon(h.Get("Final-Recipient"))
	r.Disposition = Disposition(afterSemicolon(h.Get("Disposition")))
	for _, name := range []string{"Error", "Failure", "Warning"} {
		if detail := h.Get(name); detail != "" {
			r.Text = strings.TrimSpace(r.Text + " " + name + ": " + detail)
		}
	}
	// A refusal counts whatever stands in its MIC field.
	if mic := h.Get("Received-Content-MIC"); mic != "" && r.Disposition.Success() {
		r.MIC, err = parseMIC(mic)
	}
	return err
}

func afterSemicolon(field string) string {
	if _, after, ok := strings.Cut(field, ";"); ok {
		return strings.TrimSpace(after)
	}
	return field
}
