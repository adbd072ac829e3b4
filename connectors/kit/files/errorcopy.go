package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// A ModeWriter is a Target whose files have permissions.
type ModeWriter interface {
	// WriteWithMode is Write for a file that allows no more than mode, from its first byte on.
	WriteWithMode(ctx context.Context, path string, body io.Reader, size int64, exclusive bool, mode fs.FileMode) error
}

func writeWithMode(ctx context.Context, fsys Target, file string, body io.Reader, size int64, exclusive bool, mode fs.FileMode) error {
	if w, ok := fsys.(ModeWriter); ok {
		return w.WriteWithMode(ctx, file, body, size, exclusive, mode)
	}
	return fsys.Write(ctx, file, body, size, exclusive)
}

// modeOf lets nobody read a job's files who could not read its original. If that is not known, they are
// private. The details file is no more public, since a cause may quote the content.
func modeOf(job flow.SourceJob) fs.FileMode { return job.Mode&0o066 | 0o600 }

// errNameLost says that somebody else has taken a job's name in the error folder first.
var errNameLost = errors.New("another has taken the name")

// assignName gives a failed job a line in the index, with a name that is free now.
func (t *errorFolderPass) assignName(ctx context.Context, job flow.SourceJob) error {
	name := job.Name
	if !staysInside(name) {
		name = job.ID
	}
	// Leave room for a number and for the ending of the details file. FitName keeps an ending whole,
	// so padding that no name can hold reserves the room.
	const room, padding = 32, "\x00"
	if len(path.Base(name)) > flow.MaxName-room {
		ext := path.Ext(name)
		padded := flow.FitName(strings.TrimSuffix(name, ext), ext+strings.Repeat(padding, room))
		name = strings.TrimRight(padded, padding)
	}
	wanted := path.Join(t.dir, name)
	for {
		number := t.numbers[name] + 1
		for t.index.used[numbered(wanted, number)] {
			number++
		}
		file, number, err := t.names.holdNumbered(ctx, wanted, number)
		if err != nil {
			return Explain(err, "look in", t.fs.URL(t.dir))
		}
		t.names.release(file)
		t.numbers[name] = number
		flow.Progress(ctx)
		c := &errorCopy{File: []byte(file), Name: []byte(job.Name), SHA256: job.Original.SHA256()}
		if !t.index.used[c.file()] && !t.index.used[c.details()] {
			t.index.set(job.ID, c)
			return nil
		}
	}
}

// show writes a job's original, once, and keeps its details file current.
func (t *errorFolderPass) show(ctx context.Context, job flow.SourceJob) error {
	for {
		c := t.index.lines[job.ID]
		switch {
		case c.Replaced || c.Disowned:
			return nil
		case c.Version != "":
			t.noteProgress(ctx, job, c)
			return t.redescribe(ctx, job, c)
		}
		if err := t.place(ctx, job, c); !errors.Is(err, errNameLost) {
			return err
		}
		if t.dir == "" {
			t.index.drop(job.ID)
			return nil
		}
		if err := t.assignName(ctx, job); err != nil {
			return err
		}
		if err := t.index.save(ctx); err != nil {
			return err
		}
	}
}

// noteProgress counts what a retry has delivered as known to whoever edits the file from now on.
func (t *errorFolderPass) noteProgress(ctx context.Context, job flow.SourceJob, c *errorCopy) {
	if c.Edited || c.Succeeded != nil && *c.Succeeded == job.Succeeded {
		return
	}
	if e, err := t.fs.Stat(ctx, c.file()); err == nil && e.Version == c.Version {
		c.Succeeded = new(job.Succeeded)
		t.index.changed(job.ID)
	}
}

