package alerts

import (
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify"
)

// settled is what became of the steps that one connector has mailed about on their red paths.
type settled struct {
	Mends record.Counts `json:"mends"`
	Names []string      `json:"names"`
}

// noteTold remembers that a step has mailed about the throw whose red path it is on, if it has.
func (t *tracker) noteTold(n record.Notice) {
	node := t.cfg.Node(n.Connector)
	if n.State != record.Succeeded || node == nil || !node.Rule.Mails {
		return
	}
	teller := t.names.ID(n.Connector)
	for _, thrower := range n.Throwers {
		m := t.change.Members[thrower]
		if m.Incident == "" || slices.Contains(m.ToldBy, teller) {
			continue
		}
		m.ToldBy = append(m.ToldBy, teller)
		t.change.Members[thrower] = m
		if i := t.openIncident(m.Incident); i != nil && !slices.Contains(i.Tellers, teller) {
			i.Tellers, t.changed[i] = append(i.Tellers, teller), true
		}
	}
}

// hasToldOfOthers says that a connector has mailed about steps whose incident is still open.
func (t *tracker) hasToldOfOthers(teller flow.ConnectorID) bool {
	return slices.ContainsFunc(t.list, func(i *incident) bool { return i.Open() && slices.Contains(i.Tellers, teller) })
}

func (i *incident) noteSettled(teller flow.ConnectorID, n record.Notice) {
	if i.Told == nil {
		i.Told = map[flow.ConnectorID]settled{}
	}
	s := i.Told[teller]
	s.Mends.Add(n.State, 1)
	if len(s.Names) < notify.MaxNames {
		s.Names = append(s.Names, n.Title())
	}
	i.Told[teller] = s
}

// tellRedPaths follows an incident's last alert with a mail to those whom its red paths have told. They
// may be outsiders, so it has only the files that they know of, and no causes, commands or links.
func (t *tracker) tellRedPaths(i *incident, last Alert) {
	if !i.KeptOut {
		last.Except = addresses(t.recipients(last)) // they have the alert itself
	}
	for n, teller := range slices.Sorted(maps.Keys(i.Told)) {
		s, a := i.Told[teller], last
		a.ID, a.Thread, a.Count, a.Teller = fmt.Sprintf("%s.told%d", last.ID, n+1), "", 0, teller
		a.Letter = t.clearedLetter(i)
		if i.Form == formFiles {
			a.Letter = i.settledLetter(s.Mends)
		}
		a.Letter = notify.Letter{
			Tone: notify.Resolved, Subject: i.subject(notify.Resolved, a.Letter.Subject), Impact: a.Letter.Impact,
			Footer: fmt.Sprintf("Sent because Waybill's connector %s told you of the failure.", t.names.Address(teller)),
		}
		if t.hasToldOfOthers(teller) {
			a.Letter.Subject += " (others still failed)"
			a.Letter.Standing = "Other failures that you were told of are not settled yet."
		}
		if i.Form == formFiles {
			a.Letter.Add(notify.Fact{Label: i.namesLabel(s.Mends.Total()), Names: s.Names, More: s.Mends.Total() - len(s.Names)})
		}
		t.post(a, dueResolved, SinkMail)
	}
}
