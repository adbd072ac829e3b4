//go:build !windows

package alerts

import (
	"context"
	"errors"
	"os"
)

func writeLocalLog(ctx context.Context, a Alert) error {
	for _, socket := range []string{"/dev/log", "/var/run/syslog", "/var/run/log"} {
		if _, err := os.Stat(socket); err == nil {
			return writeSyslog(ctx, "unix://"+socket, a)
		}
	}
	return errors.New("this machine has no syslog socket; start a syslog service, or set alerts.system_log.address")
}
