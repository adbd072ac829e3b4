package alerts

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify"
)

// slowestLook is the longest time between two looks at whether a partner is back.
const slowestLook = time.Hour

// awaitsPartner says that the incident's files failed through the partner's trouble, whose end nobody has seen.
func (i *incident) awaitsPartner() bool {
	theirs := i.Class == flow.Unreachable || i.Class == flow.Temporary || i.Class == flow.Denied
	return theirs && i.Form == formFiles && i.Open() && i.Verb == "delivered" && !i.Held && !i.KeptOut && i.Alerts > 0 && i.Back.IsZero()
}

// noteBack takes in that a connector which was down has answered a probe.
func (t *tracker) noteBack(n record.Notice) {
	for _, i := range t.list {
		if i.Connector == n.Connector && i.Class == flow.Unreachable && i.awaitsPartner() {
			i.Back, t.changed[i] = n.At, true
		}
	}
}

// noteBackTold keeps a partner who comes and goes to one such mail between two reminders.
func (i *incident) noteBackTold(why reason) {
	if why == dueBack || why == dueReminder {
		i.BackTold = !i.Back.IsZero()
	}
}

// followUp reads how the open incidents stand, and whether their partners have taken a file since.
func (t *tracker) followUp(ctx context.Context) error {
	for _, i := range t.list {
		if i.awaitsPartner() {
			if err := t.lookForPartner(ctx, i); err != nil {
				return err
			}
		}
		if i.Shortfall != "" && i.Open() {
			if err := t.explainShortfall(ctx, i); err != nil {
				return err
			}
		}
		due, why := i.due(t.Alerts)
		if (why == dueReminder || why == dueBack) && !due.After(t.now) && i.Form == formFiles {
			tallies, err := t.store.Tallies(ctx)
			if err == nil {
				err = t.readStanding(ctx, t.store, i, tallies)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// nextLook is when followUp is next needed, since a delivery makes no notice.
func (t *tracker) nextLook() (next time.Time) {
	for _, i := range t.list {
		if i.awaitsPartner() {
			wait := min(t.now.Sub(i.LastThrow)/10, slowestLook)
			next = flow.Earliest(next, t.now.Add(max(wait, t.GroupInterval, time.Second)))
		}
	}
	return next
}

// lookForPartner counts only deliveries after the incident's last change, so never those of its own files.
func (t *tracker) lookForPartner(ctx context.Context, i *incident) error {
	if t.now.Before(i.Updated.Add(t.GroupInterval)) {
		return nil
	}
	_, last, err := t.store.Passed(ctx, i.ConnectorID, i.Updated, t.now.Add(time.Minute))
	if err != nil || !last.After(i.Updated) {
		return err
	}
	// A notice that has come meanwhile may say that the file was its own after all.
	unread, err := t.store.Notices(ctx, noticeChunk)
	if err == nil && !slices.ContainsFunc(unread, func(n record.Notice) bool { return n.Connector == i.ConnectorID }) {
		i.Back, t.changed[i] = last, true
	}
	return err
}

// reminderLetter tells of files that are still failed, a day later or when the partner is back.
func (t *tracker) reminderLetter(i *incident, why reason) notify.Letter {
	l := notify.Letter{
		Subject:  fmt.Sprintf("%s (still, after %s)", i.summary(), lasting(t.now.Sub(i.Opened))),
		Impact:   fmt.Sprintf("%s %s still failed at %s, since %s.", flow.Plural(i.Failed, i.noun()), number(i.Failed, "is", "are"), i.Connector, t.clock(i.Opened)),
		Standing: t.standing(i, i.Failed, i.Unknown),
	}
	if i.DeliveredTo != "" {
		l.Impact += " " + i.earlierDelivery()
	}
	if i.Retrying > 0 {
		l.Standing = fmt.Sprintf("%d of them %s being tried again.", i.Retrying, number(i.Retrying, "is", "are"))
	}
	remedy := i.remedy(i.Causes, i.Unknown)
	if !i.Back.IsZero() {
		l.Impact = fmt.Sprintf("%s worked again at %s. %s", i.Connector, t.clock(i.Back), l.Impact)
	}
	if why == dueBack {
		l.Subject = "working again, but " + i.summary()
	}
	l.Add(notify.Fact{Label: "Cause", Text: i.AllCauses()})
	switch {
	case i.Retrying == i.Failed:
	case why == dueBack && i.Unknown == 0 && !i.Held && i.Kind == "" && i.DeliveredTo == "":
		l.Add(notify.Fact{Label: "Fix", Text: "To send " + number(i.Failed, "it", "them") + " now, run:", Command: remedy.Command("retry")})
	case remedy.Retries() && remedy.Wait != flow.WaitRefused:
		l.Add(remedy.Facts()...)
	default:
		l.Add(notify.Fact{Label: "Fix", Text: "If this has been put right in another way, end the reminders with:", Command: remedy.Command("cancel")})
	}
	if len(i.Names) > 0 {
		l.Add(notify.Fact{Label: i.namesLabel(i.Failed), Names: i.Names, More: i.Failed - len(i.Names)})
	}
	return l
}
