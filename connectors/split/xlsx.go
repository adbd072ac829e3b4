package split

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/waybill-flow/waybill/flow"
)

// maxInMemory bounds the zipped workbook, and again its parts other than sheets and shared texts:
// excelize holds those in memory, and unzips the rest to temporary files.
const maxInMemory = flow.Size(256 << 20)

func readXLSX(ctx context.Context, s *settings, file io.Reader, yield func(item) error) error {
	data, err := io.ReadAll(io.LimitReader(file, int64(maxInMemory)+1))
	if err != nil {
		return err
	}
	archive, err := openArchive(ctx, data, s.MaxInflated)
	if err != nil {
		return err
	}
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{
		RawCellValue: true, UnzipSizeLimit: int64(s.MaxInflated), UnzipXMLSizeLimit: 1 << 20,
	})
	if book != nil {
		defer book.Close()
	}
	if err != nil {
		return damagedWorkbook(err)
	}
	name, err := chooseSheet(book, s.Sheet)
	if err != nil || name == "" {
		return err
	}
	part, err := openSheet(archive, book, name)
	if err != nil {
		return damagedWorkbook(err)
	}
	defer part.Close()
	values, err := book.Rows(name)
	if err != nil {
		return damagedWorkbook(err)
	}
	defer values.Close()
	rows := sheetRows{ctx: ctx, values: values, markup: xml.NewDecoder(part), cells: newCellReader(book)}
	return readTable(ctx, s, rows.next, yield)
}

// openArchive checks the limits, and the checksums and shared texts, whose errors excelize drops.
func openArchive(ctx context.Context, data []byte, limit flow.Size) (*zip.Reader, error) {
	if len(data) > int(maxInMemory) {
		return nil, reject("the workbook is larger than %s", maxInMemory).WithHint("Have it sent as CSV, or in parts.")
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, reject("the file is not an xlsx workbook, or is incomplete or protected by a password").
			WithHint("Have it saved as .xlsx without a password. If it is text, set format: csv.")
	}
	left, memoryLeft := uint64(limit), uint64(maxInMemory)
	for _, part := range archive.File {
		name, size := strings.ToLower(part.Name), part.UncompressedSize64
		texts := name == "xl/sharedstrings.xml"
		if size > left {
			return nil, reject("unzipped, the workbook is larger than %s", limit).WithHint("Raise max_inflated, then retry.")
		}
		if left -= size; size <= 1<<20 || !texts && !strings.HasPrefix(name, "xl/worksheets/sheet") {
			if size > memoryLeft {
				return nil, reject("the workbook holds more than %s beside its cells", maxInMemory).WithHint("Have it sent as CSV.")
			}
			memoryLeft -= size
		}
		if err := checkPart(ctx, part, texts); err != nil {
			return nil, errors.Join(ctx.Err(), damagedWorkbook(fmt.Errorf("%s: %w", part.Name, err)))
		}
	}
	return archive, nil
}

func checkPart(ctx context.Context, part *zip.File, parse bool) error {
	content, err := part.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	markup := xml.NewDecoder(content)
	for err == nil {
		if parse {
			_, err = markup.Token()
		} else {
			_, err = io.CopyN(io.Discard, content, 1<<20)
		}
		flow.Progress(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return ignoreEOF(err)
}

// chooseSheet returns "" if no sheet holds data.
func chooseSheet(book *excelize.File, wanted string) (string, error) {
	names := book.GetSheetList()
	if len(names) == 0 {
		return "", damagedWorkbook(errors.New("it has no sheets"))
	}
	if wanted != "" {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), wanted) })
		if i < 0 {
			return "", reject("the workbook has no sheet %q, only %q", wanted, names).WithHint("Mend sheet, then retry.")
		}
		return names[i], nil
	}
	if len(names) > 1 {
		names = slices.DeleteFunc(names, func(name string) bool { return !showsData(book, name) })
	}
	switch len(names) {
	case 0:
		return "", nil
	case 1:
		return names[0], nil
	}
	return "", reject("several sheets hold data: %q", names).WithHint("Set sheet to the one that holds the items, then retry.")
}

func showsData(book *excelize.File, sheet string) bool {
	if visible, _ := book.GetSheetVisible(sheet); !visible {
		return false
	}
	rows, err := book.Rows(sheet)
	if err != nil {
		return true // reading it will say what is wrong
	}
	defer rows.Close()
	for rows.Next() {
		if cells, err := rows.Columns(); len(cells) > 0 || err != nil {
			return true
		}
	}
	return false
}

// openSheet returns a sheet's XML.
func openSheet(archive *zip.Reader, book *excelize.File, name string) (fs.File, error) {
	data, err := fs.ReadFile(archive, "xl/_rels/workbook.xml.rels")
	if err != nil {
		return nil, err
	}
	var relations struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		}
	}
	if err := xml.Unmarshal(data, &relations); err != nil {
		return nil, err
	}
	for _, sheet := range book.WorkBook.Sheets.Sheet {
		for _, relation := range relations.Relationship {
			if sheet.Name == name && sheet.ID == relation.ID {
				target, absolute := strings.CutPrefix(relation.Target, "/")
				if !absolute {
					target = path.Join("xl", target)
				}
				return archive.Open(target)
			}
		}
	}
	return nil, fmt.Errorf("the sheet %q is missing", name)
}

func damagedWorkbook(err error) error {
	return reject("cannot read the workbook: %v", err).WithHint("Have it saved as .xlsx and sent again.")
}
