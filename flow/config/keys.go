package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/units"
	"github.com/waybill-flow/waybill/flow/rules"
)

// connectorKeys are the keys on any connector.
type connectorKeys struct {
	Type        string      `yaml:"type" required:"true" doc:"The kind of connector, such as folder.send."`
	Use         []string    `yaml:"use" doc:"Profiles whose keys the connector takes. Later ones win over earlier ones, and its own keys over all."`
	Next        []flow.Link `yaml:"next" doc:"The blue path: connectors of this flow, or other-flow/name. A target passes on the message that it was given."`
	Description string      `yaml:"description" doc:"Free text, such as whom to call. The console shows it on the connector's page, and alert mails have it."`
	RenamedFrom string      `yaml:"renamed_from" doc:"The address that the connector had before, as a name in this flow or old-flow/name. It takes over the steps and the memory of that one. A rename that changes no setting does not need it."`
	Shared      sharedKeys  `yaml:",inline"`
	Expect      *Expect     `yaml:"expect" doc:"Raises an alert when too little passes through the connector."`
}

// sharedKeys are those that `defaults` can give too.
type sharedKeys struct {
	OnError     []flow.Link   `yaml:"on_error" doc:"The red path, which a message takes when its step throws."`
	Fallback    flow.Link     `yaml:"fallback" doc:"A connector that takes the message over in place of a throw, unless it was rejected or its outcome is unknown. Not for sources, and from defaults only for a file's first delivery."`
	OnJobFailed flow.Link     `yaml:"on_job_failed" doc:"A connector that hears once of each job that ends with failures. Only for sources."`
	Retry       retryKeys     `yaml:"retry" doc:"When a failed attempt is followed by another."`
	Resend      resendKeys    `yaml:"resend" doc:"When a send that nobody acknowledged is repeated. Only for connectors that wait for acks."`
	Deadline    deadline      `yaml:"deadline" doc:"A duration from arrival, a time of day such as 17:00, or none. Past it the step throws as expired, and a manual retry needs --force. From defaults it binds a file only until its first delivery, and never a mail or a red path."`
	WarnAfter   time.Duration `yaml:"warn_after" default:"1h" doc:"A step that is unfinished for this long, or a source that cannot list, raises a warning in the global sink. 0s means never."`
	IdleTimeout time.Duration `yaml:"idle_timeout" default:"1m" min:"1ms" doc:"The longest time without progress in an attempt."`
	Workers     int           `yaml:"workers" min:"1" max:"1024" doc:"How many attempts run at once. The default depends on the type."`
	Ordered     bool          `yaml:"ordered" doc:"Runs steps strictly one after another, in the order of arrival."`
	Rate        Limit         `yaml:"rate" doc:"The most attempts in a period, such as 10/s, or none. Steps over it wait, which costs no attempt."`
	Quota       Limit         `yaml:"quota" doc:"The most deliveries in a period, such as 1000/24h, or none. A failed one gives its unit back, and steps over it wait."`
	Enabled     bool          `yaml:"enabled" default:"true" doc:"With false the connector is off, and its steps wait."`
	Alerts      bool          `yaml:"alerts" default:"true" doc:"With false its throws are kept out of the global sink."`
}

type retryKeys struct {
	MaxAttempts *int            `yaml:"max_attempts" doc:"Max Attempts, counting the first: 1 means no retry, and 0 or less for ever. Defaults to 5, or one more than delays has."`
	Interval    *time.Duration  `yaml:"interval" doc:"Retry Interval: the wait from the end of a failed attempt to the next. It takes the place of delays."`
	Delays      []time.Duration `yaml:"delays" default:"[15s, 1m, 3m, 15m]" doc:"The waits spelled out, in place of interval. The last one repeats."`
	Backoff     float64         `yaml:"backoff" default:"1" min:"1" doc:"Multiplies each wait after the first interval, or after the last of delays."`
	Jitter      flow.Percent    `yaml:"jitter" default:"0%" min:"0%" max:"100%" doc:"Spreads each wait by this much either way."`
	MaxInterval time.Duration   `yaml:"max_interval" doc:"A cap on each wait, which jitter never passes."`
	Classes     []flow.Class    `yaml:"classes" default:"[unreachable, temporary, denied]" enum:"unreachable,temporary,denied,rejected" doc:"The classes of failure that are retried. Any other throws at once."`
	ExtendedFor extension       `yaml:"extended_for" default:"off" doc:"From 15m to 3d, or off. For this long after max_attempts is used up, whole rounds follow: one at once, then after 1, 2, 4, 8, 16, 32 and 60 minutes, then hourly."`
	OnUnknown   string          `yaml:"on_unknown" enum:"repeat,fail" doc:"What follows an attempt that may have delivered, as after a crash. Defaults to repeat, but to fail with max_attempts: 1 or where the partner could not tell a second copy from the first."`
}

