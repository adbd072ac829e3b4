package as2

import (
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/as2/internal/mdn"
	"github.com/waybill-flow/waybill/connectors/as2/smime"
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

const (
	none  = "none"
	async = "async"
)

type sendSettings struct {
	URL     flow.Template `yaml:"url" required:"true" doc:"The partner's AS2 address."`
	Local   local         `yaml:"local" required:"true" doc:"Our AS2 name, and the certificate and key that sign."`
	Partner partner       `yaml:"partner" required:"true" doc:"The partner's AS2 name, and the certificate that messages are encrypted for and MDNs checked against."`

	Sign                 string `yaml:"sign" default:"sha256" enum:"sha256,sha384,sha512,sha224,sha1,none" doc:"The signature's digest, which is also asked for in the MDN. Use sha1 only for a partner that reads nothing else."`
	Encrypt              string `yaml:"encrypt" default:"aes256-cbc" enum:"aes256-cbc,aes192-cbc,aes128-cbc,aes256-gcm,aes192-gcm,aes128-gcm,3des,none" doc:"The cipher. Not every partner reads GCM. Use 3des only for a partner that reads nothing else."`
	Compress             bool   `yaml:"compress" default:"false" doc:"Compresses the file with zlib."`
	CompressAfterSigning bool   `yaml:"compress_after_signing" default:"false" doc:"With compress, signs the file first and compresses the result."`
	PSS                  bool   `yaml:"pss" default:"false" doc:"Signs with RSASSA-PSS in place of PKCS #1 v1.5."`
	OAEP                 bool   `yaml:"oaep" default:"false" doc:"Wraps the content key with RSAES-OAEP in place of PKCS #1 v1.5. Many partners cannot read it."`
	OAEPDigest           string `yaml:"oaep_digest" default:"sha256" enum:"sha256,sha384,sha512,sha224,sha1" doc:"With oaep, the digest of its padding and of its mask. Some partners read only sha1."`
	Micalg               string `yaml:"micalg" default:"hyphen" enum:"hyphen,plain" doc:"How digests are spelled in headers: hyphen is sha-256, plain is sha256."`
	ContentType          string `yaml:"content_type" doc:"The file's media type, such as application/edi-x12. Defaults to the message's Content-Type header, or else application/octet-stream."`

	MDN       string `yaml:"mdn" default:"sync" enum:"sync,async,none" doc:"Whether the receipt comes in the HTTP answer, comes later to public_url under the resend rule, or is not asked for."`
	MDNSigned bool   `yaml:"mdn_signed" default:"true" doc:"Asks for a signed MDN, and accepts no other."`
	MDNPath   string `yaml:"mdn_path" default:"/as2/mdn" doc:"The path under public_url that the partner is asked to post asynchronous MDNs to."`

	HTTP httpx.Settings `yaml:",inline"`
}

// ownHeaders follow from the settings and the step. Others, such as Subject, are the user's.
var ownHeaders = []string{
	"As2-From", "As2-To", "Message-Id", "Content-Type", "Disposition-Notification-Options", "Receipt-Delivery-Option",
}

func (s *sendSettings) Check(site flow.Site) []flow.Problem {
	endpoint := httpx.NewEndpoint(s.URL)
	problems := append(endpoint.Check("url"), checkPath("mdn_path", s.MDNPath)...)
	add := func(key, format string, args ...any) { problems = append(problems, *problemAt(key, format, args...)) }

	if s.Sign != none && len(s.Local.Certificate) == 0 {
		add("local", "signing needs local.certificate and local.key; `waybill cert new` makes them")
	}
	if len(s.Partner.Certificate) == 0 && (s.Encrypt != none || s.MDN != none && s.MDNSigned) {
		add("partner", "encryption and signed MDNs need partner.certificate; ask the partner for it")
	}
	if s.CompressAfterSigning && !s.Compress {
		problems = append(problems, flow.Problem{Key: "compress_after_signing", Warning: true, Text: "compress_after_signing does nothing without compress: true"})
	}
	if s.OAEPDigest != "sha256" && !s.OAEP {
		problems = append(problems, flow.Problem{Key: "oaep_digest", Warning: true, Text: "oaep_digest does nothing without oaep: true"})
	}
	if mediaType, _, err := mime.ParseMediaType(s.ContentType); s.ContentType != "" &&
		(err != nil || !strings.Contains(mediaType, "/") || smime.PayloadType(s.ContentType) != s.ContentType) {
		add("content_type", "content_type must be the media type of one plain file, such as application/edi-x12")
	}
	for name := range s.HTTP.Headers {
		if slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)) {
			add("headers."+name, "the header %q follows from the other settings; remove it", name)
		}
	}
	public, err := url.Parse(site.PublicURL)
	if origin := endpoint.Origin(); s.MDN == async && err == nil && httpx.IsLocal(public) &&
		(endpoint.HostVaries || origin != nil && !httpx.IsLocal(origin)) {
		add("mdn", "the partner cannot post asynchronous MDNs to %s; set public_url to the address at which it reaches us, or use mdn: sync", site.PublicURL)
	}
	return problems
}

func checkPath(key, path string) []flow.Problem {
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "?#*% \t\r\n") {
		return []flow.Problem{{Key: key, Text: fmt.Sprintf("%s must be a plain path that starts with a slash, such as /as2", key)}}
	}
	if strings.HasPrefix(path, flow.AckPrefix) {
		return []flow.Problem{{Key: key, Text: "paths under " + flow.AckPrefix + " are for the acks of http.send; choose another"}}
	}
	return nil
}

func (*sendSettings) AckSwitch() (key, value string) { return "mdn", async }

func (s *sendSettings) Traits() flow.Traits {
	traits := flow.Traits{Recipient: fmt.Sprintf("%q %q %q", s.URL.String(), s.Local.ID, s.Partner.ID)}
	if s.MDN == async {
		traits.Acks, traits.Claims = true, []flow.Claim{flow.PathClaim("mdn_path", s.MDNPath, "as2")}
	}
	return traits
}

// algorithm is both signed with and asked for, since OpenAS2 answers with the one asked for.
func (s *sendSettings) algorithm() mdn.Algorithm {
	name := s.Sign
	if name == none {
		name = "sha256"
	}
	if s.Micalg == "plain" {
		return mdn.Algorithm(name)
	}
	return mdn.Spell(mdn.Algorithm(name).Hash())
}

func (s *sendSettings) compression() smime.Compression {
	switch {
	case !s.Compress:
		return smime.Uncompressed
	case s.CompressAfterSigning:
		return smime.AfterSigning
	}
	return smime.BeforeSigning
}
