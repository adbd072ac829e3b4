package split

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/waybill-flow/waybill/flow"
)

// sheetRows reads a sheet twice, in step. excelize streams the values, but tells neither a cell's
// type and style nor that the XML broke off, so those come from the markup.
type sheetRows struct {
	ctx    context.Context
	values *excelize.Rows
	markup *xml.Decoder
	cells  *cellReader
	number int
}

// A cell is what the markup says of a value.
type cell struct {
	column  int
	kind    string
	style   int
	formula bool
}

func (s *sheetRows) next() (row, error) {
	if err := s.ctx.Err(); err != nil {
		return row{}, err
	}
	flow.Progress(s.ctx)
	r, err := s.read()
	if err != nil && !atEnd(err) {
		return row{}, damagedWorkbook(fmt.Errorf("after row %d: %w", s.number, err))
	}
	return r, err
}

func (s *sheetRows) read() (row, error) {
	number, cells, err := s.readMarkup()
	if err != nil {
		return row{}, err
	}
	if number <= s.number || number > excelize.TotalRows {
		return row{}, fmt.Errorf("the next row has the number %d", number)
	}
	r := row{number: number}
	for ; s.number < number; s.number++ {
		if !s.values.Next() {
			return row{}, io.ErrUnexpectedEOF
		}
		if r.cells, err = s.values.Columns(); err != nil {
			return row{}, err
		}
	}
	for _, c := range cells {
		if c.column > len(r.cells) {
			continue
		}
		value, problem := s.cells.meaning(c, r.cells[c.column-1])
		if r.cells[c.column-1] = value; problem != "" && r.fault == nil {
			name, _ := excelize.CoordinatesToCellName(c.column, number)
			r.fault = reject("cell %s %s", name, problem)
		}
	}
	r.raw = strings.Join(r.cells, "\t")
	return r, nil
}

// readMarkup returns the number and cells of the next row.
func (s *sheetRows) readMarkup() (number int, cells []cell, err error) {
	for {
		token, err := s.markup.Token()
		if err != nil {
			return 0, nil, err
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "row" {
			return number, cells, nil
		}
		start, _ := token.(xml.StartElement)
		switch start.Name.Local {
		case "row":
			if number, _ = strconv.Atoi(attribute(start, "r")); number == 0 {
				number = s.number + 1
			}
		case "c":
			c := cell{column: 1, kind: attribute(start, "t")}
			c.style, _ = strconv.Atoi(attribute(start, "s"))
			if name := attribute(start, "r"); name != "" {
				c.column, _, err = excelize.CellNameToCoordinates(name)
			} else if len(cells) > 0 {
				c.column = cells[len(cells)-1].column + 1
			}
			if err != nil || len(cells) == excelize.MaxColumns || len(cells) > 0 && c.column <= cells[len(cells)-1].column {
				return 0, nil, fmt.Errorf("a cell of row %d is out of place", number)
			}
			cells = append(cells, c)
		case "f":
			if len(cells) > 0 {
				cells[len(cells)-1].formula = true
			}
		case "extLst", "drawing", "oleObjects", "controls": // anchors in these have a "row" too
			if err := s.markup.Skip(); err != nil {
				return 0, nil, err
			}
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
