package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// An orderView is the question while its order is open, and afterwards the record of what that did.
type orderView struct {
	stepAction
	Order store.Order
	Open  bool
	// Late says that all the steps that need force need it for their deadline.
	Late bool
	// Filter is what selected the steps, and News why a button has asked and not acted.
	Filter, News string
	Notes        []string
	Back         string
	Listed       []engine.Result
	// Unlisted counts the steps after this page, and Next leads to them.
	Unlisted int
	Next     string
}

func (o *orderView) page() *page {
	if o.Open {
		return &page{template: "order", Title: o.Verb, Section: "jobs", Body: o}
	}
	return &page{template: "order", Title: "Order", Section: "activity", Body: o}
}

func (c *console) order(v *visit) (*page, error) {
	view, err := c.readOrder(v, v.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return view.page(), nil
}

func (c *console) readOrder(v *visit, id string) (*orderView, error) {
	after, err := strconv.Atoi(cmp.Or(v.Form.Get("after"), "0"))
	if err != nil || after < 0 {
		return nil, badRequest("In the address, after takes a whole number.")
	}
	o, err := c.Engine.Store().Order(v.Context(), id)
	if err != nil {
		return nil, err
	}
	view := &orderView{stepAction: actionOf(o), Order: o, Open: o.State == store.OrderOpen, Late: o.Counts[store.FateOvertaken] == 0, Back: v.back()}
	if view.Open {
		view.Notes = c.Engine.OrderNotes(v.Context(), o)
	}
	// The question lists first what is left alone, and the record what was changed.
	count, skip := map[bool]int{true: o.Taken(), false: o.Left()}, after
	for _, taken := range []bool{!view.Open, view.Open} {
		if room := pageLength - len(view.Listed); room > 0 && skip < count[taken] {
			results, err := c.Engine.OrderResults(v.Context(), id, taken, skip, room)
			if err != nil {
				return nil, err
			}
			view.Listed = append(view.Listed, results...)
		}
		skip = max(skip-count[taken], 0)
	}
	for i, r := range view.Listed {
		view.Listed[i].Refusal, view.Listed[i].Note = withoutCommand(r.Refusal), withoutCommand(r.Note)
	}
	view.Unlisted = max(o.Taken()+o.Left()-after-len(view.Listed), 0)
	view.Next = link(orderPath(id), "after", strconv.Itoa(after+pageLength), "back", v.Form.Get("back"))
	return view, nil
}

func orderPath(id string) string { return "/orders/" + url.PathEscape(id) }

// withoutCommand drops the advice from a remark, if that is for the command line.
func withoutCommand(remark string) string {
	fact, advice, _ := strings.Cut(remark, "; ")
	if strings.Contains(advice, "--") || strings.Contains(advice, "waybill ") {
		return fact
	}
	return remark
}

// filterWords names a filter as the form on Jobs does.
func filterWords(selected url.Values) string {
	labels := map[string]string{"class": "failure", "name": "search", "ref": "partner’s ID"}
	var words []string
	for _, name := range filterNames {
		if value := selected.Get(name); value != "" {
			words = append(words, cmp.Or(labels[name], name)+" “"+value+"”")
		}
	}
	return strings.Join(words, ", ")
}
