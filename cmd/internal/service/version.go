package service

import (
	"runtime"
	"runtime/debug"

	"github.com/waybill-flow/waybill/flow/store"
)

// version is set by a release's -ldflags=-X. Without it, Go's own stamp is used.
var version string

// A Build describes this binary.
type Build struct {
	Version     string `json:"version"`
	Go          string `json:"go"`
	Platform    string `json:"platform"`
	StoreFormat int    `json:"store_format"`
}

// ThisBuild describes the running binary.
func ThisBuild() Build {
	b := Build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, StoreFormat: store.Format}
	if info, ok := debug.ReadBuildInfo(); ok && b.Version == "" {
		b.Version = info.Main.Version
	}
	return b
}
