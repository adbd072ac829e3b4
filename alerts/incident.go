package alerts

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// The kinds of incident that the sink names itself. See record.ConditionSlow for the engine's.
const (
	kindPoll   = record.ConditionPoll
	kindExpect = "expect" // files have not come
	kindTest   = "test"   // the sample of `alerts test`
)

const (
	// reportsEnd is the quiet time that resolves an incident of reports.
	reportsEnd = time.Hour
	// slowestChanges is the pace to which the mails about a condition slow while its cause keeps changing.
	slowestChanges = time.Hour
)

// An Incident is the steps that fail for one cause at one connector, or one kind of other trouble.
type Incident struct {
	ID string `json:"id"`
	// Connector is "" for trouble of the whole engine.
	Connector flow.Address `json:"connector,omitempty"`
	// Kind is "" for failed files.
	Kind     string     `json:"kind,omitempty"`
	Class    flow.Class `json:"class,omitempty"`
	Severity string     `json:"severity"`
	// Summary is the incident in a few words: "12 files not delivered".
	Summary string `json:"summary,omitempty"`
	// Cause, Hint and Next are the latest.
	Cause    string      `json:"cause"`
	Hint     string      `json:"hint,omitempty"`
	Next     flow.Action `json:"next,omitzero"`
	Opened   time.Time   `json:"opened"`
	Updated  time.Time   `json:"updated"`
	Resolved time.Time   `json:"resolved,omitzero"`
	// Total counts its files or reports, and Failed the files that are not mended yet.
	Total  int `json:"total"`
	Failed int `json:"failed"`
	// Retrying counts those of the Failed that are being tried again now.
	Retrying int `json:"retrying,omitempty"`
	// Noun is what those are: "file", or "item" for parts of files. Other trouble has none.
	Noun string `json:"noun,omitempty"`
	// Selection is the filter that finds its failed steps. Other trouble has none.
	Selection store.Filter `json:"selection,omitzero"`
	// Causes are up to ten that differ, among its files or reports.
	Causes []Cause `json:"causes,omitempty"`
	// Names are the latest ten.
	Names []string `json:"names,omitempty"`
	// Alerts counts the alerts about it so far.
	Alerts    int       `json:"alerts"`
	LastAlert time.Time `json:"last_alert,omitzero"`
	// Silence is the one in force at its connector, if any.
	Silence *Silence `json:"silence,omitempty"`
}

// Advice returns the latest hint with its next action.
func (i Incident) Advice() flow.Advice { return flow.Advice{Hint: i.Hint, Next: i.Next} }

// Open says that the incident is not resolved.
func (i *Incident) Open() bool { return i.Resolved.IsZero() }

// A form is the way in which an incident opens and ends.
type form string

const (
	formFiles     form = "files"     // steps throw, and each is mended
	formCondition form = "condition" // it is raised, reminds, and is cleared
	formReports   form = "reports"   // things happen, and stop happening
)

// A Grouping is what sets an incident apart from others of its connector, kind and class.
type Grouping struct {
	// Pattern is its steps' rules.CausePattern, or which certificate it is about. Without one it takes the
	// causes that have no incident of their own, as every incident of store format 1 did.
	Pattern string `json:"pattern,omitempty"`
	// Verb is what the connector failed to do to its files, such as "delivered".
	Verb string `json:"verb,omitempty"`
	// Items says that they are parts of files, and DeliveredTo which target had them before they failed.
	Items       bool         `json:"items,omitempty"`
	DeliveredTo flow.Address `json:"delivered_to,omitempty"`
	// KeptOut says that the connector has alerts: false. Such an incident is kept only to tell its red paths of its end.
	KeptOut bool `json:"kept_out,omitempty"`
}

