package console

import (
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
)

// filesShown is the most files that a list on Home has.
const filesShown = 5

type homeView struct {
	api.Status
	Verdict   badge
	Reasons   string
	Incidents []incidentView
	// Attention is the connectors that hold files back, or have failures that no incident tells of.
	Attention       []connectorRow
	Waiting, Failed int
	Day             day
	Latest          []record.Job
}

func (c *console) home(v *visit) (p *page, err error) {
	ctx, h := v.Context(), homeView{}
	h.Status, err = api.GetStatus.Do(ctx, c.Service, api.None{})
	if err != nil {
		return nil, err
	}
	h.Incidents, err = c.incidents(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range rowsOf(h.Status) {
		h.Waiting, h.Failed = h.Waiting+row.Waiting(), h.Failed+row.Failed
		told := slices.ContainsFunc(h.Incidents, func(i incidentView) bool { return i.Connector == row.Connector })
		if idle := !row.Enabled && !row.Parked && row.Waiting() == 0; row.holds() && !idle || row.Retrying > 0 || row.Failed > 0 && !told {
			if err := c.noteRetry(ctx, &row); err != nil {
				return nil, err
			}
			h.Attention = append(h.Attention, row)
		}
	}
	h.Day, err = c.lastDay(ctx, h.Connectors)
	if err != nil {
		return nil, err
	}
	latest, err := api.ListJobs.Do(ctx, c.Service, api.JobsQuery{Paging: api.Paging{Limit: filesShown}})
	h.Latest = latest.Jobs
	h.setVerdict()
	return &page{template: "home", Title: "Home", Section: "home", Body: h}, err
}

// setVerdict answers "is anything wrong?".
func (h *homeView) setVerdict() {
	states, retrying := map[string]int{}, 0
	for _, row := range h.Attention {
		states[row.State()]++
		retrying += row.Retrying
	}
	var reasons []string
	add := func(n int, noun, rest string) {
		if n > 0 {
			reasons = append(reasons, flow.Plural(n, noun)+rest)
		}
	}
	add(len(h.Incidents), "open incident", "")
	add(h.Failed, "failed step", "")
	add(retrying, "step", " retrying")
	for _, state := range []string{"down", "paused", "parked", "off", "over_quota"} {
		add(states[state], "connector", " "+strings.ToLower(badgeOf(state).Label))
	}
	var gone, differing int
	for _, node := range h.Nodes {
		if !node.Alive {
			gone++
		} else if node.Differs {
			differing++
		}
	}
	add(gone, "node", " down")
	add(differing, "node", " with a different flow file")
	if h.Outbox.LastError != "" {
		add(h.Outbox.Pending, "alert", " not sent")
	}
	h.Reasons = strings.Join(reasons, " · ")
	switch {
	case h.Failed+states["down"] > 0 || slices.ContainsFunc(h.Incidents, func(i incidentView) bool { return i.Severity == config.SeverityFailed }):
		h.Verdict = badge{"Something needs your attention", "bad", "cross"}
	case reasons != nil:
		h.Verdict = badge{"Nothing has failed, but keep an eye on this", "warn", "warning"}
	default:
		h.Verdict, h.Reasons = badge{"All is well", "good", "check"}, "No open incidents, no failed steps, and no connector is down or paused."
	}
}
