package store

import (
	"fmt"
	"math"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Disk is the space, in bytes, on the disk of the data folder.
type Disk struct{ Free, Total int64 }

// Reserve is the free space below which no file is taken in: 256 MiB, or a tenth of a small disk.
func (d Disk) Reserve() int64 { return min(256<<20, d.Total/10) }

// Filling says that it is time to warn: less than 2 GiB, or a fifth of a small disk, is free.
func (d Disk) Filling() bool { return d.Free < min(2<<30, d.Total/5) }

func (d Disk) full() error {
	return fmt.Errorf("%w: the disk of the data folder has only %s free", flow.ErrUnavailable, flow.Size(d.Free))
}

// Disk returns the space as it was within the last moment.
func (s *Store) Disk() Disk { return s.files.measure(100 * time.Millisecond) }

// Room returns an error with flow.ErrUnavailable in its chain if the disk is too full for new files.
func (s *Store) Room() error {
	if disk := s.Disk(); disk.Free < disk.Reserve() {
		return disk.full()
	}
	return nil
}

func (f *payloadFiles) measure(maxAge time.Duration) Disk {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.measured) >= maxAge {
		disk, err := diskOf(f.dir)
		if err != nil || disk.Total == 0 || f.scratch {
			disk = Disk{math.MaxInt64, math.MaxInt64} // a disk that cannot tell finds out by writing
		}
		f.disk, f.measured = disk, time.Now()
	}
	return f.disk
}
