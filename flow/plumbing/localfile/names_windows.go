package localfile

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/windows"
)

// IgnoresCase says that CheckCase can fail on this system.
const IgnoresCase = true

const maxName = 255 // UTF-16 units

var (
	forbiddenCharacter = regexp.MustCompile(`[<>:"\\|?*\x00-\x1f]`)
	// Windows 11 allows most of these with an ending, but older programs and shares do not.
	deviceName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)`)
	longPrefix = regexp.MustCompile(`^\\\\\?\\([A-Za-z]:)`)
	longShare  = regexp.MustCompile(`(?i)^\\\\\?\\UNC\\`)
)

// CheckName refuses a name, with "/" between its folders, that Windows would refuse, alter or take for
// something other than a file.
func CheckName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		switch {
		case forbiddenCharacter.MatchString(part):
			return fmt.Errorf("on Windows no name may hold %q", forbiddenCharacter.FindString(part))
		case strings.HasSuffix(part, "."), strings.HasSuffix(part, " "):
			return fmt.Errorf("on Windows no name may end in %q", part[len(part)-1:])
		case deviceName.MatchString(part):
			return fmt.Errorf("on Windows %q is the name of a device", part)
		}
		stored, err := windows.UTF16FromString(part)
		if err != nil || windows.UTF16ToString(stored) != part {
			return errors.New("on Windows a name must be valid Unicode")
		}
		if len(stored) > maxName+1 { // it ends in a NUL
			return fmt.Errorf("on Windows no name may have more than %d characters", maxName)
		}
	}
	return nil
}

// CheckCase refuses a name below root that leads to a file of another name: one that differs in case,
// or whose short name it is. The name must have passed CheckName.
func CheckCase(root, name string) error {
	stored := ""
	for rest := name; rest != "." && rest != "/"; rest = path.Dir(rest) {
		part, found := storedName(filepath.Join(root, rest))
		if !found {
			return nil
		}
		stored = path.Join(part, stored)
	}
	if stored != name {
		return fmt.Errorf("on Windows it is the same file as %q", stored)
	}
	return nil
}

// Absolute returns the whole path of one that is written in a file in dir, in the form that Windows gives it: without
// the prefix of a long path, and without a dot at the end of a name. It refuses one that depends on a current drive or folder.
func Absolute(dir, file string) (string, error) {
	file = longPrefix.ReplaceAllString(longShare.ReplaceAllString(filepath.FromSlash(file), `\\`), "$1")
	switch {
	case filepath.IsAbs(file):
	case filepath.VolumeName(file) != "" || strings.HasPrefix(file, `\`):
		return "", errors.New(`on Windows a path begins with its drive, as in 'C:\data\in', or starts at the flow file, as in ./in`)
	default:
		file = filepath.Join(dir, file)
	}
	return filepath.Abs(file)
}

// Spelling returns the path of a file that exists, with its last part as its folder spells it.
func Spelling(file string) string {
	if name, found := storedName(file); found {
		return filepath.Join(filepath.Dir(file), name)
	}
	return file
}

// storedName returns a file's name as its folder spells it.
func storedName(file string) (name string, found bool) {
	pattern, err := windows.UTF16PtrFromString(file)
	if err != nil {
		return "", false
	}
	var entry windows.Win32finddata
	search, err := windows.FindFirstFile(pattern, &entry)
	if err != nil {
		return "", false
	}
	_ = windows.FindClose(search)
	return windows.UTF16ToString(entry.FileName[:]), true
}
