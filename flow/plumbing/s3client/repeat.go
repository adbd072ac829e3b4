package s3client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// Stores answer a small share of requests with 500 or SlowDown, and expect them to be repeated.
const (
	maxTries = 5
	// firstPause doubles with each try.
	firstPause = 100 * time.Millisecond
	// longestPause is the longest Retry-After that is waited for here. A longer one is the caller's.
	longestPause = 5 * time.Second
)

// repeat makes a request until it succeeds, its failure is not worth another try, or the tries are
// used up. The request must return a classed failure.
func repeat(ctx context.Context, worthIt func(error) bool, request func() error) error {
	pause := firstPause
	for try := 1; ; try++ {
		err := request()
		if err == nil || try == maxTries || ctx.Err() != nil || !worthIt(err) {
			return err
		}
		asked := flow.AsFailure(err).RetryAfter
		if asked > longestPause {
			return err
		}
		flow.Note(ctx, "%v; asking again", err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(max(asked, pause/2+rand.N(pause/2))):
		}
		pause *= 2
	}
}

// mayPass suits a request that does no harm if it is carried out twice. A store that gives no
// readable answer is left to the retry rule.
func mayPass(err error) bool { return mayPassOrBrokeOff(err) && !errors.Is(err, errBrokeOff) }

// mayPassOrBrokeOff suits such a request in the midst of an upload, which would have to start afresh.
func mayPassOrBrokeOff(err error) bool {
	return flow.AsFailure(err).Class == flow.Temporary && !errors.Is(err, errUploadGone)
}

// wasPutOff suits a request that must not be carried out twice: the store says that it has not begun.
func wasPutOff(err error) bool { return errors.Is(err, errBusy) }

// unsettled suits the completion of an upload, which a store does at most once.
func unsettled(err error) bool { return wasPutOff(err) || errors.Is(err, ErrNoAnswer) }

func never(error) bool { return false }
