package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

// FS is what both routines ask of a file system. Paths have "/" between folders. Methods are called
// concurrently and return when ctx ends.
//
// Errors match fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, errors.ErrUnsupported or ErrNoAnswer
// where one fits. Trouble in connecting or logging in is a *flow.Failure with an Outage.
type FS interface {
	// URL returns a path as people should see it, with the user and server if there are any.
	URL(path string) string
	Stat(ctx context.Context, path string) (Entry, error)
	Remove(ctx context.Context, path string) error
	// Rename should refuse to replace a file. The routines look first, for servers that do not.
	Rename(ctx context.Context, from, to string) error
	// Mkdir makes a folder and those above it, and succeeds if it is there.
	Mkdir(ctx context.Context, dir string) error
}

// A Source is a file system from which files are taken.
type Source interface {
	FS
	// List returns the whole of one folder, or an error.
	List(ctx context.Context, dir string) ([]Entry, error)
	// Open reads a file to its real end. The size is the listed one, for planning reads.
	Open(ctx context.Context, path string, size int64) (io.ReadCloser, error)
}

// A PageLister is a Source that can list a large folder without holding all of it.
type PageLister interface {
	// ListPages is List in parts. It calls found with one at a time, which found may change but not keep.
	ListPages(ctx context.Context, dir string, found func(page []Entry)) error
}

// A Target is a file system in which files are placed.
type Target interface {
	FS
	// Write stores body, which has size bytes, from offset zero. It reads nothing until the file is
	// open, and nothing after it has returned. With exclusive it refuses a name that is taken.
	Write(ctx context.Context, path string, body io.Reader, size int64, exclusive bool) error
	// Replace renames over a file in one step, or returns errors.ErrUnsupported.
	Replace(ctx context.Context, from, to string) error
}

// A Syncer is a file system whose renames and removals outlast a power cut only once their folder
// is synced. Its Write returns with the file synced.
type Syncer interface {
	Sync(ctx context.Context, dir string) error
}

// A NameChecker is a Target that would alter or misread some names, as a disk under Windows does.
type NameChecker interface {
	// CheckName says why no file can have this name, which is relative to the connector's folder.
	CheckName(name string) error
}

// A VersionRemover is a Source that can make sure which file it removes, in place of Remove.
type VersionRemover interface {
	// RemoveVersion leaves another version where it is. It returns ErrChanged if that may be the same file, grown.
	RemoveVersion(ctx context.Context, path, version string) error
}

// ErrChanged marks a file that was not removed, since it has changed or is being written.
var ErrChanged = errors.New("the file has changed")

// ErrNoAnswer marks a request that may have been carried out, as when the link drops.
var ErrNoAnswer = errors.New("no answer")

// An UnconfirmedError is the failure of a Write that has sent the whole file, which the server has neither
// confirmed nor turned down.
type UnconfirmedError struct{ Err error }

func (e UnconfirmedError) Error() string { return e.Err.Error() }
func (e UnconfirmedError) Unwrap() error { return e.Err }

// Kind is what an entry is.
type Kind uint8

// The kinds. Links, pipes and devices are Other, and are never followed or read.
const (
	File Kind = iota
	Folder
	Other
	// Misnamed is an entry that is listed under a name by which it cannot be opened.
	Misnamed
)

// KindOf returns the kind of an entry with this mode.
func KindOf(mode fs.FileMode) Kind {
	switch {
	case mode.IsRegular():
		return File
	case mode.IsDir():
		return Folder
	}
	return Other
}

// An Entry describes what has a name in a folder. List and Stat must describe one file alike.
type Entry struct {
	Name string
	Kind Kind
	Size int64
	// Mode is its permissions, or zero where there are none or they are not told.
	Mode fs.FileMode
	// Modified comes from the owner's clock, so it is compared only with that of other files.
	Modified time.Time
	// Version is printable ASCII that differs when the file does: its size and time, or an ETag.
	Version string
	// Changed is when anything about the file last changed, if this machine's own clock said so.
	Changed time.Time
	// ID tells the file from another that has taken its name, or is zero if the file system cannot.
	ID uint64
	// IDReused says that a later file may get the same ID, as an inode without a time of birth does.
	IDReused bool
}

func (e Entry) same(other Entry) bool {
	return e.Kind == other.Kind && e.Version == other.Version && e.Changed.Equal(other.Changed)
}

func syncFolder(ctx context.Context, fsys FS, dir string) error {
	if s, ok := fsys.(Syncer); ok {
		return s.Sync(ctx, dir)
	}
	return nil
}

// inFolder runs do, and again after making the folder of file if that was missing.
func inFolder(ctx context.Context, fsys FS, file string, do func() error) error {
	err := do()
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := fsys.Mkdir(ctx, path.Dir(file)); err != nil {
		return err
	}
	return do()
}

// answered says that err is the file system's own refusal, so the request had no effect.
func answered(err error) bool {
	return !errors.Is(err, ErrNoAnswer) && !isOutage(err) &&
		!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
}

func isOutage(err error) bool {
	f, ok := errors.AsType[*flow.Failure](err)
	return ok && f.Outage != flow.NoOutage
}

// Explain turns a file system's error into a failure that reads "cannot <verb> <url>: <cause>".
func Explain(err error, verb, url string) *flow.Failure {
	if _, ok := errors.AsType[*flow.Failure](err); ok {
		return flow.AsFailure(err)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	f := flow.Fail(flow.Temporary, "cannot %s %s: %w", verb, url, err)
	switch {
	case errors.Is(err, localfile.ErrHeld):
		f.Hint = "If this goes on, close that program, or exclude the folder from the virus scanner."
	case errors.Is(err, syscall.EROFS):
		f.Class, f.Hint = flow.Denied, "Name another folder, or make this one writable: in its mount, or under systemd with ReadWritePaths."
	case errors.Is(err, fs.ErrPermission):
		f.Class, f.Hint = flow.Denied, "Have the folder's owner allow this account to "+verb+" there."
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		f.Class, f.Hint = flow.Denied, "Check the path in the flow file, and that it names a folder."
	case errors.Is(err, fs.ErrExist), errors.Is(err, syscall.EISDIR), errors.Is(err, errors.ErrUnsupported):
		f.Class = flow.Denied
	case errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EILSEQ), errors.Is(err, fs.ErrInvalid):
		f.Class = flow.Rejected
		return f.WithHint(hintName).ThenRetry()
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		f.Hint = "Free some space on that disk."
	}
	return f
}
