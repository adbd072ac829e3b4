package edi

import "github.com/waybill-flow/waybill/flow"

func (s *wrapSettings) Describe() []flow.Fact   { return describeParties(s.Local, s.Partner) }
func (s *unwrapSettings) Describe() []flow.Fact { return describeParties(s.Partner, s.Local) }

func describeParties(from, to party) (facts []flow.Fact) {
	if from != (party{}) {
		facts = append(facts, flow.Fact{Label: "From", Text: from.String()})
	}
	if to != (party{}) {
		facts = append(facts, flow.Fact{Label: "To", Text: to.String()})
	}
	return facts
}
