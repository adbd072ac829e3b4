package strict

import (
	"bytes"
	"regexp"
	"slices"
)

// topKey finds a line that starts a top-level entry.
var topKey = regexp.MustCompile(`^["']?([\w-]+)["']?[ \t]*:`)

// ReadKeys is ReadFile for some top-level keys alone. Faults elsewhere, even of syntax, do not count.
func (d *Decoder) ReadKeys(path string, keys ...string) *Node {
	var whole Decoder
	if root := whole.ReadFile(path); root != nil && root.Kind == Mapping && !whole.Failed() {
		return root.Only(keys...)
	}
	text, dir, ok := d.read(path)
	if !ok {
		return nil
	}
	if plain, err := withoutBOM(text); err == nil {
		text = plain
	}
	// Other lines are blanked, not dropped, so that places stay right.
	var kept []byte
	wanted, anyKey := false, false
	for line := range bytes.Lines(text) {
		if key := topKey.FindSubmatch(line); key != nil {
			wanted, anyKey = slices.Contains(keys, string(key[1])), true
		}
		if !wanted || bytes.HasPrefix(line, []byte("---")) {
			line = []byte("\n")
		}
		kept = append(kept, line...)
	}
	if !anyKey {
		kept = text // not laid out in lines, so a key may be anywhere
	}
	return d.Parse(kept, path, dir).Only(keys...)
}
