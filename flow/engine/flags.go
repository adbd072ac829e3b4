package engine

import (
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow/store"
)

// FilterFlags writes a filter as the command-line flags that make it. The record of operators' actions
// keeps it in that form, whichever surface the order came from.
func FilterFlags(f store.Filter) string {
	var flags []string
	add := func(flag, value string) {
		if value != "" {
			flags = append(flags, "--"+flag, value)
		}
	}
	addTime := func(flag string, t time.Time) {
		if !t.IsZero() {
			add(flag, t.Format(time.RFC3339))
		}
	}
	add("status", f.Status)
	add("flow", f.Flow)
	add("connector", f.Connector)
	add("class", string(f.Class))
	add("name", f.Name)
	add("search", f.Search)
	add("ref", f.Ref)
	add("job", f.Job)
	add("batch", f.Batch)
	add("incident", f.Incident)
	addTime("since", f.Since)
	addTime("until", f.Until)
	return strings.Join(flags, " ")
}
