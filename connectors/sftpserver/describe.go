package sftpserver

import "github.com/waybill-flow/waybill/flow"

func (s *settings) Describe() []flow.Fact { return []flow.Fact{{Label: "Listens at", Text: s.Listen}} }
