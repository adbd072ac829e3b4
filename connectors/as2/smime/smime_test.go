package smime

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/as2/certs"
	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/internal/cms"
	"github.com/waybill-flow/waybill/connectors/internal/entity"
)

var identity = sync.OnceValue(func() cms.Identity { return must(certs.New("test", 2048, time.Hour)) })

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func opener() Opener {
	return Opener{Identities: []cms.Identity{identity()}, Trusted: []*x509.Certificate{identity().Certificate}}
}

func open(o Opener, e entity.Entity) (map[string]string, mdn.MIC, error) {
	files := map[string]string{}
	o.MaxSize = cmp.Or(o.MaxSize, 1<<20)
	o.Keep = func(a Attachment) error {
		data, err := io.ReadAll(a.Body)
		files[a.Name] = string(data)
		return err
	}
	mic, err := o.Open(e)
	return files, mic, err
}

func render(b Body) []byte { return must(io.ReadAll(must(b.Open()))) }

func posted(p Part) entity.Entity {
	return entity.Entity{Header: textproto.MIMEHeader(p.Header), Body: bytes.NewReader(render(p.Body))}
}

func packer(sign, encrypt bool, c Compression) Packer {
	p := Packer{Algorithm: "sha-256", Cipher: cms.AES256, Compression: c, Seed: "seed", Now: time.Now()}
	if sign {
		p.Signer.Identity = identity()
	}
	if encrypt {
		p.Recipient = identity().Certificate
	}
	return p
}

// altered returns the part with its body changed.
func altered(p Part, change func([]byte) []byte) Part {
	return Part{p.Header, Bytes(change(render(p.Body)))}
}

func encrypted(content []byte) Part {
	envelope := must(cms.NewEnvelope(identity().Certificate, cms.AES256, 0))
	return cmsPart("enveloped-data", "smime.p7m", Body{envelope.Size(int64(len(content))), func(w io.Writer) error {
		return envelope.Write(w, Bytes(content).Write)
	}})
}

func refusal(t *testing.T, o Opener, p Part) *Refusal {
	t.Helper()
	_, _, err := open(o, posted(p))
	r, ok := errors.AsType[*Refusal](err)
	if !ok {
		t.Fatalf("got %v, want a refusal", err)
	}
	return r
}

const (
	payload = "line\nends\r\nof all\rkinds\x00\xff\r"
	header  = "Content-Type: application/edi-x12\r\nContent-Transfer-Encoding: binary\r\nContent-Disposition: attachment; filename=a.edi\r\n\r\n"
)

func file() Part { return File("a.edi", "application/edi-x12", Bytes([]byte(payload))) }

func TestWhatTheMICCovers(t *testing.T) {
	var compressed bytes.Buffer
	if err := cms.Compress(&compressed, Bytes([]byte(header+payload)).Write); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		packer  Packer
		covered string
	}{
		"plain":                    {packer(false, false, Uncompressed), payload},
		"encrypted":                {packer(false, true, Uncompressed), header + payload},
		"compressed":               {packer(false, false, BeforeSigning), header + payload},
		"compressed and encrypted": {packer(false, true, AfterSigning), header + payload},
		"signed":                   {packer(true, true, Uncompressed), header + payload},
		"signed, then compressed":  {packer(true, true, AfterSigning), header + payload},
		"compressed, then signed":  {packer(true, true, BeforeSigning), string(render(cmsPart("compressed-data", "smime.p7z", Bytes(compressed.Bytes())).whole()))},
	} {
		want := mdn.MIC{Digest: new(sha256.Sum256([]byte(c.covered)))[:], Algorithm: "sha256"}
		m := must(c.packer.Pack(file()))
		o := opener()
		o.Algorithms = []mdn.Algorithm{"sha256"}
		files, mic, err := open(o, posted(m.Part))
		if err != nil || files["a.edi"] != payload || !mic.Equal(want) || !m.MICs[0].Equal(want) {
			t.Errorf("%s: got %q, %v, %v; the sender has %v; want %v", name, files, mic, err, m.MICs[0], want)
		}
	}
}

func TestCompressedOnlyAcceptsAMICWithoutHeader(t *testing.T) {
	bare := mdn.MIC{Digest: new(sha256.Sum256([]byte(payload)))[:], Algorithm: "SHA256"}
	if m := must(packer(false, false, BeforeSigning).Pack(file())); !slices.ContainsFunc(m.MICs, bare.Equal) {
		t.Errorf("%v lacks %v", m.MICs, bare)
	}
}

func TestMICFollowsTheSignature(t *testing.T) {
	for _, micalg := range []string{"micalg=sha-256", "micalg=sha1", "micalg=unknown"} {
		m := must(packer(true, false, Uncompressed).Pack(file()))
		m.Header.Set("Content-Type", strings.Replace(m.Header.Get("Content-Type"), "micalg=sha-256", micalg, 1))
		o := opener()
		o.Algorithms = []mdn.Algorithm{"sha-512"}
		if _, mic, err := open(o, posted(m.Part)); err != nil || !mic.Equal(m.MICs[0]) {
			t.Errorf("%s: got %v, %v", micalg, mic, err)
		}
	}
}

