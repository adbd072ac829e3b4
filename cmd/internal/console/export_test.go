package console

import (
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
)

// Issue signs a session or a ticket with any life.
func Issue(s *service.Service, token, purpose, user string, life time.Duration) string {
	return sessions{s.Engine, token}.issue(purpose, user, life)
}
