//go:build !windows

package localfile

import (
	"os"
	"path/filepath"
)

// IgnoresCase says that CheckCase can fail on this system.
const IgnoresCase = false

// CheckName finds no fault here, where a file system refuses each name that it cannot hold.
func CheckName(string) error { return nil }

// CheckCase finds no fault here.
func CheckCase(_, _ string) error { return nil }

// Absolute returns the whole path of one that is written in a file in dir.
func Absolute(dir, file string) (string, error) {
	if filepath.IsAbs(file) {
		return filepath.Clean(file), nil
	}
	return filepath.Join(dir, file), nil
}

// Spelling returns the path as it is.
func Spelling(file string) string { return file }

// WhenFree calls do once, since an open file is in nobody's way here.
func WhenFree(do func() error) error { return do() }

// Replace is os.Rename.
func Replace(from, to string) error { return os.Rename(from, to) }

// KeepPrivate has nothing to do here, where each file is made with its mode.
func KeepPrivate(string) error { return nil }
