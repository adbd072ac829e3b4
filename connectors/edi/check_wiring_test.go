package edi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/connectors/dedupe"
	"github.com/waybill-flow/waybill/connectors/set"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestCheckRefusesWhatKeepsMembersFromBeingVetted(t *testing.T) {
	const file = `flows:
  f:
    connectors:
      in: {type: folder.receive, path: ./in, next: gather}
      gather: {type: batch, format: lines, wait: 1h, next: between}
      between: {%s}
      wrap: {type: edi.wrap, standard: x12, version: "004010", local: "ZZ:US", partner: "ZZ:ACME", next: out}
      out: {type: folder.send, path: ./out}
`
	for between, refused := range map[string]bool{
		"type: branch, when: [{if: size > 1, to: wrap}], else: out":     true,
		"type: branch, when: [{if: size > 1, to: out}], on_error: wrap": false,
		"type: set, ref: name, next: wrap":                              false,
	} {
		path := filepath.Join(t.TempDir(), "flows.yaml")
		if err := os.WriteFile(path, fmt.Appendf(nil, file, between), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, problems := config.Load(path, connectors.All())
		if (cfg == nil) != refused || strings.Contains(fmt.Sprint(problems), "put f/between first") != refused {
			t.Errorf("with %s the problems are %v", between, problems)
		}
	}
}

func TestABadMemberFailsAloneBehindOtherConnectors(t *testing.T) {
	file := edited(flowWith("x12", ""), "count: 3, next: wrap}", `count: 2, next: label}
      label: {type: set, ref: name, next: once}
      once: {type: dedupe, next: archive}
      archive: {type: test.send, next: wrap}`)
	r := rig{enginetest.Start(t, file, append(slices.Clone(types), set.Connector, dedupe.Connector)...), t}
	r.Deliver("f/gather", "first.edi", invoice)
	r.is(r.Deliver("f/gather", "cut.edi", "ST*810*1~BIG*1~"), "gather", record.Failed, "f/wrap would not take cut.edi")
	r.Deliver("f/gather", "second.edi", invoice)
	holds(t, "the envelope", fmt.Sprint(r.sent("f/acme")), "GE*2*1~")
}
