package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func (a *app) statusCommand() *cobra.Command {
	var only store.Filter
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each connector's counts, and what is down or paused",
		Long: `Say whether the engine runs, how many steps each connector has in each state, which
connectors are down, paused or parked, which files a source leaves lying, and whether alerts
wait to be sent.

DONE counts the files that a source received, and elsewhere the steps that succeeded.`,
		Example: `  waybill status
  waybill status --flow invoices --connector acme
  waybill status --json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "flow", "connector"); err != nil {
				return err
			}
			status, err := call(cmd.Context(), a, reading, api.GetStatus, api.None{})
			if err != nil {
				return err
			}
			status.Connectors = slices.DeleteFunc(status.Connectors, func(c engine.ConnectorStatus) bool { return !only.Names(c.Connector) })
			status.Silences = slices.DeleteFunc(status.Silences, func(s alerts.Silence) bool { return !only.Names(s.Connector) })
			if len(status.Connectors) == 0 && status.Unloaded == "" {
				return a.noConnectorFits(only)
			}
			a.report(status, func() { a.printStatus(status, only) })
			return nil
		},
	}
	a.connectorFlags(cmd, &only)
	return a.reports(cmd)
}

func (a *app) printStatus(s api.Status, only store.Filter) {
	if s.Running {
		a.sayf("Waybill is running as process %d, since %s.", s.PID, a.when(s.Started))
	} else if len(s.Nodes) > 0 {
		a.sayf("Waybill is not running on this node. Start it with: %s", a.command("run"))
	} else {
		a.sayf("Waybill is not running. Start it with: %s", a.command("run"))
	}
	if s.Unloaded != "" {
		a.sayf("The flow file does not load in this shell, so only connectors with unfinished or failed steps are listed. See: %s", a.command("check"))
	}
	a.printNodes(s.Nodes)
	a.sayf("")
	t := a.table("", "CONNECTOR", "TYPE", "DONE", "QUEUED", "SENDING", "RETRYING", "AWAITING ACK", "FAILED", "STATE")
	failed := 0
	for _, c := range s.Connectors {
		done := c.Succeeded
		failed += c.Failed
		if c.Role == flow.RoleSource {
			done = c.Received
		}
		t.row(c.Connector, cmp.Or(c.Type, "-"), count(done), count(c.Queued), count(c.Sending), count(c.Retrying), count(c.AwaitingAck), count(c.Failed), stateOf(c))
	}
	t.end()
	for _, c := range s.Connectors {
		if c.Outage != nil {
			if last := c.Outage.NotTriedSince; last.IsZero() {
				a.sayf("\n%s has been down since %s.", c.Connector, a.when(c.Outage.Since))
			} else {
				a.sayf("\n%s went down at %s, and was not tried since %s. The next file tries it.", c.Connector, a.when(c.Outage.Since), a.when(last))
			}
			a.failure("  ", &c.Outage.Failure)
		}
		if c.CannotStart != nil {
			a.sayf("\n%s cannot start, so it is parked.", c.Connector)
			a.failure("  ", c.CannotStart)
		}
		if c.Paused {
			a.sayf("\n%s is paused. Go on with: %s", c.Connector, a.command("resume %s", c.Connector))
		}
		if !c.QuotaFrees.IsZero() {
			a.sayf("\n%s has used up its quota. Its next step goes at %s.", c.Connector, a.when(c.QuotaFrees))
		}
		if c.Batches != nil {
			a.sayf("\n%s", c.Batches.Describe(a.when))
		}
		if c.Left.Count > 0 {
			a.sayf("\n%s leaves %s lying: %s.", c.Connector, flow.Plural(c.Left.Count, "file"), c.Left)
		}
		if c.Stranded > 0 {
			a.sayf("\n%s has %s stranded before the rename, in the data folder under waiting/%[1]s. Put the connector back, or submit and delete them.",
				c.Connector, flow.Plural(c.Stranded, "upload"))
		}
		if c.Gone() && c.Unfinished()+c.Failed > 0 {
			a.sayf("\n%s is no longer in the flow file, so its steps are parked. Put it back, or run: %s", c.Connector, a.command("cancel --connector %s", c.Connector))
		}
	}
	for _, silence := range s.Silences {
		a.sayf("\nThe alerts of %s are silenced until %s.", silence.Connector, a.when(silence.Until))
	}
	if s.Outbox.Pending > 0 {
		a.sayf("\n%s. The oldest is from %s.", s.Outbox, a.when(s.Outbox.Oldest))
	}
	if failed > 0 || s.Incidents > 0 {
		a.sayf("")
	}
	if failed > 0 {
		only.Status = string(record.Failed)
		a.sayf("%s: %s", flow.Plural(failed, "failed step"), a.command("jobs %s", engine.FilterFlags(only)))
	}
	if s.Incidents > 0 {
		a.sayf("%s: %s", flow.Plural(s.Incidents, "open incident"), a.command("incidents"))
	}
}

func (a *app) printNodes(nodes []engine.Node) {
	if len(nodes) == 0 {
		return
	}
	a.sayf("")
	t := a.table("", "NODE", "JOINED", "STATE")
	for _, n := range nodes {
		state := "running"
		if !n.Alive {
			state = "last seen " + a.when(n.Seen)
		}
		if n.Differs {
			state += "; its flows differ from the oldest node's"
		}
		if n.Self {
			state += " (this node)"
		}
		t.row(n.Name, a.clock(n.Joined), state)
	}
	t.end()
}

func stateOf(c engine.ConnectorStatus) string {
	var words []string
	add := func(word string, holds bool) {
		if holds {
			words = append(words, word)
		}
	}
	add("down", c.Down)
	add("paused", c.Paused)
	add("parked", c.Parked)
	add("disabled", !c.Enabled && !c.Parked)
	add("quota used up", !c.QuotaFrees.IsZero())
	add("has failures", c.Failed > 0 && words == nil)
	add("retrying", c.Retrying > 0 && words == nil)
	state := cmp.Or(strings.Join(words, ", "), "ok")
	if c.Batched > 0 {
		state += ", " + count(c.Batched) + " batched"
	}
	if c.Left.Count > 0 {
		state += ", " + flow.Plural(c.Left.Count, "file") + " left"
	}
	return state
}
