package alerts

import (
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// tell puts an alert in the outbox for each incident that is due, and returns when the next one
// is. When flushing, news does not wait to be grouped.
func (t *tracker) tell(silences map[flow.Address]Silence, flushing bool) (next time.Time) {
	for _, i := range t.list {
		if rules.Rewind(t.now, &i.News.Since, &i.LastAlert, &i.Updated, &i.Resolved, &i.LastThrow, &i.Back) {
			t.changed[i] = true
		}
		due, why := i.due(t.Alerts)
		silence := silences[i.Connector]
		if flushing && (why == dueNews || why == dueResolved) {
			due = flow.Earliest(due, t.now)
		}
		switch {
		case why == notDue:
		case later(due, silence.Until).After(t.now):
			next = flow.Earliest(next, later(due, silence.Until))
		default:
			if why == dueEnd {
				i.Resolved, why = i.Updated, dueResolved
			}
			a := t.compose(i, why)
			if silence.Until.After(due) {
				a.Letter.Add(t.silenceFact(silence))
			}
			t.announce(i, a, why)
			i.noteBackTold(why)
			i.told(t.now)
			t.changed[i] = true
			due, _ = i.due(t.Alerts)
			next = flow.Earliest(next, due)
		}
	}
	return next
}

// announce posts an alert to all who are owed it.
func (t *tracker) announce(i *incident, a Alert, why reason) {
	switch {
	case i.KeptOut:
	case i.emptied() && i.untold(): // the other incidents tell it all
	case i.emptied(): // a pager must close it, but people would take it for good news
		t.post(a, why, SinkWebhook, SinkSystemLog)
	case why == dueBack && i.Retrying == i.Failed: // somebody has seen to them
	case why != dueResolved:
		t.noteHeard(i, a)
		t.post(a, why, SinkMail, SinkWebhook, SinkSystemLog)
	case i.untold():
		t.post(i.overAlready(a), why, SinkMail, SinkWebhook, SinkSystemLog)
	default:
		t.announceEnd(i, a)
	}
	if why == dueResolved {
		t.tellRedPaths(i, a)
	}
}

// announceEnd says "resolved" only to those who were told of the incident.
func (t *tracker) announceEnd(i *incident, a Alert) {
	newcomers := t.newcomers(i, a)
	if len(newcomers) > 0 {
		first := i.overAlready(a)
		first.ID, first.Thread, first.Only = a.ID+".new", "", newcomers
		t.post(first, dueResolved, SinkMail)
		a.Except = newcomers
	}
	t.post(a, dueResolved, SinkMail, SinkWebhook, SinkSystemLog)
}

// post adds an alert to the outbox of each of the sinks that hears it.
func (t *tracker) post(a Alert, why reason, sinks ...string) {
	entry := store.OutboxEntry{Created: t.now, Body: encode(Envelope{Alert: a})}
	if why == dueReminder {
		entry.Reminder = a.Incident
	}
	for _, c := range t.channels {
		if slices.Contains(sinks, c.name) && c.hears(a) && a.Kind != stuckKind(c.name) {
			entry.Sink = c.name
			t.change.OutboxEntries = append(t.change.OutboxEntries, entry)
		}
	}
}
