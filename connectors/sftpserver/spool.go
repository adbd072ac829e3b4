package sftpserver

import (
	"bytes"
	"os"
)

// largestInMemory is the most bytes of an upload for which no file is made.
const largestInMemory = 32 << 10

// A spool has the bytes of an open upload: in memory while they are few, and then in a file in dir.
type spool struct {
	dir  string
	data []byte
	file *os.File
}

func (s *spool) inMemory() bool { return s.file == nil }

func (s *spool) WriteAt(p []byte, offset int64) (int, error) {
	end := offset + int64(len(p))
	if s.inMemory() && end <= largestInMemory {
		s.data = append(s.data, make([]byte, max(int(end)-len(s.data), 0))...)
		return copy(s.data[offset:], p), nil
	}
	file, err := s.toFile()
	if err != nil {
		return 0, err
	}
	return file.WriteAt(p, offset)
}

func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	if s.inMemory() {
		return bytes.NewReader(s.data).ReadAt(p, offset)
	}
	return s.file.ReadAt(p, offset)
}

// toFile returns the spool's file, which it makes if need be.
func (s *spool) toFile() (_ *os.File, err error) {
	if !s.inMemory() {
		return s.file, nil
	}
	s.file, err = os.CreateTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	_, err = s.file.Write(s.data)
	s.data = nil
	return s.file, err
}

func (s *spool) drop() {
	if !s.inMemory() {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
