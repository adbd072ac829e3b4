package folder

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

const errOtherDisk = windows.ERROR_NOT_SAME_DEVICE

func openFolder(dir string) (*os.File, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: syscall.ENOTDIR}
	}
	return os.Open(dir)
}

func openFile(path string, flag int, perm fs.FileMode) (file *os.File, err error) {
	err = localfile.WhenFree(func() error {
		file, err = os.OpenFile(path, flag, perm)
		return err
	})
	return file, err
}

// lstat describes a name in dir, or a path if dir is nil.
func lstat(dir *os.File, name string) (details, error) {
	if dir != nil {
		// A share may list such a name. Windows would look up another file, or fail the whole listing.
		if localfile.CheckName(name) != nil {
			return details{kind: files.Misnamed}, nil
		}
		name = filepath.Join(dir.Name(), name)
	}
	info, err := os.Lstat(name)
	if err != nil {
		return details{}, err
	}
	f := details{kind: files.KindOf(info.Mode()), size: info.Size(), modified: info.ModTime().UnixNano()}
	if data, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		f.born = data.CreationTime.Nanoseconds()
	}
	return f, nil
}

// basicInfo is FILE_BASIC_INFO.
type basicInfo struct {
	created, accessed, written, changed windows.Filetime
	attributes                          uint64 // with its padding, which also aligns the whole
}

// addIdentity gives a local file its number and change time, which take a handle to learn. Its time of birth does not
// tell it from the last: Windows hands that on to a file that takes the name within 15 seconds. The number stays
// out of the version, which is part of keys that are stored.
func addIdentity(dir string, e *files.Entry) {
	name, err := windows.UTF16PtrFromString(filepath.Join(dir, e.Name))
	if err != nil || e.Kind != files.File {
		return
	}
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	file, err := windows.CreateFile(name, windows.FILE_READ_ATTRIBUTES, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return
	}
	defer windows.CloseHandle(file) //nolint:errcheck // nothing was written
	var info windows.ByHandleFileInformation
	basic := new(basicInfo)
	err = errors.Join(
		windows.GetFileInformationByHandle(file, &info),
		windows.GetFileInformationByHandleEx(file, windows.FileBasicInfo, (*byte)(unsafe.Pointer(basic)), uint32(unsafe.Sizeof(*basic))))
	// FAT keeps no change time, and its numbers do not last.
	if err == nil && basic.changed != (windows.Filetime{}) {
		e.ID, e.Changed = uint64(info.FileIndexHigh)<<32|uint64(info.FileIndexLow), time.Unix(0, basic.changed.Nanoseconds())
	}
}

func renameExclusive(from, to string) error {
	source, err := windows.UTF16PtrFromString(from)
	if err != nil {
		return err
	}
	target, err := windows.UTF16PtrFromString(to)
	if err != nil {
		return err
	}
	return localfile.WhenFree(func() error { return windows.MoveFileEx(source, target, windows.MOVEFILE_WRITE_THROUGH) })
}

func isLocal(dir string) bool {
	root, err := windows.UTF16PtrFromString(filepath.VolumeName(dir) + `\`)
	return err == nil && windows.GetDriveType(root) == windows.DRIVE_FIXED
}

// NTFS journals its folders itself.
func syncFolder(string) error { return nil }

// A drive that is not connected leaves no empty folder behind, so one number does for all.
func deviceOf(path string) (uint64, error) {
	_, err := os.Stat(path)
	return 0, err
}

// Only a write would tell what the access lists allow.
func writable(string) error { return nil }

// askWriters opens the file without sharing it with writers, which Windows refuses if there is one.
func askWriters(path string, _ files.Entry) files.Writers {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return files.UnknownWriters
	}
	file, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE, nil, windows.OPEN_EXISTING, 0, 0)
	switch {
	case err == nil:
		_ = windows.CloseHandle(file)
		return files.NoWriters
	case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
		return files.SomeWriters
	}
	return files.UnknownWriters
}
