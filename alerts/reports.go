package alerts

import (
	"cmp"
	"fmt"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify"
)

// engineReports name one report of each kind that the engine makes.
var engineReports = map[string]string{
	record.ReportNode:      "silent node",
	record.ReportClock:     "clock jump",
	record.ReportForgotten: "possible rename",
	record.ReportLateAck:   "contradicting ack",
	record.ReportLeftAside: "unfinished clean-up",
}

func (i *incident) reportNoun() string {
	return cmp.Or(i.Declared.Noun, engineReports[i.Kind], i.Kind+" report")
}

func (t *tracker) reportsLetter(i *incident) notify.Letter {
	n, more := i.News, ""
	if n.Count < i.Total {
		more = "more "
	}
	l := notify.Letter{Subject: flow.Plural(n.Count, more+i.reportNoun()), Standing: "No job has failed for this, so there is nothing to retry here."}
	l.Impact = fmt.Sprintf("%s has had %s since %s.", i.where(), l.Subject, t.clock(n.Since))
	l.Add(i.causeFact())
	l.Add(notify.Advise(adviceOf(n.Causes)...))
	l.Add(n.namesFact("Names"))
	return l
}

// quietLetter says only that the reports have stopped: a partner who gave up is quiet too.
func (t *tracker) quietLetter(i *incident) notify.Letter {
	l := notify.Letter{
		Subject:  "no more " + i.reportNoun() + "s",
		Impact:   fmt.Sprintf("%s has had no %s since %s.", i.where(), i.reportNoun(), t.clock(i.Resolved)),
		Standing: "That does not undo the earlier ones. If you have not followed them up, do so.",
	}
	l.Add(notify.Fact{Label: "In all", Text: fmt.Sprintf("%s, since %s", flow.Plural(i.Total, i.reportNoun()), t.clock(i.Opened))})
	l.Add(notify.Fact{Label: "Was", Text: i.Cause})
	return l
}
