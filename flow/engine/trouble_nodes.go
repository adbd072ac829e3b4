package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// isLocal says that a condition is about this node, such as its disk, so that no other can see it end. The
// rest are about the store or a duty, and pass on with that.
func (t *troubles) isLocal(c condition) bool {
	if _, isCertificate := record.CertificateOf(c.kind); isCertificate {
		return false
	}
	switch c.kind {
	case record.ConditionWentBack, record.ConditionSlow, record.ConditionParked, record.ConditionTend:
		return false
	case record.ConditionListen, record.ConditionStuck, record.ConditionStranded, record.ConditionLease, record.ConditionUnusable,
		record.ConditionDiffers:
		return true
	}
	if l := t.engine.knownLane(c.connector); l != nil {
		if b := l.binding(); b != nil {
			return b.poll == nil
		}
	}
	return c.connector == ""
}

// followNodes closes the local conditions of nodes that have gone, and raises this node's again if they were
// closed while it was taken for dead. It returns the stored conditions that this node may take over.
func (t *troubles) followNodes(ctx context.Context, stored []record.Notice) ([]record.Notice, error) {
	cluster := t.engine.cluster
	if cluster == nil {
		return stored, nil
	}
	// Read after the conditions, so that the node of each is listed unless it has gone.
	nodes, err := t.engine.store.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	onDuty := cluster.onDuty("")

	t.mu.Lock()
	defer t.mu.Unlock()
	var ours []record.Notice
	for _, n := range stored {
		present := slices.ContainsFunc(nodes, func(node store.Node) bool { return node.Name == n.Node })
		if !n.Local || n.Node == cluster.name {
			ours = append(ours, n)
		} else if !present && onDuty {
			n.Type = record.NoticeCleared
			n.Failure = flow.Failure{Cause: fmt.Sprintf("Node %s has stopped. If it still has this trouble when it starts, you will hear.", n.Node)}
			t.pending = append(t.pending, n)
			t.task.soon()
		}
	}
	known := slices.Concat(ours, t.pending)
	for c, last := range t.open {
		isKnown := slices.ContainsFunc(known, func(n record.Notice) bool {
			return n.Node == cluster.name && c == condition{n.Connector, n.Kind}
		})
		if !isKnown && t.isLocal(c) {
			t.post(last.notice, last.told)
		}
	}
	return ours, nil
}
