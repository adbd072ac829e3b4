package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow/engine"
)

func (a *app) countersCommand() *cobra.Command {
	cmd := a.reports(&cobra.Command{
		Use:   "counters",
		Short: "List or set sequence and control numbers",
		Long: `List each counter with the number that it gives next. A counter appears once it has been
used or set. One that belongs to a connector has that connector's address as its name.`,
		Example: "  waybill counters\n  waybill counters set payments/bank --next 4712",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := call(cmd.Context(), a, reading, api.ListCounters, api.None{})
			if err != nil {
				return err
			}
			a.report(all, func() {
				if len(all) == 0 {
					a.sayf("No counter has been used yet.")
					return
				}
				t := a.table("", "COUNTER", "NEXT")
				for _, c := range all {
					t.row(c.Name, c.Next)
				}
				t.end()
			})
			return nil
		},
	})
	cmd.AddCommand(a.setCounterCommand())
	return cmd
}

func (a *app) setCounterCommand() *cobra.Command {
	var change engine.CounterChange
	cmd := a.reports(&cobra.Command{
		Use:   "set COUNTER --next NUMBER",
		Short: "Have a counter go on from another number",
		Long: `Set the number that a counter gives next, as when Waybill takes over from another system.
This works before its first use too. Steps that have drawn their numbers keep them.`,
		Example: "  waybill counters set payments/bank --next 4712",
		Args:    takes(false, "a counter"),
		RunE: func(cmd *cobra.Command, args []string) error {
			change.Name = args[0]
			c, err := call(cmd.Context(), a, writing, api.SetCounter, change)
			if err == nil {
				a.report(c, func() { a.sayf("The next number of %s is %s.", c.Name, strconv.FormatInt(c.Next, 10)) })
			}
			return err
		},
	})
	cmd.Flags().Int64Var(&change.Next, "next", 0, "the `number` to give next")
	cmd.Flags().BoolVar(&change.Force, "force", false, "allow a lower number, which may have been used, or an unknown name")
	return cmd
}
