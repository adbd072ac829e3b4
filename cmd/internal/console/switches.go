package console

import (
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
)

func (c *console) switching(e api.Endpoint[api.ConnectorRequest, engine.ConnectorStatus], report string) handler {
	return func(v *visit) (*page, error) {
		status, err := e.Do(v.Context(), c.Service, api.ConnectorRequest{Connector: flow.Address(v.Form.Get("connector"))})
		if err != nil {
			return nil, err
		}
		text := fmt.Sprintf(report, status.Connector)
		if status.Paused && status.Deadline != nil {
			text += " " + status.Deadline.Warning(c.clock)
		}
		c.sessions.flash(v, text)
		return v.redirect(v.back())
	}
}

func (c *console) silence(v *visit) (*page, error) {
	request := api.SilenceRequest{ConnectorRequest: api.ConnectorRequest{Connector: flow.Address(v.Form.Get("connector"))}, For: v.Form.Get("for")}
	silence, err := api.Silence.Do(v.Context(), c.Service, request)
	if err != nil {
		return nil, err
	}
	report := fmt.Sprintf("Alerts about %s go out again.", silence.Connector)
	if silence.Until.After(time.Now()) {
		report = fmt.Sprintf("Alerts about %s are held back until %s.", silence.Connector, c.clock(silence.Until))
	}
	c.sessions.flash(v, report)
	return v.redirect(v.back())
}
