package dedupe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/flow/config"
)

func TestCheckRefusesToCompareBytesThatAlwaysDiffer(t *testing.T) {
	const file = `flows:
  f:
    connectors:
      in: {type: folder.receive, path: ./in, next: make}
      make: {%s, next: label}
      label: {type: set, ref: name, next: once}
      once: {type: dedupe, next: out, %s}
      out: {type: folder.send, path: ./out}`
	for _, c := range []struct {
		before, keys string
		refused      bool
	}{
		{"type: zip", "", true},
		{"type: zip", "key: name", false},
		{"type: unzip", "", false},
		{"type: edi.unwrap", "", true},
		{"type: edi.unwrap, split: none", "", false},
		{`type: edi.wrap, standard: x12, local: "ZZ:US", partner: "ZZ:ACME"`, "", true},
		{"type: edi.wrap", "", false},
	} {
		path := filepath.Join(t.TempDir(), "flows.yaml")
		if err := os.WriteFile(path, fmt.Appendf(nil, file, c.before, c.keys), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, problems := config.Load(path, connectors.All())
		if (cfg == nil) != c.refused || strings.Contains(fmt.Sprint(problems), "never see a repeat") != c.refused {
			t.Errorf("%+v: the problems are %v", c, problems)
		}
	}
}
