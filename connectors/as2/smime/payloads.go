package smime

import (
	"errors"
	"fmt"
	"io"

	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/internal/entity"
)

const (
	maxAttachments = 100
	// maxNesting is how many multipart bodies may lie around a file.
	maxNesting = 4
)

// payloads keeps the innermost entity, and takes its MIC if no signature does.
func (m *opening) payloads(e entity.Entity, around layers) error {
	switch {
	case m.RequireSigned && !around.signed:
		return Refuse(mdn.InsufficientSecurity, errors.New("the message is not signed"))
	case m.RequireEncrypted && !around.encrypted:
		return Refuse(mdn.InsufficientSecurity, errors.New("the message is not encrypted"))
	case around.signed:
		return m.content(e)
	}
	algorithm := mdn.Algorithm("sha1")
	if len(m.Algorithms) > 0 {
		algorithm = m.Algorithms[0]
	}
	digest := algorithm.Hash().New()
	digest.Write(e.RawHeader)
	e.Body = io.TeeReader(e.Body, digest)
	if err := m.content(e); err != nil {
		return err
	}
	err := drain(e.Body)
	m.mic = mdn.MIC{Digest: digest.Sum(nil), Algorithm: algorithm}
	return err
}

func (m *opening) content(e entity.Entity) error {
	if mediaType, _ := e.Type(); mediaType == mdn.MediaType {
		// Anyone can wrap an MDN that the partner once signed.
		return errors.New("the content is an MDN, not a payload")
	}
	return m.attachments(e, 0)
}

// attachments keeps each file in an entity that has depth multipart bodies around it.
func (m *opening) attachments(e entity.Entity, depth int) error {
	if mediaType, _ := e.Type(); mediaType != typeRelated && mediaType != typeMixed {
		return m.keep(e)
	}
	if depth == maxNesting {
		return fmt.Errorf("attachments are nested more than %d deep", maxNesting)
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
		case m.kept == maxAttachments:
			return fmt.Errorf("there are more than %d attachments", maxAttachments)
		}
		part, err := entity.Read(parts)
		if err != nil {
			return err
		}
		if err := m.attachments(part, depth+1); err != nil {
			return err
		}
	}
}

func (m *opening) keep(e entity.Entity) error {
	content, err := e.Content()
	if err != nil {
		return err
	}
	m.kept++
	body := &meter{r: content, left: &m.left}
	err = m.Keep(Attachment{e.FileName(), e.Header.Get("Content-Type"), body})
	if body.err != nil {
		return body.err
	}
	m.keepErr = err
	return err
}
