package folder

import (
	"io/fs"
	"path/filepath"
	"strings"
)

var tableEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountsIn returns the mount points in a file with the format of fstab. A system may lack the file.
func mountsIn(system fs.FS, table string) (points []string) {
	text, _ := fs.ReadFile(system, table)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) > 1 && !strings.HasPrefix(fields[0], "#") {
			points = append(points, tableEscapes.Replace(fields[1]))
		}
	}
	return points
}

// declaredMounts returns where fstab and the admin's systemd units say that something should be mounted.
// An automount needs no look, since nothing can be written below one that has failed.
func declaredMounts(system fs.FS) []string {
	points := mountsIn(system, "etc/fstab")
	units, _ := fs.Glob(system, "etc/systemd/system/*.mount")
	for _, unit := range units {
		text, _ := fs.ReadFile(system, unit)
		for line := range strings.Lines(string(text)) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "Where" {
				points = append(points, strings.TrimSpace(value))
			}
		}
	}
	return points
}

// innermost returns the deepest of the mount points that dir is in, or "".
func innermost(points []string, dir string) (deepest string) {
	for _, point := range points {
		if isWithin(dir, point) && len(point) > len(deepest) {
			deepest = filepath.Clean(point)
		}
	}
	return deepest
}

func isWithin(dir, above string) bool {
	rel, err := filepath.Rel(above, dir)
	return err == nil && filepath.IsLocal(rel)
}
