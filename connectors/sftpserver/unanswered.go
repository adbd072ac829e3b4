package sftpserver

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

// A crash can fall between a job's commit and its answer. The client then uploads again, and SFTP has no key
// that says so. These bound the jobs that may have had no answer: the newest, and those just before it.
const (
	unansweredSpan = 5 * time.Second
	mostUnanswered = 1000
)

// doubtLastAnswers notes the last uploads before a crash, if there was one. Only a clean stop removes openDir.
func (s *server) doubtLastAnswers(ctx context.Context) error {
	if _, err := os.Stat(s.openDir()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	type upload struct{ user, name string }
	last := map[upload]flow.Taken{}
	var newest time.Time
	for taken, err := range s.in.Recent(ctx, "", s.env.Retention()) {
		if err != nil {
			return err
		}
		if newest.IsZero() {
			newest = taken.Arrived
		}
		if len(last) == mostUnanswered || newest.Sub(taken.Arrived) > unansweredSpan {
			break
		}
		key := upload{taken.Header[flow.UserHeader], taken.Name}
		if _, hasNewer := last[key]; !hasNewer {
			last[key] = taken
		}
	}
	var writes errgroup.Group // together, so that they share their commits
	for key, taken := range last {
		a := &account{server: s, user: user{Username: key.user}}
		writes.Go(func() error { return a.doubtAnswer(ctx, taken) })
	}
	return writes.Wait()
}

func (a *account) doubtAnswer(ctx context.Context, taken flow.Taken) error {
	var known lastJob
	// An empty file is mostly a marker, which is meant to come again.
	if err := a.recall(ctx, lastState, taken.Name, &known); err != nil || known.Job == taken.Job || taken.Size == 0 {
		return err
	}
	return a.remember(ctx, lastState, taken.Name, lastJob{Job: taken.Job, Size: taken.Size, SHA256: taken.SHA256, Name: []byte(taken.Name), Unanswered: true})
}

// mayBeRepeatedBy ends a while after the first repeat, since some files are meant to come again and again.
func (j lastJob) mayBeRepeatedBy(content *io.SectionReader, now time.Time) bool {
	return (j.Held.IsZero() || now.Sub(j.Held) < sameTransfer) && content.Size() == j.Size && j.isBeginningOf(content)
}

func (a *account) holdRepeat(ctx context.Context, arrival flow.Arrival, earlier lastJob) error {
	name := string(earlier.Name)
	if earlier.Held.IsZero() {
		earlier.Held = a.env.Now()
		if err := a.remember(ctx, lastState, name, earlier); err != nil {
			return err
		}
	}
	arrival.Hold = flow.Fail(flow.Rejected, "%s's upload %s has the same bytes as job %s, whose answer a crash may have cut off", a.Username, name, earlier.Job).
		WithHint("If the client has only tried again, cancel this job. If the file is meant to go once more, retry.").MayRepeat()
	_, err := a.in.Accept(ctx, arrival)
	return err
}
