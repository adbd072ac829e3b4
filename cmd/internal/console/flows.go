package console

import (
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/explain"
	"github.com/waybill-flow/waybill/cmd/internal/graph"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// queueShown is the most steps that a connector's page lists.
const queueShown = 20

type connectorRow struct {
	engine.ConnectorStatus
	Silence *alerts.Silence
}

func rowsOf(status api.Status) []connectorRow {
	rows := make([]connectorRow, len(status.Connectors))
	for i, s := range status.Connectors {
		rows[i].ConnectorStatus = s
		if at := slices.IndexFunc(status.Silences, func(q alerts.Silence) bool { return q.Connector == s.Connector }); at >= 0 {
			rows[i].Silence = &status.Silences[at]
		}
	}
	return rows
}

// Waiting counts the unfinished steps.
func (r connectorRow) Waiting() int { return r.Queued + r.Sending + r.Retrying + r.AwaitingAck }

// Running counts the steps that are queued or being sent.
func (r connectorRow) Running() int { return r.Queued + r.Sending }

// Done counts the stored jobs of a source, and elsewhere the stored steps that succeeded.
func (r connectorRow) Done() int {
	if r.Role == flow.RoleSource {
		return r.Received
	}
	return r.Succeeded
}

// DoneWord says what Done counts.
func (r connectorRow) DoneWord() string {
	if r.Role == flow.RoleSource {
		return "received"
	}
	return "succeeded"
}

// holds says that the connector keeps its steps waiting.
func (r connectorRow) holds() bool { return r.Parked || !r.Enabled || r.Paused || r.Down }

// State is the connector in a word.
func (r connectorRow) State() string {
	switch {
	case r.Parked:
		return "parked"
	case !r.Enabled:
		return "off"
	case r.Paused:
		return "paused"
	case r.Down:
		return "down"
	case r.Retrying > 0:
		return "retrying"
	case r.Failed > 0:
		return "failed"
	}
	return "active"
}

// Jobs links to the jobs with a step in that state here.
func (r connectorRow) Jobs(status string) string {
	return link("/jobs", "status", status, "flow", r.Connector.Flow(), "connector", r.Connector.Name())
}

// counts is the two things that matter most, for a box of the graph.
func (r connectorRow) counts() string {
	var parts []string
	if state := r.State(); state == "paused" || state == "down" {
		parts = append(parts, sentence(state))
	}
	if r.Failed > 0 {
		parts = append(parts, number(r.Failed)+" failed")
	}
	if r.Waiting() > 0 {
		parts = append(parts, number(r.Waiting())+" waiting")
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
		n.Link, n.Counts, n.Status = connectorPath(n.Address), row.counts(), lookOf(row.State()).Tone
		if row.Failed > 0 {
			n.Status = "bad"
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
	if chosen != "" && len(view.Connectors) == 0 {
		return nil, notFound("The flow file has no flow %q.", chosen)
	}
	return &page{template: "flows", Title: "Flows", Section: "flows", Body: view}, nil
}

type connectorView struct {
	connectorRow
	Picture      template.HTML
	Facts        []explain.Fact
	Certificates []flow.Certificate
	// Queue is the oldest of its unfinished steps.
	Queue []flow.Step
}

func (c *console) connector(v *visit) (*page, error) {
	status, err := api.GetStatus.Do(v.Context(), c.Service, api.None{})
	if err != nil {
		return nil, err
	}
	address, rows := flow.At(v.PathValue("flow"), v.PathValue("name")), rowsOf(status)
	at := slices.IndexFunc(rows, func(r connectorRow) bool { return r.Connector == address })
	if at < 0 {
		return nil, notFound("The flow file has no connector %q.", address)
	}
	view := connectorView{connectorRow: rows[at], Picture: c.picture(rows, address.Flow(), address), Certificates: c.Engine.Certificates()[address]}
	if cfg := c.Engine.Config(); cfg.Node(address) != nil {
		view.Facts = explain.Of(cfg, cfg.Node(address)).Facts
	}
	unfinished := store.Filter{Connector: string(address), States: []flow.StepState{flow.Queued, flow.Sending, flow.Retrying, flow.AwaitingAck}}
	for step, err := range c.Engine.Store().Steps(v.Context(), unfinished) {
		if err != nil {
			return nil, err
		} else if view.Queue = append(view.Queue, step); len(view.Queue) == queueShown {
			break
		}
	}
	return &page{template: "connector", Title: string(address), Section: "flows", Body: view}, nil
}
