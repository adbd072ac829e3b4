package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/when"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// filters are the flags that select jobs and steps.
type filters struct {
	store.Filter
	since, until string
}

func (a *app) filterFlags(cmd *cobra.Command) *filters {
	f, flags := new(filters), cmd.Flags()
	flags.SortFlags = false
	choiceFlag(cmd, &f.Status, "status", "a step's state", store.Statuses()...)
	a.connectorFlags(cmd, &f.Filter)
	choiceFlag(cmd, &f.Class, "class", "the failure's class", flow.Classes()...)
	flags.StringVar(&f.Name, "name", "", "the file's name, or a `GLOB` such as 'inv-*.xml', in any letter case")
	flags.StringVar(&f.Search, "search", "", "`WORDS` that a name holds, in any order, or the ID of a job or step")
	flags.StringVar(&f.Ref, "ref", "", "the partner's `ID` for it, such as an AS2 Message-ID, or an item's key")
	flags.StringVar(&f.Batch, "batch", "", "the members of the batch whose job has this `ID`")
	flags.StringVar(&f.Incident, "incident", "", "the steps that are in the incident with this `ID` now")
	flags.StringVar(&f.since, "since", "", "received at or after `WHEN`: 2h (ago), 09:00 (today), 2027-01-31, '2027-01-31 09:00' or RFC 3339")
	flags.StringVar(&f.until, "until", "", "received up to `WHEN`; a date includes its whole day")
	for _, name := range []string{"name", "search", "ref", "batch", "incident", "since", "until"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
	return f
}

// connectorFlags adds the filters that choose connectors.
func (a *app) connectorFlags(cmd *cobra.Command, f *store.Filter) {
	cmd.Flags().StringVar(&f.Flow, "flow", "", "the flow's `NAME`")
	cmd.Flags().StringVar(&f.Connector, "connector", "", "the connector's `NAME`, or flow/name")
	_ = cmd.RegisterFlagCompletionFunc("flow", a.completeNames(flow.Address.Flow))
	_ = cmd.RegisterFlagCompletionFunc("connector", a.completeNames(address))
}

// refuseEmpty keeps an unset shell variable from widening what a command acts on.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return usagef("--%s is empty", name)
		}
	}
	return nil
}

func (a *app) noConnectorFits(f store.Filter) error {
	return usagef("no connector fits %s; see their names with: %s", engine.FilterFlags(f), a.command("status"))
}

// filter reads the flags' times in the flow file's zone.
func (a *app) filter(cmd *cobra.Command, f *filters) (filter store.Filter, err error) {
	if err := refuseEmpty(cmd, "flow", "connector", "name", "search", "ref", "batch", "incident", "since", "until"); err != nil {
		return filter, err
	}
	if _, err := a.locate(); err != nil {
		return filter, err
	}
	filter, now := f.Filter, time.Now().In(a.zone)
	filter.Since, err = when.Parse(f.since, now, false)
	if err != nil {
		return filter, usagef("--since: %w", err)
	}
	filter.Until, err = when.Parse(f.until, now, true)
	if err != nil {
		return filter, usagef("--until: %w", err)
	}
	if !filter.Until.IsZero() && filter.Until.Before(filter.Since) {
		return filter, usagef("--since %s is later than --until %s", a.clock(filter.Since), a.clock(filter.Until))
	}
	return filter, nil
}

// warnOfUnknownNames keeps a mistyped name from passing for "nothing has failed".
func (a *app) warnOfUnknownNames(ctx context.Context, f store.Filter) {
	if f.Flow == "" && f.Connector == "" {
		return
	}
	status, err := call(ctx, a, reading, api.GetStatus, api.None{})
	if err == nil && status.Unloaded == "" && !slices.ContainsFunc(status.Connectors, func(c engine.ConnectorStatus) bool { return f.Names(c.Connector) }) {
		named := engine.FilterFlags(store.Filter{Flow: f.Flow, Connector: f.Connector})
		a.notef("No connector fits %s. See their names with: %s", named, a.command("status"))
	}
}
