package certs

import (
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strings"
	"time"
)

// A Description is what partners compare when they exchange a certificate.
type Description struct {
	Subject   string    `json:"subject"`
	Issuer    string    `json:"issuer"`
	Serial    string    `json:"serial"`
	Key       string    `json:"key"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	// The fingerprints are written as OpenSSL writes them. Windows shows the SHA-1 one as the thumbprint.
	SHA256 string `json:"sha256"`
	SHA1   string `json:"sha1"`
}

// Describe describes a certificate.
func Describe(c *x509.Certificate) Description {
	key := c.PublicKeyAlgorithm.String()
	if public, ok := c.PublicKey.(*rsa.PublicKey); ok {
		key = fmt.Sprintf("RSA %d", public.N.BitLen())
	}
	long, short := sha256.Sum256(c.Raw), sha1.Sum(c.Raw)
	return Description{
		Subject: c.Subject.String(), Issuer: c.Issuer.String(), Serial: fmt.Sprintf("%X", c.SerialNumber), Key: key,
		NotBefore: c.NotBefore, NotAfter: c.NotAfter, SHA256: fingerprint(long[:]), SHA1: fingerprint(short[:]),
	}
}

func fingerprint(sum []byte) string { return strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":") }
