package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Filter selects steps, and the jobs that have one. Empty fields select everything.
type Filter struct {
	// Status is a step's state, or "running" for queued and sending, or "waiting" for all that are unfinished.
	// Among jobs, "succeeded" finds only whole ones, unless a connector is named.
	Status string `json:"status,omitempty"`
	Flow   string `json:"flow,omitempty"`
	// Connector is a name or an address.
	Connector string     `json:"connector,omitempty"`
	Class     flow.Class `json:"class,omitempty"`
	// Name is a glob for the name of the job or of the step. Letter case makes no difference.
	Name string `json:"name,omitempty"`
	// Search is words that such a name holds in any order, or the ID of a job or a step.
	Search string `json:"search,omitempty"`
	// Ref is a partner's ID for the job or the step, or an item's key.
	Ref string `json:"ref,omitempty"`
	// Since and Until bound the job's arrival.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Job is the ID of one job.
	Job string `json:"job,omitempty"`
	// Batch is the ID of a batch's job, and selects its members.
	Batch string `json:"batch,omitempty"`
	// Incident is the ID of an incident, and selects the steps that are in it now.
	Incident string `json:"incident,omitempty"`
	// ConnectorID takes the place of Flow and Connector.
	ConnectorID flow.ConnectorID `json:"-"`
	// States narrows a filter with no Status.
	States []record.StepState `json:"-"`
	// Arrived keeps only the jobs of files that came from outside to the connectors named.
	Arrived bool `json:"-"`

	at func(flow.Address) bool
}

// StatusWaiting selects every unfinished step.
const StatusWaiting = "waiting"

// Statuses lists the values of a filter's Status.
func Statuses() []string {
	statuses := []string{string(record.StatusRunning), StatusWaiting}
	for _, state := range record.StepStates() {
		statuses = append(statuses, string(state))
	}
	return statuses
}

func unfinishedStates() []record.StepState {
	return slices.DeleteFunc(record.StepStates(), func(s record.StepState) bool { return !s.Unfinished() })
}

// Check returns an error that names the valid values, if the status or class is none of them.
func (f Filter) Check() error {
	if f.Status != "" && !slices.Contains(Statuses(), f.Status) {
		return fmt.Errorf("unknown status %q; use running, waiting or one of %v", f.Status, record.StepStates())
	}
	if f.Class != "" && !slices.Contains(flow.Classes(), f.Class) {
		return fmt.Errorf("unknown class %q; use one of %v", f.Class, flow.Classes())
	}
	if words := len(strings.Fields(f.Search)); words > mostWords || words == 0 && f.Search != "" {
		return fmt.Errorf("a search takes from 1 to %d words, not %d", mostWords, words)
	}
	return nil
}

func (f Filter) states() []record.StepState {
	switch {
	case f.Status == string(record.StatusRunning):
		return []record.StepState{record.Queued, record.Sending}
	case f.Status == StatusWaiting:
		return unfinishedStates()
	case f.Status != "":
		return []record.StepState{record.StepState(f.Status)}
	case f.States == nil && (f.Class != "" || f.Incident != ""):
		return slices.DeleteFunc(record.StepStates(), func(s record.StepState) bool { return s == record.Succeeded })
	}
	return f.States
}

// Names says whether the filter's flow and connector fit an address.
func (f Filter) Names(a flow.Address) bool {
	return (f.Flow == "" || f.Flow == a.Flow()) && (f.Connector == "" || f.Connector == a.Name() || f.Connector == string(a))
}

const (
	// noConnector matches no row. It keeps a list of connectors from being empty, which SQL does not allow.
	noConnector flow.Address = ""
	// wholeTable is the part of a search that no index of connectors can serve.
	wholeTable flow.Address = ""
	// beforeAllKeys, as the last key of a search, makes it find nothing.
	beforeAllKeys = -1
)

// A search is a filter made ready for the stored connectors.
type search struct {
	Filter
	store *Store
	// connectors are those that the filter names, or nil for all.
	connectors []flow.Address
	// renamed are those that it names by a former address, as old alerts and scripts do.
	renamed []flow.ConnectorID
	// parts are queried one by one: each connector that may have a match in the index steps_open, or
	// only wholeTable.
	parts []flow.Address
	// first and last bound the keys.
	first, last int64
	// group is the key of the filter's batch.
	group int64
	// keyed are the jobs that have the ref as their key.
	keyed []int64
	// patterns are folded globs, all of which one name must fit.
	patterns []string
	// endedSince and endedUntil bound the steps' ends, unless the first is zero.
	endedSince, endedUntil int64
	// left are the ranges of keys in which newestSteps looks.
	left []span
}

