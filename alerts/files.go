package alerts

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/notify"
)

func (t *tracker) filesLetter(i *incident) notify.Letter {
	n := i.News
	earlier := i.Total - (n.Count - n.Again)
	files := flow.Plural(n.Count, i.noun())
	if earlier > 0 && n.Again == 0 {
		files = flow.Plural(n.Count, "more "+i.noun())
	}
	l := notify.Letter{Subject: files + " " + i.outcome()}

	when := "since"
	if n.Count == 1 && len(n.Names) == 1 {
		files, when = n.Names[0], "at"
	}
	switch i.Verb {
	case "delivered":
		l.Impact = fmt.Sprintf("%s could not be delivered to %s %s %s.", files, i.Connector, when, t.clock(n.Since))
		if n.Unknown == n.Count {
			l.Impact = fmt.Sprintf("%s failed at %s %s %s, with an unknown outcome.", files, i.Connector, when, t.clock(n.Since))
		}
	case "accepted":
		l.Impact = i.waitImpact(files)
	case "acknowledged":
		l.Impact = fmt.Sprintf("%s went to %s, but no acknowledgment came.", files, i.Connector)
	case "confirmed":
		l.Impact = fmt.Sprintf("%s went to %s, but the deadline passed before that was confirmed.", files, i.Connector)
	default:
		l.Impact = fmt.Sprintf("%s could not be %s by %s %s %s.", files, i.Verb, i.Connector, when, t.clock(n.Since))
	}
	if i.Kind == kindResend {
		l.Impact = i.waitImpact(files)
	}
	if i.DeliveredTo != "" {
		l.Impact = notify.ImpactAfter(files+number(n.Count, " was", " were"), i.DeliveredTo, i.Connector)
	}
	l.Standing = t.standing(i, n.Count, n.Unknown)
	some := func(count int, format string) {
		switch {
		case count == n.Count:
			l.Standing += " " + fmt.Sprintf(format, number(count, "it", "all of them"))
		case count > 0:
			l.Standing += " " + fmt.Sprintf(format, fmt.Sprintf("%d of them", count))
		}
	}
	afterRetry := i.waitFault() == "" && !i.Held // a further refusal or a doubt comes with no retry
	if afterRetry {
		some(n.Again+n.Moved, "This is a new failure for %s, after a retry.")
	}
	some(n.Mended, "Since then the failure has been mended for %s.")
	if i.Kind != kindResend {
		some(n.Unknown, "The partner may have %s all the same.")
	}
	if n.Again+n.Moved == n.Count && afterRetry {
		l.Subject += " after a retry"
	}

	l.Add(i.causeFact(), notify.Fact{Label: "Before", Text: n.Was})
	l.Add(i.remedy(n.Causes, max(n.Unknown, i.Unknown)).Facts()...)
	if i.isOneStep() {
		l.Add(notify.Fact{Label: "Details", Command: "waybill show " + i.Job})
	} else if n.Count > 1 {
		l.Add(n.namesFact(i.namesLabel(n.Count)))
	}
	if earlier > n.Again {
		l.Add(notify.Fact{Label: "In all", Text: fmt.Sprintf("%s still failed, since %s.", flow.Plural(i.Failed, i.noun()), t.clock(i.Opened))})
	}
	return l
}

// standing says where so many failed steps are, and what becomes of them if nobody acts.
func (t *tracker) standing(i *incident, count, unknown int) string {
	kept := number(count, "It is kept.", "They are kept.")
	if rules.KindOf(i.Via).Work == rules.Fetch {
		kept = number(count, "It stays", "They stay") + " at the source."
	}
	if i.waitFault() != "" {
		return kept + " " + notify.WaitStanding
	}
	node := t.cfg.Node(i.Connector)
	return kept + " " + notify.FurtherAttempts(node != nil && node.Requeued && unknown < count)
}

func (i *incident) remedy(causes []Cause, unknown int) notify.Remedy {
	r := notify.Remedy{
		Class: i.Class, Advice: adviceOf(causes), Selection: notify.FailedFlags(i.Connector, i.Class) + " --incident " + i.ID,
		Count: i.Failed, Items: i.Items, Unknown: unknown > 0, Held: i.Held, Wait: i.waitFault(),
	}
	if len(causes) == 0 || i.Next.Malformed { // as format 1 stored it
		r.Advice = append(r.Advice, i.Advice())
	}
	if i.isOneStep() {
		r.Selection = i.Step
	}
	return r
}

// mendWords words what became of mended steps: "delivered", or "10 delivered, 2 canceled".
func (i *incident) mendWords(mends record.Counts) string {
	var parts []string
	for _, state := range []record.StepState{record.Succeeded, record.Superseded, record.Canceled} {
		word := string(state)
		if state == record.Succeeded {
			word = i.Verb
		}
		if n := mends.Of(state); n == mends.Total() {
			return word
		} else if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, word))
		}
	}
	return strings.Join(parts, ", ")
}

// settledLetter has the subject and the first sentence about mended steps.
func (i *incident) settledLetter(m record.Counts) notify.Letter {
	total, words := m.Total(), i.mendWords(m)
	files := number(total, i.noun(), flow.Plural(total, i.noun()))
	l := notify.Letter{Subject: flow.Plural(total, "failed "+i.noun())}
	if max(m.Succeeded, m.Superseded, m.Canceled) == total {
		l.Subject += " " + words
		l.Impact = fmt.Sprintf("The %s that failed at %s %s been %s.", files, i.Connector, number(total, "has", "have"), words)
	} else {
		l.Subject += " (" + words + ")"
		l.Impact = fmt.Sprintf("The %s that failed at %s are settled: %s.", files, i.Connector, words)
	}
	if i.DeliveredTo != "" { // or "canceled" would pass for "never sent"
		l.Subject += " after delivery to " + string(i.DeliveredTo)
		l.Impact += " " + i.earlierDelivery()
	}
	return l
}

func (i *incident) earlierDelivery() string {
	return fmt.Sprintf("The delivery to %s came before that step, and stands. Send nothing in again.", i.DeliveredTo)
}

func (t *tracker) mendedLetter(i *incident) notify.Letter {
	if i.emptied() {
		return notify.Letter{
			Subject: "alert closed: " + i.summary(), Impact: "That cause has an alert of its own.",
			Facts: []notify.Fact{{Label: "Was", Text: i.Cause}},
		}
	}
	l := i.settledLetter(i.Mends)
	if i.Mends.Canceled > 0 && i.waitFault() == "" && i.DeliveredTo == "" {
		l.Standing = "What was canceled will not be sent unless somebody retries it. "
	}
	if others := t.failedAt(i.Connector); others > 0 {
		l.Subject += fmt.Sprintf(" (%s still failed)", flow.Plural(others, "other"))
		l.Standing += fmt.Sprintf("%s %s still failed there, for another cause.", flow.Plural(others, "other"), number(others, "is", "are"))
	}
	l.Standing = cmp.Or(strings.TrimSpace(l.Standing), "Nothing is left to do.")
	l.Add(t.lastedFact(i))
	cause := i.causeFact()
	cause.Label = "Was"
	l.Add(cause)
	if n := i.News; n.Count > 0 {
		files := n.namesFact(i.namesLabel(n.Count))
		if n.Count < i.Total {
			files.Text = fmt.Sprintf("%s failed after the last mail:", flow.Plural(n.Count, i.noun()))
		}
		l.Add(files)
	}
	return l
}
