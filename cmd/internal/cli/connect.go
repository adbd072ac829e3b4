package cli

import (
	"context"
	"errors"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/config"
)

// access is what a command does to the store of a stopped engine.
type access int

const (
	// reading needs no sound flow file, and creates no store.
	reading access = iota
	writing
)

func (a *app) locate() (config.Location, error) {
	at, err := config.Locate(a.flowFile)
	if err != nil {
		return at, &service.FlowFileError{Err: err}
	}
	a.zone = at.Timezone
	return at, nil
}

// describe loads the flow file for a command that reaches no partner, and so needs no secrets.
func (a *app) describe() (*config.Config, error) {
	cfg, problems := config.LoadWithoutSecrets(a.flowFile, a.types)
	if cfg == nil {
		return nil, &service.FlowFileError{Err: problems.Err()}
	}
	return cfg, nil
}

// withClient calls use with a client of the running engine, or of the store while that is stopped.
// The store is held until use returns, so use should not wait for a person or a pager.
func (a *app) withClient(ctx context.Context, mode access, use func(*api.Client) error) error {
	at, err := a.locate()
	if err != nil {
		return err
	}
	c, svc, err := api.Reach(ctx, at.Data, func() (*service.Service, error) {
		if mode == reading {
			return service.OpenToRead(ctx, a.flowFile, at, a.types)
		}
		cfg, _, err := service.LoadToRun(a.flowFile, a.types)
		if err != nil {
			return nil, err
		}
		return service.Open(ctx, cfg, service.Options{Types: a.types})
	})
	if err != nil {
		return err
	}
	if c == nil {
		c = api.InProcess(svc)
	}
	return errors.Join(use(c), c.Close())
}

// call carries out one operation.
func call[Request, Response any](ctx context.Context, a *app, mode access, e api.Endpoint[Request, Response], request Request) (response Response, err error) {
	err = a.withClient(ctx, mode, func(c *api.Client) error {
		response, err = e.Call(ctx, c, request)
		return err
	})
	return response, err
}