func (s *Store) search(ctx context.Context, f Filter) (*search, error) {
	if err := f.Check(); err != nil {
		return nil, err
	}
	tallies, err := s.Tallies(ctx)
	if err != nil {
		return nil, err
	}
	states := f.states()
	q := &search{Filter: f, store: s, last: math.MaxInt64, renamed: s.Names().Formerly(f.Names)}
	if f.Flow != "" || f.Connector != "" || f.ConnectorID != "" || f.at != nil {
		q.connectors = []flow.Address{noConnector}
	}
	for connector, tally := range tallies {
		if !q.selects(connector) || f.at != nil && !f.at(s.Names().Address(connector)) {
			continue
		}
		if q.connectors != nil {
			q.connectors = append(q.connectors, connector)
		}
		if tally.Steps.Unfinished() > 0 || slices.ContainsFunc(states, func(s record.StepState) bool { return tally.Steps.Of(s) > 0 }) {
			q.parts = append(q.parts, connector)
		}
	}
	if states == nil || slices.Contains(states, record.Succeeded) || f.Ref != "" {
		q.parts = []flow.Address{wholeTable}
	}
	if f.Job != "" {
		_, key := parseID(f.Job)
		q.first, q.last = jobKey(key), jobKey(key)+MaxSteps
	}
	if slices.Equal(q.connectors, []flow.Address{noConnector}) {
		q.last = beforeAllKeys // the filter names no stored connector
	}
	if err := q.readSearch(ctx); err != nil {
		return nil, err
	}
	if err := q.findKeyed(ctx, tallies); err != nil {
		return nil, err
	}
	if f.Batch != "" {
		return q, q.narrowToBatch(ctx)
	}
	return q, nil
}

// conditions gathers a WHERE clause and its values.
type conditions struct {
	terms  []string
	values args
}

func (c *conditions) and(term string) { c.terms = append(c.terms, term) }

func (c *conditions) take() string {
	clause := cmp.Or(strings.Join(c.terms, " AND "), "TRUE")
	c.terms = nil
	return clause
}

func in[T ~string](c *conditions, column string, list []T) string {
	placeholders := make([]string, len(list))
	for i, value := range list {
		placeholders[i] = c.values.add(string(value))
	}
	return column + " IN (" + strings.Join(placeholders, ", ") + ")"
}

// ofJob is the condition that a step's job meets another.
func ofJob(condition string) string {
	return fmt.Sprintf("EXISTS (SELECT 1 FROM jobs WHERE jobs.id = steps.id - steps.id %% %d AND %s)", MaxSteps+1, condition)
}

var stepOfJob = fmt.Sprintf("steps.id BETWEEN jobs.id AND jobs.id + %d", MaxSteps)

// selectPart reads a part's first matches between two keys. Its states are read in one statement, so
// that a step that moves between them is not missed.
func (q *search) selectPart(ctx context.Context, part flow.Address, columns string, first, last int64, order string, limit int,
	scan func(*sql.Rows) error,
) error {
	states := q.states()
	if part == wholeTable {
		states = []record.StepState{""}
	}
	c := new(conditions)
	end := fmt.Sprintf(" ORDER BY id %s LIMIT %d", order, limit)
	var arms []string
	for _, state := range states {
		c.and("steps.id BETWEEN " + c.values.add(first) + " AND " + c.values.add(last))
		q.stepConditions(c, part, state)
		arms = append(arms, "SELECT * FROM (SELECT "+columns+" FROM steps WHERE "+c.take()+end+") AS arm")
	}
	return q.query(ctx, strings.Join(arms, " UNION ALL ")+end, c.values, scan)
}

func (q *search) stepConditions(c *conditions, part flow.Address, state record.StepState) {
	if part != wholeTable {
		c.and("connector = " + c.values.add(string(part)) + " AND state = " + c.values.add(string(state)))
		c.and("state <> 'succeeded'")
	} else {
		// The concatenations keep the planner from an index that would need a sort.
		if q.connectors != nil {
			c.and(in(c, "connector || ''", q.connectors))
		}
		if states := q.states(); states != nil {
			c.and(in(c, "state || ''", states))
		}
	}
	if q.Class != "" {
		c.and("class = " + c.values.add(string(q.Class)))
	}
	if q.Incident != "" {
		c.and(q.inIncident(c))
	}
	if q.Batch != "" {
		c.and(q.isMember(c))
	}
	if q.endedSince != 0 {
		c.and("ended BETWEEN " + c.values.add(q.endedSince) + " AND " + c.values.add(q.endedUntil))
	}
	if q.Arrived {
		c.and(ofJob(q.arrivedHere(c)))
	}
	if q.patterns != nil {
		c.and("(" + q.named(c, "steps.name") + " OR " + ofJob(q.named(c, "jobs.name")) + ")")
	}
	if !q.Since.IsZero() || !q.Until.IsZero() {
		c.and(ofJob(q.period(c)))
	}
	if q.Ref != "" {
		c.and(q.hasRef(c))
	}
}

func (q *search) period(c *conditions) string {
	since, until := q.bounds()
	return "jobs.received BETWEEN " + c.values.add(since) + " AND " + c.values.add(until)
}

// query runs SQL that was put together for this search, and so is not worth keeping prepared.
func (q *search) query(ctx context.Context, query string, values args, scan func(*sql.Rows) error) error {
	rows, err := q.store.db.reader().QueryContext(ctx, query, values...)
	if err != nil {
		return err
	}
	return scanAll(rows, scan)
}
