package console

import (
	"context"
	"slices"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify"
)

// incidentsInFull is the most incidents that list their files.
const incidentsInFull = 20

type incidentView struct {
	alerts.Incident
	// Files are the first of its steps, as they stand now.
	Files []incidentFile
	// All lists its jobs, and is "" if it is not about files. RetryAll is "" if a retry would take none, and
	// CancelAll unless the files are at fault, so that corrected ones take their place.
	All, RetryAll, CancelAll string
	More                     bool
}

type incidentFile struct {
	// Page is the ID of the job, or of the step for an item.
	Page, Title, Cause string
	State              record.StepState
}

func (c *console) incidents(ctx context.Context) (views []incidentView, err error) {
	open, err := api.ListIncidents.Do(ctx, c.Service, api.IncidentsQuery{})
	for n, incident := range open.Incidents {
		view := incidentView{Incident: incident}
		view.Cause = incident.AllCauses()
		if incident.Kind != "" {
			view.Class = "" // its usual mend is about files
		}
		if f := incident.Selection; f.Incident != "" {
			selected := []string{"flow", f.Flow, "connector", f.Connector, "incident", f.Incident}
			view.All, view.More = link("/jobs", selected...), true
			failed := append(selected, "status", f.Status, "class", string(f.Class))
			hasFailed := incident.Kind == "" && incident.Failed > incident.Retrying
			if hasFailed && !incident.Next.Malformed && !incident.Next.MayBeSecondCopy() {
				view.RetryAll = link("/retry", failed...)
			}
			if hasFailed && !(notify.Remedy{Class: incident.Class, Advice: []flow.Advice{incident.Advice()}}).Retries() {
				view.CancelAll = link("/cancel", failed...)
			}
			if n < incidentsInFull {
				if err := c.readFiles(ctx, &view); err != nil {
					return nil, err
				}
			}
		}
		if view.CausesDiffer() { // each file has its own beside it
			view.Cause = incident.Cause
		}
		views = append(views, view)
	}
	return views, err
}

func (c *console) readFiles(ctx context.Context, view *incidentView) error {
	filter := view.Selection
	filter.Status, filter.Class = "", ""
	if view.Retrying == 0 {
		filter.Status = view.Selection.Status // which spares reading the connector's queue
	}
	view.More = false
	for step, err := range c.Engine.Store().Steps(ctx, filter) {
		if err != nil {
			return err
		}
		if len(view.Files) == filesShown {
			view.More = true
			break
		}
		file := incidentFile{Page: step.Job, Title: step.Name, State: step.State}
		if step.Failure != nil {
			file.Cause = step.Failure.Cause
		}
		if step.Item != nil {
			job, err := c.Engine.Store().Summary(ctx, step.Job)
			if err != nil {
				return err
			}
			file.Page, file.Title = step.ID, step.Item.Title(step.Name, job.Name)
		}
		view.Files = append(view.Files, file)
	}
	return nil
}

// CausesDiffer says that each file is to be shown with its own cause.
func (i incidentView) CausesDiffer() bool {
	return slices.ContainsFunc(i.Files, func(f incidentFile) bool { return f.Cause != i.Files[0].Cause })
}