// An incident is an Incident with what is needed to tell it. It is stored as JSON.
type incident struct {
	Incident
	// ConnectorID is what finds the present address of a connector that has been renamed.
	ConnectorID flow.ConnectorID `json:"connector_id,omitempty"`
	Form        form             `json:"form"`
	Via         record.Via       `json:"via,omitempty"`
	// Declared is how its connector words its Kind. It is kept so that it outlasts the connector.
	Declared flow.TroubleKind `json:"declared,omitzero"`
	Grouping
	// Unknown counts the failed steps that the partner may have, and Held is as in the latest failure.
	Unknown int  `json:"unknown,omitempty"`
	Held    bool `json:"held,omitempty"`
	// HasLost says that a step has moved to another incident.
	HasLost bool `json:"has_lost,omitempty"`
	// Back is when the partner was first seen to work after LastThrow. See noteBackTold for BackTold.
	LastThrow time.Time `json:"last_throw,omitzero"`
	Back      time.Time `json:"back,omitzero"`
	BackTold  bool      `json:"back_told,omitempty"`
	// Tellers are the connectors on red paths that have mailed about its steps. Told is what has become of those.
	Tellers []flow.ConnectorID           `json:"tellers,omitempty"`
	Told    map[flow.ConnectorID]settled `json:"told,omitempty"`
	// Heard are the addresses that have been mailed about it. It is nil until the first alert, and in store format 1.
	Heard []string `json:"heard"`
	// Ends is the end of its certificate, and Users are the connectors that depend on that.
	Ends  time.Time      `json:"ends,omitzero"`
	Users []flow.Address `json:"users,omitempty"`
	// Shortfall is what `expect` has missed. The Cause adds why, as far as that is known.
	Shortfall string `json:"shortfall,omitempty"`
	// Job and Step are those of the latest throw, or of the step that a condition names.
	Job  string `json:"job,omitempty"`
	Step string `json:"step,omitempty"`
	News news   `json:"news,omitzero"`
	// Mends counts the mended steps by their state, and Ending says how a condition ended.
	Mends  record.Counts `json:"mends,omitzero"`
	Ending string        `json:"ending,omitempty"`
	// Warned says that a warning went out before the severity rose.
	Warned bool `json:"warned,omitempty"`
	// OnlyWarned says that the latest alert was one.
	OnlyWarned bool `json:"only_warned,omitempty"`
	// EarlierAlerts counts those from before its latest relapse.
	EarlierAlerts int `json:"earlier_alerts,omitempty"`
	// Closed says that it is resolved and nothing is left to tell.
	Closed bool `json:"closed,omitempty"`
	// Changes counts the alerts in a row that told of a change to a condition.
	Changes int `json:"changes,omitempty"`
	// Relapses counts how often it opened again soon after it closed.
	Relapses int `json:"relapses,omitempty"`

	// stored is its body as it was read or last written.
	stored []byte
}

// News is what no alert has told yet. Its size does not grow with the number of failures.
type news struct {
	Since time.Time `json:"since"`
	Count int       `json:"count"`
	Names []string  `json:"names,omitempty"`
	// Again counts those that earlier alerts told of, Mended those that are mended already, and
	// Unknown those that the partner may have.
	Again   int `json:"again,omitempty"`
	Mended  int `json:"mended,omitempty"`
	Unknown int `json:"unknown,omitempty"`
	// Moved counts those that had failed for another cause before, such as Was.
	Moved int    `json:"moved,omitempty"`
	Was   string `json:"was,omitempty"`
	// Least and Most are numbers of attempts.
	Least int `json:"least,omitempty"`
	Most  int `json:"most,omitempty"`
	// Causes are those that differ most, and Others counts the failures whose causes made room for them.
	Causes []Cause `json:"causes,omitempty"`
	Others int     `json:"others,omitempty"`
	// Repeats counts the reports whose name is among Names already, and Changes the new causes of an open condition.
	Repeats int `json:"repeats,omitempty"`
	Changes int `json:"changes,omitempty"`
	// Urgent news does not wait for group_interval.
	Urgent bool `json:"urgent,omitempty"`
}

func (n *news) add(notice record.Notice) {
	n.Count++
	if n.Count == 1 {
		n.Since, n.Least = notice.At, notice.Attempts
	}
	switch {
	case notice.Type == record.NoticeReported && slices.Contains(n.Names, notice.Name):
		n.Repeats++
	case notice.Name != "" && len(n.Names) < notify.MaxNames:
		n.Names = append(n.Names, notice.Name)
	}
	n.Least, n.Most = min(n.Least, notice.Attempts), max(n.Most, notice.Attempts)
	if notice.Failure.Unknown {
		n.Unknown++
	}
	n.addCause(notice)
}

// remove takes back a step that has left the incident.
func (n *news) remove(name string, m store.Member) {
	n.Count--
	n.Names = without(n.Names, name)
	if m.Again {
		n.Again--
	}
	n.Unknown, n.Moved = min(n.Unknown, n.Count), min(n.Moved, n.Count)
	if n.Count <= 0 {
		*n = news{}
	}
}

func (n *news) addCause(notice record.Notice) {
	causes, dropped := withCause(n.Causes, notice)
	n.Causes, n.Others = causes, n.Others+dropped
}

// onlyChanges says that all the news is of changes to a condition that has been told.
func (i *incident) onlyChanges() bool {
	return i.Alerts > 0 && i.News.Count > 0 && i.News.Count == i.News.Changes
}

// changeInterval is the time from one alert to the next about a change. It doubles from the fourth in a row.
func (i *incident) changeInterval(c *config.Alerts) time.Duration {
	interval := c.GroupInterval
	for n := 3; n <= i.Changes && interval < slowestChanges; n++ {
		interval = min(2*interval, slowestChanges)
	}
	return interval
}

// withLatest adds a notice's name, in place of the oldest. One that is reported again only moves up.
func withLatest(names []string, n record.Notice) []string {
	if n.Name == "" {
		return names
	}
	if n.Type == record.NoticeReported {
		names = slices.DeleteFunc(names, func(name string) bool { return name == n.Name })
	}
	names = append(names, n.Name)
	return names[max(len(names)-notify.MaxNames, 0):]
}

