package cli

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/applog"
	"github.com/waybill-flow/waybill/cmd/internal/server"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
)

func (a *app) runCommand() *cobra.Command {
	var once, watch bool
	opts := service.Options{Types: a.types}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the flows",
		Long: `Run the flows until Ctrl-C or SIGTERM. Stopping loses nothing and costs no attempt.

SIGHUP reloads the flow file. If the new one has errors, the old flows run on.

A connector that lacks its key, certificate or variable is parked with an alert, and
the others start.

With --once, take what the sources hold now, work it to the end (waiting out
retries and acks), send the mail, and exit 1 if anything failed. Files that
wait at an ack.wait, or in a batch that is not due, are left for a
later run.`,
		Example: `  waybill run
  waybill run --watch --log-level debug
  waybill run --once -c /etc/waybill/flows.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			hangUps := make(chan os.Signal, 1)
			signal.Notify(hangUps, syscall.SIGHUP)
			// A reader of the log that goes away must not take the engine with it.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			cfg, warnings, err := service.LoadToRun(a.flowFile, a.types)
			if err != nil {
				return err
			}
			opts.Terminal = a.err
			s, err := server.Open(cmd.Context(), cfg, opts)
			if err != nil {
				return err
			}
			defer func() {
				if closeErr := s.Close(); closeErr != nil {
					err = closeErr
				}
			}()
			s.Warn(warnings)
			if once {
				return a.runOnce(cmd.Context(), s)
			}
			return serve(cmd.Context(), s, hangUps, watch)
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "work what is there now to the end, then exit")
	cmd.Flags().BoolVar(&watch, "watch", false, "reload whenever the flow file changes")
	cmd.Flags().BoolVar(&a.json, "json", false, "print the summary of --once as JSON")
	choiceFlag(cmd, &opts.Log.Level, "log-level", "overrides the flow file's log.level", applog.Levels()...)
	choiceFlag(cmd, &opts.Log.Format, "log-format", "overrides the flow file's log.format", "text", "json")
	cmd.MarkFlagsMutuallyExclusive("once", "watch")
	return cmd
}

func serve(ctx context.Context, s *server.Server, hangUps <-chan os.Signal, watch bool) error {
	if err := s.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := tellSystemd(); err != nil {
		s.Log.Warn("cannot tell systemd that Waybill is ready", "error", err)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { s.Revive(ctx) })
	if watch {
		watching.Go(func() { s.Watch(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-hangUps:
			_, _ = s.Reload(ctx, "SIGHUP", false) // a failure is logged and alerted
		}
	}
}

// tellSystemd ends the start of a unit of Type=notify, as sd_notify(3) does.
func tellSystemd() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "READY=1")
	return errors.Join(err, conn.Close())
}

func (a *app) runOnce(ctx context.Context, s *server.Server) error {
	sum, err := s.RunOnce(ctx)
	if errors.Is(err, context.Canceled) {
		a.notef("Stopped before the end. Nothing is lost: the next run goes on from here.")
		return exitFailed
	} else if err != nil {
		return err
	}
	a.report(sum, func() {
		a.sayf("%s received; %s succeeded, %d failed.", flow.Plural(sum.Received, "file"), flow.Plural(sum.Succeeded, "step"), sum.Failed)
		if sum.Failed > 0 {
			a.sayf("Failed files are kept. See them with: %s", a.command("jobs --status failed"))
		}
		others := sum.Unfinished
		for _, at := range sum.Awaiting {
			others -= at.Steps
			a.sayf("%s still waiting for an answer at %s. A later run reads it.", flow.Plural(at.Steps, "file"), at.Connector)
		}
		for _, waiting := range sum.Batches {
			others -= waiting.Open.Files + waiting.Undelivered
			a.sayf("%s", waiting.Describe(a.when))
		}
		if others > 0 {
			a.sayf("%s still waiting. See why with: %s", flow.Plural(others, "step"), a.command("status"))
		}
		for _, source := range sum.Unpolled {
			a.sayf("%s could not look for files. See why with: %s", source, a.command("status"))
		}
		for _, source := range sum.Paused {
			a.sayf("%s is paused, and took no files. To go on, run: %s", source, a.command("resume %s", source))
		}
		for _, connector := range sum.Parked {
			a.sayf("%s could not start. See why with: %s", connector, a.command("check"))
		}
		if sum.Unsent != "" {
			a.sayf("%s. The next run tries again.", sum.Unsent)
		}
	})
	if !sum.OK() {
		return exitFailed
	}
	return nil
}
