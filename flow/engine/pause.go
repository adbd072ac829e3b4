package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

// find returns a connector that an operator has named.
func (e *Engine) find(connector flow.Address) (*binding, error) {
	if l := e.knownLane(e.store.Names().ID(connector)); l != nil {
		if b := l.binding(); b != nil && b.name == connector {
			return b, nil
		} else if b != nil {
			return nil, fmt.Errorf("connector %q %w; it is now called %q", connector, flow.ErrNotFound, b.name)
		}
	}
	mend := "write it as flow/name, as `waybill status` does"
	for _, node := range e.Config().Nodes {
		if node.Address.Name() == string(connector) || node.Address.Name() == connector.Name() {
			mend = fmt.Sprintf("did you mean %q?", node.Address)
		}
	}
	return nil, fmt.Errorf("connector %q %w; %s", connector, flow.ErrNotFound, mend)
}

// Pause holds a connector until Resume, across restarts. Its steps wait and running attempts end as
// they will; a source takes nothing.
func (e *Engine) Pause(ctx context.Context, connector flow.Address, by string) error {
	return e.setPaused(ctx, connector, true, store.Action{By: by, Verb: "pause", Object: string(connector)})
}

// Resume ends a pause.
func (e *Engine) Resume(ctx context.Context, connector flow.Address, by string) error {
	return e.setPaused(ctx, connector, false, store.Action{By: by, Verb: "resume", Object: string(connector)})
}

func (e *Engine) setPaused(ctx context.Context, connector flow.Address, paused bool, deed store.Action) error {
	b, err := e.find(connector)
	if err != nil {
		return err
	}
	changed, err := e.store.SetFlag(ctx, b.Address, statePaused, paused)
	if err != nil {
		return err
	}
	if err := errors.Join(e.loadPauses(ctx), e.store.Refresh(ctx)); err != nil || !changed {
		return err
	}
	return e.Record(ctx, deed)
}
