package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// noticeChunk is how many notices one transaction consumes.
const noticeChunk = 500

// A tracker holds the incidents that are open or may relapse, loaded for one review, with the changes
// that are not stored yet.
type tracker struct {
	*settings
	store   *store.Store
	now     time.Time
	list    []*incident
	byKey   map[key]*incident
	byID    map[string]*incident
	changed map[*incident]bool
	change  store.AlertChange
}

// A key is what failures must share to be one incident.
type key struct {
	connector flow.Address
	form      form
	kind      string
	class     flow.Class
	Grouping
}

func (i *incident) key() key {
	k := key{connector: i.Connector, form: i.Form, kind: i.Kind, Grouping: i.Grouping}
	if i.Form == formFiles {
		k.class = i.Class
	} else {
		k.Items = false // it only words them
	}
	return k
}

// conditionKey takes a kind as the engine names it.
func conditionKey(connector flow.Address, kind string) key {
	k := key{connector: connector, form: formCondition, kind: kind}
	if certificate, ok := record.CertificateOf(kind); ok {
		k.kind, k.Pattern = record.ConditionCertificate, certificate
	}
	return k
}

func loadTracker(ctx context.Context, st *store.Store, s *settings, now time.Time) (*tracker, error) {
	incidents, err := loadIncidents(ctx, st, s.names, now.Add(-s.GroupInterval))
	t := &tracker{settings: s, store: st, now: now, byKey: map[key]*incident{}, byID: map[string]*incident{}, changed: map[*incident]bool{}}
	for _, i := range incidents {
		t.add(i)
	}
	return t, err
}

func loadIncidents(ctx context.Context, st *store.Store, names rules.Names, closedSince time.Time) ([]*incident, error) {
	rows, err := st.Incidents(ctx, closedSince)
	if err != nil {
		return nil, err
	}
	incidents := make([]*incident, len(rows))
	for n, row := range rows {
		if err := json.Unmarshal(row.Body, &incidents[n]); err != nil {
			return nil, fmt.Errorf("incident %s: %w", row.ID, err)
		}
		i := incidents[n]
		i.stored = row.Body
		i.ConnectorID = cmp.Or(i.ConnectorID, i.Connector) // format 1 has only the address
		i.Connector = names.Address(i.ConnectorID)
		if i.Form != formFiles {
			i.Verb = "" // format 1 has one for a listing
		}
		if rules.KindOf(i.Via).Malformed {
			i.Items, i.Next.Malformed = true, true
		}
	}
	return incidents, nil
}

func (t *tracker) add(i *incident) {
	i.adoptWording(t.cfg)
	t.list, t.byID[i.ID] = append(t.list, i), i
	if k := i.key(); t.byKey[k] == nil || t.byKey[k].Closed {
		t.byKey[k] = i
	}
}

// commit stores the changes in one transaction.
func (t *tracker) commit(ctx context.Context) error {
	for i := range t.changed {
		i.Retrying = 0 // it is read from the steps
		row := store.Incident{ID: i.ID, Body: encode(i), Was: i.stored}
		i.stored = row.Body
		if i.Closed {
			row.Closed = later(i.LastAlert, i.Resolved)
		}
		t.change.Incidents = append(t.change.Incidents, row)
	}
	change := t.change
	t.change, t.changed = store.AlertChange{}, map[*incident]bool{}
	return t.store.ChangeAlerts(ctx, change)
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // our own types hold nothing that JSON cannot
	}
	return data
}

// consume applies one chunk of notices, and says whether there may be more.
func (t *tracker) consume(ctx context.Context) (more bool, err error) {
	notices, err := t.store.Notices(ctx, noticeChunk)
	if err != nil || len(notices) == 0 {
		return false, err
	}
	var steps []string
	for _, n := range notices {
		t.change.Notices = append(t.change.Notices, n.Seq)
		if n.Type.ChangesFailure() {
			steps = append(steps, n.Step)
		}
		steps = append(steps, n.Throwers...)
	}
	t.change.Members, err = t.store.Members(ctx, steps)
	if err != nil {
		return false, err
	}
	for _, n := range notices {
		n.Connector = t.names.Address(n.Connector)
		switch n.Type {
		case record.NoticeThrown, record.NoticeKeptOut:
			t.throw(t.clean(n))
		case record.NoticeMended:
			t.mend(t.clean(n))
			t.noteTold(n) // a mail that had failed itself
		case record.NoticeTold:
			t.noteTold(n)
		case record.NoticeBack:
			t.noteBack(n)
		case record.NoticeRaised:
			if n.Local {
				n.Failure.Cause = "on node " + n.Node + ": " + n.Failure.Cause
			}
			t.raise(t.clean(n), severityOf(n.Kind))
		case record.NoticeCleared:
			t.clear(n.Connector, n.Kind, n.At, n.Failure.Cause)
		case record.NoticeReported:
			n = t.clean(n)
			t.touch(key{connector: n.Connector, form: formReports, kind: n.Kind}, n, config.SeverityWarning).count(n)
		}
	}
	return len(notices) == noticeChunk, t.commit(ctx)
}

