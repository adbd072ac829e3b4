package strict

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	largestFile = 4 << 20
	deepest     = 64
	// mostRepeats bounds the values that aliases may stand for.
	mostRepeats = 500_000
	// mostSeparators bounds the values in all files before they are parsed, since each then takes some 600 bytes.
	mostSeparators = 400_000
)

// ReadFile parses a file. It returns nil if the file has no tree to go on with.
func (d *Decoder) ReadFile(path string) *Node {
	text, dir, ok := d.read(path)
	if !ok {
		return nil
	}
	return d.Parse(text, path, dir)
}

func (d *Decoder) read(path string) (text []byte, dir string, ok bool) {
	d.Files = append(d.Files, path)
	text, err := readSmall(path)
	d.TextDigest = fmt.Sprintf("%x", sha256.Sum256(append([]byte(d.TextDigest), text...)))
	if err == nil {
		dir, err = filepath.Abs(filepath.Dir(path))
	}
	if err != nil {
		d.Errorf(Place{path, 1, 1}, "cannot read the file: %v", err)
	}
	return text, dir, err == nil
}

// readSmall returns an error that leaves the path out.
func readSmall(path string) ([]byte, error) {
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, largestFile+1))
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	if len(text) > largestFile {
		return nil, errors.New("it is over the limit of 4 MiB")
	}
	return text, err
}

// Parse is ReadFile for text that stands in the named file, in the folder dir.
func (d *Decoder) Parse(text []byte, file, dir string) *Node {
	d.separators += countSeparators(text)
	if d.separators > mostSeparators {
		d.Errorf(Place{file, 1, 1}, "the files up to this one have over 400,000 commas, colons, brackets and list items; move shared settings to profiles")
		return nil
	}
	documents, ok := d.parseAround(text, file)
	if !ok {
		return nil
	}
	if len(documents) == 0 {
		return &Node{Place: Place{file, 1, 1}, Dir: dir}
	}
	t := tree{Decoder: d, file: file, dir: dir}
	if len(documents) > 1 {
		d.Errorf(t.place(documents[1]), `a second YAML document starts here; remove the "---", or move the rest to a file of its own`)
		return nil
	}
	root := documents[0].Content[0]
	n := t.convert(root, t.place(root), 0)
	if !t.refused {
		return n
	}
	return nil
}

// countSeparators counts the characters that can start an entry of a list or a mapping.
func countSeparators(text []byte) (count int) {
	for i, c := range text {
		inWord := i+1 < len(text) && '!' <= text[i+1] && text[i+1] <= '~'
		if strings.IndexByte(",:?[{", c) >= 0 || c == '-' && !inWord {
			count++
		}
	}
	return count
}

// parseDocuments returns the first two documents that hold anything.
func parseDocuments(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(documents) < 2; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" || root.Value != "" {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// tree turns one file's yaml.v3 nodes into ours.
type tree struct {
	*Decoder
	file, dir string
	// alias is the outermost one that is being followed.
	alias   *yaml.Node
	refused bool
}

func (t *tree) place(y *yaml.Node) Place { return Place{t.file, y.Line, y.Column} }

func (t *tree) convert(y *yaml.Node, at Place, depth int) *Node {
	n := &Node{Place: at, Dir: t.dir, Kind: Broken}
	if !t.withinLimits(y, depth) || y.Tag == skipped && t.Failed() {
		return n
	}
	if mend := misreading(y); mend != "" {
		t.Errorf(at, "%s", mend)
		return n
	}
	switch y.Kind {
	case yaml.AliasNode:
		if t.alias == nil {
			t.alias = y
			defer func() { t.alias = nil }()
		}
		return t.convert(y.Alias, at, depth+1)
	case yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			n.Items = append(n.Items, t.convert(item, t.place(item), depth+1))
		}
	case yaml.MappingNode:
		n.Kind, n.Items = Mapping, t.entries(y, depth)
	default:
		n.Kind, n.Text = Scalar, y.Value
		if y.Tag == "!!null" {
			n.Kind = Null
		}
	}
	return n
}

