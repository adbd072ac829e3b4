package config

import "time"

// Expect says how much should pass through a connector, so that a file that never came raises an alert.
type Expect struct {
	Every time.Duration `yaml:"every" doc:"The longest time without a file."`
}