func severityOf(condition string) string {
	switch condition {
	case record.ConditionListen, record.ConditionStuck, record.ConditionUnusable, record.ConditionWentBack:
		return config.SeverityFailed
	}
	return config.SeverityWarning
}

// clean makes a notice's outside text fit to be stored and shown.
func (s *settings) clean(n record.Notice) record.Notice {
	n.Name, n.File = display.Name(n.Name), display.Name(n.File)
	if n.Item != nil {
		n.Item.Key = display.Name(n.Item.Key)
	}
	n.Failure.Cause, n.Failure.Hint = display.Prose(s.mask(n.Failure.Cause)), display.Prose(s.mask(n.Failure.Hint))
	n.Failure.Next.Command = flow.Line(s.mask(n.Failure.Next.Command))
	return n
}

// touch returns the incident of a notice, which it opens if need be.
func (t *tracker) touch(k key, n record.Notice, severity string) *incident {
	i := t.byKey[k]
	if i == nil {
		i = &incident{Form: k.form, Grouping: k.Grouping, ConnectorID: t.names.ID(n.Connector), Incident: Incident{
			ID: uuid.Must(uuid.NewV7()).String(), Connector: n.Connector, Kind: k.kind, Class: n.Failure.Class, Opened: n.At,
		}}
		t.add(i)
	}
	i.update(n)
	i.Severity, t.changed[i] = severity, true
	return i
}

// raise opens a condition, or updates its text. Only news brings a further alert.
func (t *tracker) raise(n record.Notice, severity string) *incident {
	if open := t.condition(n.Connector, n.Kind); open != nil && n.Kind == kindPoll {
		severity = open.Severity // the listing may have thrown
	}
	i := t.touch(conditionKey(n.Connector, n.Kind), n, severity)
	if n.Job != "" {
		i.Job, i.Step, i.Items = n.Job, n.Step, n.Item != nil
	}
	switch {
	case i.Total == 0:
		i.count(n)
	case n.News:
		n.Name = "" // causes that differ only in their file must not count as one
		i.News.add(n)
		i.News.Changes++
	}
	return i
}

// condition returns the open condition of a kind, or nil.
func (t *tracker) condition(connector flow.Address, kind string) *incident {
	if i := t.byKey[conditionKey(connector, kind)]; i != nil && i.Open() {
		return i
	}
	return nil
}

func (t *tracker) clear(connector flow.Address, kind string, at time.Time, ending string) {
	if i := t.condition(connector, kind); i != nil {
		t.end(i, at, ending)
	}
}

func (t *tracker) end(i *incident, at time.Time, ending string) {
	i.Resolved, i.Updated, i.Ending, i.Failed, t.changed[i] = at, at, ending, 0, true
}

// clearOrphans ends the conditions that nothing is left to clear.
func (t *tracker) clearOrphans() {
	for _, i := range t.list {
		// These kinds are about connectors that this node's flow file may well lack.
		elsewhere := i.Kind == record.ConditionParked || i.Kind == record.ConditionStranded || i.Kind == record.ConditionLease
		if i.Form != formCondition || !i.Open() || i.Connector == "" || elsewhere {
			continue
		}
		switch node := t.cfg.Node(i.Connector); {
		case node == nil:
			t.end(i, t.now, "The connector is no longer in the flow file.")
		case !node.Rule.Alerts:
			t.end(i, t.now, "The connector's alerts have been turned off.")
		case i.Kind == kindExpect && !watched(node):
			t.end(i, t.now, "Nothing is expected at the connector any more.")
		}
	}
}
