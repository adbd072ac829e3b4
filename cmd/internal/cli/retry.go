package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	shownResults = 20
	forceUsage   = "go ahead although the deadline has passed; with a step's own ID, also let a repeat through"
)

// A stepAction is a retry, a confirm, a cancel or a replay.
type stepAction struct {
	*app
	endpoint   api.Endpoint[engine.Request, engine.Answer]
	verb, done string
	request    engine.Request
	yes        bool
}

func (a *app) retryCommand() *cobra.Command {
	o := &stepAction{app: a, endpoint: api.Retry, verb: "retry", done: "Retried"}
	cmd := o.withFilters(&cobra.Command{
		Use:   "retry ID... | FILTERS",
		Short: "Try failed or waiting steps again, now",
		Long: `Start a new cycle of attempts, with the same bytes under the same operation ID.

The ID of a job takes its failed and waiting steps, and leaves alone what was
delivered. A canceled step is retried only by its own ID. Filters select steps;
if they select more than one, you are asked first, and only the steps that you
were shown are taken. Beside the IDs of jobs, filters choose among their steps.`,
		Example: `  waybill retry 019b7d4e-52a1-7c3e-8000-000004000000
  waybill retry --connector acme --status failed --dry-run
  waybill retry --connector acme --status failed --yes`,
	})
	cmd.Flags().BoolVar(&o.request.Force, "force", false, forceUsage)
	return cmd
}

func (a *app) confirmCommand() *cobra.Command {
	o := &stepAction{app: a, endpoint: api.Confirm, verb: "confirm", done: "Confirmed"}
	return o.withFilters(&cobra.Command{
		Use:   "confirm ID... | FILTERS",
		Short: "Record that the partner has a file whose outcome is unknown",
		Long: `Record your word that the partner has the file. Nothing is sent: the step succeeds,
and its blue path goes on. A file that was held back at its source ends there.

The ID of a job and filters take only failed steps that may have been delivered.
Confirm any other by its own ID. If filters select more than one step, you are
asked first.`,
		Example: `  waybill confirm 019b7d4e-52a1-7c3e-8000-000004000001 --note "Ann at Acme has it"
  waybill confirm --connector acme --status failed --dry-run`,
	})
}

func (a *app) cancelCommand() *cobra.Command {
	o := &stepAction{app: a, endpoint: api.Cancel, verb: "cancel", done: "Canceled"}
	return o.withFilters(&cobra.Command{
		Use:   "cancel ID... | FILTERS",
		Short: "Stop steps on purpose, or dismiss their failure",
		Long: `End unfinished steps, or dismiss failed ones. No red path is taken and no alert
is raised; the job's other steps go on. To undo it, retry the step by its own ID.

Filters select steps; if they select more than one, you are asked first.`,
		Example: `  waybill cancel 019b7d4e-52a1-7c3e-8000-000004000000 --note "sent by mail instead"
  waybill cancel --name 'test-*' --status failed --yes`,
	})
}

