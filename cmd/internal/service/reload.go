package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// ErrNotRunning means that there is no running engine to reload.
var ErrNotRunning = errors.New("the engine is not running, so there is nothing to reload; `waybill run` reads the flow file when it starts")

// Reloaded says what a reload changed, or would change.
type Reloaded struct {
	Changes  []engine.Change `json:"changes"`
	Settings []string        `json:"settings,omitempty" doc:"What changes outside the connectors, in words."`
	Warnings config.Problems `json:"warnings,omitempty"`
	// Same says that the file has the very settings that were in force.
	Same bool `json:"same"`
}

// summary names the first of the changes, for the record.
func (r Reloaded) summary() string {
	const mostNamed = 10
	changes := slices.Clone(r.Settings)
	for _, c := range r.Changes {
		changes = append(changes, fmt.Sprintf("%s %s", c.Connector, c.Kind))
	}
	switch {
	case len(changes) > mostNamed:
		return fmt.Sprintf("%s; and %d more", strings.Join(changes[:mostNamed], "; "), len(changes)-mostNamed)
	case len(changes) > 0:
		return strings.Join(changes, "; ")
	case r.Same:
		return "nothing changed"
	}
	return "settings outside the connectors changed"
}

// Reload reads the flow file again and puts it in force. If it cannot, the old graph runs on and the admin is told.
func (s *Service) Reload(ctx context.Context, by string, dryRun bool) (Reloaded, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if !s.Engine.Running() {
		return Reloaded{}, ErrNotRunning
	}
	cfg, r, commit, err := s.prepare(ctx)
	if dryRun {
		return r, err
	} else if err != nil {
		s.Engine.ReloadFailed(err)
		return r, err
	}
	// The new secrets must be masked before a connector can use them.
	old := s.Engine.Config()
	cfg.KeepHiding(old)
	s.Log.Configure(cfg)
	r.Changes, err = s.Engine.Reload(ctx, cfg)
	if err != nil {
		s.Log.Configure(old)
		return r, &FlowFileError{err}
	}
	commit()
	s.Warn(r.Warnings)
	return r, s.Engine.Record(ctx, store.Action{By: by, Verb: "reload", Object: s.FlowFile, Detail: r.summary()})
}

func (s *Service) prepare(ctx context.Context) (cfg *config.Config, r Reloaded, commit func(), err error) {
	cfg, r.Warnings, err = LoadToRun(s.FlowFile, s.Types)
	if err != nil {
		return nil, r, nil, err
	}
	r.Same, commit = cfg.Digest == s.Engine.Config().Digest, func() {}
	r.Settings = cfg.Differences(s.Engine.Config())
	r.Changes, err = s.Engine.Plan(ctx, cfg)
	if err == nil && s.BeforeReload != nil {
		commit, err = s.BeforeReload(cfg)
	}
	if err != nil {
		err = &FlowFileError{err}
	}
	return cfg, r, commit, err
}

// Warn logs the warnings of a flow file.
func (s *Service) Warn(warnings config.Problems) {
	for _, warning := range warnings {
		s.Log.Warn(warning.Text, "at", strict.Place{File: warning.File, Line: warning.Line, Column: warning.Column})
	}
}
