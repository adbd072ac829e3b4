package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// housekeeping holds the tasks that belong to no connector.
type housekeeping struct {
	alerts, release, retention, health, certificates, parked, stranded, resync, rewind, orders *task
	// swept and purged are when retention last did so, and alerting says that the sink last worked on this node.
	swept, purged time.Time
	alerting      bool
	// inherited has the time since which a connector's uploads have been seen waiting for its successor.
	inherited map[flow.Address]time.Time
	// troubled is when the store last failed, in Unix nanoseconds.
	troubled atomic.Int64
}

func (e *Engine) newHousekeeping() *housekeeping {
	return &housekeeping{
		alerts: e.tasks.task(e.runAlerts), release: e.tasks.task(e.runRelease), retention: e.tasks.task(e.runRetention),
		health: e.tasks.task(e.checkHealth), certificates: e.tasks.task(e.checkCertificates), parked: e.tasks.task(e.checkParked),
		stranded: e.tasks.task(e.checkStranded), resync: e.tasks.task(e.runResync), rewind: e.tasks.task(e.rewindSteps),
		orders: e.tasks.task(e.finishOrders),
	}
}

func (c *housekeeping) wakeAll() {
	for _, t := range []*task{c.alerts, c.release, c.retention, c.health, c.certificates, c.parked, c.stranded, c.orders} {
		t.soon()
	}
}

func (e *Engine) runAlerts(ctx context.Context) time.Time {
	was := e.housekeeping.alerting
	e.housekeeping.alerting = e.opts.Sink != nil && e.cluster.onDuty("")
	if !e.housekeeping.alerting {
		return time.Time{}
	} else if !was {
		e.opts.Sink.Reload(e.Config())
	}
	return e.opts.Sink.Work(ctx)
}

func (e *Engine) runRelease(ctx context.Context) time.Time {
	moreOutputs, err := e.store.Release(ctx)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	moreMembers, err := e.store.Settle(ctx)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	if moreOutputs || moreMembers {
		return e.now()
	}
	return time.Time{}
}

func (e *Engine) runRetention(ctx context.Context) time.Time {
	c, now, retention := e.housekeeping, e.now(), e.Config().Retention
	every := min(max(retention/10, time.Second), time.Hour)
	if !e.cluster.onDuty("") {
		return time.Time{}
	} else if now.Sub(c.purged).Abs() < every {
		return c.purged.Add(every)
	}
	uptime, err := e.uptime(ctx, now)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	itemMemory := max(rules.ItemMemory, retention)
	records := max(e.Config().RecordRetention, retention)
	uptime.Forget(max(itemMemory, records))
	if err := e.store.Put(ctx, "", uptimeState, store.Encode(uptime)); err != nil {
		return e.storeFailed(ctx, err)
	}
	if now.Sub(c.swept).Abs() >= flow.Day {
		if err := e.store.Sweep(ctx); err != nil {
			return e.storeFailed(ctx, err)
		}
		if err := e.store.PruneItems(ctx, uptime.Ago(itemMemory)); err != nil {
			return e.storeFailed(ctx, err)
		}
		if err := e.pruneUnique(ctx, uptime.Ago); err != nil {
			return e.storeFailed(ctx, err)
		}
		if err := e.store.PruneOrders(ctx, now.Add(-flow.Day)); err != nil {
			return e.storeFailed(ctx, err)
		}
		c.swept = now
	}
	if retention <= 0 {
		return now.Add(flow.Day)
	}
	removed, err := e.store.Purge(ctx, uptime.Ago(records))
	if err != nil {
		return e.storeFailed(ctx, err)
	} else if removed > 0 {
		e.log.Debug("retention removed finished jobs", "jobs", removed)
	}
	stripped, err := e.store.Strip(ctx, uptime.Ago(retention))
	if err != nil {
		return e.storeFailed(ctx, err)
	} else if stripped > 0 {
		e.log.Debug("retention removed the payloads of finished jobs", "jobs", stripped)
	}
	c.purged = now
	return now.Add(every)
}

func (e *Engine) pruneUnique(ctx context.Context, ago func(time.Duration) time.Time) error {
	for _, b := range e.bindings() {
		if b.Traits.Remembers == 0 {
			continue
		}
		if err := e.store.PruneUnique(ctx, b.Address, ago(b.Traits.Remembers)); err != nil {
			return err
		}
	}
	return nil
}

// checkParked raises the steps whose connector is gone, and ends all other trouble of such connectors.
func (e *Engine) checkParked(ctx context.Context) time.Time {
	if !e.cluster.onDuty("") {
		return time.Time{}
	}
	if err := e.handOverWork(ctx); err != nil {
		return e.storeFailed(ctx, err)
	}
	tallies, err := e.store.Tallies(ctx)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	stuck, err := e.checkMembers(ctx, tallies)
	if err != nil {
		return e.storeFailed(ctx, err)
	}
	gone := func(connector flow.Address) bool {
		return connector != "" && e.lane(connector).binding() == nil && !e.cluster.peerKnows(connector)
	}
	for connector, tally := range tallies {
		if n := tally.Steps.Unfinished(); n > 0 && gone(connector) && e.successorRule(connector) == nil {
			address := e.addressOf(connector)
			e.trouble.of(connector).Raise(record.ConditionParked,
				flow.Fail(flow.Denied, "%s is not in the flow file, and has %s parked", address, flow.Plural(n, "step")).
					WithHint("They are kept, and go on if the name returns or another connector gets `renamed_from: %s`.", address).
					WithCommand("To drop them", "waybill cancel --connector "+string(address)))
		}
	}
	e.trouble.clear(func(c condition) bool {
		if c.kind == record.ConditionParked {
			return !stuck[c.connector] && (!gone(c.connector) || tallies[c.connector].Steps.Unfinished() == 0)
		}
		return gone(c.connector) && c.kind != record.ConditionStranded
	})
	return time.Time{}
}
