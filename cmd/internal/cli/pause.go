package cli

import (
	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pauseOrResume(api.Pause, &cobra.Command{
		Use:   "pause FLOW/CONNECTOR",
		Short: "Hold a connector; its files wait",
		Long: `Hold a connector until "waybill resume", across restarts. Its steps wait, at no cost
in attempts, and those being sent end as they will. A paused source takes nothing.`,
		Example: "  waybill pause invoices/acme",
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pauseOrResume(api.Resume, &cobra.Command{
		Use:     "resume FLOW/CONNECTOR",
		Short:   "End a pause",
		Example: "  waybill resume invoices/acme",
	})
}

func (a *app) pauseOrResume(e api.Endpoint[api.ConnectorRequest, engine.ConnectorStatus], cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(false, aConnector), a.completeConnector(cobra.ShellCompDirectiveNoFileComp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := call(cmd.Context(), a, writing, e, api.ConnectorRequest{Connector: flow.Address(args[0])})
		if err != nil {
			return err
		}
		a.report(c, func() {
			if c.Paused {
				a.sayf("%s is paused. Its files wait until: %s", c.Connector, a.command("resume %s", c.Connector))
				if c.Deadline != nil {
					a.sayf("%s", c.Deadline.Warning(a.when))
				}
			} else if !c.Enabled {
				a.sayf("%s is resumed, but stays off while the flow file has `enabled: false`.", c.Connector)
			} else {
				a.sayf("%s is resumed.", c.Connector)
			}
		})
		return nil
	}
	return a.reports(cmd)
}
