package httpx

import (
	"regexp"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

var urlLogin = regexp.MustCompile(`^([^/]*//)[^/]*@`)

// DescribeURL returns a URL template without its login and its query, which may hold a key.
func DescribeURL(t flow.Template) string {
	address, _, _ := strings.Cut(urlLogin.ReplaceAllString(t.String(), "$1"), "?")
	return address
}
