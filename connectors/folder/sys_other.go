//go:build !linux

package folder

import "os"

// Only Linux can sync a whole disk and learn whether that worked.
func syncDisk(*os.File) bool { return false }

func writeError(f *os.File) error { return f.Sync() }
