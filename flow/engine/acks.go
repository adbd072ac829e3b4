package engine

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Acks returns the way in for acknowledgments.
func (e *Engine) Acks() flow.Acks { return acks{e} }

// acks signs step IDs with the store's secret, so every step has its token before its first send and
// none needs a row or an index.
type acks struct{ *Engine }

func (a acks) Token(step string) string {
	mac := hmac.New(sha256.New, a.store.Secret())
	mac.Write([]byte("ack " + step))
	return step + "_" + hex.EncodeToString(mac.Sum(nil)[:16])
}

func (a acks) Step(token string) (string, bool) {
	step, _, _ := strings.Cut(token, "_")
	return step, hmac.Equal([]byte(token), []byte(a.Token(step)))
}

func (a acks) Checkpoint(ctx context.Context, id string) (flow.Address, []byte, error) {
	step, err := a.ackedStep(ctx, id)
	return step.Address(), step.Checkpoint, err
}

// ackedStep has the partner come again if the store cannot be read.
func (a acks) ackedStep(ctx context.Context, id string) (record.Step, error) {
	step, err := a.store.Step(ctx, id)
	if err != nil && !errors.Is(err, flow.ErrNotFound) {
		err = fmt.Errorf("%w: %w", flow.ErrUnavailable, err)
	}
	return step, err
}

// ownAcks is acks for one binding, which knows its steps under its own name even while a reload renames it.
type ownAcks struct {
	acks
	of *binding
}

func (a ownAcks) Checkpoint(ctx context.Context, id string) (flow.Address, []byte, error) {
	step, err := a.ackedStep(ctx, id)
	if step.ConnectorID == a.of.Address {
		return a.of.name, step.Checkpoint, err
	}
	return step.Address(), step.Checkpoint, err
}

func (a acks) Ack(ctx context.Context, id string, r flow.Receipt, refusal *flow.Failure) error {
	r, refusal = a.cleanReceipt(r), a.clean(refusal)
	known := true
	var contradiction *flow.Failure
	var connector flow.ConnectorID
	var name string
	found, err := a.store.Ack(ctx, id, func(m rules.Machine, s *record.Step) rules.Changes {
		// Without the connector's rule, the ack would end the step and skip its blue path.
		known = a.lane(s.ConnectorID).binding() != nil
		if !known {
			return rules.Changes{}
		}
		contradiction, connector, name = rules.Contradiction(s, refusal), s.ConnectorID, s.Name
		return m.Ack(s, r, refusal)
	})
	switch {
	case err != nil:
		a.storeFailed(ctx, err)
	case !found:
		return flow.ErrNotFound
	case !known:
		return fmt.Errorf("%w: the step's connector is not in the flow file", flow.ErrUnavailable)
	case contradiction != nil:
		a.trouble.of(connector).Report(record.ReportLateAck, name, contradiction)
	}
	return err
}

func (a acks) Ignored(ctx context.Context, id string, why *flow.Failure) error {
	why = a.clean(why)
	err := a.store.Change(ctx, []string{id}, func(m rules.Machine, s *record.Step) rules.Changes { return m.IgnoreAck(s, *why) })
	if err != nil {
		a.storeFailed(ctx, err)
	}
	return err
}
