package applog

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
)

const followEvery = 200 * time.Millisecond

// An Entry is one line of the log.
type Entry struct {
	At      time.Time      `json:"at"`
	Level   string         `json:"level"`
	Message string         `json:"message"`
	Fields  map[string]any `json:"fields,omitempty"`
	// Line is the entry as it is stored, with its line break.
	Line []byte `json:"-"`
}

// Text returns the entry as the terminal showed it.
func (e Entry) Text(zone *time.Location) string {
	var args []any
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		args = append(args, key, e.Fields[key])
	}
	var text strings.Builder
	hclog.New(&hclog.LoggerOptions{
		Output: &text, Level: hclog.Trace, TimeFormat: timeFormat, TimeFn: func() time.Time { return e.At.In(zone) },
	}).Log(hclog.LevelFromString(e.Level), e.Message, args...)
	return text.String()
}

// parse returns false for a line that a crash cut short.
func parse(line []byte) (Entry, bool) {
	e := Entry{Line: line}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&e.Fields) != nil {
		return e, false
	}
	take := func(key string) string {
		text, _ := e.Fields[key].(string)
		delete(e.Fields, key)
		return text
	}
	e.Level, e.Message = take("@level"), take("@message")
	e.At, _ = time.Parse(time.RFC3339, take("@timestamp"))
	return e, true
}

// A Reader reads the log in a data folder, whether or not it is being written.
type Reader struct {
	Data string
	// Level is the least that is read. "" reads all.
	Level string

	// newest and offset are how far it has read.
	newest fs.FileInfo
	offset int64
}

// Tail returns the last entries, oldest first. A limit of zero returns all.
func (r *Reader) Tail(limit int) ([]Entry, error) {
	if _, err := os.ReadDir(r.Data); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var entries []Entry
	for _, file := range slices.Backward(r.files()) {
		var part []Entry
		end, err := r.read(file, 0, func(e Entry) {
			if part = append(part, e); limit > 0 && len(part)+len(entries) > limit {
				part = part[1:]
			}
		})
		if err != nil {
			return nil, err
		}
		if r.newest == nil {
			r.newest, r.offset = file, end
		}
		if entries = append(part, entries...); limit > 0 && len(entries) == limit {
			break
		}
	}
	return append([]Entry{}, entries...), nil
}

// Follow hands on each entry after those that Tail saw, across rotations, until ctx ends.
func (r *Reader) Follow(ctx context.Context, each func(Entry)) error {
	for {
		files := r.files()
		at := slices.IndexFunc(files, func(f fs.FileInfo) bool { return os.SameFile(f, r.newest) })
		for i, file := range files {
			if i < at {
				continue
			} else if i > at {
				r.newest, r.offset = file, 0
			}
			var err error
			if r.offset, err = r.read(file, r.offset, each); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		}
	}
}

// files lists the log's files, oldest first.
func (r *Reader) files() (files []fs.FileInfo) {
	// The newest is looked at first, so that a rotation in between loses none.
	newest, err := os.Stat(filepath.Join(r.Data, fileName))
	names, _ := fs.Glob(os.DirFS(r.Data), olderPattern)
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(r.Data, name)); err == nil {
			files = append(files, info)
		}
	}
	if err == nil && !slices.ContainsFunc(files, func(f fs.FileInfo) bool { return os.SameFile(f, newest) }) {
		files = append(files, newest)
	}
	return files
}

// read hands on the whole lines from offset, and returns where they end.
func (r *Reader) read(info fs.FileInfo, offset int64, each func(Entry)) (int64, error) {
	file, err := os.Open(filepath.Join(r.Data, info.Name()))
	if errors.Is(err, fs.ErrNotExist) {
		return offset, nil
	} else if err != nil {
		return offset, err
	}
	defer file.Close()
	if now, err := file.Stat(); err != nil || !os.SameFile(now, info) {
		return offset, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return offset, err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil {
			return offset, err
		}
		offset += int64(len(line))
		if e, ok := parse(line); ok && hclog.LevelFromString(e.Level) >= hclog.LevelFromString(r.Level) {
			each(e)
		}
	}
}
