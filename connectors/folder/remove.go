package folder

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/files"
)

// doomedPrefix begins the name of a file that is about to be deleted. The name ends in its version.
const doomedPrefix = ".waybill-taken-"

// RemoveVersion renames the file out of its writer's way before it looks, so that a newer file
// which has just taken the name is never the one deleted.
func (d *disk) RemoveVersion(ctx context.Context, path, version string) error {
	unique := rand.Text()[:12]
	doomed := filepath.Join(filepath.Dir(path), doomedPrefix+unique+"-"+version)
	if renameNoReplace(path, doomed) != nil {
		return os.Remove(path) // some shares allow only that
	}
	e, err := d.Stat(ctx, doomed)
	if err == nil && e.Version == version {
		if err = os.Remove(doomed); err == nil {
			return nil
		}
	}
	back := renameNoReplace(doomed, path)
	if errors.Is(back, fs.ErrExist) { // replaced twice
		ext := filepath.Ext(path)
		back = renameNoReplace(doomed, strings.TrimSuffix(path, ext)+"-"+unique+ext)
	}
	return errors.Join(err, back)
}

// sweep deletes a taken file that a crash left under its last name, and says whether e was one.
func sweep(dir string, e files.Entry) bool {
	return strings.HasPrefix(e.Name, doomedPrefix) && strings.HasSuffix(e.Name, "-"+e.Version) &&
		os.Remove(filepath.Join(dir, e.Name)) == nil
}
