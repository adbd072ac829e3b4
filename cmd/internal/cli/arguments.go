package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/notify"
)

// takes checks a command's arguments against their descriptions. With more, the last may repeat.
func takes(more bool, what ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(what):
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(what[len(args):], " and "))
		case len(args) > len(what) && !more:
			return fmt.Errorf("unexpected argument %q; the usage is: %s", args[len(what)], cmd.UseLine())
		case slices.Contains(args, ""):
			return fmt.Errorf("an argument of %s is empty", cmd.Name())
		}
		return nil
	}
}

var noArguments = takes(false)

const (
	aConnector = "a connector, written as flow/name"
	anID       = "the ID of a job or a step, as `waybill jobs` lists them"
)

// parent makes a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

// A choice is a flag with a fixed set of values.
type choice[T ~string] struct {
	value   *T
	choices []string
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	c := choice[T]{value: value}
	for _, word := range choices {
		c.choices = append(c.choices, string(word))
	}
	cmd.Flags().Var(c, name, usage+": "+strict.Or(c.choices))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) String() string { return string(*c.value) }
func (choice[T]) Type() string     { return "WORD" }

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.choices, text) {
		return fmt.Errorf("use %s", strict.Or(c.choices))
	}
	*c.value = T(text)
	return nil
}

// completeNames completes some part of each connector's address.
func (a *app) completeNames(part func(flow.Address) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if cfg, _, err := service.Load(a.flowFile); err == nil {
			for _, node := range cfg.Nodes {
				names = append(names, part(node.Address))
			}
		} else if status, err := call(cmd.Context(), a, reading, api.GetStatus, api.None{}); err == nil {
			for _, c := range status.Connectors {
				names = append(names, part(c.Connector))
			}
		}
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func address(a flow.Address) string { return string(a) }

// completeConnector completes a first argument that is a connector, and leaves the others to rest.
func (a *app) completeConnector(rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return a.completeNames(address)(cmd, args, prefix)
	}
}

func (a *app) completeJobs(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	page, _ := call(cmd.Context(), a, reading, api.ListJobs, api.JobsQuery{})
	for _, job := range page.Jobs {
		ids = append(ids, cobra.CompletionWithDesc(job.ID, fmt.Sprintf("%s, %s", notify.Name(job.Name), job.Status)))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
