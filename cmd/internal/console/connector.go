package console

import (
	"context"
	"html/template"
	"slices"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/explain"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/report"
	"github.com/waybill-flow/waybill/flow/store"
)

// queueShown is the most steps that a connector's page lists.
const queueShown = 20

type connectorRow struct {
	engine.ConnectorStatus
	Silence *alerts.Silence
	// Retry is why its oldest retrying step is. Only noteRetry sets it.
	Retry *flow.Failure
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

func (c *console) noteRetry(ctx context.Context, r *connectorRow) error {
	if r.Retrying == 0 {
		return nil
	}
	for step, err := range c.Engine.Store().Steps(ctx, store.Filter{Connector: string(r.Connector), Status: string(record.Retrying)}) {
		r.Retry = step.Failure
		return err
	}
	return nil
}

// Waiting is the pages' word for the unfinished steps.
func (r connectorRow) Waiting() int { return r.Unfinished() }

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
func (r connectorRow) holds() bool {
	return r.Parked || !r.Enabled || r.Paused || r.Down || !r.QuotaFrees.IsZero()
}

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
	case !r.QuotaFrees.IsZero():
		return "over_quota"
	case r.Retrying > 0:
		return "retrying"
	case r.Failed > 0:
		return "has_failures"
	}
	return "active"
}

// Steps links to the steps in that state here.
func (r connectorRow) Steps(status string) string {
	return link("/deliveries", "at", string(report.All), "status", status, "flow", r.Connector.Flow(), "connector", r.Connector.Name())
}

// DoneRows links to what Done counts.
func (r connectorRow) DoneRows() string {
	if r.Role == flow.RoleSource {
		return link("/jobs", "arrived", "true", "flow", r.Connector.Flow(), "connector", r.Connector.Name())
	}
	return r.Steps(string(record.Succeeded))
}

type connectorView struct {
	connectorRow
	Description string
	Settings    []flow.Fact
	// Polls says that it is a source that looks for files.
	Polls bool
	// Gathers says that it gathers files, and Waits that it waits for answers.
	Gathers, Waits bool
	Picture        template.HTML
	Facts          []explain.Fact
	Certificates   []flow.Certificate
	// Queue is the oldest of its unfinished steps.
	Queue []record.Step
}

// known returns a text as an address if the flow file has that connector, and else "".
func (c *console) known(text string) flow.Address {
	if c.Engine.Config().Node(flow.Address(text)) == nil {
		return ""
	}
	return flow.Address(text)
}

// facts puts a connector's rule in words. That needs a scratch store, so it can fail on a full disk; the page is shown all the same.
func (c *console) facts(v *visit, address flow.Address) []explain.Fact {
	cfg := c.Engine.Config()
	node := cfg.Node(address)
	if node == nil {
		return nil
	}
	explainer := c.explainer.Load()
	if explainer == nil || explainer.Config() != cfg {
		explainer = explain.New(cfg)
		c.explainer.Store(explainer)
	}
	explanation, err := explainer.Of(v.Context(), node)
	if err != nil {
		return []explain.Fact{{Label: "Not known", Text: err.Error()}}
	}
	return explanation.Facts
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
	view.Facts = c.facts(v, address)
	cfg := c.Engine.Config()
	if node := cfg.Node(address); node != nil {
		view.Polls, view.Description, view.Settings = node.Polls() && !view.Parked, node.Description, settingsOf(cfg, node)
		view.Gathers, view.Waits = !node.Rule.Batch.IsZero(), node.Rule.Waits()
	}
	if err := c.noteRetry(v.Context(), &view.connectorRow); err != nil {
		return nil, err
	}
	unfinished := store.Filter{Connector: string(address), States: []record.StepState{record.Queued, record.Sending, record.Retrying, record.AwaitingAck, record.Batched}}
	for step, err := range c.Engine.Store().Steps(v.Context(), unfinished) {
		if err != nil {
			return nil, err
		}
		view.Queue = append(view.Queue, step)
		if len(view.Queue) == queueShown {
			break
		}
	}
	return &page{template: "connector", Title: string(address), Section: "flows", Body: view}, nil
}
