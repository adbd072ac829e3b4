package exec

import "github.com/waybill-flow/waybill/flow"

// Describe leaves out the arguments, which may hold a password.
func (s *settings) Describe() []flow.Fact {
	return []flow.Fact{{Label: "Runs", Text: s.Command[0].String()}}
}
