package expression

import (
	"fmt"
	"io"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/xmlpath"
)

func compileXPath(source string) (reading, error) {
	path, err := xmlpath.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("the XPath %q is not valid: %w", source, err)
	}
	return func(s *Scope) (string, error) {
		text, err := s.findInXML("xpath "+source, path.First)
		if err != nil || !s.wantsSole {
			return text, err
		}
		other, err := s.findInXML("other "+source, func(d *xmlpath.Document) (string, error) { return path.Other(d, text) })
		if err == nil && other != "" {
			err = fmt.Errorf("the file has both %.60q and %.60q there; put a split before this connector, "+
				"or write (%[3]s)[1] for the first, or (%[3]s)[. = 'X'] for any that is X", text, other, source)
		}
		return text, err
	}, nil
}

type xmlSearch func(*xmlpath.Document) (string, error)

// findInXML drops the white space around the text, which programs add as they indent a file.
func (s *Scope) findInXML(name string, search xmlSearch) (text string, err error) {
	if s.isSmall() {
		text, err = s.findInWholeXML(search)
	} else {
		text, err = s.once(name, func() (string, error) { return s.findInXMLStream(search) })
	}
	return strings.TrimSpace(text), err
}

func (s *Scope) findInWholeXML(search xmlSearch) (string, error) {
	if s.wholeXML == nil {
		err := s.read(s.message.Payload, func(payload io.Reader) error {
			m := &meter{source: payload, scope: s}
			document, err := xmlpath.Read(m, s.charset(), m)
			if err == nil {
				s.wholeXML = document
			}
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return search(s.wholeXML)
}

func (s *Scope) findInXMLStream(search xmlSearch) (text string, err error) {
	before := s.memory.held
	err = s.read(s.message.Payload, func(payload io.Reader) error {
		m := &meter{source: payload, scope: s}
		text, err = search(xmlpath.Stream(m, s.charset(), m))
		return err
	})
	s.memory.held = before + len(text)
	return text, err
}

// once keeps the result of a pass over a large payload for the scope's other expressions.
func (s *Scope) once(name string, find func() (string, error)) (string, error) {
	if text, ok := s.found[name]; ok {
		return text, nil
	}
	text, err := find()
	if err != nil {
		return "", err
	}
	if s.found == nil {
		s.found = map[string]string{}
	}
	s.found[name] = text
	return text, nil
}
