package files

import (
	"path"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// reportSavedAs tells of a correction that somebody has saved under another name, where nothing would
// ever take it. It looks at each file once.
func (t *errorFolderPass) reportSavedAs(listed listings) {
	strays := map[string]bool{}
	for dir, entries := range listed {
		for name, e := range entries {
			file := path.Join(dir, name)
			_, described := entries[name+detailsEnding]
			if e.Kind != File || described || t.index.used[file] || isByproduct(name) {
				continue
			}
			strays[file] = true
			if t.strays[file] {
				continue
			}
			if original := t.originalOf(e, dir, entries); original != "" {
				t.env.Trouble.Report(troubleErrorFolder.Name, file, flow.Fail(flow.Rejected,
					"%s is not sent: only an edit under the failed file's own name is", t.fs.URL(file)).
					WithHint("If it is your correction of %s, save it over that file, in the same format. Otherwise move it elsewhere.", original))
			}
		}
	}
	t.strays = strays
}

// isByproduct says that a name is that of a details file, or of an editor's own copy.
func isByproduct(name string) bool {
	return unfinishedMark(name) != "" || strings.HasSuffix(name, detailsEnding) || strings.HasSuffix(name, "~") || path.Ext(name) == ".bak"
}

// originalOf returns the failed file that another is named after, or "". It is older, or has been renamed.
func (t *errorFolderPass) originalOf(stray Entry, dir string, entries map[string]Entry) (original string) {
	for details := range entries {
		name, isDetails := strings.CutSuffix(details, detailsEnding)
		stem := strings.ToLower(strings.TrimSuffix(name, path.Ext(name)))
		failed := isDetails && t.index.used[path.Join(dir, details)]
		if failed && len(name) > len(original) && strings.Contains(strings.ToLower(stray.Name), stem) && stray.Modified.After(entries[name].Modified) {
			original = name
		}
	}
	return original
}
