package as2

import (
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

func (s *sendSettings) Describe() []flow.Fact {
	return []flow.Fact{{Label: "Sends to", Text: httpx.DescribeURL(s.URL)}, {Label: "AS2 names", Text: "from " + s.Local.ID + " to " + s.Partner.ID}}
}

func (s *receiveSettings) Describe() []flow.Fact {
	return []flow.Fact{{Label: "Receives at", Text: s.Path}, {Label: "AS2 names", Text: "from " + s.Partner.ID + " to " + s.Local.ID}}
}
