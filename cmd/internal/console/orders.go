package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// A stepAction is an action on steps. A GET of its path prepares an order and asks, and a POST confirms that order.
type stepAction struct {
	Path, Verb, Done, Meaning string
	// Safe orders neither drop nor double a file. For one step they need no confirmation.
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

// actionOf returns the action that an order stands for.
func actionOf(o store.Order) stepAction {
	path := "/" + o.Verb
	if path == "/retry" && o.Force && o.State == store.OrderOpen {
		path = letThroughPath
	}
	return orders[slices.IndexFunc(orders, func(a stepAction) bool { return a.Path == path })]
}

// Mark is what the step's Retry button was pressed for.
func (s stepView) Mark() string { return rules.Mark(&s.Step) }

// Mark is that of the first step in view that the job's Retry button would take. For any other it asks.
func (j *jobView) Mark() string {
	for _, s := range j.Steps {
		if s.CanRetry && (s.State.Unfinished() || s.State == record.Failed) {
			return s.Mark()
		}
	}
	return "none"
}

// request reads what a form selects: by a filter, or the IDs that were ticked under it.
func (c *console) request(v *visit, a stepAction) (r engine.Request, selected url.Values, err error) {
	r = engine.Request{IDs: v.Form["id"], Prepare: true, Force: a.Path == letThroughPath}
	selected = v.selection()
	if len(r.IDs) == 0 && (len(selected) == 0 || v.Form.Has("ticked")) {
		return r, nil, badRequest("Nothing is selected. Go back, and tick some jobs or choose a filter.")
	}
	if len(r.IDs) > 0 {
		// These choose jobs and not steps, and a job may have aged out of them since it was ticked.
		for _, name := range []string{"since", "until", "arrived"} {
			selected.Del(name)
		}
	}
	r.Filter, err = c.filter(selected)
	return r, selected, err
}

func (c *console) place(v *visit, a stepAction, r engine.Request) (engine.Answer, error) {
	// A million steps may take longer than the listener gives a page.
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(time.Hour))
	return a.endpoint.Do(v.Context(), c.Service, r)
}

// asking prepares an order, and shows it with the button that confirms it.
func (c *console) asking(a stepAction) handler {
	return func(v *visit) (*page, error) {
		r, selected, err := c.request(v, a)
		if err != nil {
			return nil, err
		}
		answer, err := c.place(v, a, r)
		if err != nil {
			return nil, err
		}
		view, err := c.readOrder(v, answer.Order)
		if err != nil {
			return nil, err
		}
		view.Filter = filterWords(selected)
		view.News, err = c.newsSince(v, v.Form.Get("seen"))
		return view.page(), err
	}
}

// newsSince says what has become of a step since a page showed it with that mark, or returns "".
func (c *console) newsSince(v *visit, mark string) (string, error) {
	step, err := c.Engine.Store().Step(v.Context(), rules.MarkedStep(mark))
	if errors.Is(err, flow.ErrNotFound) || err == nil && rules.Mark(&step) == mark {
		return "", nil
	} else if err != nil {
		return "", err
	}
	news := fmt.Sprintf("Nothing was done, because %s has changed since the page showed it. It is now %s.",
		display.Name(step.Name), strings.ToLower(badgeOf(string(step.State)).Label))
	for _, event := range slices.Backward(step.Events) {
		if event.By != "" {
			news += fmt.Sprintf(" The last to act on it was %s, at %s", event.By, c.clock(event.At))
			return strings.TrimSuffix(news+": "+event.Detail, ": ") + ".", nil
		}
	}
	return news, nil
}

// ordering confirms the order that a form names. A form that names none gets the question.
func (c *console) ordering(a stepAction) handler {
	return func(v *visit) (*page, error) {
		id := v.Form.Get("order")
		if id == "" {
			return c.orderAtOnce(v, a)
		}
		answer, err := c.place(v, a, engine.Request{Order: id, Note: strings.TrimSpace(v.Form.Get("note")), Force: v.Form.Has("force")})
		if err != nil {
			return nil, err
		}
		return c.tell(v, a, answer)
	}
}

// orderAtOnce takes a press of a button as the confirmation, if that is safe and is for one step that is as it was shown.
func (c *console) orderAtOnce(v *visit, a stepAction) (*page, error) {
	r, selected, err := c.request(v, a)
	if err != nil {
		return nil, err
	}
	r.Seen, selected["id"] = v.Form.Get("seen"), r.IDs
	question := link(a.Path+"?"+selected.Encode(), "seen", r.Seen, "back", v.back())
	if !a.Safe {
		return v.redirect(question)
	}
	if r.Seen != "" {
		r.Key = fmt.Sprint("console ", a.Path, selected.Encode(), r.Seen) // so a second press finds the order of the first
	}
	answer, err := c.place(v, a, r)
	if err != nil {
		return nil, err
	}
	if answer.Changed > 1 || slices.ContainsFunc(answer.Results, needsAsking) {
		return v.redirect(question)
	}
	if answer.Changed == 1 {
		answer, err = c.place(v, a, engine.Request{Order: answer.Order, Note: strings.TrimSpace(v.Form.Get("note"))})
	}
	if err != nil {
		return nil, err
	} else if answer.Changed == 0 && r.Seen != "" {
		return v.redirect(question)
	}
	return c.tell(v, a, answer)
}

// needsAsking says that a step is not as it was shown, or that sending it may be late or a second copy.
func needsAsking(r engine.Result) bool {
	return r.Fate.NeedsForce() || r.Fate == store.FateChanged || r.Fate == store.FateReady && r.Note != ""
}

// tell leads back to the page that the operator came from, and says there what the order did.
func (c *console) tell(v *visit, a stepAction, answer engine.Answer) (*page, error) {
	sentences := []string{flow.Plural(answer.Changed, "step") + " " + a.Done + "."}
	if answer.Changed == 0 {
		sentences[0] = "Nothing was " + a.Done + "."
	} else if answer.Repeated {
		o, err := c.Engine.Store().Order(v.Context(), answer.Order)
		if err != nil {
			return nil, err
		}
		sentences = append(sentences, fmt.Sprintf("That was done at %s by %s, and not a second time.", c.clock(o.At), o.By))
	}
	if at := slices.IndexFunc(answer.Results, func(r engine.Result) bool { return r.Refusal != "" }); at >= 0 {
		sentences = append(sentences, fmt.Sprintf("%s left alone: %s.", number(answer.Refused), withoutCommand(answer.Results[at].Refusal)))
	}
	if at := slices.IndexFunc(answer.Results, func(r engine.Result) bool { return r.Note != "" }); at >= 0 {
		sentences = append(sentences, fmt.Sprintf("%s: %s.", answer.Results[at].Name, withoutCommand(answer.Results[at].Note)))
	}
	c.sessions.flash(v, strings.Join(append(sentences, answer.Notes...), " "))
	return v.redirect(v.back())
}
