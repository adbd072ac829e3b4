package http

import (
	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

func (s *sendSettings) Describe() []flow.Fact {
	return []flow.Fact{{Label: "Sends to", Text: s.Method + " " + httpx.DescribeURL(s.URL)}}
}

func (s *receiveSettings) Describe() []flow.Fact {
	return []flow.Fact{{Label: "Receives at", Text: s.Path}}
}
