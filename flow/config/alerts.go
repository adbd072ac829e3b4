package config

import "time"

// Alerts is the global sink.
type Alerts struct {
	To            []string      `yaml:"to" doc:"Who gets the mail."`
	GroupWait     time.Duration `yaml:"group_wait" default:"10s" doc:"The wait before the first mail of an incident."`
	GroupInterval time.Duration `yaml:"group_interval" default:"5m" doc:"The wait between later mails of the same incident."`
}
