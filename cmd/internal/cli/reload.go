package cli

import (
	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
)

func (a *app) reloadCommand() *cobra.Command {
	var request api.ReloadRequest
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Make the running engine take the changed flow file",
		Long: `Make the running engine read its flow file again, with its own environment. No request
is dropped and unchanged connectors are not disturbed. If the file has errors, the
old flows run on.`,
		Example: `  waybill reload --dry-run
  waybill reload`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := call(cmd.Context(), a, reading, api.Reload, request)
			if err == nil {
				a.report(r, func() { a.printReload(r, request.DryRun) })
			} else if api.AsError(err).Code == api.BadFlowFile {
				a.notef("Not reloaded; the flows run on as they were.")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would change, and which waiting steps it touches")
	return a.reports(cmd)
}

func (a *app) printReload(r service.Reloaded, dryRun bool) {
	for _, warning := range r.Warnings {
		a.sayf("%s", warning)
	}
	lead := "Reloaded, which changed"
	if dryRun {
		lead = "A reload would change"
	}
	switch {
	case len(r.Changes) > 0:
		a.sayf("%s %s:", lead, flow.Plural(len(r.Changes), "connector"))
	case r.Same:
		a.sayf("%s nothing.", lead)
	default:
		a.sayf("%s only settings outside the connectors.", lead)
	}
	t := a.table("  ")
	for _, c := range r.Changes {
		t.row(c.Kind, c.Connector, describeChange(c))
	}
	t.end()
	for _, setting := range r.Settings {
		a.sayf("  %s", setting)
	}
	for _, c := range r.Changes {
		if c.Forgets != "" {
			a.sayf("What %s remembers is forgotten: %s.", c.Connector, c.Forgets)
		}
		if c.Leaves != "" {
			a.sayf("%s leaves files that it had taken and was still watching: %s.", c.Connector, c.Leaves)
		}
		if c.Hint != "" {
			a.sayf("%s: %s", c.Connector, c.Hint)
		}
	}
}

func describeChange(c engine.Change) string {
	steps := flow.Plural(c.Unfinished, "unfinished step")
	switch {
	case c.Unfinished == 0:
		steps = "no unfinished steps"
	case c.Kind == engine.Removed:
		steps += ", parked until the name returns"
	default:
		steps += ", going on under the new settings"
	}
	if c.Kind == engine.Renamed {
		return "was " + string(c.From) + ", and keeps its memory; " + steps
	}
	return steps
}
