package sftpserver

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// slotPrefix begins the name of a slot, and no username.
const slotPrefix = ".slot-"

// A slot is a file that keeps one small upload after another. It has a SHA-256, the CBOR which that is of,
// and then anything. One that does not match its sum is empty.
type slot struct{ *os.File }

// A slotRecord is what a slot holds. Its cbor tags are a stored format.
type slotRecord struct {
	User string `cbor:"1,keyasint"`
	Name []byte `cbor:"2,keyasint"`
	// Closed is in Unix nanoseconds.
	Closed int64  `cbor:"3,keyasint"`
	Data   []byte `cbor:"4,keyasint"`
}

func newSlot(dir string) (slot, error) {
	file, err := os.CreateTemp(dir, slotPrefix)
	if err != nil {
		return slot{}, err
	}
	if err := syncOpened(os.Open, dir); err != nil {
		slot{file}.remove()
		return slot{}, err
	}
	return slot{file}, nil
}

func (s slot) fill(record slotRecord) error {
	encoded, err := cbor.Marshal(record)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(encoded)
	if _, err := s.WriteAt(append(sum[:], encoded...), 0); err != nil {
		return err
	}
	return s.Sync()
}

// empty does not sync.
func (s slot) empty() error {
	_, err := s.WriteAt(make([]byte, sha256.Size), 0)
	return err
}

func (s slot) remove() {
	s.Close()
	os.Remove(s.Name())
}

// readSlots returns the uploads in the slots that a crash has left, by the slots' paths. It removes the empty ones.
func readSlots(dir string) (map[string]slotRecord, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	records := map[string]slotRecord{}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), slotPrefix) {
			continue
		}
		file := filepath.Join(dir, entry.Name())
		content, readErr := os.ReadFile(file)
		if readErr != nil {
			return nil, readErr
		}
		if record, isFull := parseSlot(content); isFull {
			records[file] = record
		} else {
			err = errors.Join(err, os.Remove(file))
		}
	}
	return records, err
}

func parseSlot(content []byte) (record slotRecord, isFull bool) {
	if len(content) < sha256.Size {
		return record, false
	}
	sum, encoded := [sha256.Size]byte(content), content[sha256.Size:]
	rest, err := cbor.UnmarshalFirst(encoded, &record)
	return record, err == nil && sha256.Sum256(encoded[:len(encoded)-len(rest)]) == sum
}
