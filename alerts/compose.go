package alerts

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/notify"
)

// An Alert is one piece of news about an incident.
type Alert struct {
	// ID is the same in every sink and on every try. Thread is the ID of the incident's first alert.
	ID       string    `json:"id"`
	Thread   string    `json:"thread,omitempty"`
	Incident string    `json:"incident"`
	At       time.Time `json:"at"`
	Severity string    `json:"severity"`
	// Warned says that those who hear only warnings know of the incident, and are owed its end.
	Warned    bool         `json:"warned,omitempty"`
	Connector flow.Address `json:"connector,omitempty"`
	Class     flow.Class   `json:"class,omitempty"`
	Kind      string       `json:"kind,omitempty"`
	Cause     string       `json:"cause,omitempty"`
	Hint      string       `json:"hint,omitempty"`
	// Count is the number of files or reports that this alert is the first to tell of.
	Count  int           `json:"count"`
	Letter notify.Letter `json:"letter"`
	// Users are the connectors that share the trouble, if it is not one's own.
	Users []flow.Address `json:"users,omitempty"`
	// Teller is set if the alert is only for those whom this connector has told on a red path.
	Teller flow.ConnectorID `json:"teller,omitempty"`
	// Only and Except narrow the recipients of its mail, where others get the news in other words.
	Only   []string `json:"only,omitempty"`
	Except []string `json:"except,omitempty"`
	// Report is set for a scheduled report, which tells of no incident.
	Report *ScheduledReport `json:"report,omitempty"`
}

func (t *tracker) compose(i *incident, why reason) Alert {
	a := Alert{
		ID: fmt.Sprintf("%s.%d", i.ID, i.Alerts+1), Incident: i.ID, At: t.now,
		Severity: i.Severity, Warned: i.Warned && why == dueResolved,
		Connector: i.Connector, Users: i.Users, Class: i.Class, Kind: i.Kind, Cause: i.Cause, Hint: i.Advice().String(),
	}
	if why == dueResolved && i.OnlyWarned { // those who hear only failures know nothing of it
		a.Severity = config.SeverityWarning
	}
	if i.Alerts > 0 {
		a.Thread = i.ID + ".1"
	}
	var l notify.Letter
	switch {
	case i.Form == formCondition && why == dueResolved:
		l = t.clearedLetter(i)
	case i.Form == formCondition:
		l = t.conditionLetter(i, why)
	case i.Form == formReports && why == dueResolved:
		l = t.quietLetter(i)
	case i.Form == formReports:
		l, a.Count = t.reportsLetter(i), i.News.Count
	case why == dueResolved:
		l, a.Count = t.mendedLetter(i), i.News.Count
	case why == dueReminder || why == dueBack:
		l = t.reminderLetter(i, why)
	default:
		l, a.Count = t.filesLetter(i), i.News.Count
	}
	l.Tone = notify.Tone(strings.ToUpper(i.Severity))
	if why == dueResolved {
		l.Tone = notify.Resolved
	}
	if node := t.cfg.Node(i.Connector); node != nil {
		l.Add(notify.Fact{Label: "About", Text: t.mask(node.Description)})
	}
	tag := l.Tone
	if why == dueBack { // nothing new has failed
		tag = notify.Warning
	}
	l.Subject = i.subject(tag, l.Subject)
	l.Link, l.Footer = notify.Link(t.cfg.Site, i.page()), t.footer(i, why)
	l.Locate(t.cfg.Site)
	a.Letter = l
	return a
}

func (i *incident) subject(tag notify.Tone, text string) string {
	return fmt.Sprintf("[%s] %s: %s", tag, i.where(), text)
}

func (i *incident) where() string { return cmp.Or(string(i.Connector), "Waybill") }

func (i *incident) page() string {
	switch {
	case i.Form == formCondition && i.Job != "" && i.Total == 1, i.isOneStep():
		return "/jobs/" + i.Job
	case i.Form == formFiles && i.Open():
		f := i.selection()
		return "/jobs?" + url.Values{"status": {f.Status}, "flow": {f.Flow}, "connector": {f.Connector}, "class": {string(f.Class)}, "incident": {f.Incident}}.Encode()
	}
	return "/"
}

func (i *incident) summary() string {
	switch {
	case i.Form == formCondition:
		return i.wording().Subject
	case i.Form == formReports:
		return flow.Plural(i.Total, i.reportNoun())
	case i.emptied():
		return "its " + i.noun() + "s now fail for another cause"
	case i.Retrying > 0 && i.Retrying == i.Failed:
		return flow.Plural(i.Failed, "failed "+i.noun()) + " being tried again"
	case i.Retrying > 0:
		return fmt.Sprintf("%s %s, and %s being tried again", flow.Plural(i.Failed-i.Retrying, i.noun()), i.outcome(), flow.Plural(i.Retrying, i.noun()))
	case i.Open():
		return flow.Plural(i.Failed, i.noun()) + " " + i.outcome()
	}
	return flow.Plural(i.Total, "failed "+i.noun()) + ": " + i.mendWords(i.Mends)
}

