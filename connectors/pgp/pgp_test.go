package pgp

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/packet"
	openpgp "github.com/ProtonMail/go-crypto/openpgp/v2"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// newKey returns the files of a key that was made at the given time, and lasts a year.
func newKey(t *testing.T, name string, made time.Time) (public, private string) {
	key, err := openpgp.NewEntity(name, "", "", &packet.Config{
		Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: 365 * 86400, Time: func() time.Time { return made },
	})
	if err != nil {
		t.Fatal(err)
	}
	var pub, secret bytes.Buffer
	if err := errors.Join(key.Serialize(&pub), key.SerializePrivateWithoutSigning(&secret, nil)); err != nil {
		t.Fatal(err)
	}
	return save(t, pub.Bytes()), save(t, secret.Bytes())
}

func process(t *testing.T, typ flow.Type, settings, name string, data []byte) (flowtest.Output, error) {
	t.Helper()
	c, _ := flowtest.Build(t, typ, "{"+settings+"}")
	outputs, err := flowtest.Process(t.Context(), c.(flow.Processor), flowtest.Message(name, data))
	if err != nil {
		return flowtest.Output{}, err
	}
	return outputs[0], nil
}

func transform(t *testing.T, typ flow.Type, settings string, data []byte) []byte {
	t.Helper()
	o, err := process(t, typ, settings, "a", data)
	if err != nil {
		t.Error(err)
	}
	return o.Data
}

func expectFailure(t *testing.T, err error, class flow.Class, text string) {
	t.Helper()
	if f := flow.AsFailure(err); f == nil || f.Class != class || !strings.Contains(f.Cause+f.Hint, text) {
		t.Errorf("got %#v, want %s with %q", f, class, text)
	}
}

func TestConformance(t *testing.T) {
	public, private := newKey(t, "Us", time.Now().Add(-time.Hour))
	encrypt, decrypt := "public_key: "+public+", signing_key: "+private, "private_key: "+private+", signer: "+public
	t.Run("encrypt", flowtest.Processor{
		Type:     Encrypt,
		Settings: func(*testing.T, *flowtest.Env) string { return "{" + encrypt + "}" },
		Unwrap:   func(t *testing.T, o flowtest.Outputs) []byte { return transform(t, Decrypt, decrypt, o[0].Data) },
	}.Run)
	t.Run("decrypt", flowtest.Processor{
		Type:     Decrypt,
		Settings: func(*testing.T, *flowtest.Env) string { return "{" + decrypt + "}" },
		Wrap:     func(t *testing.T, data []byte) []byte { return transform(t, Encrypt, encrypt, data) },
	}.Run)
}

