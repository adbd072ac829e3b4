package sftpserver

import (
	"context"
	"crypto/sha256"
	"io"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// sameTransfer is how long further requests for a name are taken to be about the same file. Later
// ones may be about the next day's.
const sameTransfer = time.Hour

// A lastJob is a job that may have only the beginning of a file, or whose client may have had no answer.
// It is stored under the user and the name until the next upload of that name, or until the job is gone.
type lastJob struct {
	Job    string            `cbor:"1,keyasint"`
	Size   int64             `cbor:"2,keyasint"`
	SHA256 [sha256.Size]byte `cbor:"3,keyasint"`
	// Key is the arrival's, if it has one.
	Key string `cbor:"4,keyasint,omitempty"`
	// Held is when the job, or the first repeat of an unanswered one, was held. It is zero if neither was.
	Held time.Time `cbor:"5,keyasint,omitempty"`
	Name []byte    `cbor:"6,keyasint"`
	// Unanswered says that the file is whole, and was among the last before a crash.
	Unanswered bool `cbor:"7,keyasint,omitempty"`
}

// accept makes a job of an upload, in place of any earlier job that has only its beginning.
func (a *account) accept(ctx context.Context, arrival flow.Arrival, content *io.SectionReader, v verdict) error {
	name := arrival.Files[0].Name
	var earlier lastJob
	if err := a.recall(ctx, lastState, name, &earlier); err != nil {
		return err
	}
	switch {
	case earlier.Job == "", arrival.Key != "" && arrival.Key == earlier.Key:
	case earlier.Unanswered:
		if earlier.mayBeRepeatedBy(content, a.env.Now()) {
			return a.holdRepeat(ctx, arrival, earlier)
		}
	case content.Size() > earlier.Size && earlier.isBeginningOf(content):
		arrival.Completes = earlier.Job
	case a.env.Now().Sub(earlier.Held) < sameTransfer && earlier.isBeginningOf(content): // other bytes may be another file
		arrival.Supersedes = earlier.Job
	}
	if v != whole {
		arrival.Hold = a.mayBeCutShort(name, content.Size())
	}
	accepted, err := a.in.Accept(ctx, arrival)
	if err != nil {
		return err
	}
	if v != whole {
		err = a.remember(ctx, lastState, name, lastJob{
			Job: accepted.Job, Size: content.Size(), SHA256: accepted.SHA256, Key: arrival.Key, Held: a.env.Now(), Name: []byte(name),
		})
	} else if earlier.Job != "" {
		err = a.forget(ctx, lastState, name)
	}
	if err != nil { // the job stands, and a held one then waits for a person
		a.env.Log.Warn("cannot note which upload is held", "user", a.Username, "name", name, "error", err)
	}
	return nil
}

func (j lastJob) isBeginningOf(content *io.SectionReader) bool {
	hash := sha256.New()
	_, err := io.Copy(hash, io.NewSectionReader(content, 0, j.Size))
	return err == nil && [sha256.Size]byte(hash.Sum(nil)) == j.SHA256
}

// An appendRefusal is the answer to a client that adds to a file that is already a job.
type appendRefusal struct {
	refusal
	job string
}

func (r appendRefusal) Unwrap() error { return r.refusal }

// mayAppend refuses to add to a file that has just become a job, since the rest would be a job of its own.
func (a *account) mayAppend(ctx context.Context, name string) error {
	if a.exempt() || a.isTemporary(name) {
		return nil
	}
	for taken, err := range a.in.Recent(ctx, name, sameTransfer) {
		switch {
		case err != nil:
			return err
		case taken.Header[flow.UserHeader] != a.Username:
			continue
		case taken.Size == 0:
			return nil
		}
		var short lastJob
		err = a.recall(ctx, lastState, name, &short)
		if err == nil && (short.Job != taken.Job || short.Unanswered) {
			err = a.remember(ctx, lastState, name, lastJob{Job: taken.Job, Size: taken.Size, SHA256: taken.SHA256, Name: []byte(name)})
		}
		if err != nil {
			return err
		}
		return appendRefusal{"the file was taken when it was closed, so nothing can be added; send all of it again", taken.Job}
	}
	return nil
}
