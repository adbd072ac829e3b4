package mail

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/waybill-flow/waybill/flow"
)

// rivals are the mail sources of one engine. Several may share a mailbox, but not a mail that one of them removes.
type rivals struct {
	mu  sync.Mutex
	all []*receiver
}

type rivalsKey struct{}

func (rs *rivals) join(r *receiver) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.all = append(rs.all, r)
}

func (rs *rivals) leave(r *receiver) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.all = slices.DeleteFunc(rs.all, func(other *receiver) bool { return other == r })
}

func (rs *rivals) list() []*receiver {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Clone(rs.all)
}

// contest returns why r must leave a mail that it wants, or nil. It does so for both sources, since
// nothing says whose the mail is.
func (rs *rivals) contest(ctx context.Context, r *receiver, m mail) *flow.Failure {
	for _, other := range rs.list() {
		bothKeep := r.After == afterKeep && other.After == afterKeep
		if other.env.ID == r.env.ID || bothKeep || !other.filter.wantsMail(m.envelope) || !r.sharesMailbox(ctx, other.settings) {
			continue
		}
		return flow.Fail(flow.Denied, "%s wants the mail %s too, so it could go twice or the wrong way", other.env.Address, m).
			WithHint("Keep the two sources apart with from or subject, or use one source and a branch.")
	}
	return nil
}

// sharesMailbox also knows one server under two names.
func (s *settings) sharesMailbox(ctx context.Context, other *settings) bool {
	usual := []int{0, plainPort, tlsPort}
	onePort := s.Port == other.Port || slices.Contains(usual, s.Port) && slices.Contains(usual, other.Port)
	if !onePort || !strings.EqualFold(s.Username, other.Username) || folderName(s.Mailbox) != folderName(other.Mailbox) {
		return false
	}
	if strings.EqualFold(s.Host, other.Host) {
		return true
	}
	// A name that cannot be looked up has no addresses. Its own source tells of that.
	ours, _ := net.DefaultResolver.LookupHost(ctx, s.Host)
	theirs, _ := net.DefaultResolver.LookupHost(ctx, other.Host)
	return slices.ContainsFunc(ours, func(address string) bool { return slices.Contains(theirs, address) })
}
