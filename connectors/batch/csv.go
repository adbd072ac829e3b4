package batch

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/cell"
	"github.com/waybill-flow/waybill/flow"
)

// csvFormat copies the members' rows as they are. It parses them only to be sure that none would run into
// the next member, or put its values under the wrong columns.
type csvFormat struct {
	// header says that members begin with one, and stated that the flow file says so, whatever it looks like.
	header, stated bool
	// delimiter is zero if each member must show its own.
	delimiter rune
}

func (csvFormat) fileType() (ext, contentType string) { return ".csv", "text/csv" }

// A table is what checking a member has shown.
type table struct {
	shape string
	// headerBytes is where its rows begin, after any byte-order mark.
	headerBytes   int64
	columns, rows int
}

// likeness is low for what is no table at all, such as an error page.
func (t table) likeness() int { return min(t.columns, 2) + min(t.rows, 1) }

func (f csvFormat) admit(m flow.Message) (flow.Member, error) {
	t, err := f.check(m)
	if err != nil {
		return flow.Member{}, err
	}
	member, err := asLines(m)
	member.Shape, member.Likeness = t.shape, t.likeness()
	return member, err
}

func (f csvFormat) check(m flow.Message) (found table, err error) {
	err = withContent(m, func(content io.Reader) error {
		t, err := openText(content)
		if err != nil {
			return err
		}
		head, err := t.Peek(t.Size())
		if err != nil && err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
			return err
		}
		checked := &checkedText{from: t}
		rows := csv.NewReader(checked)
		rows.Comma, rows.ReuseRecord = f.delimiterOf(head), true
		first, err := rows.Read()
		if errors.Is(err, io.EOF) {
			err = errors.New("it is empty")
		}
		if err == nil {
			err = checkFirstRow(head, first)
		}
		if err == nil {
			found.shape, found.columns = f.shape(first, rows.Comma), len(first)
		}
		var header []string
		if f.header {
			header, found.headerBytes = slices.Clone(first), rows.InputOffset()
		}
		var sample [][]string
		for err == nil {
			checked.pending = 0
			var row []string
			row, err = checkRow(rows, header)
			if err != nil {
				break
			}
			found.rows++
			if len(sample) < sampleRows && rows.InputOffset() < sampleBytes {
				sample = append(sample, slices.Clone(row))
			}
		}
		if errors.Is(err, io.EOF) && checked.err == nil {
			err = f.checkHeader(header, sample)
		}
		if err == nil {
			return nil
		}
		return checked.verdict("CSV", err)
	})
	return found, err
}

// checkRow reads a row. The header stands there again if files were pasted together, and would go on as data.
func checkRow(rows *csv.Reader, header []string) ([]string, error) {
	row, err := rows.Read()
	if err != nil {
		return nil, err
	}
	row[0] = strings.TrimPrefix(row[0], "\ufeff")
	if slices.Equal(row, header) {
		line, _ := rows.FieldPos(0)
		return nil, fmt.Errorf("line %d repeats the header", line)
	}
	return row, nil
}

// A header is compared with so much of the file.
const (
	sampleRows  = 20
	sampleBytes = 1 << 20
)

// checkHeader refuses data that would be dropped as a header.
func (f csvFormat) checkHeader(header []string, below [][]string) error {
	if why := cell.WhyNoHeader(header, below); why != "" && !f.stated {
		return fmt.Errorf("its first row does not look like a header: %s; set header: false for files without one, or true if this is it", why)
	}
	return nil
}

// checkFirstRow refuses a file in which the first row is not the one that a spreadsheet shows. head is the start of the file.
func checkFirstRow(head []byte, first []string) error {
	switch {
	case strings.HasPrefix(first[0], "sep="):
		return errors.New("it begins with a sep= line, and not with a row")
	case !bytes.ContainsRune(head, '\n') && bytes.ContainsRune(bytes.TrimSuffix(head, []byte("\r")), '\r'):
		return errors.New("its lines end in CR alone, and not in LF or CR LF")
	}
	return nil
}

func (f csvFormat) delimiterOf(head []byte) rune {
	if f.delimiter != 0 {
		return f.delimiter
	}
	counts, quoted := map[rune]int{}, false
	for _, r := range string(bytes.TrimLeft(head, "\r\n")) {
		if r == '\n' && !quoted {
			break
		}
		quoted = quoted != (r == '"')
		if !quoted {
			counts[r]++
		}
	}
	most := ','
	for _, candidate := range ";\t|" {
		// In a tie the comma loses, since it is the one that stands in values, as in Bolt;19,90.
		if counts[candidate] > 0 && counts[candidate] >= counts[most] {
			most = candidate
		}
	}
	return most
}

// shape words what the first row says of a table. A long header is cut short, and told apart by a hash.
func (f csvFormat) shape(first []string, delimiter rune) string {
	const longest = 300
	if !f.header {
		return fmt.Sprintf("%s between %q", flow.Plural(len(first), "column"), delimiter)
	}
	shape := fmt.Sprintf("the header %q", strings.Join(quoteWhereNeeded(first, delimiter), string(delimiter)))
	if len(shape) > longest {
		return fmt.Sprintf("%s… (%.8x)", strings.ToValidUTF8(shape[:longest], ""), sha256.Sum256([]byte(shape)))
	}
	return shape
}

func quoteWhereNeeded(names []string, delimiter rune) (quoted []string) {
	for _, name := range names {
		if strings.ContainsAny(name, `"`+string(delimiter)) {
			name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		quoted = append(quoted, name)
	}
	return quoted
}

func (f csvFormat) write(w io.Writer, b flow.Batch) error {
	lines := &lineWriter{Writer: w}
	var shape string
	return eachMember(b, func(m flow.Message, content io.Reader) error {
		found, err := f.check(m)
		if err != nil {
			return err
		}
		rows := dropEndMark(content) // the first member keeps its header, and the byte-order mark that spreadsheets go by
		if shape != "" {
			rows, err = rowsOf(content, found)
		}
		if err != nil {
			return err
		}
		if shape != "" && found.shape != shape {
			return flow.Fail(flow.Rejected, "%s has %s, but the first member has %s", m.Name, found.shape, shape)
		}
		shape = found.shape
		if _, err := io.Copy(lines, rows); err != nil {
			return err
		}
		return lines.endLine()
	})
}

func rowsOf(content io.Reader, found table) (io.Reader, error) {
	t, err := openText(content)
	if err == nil {
		_, err = t.Discard(int(found.headerBytes))
	}
	return t, err
}