func TestTransferEncodings(t *testing.T) {
	for inner, want := range map[string]string{
		"Content-Type: text/plain\r\n\r\na\nb\r":                                                 "a\nb\r",
		"Content-Type: text/plain\r\nContent-Transfer-Encoding: BASE64\r\n\r\nYQpi\r\nDQ==\r\n":  "a\nb\r",
		"Content-Type: text/plain\nContent-Transfer-Encoding: quoted-printable\n\na=0Ab=\r\n=0D": "a\nb\r",
	} {
		if files, _, err := open(opener(), posted(encrypted([]byte(inner)))); err != nil || files[""] != want {
			t.Errorf("%q: got %q, %v", inner, files, err)
		}
	}
}

func TestSignatureOutsideTheEncryption(t *testing.T) {
	m := must(packer(true, false, Uncompressed).Pack(must(packer(false, true, Uncompressed).Pack(file())).Part))
	o := opener()
	o.RequireSigned, o.RequireEncrypted = true, true
	if files, mic, err := open(o, posted(m.Part)); err != nil || files["a.edi"] != payload || !mic.Equal(m.MICs[0]) {
		t.Errorf("got %q, %v, %v", files, mic, err)
	}
}

func flip(fromEnd int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[len(b)-fromEnd] ^= 0x55
		return b
	}
}

// paddingByte counts from the end of an envelope to the byte that decides its last one of plaintext.
const paddingByte = 10 + 16 + 1

func TestKeyPaddingAndMIMEFailuresLookAlike(t *testing.T) {
	good := encrypted([]byte(header + strings.Repeat(payload, 4)))
	answers := map[string]bool{}
	broken := []Part{
		altered(good, func(b []byte) []byte { b[200] ^= 1; return b }), // in the wrapped key
		encrypted([]byte("Content-Type: multipart/signed; boundary=b\r\n\r\n--b\r\nsecret")),
		encrypted([]byte("Content-Type: text/plain\r\nsecret\r\n\r\n")),
	}
	check := func(o Opener, more ...Part) {
		for _, p := range slices.Concat(broken, more) {
			r := refusal(t, o, p)
			answers[fmt.Sprint(r.Disposition, ": ", r.Text)] = true
		}
	}
	check(opener(), altered(good, flip(paddingByte)), encrypted([]byte("Content-Type: text/plain\r\nContent-Transfer-Encoding: secret\r\n\r\n")))
	strict := opener()
	strict.RequireSigned = true
	check(strict, encrypted([]byte("not MIME")), encrypted([]byte("\r\nan empty header")))
	if len(answers) != 1 {
		t.Errorf("the sender can tell apart %v", answers)
	}
}

func TestPaddingAfterASignedMessageTellsNothing(t *testing.T) {
	content := append(render(must(packer(true, false, Uncompressed).Pack(file())).whole()), make([]byte, 48)...)
	if files, _, err := open(opener(), posted(altered(encrypted(content), flip(paddingByte)))); err != nil || files["a.edi"] != payload {
		t.Errorf("got %q, %v", files, err)
	}
}

func TestRefusals(t *testing.T) {
	strict := opener()
	strict.RequireSigned, strict.RequireEncrypted, strict.MaxSize = true, true, 1000
	pack := func(p Packer, part Part) Part { return must(p.Pack(part)).Part }
	signed := pack(packer(true, false, Uncompressed), file())
	multipart := func(mediaType string, parts int) Part {
		return Part{http.Header{"Content-Type": {mediaType + "; boundary=b"}}, Bytes([]byte(strings.Repeat("--b\r\n\r\nx\r\n", parts) + "--b--"))}
	}
	compress := packer(false, false, BeforeSigning)
	for want, c := range map[string]struct {
		o Opener
		p Part
	}{
		"insufficient-message-security: the message is not signed":            {strict, pack(packer(false, true, Uncompressed), file())},
		"insufficient-message-security: the message is not encrypted":         {strict, signed},
		"integrity-check-failed":                                              {strict, encrypted(bytes.Replace(render(signed.whole()), []byte("a.edi"), []byte("b.edi"), 1))},
		"authentication-failed":                                               {Opener{}, signed},
		"decryption-failed: the message is encrypted for another certificate": {Opener{}, encrypted(nil)},
		"decompression-failed":                                                {opener(), altered(pack(compress, file()), flip(14))},
		"larger than the limit of 1000 bytes":                                 {strict, pack(packer(true, true, AfterSigning), File("a", "", Bytes(make([]byte, 1001))))},
		"nested too deep":                                                     {opener(), pack(compress, pack(compress, file()))},
		"more than 100 attachments":                                           {opener(), multipart(typeRelated, 101)},
		"has no parts":                                                        {opener(), multipart(typeRelated, 0)},
		"does not have two parts":                                             {opener(), multipart(typeSigned, 3)},
		"is an MDN":                                                           {opener(), multipart(mdn.MediaType, 2)},
	} {
		if r := refusal(t, c.o, c.p); !strings.Contains(fmt.Sprint(r.Disposition, ": ", r.Text), want) {
			t.Errorf("got %s: %s; want %q", r.Disposition, r.Text, want)
		}
	}
}

