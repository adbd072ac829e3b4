// Package zip packs messages into zip archives, and unpacks archives into items.
//
// The connector types [Unzip] and [Zip] are supported for use outside this module. Other exported
// names may change.
package zip

import (
	"archive/zip"
	"context"
	"io"
	"path"
	"unicode/utf8"

	"github.com/klauspost/compress/flate"

	"github.com/waybill-flow/waybill/connectors/internal/archive"
	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/flow"
)

// Zip is the type `zip`.
var Zip = flow.Define("zip", `Packs each message into a zip archive of its own.
The entry is dated when the job arrived, so a repeated attempt makes the same bytes.`,
	func(s *zipSettings, _ flow.Env) *packer { return &packer{s} })

type zipSettings struct {
	Name     flow.Template `yaml:"name" doc:"The archive's name, as a template. Defaults to the message's name followed by .zip."`
	Entry    flow.Template `yaml:"entry" doc:"The name inside the archive, as a template. Defaults to the message's name without its folders."`
	Compress bool          `yaml:"compress" default:"true" doc:"Whether the entry is deflated, or only stored."`
}

func (*zipSettings) Traits() flow.Traits {
	return flow.Traits{Workers: 4, Repeat: flow.RepeatSafe, Varies: true} // an entry has its job's time
}

type packer struct{ *zipSettings }

func (p *packer) Process(_ context.Context, m flow.Message, emit flow.Emit) error {
	name, err := derive.Name(p.Name, m, m.Name+".zip")
	if err != nil {
		return err
	}
	entry, err := derive.Name(p.Entry, m, path.Base(m.Name))
	if err != nil {
		return err
	}
	header := zip.FileHeader{Modified: m.Received, Method: zip.Store}
	var ok bool
	header.Name, ok = archive.LocalName(entry)
	if !ok || !utf8.ValidString(entry) {
		return flow.Fail(flow.Rejected, "%q cannot be the name of an entry: it must be UTF-8 and stay in its folder", entry).
			WithHint("Set entry to another name.").ThenRetry()
	}
	if p.Compress {
		header.Method = zip.Deflate
	}
	header.SetMode(0o644)
	file := flow.File{Name: name, Header: derive.Header(m, "application/zip")}
	return derive.Stream(m, file, emit, func(w io.Writer) (io.WriteCloser, error) {
		out := zip.NewWriter(w)
		// This deflate is several times faster than the standard library's.
		out.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.DefaultCompression) })
		content, err := out.CreateHeader(&header)
		return derive.Layers{Writer: content, Closers: []io.Closer{out}}, err
	})
}
