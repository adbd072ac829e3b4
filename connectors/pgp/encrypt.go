package pgp

import (
	"context"
	"io"
	"path"
	"slices"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	openpgp "github.com/ProtonMail/go-crypto/openpgp/v2"

	"github.com/waybill-flow/waybill/connectors/kit/derive"
	"github.com/waybill-flow/waybill/flow"
)

// Encrypt is the type `pgp.encrypt`.
var Encrypt = flow.Define("pgp.encrypt", `Encrypts each message to one or more OpenPGP keys, and can sign it.
Key files may be armoured or binary. They are read for each attempt, and watched for their expiry.`,
	func(s *encryptSettings, env flow.Env) *encrypter { return &encrypter{encryptSettings: s, now: env.Now} })

type encryptSettings struct {
	PublicKey   []flow.Path   `yaml:"public_key" required:"true" doc:"The recipients' key files. Every key in them can decrypt the message."`
	SigningKey  []flow.Path   `yaml:"signing_key" doc:"The file of our private key, if the message is to be signed."`
	Passphrase  flow.Secret   `yaml:"passphrase" doc:"Unlocks signing_key."`
	Armor       bool          `yaml:"armor" doc:"Writes text (ASCII armour) in place of binary."`
	Compress    bool          `yaml:"compress" doc:"Compresses before encrypting, if the recipients' keys allow it."`
	Name        flow.Template `yaml:"name" doc:"The output's name, as a template. Defaults to the message's name followed by .pgp, or by .asc with armor."`
	AllowLegacy bool          `yaml:"allow_legacy" doc:"Accepts DSA, ElGamal and 1024-bit RSA keys, and keys that do not state their use."`
}

func (*encryptSettings) Traits() flow.Traits {
	return flow.Traits{Workers: 4, Repeat: flow.RepeatSafe, Varies: true}
}

// Check only warns of a key that has expired, which must not keep the other flows from starting.
func (s *encryptSettings) Check(flow.Site) []flow.Problem {
	if s.Passphrase != "" && len(s.SigningKey) == 0 {
		return []flow.Problem{{Key: "passphrase", Text: "passphrase unlocks signing_key, which is not set"}}
	}
	config := newConfig(time.Now(), s.AllowLegacy)
	recipients, publicErr := readKeys("public_key", s.PublicKey, parseKeys)
	signers, signingErr := new(keyring).read("signing_key", s.SigningKey, s.Passphrase)
	return slices.Concat(
		problem("public_key", publicErr, false),
		problem("signing_key", signingErr, false),
		problem("public_key", checkUsable("public_key", recipients, encrypting, config), true),
		problem("signing_key", checkUsable("signing_key", signers, signing, config), true),
	)
}

type encrypter struct {
	*encryptSettings
	now  func() time.Time
	keys keyring
}

func (e *encrypter) Certificates() []flow.Certificate {
	return append(certificates("public_key", e.PublicKey, encrypting), certificates("signing_key", e.SigningKey, signing)...)
}

func (e *encrypter) Process(_ context.Context, m flow.Message, emit flow.Emit) error {
	config := newConfig(e.now(), e.AllowLegacy)
	if e.Compress {
		config.DefaultCompressionAlgo = packet.CompressionZIP
	}
	recipients, signers, err := e.usableKeys(config)
	if err != nil {
		return err
	}
	extension := ".pgp"
	if e.Armor {
		extension = ".asc"
	}
	name, err := derive.Name(e.Name, m, m.Name+extension)
	if err != nil {
		return err
	}
	hints := &openpgp.FileHints{FileName: path.Base(m.Name), ModTime: m.Received}
	file := flow.File{Name: name, Header: derive.Header(m, "application/octet-stream")}
	return derive.Stream(m, file, emit, func(w io.Writer) (io.WriteCloser, error) {
		var outer []io.Closer
		if e.Armor {
			text, err := armor.Encode(w, openpgp.MessageType, nil)
			if err != nil {
				return nil, err
			}
			w, outer = text, []io.Closer{text, finalNewline{w}}
		}
		plain, err := openpgp.Encrypt(w, recipients, nil, signers, hints, config)
		return derive.Layers{Writer: plain, Closers: append([]io.Closer{plain}, outer...)}, err
	})
}

func (e *encrypter) usableKeys(config *packet.Config) (recipients, signers openpgp.EntityList, err error) {
	recipients, err = readKeys("public_key", e.PublicKey, parseKeys)
	if err != nil {
		return nil, nil, err
	}
	if err := checkUsable("public_key", recipients, encrypting, config); err != nil {
		return nil, nil, err
	}
	signers, err = e.keys.read("signing_key", e.SigningKey, e.Passphrase)
	if err != nil {
		return nil, nil, err
	}
	return recipients, signers, checkUsable("signing_key", signers, signing, config)
}

// finalNewline ends the last line of armour, which the library leaves open.
type finalNewline struct{ io.Writer }

func (w finalNewline) Close() error {
	_, err := io.WriteString(w, "\n")
	return err
}
