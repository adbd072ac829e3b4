package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/notify"
)

func (a *app) incidentsCommand() *cobra.Command {
	var query api.IncidentsQuery
	cmd := &cobra.Command{
		Use:   "incidents",
		Short: "List what is wrong now, grouped by cause",
		Long: `List the open incidents: failed files grouped by connector and cause, and trouble
such as a source that cannot poll or a file that never came.`,
		Example: `  waybill incidents
  waybill incidents --resolved 24h`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := call(cmd.Context(), a, reading, api.ListIncidents, query)
			if err != nil {
				return err
			}
			a.report(list.Incidents, func() {
				if len(list.Incidents) == 0 {
					a.sayf("No open incidents.")
				}
				for i, incident := range list.Incidents {
					if i > 0 {
						a.sayf("")
					}
					a.printIncident(incident)
				}
			})
			return nil
		},
	}
	cmd.Flags().StringVar(&query.Resolved, "resolved", "", "also list those resolved within this `DURATION`")
	return a.reports(cmd)
}

func (a *app) printIncident(i alerts.Incident) {
	const indent = "  "
	tone := strings.ToUpper(i.Severity)
	if !i.Open() {
		tone = string(notify.Resolved)
	}
	a.sayf("[%s] %s: %s", tone, cmp.Or(i.Connector, "Waybill"), i.Summary)
	a.fact(indent, "Since", a.when(i.Opened))
	a.fact(indent, "Cause", i.AllCauses())
	if i.Class != "" && i.Kind == "" {
		a.fact(indent, "Class", string(i.Class))
	}
	if len(i.Names) > 0 {
		names := strings.Join(i.Names, ", ")
		all := i.Total
		if i.Selection.Incident != "" {
			all = i.Failed
		}
		if more := all - len(i.Names); more > 0 && (i.Selection.Incident != "" || len(i.Names) == notify.MaxNames) {
			names += " and " + count(more) + " earlier"
		}
		// Other trouble names recipients, users and the like too.
		label := "Names"
		if i.Noun != "" {
			label = strings.ToUpper(i.Noun[:1]) + i.Noun[1:] + "s"
		}
		a.fact(indent, label, flow.Line(names))
	}
	if !i.Open() {
		a.fact(indent, "Resolved", a.when(i.Resolved))
		return
	}
	if i.Kind != "" {
		a.fact(indent, "Fix", i.Advice().String())
	} else {
		a.fact(indent, "Fix", notify.Mend(i.Class, i.Advice()))
		verb, label := "retry", "Retry"
		if i.Next.Malformed {
			verb, label = "cancel", "Dismiss"
		} else if i.Class == flow.Expired {
			verb = "retry --force"
		} else if i.Next.OneByOne || i.Next.MayBeSecondCopy() {
			verb, label = "deliveries", "List"
		}
		if i.Failed > i.Retrying {
			a.fact(indent, label, a.command("%s --connector %s --status failed --class %s --incident %s", verb, i.Connector, i.Class, i.ID))
		}
	}
	if i.Silence != nil {
		a.fact(indent, "Silenced", "until "+a.when(i.Silence.Until))
	}
}
