package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
)

// A stepAction is an action on steps. A GET of its path only says what it would do, and a POST does it.
type stepAction struct {
	Path, Verb, Done, Meaning string
	// Safe orders neither drop nor double a file. For one step they need no confirmation, and they may
	// take steps that came to match after it.
	Safe     bool
	endpoint api.Endpoint[engine.Request, engine.Answer]
}

// letThroughPath is that of a retry which is always forced.
const letThroughPath = "/let-through"

var orders = []stepAction{
	{"/retry", "Retry", "queued again", "Each is sent again with the same bytes and the same operation ID, and gets a fresh set of attempts.", true, api.Retry},
	{"/confirm", "Confirm", "confirmed", "You vouch that the partner has each file. Nothing is sent: the step counts as delivered, and its blue path goes on. This cannot be undone.", false, api.Confirm},
	{"/cancel", "Cancel", "canceled", "Nothing more is sent, no red path is taken and no failure is reported. The files are kept until retention ends.", false, api.Cancel},
	{"/replay", "Replay", "replayed", "It is sent again under a new operation ID, so the partner gets a second copy.", false, api.Replay},
	{letThroughPath, "Let through", "let through", "It goes on although it repeats an earlier file, so the partner gets both.", false, api.Retry},
}

type confirmView struct {
	stepAction
	engine.Answer
	// Selection is what the form sends on, and Filter the same in words.
	Selection url.Values
	Filter    string
	Back      string
	// Late counts the steps that are refused only because their deadline has passed.
	Late     int
	Listed   []engine.Result
	Unlisted int
}

// request reads what a form selects: the IDs that were ticked, or else a filter.
func (c *console) request(v *visit) (r engine.Request, selected url.Values, err error) {
	r = engine.Request{IDs: v.Form["id"], Note: strings.TrimSpace(v.Form.Get("note")), Force: v.Form.Has("force")}
	selected = v.selection()
	if len(r.IDs) > 0 {
		return r, url.Values{"id": r.IDs}, nil
	} else if len(selected) == 0 {
		return r, nil, badRequest("Nothing is selected. Go back, and tick some jobs or choose a filter.")
	}
	r.Filter, err = c.filter(selected)
	return r, selected, err
}

// try returns what an order would do, and how many more steps it would take if forced.
func (c *console) try(v *visit, o stepAction, r engine.Request) (answer engine.Answer, late int, err error) {
	// A million steps may take longer than the listener gives a page.
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(time.Hour))
	r.DryRun = true
	answer, err = o.endpoint.Do(v.Context(), c.Service, r)
	if err != nil || answer.Refused == 0 {
		return answer, 0, err
	}
	r.Force = true
	forced, err := o.endpoint.Do(v.Context(), c.Service, r)
	return answer, forced.Changed - answer.Changed, err
}

func (c *console) confirming(o stepAction) handler {
	return func(v *visit) (*page, error) {
		r, selected, err := c.request(v)
		if err != nil {
			return nil, err
		}
		r.Force = o.Path == letThroughPath
		view := confirmView{stepAction: o, Selection: selected, Filter: engine.FilterFlags(r.Filter), Back: v.back()}
		if len(r.IDs) == 0 {
			// The order takes the jobs that were counted, however long the operator thinks about it.
			r.Filter.Until = flow.Earliest(r.Filter.Until, time.Now())
			selected.Set("until", r.Filter.Until.Format(time.RFC3339Nano))
			if !r.Filter.Since.IsZero() {
				selected.Set("since", r.Filter.Since.Format(time.RFC3339Nano))
			}
		}
		view.Answer, view.Late, err = c.try(v, o, r)
		view.Listed = view.Results
		slices.SortStableFunc(view.Listed, func(a, b engine.Result) int { return min(len(b.Refusal), 1) - min(len(a.Refusal), 1) })
		view.Listed = view.Listed[:min(len(view.Listed), pageLength)]
		view.Unlisted = view.Changed + view.Refused - len(view.Listed)
		return &page{template: "confirm", Title: o.Verb, Section: "jobs", Body: view}, err
	}
}

func (c *console) actionHandler(o stepAction) handler {
	return func(v *visit) (*page, error) {
		r, selected, err := c.request(v)
		if err != nil {
			return nil, err
		}
		r.Force = r.Force || o.Path == letThroughPath
		trial, late, err := c.try(v, o, r)
		if err != nil {
			return nil, err
		}
		confirmed, err := strconv.Atoi(v.Form.Get("confirmed"))
		if r.Force {
			counted, _ := strconv.Atoi(v.Form.Get("force"))
			confirmed += counted
		}
		confirm := link(o.Path+"?"+selected.Encode(), "back", v.back())
		if err != nil && (!o.Safe || trial.Changed > 1 || late > 0) {
			return v.redirect(confirm)
		} else if !o.Safe && trial.Changed > confirmed {
			c.sessions.flash(v, "More steps match than you confirmed, so nothing was done. This is the new count.")
			return v.redirect(confirm)
		}
		// Closing the tab does not leave an order half done.
		answer, err := o.endpoint.Do(context.WithoutCancel(v.Context()), c.Service, r)
		if err != nil {
			return nil, fmt.Errorf("after %s: %w", flow.Plural(answer.Changed, "step"), err)
		}
		c.sessions.flash(v, o.report(answer))
		return v.redirect(v.back())
	}
}

func (o stepAction) report(a engine.Answer) string {
	sentences := []string{flow.Plural(a.Changed, "step") + " " + o.Done + "."}
	if a.Changed == 0 {
		sentences[0] = "Nothing was " + o.Done + "."
	}
	if at := slices.IndexFunc(a.Results, func(r engine.Result) bool { return r.Refusal != "" }); at >= 0 {
		sentences = append(sentences, fmt.Sprintf("%s left alone: %s.", number(a.Refused), a.Results[at].Refusal))
	}
	if at := slices.IndexFunc(a.Results, func(r engine.Result) bool { return r.Note != "" }); at >= 0 {
		sentences = append(sentences, fmt.Sprintf("%s: %s.", a.Results[at].Name, a.Results[at].Note))
	}
	return strings.Join(append(sentences, a.Notes...), " ")
}

func (c *console) switching(e api.Endpoint[api.ConnectorRequest, engine.ConnectorStatus], report string) handler {
	return func(v *visit) (*page, error) {
		status, err := e.Do(v.Context(), c.Service, api.ConnectorRequest{Connector: flow.Address(v.Form.Get("connector"))})
		if err != nil {
			return nil, err
		}
		text := fmt.Sprintf(report, status.Connector)
		if status.Paused && status.Deadline != nil {
			text += " " + status.Deadline.Warning(c.clock)
		}
		c.sessions.flash(v, text)
		return v.redirect(v.back())
	}
}

func (c *console) silence(v *visit) (*page, error) {
	request := api.SilenceRequest{ConnectorRequest: api.ConnectorRequest{Connector: flow.Address(v.Form.Get("connector"))}, For: v.Form.Get("for")}
	silence, err := api.Silence.Do(v.Context(), c.Service, request)
	if err != nil {
		return nil, err
	}
	report := fmt.Sprintf("Alerts about %s go out again.", silence.Connector)
	if silence.Until.After(time.Now()) {
		report = fmt.Sprintf("Alerts about %s are held back until %s.", silence.Connector, c.clock(silence.Until))
	}
	c.sessions.flash(v, report)
	return v.redirect(v.back())
}
