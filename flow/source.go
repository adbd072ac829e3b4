package flow

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"
)

// A Poller is a source that looks for files when the engine says so.
type Poller interface {
	// Poll makes one pass, and never runs twice at once. It returns an error only if it could not
	// list: the engine applies the retry rule to that and throws once per outage.
	Poll(ctx context.Context, in Intake) error
	// Fetch tries once more to read a file that Poll handed to Intake.Defer, and passes it to keep,
	// which returns when it has read the body. The next Poll finds the key taken and cleans up. For an
	// arrival of several files it calls keep for each; if it then fails, none is kept.
	Fetch(ctx context.Context, key string, keep func(File) error) error
}

// A Listener is a source that serves a port of its own. It keeps files that are not jobs yet in Site.Waiting.
type Listener interface {
	// Listen serves until ctx ends. If it fails before then, the engine alerts and calls it again.
	Listen(ctx context.Context, in Intake) error
}

// A Receiver is a source that partners reach on the shared HTTP listener.
type Receiver interface {
	// Receive returns the source's routes. It is called whenever the engine builds its router.
	Receive(in Intake) []Route
}

// A Route claims requests on the partners' listener.
type Route struct {
	// Path matches exactly, or as a prefix if it ends in "/*". "/*" alone matches every request.
	Path string
	// Match narrows the route. Routes with a Match are tried before those without; in each group
	// exact paths go before prefixes, and longer prefixes before shorter ones.
	Match   func(*http.Request) bool
	Handler http.Handler
	// ClientCertificate has the listener ask clients for one. The handler finds it, not yet judged, in Request.TLS.
	ClientCertificate bool
}

// A Watcher is a Poller that can tell when a pass is worthwhile.
type Watcher interface {
	// Watch calls wake on each hint until ctx ends. Polls go on whether or not it works, and a source
	// with a schedule is not woken.
	Watch(ctx context.Context, wake func())
}

// Intake is a source's way into the engine. It is safe for concurrent use, and concurrent calls
// share their syncs.
type Intake interface {
	// Accept returns once payload and job are synced. Only then may the source let go of the file.
	Accept(ctx context.Context, a Arrival) (Accepted, error)
	// Stage stores content that is not yet known to be acceptable.
	Stage(ctx context.Context, body io.Reader) (Staged, error)
	// Defer makes a job of a file that is there but could not be read, with cause as its first
	// attempt. The engine then calls Poller.Fetch under the retry rule.
	Defer(ctx context.Context, key, name string, cause error) error
	// Keys lists the source's lasting keys.
	Keys(ctx context.Context) iter.Seq2[Known, error]
	// Lookup returns what is known of some keys, leaving out the unknown ones.
	Lookup(ctx context.Context, keys ...string) ([]Known, error)
	// Recent lists the source's jobs of the last while whose first file has that name, or any for "", newest first.
	// It searches, so it is not for every arrival.
	Recent(ctx context.Context, name string, within time.Duration) iter.Seq2[Taken, error]
	// Forget drops lasting keys, so that the same key makes a new job.
	Forget(ctx context.Context, keys ...string) error
	// Remember stores lasting keys without making a job, in place of what was known of them.
	Remember(ctx context.Context, known ...Known) error
	// Leave says which files a pass has left lying. `status` shows them until the next call.
	Leave(ctx context.Context, left Left) error
	// Again asks for the next pass no later than after d, as when a file has yet to settle.
	Again(d time.Duration)
}

// Left is the files that a source sees and does not take.
type Left struct {
	Count int `json:"count" cbor:"1,keyasint"`
	// Names has the newest ten at most.
	Names []string `json:"names" cbor:"2,keyasint"`
	// Wanted is the oldest file that the source would take if it could. A wait does not take it for silence.
	Wanted WantedFile `json:"-" cbor:"3,keyasint,omitzero"`
}

// A WantedFile lies at a source, which waits for it to be complete or cannot take it.
type WantedFile struct {
	Name string `cbor:"1,keyasint"`
	// Absent is when a listing last lacked it, and Seen when one first had it. They are on the system's clock, and
	// zero if they are not known or the file needs a person.
	Absent time.Time `cbor:"2,keyasint,omitzero"`
	Seen   time.Time `cbor:"3,keyasint,omitzero"`
}

// String lists the names, and counts the rest.
func (l Left) String() string {
	names := strings.Join(l.Names, ", ")
	if more := l.Count - len(l.Names); more > 0 {
		names += ", and " + Plural(more, "more file")
	}
	return names
}

