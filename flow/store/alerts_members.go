package store

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// memberSchema lets a search find the steps of an incident.
var memberSchema = []string{
	`ALTER TABLE members ADD COLUMN incident TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE members ADD COLUMN step_key BIGINT NOT NULL DEFAULT 0`,
	`CREATE INDEX members_incident ON members (incident, step_key)`,
}

// A Member ties a thrown step to the incident of its latest throw. The zero Member is in none.
type Member struct {
	Incident string `cbor:"1,keyasint"`
	// Alert is the number, from 0, of the alert that tells of that throw. Again says that an earlier one told of another.
	Alert int  `cbor:"2,keyasint,omitempty"`
	Again bool `cbor:"3,keyasint,omitempty"`
	// Unknown says that the partner may have the file.
	Unknown bool `cbor:"4,keyasint,omitempty"`
	// ToldBy are the connectors that have mailed about the step on its red path.
	ToldBy []flow.ConnectorID `cbor:"5,keyasint,omitempty"`
}

func (b *batch) putMember(step string, m Member) {
	if m.Incident == "" {
		b.exec(`DELETE FROM members WHERE step = $1`, step)
		return
	}
	_, key := parseID(step)
	b.exec(`INSERT INTO members (step, incident, step_key, body) VALUES ($1, $2, $3, $4)
		ON CONFLICT (step) DO UPDATE SET `+replacing("incident", "step_key", "body"), step, m.Incident, key, encode(m))
}

// Members returns those of the steps that are in an incident.
func (s *Store) Members(ctx context.Context, steps []string) (map[string]Member, error) {
	all := map[string]Member{}
	for _, step := range steps {
		var m Member
		if found, err := s.readers.row(ctx, `SELECT body FROM members WHERE step = $1`, args{step}, decoded{&m}); err != nil {
			return nil, err
		} else if found {
			all[step] = m
		}
	}
	return all, nil
}

// CountMembers counts the steps of an incident.
func (s *Store) CountMembers(ctx context.Context, incident string) (count int, err error) {
	_, err = s.readers.row(ctx, `SELECT count(*) FROM members WHERE incident = $1`, args{incident}, &count)
	return count, err
}

// MemberStates counts the steps of an incident by the states that they have now.
func (s *Store) MemberStates(ctx context.Context, incident string) (counts record.Counts, err error) {
	const query = `SELECT state, count(*) FROM members CROSS JOIN steps WHERE incident = $1 AND steps.id = step_key GROUP BY state`
	err = s.readers.each(ctx, query, args{incident}, func(rows *sql.Rows) error {
		var state record.StepState
		var count int
		err := rows.Scan(&state, &count)
		counts.Add(state, count)
		return err
	})
	return counts, err
}

// inIncident is the condition of Filter.Incident.
func (q *search) inIncident(c *conditions) string {
	return "EXISTS (SELECT 1 FROM members WHERE incident = " + c.values.add(searchable(q.Incident)) + " AND step_key = steps.id)"
}

// convertMembers leaves each step in one incident. In format 1 it was in one for each class that it had thrown with.
func (b *batch) convertMembers() {
	type stepIncidents struct {
		step    string
		members []Member
	}
	for after := ""; b.err == nil; {
		var chunk []stepIncidents
		b.each(`SELECT step, body FROM members WHERE step > $1 ORDER BY step LIMIT $2`, args{after, Chunk}, func(rows *sql.Rows) error {
			var row stepIncidents
			err := rows.Scan(&row.step, decoded{&row.members})
			chunk = append(chunk, row)
			return err
		})
		if len(chunk) == 0 {
			return
		}
		for _, row := range chunk {
			b.putMember(row.step, b.presentMember(row.step, row.members))
			after = row.step
		}
	}
}

// presentMember picks the incident of the class that the step has now, or else the last.
func (b *batch) presentMember(step string, members []Member) (present Member) {
	if len(members) == 1 {
		return members[0]
	}
	var class flow.Class
	_, key := parseID(step)
	b.row(`SELECT coalesce(class, '') FROM steps WHERE id = $1`, args{key}, &class)
	for _, present = range members {
		var body []byte
		var incident struct{ Class flow.Class }
		b.row(`SELECT body FROM incidents WHERE id = $1`, args{present.Incident}, &body)
		if json.Unmarshal(body, &incident) == nil && incident.Class == class {
			break
		}
	}
	return present
}
