package files

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// tempPrefix begins the names of Waybill's own files, which no source ever takes.
const tempPrefix = ".waybill-"

// A filter says which names, relative to the source's folder, are wanted.
type filter struct{ include, exclude []string }

func (f filter) wantsFile(name string) bool {
	base := path.Base(name)
	if strings.HasPrefix(base, tempPrefix) || f.excludes(name) {
		return false
	}
	mark := unfinishedMark(base)
	if len(f.include) == 0 {
		return mark == ""
	}
	return slices.ContainsFunc(f.include, func(pattern string) bool {
		return matches(pattern, name) && (mark == "" || mark == unfinishedMark(path.Base(pattern)))
	})
}

// wantsButForCase says that a file is not wanted, and would be if include ignored letter case.
func (f filter) wantsButForCase(name string) bool {
	if len(f.include) == 0 || f.wantsFile(name) || f.excludes(name) {
		return false
	}
	var lower filter
	for _, pattern := range f.include {
		lower.include = append(lower.include, strings.ToLower(pattern))
	}
	return lower.wantsFile(strings.ToLower(name))
}

func (f filter) wantsFolder(name string) bool {
	base := path.Base(name)
	if f.excludes(name) || base == "lost+found" {
		return false
	}
	return !strings.HasPrefix(base, ".") || slices.ContainsFunc(f.include, func(pattern string) bool {
		return strings.Contains("/"+pattern, "/"+base+"/")
	})
}

func (f filter) excludes(name string) bool {
	return slices.ContainsFunc(f.exclude, func(pattern string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool {
	if !strings.Contains(pattern, "/") {
		name = path.Base(name)
	}
	return doublestar.MatchUnvalidated(pattern, name)
}

// uploadEndings are what programs add to a name until the file is whole.
var uploadEndings = []string{".tmp", ".part", ".filepart"}

func hasUploadEnding(name string) bool {
	return slices.Contains(uploadEndings, strings.ToLower(path.Ext(name)))
}

// unfinishedMark returns the beginning, ending or name by which programs mark a file that is not for
// others to read, or "".
func unfinishedMark(base string) string {
	for _, prefix := range []string{".", "~$"} {
		if strings.HasPrefix(base, prefix) {
			return prefix
		}
	}
	for _, ext := range uploadEndings {
		if strings.EqualFold(path.Ext(base), ext) {
			return ext
		}
	}
	// Windows Explorer leaves these, hidden, in a folder that somebody looks at.
	for _, name := range []string{"Thumbs.db", "desktop.ini"} {
		if strings.EqualFold(base, name) {
			return name
		}
	}
	return ""
}
