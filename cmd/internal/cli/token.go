package cli

import (
	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/service"
)

func (a *app) tokenCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "token",
		Short: "Print the token for the console and the API",
		Long: `Print the token that the console, the API and /metrics take. It is kept in the
file "token" in the data folder. To change it, remove that file and restart Waybill.`,
		Example: `  curl -H "Authorization: Bearer $(waybill token)" http://127.0.0.1:8470/api/v1/status`,
		Args:    noArguments,
		RunE: func(*cobra.Command, []string) error {
			at, err := a.locate()
			if err != nil {
				return err
			}
			token, err := service.Token(at.Data)
			if err == nil {
				a.report(map[string]string{"token": token}, func() { a.sayf("%s", token) })
			}
			return err
		},
	})
}
