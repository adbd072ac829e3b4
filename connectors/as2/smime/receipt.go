package smime

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/textproto"

	"github.com/waybill-flow/waybill/connectors/as2/cms"
	"github.com/waybill-flow/waybill/connectors/as2/entity"
	"github.com/waybill-flow/waybill/connectors/as2/mdn"
)

// MaxReceipt bounds the body of an MDN.
const MaxReceipt = 512 << 10

// ErrUnsigned is Verify's error for an MDN that has no signature.
var ErrUnsigned = errors.New("it is not signed")

// PackReceipt returns the Content-Type and body of an MDN, signed unless the packer has no key.
func (p Packer) PackReceipt(r mdn.Report) (contentType string, body []byte, err error) {
	contentType, body = r.Encode(p.boundary("report"))
	if p.Signer.Key == nil {
		return contentType, body, nil
	}
	signed, _, err := p.sign(Part{http.Header{"Content-Type": {contentType}}, Bytes(body)})
	if err != nil {
		return "", nil, err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, signed.Body.Size))
	err = signed.Body.Write(buffer)
	return signed.Header.Get("Content-Type"), buffer.Bytes(), err
}

// A Receipt is an MDN as it came. Nothing vouches for its report until Verify has returned nil.
type Receipt struct {
	mdn.Report
	signed, signature []byte
}

// ReadReceipt reads an MDN from an HTTP header and body.
func ReadReceipt(h http.Header, body []byte) (r Receipt, err error) {
	e := entity.Entity{Header: textproto.MIMEHeader(h), Body: bytes.NewReader(body)}
	if mediaType, _ := e.Type(); mediaType == typeSigned {
		r.signature, err = readSigned(e, func(part io.Reader) (err error) {
			r.signed, err = io.ReadAll(part)
			return err
		})
		if err != nil {
			return Receipt{}, err
		}
		if e, err = entity.Read(bytes.NewReader(r.signed)); err != nil {
			return Receipt{}, err
		}
	}
	r.Report, err = mdn.Read(e)
	return r, err
}

// Verify checks that one of the trusted certificates signed the report.
func (r Receipt) Verify(trusted []*x509.Certificate) error {
	if r.signed == nil {
		return ErrUnsigned
	}
	_, err := cms.Verify(r.signature, trusted, func(hash crypto.Hash) []byte {
		h := hash.New()
		h.Write(r.signed)
		return h.Sum(nil)
	})
	return err
}

// MayBeReceipt says that an HTTP header fits an MDN. A signed message that is not encrypted has
// the same header.
func MayBeReceipt(h http.Header) bool {
	mediaType, _ := entity.ParseValue(h.Get("Content-Type"))
	return mediaType == mdn.MediaType || mediaType == typeSigned
}

// IsReceipt tells an MDN from a message. It returns the body again, whole.
func IsReceipt(h http.Header, body io.Reader) (bool, io.Reader) {
	var seen bytes.Buffer
	e := entity.Entity{Header: textproto.MIMEHeader(h), Body: io.TeeReader(body, &seen)}
	mediaType, _ := e.Type()
	if mediaType == typeSigned {
		// A fault shows again when the body is read in earnest.
		if parts, err := e.Parts(); err == nil {
			if more, _ := parts.Next(); more {
				first, _ := entity.Read(parts)
				mediaType, _ = first.Type()
			}
		}
	}
	return mediaType == mdn.MediaType, io.MultiReader(&seen, body)
}