// place writes a job's two files. The details file comes first and claims the name, also against a
// source of another Waybill that has the same folder.
func (t *errorFolderPass) place(ctx context.Context, job flow.SourceJob, c *errorCopy) error {
	claimedBefore, err := t.claim(ctx, job, c)
	if err != nil {
		return err
	}
	e, err := t.fs.Stat(ctx, c.file())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		e, err = t.putOriginal(ctx, job, c)
		c.Edited = err == nil && e.Size != job.Original.Size() // somebody was quicker than our look at it
	case err == nil && claimedBefore:
		c.Edited = true // a crash came after we wrote it, and nobody has watched it since
	case err == nil:
		err = errNameLost
	}
	if errors.Is(err, errNameLost) {
		return errors.Join(err, t.removeDetails(ctx, job.ID, c))
	}
	if err != nil {
		return err
	}
	c.Version, c.Succeeded = e.Version, new(job.Succeeded)
	t.index.changed(job.ID)
	return t.redescribe(ctx, job, c)
}

// claim makes the details file, unless it finds the one that an earlier call made for this job.
func (t *errorFolderPass) claim(ctx context.Context, job flow.SourceJob, c *errorCopy) (claimedBefore bool, _ error) {
	details := t.describe(job, c)
	body := new(writeCounter)
	writeErr := inFolder(ctx, t.fs, c.details(), func() error {
		*body = writeCounter{Reader: strings.NewReader(details)}
		return writeWithMode(ctx, t.fs, c.details(), body, int64(len(details)), true, modeOf(job))
	})
	if writeErr == nil {
		t.described(job.ID, c, details)
		return false, nil
	}
	if body.begun && !errors.Is(writeErr, fs.ErrExist) {
		_ = t.fs.Remove(ctx, c.details()) // a part of it would pass for another's claim
		return false, writeErr
	}
	switch owner, err := t.ownerOf(ctx, job.ID, c); {
	case err == nil && owner == thisJob:
		return true, nil
	case err == nil && owner == another:
		return false, errNameLost
	}
	return false, writeErr
}

func (t *errorFolderPass) putOriginal(ctx context.Context, job flow.SourceJob, c *errorCopy) (Entry, error) {
	body, err := job.Original.Open()
	if err != nil {
		return Entry{}, Unreadable(err)
	}
	defer body.Close()
	putErr := t.put(ctx, job, c.file(), body, job.Original.Size(), t.fs.Rename)
	e, err := t.fs.Stat(ctx, c.file())
	switch {
	case putErr != nil && answered(putErr) && err == nil:
		return Entry{}, errNameLost
	case putErr != nil:
		return Entry{}, putErr
	case err != nil:
		return Entry{}, err
	}

	// A server that cannot refuse a taken name lets two claim it at once. Our bytes must not
	// then stay beside the other's details, where they would pass for an edit.
	owner, err := t.ownerOf(ctx, job.ID, c)
	if err != nil || owner != another {
		return e, err
	}
	sum, err := digest(ctx, t.fs, c.file(), e)
	if err == nil && sum == c.SHA256 {
		err = t.fs.Remove(ctx, c.file())
	}
	if err := ignoreMissing(err); err != nil {
		return Entry{}, err
	}
	return Entry{}, errNameLost
}

// put makes a file appear whole.
func (t *errorFolderPass) put(ctx context.Context, job flow.SourceJob, file string, body io.Reader, size int64,
	rename func(ctx context.Context, from, to string) error,
) error {
	temp := path.Join(path.Dir(file), tempPrefix+job.ID+".tmp")
	err := writeWithMode(ctx, t.fs, temp, body, size, false, modeOf(job))
	if err == nil {
		err = rename(ctx, temp, file)
	}
	if err != nil {
		_ = t.fs.Remove(ctx, temp) // the next call writes over it otherwise
		return err
	}
	return syncFolder(ctx, t.fs, path.Dir(file))
}

// redescribe writes the details file again if its text has changed.
func (t *errorFolderPass) redescribe(ctx context.Context, job flow.SourceJob, c *errorCopy) error {
	details := t.describe(job, c)
	if bytes.Equal(shortSum(details), c.Described) {
		return nil
	}
	owner, err := t.ownerOf(ctx, job.ID, c)
	if err != nil {
		return err
	}
	switch owner {
	case another:
		t.disown(job.ID, c)
		return nil
	case nobody:
		// Beside any file but the original, new details would make up the evidence for an edit.
		_, sum, err := t.sumOf(ctx, c)
		if err != nil || sum != c.SHA256 {
			return ignoreMissing(err)
		}
	}
	overwrite := func(ctx context.Context, from, to string) error { return replace(ctx, t.fs, from, to) }
	if err := t.put(ctx, job, c.details(), strings.NewReader(details), int64(len(details)), overwrite); err != nil {
		return err
	}
	t.described(job.ID, c, details)
	return nil
}

