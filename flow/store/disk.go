package store

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Disk is the space, in bytes, on the disk of a folder.
type Disk struct {
	Folder      string
	Free, Total int64
}

// Reserve is the free space below which no file is taken in: 256 MiB, or a tenth of a small disk.
func (d Disk) Reserve() int64 { return min(256<<20, d.Total/10) }

// Filling says that it is time to warn: less than 2 GiB, or a fifth of a small disk, is free.
func (d Disk) Filling() bool { return d.Free < min(2<<30, d.Total/5) }

func (d Disk) full() error {
	return fmt.Errorf("%w: the disk of %s has only %s free", flow.ErrUnavailable, d.Folder, flow.Size(d.Free))
}

// Disk returns the space as it was within the last moment, on the fuller of the disks of data and payloads.
func (s *Store) Disk() Disk { return s.disk.measure(100 * time.Millisecond) }

// Room returns an error with flow.ErrUnavailable in its chain if the disk is too full for new files.
func (s *Store) Room() error {
	if disk := s.Disk(); disk.Free < disk.Reserve() {
		return disk.full()
	}
	return nil
}

// A diskMeter finds the fullest of the disks that some folders are on.
type diskMeter struct {
	dirs []string

	mu       sync.Mutex
	fullest  Disk
	measured time.Time
}

func (m *diskMeter) measure(maxAge time.Duration) Disk {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.measured) < maxAge {
		return m.fullest
	}
	// A disk that cannot tell is found to be full by writing.
	m.fullest, m.measured = Disk{Free: math.MaxInt64, Total: math.MaxInt64}, time.Now()
	for _, dir := range m.dirs {
		if disk, err := diskOf(dir); err == nil && disk.Total > 0 && disk.Free-disk.Reserve() < m.fullest.Free-m.fullest.Reserve() {
			m.fullest, m.fullest.Folder = disk, dir
		}
	}
	return m.fullest
}
