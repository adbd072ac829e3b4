package alerts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/notify"
)

func (t *tracker) conditionLetter(i *incident, why reason) notify.Letter {
	w := i.wording()
	l := notify.Letter{Subject: w.Subject, Impact: i.withConnector(w.Impact), Standing: w.Standing}
	since := t.clock(i.Opened)
	if why == dueReminder {
		l.Subject += fmt.Sprintf(" (still, after %s)", lasting(t.now.Sub(i.Opened)))
		since += fmt.Sprintf(", %s ago", lasting(t.now.Sub(i.Opened)))
	}
	if i.onlyChanges() {
		l.Subject += " (changed)"
	}
	cause := notify.Fact{Label: "Cause", Text: i.Cause}
	if n := i.News; n.Most > 0 {
		cause.Text += fmt.Sprintf(" (%s, %s)", i.Class, notify.Attempts(1, n.Most, n.Most))
	}
	l.Add(cause)
	l.Add(i.earlierCauses())
	fix := notify.Advise(i.Advice())
	l.Add(fix)
	if fix.Command == "" {
		l.Add(notify.Fact{Label: "Check", Command: i.checkCommand()})
	}
	if i.Kind != kindExpect || why == dueReminder { // its cause has the times that matter
		l.Add(notify.Fact{Label: "Since", Text: since})
	}
	return l
}

func (t *tracker) clearedLetter(i *incident) notify.Letter {
	w := i.wording()
	l := notify.Letter{Subject: w.ClearedSubject, Impact: i.withConnector(w.Cleared)}
	ending := i.Ending
	if i.Kind == kindPoll && i.Mends.Canceled > 0 {
		ending = "An operator dismissed it."
	}
	if failed := t.failedAt(i.Connector); i.Kind == record.ConditionSlow && failed > 0 {
		ending = fmt.Sprintf("No %ss are late any more, but %s %s failed there. That has an alert of its own.", i.noun(), flow.Plural(failed, i.noun()), number(failed, "has", "have"))
	}
	if i.Kind == record.ConditionCertificate && t.hasOpen(i.Kind) && i.Pattern == "" { // format 1 had one for each connector
		ending = "Each certificate that is near its end now has an alert of its own."
	}
	if ending != "" { // nobody has seen the trouble end
		l.Subject, l.Impact = "alert closed: "+w.Subject, fmt.Sprintf("The alert about %s is closed.", i.where())
	}
	l.Standing = cmp.Or(ending, "Nothing is left to do.")
	l.Add(t.lastedFact(i))
	l.Add(notify.Fact{Label: "Was", Text: i.Cause})
	l.Add(i.earlierCauses())
	return l
}

// earlierCauses gives what a condition's causes since the last alert said, and the latest one does not.
func (i *incident) earlierCauses() notify.Fact {
	var lines []string
	if i.News.Changes > 0 {
		said := i.Cause
		for _, c := range slices.Backward(i.News.Causes) {
			if rules.SaysMore(c.Text, said) {
				lines, said = append(lines, c.Text), said+" "+c.Text
			}
		}
	}
	return notify.Fact{Label: "Before", Text: strings.Join(lines, "\n")}
}

func (t *tracker) hasOpen(kind string) bool {
	return slices.ContainsFunc(t.list, func(i *incident) bool { return i.Kind == kind && i.Open() })
}

func (t *tracker) failedAt(connector flow.Address) (files int) {
	for _, i := range t.list {
		if i.Connector == connector && i.Form == formFiles && !i.KeptOut {
			files += i.Failed
		}
	}
	return files
}
