package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// alertSchema holds the tables of the global alert sink, which owns the form of their bodies.
var alertSchema = []string{
	`CREATE TABLE incidents (id TEXT PRIMARY KEY, closed BIGINT NOT NULL, body {bytes} NOT NULL)`,
	`CREATE INDEX incidents_closed ON incidents (closed)`,
	// The incident of each step that is thrown and not yet mended.
	`CREATE TABLE members (step TEXT PRIMARY KEY, body {bytes} NOT NULL) {compact}`,
	`CREATE TABLE outbox (seq {serial}, sink TEXT NOT NULL, reminder TEXT NOT NULL, created BIGINT NOT NULL,
		tried BIGINT NOT NULL, ended BIGINT NOT NULL, error TEXT NOT NULL, body {bytes} NOT NULL)`,
	`CREATE INDEX outbox_ended ON outbox (ended, sink, seq)`,
}

// An Incident is one row of the global alert sink's memory.
type Incident struct {
	ID string
	// Closed is zero while anything is left to do about it.
	Closed time.Time
	Body   []byte
	// Was is the body from which a change was worked out, or nil for a new incident.
	Was []byte
}

// An AlertChange is what the global alert sink makes of some notices, or of the passing of time.
type AlertChange struct {
	// Notices are the Seq of those that it consumes.
	Notices   []int64
	Incidents []Incident
	// Members replaces the incident of each step that it names.
	Members       map[string]Member
	OutboxEntries []OutboxEntry
	// Watches replaces what Watches returns for each connector that it names. Nil removes it.
	Watches map[flow.Address][]byte
}

// The names in connectors' state that the engine writes, and the global alert sink reads.
const (
	StatePaused = "waybill.paused"
	StatePoll   = "waybill.poll" // a rules.FailedListing
)

// The names in connectors' state that belong to the global alert sink.
const (
	watchState   = "alerts.expect"
	silenceState = "alerts.silence"
)

// ErrAlertsChanged means that a change was worked out from what another node has changed since.
var ErrAlertsChanged = errors.New("another node has dealt with these alerts")

// ChangeAlerts applies a change, wholly or not at all.
func (s *Store) ChangeAlerts(ctx context.Context, c AlertChange) error {
	if len(c.Notices)+len(c.Incidents)+len(c.Members)+len(c.OutboxEntries)+len(c.Watches) == 0 {
		return nil
	}
	var stale bool
	err := s.write(ctx, func(b *batch) error {
		stale = b.isStale(c)
		if !stale {
			b.changeAlerts(c)
		}
		return nil
	})
	if err == nil && stale {
		return ErrAlertsChanged
	}
	return err
}

// isStale fences a node that wakes up in the middle of a review. It would write old counts over new ones,
// and give a new alert the number, and so the Message-ID, of one that has been sent.
func (b *batch) isStale(c AlertChange) bool {
	// Every chunk begins with the oldest notice.
	if len(c.Notices) > 0 && !b.row(`SELECT seq FROM notices WHERE seq = $1`, args{c.Notices[0]}, new(int64)) {
		return true
	}
	return slices.ContainsFunc(c.Incidents, func(i Incident) bool {
		var body []byte
		b.row(`SELECT body FROM incidents WHERE id = $1`, args{i.ID}, &body)
		return !bytes.Equal(body, i.Was)
	})
}

func (b *batch) changeAlerts(c AlertChange) {
	// This node may just have lost the duty, so the one that has it must look at what is now due.
	b.news.Notices = b.news.Notices || len(c.Notices) > 0
	for _, seq := range c.Notices {
		b.exec(`DELETE FROM notices WHERE seq = $1`, seq)
	}
	for _, i := range c.Incidents {
		b.exec(`INSERT INTO incidents (id, closed, body) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET `+replacing("closed", "body"),
			i.ID, timeColumn(i.Closed), i.Body)
	}
	for step, member := range c.Members {
		b.putMember(step, member)
	}
	for _, entry := range c.OutboxEntries {
		b.addOutboxEntry(entry)
	}
	for connector, watch := range c.Watches {
		b.putState(connector, watchState, watch)
	}
}

// Incidents returns those that are not closed, and the latest thousand that closed after a time, by their IDs.
func (s *Store) Incidents(ctx context.Context, closedAfter time.Time) ([]Incident, error) {
	var incidents []Incident
	err := s.readers.each(ctx, `SELECT id, closed, body FROM incidents WHERE closed = 0 UNION ALL
		SELECT * FROM (SELECT id, closed, body FROM incidents WHERE closed > $1 ORDER BY closed DESC LIMIT 1000) AS recent ORDER BY id`,
		args{timeColumn(closedAfter)}, func(rows *sql.Rows) error {
			var i Incident
			var closed int64
			err := rows.Scan(&i.ID, &closed, &i.Body)
			i.Closed = timeOf(closed)
			incidents = append(incidents, i)
			return err
		})
	return incidents, err
}

// Watches returns how far each connector's `expect` has been followed.
func (s *Store) Watches(ctx context.Context) (map[flow.Address][]byte, error) {
	return s.GetAll(ctx, watchState)
}

// Passed counts the files that passed a connector from the minute of from until before until, which
// begins a minute or is in the future. It also returns the time of the last.
func (s *Store) Passed(ctx context.Context, connector flow.Address, from, until time.Time) (count int, last time.Time, err error) {
	var latest int64
	_, err = s.readers.row(ctx, `SELECT coalesce(sum(passed), 0), coalesce(max(last), 0) FROM traffic WHERE connector = $1 AND minute >= $2 AND minute < $3`,
		args{string(connector), timeColumn(from.Truncate(time.Minute)), timeColumn(until)}, &count, &latest)
	return count, timeOf(latest), err
}

// Silences returns the latest silence of each connector that has had one.
func (s *Store) Silences(ctx context.Context) (map[flow.Address][]byte, error) {
	return s.GetAll(ctx, silenceState)
}

// PutSilence replaces a connector's silence, and has the engine call on the global alert sink.
func (s *Store) PutSilence(ctx context.Context, connector flow.Address, silence []byte) error {
	return s.write(ctx, func(b *batch) error {
		b.putState(connector, silenceState, silence)
		b.news.Notices = true
		return nil
	})
}

// PruneAlerts removes the incidents that closed, and the entries that ended, before a time.
func (s *Store) PruneAlerts(ctx context.Context, before time.Time) error {
	for _, table := range []struct{ name, key, time string }{{"incidents", "id", "closed"}, {"outbox", "seq", "ended"}} {
		old := `SELECT ` + table.key + ` FROM ` + table.name + ` WHERE ` + table.time + ` > 0 AND ` + table.time + ` < $1 LIMIT $2`
		for {
			var key string
			found, err := s.readers.row(ctx, old, args{timeColumn(before), 1}, &key)
			if found && err == nil {
				err = s.write(ctx, func(b *batch) error {
					b.exec(`DELETE FROM `+table.name+` WHERE `+table.key+` IN (`+old+`)`, timeColumn(before), Chunk)
					return nil
				})
			}
			if err != nil {
				return err
			} else if !found {
				break
			}
		}
	}
	return nil
}
