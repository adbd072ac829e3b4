package attachment

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

// multi returns a multipart entity. Its boundary begins like that of any that it holds.
func multi(subtype string, parts ...string) string {
	boundary := "b"
	for strings.Contains(strings.Join(parts, ""), "--"+boundary+"\n") {
		boundary += "-1"
	}
	text := "Content-Type: multipart/" + subtype + "; boundary=" + boundary + "\n\n"
	for _, part := range parts {
		text += "--" + boundary + "\n" + part + "\n"
	}
	return text + "--" + boundary + "--\n"
}

func attached(parameters string) string {
	return "Content-Type: application/xml\nContent-Disposition: attachment" + parameters + "\n\nx"
}

const (
	text = "Content-Type: text/plain\n\nHello"
	html = "Content-Type: text/html\n\n<img src=cid:logo>"
	logo = "Content-Type: image/png; name=image001.png\nContent-ID: <logo>\nContent-Disposition: inline\n\npng"
	// checksummed is a header with the checksum of "x".
	checksummed = "Content-Type: text/xml; name=a.xml\nContent-MD5: ndTkYSaMgDT1yFZOFVxnpg==\nContent-Transfer-Encoding: base64\n\n"
)

// filesIn returns each file as name=content.
func filesIn(mail string) (files []string, _ Contents, _ error) {
	contents, err := Walk(strings.NewReader(mail), func(f File) error {
		data, err := io.ReadAll(f.Body)
		files = append(files, fmt.Sprintf("%s=%.20s", f.Name, data))
		return err
	})
	return files, contents, err
}

