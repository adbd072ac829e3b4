package config

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

// A Location is where the engine of a flow file keeps its jobs and answers operators.
type Location struct {
	Data     string
	Store    flow.Secret
	Payloads string
	// StoreErr says why Store and Payloads are not known, as when their variable is not set in this
	// shell. The running engine's API still serves; the store must then not be opened.
	StoreErr error
	// Console is sure to have Listen, and a TLS that is nil only for plain HTTP. Other keys that could not be read are zero.
	Console    Console
	ConsoleURL string
	Timezone   *time.Location
}

// Locate reads only what operators' commands need, so that they work while the rest of the file is
// broken or its secrets are not at hand. An error lists its problems as Problems.Err does.
func Locate(path string) (Location, error) {
	if problems := missing(path); problems != nil {
		return Location{}, problems.Err()
	}
	var d strict.Decoder
	root := d.ReadKeys(path, "data", "store", "payloads", "console", "timezone")
	if root == nil {
		return Location{}, d.Problems().Err()
	}
	var listener struct {
		Listen string `yaml:"listen"`
	}
	d.Decode(root.Only("data"), "", new(siteKeys))
	if console := root.Get("console"); console != nil {
		d.Decode(console.Only("listen"), "console", &listener)
	}
	if d.Failed() {
		return Location{}, d.Problems().Err()
	}

	var keys siteKeys
	new(strict.Decoder).Decode(root, "", &keys)
	d.Decode(root.Only("store", "payloads"), "", new(storage))
	site := keys.site()
	return Location{
		Data: site.Data, Store: keys.Storage.Store, Payloads: keys.Storage.payloads(root.Dir), StoreErr: d.Problems().Err(),
		Console: keys.Console, ConsoleURL: site.ConsoleURL, Timezone: site.Timezone,
	}, nil
}
