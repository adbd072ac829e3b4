package as2

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestACertificateForEncryptionSucceedsNoneForSigning(t *testing.T) {
	now := time.Now()
	signing := &x509.Certificate{NotAfter: now, KeyUsage: x509.KeyUsageDigitalSignature}
	for usage, want := range map[x509.KeyUsage]bool{0: true, x509.KeyUsageDigitalSignature: true, x509.KeyUsageKeyEncipherment: false} {
		if got := succeeds(&x509.Certificate{NotAfter: now.AddDate(1, 0, 0), KeyUsage: usage}, signing); got != want {
			t.Errorf("with the usage %b: got %v", usage, got)
		}
	}
}
