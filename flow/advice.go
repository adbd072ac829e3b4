package flow

import "strings"

// An Action is what an operator does next, after following a failure's hint. It is data so that each
// surface can word it: a mail sets a command apart and completes it, and the log runs it into the hint.
type Action struct {
	// Retry says that retrying the same file helps once the hint is followed, even if it was Rejected.
	Retry bool `json:"retry,omitempty" cbor:"1,keyasint,omitempty"`
	// Command is a waybill command line, such as "waybill reload".
	Command string `json:"command,omitempty" cbor:"2,keyasint,omitempty"`
	// Purpose opens the sentence that offers Command, such as "To take them now". Without one, the
	// command is the step after the hint.
	Purpose string `json:"purpose,omitempty" cbor:"3,keyasint,omitempty"`
	// AskPartner says that the file may have arrived, which must be settled before a retry. The rules set
	// it when a step throws. A connector calls [Failure.MayHaveDelivered] instead.
	AskPartner bool `json:"ask_partner,omitempty" cbor:"4,keyasint,omitempty"`
	// HasTwin says that the file may be on its way a second time. Only an order for this very step retries it.
	HasTwin bool `json:"has_twin,omitempty" cbor:"54,keyasint,omitempty"`
	// NotInBulk says that the file is held because it may be a second copy, so a retry by a filter leaves it alone.
	NotInBulk bool `json:"not_in_bulk,omitempty" cbor:"55,keyasint,omitempty"`
	// OnlyWaits says that the step is a wait for an answer, whose retry sends nothing. The rules set it.
	OnlyWaits bool `json:"only_waits,omitempty" cbor:"40,keyasint,omitempty"`
	// SentBefore says that the file was delivered, and what has failed is a resend after a silence. The rules set it.
	SentBefore bool `json:"sent_before,omitempty" cbor:"41,keyasint,omitempty"`
	// AfterDelivery says that a target earlier on the path has the file. The rules set it.
	AfterDelivery bool `json:"after_delivery,omitempty" cbor:"50,keyasint,omitempty"`
	// Forked says that the file has gone down other blue paths too, whose targets may have it. The rules set it.
	Forked bool `json:"forked,omitempty" cbor:"52,keyasint,omitempty"`
	// OneByOne says that some of the steps which are held for this cause must not go, so a retry needs each one's own ID.
	OneByOne bool `json:"one_by_one,omitempty" cbor:"53,keyasint,omitempty"`
	// Malformed says that the step is an item that could not be read, which no retry takes. The rules set it.
	Malformed bool `json:"malformed,omitempty" cbor:"51,keyasint,omitempty"`
}

// MayBeSecondCopy says that no surface should offer to retry all such steps at once.
func (a Action) MayBeSecondCopy() bool { return a.HasTwin || a.NotInBulk }

// RetryOnlyWaits words Action.OnlyWaits.
const RetryOnlyWaits = "A retry sends nothing, and only waits again."

// Advice is a hint with its next action. What store format 1 kept has no action, and a hint that says it all.
type Advice struct {
	Hint string
	Next Action
}

// String words the advice as plain sentences.
func (a Advice) String() string {
	if a.Next.Command == "" {
		return a.Lead()
	}
	return a.Lead() + " " + a.Next.Command
}

// Lead is String without the command, for a surface that sets the command apart.
func (a Advice) Lead() string {
	text := a.Mend()
	switch {
	case a.Next.Command != "" && a.Next.Purpose != "":
		text += " " + a.Next.Purpose + ", run:"
	case a.Next.Command != "":
		text += " Then run:"
	case a.Next.Retry && !a.Next.Malformed && text != "":
		text = strings.TrimSuffix(text, ".") + ", then retry."
	}
	if a.Next.OnlyWaits {
		text += " " + RetryOnlyWaits
	}
	return strings.TrimSpace(text)
}

// Mend is what comes before any retry or command: the hint, and the question to the partner.
func (a Advice) Mend() string {
	if a.Next.SentBefore {
		const ask = "The first send was delivered, and only a resend has failed. Ask the partner what became of it before you send anything more."
		return strings.TrimSpace(a.Hint + " " + ask)
	}
	if a.Next.AfterDelivery && !a.Next.Malformed {
		a.Hint = strings.TrimSpace("A retry repeats only this step, and not the delivery before it. " + a.Hint)
	}
	if !a.Next.AskPartner {
		return a.Hint
	}
	if a.Next.HasTwin {
		return strings.TrimSpace(a.Hint + " If the later one takes its place, cancel this step. Retry it only if both are meant to go.")
	}
	const ask = "An attempt may have delivered it: ask the partner before you retry. " +
		"If it has arrived, use waybill confirm. If not, mend the cause."
	return strings.TrimSpace(a.Hint + " " + ask)
}

// MayRepeat sets Action.NotInBulk and returns f.
func (f *Failure) MayRepeat() *Failure {
	f.Next.NotInBulk = true
	return f
}

// Advice returns the failure's hint with its next action.
func (f *Failure) Advice() Advice { return Advice{f.Hint, f.Next} }

// Advice returns the throw's hint with its next action.
func (t Throw) Advice() Advice { return Advice{t.Hint, t.Next} }
