package alerts

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// maxPatterns is how many causes of one class get an incident each at one connector. Further ones share
// an incident, so that a partner who words every refusal anew causes no flood.
const maxPatterns = 5

// throw makes a step a member of the incident of its cause, and of no other.
func (t *tracker) throw(n record.Notice) {
	k := t.keyOfThrow(n)
	if k.form == formCondition {
		n.Name = ""
	} else {
		n.Name = n.Title()
	}
	m := t.change.Members[n.Step]
	earlier := t.openIncident(m.Incident)
	i := t.touch(k, n, config.SeverityFailed)
	i.Via, i.Job, i.Step, i.Held = n.Via, n.Job, n.Step, n.Failure.Held
	i.LastThrow, i.Back = n.At, time.Time{}
	if earlier != nil && m.Unknown {
		earlier.Unknown--
	}
	switch {
	case earlier != i:
		i.Failed++
		i.count(n)
		if earlier != nil {
			t.moveOut(earlier, m, n)
			i.News.Moved++
			i.News.Was = earlier.Cause
		}
		m.Again = false
	case m.Alert < i.Alerts:
		m.Again = true
		i.News.add(n)
		i.News.Again++
	default: // the next alert counts it already
		i.News.addCause(n)
	}
	m.Incident, m.Alert, m.Unknown = i.ID, i.Alerts, n.Failure.Unknown
	if m.Unknown {
		i.Unknown++
	}
	t.change.Members[n.Step] = m
}

func (t *tracker) keyOfThrow(n record.Notice) key {
	kind := rules.KindOf(n.Via)
	if kind.Work == rules.List {
		return key{connector: n.Connector, form: formCondition, kind: kindPoll}
	}
	k := key{connector: n.Connector, form: formFiles, kind: string(n.Failure.Wait), class: n.Failure.Class}
	if n.Failure.Next.SentBefore {
		k.kind = kindResend
	}
	k.Grouping = Grouping{Verb: t.verb(n), Items: n.Item != nil || kind.Malformed, Pattern: rules.CausePattern(n.Failure.Cause, n.Names()...)}
	k.KeptOut = n.Type == record.NoticeKeptOut
	if k.kind == "" && n.DeliveredTo != "" {
		k.DeliveredTo = t.names.Address(n.DeliveredTo)
	}
	if known := t.byKey[k]; known != nil && !known.Closed || t.patternsAt(k) < maxPatterns {
		return k
	}
	k.Pattern = ""
	return k
}

// patternsAt counts the open incidents that differ from a key only in their cause.
func (t *tracker) patternsAt(k key) (count int) {
	for _, i := range t.list {
		k.Pattern = i.Pattern
		if i.Open() && i.Pattern != "" && i.key() == k {
			count++
		}
	}
	return count
}

func (t *tracker) verb(n record.Notice) string {
	node, kind := t.cfg.Node(n.Connector), rules.KindOf(n.Via)
	switch {
	case n.Failure.Wait != "":
		return "accepted"
	case n.Failure.Class == flow.Unacknowledged:
		return "acknowledged"
	case kind.Verb != "":
		return kind.Verb
	case node != nil && node.Type.Role == flow.RoleProcessor:
		return "processed"
	case n.Failure.Class == flow.Expired && n.Failure.Unknown:
		return "confirmed"
	}
	return "delivered"
}

// openIncident returns nil for one that has ended, as with its connector.
func (t *tracker) openIncident(id string) *incident {
	if i := t.byID[id]; i != nil && i.Open() {
		return i
	}
	return nil
}

// moveOut takes a step that now fails for another cause out of an incident, as if it had never been in it.
func (t *tracker) moveOut(i *incident, m store.Member, n record.Notice) {
	i.Names = without(i.Names, n.Name)
	if m.Alert == i.Alerts {
		i.News.remove(n.Name, m)
	}
	i.Total, i.HasLost = i.Total-1, true
	t.leave(i, 1, n.At)
}

func without(names []string, name string) []string {
	if at := slices.Index(names, name); at >= 0 {
		return slices.Delete(names, at, at+1)
	}
	return names
}

func (t *tracker) mend(n record.Notice) {
	m := t.change.Members[n.Step]
	t.change.Members[n.Step] = store.Member{}
	i := t.openIncident(m.Incident)
	if i == nil {
		return
	}
	i.Mends.Add(n.State, 1)
	if i.Failed > 1 { // a resolved incident keeps some to be known by
		i.Names = without(i.Names, n.Title())
	}
	if m.Alert == i.Alerts {
		i.News.Mended++
	}
	if m.Unknown {
		i.Unknown--
	}
	for _, teller := range m.ToldBy {
		i.noteSettled(teller, n)
	}
	t.leave(i, 1, n.At)
}

// leave takes steps off an incident's count. It is resolved with the last.
func (t *tracker) leave(i *incident, steps int, at time.Time) {
	i.Failed -= steps
	if i.Failed <= 0 {
		i.Resolved = at
	}
	i.Updated, t.changed[i] = at, true
}

// recount takes off each incident the steps that are in another. Store format 1 counted a step in one for each class.
func (t *tracker) recount(ctx context.Context) error {
	for _, i := range t.list {
		if i.Form != formFiles || !i.Open() || i.Pattern != "" {
			continue
		}
		members, err := t.store.CountMembers(ctx, i.ID)
		if err != nil {
			return err
		}
		if moved := i.Failed - members; moved > 0 {
			i.Total, i.HasLost = i.Total-moved, true
			t.leave(i, moved, t.now)
		}
	}
	return nil
}
