package split

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
)

func workbook(t *testing.T, fill func(*excelize.File) error) string {
	t.Helper()
	book := excelize.NewFile()
	defer book.Close()
	var file bytes.Buffer
	if err := errors.Join(fill(book), book.Write(&file)); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// edit replaces text in a workbook's parts.
func edit(t *testing.T, file, old, replacement string) string {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	var edited bytes.Buffer
	w := zip.NewWriter(&edited)
	for _, part := range archive.File {
		data, _ := fs.ReadFile(archive, part.Name)
		to, _ := w.Create(part.Name)
		_, _ = to.Write(bytes.ReplaceAll(data, []byte(old), []byte(replacement)))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return edited.String()
}

func TestCellsKeepTheirMeaning(t *testing.T) {
	day := time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		value  any
		format any
		want   string
	}{
		{"007", 0, "007"},
		{"0.30000000000000004", 0, "0.30000000000000004"},
		{0.30000000000000004, 0, "0.3"},
		{1e-7, 11, "0.0000001"},
		{int64(123456789012345678), 0, "123456789012345678"},
		{1234.567, `#,##0.00 "days";[Red]-0`, "1234.567"},
		{0.25, 9, "0.25"},
		{42, "00000", "00042"},
		{true, 0, "TRUE"},
		{day, 14, "2026-02-01"},
		{day, `[$-407]d\.\ mmmm\ yyyy;@`, "2026-02-01"},
		{day, 22, "2026-02-01T00:00:00"},
		{day.Add(9*time.Hour + time.Second), 14, "2026-02-01T09:00:01"},
		{0.5, "h:mm AM/PM", "12:00:00"},
		{1.5, "[h]:mm", "36:00:00"},
	} {
		file := workbook(t, func(book *excelize.File) error {
			var style excelize.Style
			if code, ok := c.format.(string); ok {
				style.CustomNumFmt = &code
			} else {
				style.NumFmt = c.format.(int)
			}
			id, err := book.NewStyle(&style)
			return errors.Join(err, book.SetSheetCol("Sheet1", "B2", &[]any{"v", nil, c.value}), book.SetCellStyle("Sheet1", "B4", "B4", id))
		})
		expect(t, outcome(t, "format: xlsx", file), fmt.Sprintf(`4 {"v":%q}`, c.want))
	}
}

func TestWorkbooks(t *testing.T) {
	fill := func(book *excelize.File) error {
		_, err := book.NewSheet("Other")
		return errors.Join(err, book.SetSheetCol("Sheet1", "A1", &[]any{"a", 11, 22}), book.SetCellValue("Sheet1", "B1", "b"))
	}
	file := workbook(t, fill)
	two := workbook(t, func(book *excelize.File) error {
		return errors.Join(fill(book), book.SetSheetCol("Other", "A1", &[]any{"c", 3}))
	})
	first, second := `2 {"a":"11","b":""}`, `3 {"a":"22","b":""}`
	expect(t, outcome(t, "format: xlsx", file), first, second)
	expect(t, outcome(t, "format: xlsx", edit(t, file, "<v>11<", "<v>4.111111111111111E15<")), `2 {"a":"4111111111111111","b":""}`, second)
	expect(t, outcome(t, "format: xlsx", two), `refused: several sheets hold data: ["Sheet1" "Other"]. Set sheet…`)
	expect(t, outcome(t, "format: xlsx, sheet: other", two), `2 {"c":"3"}`)
	expect(t, outcome(t, "format: xlsx, sheet: x", two), `refused: the workbook has no sheet "x"…`)
	expect(t, outcome(t, "format: xlsx", edit(t, file, "><v>11<", ` t="e"><v>#N/A<`)), "! row 2: cell A2 holds the error #N/A", second)
	expect(t, outcome(t, "format: xlsx", edit(t, file, "<v>11</v>", "<f>1+1</f>")), "! row 2: cell A2 holds a formula…", second)
	expect(t, outcome(t, "format: xlsx", edit(t, file, "<v>22</v>", "<v>22")), "refused: cannot read the workbook: after row 2…")
	expect(t, outcome(t, "format: xlsx", edit(t, file, "</sst>", "")), "refused: cannot read the workbook…")
	expect(t, outcome(t, "format: xlsx, max_inflated: 1MiB", edit(t, file, "</sst>", strings.Repeat(" ", 1<<20)+"</sst>")), "refused: …max_inflated…")
	expect(t, outcome(t, "format: xlsx", file[:len(file)/2]), "refused: the file is not an xlsx workbook…")
	expect(t, outcome(t, "format: csv", file), "refused: …format: xlsx…")

	// Parts of this size go through temporary files.
	padding := strings.Repeat(" ", 2<<20)
	expect(t, outcome(t, "format: xlsx", edit(t, edit(t, file, "</sst>", padding+"</sst>"), "</sheetData>", padding+"</sheetData>")), first, second)
}
