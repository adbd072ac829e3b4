package console

import (
	"fmt"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/applog"
	"github.com/waybill-flow/waybill/flow"
)

// A logRow sets the fields that say what, where and why apart from the others.
type logRow struct {
	applog.Entry
	File      file
	Connector flow.Address
	Order     string
	Cause     string
	Others    map[string]string
}

type logView struct {
	Tabs []tab
	Rows []logRow
	More string
}

func (c *console) log(v *visit) (*page, error) {
	level := v.Form.Get("level")
	read, err := api.GetLog.Do(v.Context(), c.Service, api.LogQuery{Level: level, Before: v.Form.Get("before"), Paging: api.Paging{Limit: pageLength}})
	view := logView{More: read.More, Tabs: []tab{
		{Label: "All", Link: "/log", Current: level == ""},
		{Label: "Warnings and errors", Link: "/log?level=warn", Current: level == "warn"},
		{Label: "Errors", Link: "/log?level=error", Current: level == "error"},
	}}
	for _, entry := range read.Entries {
		view.Rows = append(view.Rows, c.logRow(entry))
	}
	return &page{template: "log", Title: "Application log", Section: "log", Body: view}, err
}

func (c *console) logRow(entry applog.Entry) logRow {
	row := logRow{Entry: entry, Others: map[string]string{}}
	for key, value := range entry.Fields {
		if text := fmt.Sprint(value); text != "" {
			row.Others[key] = text
		}
	}
	take := func(keys ...string) (text string) {
		for _, key := range keys {
			text = row.Others[key]
			if text != "" {
				delete(row.Others, key)
				break
			}
		}
		return text
	}
	row.File.ID = take("job", "step")
	if row.File.ID != "" {
		row.File.Name = take("name")
	}
	row.Connector = c.known(row.Others["connector"])
	if row.Connector != "" {
		take("connector")
	}
	row.Order = take("order")
	if row.Order != "" {
		take("object") // flags or IDs, where the order's page has the files
	}
	row.Cause = take("cause", "error")
	return row
}
