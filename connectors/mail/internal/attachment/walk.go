// Package attachment finds the files in a mail, reading it once and holding none of them in memory.
package attachment

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/emersion/go-message/textproto"

	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/connectors/internal/entity"
)

// The limits of one mail.
const (
	maxParts = 10_000
	maxDepth = 32
)

// maxLogo is the size above which a picture in the text may be a scanned document.
const maxLogo = 256 << 10

// fileName tells a description that is a file's name from one such as "Mail message body".
var fileName = regexp.MustCompile(`^[\w-][\w. -]{0,200}\.[a-zA-Z]\w{1,4}$`)

// A File is an attachment.
type File struct {
	// Name has no folder, and differs from those of the mail's other files even if case is ignored.
	Name string
	Type string
	// Body gives the bytes as they were attached. Text is never converted.
	Body io.Reader
	// Detached says that Body is only the note that a mail program has put in place of the file.
	Detached bool
}

// Contents is what a mail has beside its files.
type Contents struct {
	Logos int
	// WinMail says that Outlook has packed something in a winmail.dat, and Encrypted that a part is encrypted.
	WinMail, Encrypted bool
	// BareMail says that a mail is attached which has no file in it, so that its text may be what was meant.
	BareMail bool
	// MayLackNUL says that a part without a transfer encoding has the byte that servers put for NUL.
	MayLackNUL bool
}

// Walk calls found for each file of a mail, in order. Its error is found's or the reader's, or says how the mail is damaged.
func Walk(mail io.Reader, found func(File) error) (Contents, error) {
	w := walker{found: found, shown: map[string]bool{}, versions: map[string][]version{}}
	err := w.entity(mail, place{})
	return w.Contents, err
}

type walker struct {
	Contents
	found        func(File) error
	names        names
	parts, files int
	// shown has the Content-IDs to which the texts so far refer, in lower case.
	shown map[string]bool
	// versions are by the name that the sender gave, or else by type.
	versions map[string][]version
}

// A place is where an entity stands in the mail.
type place struct {
	depth int
	// parent is the type of the multipart around it, or "" for a whole mail.
	parent string
	// earlierForms has, for each multipart/alternative around it, the forms before its own.
	earlierForms []span
	// encoded says that the transfer encoding of a part around it has kept its NUL bytes.
	encoded bool
}

// A part is an entity whose header has been read.
type part struct {
	place
	header    textproto.Header
	mediaType string
	name      string
	attached  bool
	// body is still in its transfer encoding.
	body io.Reader
}

func (w *walker) entity(r io.Reader, at place) error {
	w.parts++
	if w.parts > maxParts {
		return fmt.Errorf("it has more than %d parts", maxParts)
	}
	if at.depth > maxDepth {
		return fmt.Errorf("its parts are nested more than %d deep", maxDepth)
	}
	body := bufio.NewReader(r)
	header, strayLine, err := readHeader(body)
	if err != nil {
		return err
	}
	described := entity.Entity{Body: body, Header: map[string][]string{
		"Content-Type":        {header.Get("Content-Type")},
		"Content-Disposition": {header.Get("Content-Disposition")},
	}}
	p := part{place: at, header: header, name: strings.TrimRight(strings.TrimSpace(described.FileName()), ". "), body: body}
	p.mediaType, _ = described.Type()
	if description := header.Get("Content-Description"); p.name == "" && fileName.MatchString(description) {
		p.name = description
	}
	disposition, _ := entity.ParseValue(header.Get("Content-Disposition"))
	p.attached = disposition == "attachment"
	switch {
	case strings.HasPrefix(p.mediaType, "multipart/"):
		return w.multipart(described, p)
	case strayLine:
		return errors.New("a header has a line that is no field, and may be content")
	case p.mediaType == "" && at.parent == "multipart/digest":
		p.mediaType = "message/rfc822"
	case p.mediaType == "":
		p.mediaType = "text/plain"
	}
	return w.leaf(p)
}

