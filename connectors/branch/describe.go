package branch

import (
	"cmp"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

func (s *settings) Describe() (facts []flow.Fact) {
	label := "If"
	for _, r := range s.When {
		facts = append(facts, flow.Fact{Label: label, Text: r.If.String() + " → " + listed(r.To)})
		label = "Else if"
	}
	return append(facts, flow.Fact{Label: "Else", Text: cmp.Or(listed(s.Else), "the file is rejected")})
}

func listed(links []flow.Link) string {
	var names []string
	for _, link := range links {
		names = append(names, string(link))
	}
	return strings.Join(names, ", ")
}
