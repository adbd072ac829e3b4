package console

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

// objectsShown is the most jobs and steps that are named for one action.
const objectsShown = 5

var deeds = map[string]string{
	"retry": "Retried", "confirm": "Confirmed", "cancel": "Canceled", "replay": "Replayed", "pause": "Paused", "resume": "Resumed",
	"poll": "Polled", "silence": "Silenced", "unsilence": "Ended the silence of", "reload": "Reloaded", "backup": "Backed up to",
}

type actionRow struct {
	store.Action
	Deed string
	// Its object is a connector, or jobs and steps, or else shown as it was given.
	Connector flow.Address
	Files     []file
	MoreFiles bool
}

// A file is a job or a step by its name, which is "" once retention has removed it.
type file struct{ ID, Name string }

func (c *console) activity(v *visit) (*page, error) {
	query, err := v.seqQuery()
	if err != nil {
		return nil, err
	}
	done, err := api.ListActions.Do(v.Context(), c.Service, query)
	view := seqPage[actionRow]{More: done.More}
	for _, action := range done.Actions {
		row := actionRow{Action: action, Deed: cmp.Or(deeds[action.Verb], action.Verb), Connector: c.known(action.Object)}
		ids, err := c.objectsOf(v.Context(), action)
		if err != nil {
			return nil, err
		}
		row.MoreFiles = len(ids) > objectsShown
		for _, id := range ids[:min(len(ids), objectsShown)] {
			job, _ := c.Engine.Store().Summary(v.Context(), id) // the ID stands in for a name that cannot be had
			row.Files = append(row.Files, file{id, job.Name})
		}
		view.Rows = append(view.Rows, row)
	}
	return &page{template: "activity", Title: "Activity", Section: "activity", Body: view}, err
}

// objectsOf returns the first of the jobs and steps that an action has changed.
func (c *console) objectsOf(ctx context.Context, action store.Action) (ids []string, err error) {
	if named := strings.Fields(action.Object); len(named) > 0 && uuid.Validate(named[0]) == nil {
		return named, nil
	} else if action.Order == "" {
		return nil, nil
	}
	// The steps of one job may be a million. The order's own page has them all.
	read := 0
	for step, err := range c.Engine.Store().OrderedSteps(ctx, action.Order, true, 0) {
		if err != nil {
			return nil, err
		}
		ids = slices.Compact(append(ids, store.JobOf(step.ID)))
		read++
		if len(ids) > objectsShown || read == store.Chunk {
			break
		}
	}
	return ids, nil
}
