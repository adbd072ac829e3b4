package engine

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// storeFailed raises the alarm, and returns when to try again.
func (e *Engine) storeFailed(ctx context.Context, err error) time.Time {
	if ctx.Err() == nil {
		e.cannotStore(err)
		// A commit that reported an error may have happened all the same.
		e.housekeeping.resync.at(e.now().Add(storeRetry))
	}
	return e.now().Add(storeRetry)
}

// storeCalm is how long the store must work before its alarm ends.
const storeCalm = 30 * time.Second

func (e *Engine) cannotStore(err error) {
	now := e.now()
	e.housekeeping.troubled.Store(now.UnixNano())
	where := "the disk of " + e.Config().Site.Data
	if e.store.Shared() {
		where = "PostgreSQL and the payloads"
	} else if e.Config().Payloads != "" {
		where += " and of the place that payloads names"
	}
	e.trouble.of("").Raise(record.ConditionStore, flow.AsFailure(err).
		WithHint("Nothing is accepted that cannot be kept. Check the space and the health of %s; work then goes on by itself.", where))
	e.housekeeping.health.at(now.Add(storeCalm))
}

// room returns an error if the disk is too full for new files.
func (e *Engine) room() error {
	err := e.store.Room()
	if err != nil {
		e.diskFilling()
	}
	return err
}

func (e *Engine) diskFilling() {
	disk := e.store.Disk()
	e.trouble.of("").Raise(record.ConditionDisk,
		flow.Fail(flow.Temporary, "the disk of %s has %s free of %s", disk.Folder, flow.Size(disk.Free), flow.Size(disk.Total)).
			WithHint("Below %s no files are taken in, while deliveries go on. Free some space, or shorten retention.", flow.Size(disk.Reserve())))
}

func (e *Engine) checkHealth(context.Context) time.Time {
	now := e.now()
	if e.store.Disk().Filling() {
		e.diskFilling()
	} else {
		e.trouble.of("").Clear(record.ConditionDisk)
	}
	if now.Sub(time.Unix(0, e.housekeeping.troubled.Load())).Abs() >= storeCalm {
		e.trouble.of("").Clear(record.ConditionStore)
	}
	return now.Add(time.Minute)
}
