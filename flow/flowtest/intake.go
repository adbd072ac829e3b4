package flowtest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Intake is a flow.Intake that keeps its jobs in memory. The zero value is ready for use.
type Intake struct {
	// BeforeCommit, if set, runs in each Accept once the bodies are read. Its error fails the call.
	BeforeCommit func(flow.Arrival) error

	mu   sync.Mutex
	jobs []*Job
	keys map[string]*Job
	// remembered holds what Remember has put in place of a job's own record.
	remembered map[string]flow.Known
	left       flow.Left
	err        error
	again      []time.Duration
	staged     atomic.Int64
}

// A Job is an arrival that was accepted or deferred.
type Job struct {
	ID string
	// File is the first of Files. Of a deferred job it has only the name.
	File
	Files      []File
	Key        string
	Lasting    bool
	Ref        string
	Answer     []byte
	Supersedes string
	Completes  string
	Hold       *flow.Failure
	// Replies are those of the first arrival and of its duplicates.
	Replies []File
	// Deferred is the cause that Defer was given, until Fetch succeeds.
	Deferred error
	// Canceled says that Cancel has ended a deferred job.
	Canceled bool
}

func (j *Job) known() flow.Known {
	known := flow.Known{Key: j.Key, Job: j.ID, Answer: j.Answer, Deferred: j.Deferred != nil, Canceled: j.Canceled}
	if !known.Deferred {
		known.SHA256 = sha256.Sum256(j.Data)
	}
	return known
}

// Fail makes Accept, Stage and Defer return err, such as flow.ErrUnavailable, until it is called with nil.
func (in *Intake) Fail(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.err = err
}

func (in *Intake) refusal(ctx context.Context) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := cmp.Or(in.err, ctx.Err()); err != nil {
		return fmt.Errorf("keeping the file: %w", err)
	}
	return nil
}

