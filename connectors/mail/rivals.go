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
	if last := rs.movesBack(ctx, r, m); last != nil {
		return flow.Fail(flow.Denied, "%s would move the mail %s back to %s, so it would go round for ever", last.env.Address, m, r.Mailbox).
			WithHint("Give one of the sources another move_to.")
	}
	return nil
}

// movesBack follows a mail from move_to to move_to, and returns the source that would put it back where r takes it, or nil.
// `check` finds that only where the sources give the server one name.
func (rs *rivals) movesBack(ctx context.Context, r *receiver, m mail) *receiver {
	unvisited := rs.list()
	for mover := r; mover.After == afterMove; {
		there := mover.atMoveTo()
		if there.sharesMailbox(ctx, r.settings) {
			return mover
		}
		i := slices.IndexFunc(unvisited, func(other *receiver) bool {
			return other.env.ID != r.env.ID && other.filter.wantsMail(m.envelope) && there.sharesMailbox(ctx, other.settings)
		})
		if i < 0 {
			break
		}
		mover = unvisited[i]
		unvisited = slices.Delete(unvisited, i, i+1)
	}
	return nil
}

// atMoveTo returns the settings that read move_to.
func (s *settings) atMoveTo() *settings {
	there := *s
	there.Mailbox = s.MoveTo
	return &there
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
