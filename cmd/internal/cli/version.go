package cli

import (
	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/service"
)

func (a *app) versionCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArguments,
		Run: func(*cobra.Command, []string) {
			b := service.ThisBuild()
			a.report(b, func() { a.sayf("waybill %s (%s, %s, store format %d)", b.Version, b.Go, b.Platform, b.StoreFormat) })
		},
	})
}
