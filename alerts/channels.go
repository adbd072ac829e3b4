package alerts

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/notify"
)

// The names of the sinks.
const (
	SinkMail      = "mail"
	SinkWebhook   = "webhook"
	SinkSystemLog = "system_log"
	SinkHeartbeat = "heartbeat"
)

const (
	mailTimeout = time.Minute      // of silence from the server
	sinkTimeout = 15 * time.Second // for a whole try at any other sink
	// lateAfter is the delay in the outbox from which a mail says that it is late.
	lateAfter = 5 * time.Minute
)

// settings is one version of the flow file, as the sink uses it.
type settings struct {
	*config.Alerts
	cfg *config.Config
	// names translate between the addresses in cfg and the IDs in the store.
	names    rules.Names
	channels []channel
	// reports is the sink of the scheduled reports, if there are any.
	reports channel
	secrets *flow.Redactor
}

// A channel is one sink that alerts leave by.
type channel struct {
	name  string
	hears func(Alert) bool
	// send makes one try. A failure that is an Outage would strike the other alerts too.
	send func(ctx context.Context, e *Envelope, now time.Time) error
}

func newSettings(cfg *config.Config) *settings {
	s := &settings{Alerts: cfg.Alerts, cfg: cfg}
	if s.Alerts == nil {
		s.Alerts = &config.Alerts{GroupWait: 10 * time.Second, GroupInterval: 5 * time.Minute}
	}
	if cfg.Site.SMTP != nil {
		s.channels = append(s.channels, s.mailChannel())
	}
	if hook := s.Webhook; hook != nil {
		s.channels = append(s.channels, channel{
			SinkWebhook,
			func(a Alert) bool { return a.matches(hook.AlertFilter) },
			func(ctx context.Context, e *Envelope, _ time.Time) error { return postWebhook(ctx, hook, e.Alert) },
		})
	}
	if s.SystemLog.On() {
		s.channels = append(s.channels, channel{
			SinkSystemLog,
			func(Alert) bool { return true },
			func(ctx context.Context, e *Envelope, _ time.Time) error {
				return writeSystemLog(ctx, s.SystemLog.Address, e.Alert)
			},
		})
	}
	s.secrets = flow.NewRedactor(cfg.Secrets)
	return s
}

func (s *settings) mask(text string) string { return s.secrets.Replace(text) }

// channel returns the sink of a name, or one that hears nothing.
func (s *settings) channel(name string) channel {
	if name == s.reports.name {
		return s.reports
	}
	if i := slices.IndexFunc(s.channels, func(c channel) bool { return c.name == name }); i >= 0 {
		return s.channels[i]
	}
	return channel{name: name, hears: func(Alert) bool { return false }}
}

func (s *settings) mailChannel() channel {
	client := notify.NewClient(*s.cfg.Site.SMTP)
	client.IdleTimeout = mailTimeout
	return channel{
		SinkMail,
		func(a Alert) bool { return len(s.recipients(a)) > 0 },
		func(ctx context.Context, e *Envelope, now time.Time) error {
			m := notify.Mail{ID: e.Alert.ID, Thread: e.Alert.Thread, Date: e.Alert.At, To: e.To, Letter: e.Alert.Letter, Attachments: e.attached}
			if delay := now.Sub(m.Date); delay >= lateAfter {
				m.Letter.Facts = append(slices.Clip(m.Letter.Facts), notify.Fact{Label: "Late", Text: "This mail is from " +
					notify.Clock(s.cfg.Site, m.Date, now) + ", and could not be sent for " + lasting(delay) + "."})
			}
			return client.Send(ctx, m, &e.Progress)
		},
	}
}