// update takes the latest text, and opens the incident again if it was resolved.
func (i *incident) update(n record.Notice) {
	if i.Closed {
		*i = incident{
			Incident: Incident{ID: i.ID, Connector: i.Connector, Kind: i.Kind, Severity: i.Severity, Opened: n.At, Alerts: i.Alerts, LastAlert: i.LastAlert},
			Form:     i.Form, Declared: i.Declared, Grouping: i.Grouping, ConnectorID: i.ConnectorID,
			Relapses: i.Relapses + 1, EarlierAlerts: i.Alerts, stored: i.stored,
			News: news{Urgent: i.Relapses == 0},
		}
	}
	i.Class, i.Cause, i.Ends, i.Users = n.Failure.Class, n.Failure.Cause, n.Ends, n.Users
	i.Hint, i.Next = n.Failure.Hint, n.Failure.Next
	if i.Failed > 0 && n.Step != "" { // beside another file's cause, it would pass for that one's ID
		i.Next.Command = strings.ReplaceAll(i.Next.Command, n.Step, "STEP")
	}
	i.Updated, i.Resolved, i.Ending = n.At, time.Time{}, ""
	if i.Form != formCondition {
		i.Causes, _ = withCause(i.Causes, n)
	}
}

// count adds a file, a report or the opening of a condition.
func (i *incident) count(n record.Notice) {
	i.Total++
	i.Names = withLatest(i.Names, n)
	i.News.add(n)
}

// A reason is why an incident is due.
type reason int

const (
	notDue reason = iota
	dueNews
	dueResolved
	dueReminder
	dueBack
	dueEnd
)

// due says when an incident next needs attention, and why, silences apart.
func (i *incident) due(c *config.Alerts) (time.Time, reason) {
	afterInterval := i.LastAlert.Add(c.GroupInterval)
	switch {
	case i.Closed, i.KeptOut && i.Open():
		return time.Time{}, notDue
	case i.emptied():
		return i.Resolved.Add(c.GroupWait), dueResolved
	case !i.Open() && i.Alerts == 0:
		return i.News.Since.Add(c.GroupWait), dueResolved
	case !i.Open() && i.Relapses == 0:
		return i.Resolved.Add(c.GroupWait), dueResolved
	case !i.Open(): // trouble that comes and goes must not send a mail each time
		return later(i.Resolved.Add(c.GroupWait), afterInterval), dueResolved
	case i.News.Count > 0 && (i.Alerts == 0 || i.News.Urgent):
		return i.News.Since.Add(c.GroupWait), dueNews
	case i.onlyChanges():
		return later(i.News.Since.Add(c.GroupWait), i.LastAlert.Add(i.changeInterval(c))), dueNews
	case i.News.Count > 0:
		return later(i.News.Since.Add(c.GroupWait), afterInterval), dueNews
	case !i.Back.IsZero() && !i.BackTold:
		return later(i.Back, i.Updated).Add(c.GroupInterval), dueBack // unless somebody is retrying them already
	case i.Form != formReports && c.RemindEvery > 0:
		return i.LastAlert.Add(i.remindEvery(c)), dueReminder
	case i.Form == formReports:
		return later(i.Updated.Add(reportsEnd), afterInterval), dueEnd
	}
	return time.Time{}, notDue
}

// remindEvery is at least a day for what has stopped and waits for a person, or has weeks to go.
func (i *incident) remindEvery(c *config.Alerts) time.Duration {
	if i.Form == formFiles || i.Kind == record.ConditionCertificate {
		return max(c.RemindEvery, flow.Day)
	}
	return c.RemindEvery
}

// untold says that no alert has told of the incident since it opened.
func (i *incident) untold() bool { return i.Alerts == i.EarlierAlerts }

// emptied says that all its steps now fail for other causes.
func (i *incident) emptied() bool { return i.Form == formFiles && i.Total <= 0 }

// told starts the news afresh.
func (i *incident) told(now time.Time) {
	if i.onlyChanges() && i.News.Since.Sub(i.LastAlert) < slowestChanges {
		i.Changes++
	} else {
		i.Changes = 0
	}
	i.Alerts++
	i.LastAlert, i.News, i.Closed = now, news{}, !i.Open()
	i.OnlyWarned = i.Severity == config.SeverityWarning
	i.Warned = i.Warned || i.OnlyWarned
}

// compare puts open incidents first, failures before warnings, and then the latest first.
func compare(a, b Incident) int {
	if a.Open() != b.Open() {
		return a.Resolved.Compare(b.Resolved)
	}
	return cmp.Or(b.Resolved.Compare(a.Resolved), cmp.Compare(a.Severity, b.Severity), b.Updated.Compare(a.Updated))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
