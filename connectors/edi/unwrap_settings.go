package edi

import (
	"fmt"
	"time"

	"golang.org/x/text/encoding"

	"github.com/waybill-flow/waybill/connectors/internal/codepage"
	"github.com/waybill-flow/waybill/flow"
)

// workers is large, since most files take far less time than the commits of their numbers.
const workers = 16

type unwrapSettings struct {
	Local        party         `yaml:"local" doc:"Our qualifier and ID, such as ZZ:US. If it is set, an interchange to anybody else throws."`
	Partner      party         `yaml:"partner" doc:"The sender's qualifier and ID, such as ZZ:ACME. If it is set, an interchange from anybody else throws."`
	Format       string        `yaml:"format" default:"edi" enum:"edi,json" doc:"With edi, a document stands in an envelope of its own. With json, it is a list of its segments."`
	Split        string        `yaml:"split" default:"document" enum:"document,none" doc:"With none, a good interchange is passed on whole and unchanged."`
	AcceptTest   bool          `yaml:"accept_test" default:"false" doc:"Takes interchanges that are marked as tests. Otherwise they throw."`
	Encoding     charset       `yaml:"encoding" doc:"The character set to decode for json, such as windows-1250. Defaults to the one that UNB names, else to UTF-8, and to Windows-1252 for a value that is not UTF-8."`
	Name         flow.Template `yaml:"name" doc:"The name of each document, as a template that sees the Edi- headers. Defaults to the file's name with the item's number."`
	Acknowledge  []flow.Link   `yaml:"acknowledge" doc:"Where the 997, 999, TA1 or CONTRL goes. Without it none is written."`
	AcksFor      flow.WaitLink `yaml:"acks_for" doc:"The ack.wait that the partner's acknowledgments settle. Without it they are passed on like other documents."`
	RepeatWindow time.Duration `yaml:"repeat_window" default:"30d" min:"0s" doc:"How long an interchange's number is remembered. Set 0s for a partner who gives all interchanges the same number."`
}

func (s *unwrapSettings) Traits() flow.Traits {
	traits := flow.Traits{Workers: workers, Repeat: flow.RepeatSafe, SidePaths: true, NeedsNoNext: s.AcksFor != "", Remembers: s.RepeatWindow}
	traits.Varies = s.Format == "edi" && s.Split == "document" // each item gets fresh control numbers
	traits.Does = "It checks EDI envelopes, and a bad document, group or interchange fails alone. "
	if len(s.Acknowledge) == 0 {
		traits.Does += "It acknowledges nothing, since acknowledge is not set."
	} else {
		traits.Does += fmt.Sprintf("Once the documents are stored, the acknowledgment goes to %s.", s.Acknowledge[0])
	}
	if !s.AcceptTest {
		traits.Does += " An interchange that is marked as a test throws."
	}
	if s.RepeatWindow > 0 {
		traits.OnRepeat = "It remembers an interchange's number for " + flow.FormatDuration(s.RepeatWindow) +
			". A repeat with the same bytes is not passed on, and one with other bytes throws."
	}
	return traits
}

func (s *unwrapSettings) Check(flow.Site) []flow.Problem {
	if s.Encoding.Encoding != nil && s.Format != "json" {
		return []flow.Problem{{Key: "encoding", Warning: true, Text: "encoding does nothing without format: json, since EDI keeps its bytes; remove it"}}
	}
	return nil
}

// A charset is a setting that names one. Its Encoding is nil if it is not set.
type charset struct {
	encoding.Encoding
	name string
}

func (c *charset) UnmarshalText(text []byte) error {
	c.name = string(text)
	c.Encoding = codepage.Named(c.name)
	if c.Encoding == nil {
		return fmt.Errorf("%q is not a known character set; write one such as utf-8, windows-1252 or iso-8859-2", text)
	}
	return nil
}

func (c charset) String() string { return c.name }