func (t *tree) withinLimits(y *yaml.Node, depth int) bool {
	if t.alias != nil {
		t.repeats += 1 + len(y.Value)/64
	}
	switch {
	case t.refused:
	case t.alias != nil && depth > deepest:
		t.Errorf(t.place(t.alias), "this alias holds itself, or is nested over %d levels deep; write the value out", deepest)
	case t.alias != nil && t.repeats > mostRepeats:
		t.Errorf(t.place(t.alias), "the aliases up to here stand for over 500,000 values; use fewer of them")
	case depth > deepest:
		t.Errorf(t.place(y), "this value is nested over %d levels deep; check the brackets and the indentation", deepest)
	default:
		return true
	}
	t.refused = true
	return false
}

func (t *tree) entries(y *yaml.Node, depth int) (entries []*Node) {
	var merged []*Node
	lines := map[string]int{}
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		entry := t.convert(y.Content[i+1], t.place(key), depth+1)
		entry.Key = key.Value
		first, taken := lines[key.Value]
		switch {
		case t.refused:
		case key.Kind != yaml.ScalarNode:
			t.Errorf(entry.Place, "a key must be a plain name")
		case oddIndent.MatchString(key.Value):
			t.Errorf(entry.Place, mendOddSpace)
			t.refused = true // the lines have landed on the wrong levels
		case taken:
			t.Errorf(entry.Place, "duplicate key %s; it is also on line %d, so remove or rename one", Quote(key.Value), first)
		case key.Tag == "!!merge":
			for _, source := range entry.Values() {
				if source.Kind == Scalar || source.Kind == List {
					t.Errorf(entry.Place, `"<<" takes an alias of a mapping, as in <<: *name`)
				}
				merged = append(merged, source.Entries()...)
			}
		default:
			lines[key.Value] = key.Line
			entries = append(entries, entry)
		}
	}
	for _, entry := range merged {
		if _, taken := lines[entry.Key]; !taken {
			lines[entry.Key] = entry.Line
			entries = append(entries, entry)
		}
	}
	return entries
}

var (
	// escapedPath is what double quotes make of C:\new, C:\Program Files and their like.
	escapedPath  = regexp.MustCompile(`^[A-Za-z]:[\x00-\x1f\x{85}\x{a0}\x{2028}\x{2029}]`)
	invisibleEnd = regexp.MustCompile(`^[\p{Zs}\x{200b}\x{feff}]|[\p{Zs}\x{200b}\x{feff}]$`)
	curlyQuoted  = regexp.MustCompile(`^[“”„‘’].*[“”‘’]$`)
)

// misreading returns the mend for valid YAML that does not mean what its writer thinks. The value
// is never shown, since it may be a password.
func misreading(y *yaml.Node) string {
	switch {
	case y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str":
		return `YAML reads a value that starts with "!" as a tag; put the value in quotes`
	case y.Anchor != "" && y.Tag == "!!null":
		return `YAML reads a value that starts with "&" as an anchor; put the value in quotes`
	case y.Kind == yaml.MappingNode && len(y.Content) > 0 && y.Content[0].Kind == yaml.MappingNode:
		return mendTemplate
	case y.Style&yaml.DoubleQuotedStyle != 0 && escapedPath.MatchString(y.Value):
		return mendBackslash
	case y.Kind == yaml.ScalarNode && y.Style == 0 && curlyQuoted.MatchString(y.Value):
		return `the value stands in curly quotes, which would become part of it; use straight ones (")`
	case y.Kind == yaml.ScalarNode && y.Style == 0 && invisibleEnd.MatchString(y.Value):
		return "the value starts or ends with an invisible character, such as a no-break space; remove it, or put the value in quotes"
	}
	return ""
}