func TestFindsTheFilesOfAMail(t *testing.T) {
	a := attached("; filename=a.xml")
	for name, c := range map[string]struct {
		mail string
		want []string
	}{
		"only text":   {multi("alternative", text, html, "Content-Type: text/x-amp-html\n\nx"), nil},
		"no MIME":     {"Subject: hi\n\nHello", nil},
		"a lone file": {"From x Mon Jan 4\nContent-Type: text/csv; name=a.csv\n\n1;2", []string{"a.csv=1;2"}},
		"named by its description": {multi("mixed", "Content-Description: Mail message body\n"+text, "Content-Description: orders.edi\n"+text),
			[]string{"orders.edi=Hello"}},
		"a mail that is attached as a file": {multi("mixed", "Content-Type: application/octet-stream; name=fwd.eml\n\n"+multi("mixed", text, a)), []string{"a.xml=x"}},
		"RFC 2231": {multi("mixed",
			attached(";\n filename*0*=utf-8''M%C3;\n filename*1*=%A4rz;\n filename*2=\".xml\""),
			attached("; filename=\"plain.xml\"; filename*=iso-8859-2'cs'%E8esk%FD.xml"),
		), []string{"März.xml=x", "český.xml=x"}},
		"RFC 2047": {multi("mixed",
			attached(";\n filename=\"=?utf-8?Q?M=C3?=\n =?utf-8?B?pHJ6LnhtbA==?=\""),
			attached("; filename==?windows-1251?Q?=F1=F7=E5=F2.xml?="),
			attached(";\n filename*0=\"=?utf-8?Q?B=C3=\";\n filename*1=\"BCro.xml?=\""),
		), []string{"März.xml=x", "счет.xml=x", "Büro.xml=x"}},
		"unquoted and folded": {multi("mixed", attached("; filename=my file.xml"), attached("; filename=\"long\n name.xml\"")),
			[]string{"my file.xml=x", "long name.xml=x"}},
		"paths":   {multi("mixed", attached(`; filename="../../up.xml"`), attached(`; filename="C:\out\b.xml"`), attached(`; filename=".."`)), []string{"up.xml=x", "b.xml=x", "attachment.xml=x"}},
		"no name": {multi("mixed", text, attached(""), attached(""), "Content-Type: application/x-odd\n\ny"), []string{"attachment.xml=x", "attachment-2.xml=x", "attachment.bin=y"}},
		"the same name": {multi("mixed", a, attached("; filename=a-2.xml"), attached("; filename=A.XML"), attached("; filename=a-3.xml")),
			[]string{"a.xml=x", "a-2.xml=x", "A-3.XML=x", "a-3-2.xml=x"}},
		"inline": {multi("alternative", text, multi("mixed", html,
			"Content-Type: application/pdf\nContent-ID: <1>\nContent-Disposition: inline; filename=a.pdf\n\npdf",
			"Content-Type: image/jpeg\nContent-Disposition: inline; filename=photo.jpg\n\njpg", html,
		)), []string{"a.pdf=pdf", "photo.jpg=jpg"}},
		"logos": {multi("mixed", multi("related", html, logo, strings.Replace(logo, "inline", "attachment", 1)), logo,
			"Content-Type: image/png\nContent-ID: <f_1>\nContent-Disposition: attachment; filename=scan.png\n\npng",
		), []string{"image001.png=png", "scan.png=png"}},
		"a picture that no text shows": {multi("related", html, logo, strings.Replace(logo, "<logo>", "<scan>", 1)), []string{"image001.png=png"}},
		"a logo in an encoded text":    {multi("related", "Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<img src=3D\"cid:l=\no%67o\">", logo), nil},
		"a dot at the end":             {attached("; filename=b.pdf."), []string{"b.pdf=x"}},
		"in both forms": {multi("mixed", multi("alternative", multi("mixed", text, a, a), multi("mixed", html, a, a)), a),
			[]string{"a.xml=x", "a-2.xml=x", "a-3.xml=x"}},
		"unnamed in both forms": {multi("alternative", multi("mixed", text, "Content-Type: application/pdf\n\npdf"),
			multi("mixed", html, "Content-Type: application/pdf\n\npdf", "Content-Type: text/csv\n\ncsv")), []string{"attachment.pdf=pdf", "attachment.csv=csv"}},
		"a harmless epilogue": {multi("mixed", a) + "Scanned\n--b--\n", []string{"a.xml=x"}},
		"no uuencode":         {text + "\nbegin 2027 with us\nKind regards\n", nil},
		"a right checksum":    {checksummed + "eA==", []string{"a.xml=x"}},
		"a scan in the text":  {multi("related", html, logo+strings.Repeat("g", maxLogo)), []string{"image001.png=pngggggggggggggggggg"}},
		"signed": {multi("signed", multi("mixed", text, a, "Content-Type: application/pgp-signature; name=a.xml.asc\n\nsig"),
			"Content-Type: application/pgp-signature; name=signature.asc\n\nsig"), []string{"a.xml=x", "a.xml.asc=sig"}},
		"a signed file": {multi("mixed", "Content-Type: application/pkcs7-mime; name=a.xml.p7m\n\ncms"), []string{"a.xml.p7m=cms"}},
		"forwarded": {multi("mixed", text, a, "Content-Type: message/rfc822; name=fwd.eml\n\nSubject: x\n"+multi("mixed", html, logo, a),
			"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"+base64.StdEncoding.EncodeToString([]byte(a)),
		), []string{"a.xml=x", "a-2.xml=x", "a-3.xml=x"}},
		"a digest": {multi("digest", "\n"+a), []string{"a.xml=x"}},
		"a bounce": {multi("report", text, "Content-Type: message/rfc822\n\n"+a), nil},
		"bytes stay": {multi("mixed",
			"Content-Type: text/csv; charset=iso-8859-1; name=a.csv\nContent-Transfer-Encoding: Quoted-Printable\n\nM=E4=\nrz",
			"Content-Type: text/csv; charset=utf-16; name=b.csv\nContent-Transfer-Encoding: base64\n\n //5h \n\tAA==",
		), []string{"a.csv=M\xe4rz", "b.csv=\xff\xfea\x00"}},
		"careless names": {multi("mixed",
			attached(`; filename="Invoice "May" 17.xml"; size=1`),
			attached(`; filename="b.xml" size="1"`),
			attached(`; filename="=?utf-8?B?ZS5wZGY?="`),
			"Content-Type: text/plain\nContent-Disposition: attachment filename=a.csv\n\nx",
		), []string{`Invoice "May" 17.xml=x`, "b.xml=x", "e.pdf=x", "attachment.txt=x"}},
		"a stray line": {"Received: by x\nno field\n" + multi("mixed", a), []string{"a.xml=x"}},
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			got, _, err := filesIn(strings.ReplaceAll(c.mail, "\n", ending))
			if err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
			}
		}
	}
}

