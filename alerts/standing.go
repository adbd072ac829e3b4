package alerts

import (
	"context"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// selection finds an incident's failed steps.
func (i *incident) selection() store.Filter {
	return store.Filter{Status: string(record.Failed), Flow: i.Connector.Flow(), Connector: i.Connector.Name(), Class: i.Class, Incident: i.ID}
}

// readStanding fills in what only an incident's steps can say: how many are being tried again, and which are left.
func (s *settings) readStanding(ctx context.Context, st *store.Store, i *incident, tallies map[flow.Address]store.Tally) error {
	if i.Form != formFiles || !i.Open() {
		return nil
	}
	if tallies[i.ConnectorID].Steps.Unfinished() > 0 {
		states, err := st.MemberStates(ctx, i.ID)
		if err != nil {
			return err
		}
		i.Retrying = min(states.Unfinished(), i.Failed)
	}
	if i.Failed == i.Total && !i.HasLost {
		return nil
	}
	left, err := firstFailed(ctx, st, i)
	if len(left) == 0 {
		return err
	}
	i.Names = nil
	if len(left) == i.Failed { // a sample would count them wrongly
		i.Causes = nil
	}
	for _, n := range left {
		n = s.clean(n)
		n.Name = n.Title()
		i.Names, i.Cause = append(i.Names, n.Name), n.Failure.Cause
		if len(left) == i.Failed {
			i.Causes, _ = withCause(i.Causes, n)
		}
	}
	return err
}

// firstFailed returns as many of an incident's failed steps as a mail names, as the notices of their throws.
func firstFailed(ctx context.Context, st *store.Store, i *incident) (throws []record.Notice, err error) {
	for step, err := range st.Steps(ctx, store.Filter{Status: string(record.Failed), ConnectorID: i.ConnectorID, Class: i.Class, Incident: i.ID}) {
		if err != nil {
			return nil, err
		}
		n := step.Notice(record.NoticeThrown)
		if step.Item != nil {
			job, err := st.Summary(ctx, step.Job)
			if err != nil {
				return nil, err
			}
			n.File = job.Name
		}
		throws = append(throws, n)
		if len(throws) == notify.MaxNames {
			break
		}
	}
	return throws, nil
}