// ErrUnavailable is in the chain of any error that means the engine cannot keep a file just now, as
// on a full disk or while stopping. It is no fault of the file or the partner.
var ErrUnavailable = errors.New("not accepting files")

// Staged is a payload that belongs to no job yet.
type Staged interface {
	Payload
	// Discard removes the payload unless a job has taken it. Always call it.
	Discard()
}

// An Arrival is one delivery to a source. It makes one job.
type Arrival struct {
	// Files is nearly always one file. Each goes down the blue path; the first names the job.
	Files []File
	// Key identifies the arrival at this source: a second one with the same key makes no job.
	Key string
	// Lasting keeps the key until Intake.Forget. Other keys go when retention removes the job's payloads.
	Lasting bool
	// Ref is the partner's own ID for the arrival, which `jobs --ref` finds.
	Ref string
	// Answer is stored with the key and handed back for a duplicate.
	Answer []byte
	// Reply becomes a step at the source itself, which must also be a Target. It follows the
	// source's retry rule and red path, and feeds no blue path.
	Reply *File
	// Proof is kept with the job for `export`, and goes down no path.
	Proof Proof
	// Supersedes is a job of this source whose open steps the new job takes the place of. An item that
	// is the same in both keeps its old steps: only those that have not delivered go again.
	Supersedes string
	// Repeats are failed jobs of this source whose file this may be. Their retry could be a second copy, so they
	// then wait for a person.
	Repeats []FailedTwin
	// Completes is a job of this source that took the same file when it was shorter. Its open steps are
	// superseded. If any of it may have been delivered, the new job is held, and says who got what.
	Completes string
	// Hold, unless it is nil, is why the files must wait for a person. Each becomes a failed step at the
	// source, which `retry` sends down the blue path.
	Hold *Failure
}

// A FailedTwin is a failed job whose file has the name or the bytes of a new one.
type FailedTwin struct {
	Job       string
	SameBytes bool
}

// Proof shows a third party what a partner sent, and what we answered. Either file may be nil.
type Proof struct {
	// Signed is the partner's whole message, with any signature.
	Signed  *File
	Receipt *File
}

// Accepted is the answer to an arrival.
type Accepted struct {
	Known
	// Duplicate says that the key was known, so Known describes the first arrival. Of a duplicate
	// only the Reply is kept, as a further step of the first job.
	Duplicate bool
}

// Known is what the engine remembers of an arrival.
type Known struct {
	Key    string
	Job    string
	SHA256 [32]byte // of the first file
	Answer []byte
	// Deferred says that the file has not been fetched, so the source must leave it where it is.
	Deferred bool
	// Canceled says that a deferred file's job will not fetch it. Only Lookup sets it.
	Canceled bool
}

// Taken is a file that a source has made a job of.
type Taken struct {
	Job     string
	Name    string
	Arrived time.Time
	Header  Header
	Size    int64
	SHA256  [32]byte
}

// A FailureHandler is a source that looks after its failed jobs, as an error folder does.
type FailureHandler interface {
	// HandleFailures is called at the start, after a job of this source turns or stops being failed, and at
	// the time it last returned, unless that is zero. It never runs twice at once.
	HandleFailures(ctx context.Context, jobs Jobs, in Intake) (next time.Time, err error)
}

// Jobs is a source's view of its own jobs.
type Jobs interface {
	// Changes returns the jobs that have failed, been mended or changed while failed since the last call,
	// perhaps with others and perhaps repeatedly. Unless complete, some may be missing, as at the start.
	Changes() (jobs []string, complete bool)
	// Failed lists the jobs that have failed, oldest first, without their originals and throws.
	Failed(ctx context.Context) iter.Seq2[SourceJob, error]
	// Job returns ErrNotFound for a job that retention has removed. Only a failed one has its original and throws.
	Job(ctx context.Context, id string) (SourceJob, error)
	// Retry starts the job's failed steps again, except those that a person must decide.
	Retry(ctx context.Context, job string) error
}

// A SourceJob is a job as its source sees it.
type SourceJob struct {
	ID, Name          string
	Received, Updated time.Time
	// Finished says that nothing more happens to the job by itself, and Failed that it has finished with failures.
	Finished, Failed bool
	// PartlyDelivered says that some item or path of it has succeeded.
	PartlyDelivered bool
	// Succeeded counts its steps that have.
	Succeeded int
	// Original is nil if there never was a file: a failed listing or fetch.
	Original Payload
	// Mode is the original's, as in File.
	Mode fs.FileMode
	// Throws are the first hundred.
	Throws []Throw
}

// ErrNotFound means that no job, step or connector has the given ID or name.
var ErrNotFound = errors.New("not found")