type resendKeys struct {
	Interval    time.Duration `yaml:"interval" default:"10m" min:"1ms" doc:"Resend Interval: how long to wait for an ack."`
	MaxAttempts int           `yaml:"max_attempts" default:"5" doc:"Max Attempts (async), counting the first send; 0 or less means for ever. Each resend has a fresh retry budget. Where the partner could not tell a second copy from the first, it defaults to 1."`
}

func (k retryKeys) rule(repeat flow.Repeat) rules.Retry {
	r := rules.Retry{
		MaxAttempts: len(k.Delays) + 1, Delays: k.Delays, Backoff: k.Backoff, Jitter: float64(k.Jitter),
		MaxInterval: k.MaxInterval, Classes: k.Classes, ExtendedFor: time.Duration(k.ExtendedFor),
	}
	if k.Interval != nil {
		r.Delays = []time.Duration{*k.Interval} // MaxAttempts stays that of the default delays
	}
	if k.MaxAttempts != nil {
		r.MaxAttempts = *k.MaxAttempts
	}
	r.FailOnUnknown = k.OnUnknown == "fail" || k.OnUnknown == "" && (r.MaxAttempts == 1 || repeat == flow.RepeatDoubles)
	return r
}

type extension time.Duration

func (e *extension) UnmarshalText(text []byte) error {
	if isOff(text) {
		*e = 0
		return nil
	}
	d, err := units.ParseDuration(string(text))
	if err == nil && (d < 15*time.Minute || d > 3*flow.Day) {
		return errors.New("must be from 15m to 3d, or off")
	}
	*e = extension(d)
	return err
}

type deadline struct {
	after     time.Duration
	timeOfDay *time.Time
}

func (d *deadline) UnmarshalText(text []byte) error {
	if isOff(text) {
		return nil
	}
	if t, err := time.Parse("15:04", string(text)); err == nil {
		d.timeOfDay = &t
		return nil
	}
	d.after, _ = units.ParseDuration(string(text))
	if d.after == 0 {
		return errors.New(`write a duration from arrival with its unit, as in 4h; a time of day, as in "17:00"; or none`)
	}
	return nil
}

func (d deadline) rule(zone *time.Location) rules.Deadline {
	if d.timeOfDay == nil {
		return rules.Deadline{After: d.after}
	}
	return rules.Deadline{Hour: d.timeOfDay.Hour(), Minute: d.timeOfDay.Minute(), Zone: zone}
}

// UnmarshalText reads 10/s, 1000/24h or none.
func (l *Limit) UnmarshalText(text []byte) error {
	*l = (Limit{})
	if isOff(text) {
		return nil
	}
	count, period, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "/")
	if strings.IndexAny(period, "0123456789") != 0 {
		period = "1" + period
	}
	n, err := strconv.Atoi(count)
	d, _ := units.ParseDuration(period)
	if err != nil || n < 1 || d == 0 {
		return errors.New("write a count of at least 1 and a period, as in 10/s, 100/5m or 1000/24h; or none")
	}
	*l = Limit{n, d}
	return nil
}

func (l Limit) String() string {
	if l.Count == 0 {
		return "none"
	}
	return fmt.Sprintf("%d/%s", l.Count, flow.FormatDuration(l.Period))
}

// isOff says that a value switches off what defaults or a profile would give.
func isOff(text []byte) bool { return string(text) == "none" || string(text) == "off" }
