// Package service puts the store, the engine, the global alert sink and the application log together.
package service

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/alerts"
	"github.com/waybill-flow/waybill/cmd/internal/applog"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

// A FlowFileError lists what is wrong with a flow file.
type FlowFileError struct{ Err error }

func (e *FlowFileError) Error() string { return e.Err.Error() }

// Load reads a flow file that may use these connector types, and returns its warnings or a *FlowFileError.
func Load(path string, types []flow.Type) (*config.Config, config.Problems, error) {
	return loaded(config.Load(path, types))
}

// LoadToRun is Load for an engine, which parks the connectors that cannot start.
func LoadToRun(path string, types []flow.Type) (*config.Config, config.Problems, error) {
	return loaded(config.LoadToRun(path, types))
}

func loaded(cfg *config.Config, problems config.Problems) (*config.Config, config.Problems, error) {
	if cfg == nil {
		return nil, problems, &FlowFileError{problems.Err()}
	}
	return cfg, problems, nil
}

// Options are what a service needs beside its flow file.
type Options struct {
	// Types are the connector types with which the flow file is read again on a reload.
	Types []flow.Type
	// Terminal gets a copy of the log, and may be nil.
	Terminal io.Writer
	// What is set in Log wins over the flow file.
	Log config.Log
}

// A Service holds the store of one flow file. Its engine is not started.
type Service struct {
	Engine *engine.Engine
	Alerts *alerts.Sink
	Log    *applog.Log
	// FlowFile is the path that Reload reads, with Types.
	FlowFile string
	Types    []flow.Type
	Opened   time.Time
	// Unloaded is set if the service was opened for reading with a flow file that has errors. It then
	// knows no connectors.
	Unloaded error
	// BeforeReload may refuse a flow file. What it returns is called once that is in force.
	BeforeReload func(*config.Config) (commit func(), err error)

	reloading sync.Mutex
	scratch   string
}

// Open opens or creates the store. Its error has store.ErrInUse in its chain if another process holds it.
func Open(ctx context.Context, cfg *config.Config, opts Options) (*Service, error) {
	s := &Service{FlowFile: cfg.Files[0], Types: opts.Types}
	return s, s.open(ctx, cfg, opts)
}

// OpenToRead needs no more of the flow file than its location, and creates no store.
func OpenToRead(ctx context.Context, path string, at config.Location, types []flow.Type) (*Service, error) {
	if at.StoreErr != nil {
		return nil, &FlowFileError{at.StoreErr}
	}
	s := &Service{FlowFile: path, Types: types}
	cfg, _, err := Load(path, types)
	if err != nil {
		s.Unloaded = err
		cfg = &config.Config{Store: at.Store, Payloads: at.Payloads, Site: flow.Site{Data: at.Data, ConsoleURL: at.ConsoleURL, Timezone: at.Timezone}}
	}
	if at.Store == "" && !store.Exists(at.Data) {
		s.scratch, err = os.MkdirTemp("", "waybill-")
		if err != nil {
			return nil, err
		}
		cfg.Site.Data, cfg.Payloads = s.scratch, ""
	}
	return s, s.open(ctx, cfg, Options{})
}

func (s *Service) open(ctx context.Context, cfg *config.Config, opts Options) error {
	st, err := store.Open(ctx, store.Options{
		Dir: cfg.Site.Data, URL: cfg.Store.Reveal(), Payloads: cfg.Payloads, Scratch: s.scratch != "", Progress: os.Stderr,
	})
	if err != nil {
		return errors.Join(err, os.RemoveAll(s.scratch))
	}
	// An address that is there now was left by an engine that was killed.
	Withdraw(cfg.Site.Data)
	s.Opened = time.Now().UTC()
	s.Log = applog.New(cfg, opts.Terminal, opts.Log)
	s.Alerts = alerts.New(cfg, st, alerts.Options{Now: st.Now, Log: s.Log})
	s.Engine, err = engine.New(ctx, cfg, st, engine.Options{Log: s.Log, Sink: s.Alerts})
	if err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// Close stops the engine and lets go of the store.
func (s *Service) Close() error {
	s.Engine.Stop()
	return errors.Join(s.Log.Close(), s.Engine.Store().Close(), os.RemoveAll(s.scratch))
}
