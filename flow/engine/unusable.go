package engine

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
)

// A standIn takes the place of a connector that cannot start. It does no work, and its lane is held.
type standIn struct {
	// routes are the connector's, and ask the partner to come back. Left to the connector, a missing key
	// would be answered with a refusal for good. Left out, the request would go to another connector.
	routes []flow.Route
}

// newStandIn builds the connector only to learn its routes.
func (b *binding) newStandIn(env flow.Env) standIn {
	env.Commons = new(flow.Commons) // or its running siblings would find it
	defer env.Commons.Close()
	var routes []flow.Route
	_ = guard(b.log, func() error { // its settings are not whole, and a panic is logged
		connector := b.Type.New(b.Settings, env)
		if closer, ok := connector.(io.Closer); ok {
			defer closer.Close()
		}
		routes = b.routesOf(connector)
		return nil
	})
	for i := range routes {
		routes[i].Handler = http.HandlerFunc(askToComeBack)
	}
	return standIn{routes}
}

func askToComeBack(w http.ResponseWriter, r *http.Request) {
	// Many senders read no answer before they have sent all. The listener limits how long this takes.
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Retry-After", "60")
	flow.Refuse(w, http.StatusServiceUnavailable, "nothing can be taken just now; send it again later")
}

// runs says that the connector is meant to work on this node, and can.
func (b *binding) runs() bool { return b.Enabled && b.Unusable == nil }

// cannotStart returns why a connector that is meant to work does not, or nil.
func (b *binding) cannotStart() *flow.Failure {
	if !b.Enabled || b.Unusable == nil {
		return nil
	}
	var causes []string
	for _, p := range b.Unusable {
		causes = append(causes, p.String())
	}
	hint := "Put the file in place, and the connector starts by itself. After a change to the flow file, reload it."
	if b.Lacks != nil {
		hint = "Give it what it lacks. A file is noticed by itself, but a variable needs a restart."
	}
	return b.engine.clean(flow.Fail(flow.Denied, "%s", strings.Join(causes, "; ")).WithHint("%s", hint))
}

// tellOfUnusable alerts for each connector that cannot start, and ends the alerts of those that now can.
func (e *Engine) tellOfUnusable() {
	parked := map[flow.ConnectorID]bool{}
	for _, b := range e.bindings() {
		if f := b.cannotStart(); f != nil {
			parked[b.Address] = true
			e.trouble.of(b.Address).Raise(record.ConditionUnusable, f)
		}
	}
	e.trouble.clear(func(c condition) bool { return c.kind == record.ConditionUnusable && !parked[c.connector] })
}

// checkUsable refuses a flow file that would park a connector which is not parked yet. One that works is
// better left running, and whoever adds one is there to hear of it.
func (e *Engine) checkUsable(cfg *config.Config) error {
	var refusals []error
	for _, node := range cfg.Nodes {
		before := e.Config().Node(node.Address)
		if before == nil || before.Unusable == nil || node.Enabled && !before.Enabled {
			refusals = append(refusals, node.Unusable.Err())
		}
	}
	return errors.Join(refusals...)
}
