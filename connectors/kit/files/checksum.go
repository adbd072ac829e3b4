package files

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// maxChecksums bounds what is read of a marker. It has room for some hundred thousand files.
const maxChecksums = 16 << 20

var (
	checksumName = regexp.MustCompile(`(?i)(md5|sha-?1|sha-?256|sha-?512)(sums?)?(\.txt)?$`)
	algorithms   = map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

	// sumFirst is a line of sha256sum or a bare sum, and sumLast one of BSD or OpenSSL: SHA256 (a.csv) = 9f86…
	sumFirst = regexp.MustCompile(`^\\?([0-9a-fA-F]{32,})(?:\s+\*?(.*))?$`)
	sumLast  = regexp.MustCompile(`^[\w-]+ ?\((.*)\) ?= ?([0-9a-fA-F]{32,})$`)
	anySum   = regexp.MustCompile(`\b[0-9a-fA-F]{32,}\b`)
)

// checksum returns the hash whose sum the marker holds, going by its name, or nil.
func (m marker) checksum() func() hash.Hash {
	match := checksumName.FindStringSubmatch(string(m))
	if match == nil {
		return nil
	}
	return algorithms[strings.ToLower(strings.ReplaceAll(match[1], "-", ""))]
}

// checksums maps the names in a marker, without their folders, to sums in lower-case hex. A sum
// without a name is under "".
type checksums map[string]string

// parseChecksums finds the sums of the given length in bytes.
func parseChecksums(text []byte, size int) checksums {
	// Windows tools write a byte order mark, and PowerShell UTF-16.
	text = bytes.TrimPrefix(bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")), []byte("\xff\xfe"))
	text = bytes.ReplaceAll(text, []byte{0}, nil)
	sums := checksums{}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		name, sum := "", anySum.FindString(line)
		if match := sumFirst.FindStringSubmatch(line); match != nil {
			sum, name = match[1], match[2]
		} else if match := sumLast.FindStringSubmatch(line); match != nil {
			name, sum = match[1], match[2]
		}
		name = strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), "./")
		folder, base := path.Split(name)
		// The file beside the marker comes before one of its name in another folder.
		if len(sum) == 2*size && (folder == "" || sums[base] == "") {
			sums[base] = strings.ToLower(sum)
		}
	}
	return sums
}

// of returns a file's sum, or "". A single sum stands for a single file, whatever that was called then.
func (c checksums) of(name string, files int) string {
	if len(c) == 1 && files == 1 {
		for _, sum := range c {
			return sum
		}
	}
	return c[path.Base(name)]
}

// checksumsOf reads a marker, once in a pass for all its files.
func (p *pass) checksumsOf(ctx context.Context, m *marked, size int) (checksums, error) {
	m.reading.Do(func() {
		m.readErr = read(ctx, p.fs, p.path(m.Name), m.Entry, func(f flow.File) error {
			text, err := io.ReadAll(io.LimitReader(f.Body, maxChecksums))
			m.sums = parseChecksums(text, size)
			return err
		})
	})
	if m.readErr != nil {
		return nil, Explain(m.readErr, "read", p.fs.URL(p.path(m.Name)))
	}
	return m.sums, nil
}

// matchesMarker says whether a download may become a job. One that does not fit its marker's checksum
// waits until either changes; if the server has handed it out for good, its job is held instead.
func (p *pass) matchesMarker(ctx context.Context, s *candidate, d *download) (bool, error) {
	if p.newHash == nil {
		return true, nil
	}
	m, h := p.markers[p.marker.of(s.Name)], p.newHash()
	sums, err := p.checksumsOf(ctx, m, h.Size())
	if err != nil {
		return false, err
	}
	sum, err := d.hash(h, d.Size())
	if err != nil {
		return false, err
	}
	want, got := sums.of(s.Name, m.files), hex.EncodeToString(sum)
	if want == got {
		return true, nil
	}
	f := flow.Fail(flow.Rejected, "%s has the checksum %s, but %s gives %s", p.fs.URL(p.path(s.Name)), got, m.Name, want)
	if want == "" || p.isList(m) && sums[""] == "" && sums[path.Base(s.Name)] == "" {
		f = flow.Fail(flow.Rejected, "%s holds no checksum for %s", p.fs.URL(p.path(m.Name)), s.Name)
	}
	if _, err := describe(ctx, p.fs, p.path(s.Name)); errors.Is(err, fs.ErrNotExist) {
		d.doubt = f.WithHint("What came is kept. Ask for the file again and cancel this job, or retry to send it as it is.")
		return true, nil
	}
	s.mismatch, s.mismatched = f.WithHint("Ask for the file and its marker again. To take it as it is, put its own checksum in the marker."), m.Version
	p.waitForMarker(s, m)
	return false, nil
}