func TestMessagesThatAreNotReleased(t *testing.T) {
	made := time.Now().Add(-time.Hour)
	us, usPrivate := newKey(t, "Us", made)
	bank, bankPrivate := newKey(t, "Bank", made)
	encrypt := func(settings string) []byte { return transform(t, Encrypt, settings, make([]byte, 5000)) }
	good := "public_key: " + us + ", signing_key: " + bankPrivate
	binary, text := encrypt(good), encrypt(good+", armor: true")
	flipped := bytes.Clone(binary)
	flipped[len(flipped)/2] ^= 1
	signer := "signer: " + bank
	for _, c := range []struct {
		name, settings string
		file           []byte
		class          flow.Class
		text           string
	}{
		{"plain text", "", []byte("a,b\n"), flow.Rejected, "not an encrypted"},
		{"empty", "", nil, flow.Rejected, "not an encrypted"},
		{"changed", "", flipped, flow.Rejected, "damaged"},
		{"cut", "", binary[:len(binary)-10], flow.Rejected, "damaged"},
		{"cut armour", "", text[:len(text)/2], flow.Rejected, "damaged"},
		{"two binary", "", slices.Concat(binary, binary), flow.Rejected, ""},
		{"two armoured", "", slices.Concat(text, text), flow.Rejected, "more than one"},
		{"too large", "max_inflated: 1KiB", encrypt(good + ", compress: true"), flow.Rejected, "max_inflated"},
		{"for another", signer, encrypt("public_key: " + bank), flow.Denied, `not encrypted to our key "Us"`},
		{"unsigned", signer, encrypt("public_key: " + us), flow.Rejected, "not signed"},
		{"signed by ourselves", signer, encrypt("public_key: " + us + ", signing_key: " + usPrivate), flow.Denied, `not by "Bank"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := process(t, Decrypt, "private_key: "+usPrivate+", "+c.settings, "a.pgp", c.file)
			expectFailure(t, err, c.class, c.text)
		})
	}

	c, _ := flowtest.Build(t, Decrypt, "private_key: "+usPrivate)
	for _, file := range [][]byte{binary, text} {
		m := flowtest.MessageOf("a", flowtest.Damaged(flowtest.Bytes(file)))
		_, want := flow.ReadAll(m.Payload)
		if _, err := flowtest.Process(t.Context(), c.(flow.Processor), m); err == nil || err.Error() != want.Error() {
			t.Errorf("a damaged payload gave %v, want %v", err, want)
		}
	}
}

func TestExpiredKey(t *testing.T) {
	public, _ := newKey(t, "Bank", time.Date(2020, 3, 1, 0, 0, 0, 0, time.UTC))
	_, err := process(t, Encrypt, "public_key: "+public, "a", nil)
	expectFailure(t, err, flow.Denied, "expired on 2021-03-01")
	c, _ := flowtest.Build(t, Encrypt, "public_key: "+public)
	list := c.(flow.CertificateUser).Certificates()
	if len(list) != 1 || list[0].Key != "public_key" || !list[0].NotAfter.Equal(time.Date(2021, 3, 1, 0, 0, 0, 0, time.UTC)) {
		t.Errorf("got %v", list)
	}
}

// gnupg returns a function that runs gpg in a home of its own.
func gnupg(t *testing.T) func(input []byte, arguments ...string) []byte {
	gpg, gpgconf := flowtest.Program(t, "gpg"), flowtest.Program(t, "gpgconf")
	home := t.TempDir()
	if err := errors.Join(os.Chmod(home, 0o700), os.WriteFile(filepath.Join(home, "gpg-agent.conf"), []byte("s2k-count 65536\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = exec.Command(gpgconf, "--homedir", home, "--kill", "gpg-agent").Run() })
	return func(input []byte, arguments ...string) []byte {
		t.Helper()
		options := []string{"--homedir", home, "--batch", "--no-auto-key-locate", "--pinentry-mode", "loopback", "--passphrase", "open sesame"}
		cmd := exec.Command(gpg, append(options, arguments...)...)
		var stderr bytes.Buffer
		cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("gpg %q: %v\n%s", arguments, err, &stderr)
		}
		return output
	}
}

func TestBothWaysWithGnuPG(t *testing.T) {
	gpg := gnupg(t)
	for name, kind := range map[string]string{
		"ours": "Key-Type: eddsa\nKey-Curve: ed25519\nSubkey-Type: ecdh\nSubkey-Curve: cv25519",
		"bank": "Key-Type: rsa\nKey-Length: 2048\nSubkey-Type: rsa\nSubkey-Length: 2048",
		"aged": "Key-Type: dsa\nKey-Length: 1024\nSubkey-Type: ELG-E\nSubkey-Length: 1024",
	} {
		gpg(fmt.Appendf(nil, "%s\nSubkey-Usage: encrypt\nName-Real: %s\nExpire-Date: 1y\nPassphrase: open sesame\n", kind, name), "--gen-key")
	}
	private := save(t, gpg(nil, "--armor", "--export-secret-keys", "ours"))
	bank, aged := save(t, gpg(nil, "--export", "bank")), save(t, gpg(nil, "--export", "aged"))
	both := save(t, slices.Concat([]byte("\ufeff"), gpg(nil, "-a", "--export", "bank"), gpg(nil, "-a", "--export", "ours")))
	data := bytes.Repeat([]byte("payment\r\n\x00\xff\n"), 20000)
	encrypt := "passphrase: open sesame, signing_key: " + private + ", public_key: "
	decrypt := "passphrase: open sesame, private_key: " + private + ", signer: "

	for settings, name := range map[string]string{bank: "a.csv.pgp", both + ", armor: true, compress: true": "a.csv.asc", aged + ", allow_legacy: true": "a.csv.pgp"} {
		o, err := process(t, Encrypt, encrypt+settings, "a.csv", data)
		if err != nil || o.Name != name {
			t.Fatalf("%s: %q, %v", settings, o.Name, err)
		}
		got := gpg(o.Data, "--status-fd", "1", "--output", "/dev/null", "--yes", "--decrypt")
		if !bytes.Contains(got, []byte("GOODSIG")) || !bytes.Equal(gpg(o.Data, "--decrypt"), data) {
			t.Errorf("%s: gpg says\n%s", settings, got)
		}
		if name == "a.csv.asc" && !bytes.Equal(transform(t, Decrypt, decrypt+both, o.Data), data) {
			t.Error("the second recipient cannot read the message")
		}
	}
	for _, option := range []string{"--no-armor", "--armor", "--compress-algo=bzip2", "--throw-keyids"} {
		o, err := process(t, Decrypt, decrypt+bank, "a.csv.GPG", gpg(data, option, "-se", "-u", "bank", "-r", "ours"))
		if err != nil || o.Name != "a.csv" || !bytes.Equal(o.Data, data) {
			t.Errorf("%s: %q, %v", option, o.Name, err)
		}
	}

	_, err := process(t, Encrypt, encrypt+aged, "a", data)
	expectFailure(t, err, flow.Denied, "allow_legacy")
	weak := gpg(data, "-se", "-u", "aged", "-r", "ours")
	_, err = process(t, Decrypt, decrypt+aged, "a", weak)
	expectFailure(t, err, flow.Rejected, "allow_legacy")
	transform(t, Decrypt, decrypt+aged+", allow_legacy: true", weak)
	_, err = process(t, Decrypt, decrypt+bank, "a", gpg(data, "-s", "-u", "bank"))
	expectFailure(t, err, flow.Rejected, "not encrypted")

	for settings, want := range map[string]string{
		"{private_key: " + private + ", passphrase: guess}": "passphrase for",
		"private_key: " + bank:                              "only the public key",
		"private_key: " + save(t, []byte("hello")):          "no OpenPGP key",
	} {
		if _, err := config.DecodeSettings(Decrypt, []byte(settings), ".", flow.Site{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
