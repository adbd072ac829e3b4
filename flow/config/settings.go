package config

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

// A Problem is an error or a warning, at the key that is wrong.
type Problem = strict.Problem

// Problems are in the order of their files and lines.
type Problems = strict.Problems

// DecodeSettings decodes and checks the keys of one connector type, for tests. Paths start from dir,
// and links from the flow "test". Warnings are no error.
func DecodeSettings(t flow.Type, yamlText []byte, dir string, site flow.Site) (flow.Settings, error) {
	d := strict.Decoder{Site: site, Flow: "test"}
	settings := t.NewSettings()
	if n := d.Parse(yamlText, "settings.yaml", dir); n != nil {
		d.Decode(n, t.Name, settings)
	}
	if err := d.Problems().Err(); err != nil {
		return nil, err
	}
	return settings, nil
}
