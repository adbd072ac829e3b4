package store

import "golang.org/x/sys/windows"

func diskOf(dir string) (Disk, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return Disk{}, err
	}
	var free, total uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &total, nil)
	return Disk{Free: int64(free), Total: int64(total)}, err
}
