package record

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A Wait is what a step at a flow.Waiter knows, once it has begun to wait.
type Wait struct {
	Keys []WaitKey `json:"keys" cbor:"1,keyasint"`
	// Answers are the latest that have come for the step, oldest first.
	Answers []LinkedAnswer `json:"answers,omitempty" cbor:"2,keyasint,omitempty"`
	// Resends counts the silences after which the message was sent again, over all cycles.
	Resends int `json:"resends,omitempty" cbor:"3,keyasint,omitempty"`
	// Resender is the step that has sent it again, or is doing so.
	Resender string `json:"-" cbor:"4,keyasint,omitempty"`
	// HasThrown says that the step has failed in some cycle.
	HasThrown bool `json:"-" cbor:"5,keyasint,omitempty"`
}

// A WaitKey is one of the flow.WaitKeys of a step, with the verdict that stands for it, or "".
type WaitKey struct {
	Key     string       `json:"key" cbor:"1,keyasint"`
	Whole   bool         `json:"whole,omitempty" cbor:"2,keyasint,omitempty"`
	Verdict flow.Verdict `json:"verdict,omitempty" cbor:"3,keyasint,omitempty"`
	// Documents is how many were sent under the key, or 0 if answers do not count them.
	Documents int `json:"-" cbor:"4,keyasint,omitempty"`
	// Numbers are those of the documents.
	Numbers flow.DocumentNumbers `json:"-" cbor:"5,keyasint,omitempty"`
}

// A LinkedAnswer is an answer as the step that brought it and the step that waited for it both keep it.
// Job, Step and Name are those of the other one.
type LinkedAnswer struct {
	flow.Answer `cbor:"1,keyasint"`
	At          time.Time `json:"at" cbor:"2,keyasint"`
	Job         string    `json:"job,omitempty" cbor:"3,keyasint,omitempty"`
	Step        string    `json:"step,omitempty" cbor:"4,keyasint,omitempty"`
	Name        string    `json:"name,omitempty" cbor:"5,keyasint,omitempty"`
	// SHA256 is that of the answer's payload, by which a repeat is known.
	SHA256 []byte `json:"-" cbor:"6,keyasint,omitempty"`
	// InReceipt says that the receipt of the waiting step holds the answer's payload.
	InReceipt bool `json:"-" cbor:"7,keyasint,omitempty"`
}
