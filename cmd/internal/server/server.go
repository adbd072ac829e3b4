// Package server is what `waybill run` runs: a service with its engine started, behind the operators' listener.
package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/console"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
)

// A Server holds the store and the operators' port until Close.
type Server struct {
	*service.Service
	Token string
	data  string
	listener
}

// Open takes the store, waiting for a short command to let go of it.
func Open(ctx context.Context, cfg *config.Config, opts service.Options) (*Server, error) {
	data := cfg.Site.Data
	other, svc, err := api.Reach(ctx, data, func() (*service.Service, error) { return service.Open(ctx, cfg, opts) })
	if err != nil {
		return nil, err
	} else if other != nil {
		defer other.Close()
		info, err := api.GetEngine.Call(ctx, other, api.None{})
		return nil, errors.Join(fmt.Errorf("another Waybill is already running on %s, as process %d; stop that one first, or give this one a `data` folder of its own", data, info.PID), err)
	}
	s := &Server{Service: svc, data: data}
	s.Token, err = service.Token(data)
	if err != nil {
		return nil, errors.Join(err, svc.Close())
	}
	return s, nil
}

// Start returns once the flows run and the listener answers.
func (s *Server) Start(ctx context.Context) error {
	cfg := s.Engine.Config()
	if err := s.bind(cfg.Console.Listen); err != nil {
		return err
	}
	if err := s.Engine.Start(ctx); err != nil {
		return err
	}
	if err := console.ShareToken(ctx, s.Service, s.Token); err != nil {
		return err
	}
	s.noteUsers()
	if err := s.serve(); err != nil {
		return err
	}
	s.Log.Info("Waybill is running", "version", service.ThisBuild().Version, "connectors", len(cfg.Nodes), "console", s.URL(), "data", s.data)
	return nil
}

// noteUsers does not keep Waybill from running on a full disk. A user who is not in the flow file is locked out anyway.
func (s *Server) noteUsers() {
	if err := console.NoteUsers(context.Background(), s.Service); err != nil {
		s.Log.Error("cannot store who the console's users are; reload before you put back one who was removed", "error", err)
	}
}

// RunOnce is engine.RunOnce, during which commands are answered. Since nobody else looks for the
// listener in that time, any port will do if its own is taken.
func (s *Server) RunOnce(ctx context.Context) (engine.Summary, error) {
	err := s.bind(s.Engine.Config().Console.Listen)
	if err != nil {
		err = s.bind("127.0.0.1:0")
	}
	if err == nil {
		err = s.serve()
	}
	if err != nil {
		return engine.Summary{}, err
	}
	return s.Engine.RunOnce(ctx)
}

// Close stops cleanly. Commands that come meanwhile wait for the store.
func (s *Server) Close() error {
	running := s.Engine.Running()
	if running {
		s.Log.Info("stopping")
	}
	service.Withdraw(s.data)
	s.Engine.Stop()
	s.shutDown()
	if running {
		s.Log.Info("stopped")
	}
	return s.Service.Close()
}
