package smime

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/waybill-flow/waybill/connectors/as2/cms"
	"github.com/waybill-flow/waybill/connectors/as2/entity"
	"github.com/waybill-flow/waybill/connectors/as2/mdn"
)

const (
	maxAttachments = 100
	maxSignature   = 256 << 10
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
		return errors.New("the application/pkcs7-mime content is nested too deep, or is neither enveloped nor compressed data")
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
	// Without this, one wrong key in 256 would yield an empty header and a valid message.
	if around.encrypted && !around.signed && e.Header.Get("Content-Type") == "" {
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
	around.encrypted = true
	if err := m.inner(plaintext, around); err != nil {
		return conceal(err)
	}
	// A signature vouches for the content. To check the padding too would let anyone append blocks
	// to a recorded message and learn from the answer how they decrypt.
	if !m.signed && !plaintext.Padded() {
		return conceal(errors.New("the padding is wrong"))
	}
	return nil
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
	if err = m.inner(metered, around); err != nil && metered.err != nil {
		return Refuse(mdn.DecompressionFailed, metered.err)
	}
	return err
}

func (m *opening) verify(e entity.Entity, around layers) error {
	_, parameters := e.Type()
	announced := mdn.ParseAlgorithms(parameters["micalg"])
	if announced == nil {
		announced = []mdn.Algorithm{"sha1", "sha-224", "sha-384", "sha-512"}
	}
	// The digest is needed before the signature says which it is, and micalg is sometimes wrong.
	d := newDigests(slices.Concat(announced, m.Algorithms[:min(len(m.Algorithms), 1)], []mdn.Algorithm{"sha-256"})...)
	m.signed, around.signed, around.compressed = true, true, false
	var innerErr error
	signature, err := readSigned(e, func(part io.Reader) error {
		part = io.TeeReader(part, d)
		innerErr = m.inner(part, around)
		if r, ok := errors.AsType[*Refusal](innerErr); m.keepErr != nil || errors.Is(innerErr, ErrTooLarge) ||
			ok && r.Disposition == mdn.InsufficientSecurity {
			return innerErr
		}
		return drain(part) // the signature tells whether the sender made the fault, or someone on the way
	})
	if err != nil {
		return err
	}
	hash, err := cms.Verify(signature, m.Trusted, d.sum)
	if errors.Is(err, cms.ErrAltered) {
		return Refuse(mdn.IntegrityCheckFailed, err)
	} else if err != nil {
		return Refuse(mdn.AuthenticationFailed, err)
	}
	m.mic = mdn.MIC{Digest: d.sum(hash), Algorithm: mdn.Spell(hash, slices.Concat(m.Algorithms, announced)...)}
	return innerErr
}

// readSigned hands the first part of a multipart/signed to content, and returns the signature.
func readSigned(e entity.Entity, content func(io.Reader) error) ([]byte, error) {
	parts, err := e.Parts()
	if err != nil {
		return nil, err
	}
	advance := func(want bool) error {
		more, err := parts.Next()
		if err == nil && more != want {
			err = errors.New("a multipart/signed body does not have two parts")
		}
		return err
	}
	if err := advance(true); err != nil {
		return nil, err
	}
	if err := content(parts); err != nil {
		return nil, err
	}
	if err := advance(true); err != nil {
		return nil, err
	}
	part, err := entity.Read(parts)
	if err != nil {
		return nil, err
	}
	encoded, err := part.Content()
	if err != nil {
		return nil, err
	}
	signature, err := io.ReadAll(io.LimitReader(encoded, maxSignature+1))
	if err != nil {
		return nil, err
	}
	if len(signature) > maxSignature {
		return nil, errors.New("the signature is longer than 256 KiB")
	}
	return signature, advance(false)
}

// payloads keeps the innermost entity, and takes its MIC if no signature does.
func (m *opening) payloads(e entity.Entity, around layers) error {
	switch {
	case m.RequireSigned && !around.signed:
		return Refuse(mdn.InsufficientSecurity, errors.New("the message is not signed"))
	case m.RequireEncrypted && !around.encrypted:
		return Refuse(mdn.InsufficientSecurity, errors.New("the message is not encrypted"))
	case around.signed:
		return m.attachments(e)
	}
	algorithm := mdn.Algorithm("sha1")
	if len(m.Algorithms) > 0 {
		algorithm = m.Algorithms[0]
	}
	digest := algorithm.Hash().New()
	digest.Write(e.RawHeader)
	e.Body = io.TeeReader(e.Body, digest)
	if err := m.attachments(e); err != nil {
		return err
	}
	err := drain(e.Body)
	m.mic = mdn.MIC{Digest: digest.Sum(nil), Algorithm: algorithm}
	return err
}

func (m *opening) attachments(e entity.Entity) error {
	switch mediaType, _ := e.Type(); mediaType {
	case typeRelated, typeMixed:
	case mdn.MediaType:
		// Anyone can wrap an MDN that the partner once signed.
		return errors.New("the content is an MDN, not a payload")
	default:
		return m.keep(e)
	}
	parts, err := e.Parts()
	if err != nil {
		return err
	}
	for n := 0; ; n++ {
		switch more, err := parts.Next(); {
		case err != nil:
			return err
		case !more && n == 0:
			return errors.New("a multipart body has no parts")
		case !more:
			return nil
		case n == maxAttachments:
			return fmt.Errorf("there are more than %d attachments", maxAttachments)
		}
		part, err := entity.Read(parts)
		if err != nil {
			return err
		}
		if err := m.keep(part); err != nil {
			return err
		}
	}
}

func (m *opening) keep(e entity.Entity) error {
	content, err := e.Content()
	if err != nil {
		return err
	}
	body := &meter{r: content, left: &m.left}
	err = m.Keep(Attachment{e.FileName(), e.Header.Get("Content-Type"), body})
	if body.err != nil {
		return body.err
	}
	m.keepErr = err
	return err
}
