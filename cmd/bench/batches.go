package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"path/filepath"
)

// deduplicated is the relay with a dedupe in it. Every message is new, and its key is as random as a hash.
func deduplicated(t *trial) sample {
	p := t.newPartner(randomMessages(kib), t.scaled(relayMessages), nil)
	return emptyStore(t, chain("relay", httpIn(relayPath), "type: dedupe", httpOut(p.addr))).serve().relay(p, relayConnections)
}

// oneArchive is a whole `waybill run --once` that makes one zip of so many files.
func oneArchive(files int) func(*trial) sample {
	return func(t *trial) sample {
		b, from, to := batch{files, kib}.scaledTo(t), t.folder("from"), t.folder("to")
		b.write(t, from)
		gather := fmt.Sprintf("type: batch, format: zip, name: all.zip, count: %d, wait: 1d", b.files)
		got := emptyStore(t, chain("files", t.settledIn(from), gather, folderOut(to))).launch("run", "--once").sampleToExit(b.files)
		b.checkArchive(t, filepath.Join(to, "all.zip"))
		return got
	}
}

// checkArchive requires that a zip holds the files and nothing else.
func (b batch) checkArchive(t *trial, path string) {
	archive := try(zip.OpenReader(path))(t)
	defer archive.Close()
	if len(archive.File) != b.files {
		t.Fatalf("the archive has %d files in place of %d", len(archive.File), b.files)
	}
	b.each(t, func(number int) error {
		entry, err := archive.Open(b.name(number))
		if err != nil {
			return err
		}
		defer entry.Close()
		if !bytes.Equal(digest(entry), digest(b.content(number))) {
			return fmt.Errorf("%s is in the archive with wrong bytes", b.name(number))
		}
		return nil
	})
}