func TestNestedAttachments(t *testing.T) {
	named := func(name string) Part { return File(name, "", Bytes([]byte(name))) }
	bodies := 0
	holding := func(parts ...Part) Part {
		bodies++
		var body []byte
		for _, p := range parts {
			body = fmt.Appendf(body, "--%d-\r\n%s\r\n", bodies, render(p.whole()))
		}
		return Part{http.Header{"Content-Type": {fmt.Sprintf("%s; boundary=%d-", typeMixed, bodies)}}, Bytes(fmt.Appendf(body, "--%d---", bodies))}
	}
	deepest := holding(named("a"), holding(holding(holding(named("b"))), named("c")))
	files, _, err := open(opener(), posted(must(packer(true, true, Uncompressed).Pack(deepest)).Part))
	if got := fmt.Sprint(files); err != nil || got != "map[a:a b:b c:c]" {
		t.Errorf("got %s, %v", got, err)
	}
	many := slices.Repeat([]Part{named("a")}, 51)
	for want, p := range map[string]Part{"nested more than 4 deep": holding(deepest), "more than 100": holding(holding(many...), holding(many...))} {
		if r := refusal(t, opener(), p); !strings.Contains(r.Text, want) {
			t.Errorf("got %q, want %q", r.Text, want)
		}
	}
}

func TestInflationOutsideThePayloadIsBounded(t *testing.T) {
	bomb := Part{http.Header{"Content-Type": {typeRelated + "; boundary=b"}}, join(Bytes([]byte("--b\r\n\r\nx\r\n--b--\r\n")), Bytes(make([]byte, 2<<20)))}
	r := refusal(t, Opener{MaxSize: 10}, must(packer(false, false, BeforeSigning).Pack(bomb)).Part)
	if !errors.Is(r, ErrTooLarge) {
		t.Errorf("got %v", r)
	}
}

func TestSpool(t *testing.T) {
	data := make([]byte, 2*inMemory)
	rand.Read(data)
	p := packer(true, true, BeforeSigning)
	p.SpoolDir = t.TempDir()
	m := must(p.Pack(File("a", "", Bytes(data))))
	if m.spool.file == nil || int64(len(render(m.Body))) != m.Body.Size {
		t.Errorf("want a file, and %d bytes", m.Body.Size)
	}
	if files, _, err := open(opener(), posted(m.Part)); err != nil || files["a"] != string(data) {
		t.Errorf("the payload differs: %v", err)
	}
	if err := m.Close(); err != nil || len(must(os.ReadDir(p.SpoolDir))) > 0 {
		t.Errorf("the spool is not gone: %v", err)
	}
}

func TestNamesAreQuotedOnlyIfNeeded(t *testing.T) {
	for name, want := range map[string]string{"ACME:01": "ACME:01", "A B": `"A B"`, `A"B\`: `"A\"B\\"`} {
		h := http.Header{}
		Names{name, "x"}.Set(h, "<1>")
		if got := h.Get("AS2-From"); got != want || ReadNames(h).From != name {
			t.Errorf("%s is written %s and read %s", name, got, ReadNames(h).From)
		}
	}
}

// FuzzOpen splices into whole messages, since each fuzzing process has keys of its own.
func FuzzOpen(f *testing.F) {
	var whole [][]byte
	for _, c := range []Compression{Uncompressed, BeforeSigning, AfterSigning} {
		whole = append(whole, render(must(packer(true, c == AfterSigning, c).Pack(file())).whole()))
	}
	answer := must(NewAnswer(mdn.Report{MessageID: "<1>", Disposition: mdn.UnexpectedError}, mdn.Request{Signed: true}, cms.Signer{Identity: identity()}, time.Now()))
	whole = append(whole, append([]byte("Content-Type: "+answer.ContentType+"\r\n\r\n"), answer.Body...))
	for i := range whole {
		f.Add(uint8(i), uint16(300), uint16(0), []byte{})
	}
	f.Fuzz(func(t *testing.T, which uint8, at, cut uint16, insert []byte) {
		data := whole[int(which)%len(whole)]
		data = slices.Concat(data[:min(int(at), len(data))], insert, data[min(int(at)+int(cut), len(data)):])
		e, err := entity.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		body, o := data[len(e.RawHeader):], opener()
		o.RequireSigned = true
		if files, _, err := open(o, e); err == nil && (len(files) != 1 || files["a.edi"] != payload) {
			t.Errorf("accepted %q, which was never signed", files)
		}
		if r, err := ReadReceipt(http.Header(e.Header), body); err == nil && r.Verify(o.Trusted) == nil && r.Disposition.Success() {
			t.Error("verified a success that was never signed")
		}
		if _, again := IsReceipt(http.Header(e.Header), bytes.NewReader(body)); !bytes.Equal(must(io.ReadAll(again)), body) {
			t.Error("IsReceipt changed the body")
		}
	})
}
