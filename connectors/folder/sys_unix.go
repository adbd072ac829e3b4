//go:build unix

package folder

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

const errOtherDisk = unix.EXDEV

// open spares the system calls with which package os would offer the file to its poller.
func open(path string, flag int, perm fs.FileMode) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flag|unix.O_CLOEXEC, uint32(perm))
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func openFolder(dir string) (*os.File, error) { return open(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0) }

// openFile neither follows a link nor waits for a pipe that has taken the file's place.
func openFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	if flag == os.O_RDONLY {
		flag |= unix.O_NONBLOCK
	}
	return open(path, flag|unix.O_NOFOLLOW, perm)
}

func syncFolder(dir string) error {
	f, err := openFolder(dir)
	if err == nil {
		defer f.Close()
		err = f.Sync()
	}
	// A drop box may not be opened, and some shares cannot sync a folder.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func writable(dir string) error { return unix.Access(dir, unix.W_OK|unix.X_OK) }

func kindOf(mode uint32) files.Kind {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return files.File
	case unix.S_IFDIR:
		return files.Folder
	}
	return files.Other
}

func descriptor(dir *os.File) int {
	if dir == nil {
		return unix.AT_FDCWD
	}
	return int(dir.Fd())
}

// addIdentity has nothing to add to what lstat tells here.
func addIdentity(string, *files.Entry) {}
