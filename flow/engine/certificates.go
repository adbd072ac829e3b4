package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// certificateWarning is how long before a certificate's end the admin is told.
const certificateWarning = 30 * flow.Day

// usersNamed is how many of a certificate's connectors its alert names.
const usersNamed = 10

// Certificates returns those that each connector depends on. The partners' listener's is under "".
func (e *Engine) Certificates() map[flow.Address][]flow.Certificate {
	all := map[flow.Address][]flow.Certificate{"": e.partner.certificates()}
	for _, b := range e.bindings() {
		if user, ok := b.connector.(flow.CertificateUser); ok {
			all[b.name] = user.Certificates()
		}
	}
	return all
}

// An endingCertificate is one near its end, with all that depends on it.
type endingCertificate struct {
	flow.Certificate
	users []flow.Address
}

// endingCertificates returns them by the kinds of their conditions.
func (e *Engine) endingCertificates(now time.Time) map[string]*endingCertificate {
	ending, all := map[string]*endingCertificate{}, e.Certificates()
	for _, address := range slices.Sorted(maps.Keys(all)) {
		for _, c := range all[address] {
			if c.NotAfter.IsZero() || c.Replaced || c.NotAfter.Sub(now) > certificateWarning {
				continue
			}
			id := sha256.Sum256(fmt.Append(nil, c.Subject, c.NotAfter.Unix()))
			kind := record.CertificateCondition(hex.EncodeToString(id[:8]))
			if ending[kind] == nil {
				ending[kind] = &endingCertificate{Certificate: c}
			}
			if !slices.Contains(ending[kind].users, address) && e.trouble.alerts(e.store.Names().ID(address)) {
				ending[kind].users = append(ending[kind].users, address)
			}
		}
	}
	return ending
}

func (c *endingCertificate) cause(now time.Time) string {
	verb := "ends"
	if c.NotAfter.Before(now) {
		verb = "ended"
	}
	cause := fmt.Sprintf("%s (%s) %s on %s", c.Key, c.Subject, verb, c.NotAfter.UTC().Format(time.DateOnly))
	if len(c.users) < 2 {
		return cause
	}
	var names []string
	for _, user := range c.users[:min(len(c.users), usersNamed)] {
		names = append(names, cmp.Or(string(user), "the listener"))
	}
	if rest := len(c.users) - len(names); rest > 0 {
		names = append(names, fmt.Sprintf("and %d more", rest))
	}
	return cause + "; it is used by " + strings.Join(names, ", ")
}

// checkCertificates raises one condition for each certificate. It is the whole engine's if several connectors share it.
func (e *Engine) checkCertificates(context.Context) time.Time {
	if !e.cluster.onDuty("") {
		return time.Time{}
	}
	now, open := e.now(), map[condition]bool{}
	for kind, c := range e.endingCertificates(now) {
		if len(c.users) == 0 {
			continue
		}
		n := record.Notice{Kind: kind, Ends: c.NotAfter, Users: c.users, Failure: *flow.Fail(flow.Temporary, "%s", c.cause(now)).
			WithHint("Put its successor in the flow file. If it is listed there already, have it take over before that day.").
			ThenRun("waybill reload")}
		if len(c.users) == 1 && !e.trouble.isOpen("", kind) { // the last to be changed keeps the incident of all
			n.Connector = e.store.Names().ID(c.users[0])
		}
		open[condition{n.Connector, kind}] = true
		e.trouble.raise(n)
	}
	e.trouble.clear(func(c condition) bool {
		_, isCertificate := record.CertificateOf(c.kind)
		return isCertificate && !open[c]
	})
	return now.Add(6 * time.Hour)
}
