package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// A syncCounter counts the calls with which a program waits for the disk. It is empty without the
// right to read the kernel's tracepoints.
type syncCounter []*os.File

// countSyncs counts for the programs that the calling thread starts from now on.
func countSyncs() (c syncCounter) {
	for _, call := range []string{"fsync", "fdatasync", "syncfs"} {
		text, _ := os.ReadFile("/sys/kernel/tracing/events/syscalls/sys_enter_" + call + "/id")
		id, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		var fd int
		if err == nil {
			event := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id, Bits: unix.PerfBitInherit}
			event.Size = uint32(unsafe.Sizeof(event))
			fd, err = unix.PerfEventOpen(&event, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		}
		if err != nil {
			c.close()
			return nil
		}
		c = append(c, os.NewFile(uintptr(fd), call))
	}
	return c
}

func (c syncCounter) read() (total uint64, counted bool) {
	for _, event := range c {
		var n uint64
		if binary.Read(event, binary.NativeEndian, &n) != nil {
			return 0, false
		}
		total += n
	}
	return total, len(c) > 0
}

func (c syncCounter) close() {
	for _, event := range c {
		event.Close()
	}
}

// procField returns the value of a "name: value" line, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(path, name string) int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(procField(path, name), " kB"), 10, 64)
	return kib << 10
}

func peakMemory(pid int) int64 { return procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM") }

func cpuTime(pid int) (time.Duration, error) {
	const schedClock = 2 // as clock_getcpuclockid(3) forms it
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedClock), &used)
	return time.Duration(used.Nano()), err
}

func hardware() string {
	return procField("/proc/cpuinfo", "model name") + ", " + humanize.IBytes(uint64(procBytes("/proc/meminfo", "MemTotal"))) + " of memory"
}

// flushFolder writes out a trial's input, so that the side under test does not pay for it.
func flushFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Syncfs(int(folder.Fd()))
}

func setFrozen(p *os.Process, frozen bool) error {
	if frozen {
		return p.Signal(unix.SIGSTOP)
	}
	return p.Signal(unix.SIGCONT)
}
