package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/server"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/cmd/internal/winservice"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

// crashFile, in the data folder, gets what Go prints as it crashes. A service has no terminal for that.
const crashFile = "crash.log"

func (a *app) serviceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "service",
		Short: "Install or remove the Windows service",
		Args:  noArguments,
		RunE:  func(*cobra.Command, []string) error { return usagef("say what to do: install or uninstall") },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "install",
		Short: "Have Windows run the flows from each boot on",
		Long: `Check the flow file, and install a service that runs it with this copy of Waybill.
The service starts at boot, is restarted after a crash, and writes to the Event Log.
It runs as NT SERVICE\Waybill, which needs rights to the folders that the flows use.
Run this as an administrator.`,
		Example: `  waybill service install -c C:\ProgramData\Waybill\flows.yaml
  net start Waybill`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return a.installService() },
	}, &cobra.Command{
		Use:     "uninstall",
		Short:   "Stop the service and remove it",
		Long:    "Stop the service and remove it. The flow file and the data folder stay.",
		Example: "  waybill service uninstall",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := winservice.Uninstall(cmd.Context()); err != nil {
				return err
			}
			a.sayf("Removed the service. The flow file and the data folder are kept.")
			return nil
		},
	}, &cobra.Command{
		Use:    "run",
		Short:  "Be the service; only Windows calls this",
		Hidden: true,
		Args:   noArguments,
		RunE:   func(cmd *cobra.Command, _ []string) error { return winservice.Run(cmd.Context(), a.runAsService) },
	})
	return cmd
}

func (a *app) installService() error {
	flowFile, err := filepath.Abs(a.flowFile)
	if err != nil {
		return err
	}
	prepare := func() error {
		cfg, _, err := service.Load(flowFile, a.types)
		if err != nil {
			return err
		}
		// The service's account may have no right to make the folder.
		return localfile.MkdirPrivate(cfg.Site.Data)
	}
	if err := winservice.Install(prepare, "service", "run", "-c", flowFile); err != nil {
		return err
	}
	a.sayf("Installed the service %s, which runs %s from each boot on.", winservice.Name, flowFile)
	a.sayf("It will not see the variables of this shell, so keep secrets in files, as ${file:NAME}.")
	a.sayf("Let the account %s read that file and change the flows' folders. Then start it:\n", winservice.Account)
	a.sayf("  net start %s", winservice.Name)
	return nil
}

func (a *app) runAsService(ctx context.Context, log io.Writer) (err error) {
	// Windows starts a service in its own system folder.
	if err := os.Chdir(filepath.Dir(a.flowFile)); err != nil {
		return err
	}
	cfg, warnings, err := service.LoadToRun(a.flowFile, a.types)
	if err != nil {
		return err
	}
	s, err := server.Open(ctx, cfg, service.Options{Types: a.types, Terminal: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := keepCrashes(cfg.Site.Data); err != nil {
		return err
	}
	s.Warn(warnings)
	return serve(ctx, s, nil, false)
}

func keepCrashes(data string) error {
	file, err := os.OpenFile(filepath.Join(data, crashFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}