// Accept reads the files and makes a job, unless the key is known.
func (in *Intake) Accept(ctx context.Context, a flow.Arrival) (flow.Accepted, error) {
	if err := in.refusal(ctx); err != nil {
		return flow.Accepted{}, err
	}
	job, err := readArrival(a)
	if err == nil && in.BeforeCommit != nil {
		err = in.BeforeCommit(a)
	}
	if err != nil {
		return flow.Accepted{}, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if known, ok := in.remembered[a.Key]; ok {
		return flow.Accepted{Known: known, Duplicate: true}, nil
	}
	if first := in.keys[a.Key]; first != nil {
		first.Replies = append(first.Replies, job.Replies...)
		return flow.Accepted{Known: first.known(), Duplicate: true}, nil
	}
	in.add(job)
	return flow.Accepted{Known: job.known()}, nil
}

func readArrival(a flow.Arrival) (*Job, error) {
	if len(a.Files) == 0 {
		return nil, errors.New("an arrival needs a file")
	}
	job := &Job{ID: newID(), Key: a.Key, Lasting: a.Lasting, Ref: a.Ref, Answer: slices.Clone(a.Answer), Supersedes: a.Supersedes}
	job.Completes, job.Hold = a.Completes, a.Hold
	for _, f := range a.Files {
		file, err := Read(f)
		if err != nil {
			return nil, err
		}
		job.Files = append(job.Files, file)
	}
	job.File = job.Files[0]
	if a.Reply != nil {
		reply, err := Read(*a.Reply)
		if err != nil {
			return nil, err
		}
		job.Replies = []File{reply}
	}
	return job, nil
}

func (in *Intake) add(job *Job) {
	in.jobs = append(in.jobs, job)
	if job.Key == "" {
		return
	}
	if in.keys == nil {
		in.keys = map[string]*Job{}
	}
	in.keys[job.Key] = job
}

// Stage reads body into a payload that belongs to no job.
func (in *Intake) Stage(ctx context.Context, body io.Reader) (flow.Staged, error) {
	if err := in.refusal(ctx); err != nil {
		return nil, err
	}
	file, err := Read(flow.File{Body: body})
	if err != nil {
		return nil, err
	}
	in.staged.Add(1)
	return &staged{Payload: Bytes(file.Data), in: in}, nil
}

type staged struct {
	flow.Payload
	in        *Intake
	discarded atomic.Bool
}

func (s *staged) Open() (flow.PayloadReader, error) {
	if s.discarded.Load() {
		return nil, errors.New("the staged payload was discarded")
	}
	return s.Payload.Open()
}

func (s *staged) Discard() {
	if !s.discarded.Swap(true) {
		s.in.staged.Add(-1)
	}
}

// Staged counts the staged payloads on which Discard has not been called.
func (in *Intake) Staged() int { return int(in.staged.Load()) }

// Defer makes a job without content under a lasting key, unless the key is known.
func (in *Intake) Defer(ctx context.Context, key, name string, cause error) error {
	if err := in.refusal(ctx); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.keys[key] == nil {
		in.add(&Job{ID: newID(), File: File{Name: name}, Key: key, Lasting: true, Deferred: cause})
	}
	return nil
}

// Fetch makes one more attempt at a deferred job, as the engine does under the retry rule.
func (in *Intake) Fetch(ctx context.Context, p flow.Poller, key string) error {
	var files []File
	err := p.Fetch(ctx, key, func(f flow.File) error {
		file, err := Read(f)
		if !f.IsProof {
			files = append(files, file)
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return errors.New("a fetch needs a file")
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	job := in.keys[key]
	if job == nil {
		return flow.ErrNotFound
	}
	job.File, job.Files, job.Deferred = files[0], files, nil
	delete(in.remembered, key)
	return nil
}

// Cancel ends the deferred job of a key, as an operator does.
func (in *Intake) Cancel(key string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.keys[key].Canceled = true
}

// Keys lists the lasting keys, sorted.
func (in *Intake) Keys(context.Context) iter.Seq2[flow.Known, error] {
	in.mu.Lock()
	defer in.mu.Unlock()
	lasting := slices.Collect(maps.Values(in.remembered))
	for key, job := range in.keys {
		if _, replaced := in.remembered[key]; job.Lasting && !replaced {
			lasting = append(lasting, job.known())
		}
	}
	slices.SortFunc(lasting, func(a, b flow.Known) int { return cmp.Compare(a.Key, b.Key) })
	return func(yield func(flow.Known, error) bool) {
		for _, known := range lasting {
			if !yield(known, nil) {
				return
			}
		}
	}
}

// Lookup returns what is known of the keys.
func (in *Intake) Lookup(_ context.Context, keys ...string) ([]flow.Known, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var known []flow.Known
	for _, key := range keys {
		if k, ok := in.remembered[key]; ok {
			known = append(known, k)
		} else if job := in.keys[key]; job != nil {
			known = append(known, job.known())
		}
	}
	return known, nil
}

// Recent lists the jobs of that name, newest first. None is ever too old.
func (in *Intake) Recent(_ context.Context, name string, _ time.Duration) iter.Seq2[flow.Taken, error] {
	return func(yield func(flow.Taken, error) bool) {
		for _, job := range slices.Backward(in.Jobs()) {
			if name != "" && job.Name != name || job.Deferred != nil {
				continue
			}
			if !yield(flow.Taken{Job: job.ID, Name: job.Name, Header: job.Header, Size: int64(len(job.Data)), SHA256: sha256.Sum256(job.Data)}, nil) {
				return
			}
		}
	}
}

// Forget drops keys. Their jobs stay.
func (in *Intake) Forget(_ context.Context, keys ...string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, key := range keys {
		delete(in.keys, key)
		delete(in.remembered, key)
	}
	return nil
}

// Remember stores lasting keys without making a job.
func (in *Intake) Remember(_ context.Context, known ...flow.Known) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.remembered == nil {
		in.remembered = map[string]flow.Known{}
	}
	for _, k := range known {
		in.remembered[k.Key] = k
	}
	return nil
}

// Leave records the files that a pass has left lying.
func (in *Intake) Leave(_ context.Context, left flow.Left) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.left = left
	return nil
}

// Left returns what Leave was last given.
func (in *Intake) Left() flow.Left {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.left
}

// Again records the wish for another pass.
func (in *Intake) Again(d time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.again = append(in.again, d)
}

// TakeAgain returns the shortest wait that Again was given since the last call, if there was one.
func (in *Intake) TakeAgain() (d time.Duration, asked bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	asked = len(in.again) > 0
	if asked {
		d, in.again = slices.Min(in.again), nil
	}
	return d, asked
}

// Jobs returns the jobs in the order of their arrival, deferred ones included.
func (in *Intake) Jobs() []Job {
	in.mu.Lock()
	defer in.mu.Unlock()
	jobs := make([]Job, len(in.jobs))
	for i, job := range in.jobs {
		jobs[i] = *job
	}
	return jobs
}