// headline says what went wrong, whether or not it is over.
func (i *incident) headline() string {
	if i.Form == formFiles {
		return flow.Plural(i.Total, i.noun()) + " failed"
	}
	return i.summary()
}

// isOneStep says that Step is all that the incident has had.
func (i *incident) isOneStep() bool { return i.Form == formFiles && i.Total == 1 && !i.HasLost }

func (i *incident) namesLabel(count int) string {
	if i.Items {
		return number(count, "Item", "Items")
	}
	return number(count, "File", "Files")
}

func (i *incident) noun() string {
	if i.Items {
		return "item"
	}
	return "file"
}

func (t *tracker) clock(at time.Time) string { return notify.Clock(t.cfg.Site, at, t.now) }

// lasting words a duration no finer than people care about.
func lasting(d time.Duration) string {
	if d >= 10*time.Minute {
		return flow.FormatDuration(d.Round(time.Minute))
	}
	return flow.FormatDuration(max(d, time.Second).Round(time.Second))
}

// number picks the words for one or for several.
func number(n int, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

func signature() string {
	if host, err := os.Hostname(); err == nil {
		return "Sent by Waybill on " + host + "."
	}
	return "Sent by Waybill."
}

func (t *tracker) footer(i *incident, why reason) string {
	if why == dueResolved {
		return signature()
	}
	var next string
	switch {
	case i.Form == formFiles && t.RemindEvery > 0:
		next = fmt.Sprintf("More of this is summed up every %s. A reminder follows every %s.", flow.FormatDuration(t.GroupInterval), flow.FormatDuration(i.remindEvery(t.Alerts)))
	case i.Form != formCondition:
		next = fmt.Sprintf("More of this is summed up every %s.", flow.FormatDuration(t.GroupInterval))
	case t.RemindEvery > 0:
		next = fmt.Sprintf("A reminder follows every %s until it clears.", flow.FormatDuration(i.remindEvery(t.Alerts)))
	default:
		next = "You will hear when it clears."
	}
	if i.Connector != "" {
		next += "\nFor quiet during maintenance:\n" + notify.Anywhere(t.cfg.Site, fmt.Sprintf("waybill alerts silence %s 2h", i.Connector))
	}
	return next + "\n" + signature()
}

func (t *tracker) silenceFact(s Silence) notify.Fact {
	text := fmt.Sprintf("This is what happened while alerts were silenced, from %s to %s", t.clock(s.From), t.clock(s.Until))
	if s.By != "" {
		text += ", by " + s.By
	}
	return notify.Fact{Label: "Silence", Text: text + "."}
}

func (n news) namesFact(label string) notify.Fact {
	return notify.Fact{Label: label, Names: n.Names, More: n.Count - n.Repeats - len(n.Names)}
}

// adviceOf gives the mend for each cause.
func adviceOf(causes []Cause) []flow.Advice {
	var all []flow.Advice
	for _, c := range causes {
		if a := c.advice(); a != (flow.Advice{}) && !slices.Contains(all, a) {
			all = append(all, a)
		}
	}
	return all
}

// causeFact gives the causes of the news, or else the latest one.
func (i *incident) causeFact() notify.Fact {
	n, fact := i.News, notify.Fact{Label: "Cause", Text: i.Cause}
	if n.Count == 0 {
		return fact
	}
	var attempts string
	if i.Form == formFiles {
		attempts = fmt.Sprintf("%s, %s", i.Class, notify.Attempts(n.Count, n.Least, n.Most))
	}
	var lines []string
	for _, c := range n.Causes {
		// A cause that all share needs no count, unless it names one of them.
		if len(n.Causes) == 1 && (c.Name == "" || !strings.Contains(c.Text, c.Name)) {
			lines = append(lines, c.Text)
		} else {
			lines = append(lines, c.String())
		}
	}
	if n.Others > 0 {
		lines = append(lines, "… and "+flow.Plural(n.Others, "other")+", which waybill log has")
	}
	fact.Text = strings.Join(lines, "\n")
	if attempts != "" {
		fact.Text += number(len(lines), " (", "\n(") + attempts + ")"
	}
	return fact
}

func (t *tracker) lastedFact(i *incident) notify.Fact {
	return notify.Fact{Label: "Lasted", Text: fmt.Sprintf("%s, from %s to %s", lasting(i.Resolved.Sub(i.Opened)), t.clock(i.Opened), t.clock(i.Resolved))}
}
