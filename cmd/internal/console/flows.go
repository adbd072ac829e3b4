package console

import (
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/graph"
	"github.com/waybill-flow/waybill/flow"
)

// counts is the two things that matter most, for a box of the graph.
func (r connectorRow) counts() string {
	var parts []string
	if state := r.State(); state == "paused" || state == "parked" || state == "down" || state == "over_quota" {
		parts = append(parts, badgeOf(state).Label)
	}
	if r.Failed > 0 {
		parts = append(parts, number(r.Failed)+" failed")
	}
	waiting := r.Waiting()
	if r.State() == "retrying" {
		parts, waiting = append(parts, number(r.Retrying)+" retrying"), waiting-r.Retrying
	}
	if waiting > 0 {
		parts = append(parts, number(waiting)+" waiting")
	}
	if r.Done() > 0 || parts == nil {
		parts = append(parts, number(r.Done())+" "+r.DoneWord())
	}
	return strings.Join(parts[:min(len(parts), 2)], " · ")
}

// picture draws one flow, or all for "".
func (c *console) picture(rows []connectorRow, flowName string, current flow.Address) template.HTML {
	g := graph.Of(c.Engine.Config())
	if flowName != "" {
		g = g.Flow(flowName)
	}
	byAddress := map[flow.Address]connectorRow{}
	for _, row := range rows {
		byAddress[row.Connector] = row
	}
	for _, n := range g.Nodes {
		row := byAddress[n.Address]
		n.Link, n.Counts, n.Status = connectorPath(n.Address), row.counts(), badgeOf(row.State()).Tone
		if row.Failed > 0 {
			n.Status = "bad"
		}
		if row.Down || row.CannotStart != nil {
			n.Status = "bad down"
		}
		if n.Address == current {
			n.Status += " current"
		}
	}
	if len(g.Nodes) == 0 {
		return ""
	}
	return template.HTML(g.SVG()) // it escapes all its text
}

// flowNames are in the order of the file.
func flowNames(rows []connectorRow) (names []string) {
	for _, row := range rows {
		if !slices.Contains(names, row.Connector.Flow()) {
			names = append(names, row.Connector.Flow())
		}
	}
	return names
}

type flowsView struct {
	Tabs       []tab
	Picture    template.HTML
	Connectors []connectorRow
	Silences   []alerts.Silence
}

func (c *console) flows(v *visit) (*page, error) {
	status, err := api.GetStatus.Do(v.Context(), c.Service, api.None{})
	if err != nil {
		return nil, err
	}
	chosen, rows := v.PathValue("flow"), rowsOf(status)
	view := flowsView{Tabs: []tab{{Label: "All", Link: "/flows", Current: chosen == ""}}, Picture: c.picture(rows, chosen, "")}
	for _, name := range flowNames(rows) {
		view.Tabs = append(view.Tabs, tab{Label: name, Link: "/flows/" + url.PathEscape(name), Current: name == chosen})
	}
	view.Connectors = slices.DeleteFunc(rows, func(r connectorRow) bool { return chosen != "" && r.Connector.Flow() != chosen })
	view.Silences = slices.DeleteFunc(status.Silences, func(s alerts.Silence) bool { return chosen != "" && s.Connector.Flow() != chosen })
	if chosen != "" && len(view.Connectors) == 0 {
		return nil, notFound("The flow file has no flow %q.", chosen)
	}
	return &page{template: "flows", Title: "Flows", Section: "flows", Body: view}, nil
}
