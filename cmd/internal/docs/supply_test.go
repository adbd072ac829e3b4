package docs

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/waybill-flow/waybill/flow/config/strict"
)

// password stands in for every secret.
const password = "0123456789abcdef0123456789abcdef"

var (
	variable     = regexp.MustCompile(`\$\{(\w+)\}`)
	fileVariable = regexp.MustCompile(`\$\{file:([^}]+)\}`)
	// shortKey is an SSH key that the page cuts short.
	shortKey = regexp.MustCompile(`(ssh-\w+|ecdsa-[\w-]+) AAAA[\w+/]*(…|\.\.\.)[\w+/=]*|SHA256:[\w+/]*(…|\.\.\.)`)
)

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o644))
}

// supply sets the variables that an example names, and writes its files under dir. It returns the
// example with the paths of those files.
func supply(t *testing.T, text, dir string) string {
	text = shortKey.ReplaceAllString(text, standIns().sshPublic)
	for _, name := range variable.FindAllStringSubmatch(text, -1) {
		t.Setenv(name[1], valueFor(name[1]))
	}
	files := map[string][]byte{}
	for _, name := range fileVariable.FindAllStringSubmatch(text, -1) {
		files[name[1]] = []byte(valueFor(strings.ToUpper(filepath.Base(name[1]))))
	}
	var visit func(key string, n *strict.Node)
	visit = func(key string, n *strict.Node) {
		if content := contentFor(key, n.Text); content != nil {
			files[n.Text] = content
		}
		for _, item := range n.Items {
			if n.Kind == strict.Mapping {
				key = item.Key
			}
			visit(key, item)
		}
	}
	visit("", parse(text))
	for name, content := range files {
		if !filepath.IsLocal(name) || name[0] == '~' {
			local := "./" + strings.NewReplacer("/", "_", `\`, "_", ":", "_").Replace(name)
			text = regexp.MustCompile(regexp.QuoteMeta(name)+`([\s,}\]"'])`).ReplaceAllString(text, local+"$1")
			name = local
		}
		writeFile(t, filepath.Join(dir, name), content)
	}
	return text
}

func valueFor(name string) string {
	is := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(name) }
	switch {
	case is(`HASH`):
		return standIns().hash
	case is(`PASS|SECRET|TOKEN`):
		return password
	case is(`STORE|DATABASE|POSTGRES`):
		return "postgres://waybill@db.example.com/waybill"
	case is(`URL|HOOK|HEARTBEAT`):
		return "https://example.com/path"
	case is(`HOST_KEY`):
		return standIns().sshPublic
	case is(`PORT$`):
		return "2222"
	case is(`MAIL|ADMIN`):
		return "admin@example.com"
	}
	return password
}

// contentFor returns the file that a value names, going by its extension and its key, or nil.
func contentFor(key, value string) []byte {
	s, extension := standIns(), filepath.Ext(value)
	is := func(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	switch {
	case !strings.ContainsAny(value, "./") || strings.ContainsAny(value, " *{") || is(`^(name|include|exclude|url)$`, key):
	case is(`^\.(p12|pfx)$`, extension):
		return s.pkcs12
	case is(`^\.(asc|gpg|pgp)$`, extension) && is(`^(to|recipients?|verify.*|sign(ed_by|ers?))$|public`, key):
		return s.pgpPublic
	case is(`^\.(asc|gpg|pgp)$`, extension):
		return s.pgpPrivate
	case key == "known_hosts":
		return []byte("* " + s.sshPublic + "\n")
	case extension == ".pub", is(`^authorized_keys`, key):
		return []byte(s.sshPublic + "\n")
	case extension == ".key", is(`key(_file)?s?$`, key):
		return s.key
	case extension == ".pem" && key == "certificate":
		return append(bytes.Clone(s.certificate), s.key...)
	case is(`^\.(crt|cer|pem)$`, extension):
		return s.certificate
	}
	return nil
}

type credentials struct {
	key, certificate, pkcs12, pgpPublic, pgpPrivate []byte
	sshPublic, hash                                 string
}

// standIns share one RSA key, so that any certificate fits any key.
var standIns = sync.OnceValue(func() credentials {
	key := sure(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "example.com"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(2, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
	}
	der := sure(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	entity := sure(openpgp.NewEntity("Example", "", "pgp@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
	var public, private bytes.Buffer
	publicArmor, privateArmor := sure(armor.Encode(&public, openpgp.PublicKeyType, nil)), sure(armor.Encode(&private, openpgp.PrivateKeyType, nil))
	for _, err := range []error{entity.Serialize(publicArmor), entity.SerializePrivate(privateArmor, nil), publicArmor.Close(), privateArmor.Close()} {
		sure(0, err)
	}
	return credentials{
		key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(key))}),
		certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pkcs12:      sure(pkcs12.Modern.Encode(key, sure(x509.ParseCertificate(der)), nil, password)),
		pgpPublic:   public.Bytes(),
		pgpPrivate:  private.Bytes(),
		sshPublic:   strings.TrimSpace(string(ssh.MarshalAuthorizedKey(sure(ssh.NewPublicKey(key.Public()))))),
		hash:        string(sure(bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost))),
	}
})

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
