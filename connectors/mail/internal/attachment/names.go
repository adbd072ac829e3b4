package attachment

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// endings are for files without a name. The mime package's table differs from machine to machine.
var endings = map[string]string{
	"application/edi-x12":        ".edi",
	"application/edifact":        ".edi",
	"application/json":           ".json",
	"application/pdf":            ".pdf",
	"application/vnd.ms-excel":   ".xls",
	"application/vnd.ms-outlook": ".msg",
	"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
	"application/xml": ".xml",
	"application/zip": ".zip",
	"image/gif":       ".gif",
	"image/jpeg":      ".jpg",
	"image/png":       ".png",
	"image/tiff":      ".tif",
	"text/csv":        ".csv",
	"text/html":       ".html",
	"text/plain":      ".txt",
	"text/xml":        ".xml",
}

// NameWithEnding is the file's name, with the ending of its type if it has none.
func (f File) NameWithEnding() string {
	if path.Ext(f.Name) != "" {
		return f.Name
	}
	return f.Name + endings[f.Type]
}

// names gives each file of a mail a name of its own.
type names struct {
	// uses counts how often each name, in lower case, has been asked for or given.
	uses map[string]int
}

// next returns the name, with a number if an earlier file has it: a-2.xml.
func (n *names) next(name, mediaType string) string {
	if n.uses == nil {
		n.uses = map[string]int{}
	}
	if name == "" {
		name = "attachment" + cmp.Or(endings[mediaType], ".bin")
	}
	key, ending := strings.ToLower(name), path.Ext(name)
	for {
		n.uses[key]++
		if n.uses[key] == 1 {
			return name
		}
		numbered := flow.FitName(strings.TrimSuffix(name, ending), "-"+strconv.Itoa(n.uses[key])+ending)
		if lower := strings.ToLower(numbered); n.uses[lower] == 0 {
			n.uses[lower]++
			return numbered
		}
	}
}
