package smime

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/textproto"
	"strings"

	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/connectors/internal/entity"
)

// An Opener takes messages apart.
type Opener struct {
	// Identities decrypt, and Trusted are the only certificates that may have signed.
	Identities []cms.Identity
	Trusted    []*x509.Certificate

	RequireSigned, RequireEncrypted bool
	// MaxSize bounds the payloads of one message together.
	MaxSize int64
	// Algorithms are those that the sender asked for.
	Algorithms []mdn.Algorithm
	// Keep reads a payload to its end. Nothing vouches for it until Open has returned nil.
	Keep func(Attachment) error
	// Decrypting, if set, is told which identity the message was encrypted for.
	Decrypting func(cms.Identity)
	// Signed, if set, is given a copy of the signed entity, with its signature.
	Signed io.Writer
}

// An Attachment is one payload of a message.
type Attachment struct {
	// Name is "" if the sender gave none.
	Name        string
	ContentType string
	Body        io.Reader
}

// EncodedSize is the most that payloads of a given size take with their headers, in base64 twice over.
func EncodedSize(size int64) int64 { return 2*size + 1<<20 }

// Open takes the layers off in whatever order they come, and returns the MIC. Its error is a
// *Refusal, unless Keep failed for a reason of its own.
func (o Opener) Open(e entity.Entity) (mdn.MIC, error) {
	m := opening{Opener: o, left: o.MaxSize}
	err := m.layer(e, layers{})
	switch {
	case m.keepErr != nil:
		return mdn.MIC{}, m.keepErr
	case errors.Is(err, ErrTooLarge):
		return mdn.MIC{}, Refuse(mdn.UnexpectedError, fmt.Errorf("%w of %d bytes", ErrTooLarge, o.MaxSize))
	case err != nil:
		return mdn.MIC{}, asRefusal(mdn.UnexpectedError, err)
	}
	return m.mic, nil
}

// An opening is one message being taken apart.
type opening struct {
	Opener
	left    int64
	kept    int
	mic     mdn.MIC
	signed  bool
	keepErr error
}

// layers are those around an entity. Each comes off once, compression once on each side of the
// signature; whatever lies deeper is payload. That bounds the nesting.
type layers struct{ signed, encrypted, compressed bool }

func (m *opening) layer(e entity.Entity, around layers) error {
	mediaType, _ := e.Type()
	if mediaType == typeSigned && !around.signed {
		return m.verify(e, around)
	}
	if !isCMS(mediaType) {
		return m.payloads(e, around)
	}
	// The smime-type parameter is optional, so the content decides.
	body := bufio.NewReader(e.Body)
	e.Body = body
	switch kind := kindOf(e, body); {
	case kind == cms.Enveloped && !around.encrypted:
		return m.decrypt(e, around)
	case kind == cms.Compressed && !around.compressed:
		return m.inflate(e, around)
	case !around.signed:
		return errors.New("the application/pkcs7-mime content is malformed, nested too deep, or of a kind that is not supported, such as an opaque signature")
	}
	return m.payloads(e, around)
}

func kindOf(e entity.Entity, body *bufio.Reader) cms.Kind {
	start, _ := body.Peek(4 * cms.KindPrefix)
	e.Body = bytes.NewReader(start)
	content, err := e.Content()
	if err != nil {
		return cms.Other
	}
	prefix, _ := io.ReadAll(content) // it may be cut within a base64 group
	return cms.KindOf(prefix)
}

// inner opens the entity in r and reads r to its end, where the layer around it makes its checks.
func (m *opening) inner(r io.Reader, around layers) error {
	e, err := entity.Read(r)
	if err != nil {
		return err
	}
	// Without this, random plaintext could pass for an unsigned message, and be answered as one.
	if around.encrypted && m.RequireSigned && !around.signed && e.Header.Get("Content-Type") == "" {
		return errors.New("there is no Content-Type")
	}
	if err := m.layer(e, around); err != nil {
		return err
	}
	return drain(e.Body)
}

func (m *opening) decrypt(e entity.Entity, around layers) error {
	content, err := e.Content()
	if err != nil {
		return err
	}
	plaintext, err := cms.Decrypt(content, m.Identities)
	if err != nil {
		return Refuse(mdn.DecryptionFailed, err)
	}
	if m.Decrypting != nil {
		m.Decrypting(plaintext.Recipient)
	}
	around.encrypted = true
	if m.RequireSigned || around.signed {
		err = m.inner(plaintext, around)
	} else {
		err = m.innerOrBare(plaintext, e, around)
	}
	// A tag comes last, and what was made of content that it disowns is nobody's business.
	if err != nil && m.keepErr == nil && errors.Is(drain(plaintext), cms.ErrTag) {
		err = cms.ErrTag
	}
	if err != nil {
		return conceal(err)
	}
	// A signature vouches for the content. To check the padding too would let anyone append blocks
	// to a recorded message and learn from the answer how they decrypt.
	if !m.signed && !plaintext.Sound() {
		return conceal(errors.New("the key or the padding is wrong"))
	}
	return nil
}

// innerOrBare is inner, but allows for senders that encrypt the file itself, with no MIME header.
func (m *opening) innerOrBare(r io.Reader, outer entity.Entity, around layers) error {
	r, hasHeader := entity.HasHeader(r)
	if hasHeader {
		return m.inner(r, around)
	}
	header := textproto.MIMEHeader{}
	if name := outer.FileName(); !strings.EqualFold(name, "smime.p7m") {
		header = textproto.MIMEHeader(File(name, typeBytes, Body{}).Header)
	}
	return m.payloads(entity.Entity{Header: header, Body: r}, around)
}

func (m *opening) inflate(e entity.Entity, around layers) error {
	content, err := e.Content()
	if err != nil {
		return err
	}
	inflated, err := cms.Decompress(content)
	if err != nil {
		return Refuse(mdn.DecompressionFailed, err)
	}
	around.compressed = true
	metered := &meter{r: inflated, left: new(EncodedSize(m.MaxSize))}
	err = m.inner(metered, around)
	if err != nil && metered.err != nil {
		return Refuse(mdn.DecompressionFailed, metered.err)
	}
	return err
}