func TestOnlyAnUnencodedFileMayLackNUL(t *testing.T) {
	const forwarded = "Content-Type: message/rfc822\n"
	file := attached("; filename=a.xml") + "\x80"
	encoded := "Content-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(multi("mixed", file)))
	for mail, want := range map[string]bool{
		file:                             true,
		forwarded + "\n" + file:          true,
		forwarded + encoded:              false,
		forwarded + "\n" + text + "\x80": false,
		attached("; filename=a.xml"):     false,
	} {
		if _, contents, err := filesIn(mail); err != nil || contents.MayLackNUL != want {
			t.Errorf("%q: got %+v and %v", mail, contents, err)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	a := attached("; filename=a.xml")
	for words, mail := range map[string]string{
		"closing boundary":  strings.TrimSuffix(multi("mixed", a), "--b--\n"),
		"illegal base64":    "Content-Transfer-Encoding: base64\n" + a + "*!*",
		"unknown encoding":  "Content-Transfer-Encoding: x-uuencode\n" + a,
		"may be content":    multi("mixed", strings.Replace(a, "\n\n", "\n", 1)),
		"uuencoded":         multi("mixed", text+"\nbegin 644 b.xml\n#86)C\n`\nend", a),
		"after its closing": multi("mixed", a) + "--b\n" + a + "\n--b--\n",
		"different files":   multi("alternative", a, a+"y"),
		"Content-MD5":       checksummed + "eQ==",
		"elsewhere":         "Content-Type: message/partial; number=1\n\nx",
		"nested":            strings.Repeat("Content-Type: message/rfc822\n\n", 100) + a,
		"parts":             multi("mixed", slices.Repeat([]string{text}, maxParts)...),
		"1 MiB":             strings.Repeat("X: y\n", maxHeader) + a,
	} {
		if _, _, err := filesIn(mail); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestSMIMEByOpenSSL(t *testing.T) {
	certificate := flowtest.NewAuthority(t).Issue(t)
	smime := func(arguments ...string) string {
		cmd := exec.Command(flowtest.Program(t, "openssl"), append([]string{"cms"}, arguments...)...)
		cmd.Stdin = strings.NewReader(multi("mixed", text, attached("; filename=a.xml")))
		mail, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(mail)
	}
	sign := []string{"-sign", "-signer", certificate.File, "-inkey", certificate.KeyFile}
	for _, more := range [][]string{nil, {"-nodetach"}, {"-nodetach", "-stream"}} {
		if got, _, err := filesIn(smime(append(sign, more...)...)); err != nil || !slices.Equal(got, []string{"a.xml=x"}) {
			t.Errorf("signed with %v: got %q and %v", more, got, err)
		}
	}
	if got, contents, err := filesIn(smime("-encrypt", "-aes128", certificate.File)); err != nil || got != nil || !contents.Encrypted {
		t.Errorf("encrypted: got %q, %+v and %v", got, contents, err)
	}
}

func TestALargeFileStreams(t *testing.T) {
	const blocks, lines = 400, 1000
	head, tail, _ := strings.Cut(multi("mixed", "Content-Transfer-Encoding: base64\n"+attached("")+"|"), "x|")
	block := bytes.Repeat([]byte(strings.Repeat("A", 76)+"\n"), lines)
	pieces := []io.Reader{strings.NewReader(head)}
	for range blocks {
		pieces = append(pieces, bytes.NewReader(block))
	}
	var before, after runtime.MemStats
	var size int64
	runtime.ReadMemStats(&before)
	_, err := Walk(io.MultiReader(append(pieces, strings.NewReader(tail))...), func(f File) (err error) {
		size, err = io.Copy(io.Discard, f.Body)
		return err
	})
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || size != blocks*lines*57 || used > 2<<20 {
		t.Errorf("read %d bytes with %d of memory: %v", size, used, err)
	}
}
