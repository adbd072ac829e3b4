package attachment

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
)

// A span is the parts whose numbers are above after, up to last.
type span struct{ after, last int }

// A version is a file within a multipart/alternative.
type version struct {
	part   int
	digest string
}

// file passes a file on, unless an earlier form of the same text had it too.
func (w *walker) file(p part, content io.Reader) error {
	w.files++
	if len(p.earlierForms) == 0 {
		return w.pass(p, content)
	}
	label := "named " + p.name
	if p.name == "" {
		label = "of the type " + p.mediaType
	}
	var earlier []string
	for _, v := range w.versions[label] {
		if slices.ContainsFunc(p.earlierForms, func(s span) bool { return s.after < v.part && v.part <= s.last }) {
			earlier = append(earlier, v.digest)
		}
	}
	sum := sha256.New()
	if len(earlier) == 0 {
		err := w.pass(p, io.TeeReader(content, sum))
		w.versions[label] = append(w.versions[label], version{w.parts, string(sum.Sum(nil))})
		return err
	}
	if _, err := io.Copy(sum, content); err != nil {
		return fmt.Errorf("in the file %s: %w", label, err)
	}
	if !slices.Contains(earlier, string(sum.Sum(nil))) {
		return fmt.Errorf("two forms of its text have different files %s", label)
	}
	return nil
}

func (w *walker) pass(p part, content io.Reader) error {
	detached := p.header.Has("X-Mozilla-Altered")
	return w.found(File{Name: w.names.next(p.name, p.mediaType), Type: p.mediaType, Body: content, Detached: detached})
}
