package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// processors returns the keys of connectors that, one after the other, leave a file as it was.
type processors func(*trial) []string

func (p processors) between(b batch) func(*trial) sample {
	return transfer{batch: b}.by(func(s preparedTransfer) sample {
		all := slices.Concat([]string{s.t.settledIn(s.from)}, p(s.t), []string{folderOut(s.to)})
		// A branch names its own blue paths.
		text := strings.Replace(chain("files", all...), "else: [], next: out", "else: []", 1)
		return emptyStore(s.t, text).launch("run", "--once").sampleToExit(s.files)
	})
}

func oneFile(p processors) func(size int) func(*trial) sample {
	return func(size int) func(*trial) sample { return p.between(batch{1, size}) }
}

func smallFiles(p processors) func(files int) func(*trial) sample {
	return func(files int) func(*trial) sample { return p.between(batch{files, 4 * kib}) }
}

func zipped(*trial) []string { return []string{"type: zip", "type: unzip"} }

func piped(t *trial) []string {
	return []string{fmt.Sprintf("type: exec, command: [%q]", t.installed("cat"))}
}

func branched(*trial) []string {
	return []string{`type: branch, when: [{if: 'ext == ".bin" && size < 1 * MiB', to: out}], else: []`}
}

// pgpRoundTrip signs and encrypts to one Curve25519 key, and then decrypts and verifies.
func pgpRoundTrip(t *trial) []string {
	key := try(openpgp.NewEntity("bench", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))(t)
	var public, private strings.Builder
	t.must(errors.Join(key.SerializePrivate(&private, nil), key.Serialize(&public)))
	ours, theirs := t.write("private.pgp", private.String()), t.write("public.pgp", public.String())
	return []string{
		fmt.Sprintf("type: pgp.encrypt, public_key: %q, signing_key: %q", theirs, ours),
		fmt.Sprintf("type: pgp.decrypt, private_key: %q, signer: %q", ours, theirs),
	}
}
