package flow

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

// Address names a connector as "flow/name".
type Address string

// At returns the address of a connector in a flow.
func At(flow, name string) Address { return Address(flow + "/" + name) }

// Flow returns the part before the slash.
func (a Address) Flow() string {
	flow, _, _ := strings.Cut(string(a), "/")
	return flow
}

// Name returns the part after the slash.
func (a Address) Name() string {
	_, name, _ := strings.Cut(string(a), "/")
	return name
}

// Header holds a message's headers under their canonical MIME names, such as "Content-Type".
// Messages share it, so copy it before changing it.
type Header map[string]string

// The headers of a report. SummaryHeader is set if it is about a job that finished with errors.
const (
	ReportHeader  = "Waybill-Report"
	SummaryHeader = "Waybill-Summary"
)

// A Message is what a processor or target is handed for one attempt.
type Message struct {
	// Name comes from the outside world: it may hold any bytes, and "/" between folders.
	Name    string
	Header  Header
	Payload Payload

	Job string
	// Step is the operation ID: the same on every retry, resend and manual retry.
	Step      string
	Flow      string
	Connector string
	Received  time.Time

	// Counters gives the step its numbers.
	Counters Counters
	// Parts tells a processor which parts of the payload have passed it before.
	Parts Parts

	// Item is set after a processor that splits, and ItemData holds the item as it was split off.
	Item     *Item
	ItemData Payload
	// File is the name of the file that an item came in. Only connectors with Traits.Tells get it.
	File string
	// Error is set on a red path and on all that follows from one.
	Error *Throw
	// Report marks a message that stands for no file, such as a failed listing. Its payload is a
	// text written by the engine, its name ends in ReportEnding, and its ReportHeader holds
	// the name of what failed.
	Report bool
}

// A Payload is immutable content of any size.
type Payload interface {
	Size() int64
	SHA256() [32]byte
	// Open may be called any number of times. Reading counts as progress of the attempt. If the
	// stored bytes have changed, Read fails in place of returning the last of them.
	Open() (PayloadReader, error)
}

// A PayloadReader streams a payload. Only Read checks the bytes; ReadAt is for formats such as zip.
type PayloadReader interface {
	io.ReadCloser
	io.ReaderAt
}

// ReadAll returns a whole payload, for callers that have checked its size.
func ReadAll(p Payload) ([]byte, error) {
	r, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// A File is new content on its way into the engine. Exactly one of Body and Payload is set.
type File struct {
	Name   string
	Header Header
	// Mode is the permissions that the file had at its source, or zero if they are not known.
	Mode fs.FileMode
	// Body is read to its end. If it fails, nothing is kept and its error is returned, wrapped.
	Body io.Reader
	// Payload is content that the engine already holds: a staged one, or the input of a processor.
	Payload Payload
	// Modified is when a source says that the file last changed, or zero. It is not stored.
	Modified time.Time
	// IsProof is for Poller.Fetch. The file is kept as Proof.Signed, and goes down no path.
	IsProof bool
}

// An Item is one part of a split message. It fails or succeeds alone.
type Item struct {
	// Number is the row, line or entry as the user counts it, from 1.
	Number int `json:"number" cbor:"1,keyasint"`
	// Key identifies the item across files. A newer item supersedes the unfinished and failed steps
	// of an older one with the same key.
	Key string `json:"key,omitempty" cbor:"2,keyasint,omitempty"`
	// Format says how templates read the item's data as .Item.
	Format ItemFormat `json:"-" cbor:"3,keyasint,omitempty"`
}

// Title names a message to people by its name and its item, which may be nil. file is what the item came in, or "".
func (i *Item) Title(name, file string) string {
	if i == nil {
		return name
	}
	details := fmt.Sprint("item ", i.Number)
	if i.Key != "" {
		details += ", " + i.Key
	}
	if file == "" {
		file = name
	} else if name != file && name != i.Key && i.Format == ItemOpaque {
		details += ", " + name
	}
	return file + " (" + details + ")"
}

// ItemFormat is the form of an item's data.
type ItemFormat string

// The item formats. Templates see no data of an opaque item.
const (
	ItemOpaque ItemFormat = ""
	ItemText   ItemFormat = "text"
	ItemJSON   ItemFormat = "json"
	ItemXML    ItemFormat = "xml"
)

// A Throw describes the step that used up its rules, to the steps on its red path.
type Throw struct {
	Step      string  `json:"step" cbor:"1,keyasint"`
	Connector Address `json:"connector" cbor:"2,keyasint"`
	Class     Class   `json:"class" cbor:"3,keyasint"`
	Cause     string  `json:"cause" cbor:"4,keyasint"`
	Hint      string  `json:"hint,omitempty" cbor:"5,keyasint,omitempty"`
	Attempts  int     `json:"attempts" cbor:"6,keyasint"`
	// Unknown says that the partner may have the file all the same.
	Unknown bool `json:"unknown,omitempty" cbor:"7,keyasint,omitempty"`
	// Held says that only a person may start the step again.
	Held bool `json:"held,omitempty" cbor:"8,keyasint,omitempty"`
	// Next is what to do after following Hint.
	Next Action `json:"next,omitzero" cbor:"9,keyasint,omitempty"`
	// DeliveredTo is the last target on the path that has the file already, or "".
	DeliveredTo Address `json:"delivered_to,omitempty" cbor:"50,keyasint,omitempty"`
	// Wait is set if the file was delivered, and what failed is the wait for its answer.
	Wait WaitFault `json:"wait,omitempty" cbor:"40,keyasint,omitempty"`
}
