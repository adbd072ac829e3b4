package as2

import (
	"cmp"
	"crypto/x509"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/flow"
)

// A keyring holds a connector's certificates and keys, read on first use.
type keyring struct {
	local   *local
	partner *partner
	env     flow.Env

	mu     sync.Mutex
	loaded *keys
}

// keys are what one exchange works with.
type keys struct {
	identities []cms.Identity
	trusted    []*x509.Certificate
	// signer and recipient are those in force, or zero if there are none.
	signer    cms.Identity
	recipient *x509.Certificate
}

func (k *keyring) current() (keys, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loaded == nil {
		identities, ours := k.local.load()
		trusted, theirs := k.partner.load()
		if problem := cmp.Or(ours, theirs); problem != nil {
			return keys{}, flow.Fail(flow.Denied, "%s", problem.Text).WithHint("Restore the file; `waybill check` tells which setting names it.")
		}
		k.loaded = &keys{identities: identities, trusted: trusted}
	}
	current := *k.loaded
	current.signer = inForce(current.identities, k.passed(k.local.SwitchAt))
	current.recipient = inForce(current.trusted, k.passed(k.partner.SwitchAt))
	return current, nil
}

func (k *keyring) passed(m moment) bool { return k.passedBy(m, k.env.Now()) }

func (k *keyring) passedBy(m moment, t time.Time) bool {
	if m == "" {
		return false
	}
	at, err := m.in(cmp.Or(k.env.Site.Timezone, time.Local))
	return err == nil && !t.Before(at)
}

func inForce[T any](list []T, switched bool) (none T) {
	switch {
	case len(list) == 0:
		return none
	case switched:
		return list[len(list)-1]
	}
	return list[0]
}

// Certificates lists both sides' certificates. Their end raises an alert and stops nothing.
func (k *keyring) Certificates() (list []flow.Certificate) {
	keys, _ := k.current() // the next exchange reports the error
	var ours []*x509.Certificate
	for _, identity := range keys.identities {
		ours = append(ours, identity.Certificate)
	}
	add := func(key string, certificates []*x509.Certificate, switchAt moment) {
		for _, c := range certificates {
			atItsEnd := inForce(certificates, k.passed(switchAt) || k.passedBy(switchAt, c.NotAfter))
			list = append(list, flow.Certificate{Key: key, Subject: c.Subject.String(), NotAfter: c.NotAfter, Replaced: succeeds(atItsEnd, c)})
		}
	}
	add("local.certificate", ours, k.local.SwitchAt)
	add("partner.certificate", keys.trusted, k.partner.SwitchAt)
	return list
}

// succeeds says that one certificate outlasts another, and is not merely its counterpart for encryption.
func succeeds(next, old *x509.Certificate) bool {
	signs := func(c *x509.Certificate) bool {
		return c.KeyUsage == 0 || c.KeyUsage&(x509.KeyUsageDigitalSignature|x509.KeyUsageContentCommitment) != 0
	}
	return next.NotAfter.After(old.NotAfter) && (signs(next) || !signs(old))
}
