package files

import (
	"context"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// linePrefix and a job's ID are the key of its line in the connector's state.
	linePrefix = "error-folder/"
	// wholeIndexKey holds all lines in one value, in a store of format 1.
	wholeIndexKey = "error-folder"
	// linesAtOnce is how many lines share a commit.
	linesAtOnce = 128
)

// An errorCopy is the index's line for one job. Times are Unix nanoseconds on the engine's clock.
type errorCopy struct {
	File   []byte   `cbor:"1,keyasint"`
	SHA256 [32]byte `cbor:"2,keyasint"`
	// Version is the file's when it was last looked at, or "" until it is written.
	Version string `cbor:"3,keyasint,omitempty"`
	// Since is when the file last failed, changed or was tried.
	Since   int64 `cbor:"4,keyasint,omitempty"`
	Retries int   `cbor:"5,keyasint,omitempty"`
	// Described is a digest of the details file.
	Described []byte `cbor:"6,keyasint,omitempty"`
	// Edited says that the file changed since its bytes were last compared.
	Edited bool `cbor:"7,keyasint,omitempty"`
	// Replaced says that an edited file has made a new job.
	Replaced bool `cbor:"8,keyasint,omitempty"`
	// Disowned says that what lies under the name cannot be shown to be this job's, so it is never touched again.
	Disowned bool `cbor:"9,keyasint,omitempty"`
	// Succeeded is how many of the job's steps had, when the file was last seen unedited. Format 1 does not say.
	Succeeded *int `cbor:"10,keyasint,omitempty"`
	// Name is the job's. Format 1 does not say.
	Name []byte `cbor:"11,keyasint,omitempty"`
}

func (c *errorCopy) file() string    { return string(c.File) }
func (c *errorCopy) details() string { return c.file() + detailsEnding }

// A copyIndex says which file of an error folder is whose. Each line is stored alone, so a change costs
// the same however many jobs have failed.
type copyIndex struct {
	state flow.State
	// written hears of each line that is stored.
	written *writtenCopies
	lines   map[string]*errorCopy // by job
	// used has the paths that the lines name, of files and of details files.
	used map[string]bool
	// unsaved has the jobs whose lines have changed or gone since they were stored.
	unsaved map[string]bool
}

func loadIndex(ctx context.Context, env flow.Env) (*copyIndex, error) {
	x := &copyIndex{state: env.State, written: writtenCopiesOf(env), lines: map[string]*errorCopy{}, used: map[string]bool{}, unsaved: map[string]bool{}}
	if err := x.split(ctx); err != nil {
		return nil, err
	}
	lines, err := storedLines(ctx, env.State, linePrefix)
	if err != nil {
		return nil, err
	}
	for job, c := range lines {
		x.set(job, c)
		x.written.note(linePrefix, job, c)
	}
	clear(x.unsaved)
	return x, x.written.recallMissed(ctx, env.State)
}

func storedLines(ctx context.Context, state flow.State, prefix string) (map[string]*errorCopy, error) {
	stored, err := state.All(ctx, prefix)
	if err != nil {
		return nil, err
	}
	lines := map[string]*errorCopy{}
	for job, encoded := range stored {
		c := new(errorCopy)
		if err := cbor.Unmarshal(encoded, c); err != nil {
			return nil, err
		}
		lines[job] = c
	}
	return lines, nil
}

// split stores an index of format 1 line by line. It goes last, so a crash only repeats the work.
func (x *copyIndex) split(ctx context.Context) error {
	whole, err := x.state.Get(ctx, wholeIndexKey)
	if err != nil || whole == nil {
		return err
	}
	var lines map[string]*errorCopy
	decoder, _ := cbor.DecOptions{MaxMapPairs: 1<<31 - 1}.DecMode()
	if err := decoder.Unmarshal(whole, &lines); err != nil {
		return err
	}
	for job, c := range lines {
		x.set(job, c)
	}
	if err := x.save(ctx); err != nil {
		return err
	}
	return x.state.Put(ctx, wholeIndexKey, nil)
}

func (x *copyIndex) set(job string, c *errorCopy) {
	x.drop(job)
	x.lines[job] = c
	x.used[c.file()] = true
	x.used[c.details()] = true
}

func (x *copyIndex) drop(job string) {
	if c := x.lines[job]; c != nil {
		delete(x.used, c.file())
		delete(x.used, c.details())
		delete(x.lines, job)
	}
	x.changed(job)
}

// changed has the next save store a job's line.
func (x *copyIndex) changed(job string) { x.unsaved[job] = true }

func (x *copyIndex) save(ctx context.Context) error {
	var puts errgroup.Group
	puts.SetLimit(linesAtOnce)
	for job := range x.unsaved {
		puts.Go(func() error {
			defer flow.Progress(ctx)
			c := x.lines[job]
			x.written.note(linePrefix, job, c)
			if c == nil {
				return x.state.Put(ctx, linePrefix+job, nil)
			}
			encoded, err := cbor.Marshal(c)
			if err != nil {
				return err
			}
			return x.state.Put(ctx, linePrefix+job, encoded)
		})
	}
	if err := puts.Wait(); err != nil {
		return err
	}
	x.unsaved = map[string]bool{} // a map that was once large stays slow to walk
	return nil
}
