package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/when"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// filterNames are the parameters that select jobs and steps.
var filterNames = []string{"status", "flow", "connector", "class", "name", "ref", "batch", "incident", "since", "until", "arrived"}

// selection returns those of the visit's filter parameters that are set.
func (v *visit) selection() url.Values {
	selected := url.Values{}
	for _, name := range filterNames {
		if value := strings.TrimSpace(v.Form.Get(name)); value != "" {
			selected.Set(name, value)
		}
	}
	return selected
}

func (c *console) filter(selected url.Values) (f store.Filter, err error) {
	f = store.Filter{
		Status: selected.Get("status"), Flow: selected.Get("flow"), Connector: selected.Get("connector"),
		Class: flow.Class(selected.Get("class")), Search: selected.Get("name"), Ref: selected.Get("ref"), Batch: selected.Get("batch"),
		Incident: selected.Get("incident"), Arrived: selected.Has("arrived"),
	}
	now := time.Now().In(c.zone())
	f.Since, err = when.Parse(selected.Get("since"), now, false)
	if err != nil {
		return f, badRequest("Since: %v", err)
	}
	f.Until, err = when.Parse(selected.Get("until"), now, true)
	if err != nil {
		return f, badRequest("Until: %v", err)
	}
	if err := f.Check(); err != nil {
		return f, badRequest("%v", err)
	}
	return f, nil
}

// A choice is a filter that is picked from a list.
type choice struct {
	Name, Label, Chosen string
	Options             []string
}

type jobsView struct {
	api.JobPage
	Selected url.Values
	Tabs     []tab
	Choices  []choice
	Problem  string
	// Query is the filter as in an address.
	Query string
	// CanRetry and CanCancel say that a job of this page has such a step.
	CanRetry, CanCancel bool
}

// Narrowed says that a filter is set which a phone otherwise folds away.
func (j jobsView) Narrowed() bool {
	return slices.ContainsFunc(filterNames, func(name string) bool { return name != "status" && name != "name" && j.Selected.Has(name) })
}

func (c *console) jobs(v *visit) (*page, error) {
	selected := v.selection()
	view := jobsView{Selected: selected, Query: selected.Encode()}
	p := &page{template: "jobs", Title: "Jobs", Section: "jobs", Body: &view}
	for _, status := range []string{"", "failed", "retrying", "awaiting_ack", "running", "batched", "succeeded", "canceled"} {
		view.Tabs = append(view.Tabs, tab{
			Label: cmp.Or(badgeOf(status).Label, "All"), Link: link("/jobs?"+view.Query, "status", status), Current: status == selected.Get("status"),
		})
	}
	view.Choices = c.choices(selected)

	filter, err := c.filter(selected)
	if err != nil {
		// The form stays, so that the filter can be mended.
		view.Problem, p.status = err.Error(), c.problem(v, err).status
		return p, nil
	}
	view.JobPage, err = api.ListJobs.Do(v.Context(), c.Service, api.JobsQuery{Filter: filter, Paging: api.Paging{Limit: pageLength}, Before: v.Form.Get("before")})
	for _, job := range view.Jobs {
		view.CanRetry = view.CanRetry || retriable(job.Counts) > 0
		view.CanCancel = view.CanCancel || cancelable(job.Counts) > 0
	}
	return p, err
}

func (c *console) choices(selected url.Values) []choice {
	flows, connectors := choice{Name: "flow", Label: "Flow"}, choice{Name: "connector", Label: "Connector"}
	classes := choice{Name: "class", Label: "Failure"}
	for _, node := range c.Engine.Config().Nodes {
		flows.Options, connectors.Options = append(flows.Options, node.Address.Flow()), append(connectors.Options, node.Address.Name())
	}
	for _, class := range flow.Classes() {
		classes.Options = append(classes.Options, string(class))
	}
	all := []choice{flows, connectors, classes}
	for i := range all {
		// What an address names stays chosen, though the flow file may no longer have it.
		all[i].Chosen = selected.Get(all[i].Name)
		if all[i].Chosen != "" {
			all[i].Options = append(all[i].Options, all[i].Chosen)
		}
		all[i].Options = slices.Compact(slices.Sorted(slices.Values(all[i].Options)))
	}
	return all
}

// retriable counts the steps that a retry would bring forward.
func retriable(c record.Counts) int { return c.Failed + c.Retrying + c.AwaitingAck }

func cancelable(c record.Counts) int { return c.Failed + c.Unfinished() }
