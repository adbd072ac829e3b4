package alerts

import (
	"context"

	"golang.org/x/sys/windows/svc/eventlog"

	"github.com/waybill-flow/waybill/notify"
)

const eventSource = "Waybill"

func writeLocalLog(_ context.Context, a Alert) error {
	// This fails once the source exists, and without an administrator's rights. Events are logged
	// either way; without the source, Event Viewer puts a remark before their text.
	_ = eventlog.InstallAsEventCreate(eventSource, eventlog.Error|eventlog.Warning|eventlog.Info)
	log, err := eventlog.Open(eventSource)
	if err != nil {
		return err
	}
	defer log.Close()
	text := a.Letter.Subject + "\n\n" + chatText(a.Letter)
	switch a.Letter.Tone {
	case notify.Failed:
		return log.Error(1, text)
	case notify.Warning:
		return log.Warning(2, text)
	}
	return log.Info(3, text)
}
