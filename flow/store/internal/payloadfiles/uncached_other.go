//go:build !linux

package payloadfiles

import "os"

func releaseCache(*os.File, int64, int64) {}