func (a *app) replayCommand() *cobra.Command {
	o := &stepAction{app: a, endpoint: api.Replay, verb: "replay", done: "Replayed"}
	cmd := o.withFlags(&cobra.Command{
		Use:   "replay STEP...",
		Short: "Send a finished step again, as a new delivery",
		Long: `Send a finished step again under a new operation ID, so that the partner takes it
as a new delivery. For a step that failed you want "waybill retry".`,
		Example: `  waybill replay 019b7d4e-52a1-7c3e-8000-000004000001 --note "the partner lost it"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if o.request.Order != "" {
				return nil
			}
			return takes(true, "the ID of a step, as `waybill show JOB` lists them")(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	})
	cmd.Flags().BoolVar(&o.request.Force, "force", false, forceUsage)
	return cmd
}

func (o *stepAction) withFilters(cmd *cobra.Command) *cobra.Command {
	flags := o.filterFlags(cmd)
	cmd.Args, cmd.ValidArgsFunction = takes(true), o.completeJobs
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		o.request.Filter, err = o.filter(cmd, flags)
		if err != nil {
			return err
		}
		return o.run(cmd.Context(), args)
	}
	return o.withFlags(cmd)
}

func (o *stepAction) withFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&o.request.DryRun, "dry-run", false, "only list what would be done")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&o.request.Note, "note", "", "`TEXT` that says why, for the record")
	cmd.Flags().BoolVar(&o.request.Prepare, "prepare", false, "store the steps as an order to confirm later, and change none")
	cmd.Flags().StringVar(&o.request.Order, "order", "", "confirm the prepared order with this `ID`; it is carried out once")
	cmd.Flags().StringVar(&o.request.Key, "key", "", "your own `NAME` for this request, so that running it again does nothing twice")
	return o.reports(cmd)
}

func (o *stepAction) run(ctx context.Context, ids []string) error {
	o.request.IDs = ids
	request := o.request
	onlyShows := request.DryRun || request.Prepare
	if len(ids) == 0 && request.Order == "" && !o.yes && !onlyShows {
		order, err := o.ask(ctx)
		if err != nil {
			return err
		}
		request = engine.Request{Order: order}
	} else if request.Order == "" && request.Key == "" && !onlyShows {
		request.Key = rand.Text()
	}
	answer, err := o.send(ctx, request)
	if err != nil {
		return err
	}
	o.report(answer, func() { o.print(answer) })
	if answer.Changed == 0 {
		o.warnOfUnknownNames(ctx, o.request.Filter)
		return exitFailed
	}
	return nil
}

// send says, if it fails, whether anything may have been done.
func (o *stepAction) send(ctx context.Context, r engine.Request) (answer engine.Answer, err error) {
	sent := false
	err = o.withClient(ctx, writing, func(c *api.Client) error {
		sent = true
		answer, err = o.endpoint.Call(ctx, c, r)
		return err
	})
	_, answered := errors.AsType[*api.Error](err)
	switch {
	case err == nil || answered:
	case !sent || r.DryRun || r.Prepare:
		o.notef("Nothing was done.")
	case r.Order != "":
		o.notef("No answer came, so it may have been done. This finds out, and does nothing twice: %s", o.command("%s --order %s", o.verb, r.Order))
	default:
		o.notef("No answer came, so it may have been done. To find out, run the same command with --key %s, which does nothing twice.", r.Key)
	}
	return answer, err
}

// ask prepares an order and returns its ID, having asked if it changes more than one step.
func (o *stepAction) ask(ctx context.Context) (order string, err error) {
	request := o.request
	request.Prepare = true
	answer, err := o.send(ctx, request)
	if err != nil || answer.Changed <= 1 || answer.State != store.OrderOpen {
		return answer.Order, err
	}
	steps := flow.Plural(answer.Changed, "step")
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", usagef("this would %s %s; add --yes to go ahead, or --dry-run to list them", o.verb, steps)
	}
	aside := *o.app
	aside.out = o.err
	aside.printResults(answer.Results, answer.Changed, false)
	for _, note := range answer.Notes {
		aside.sayf("%s", note)
	}
	fmt.Fprintf(o.err, "%s%s %s? [y/N] ", strings.ToUpper(o.verb[:1]), o.verb[1:], steps)
	if reply, _ := readLine(ctx); slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(reply))) {
		return answer.Order, nil
	}
	o.notef("Nothing was changed.")
	return "", exitFailed
}

func (o *stepAction) print(answer engine.Answer) {
	steps := flow.Plural(answer.Changed, "step")
	unconfirmed := answer.Order == "" || answer.State == store.OrderOpen
	if !unconfirmed && (answer.Repeated || o.request.DryRun || o.request.Prepare) {
		o.sayf("Order %s was confirmed before, and nothing was done twice.", answer.Order)
	}
	switch {
	case answer.Changed > 0 && unconfirmed:
		o.sayf("Would %s %s:", o.verb, steps)
	case answer.Changed > 0:
		o.sayf("%s %s:", o.done, steps)
	case answer.Refused == 0 && o.request.Order != "":
		o.sayf("Nothing to %s: the order has no steps.", o.verb)
	case answer.Refused == 0:
		o.sayf("Nothing to %s: no %s matches %s.", o.verb, o.candidates(), engine.FilterFlags(o.request.Filter))
	}
	o.printResults(answer.Results, answer.Changed, false)
	if answer.Refused > 0 {
		o.sayf("Cannot %s:", o.verb)
		o.printResults(answer.Results, answer.Refused, true)
	}
	for _, note := range answer.Notes {
		o.sayf("%s", note)
	}
	if answer.State == store.OrderOpen && answer.Changed > 0 {
		o.sayf("Nothing is changed yet. To %s just these: %s", o.verb, o.command("%s --order %s", o.verb, answer.Order))
	}
}

// candidates names the steps among which the filter chooses.
func (o *stepAction) candidates() string {
	switch {
	case o.request.Filter.Status != "":
		return "step"
	case o.verb == "confirm":
		return "failed step"
	case o.verb == "retry":
		return "failed or waiting step"
	}
	return "failed or unfinished step"
}

// printResults lists the first of either the refused or the changed steps.
func (a *app) printResults(results []engine.Result, total int, refused bool) {
	results = slices.DeleteFunc(slices.Clone(results), func(r engine.Result) bool { return (r.Refusal != "") != refused })
	results = results[:min(len(results), shownResults)]
	t := a.table("  ")
	for _, r := range results {
		cells := []any{r.ID}
		for _, cell := range []string{string(r.Connector), display.Name(r.Name), cmp.Or(r.Refusal, r.Note, string(r.State))} {
			if cell != "" {
				cells = append(cells, cell)
			}
		}
		t.row(cells...)
	}
	t.end()
	if total > len(results) {
		a.sayf("  … and %s more", count(total-len(results)))
	}
}
