package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
)

// movedMark is the file by which an operator says that a folder has left its share for good.
const movedMark = ".waybill-moved"

// mountedPrefix and a mount point are the key, in the state, of the folder that was seen there.
const mountedPrefix = "folder mounted at "

// checkMount tells a share that is not mounted from the empty folder that it leaves behind, by
// remembering the folder's mount point, or at first by what the system says should be mounted. It
// creates a folder that has never been there, and with recreate one that was removed.
func (d *disk) checkMount(ctx context.Context, recreate bool) error {
	if d.onKnownDevice() {
		return nil
	}
	d.mounting.Lock()
	defer d.mounting.Unlock()
	if d.onKnownDevice() {
		return nil
	}
	key := "mount point of " + d.root
	was, err := d.state.Get(ctx, key)
	if err != nil {
		return err
	}
	existing := nearestExisting(d.root)
	point, err := d.mountPoint(existing)
	if err != nil {
		return files.Explain(err, "open", d.root)
	}
	expected := string(was)
	if was == nil {
		expected = innermost(declaredMounts(d.system), resolve(d.root, mostLinks))
	}
	if expected != point && isWithin(expected, point) {
		if err := d.excuseMount(ctx, expected); err != nil {
			return err
		}
	}
	if existing != d.root && (was == nil || recreate) {
		if err := d.Mkdir(ctx, d.root); err != nil {
			return files.Explain(err, "create", d.root)
		}
	}
	device, err := deviceOf(d.root)
	if err != nil {
		return files.Explain(err, "open", d.root)
	}
	if point != string(was) {
		if err := d.rememberMount(ctx, key, point); err != nil {
			return err
		}
	}
	d.local.Clear()
	d.device.Store(&device)
	return nil
}

// excuseMount fails for a mount that is missing, unless the folder is in order without it.
func (d *disk) excuseMount(ctx context.Context, point string) error {
	mounted, err := d.state.Get(ctx, mountedPrefix+point)
	if err != nil {
		return err
	}
	if mounted != nil && string(mounted) == identify(point) { // it was mounted on itself, as by systemd's ReadWritePaths
		return nil
	}
	mark := filepath.Join(d.root, movedMark)
	if os.Remove(mark) == nil {
		return nil
	}
	return flow.Fail(flow.Unreachable, "%s is not mounted, so %s is out of reach", point, d.root).
		WithHint("Mount it. If the folder is now on this disk for good, create an empty file %s.", mark)
}

func (d *disk) rememberMount(ctx context.Context, key, point string) error {
	if id := identify(point); id != "" && point != filepath.Dir(point) {
		if err := d.state.Put(ctx, mountedPrefix+point, []byte(id)); err != nil {
			return err
		}
	}
	return d.state.Put(ctx, key, []byte(point))
}

// identify returns what tells a folder from another at its path, or "" if it cannot be seen.
func identify(dir string) string {
	f, err := lstat(nil, dir)
	if err != nil {
		return ""
	}
	return fmt.Sprint(f.inode, f.born)
}

// unmounted is checkMount for a folder whose other faults show when it is used. A nil disk has none.
func (d *disk) unmounted(ctx context.Context) error {
	if d == nil {
		return nil
	}
	if f := flow.AsFailure(d.checkMount(ctx, false)); f != nil && f.Class == flow.Unreachable {
		return f
	}
	return nil
}

func (d *disk) onKnownDevice() bool {
	known := d.device.Load()
	if known == nil {
		return false
	}
	device, err := deviceOf(d.root)
	return err == nil && device == *known
}

// nearestExisting returns dir, or the closest path above it that is not known to be missing.
func nearestExisting(dir string) string {
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

func (d *disk) mountPoint(dir string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	listed := innermost(mountsIn(d.system, "proc/self/mounts"), dir)
	device, err := deviceOf(dir)
	for err == nil && dir != listed && dir != filepath.Dir(dir) {
		if above, err := deviceOf(filepath.Dir(dir)); err != nil || above != device {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir, err
}