func (w *walker) multipart(e entity.Entity, p part) error {
	switch p.mediaType {
	case "multipart/encrypted":
		w.Encrypted = true
		return nil
	case "multipart/report": // a bounce, whose files are those that we sent
		return nil
	}
	parts, err := e.Parts()
	if err != nil {
		return err
	}
	within := place{depth: p.depth + 1, parent: p.mediaType, encoded: p.encoded, earlierForms: p.earlierForms}
	start := w.parts
	for {
		more, err := parts.Next()
		switch {
		case err != nil:
			return err
		case !more && parts.Resumes():
			return errors.New("it has a part after its closing boundary")
		case !more:
			return nil
		}
		if p.mediaType == "multipart/alternative" {
			within.earlierForms = append(slices.Clip(p.earlierForms), span{start, w.parts})
		}
		if err := w.entity(parts, within); err != nil {
			return err
		}
	}
}

func (w *walker) leaf(p part) error {
	switch {
	case p.isText():
		return w.text(p)
	case p.isAccessory():
		return nil
	case p.mediaType == "application/ms-tnef", p.mediaType == "application/vnd.ms-tnef", strings.EqualFold(p.name, "winmail.dat"):
		w.WinMail = true
		return nil
	case p.mediaType == "message/partial", p.mediaType == "message/external-body":
		return fmt.Errorf("part of it is elsewhere (%s)", p.mediaType)
	}
	content, err := decode(p.header.Get("Content-Transfer-Encoding"), p.body)
	if err != nil {
		return err
	}
	encoded := p.encoded || content != p.body
	content = p.checked(content)
	if p.mediaType == "message/rfc822" || p.mediaType == "message/global" || strings.EqualFold(path.Ext(p.name), ".eml") {
		return w.innerMail(p, content, encoded)
	}
	if !encoded {
		content = io.TeeReader(content, standInWatch{&w.MayLackNUL})
	}
	switch {
	case p.isSMIME():
		return w.smime(content, p)
	case p.isPicture() && !p.attached && w.shows(p):
		start := bufio.NewReaderSize(content, maxLogo+1)
		_, err := start.Peek(maxLogo + 1)
		if errors.Is(err, io.EOF) {
			w.Logos++
			return nil
		}
		if err != nil {
			return err
		}
		content = start
	}
	return w.file(p, content)
}

func (w *walker) innerMail(p part, content io.Reader, encoded bool) error {
	before := w.files
	err := w.entity(content, place{depth: p.depth + 1, encoded: encoded, earlierForms: p.earlierForms})
	if w.files == before && (p.attached || p.name != "") {
		w.BareMail = true
	}
	return err
}

func (w *walker) smime(content io.Reader, p part) error {
	buffered := bufio.NewReader(content)
	prefix, err := buffered.Peek(cms.KindPrefix)
	if err != nil {
		return fmt.Errorf("its S/MIME part is cut short: %w", err)
	}
	if cms.KindOf(prefix) == cms.Enveloped {
		w.Encrypted = true
		return nil
	}
	signed, err := cms.SignedContent(buffered)
	if err != nil {
		return err
	}
	return w.entity(signed, place{depth: p.depth + 1, encoded: true})
}

// isText says that the part is what the sender wrote, in one of its forms.
func (p part) isText() bool {
	// A malformed field may name a file in a way that cannot be read.
	namesFile := strings.Contains(strings.ToLower(p.header.Get("Content-Disposition")), "filename")
	if p.name != "" || p.attached || namesFile {
		return false
	}
	forms := []string{"text/plain", "text/html", "text/enriched", "text/calendar"}
	return slices.Contains(forms, p.mediaType) || p.parent == "multipart/alternative" && strings.HasPrefix(p.mediaType, "text/")
}

// isAccessory knows what mail programs add by themselves. A signature that was attached as a file is none of it.
func (p part) isAccessory() bool {
	switch p.mediaType {
	case "application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature":
		return p.parent == "multipart/signed" || strings.EqualFold(p.name, "smime.p7s")
	case "application/pgp-keys", "application/applefile":
		return true
	}
	return false
}

// isSMIME tells the wrapping of a mail from an attached file such as invoice.xml.p7m, which passes as it is.
func (p part) isSMIME() bool {
	isCMS := p.mediaType == "application/pkcs7-mime" || p.mediaType == "application/x-pkcs7-mime"
	return isCMS && p.name == "" || strings.EqualFold(p.name, "smime.p7m")
}

func (p part) isPicture() bool {
	types := []string{"image/png", "image/gif", "image/jpeg", "image/jpg", "image/svg+xml", "image/webp", "image/bmp"}
	endings := []string{".png", ".gif", ".jpg", ".jpeg"}
	return slices.Contains(types, p.mediaType) || slices.Contains(endings, strings.ToLower(path.Ext(p.name)))
}