func (t *errorFolderPass) described(job string, c *errorCopy, details string) {
	c.Described, c.Since = shortSum(details), t.now.UnixNano()
	t.index.changed(job)
}

// disown gives up a name, and tells a person.
func (t *errorFolderPass) disown(job string, c *errorCopy) {
	c.Disowned = true
	t.index.changed(job)
	t.env.Trouble.Report(troubleErrorFolder.Name, c.file(), flow.Fail(flow.Rejected,
		"%s is left alone: no details file beside it names job %s, so it may be another's", t.fs.URL(c.file()), job).
		WithHint("The job is kept, and no longer requeued. If the file is your edit, take out what was delivered, "+
			"move it to the source's folder and cancel the job. "+
			"Otherwise give each source an error_folder of its own.").ThenRun("waybill retry "+job))
}

// retire removes the files of a job that has finished without failure, and then its line.
func (t *errorFolderPass) retire(ctx context.Context, job string, c *errorCopy) error {
	err := t.remove(ctx, job, c)
	if errors.Is(err, ErrChanged) || errors.Is(err, errChanged) { // somebody is writing it, so the job stays pending
		return nil
	}
	if err != nil {
		return err
	}
	t.index.drop(job)
	delete(t.pending, job)
	return nil
}

// remove takes away a job's two files, but never bytes that no job has, and never another's files.
func (t *errorFolderPass) remove(ctx context.Context, job string, c *errorCopy) error {
	if c.Disowned {
		return nil
	}
	owner, err := t.ownerOf(ctx, job, c)
	if err != nil || owner == another {
		return err
	}
	err = t.removeIfStored(ctx, job, c)
	if errors.Is(err, fs.ErrNotExist) && !c.Replaced {
		err = t.index.written.noteMissed(ctx, t.env.State, job, *c)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if owner == nobody {
		return nil
	}
	return ignoreMissing(t.fs.Remove(ctx, c.details()))
}

// removeDetails withdraws a claim.
func (t *errorFolderPass) removeDetails(ctx context.Context, job string, c *errorCopy) error {
	owner, err := t.ownerOf(ctx, job, c)
	if err != nil || owner != thisJob {
		return err
	}
	return ignoreMissing(t.fs.Remove(ctx, c.details()))
}

// removeIfStored removes a job's file if it is the original, or an edit that has made a job.
func (t *errorFolderPass) removeIfStored(ctx context.Context, job string, c *errorCopy) error {
	e, sum, err := t.sumOf(ctx, c)
	if err != nil {
		return err
	}
	if sum != c.SHA256 {
		known, err := t.in.Lookup(ctx, editKey(job, sum))
		if err != nil {
			return err
		}
		if len(known) == 0 {
			t.env.Trouble.Report(troubleErrorFolder.Name, c.file(), flow.Fail(flow.Rejected,
				"%s was edited, but its job ended without the edit", t.fs.URL(c.file())).
				WithHint("The file is left there. Delete it, or move it to the source's folder. All of it then goes, so first take out what was delivered: waybill show %s", job))
			return nil
		}
	}
	if remover, ok := t.fs.(VersionRemover); ok {
		return remover.RemoveVersion(ctx, c.file(), e.Version)
	}
	return t.fs.Remove(ctx, c.file())
}

// sumOf returns what lies under a job's name, and its digest, which is zero for anything but a file.
func (t *errorFolderPass) sumOf(ctx context.Context, c *errorCopy) (e Entry, sum [32]byte, err error) {
	e, err = t.fs.Stat(ctx, c.file())
	if err == nil && e.Kind == File {
		sum, err = digest(ctx, t.fs, c.file(), e)
	}
	return e, sum, err
}
