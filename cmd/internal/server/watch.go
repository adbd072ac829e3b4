package server

import (
	"context"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
)

const watchEvery = 500 * time.Millisecond

// Watch reloads whenever the flow file comes to mean something else, until ctx ends. It compares
// whole loads, which notices new included files, swapped links and secrets in files alike.
func (s *Server) Watch(ctx context.Context) {
	inForce := s.Engine.Config().Digest
	for seen, wait := inForce, watchEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		started := time.Now()
		cfg, problems, _ := service.LoadToRun(s.FlowFile, s.Types)
		// A file that is slow to load is looked at less often.
		wait = max(watchEvery, 50*time.Since(started))
		now := problems.String()
		if cfg != nil {
			now = cfg.Digest
		}
		// A change counts only once two loads in a row agree, since an editor may be half way through saving.
		if now == seen && now != inForce {
			inForce = now
			_, _ = s.Reload(ctx, "--watch", false) // a failure is logged and alerted
		}
		seen = now
	}
}
