package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/connectors/sftp/sftptest"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// A batch is a number of files of one size, each with bytes of its own that do not compress.
type batch struct{ files, size int }

// scaledTo shrinks the number of files, or the size of a single one.
func (b batch) scaledTo(t *trial) batch {
	if b.files == 1 {
		return batch{1, t.scaled(b.size)}
	}
	return batch{t.scaled(b.files), b.size}
}

func (batch) name(number int) string { return fmt.Sprintf("file-%07d.bin", number) }

func (b batch) content(number int) io.Reader {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(number))
	return io.LimitReader(rand.NewChaCha8(seed), int64(b.size))
}

func (b batch) each(t *trial, work func(number int) error) {
	t.parallel(runtime.NumCPU(), b.files, func(int) func(int) error { return work })
}

func (b batch) write(t *trial, dir string) {
	b.each(t, func(number int) error { return writeFile(filepath.Join(dir, b.name(number)), b.content(number), false) })
	t.must(flushFolder(dir))
}

func writeFile(path string, content io.Reader, sync bool) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// check requires that dir holds the batch and nothing else.
func (b batch) check(t *trial, dir string) {
	if found := len(try(os.ReadDir(dir))(t)); found != b.files {
		t.Fatalf("%d files were delivered in place of %d", found, b.files)
	}
	b.each(t, func(number int) error {
		file, err := os.Open(filepath.Join(dir, b.name(number)))
		if err != nil {
			return err
		}
		defer file.Close()
		if !bytes.Equal(digest(file), digest(b.content(number))) {
			return fmt.Errorf("%s was delivered with wrong bytes", b.name(number))
		}
		return nil
	})
}

