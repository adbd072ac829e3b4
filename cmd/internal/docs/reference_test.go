package docs

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

const root = "../../.."

var update = flag.Bool("update", false, "rewrite docs/reference")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReferenceIsFresh(t *testing.T) {
	const mend = "run: go test ./cmd/internal/docs -update"
	dir, pages := filepath.Join(root, "docs", "reference"), Reference(connectors.All())
	if *update {
		must(t, os.RemoveAll(dir))
		for name, page := range pages {
			writeFile(t, filepath.Join(dir, name), page)
		}
	}
	for name, page := range pages {
		if stored, _ := os.ReadFile(filepath.Join(dir, name)); !bytes.Equal(bytes.ReplaceAll(stored, []byte("\r"), nil), page) {
			t.Errorf("docs/reference/%s is stale; %s", name, mend)
		}
	}
	stored, _ := filepath.Glob(filepath.Join(dir, "*.md"))
	for _, path := range stored {
		if pages[filepath.Base(path)] == nil {
			t.Errorf("docs/reference/%s describes nothing; %s", filepath.Base(path), mend)
		}
	}
}

func TestEveryKeyIsDocumentedAndUnique(t *testing.T) {
	var check func(where string, fields []strict.Field)
	check = func(where string, fields []strict.Field) {
		seen := map[string]bool{}
		for _, f := range fields {
			if f.Doc == "" || seen[f.Key] {
				t.Errorf("%s: %s lacks its doc tag, or is declared twice", where, f.Key)
			}
			seen[f.Key] = true
			inner := strict.Direct(f.Type)
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
				inner = strict.Direct(inner.Elem())
			}
			check(where+" "+f.Key, strict.Fields(inner))
		}
	}
	check("top level", config.TopLevelKeys())
	for _, typ := range connectors.All() {
		check(typ.Name, slices.Concat(config.TypeKeys(typ), config.ConnectorKeys()))
	}
}
