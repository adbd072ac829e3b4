package server

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/config"
)

const reviveEvery = time.Second

// Revive reloads when a file that a parked connector waits for has changed, until ctx ends. It leaves a
// flow file that has been edited to whoever is editing it.
func (s *Server) Revive(ctx context.Context) {
	tried := ""
	for wait := reviveEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		inForce := s.Engine.Config()
		if !slices.ContainsFunc(inForce.Nodes, func(n *config.Node) bool { return n.Unusable != nil }) {
			return // no reload parks a connector
		}
		started := time.Now()
		cfg, _, _ := service.LoadToRun(s.FlowFile, s.Types)
		// A file that is slow to load is looked at less often.
		wait = min(max(reviveEvery, 20*time.Since(started)), time.Minute)
		if cfg == nil || cfg.TextDigest != inForce.TextDigest || cfg.Digest == tried {
			continue
		}
		changed := func(n *config.Node) bool { return n.Unusable != nil && cfg.Node(n.Address).Digest != n.Digest }
		if slices.ContainsFunc(inForce.Nodes, changed) {
			tried = cfg.Digest
			_, _ = s.Reload(ctx, "Waybill", false) // a failure is logged and alerted
		}
	}
}