// digest is nil for what cannot be read.
func digest(r io.Reader) []byte {
	hash := sha256.New()
	if _, err := io.Copy(hash, r); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

// A route is the way of a batch from one folder to another.
type route int

const (
	local route = iota
	upload
	download
)

// A transfer is a batch on a route, with the round trip of its link.
type transfer struct {
	batch
	route     route
	roundTrip time.Duration
}

// A preparedTransfer is a transfer that is set up. The server's port leads through the delay.
type preparedTransfer struct {
	transfer
	t        *trial
	from, to string
	server   *sftptest.Server
	port     int
}

// by measures one way to move the files.
func (x transfer) by(move func(preparedTransfer) sample) func(*trial) sample {
	return func(t *trial) sample {
		s := preparedTransfer{transfer: x, t: t, from: t.folder("from"), to: t.folder("to")}
		s.batch = x.scaledTo(t)
		if x.route != local {
			s.server = sftptest.New(t, sftptest.Options{})
			s.port = s.server.Port
			if x.roundTrip > 0 {
				link := flowtest.NewProxy(t, s.server.Addr)
				link.Delay(x.roundTrip / 2)
				s.port = link.Port
			}
		}
		s.write(t, s.from)
		got := move(s)
		s.check(t, s.to)
		return got
	}
}

// runOnce is a whole `waybill run --once`, with further keys for the target.
func runOnce(targetKeys string) func(preparedTransfer) sample {
	return func(s preparedTransfer) sample {
		var source, target string
		switch s.route {
		case local:
			source, target = s.t.settledIn(s.from), folderOut(s.to)
		case upload:
			source, target = s.t.settledIn(s.from), s.sftpKeys("sftp.send", s.to)
		case download:
			source, target = s.sftpKeys("sftp.receive", s.from)+", after: delete"+unsettled, folderOut(s.to)
		}
		return emptyStore(s.t, chain("files", source, target+targetKeys)).launch("run", "--once").sampleToExit(s.files)
	}
}

func (s preparedTransfer) sftpKeys(connector, dir string) string {
	return fmt.Sprintf("type: %s, host: 127.0.0.1, port: %d, username: %q, key_file: %q, host_key: %q, path: %q",
		connector, s.port, s.server.User, s.server.KeyFile, s.server.HostKey, dir)
}

// rclone is tuned: no hash check, no times and no listing of the target. It uses a temporary name too.
func rclone(s preparedTransfer) sample {
	from, to := s.from, s.to
	args := []string{"copy", "--config", s.t.write("rclone.conf", ""), "--no-check-dest", "--no-traverse", "--ignore-checksum", "--retries", "1"}
	switch s.route {
	case upload:
		to = ":sftp:" + to
	case download:
		from = ":sftp:" + from
	}
	if s.route != local {
		args = append(args, "--sftp-host", "127.0.0.1", "--sftp-port", fmt.Sprint(s.port), "--sftp-user", s.server.User,
			"--sftp-key-file", s.server.KeyFile, "--sftp-disable-hashcheck", "--sftp-set-modtime=false", "--sftp-shell-type", "none")
	}
	return s.t.start(s.t.command(s.t.installed("rclone"), append(args, from, to)...)).sampleToExit(s.files)
}

// openSSH uploads each file under a temporary name, has the server sync it, and renames it.
func openSSH(s preparedTransfer) sample {
	return s.sftpBatch(0, s.files, s.to, "-f", "-oUserKnownHostsFile="+s.server.KnownHosts).sampleToExit(s.files)
}

// sftpBatch starts a client that uploads the files from the number first to before end.
func (s preparedTransfer) sftpBatch(first, end int, dir string, flags ...string) *process {
	var script strings.Builder
	fmt.Fprintf(&script, "@lcd %q\n@cd %q\n", s.from, dir)
	for number := first; number < end; number++ {
		fmt.Fprintf(&script, "@put %[1]s %[1]s.tmp\n@rename %[1]s.tmp %[1]s\n", s.name(number))
	}
	args := []string{"-q", "-F", "none", "-b", s.t.write(fmt.Sprintf("script-%d-%d", first, end), script.String()), "-i", s.server.KeyFile, "-P", fmt.Sprint(s.port)}
	args = append(append(args, "-oIdentitiesOnly=yes"), flags...)
	return s.t.start(s.t.command(s.t.installed("sftp"), append(args, s.server.User+"@127.0.0.1")...))
}

// syncedCopy creates, syncs and renames each file in turn, and syncs the folder.
func syncedCopy(s preparedTransfer) sample {
	t := s.t
	folder := try(os.Open(s.to))(t)
	defer folder.Close()
	took := timed(func() {
		for number := range s.files {
			data, path := try(os.ReadFile(filepath.Join(s.from, s.name(number))))(t), filepath.Join(s.to, s.name(number))
			t.must(errors.Join(t.ctx.Err(), writeFile(path+".tmp", bytes.NewReader(data), true), os.Rename(path+".tmp", path)))
			if runtime.GOOS != "windows" { // which cannot sync a folder
				t.must(folder.Sync())
			}
		}
	})
	return sample{seconds: took.Seconds(), messages: s.files}
}

// keeping returns a Waybill that leaves the files where they are.
func (s preparedTransfer) keeping() *node {
	return emptyStore(s.t, chain("files", s.t.settledIn(s.from)+", after: keep", folderOut(s.to)))
}

func keptFiles(files int) func(*trial) sample {
	return transfer{batch: batch{files, kib}}.by(func(s preparedTransfer) sample {
		return s.keeping().launch("run", "--once").sampleToExit(s.files)
	})
}

// passOverKept takes files that stay where they are, and times the further runs, which must take none.
func passOverKept(s preparedTransfer) sample {
	n := s.keeping()
	n.launch("run", "--once").wait()
	var passes []sample
	for range s.t.runs {
		passes = append(passes, n.launch("run", "--once").sampleToExit(0))
	}
	return elapsed.median(passes)
}

// pickup renames files into a watched folder one at a time, and times each until an HTTP partner has it.
func pickup(t *trial) sample {
	p, from := t.newProbe(t.scaled(100)), t.folder("from")
	n := emptyStore(t, chain("files", folderIn(from), httpOut(p.addr))).serve()
	var times []time.Duration
	for number := range p.seen {
		t.sleep(100 * time.Millisecond)
		name := batch{}.name(number)
		written := t.write(name, string(p.append(nil, number)))
		renamed := time.Now()
		t.must(os.Rename(written, filepath.Join(from, name)))
		times = append(times, p.arrival().Sub(renamed))
	}
	n.finish("files/out")
	p.check()
	return n.sample(quantile(times, 0.5), len(times)).withNote("the slowest: %s", duration(slices.Max(times).Seconds()))
}
