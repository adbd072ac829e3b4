package flow

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Class sorts failures by what can be done about them.
type Class string

// The failure classes. Connectors return the first four; the rules produce the last two.
const (
	Unreachable    Class = "unreachable"    // no connection, or no handshake
	Temporary      Class = "temporary"      // a time-out, a broken transfer, a busy partner, a full disk
	Denied         Class = "denied"         // fixable without changing the file: login, permission, name taken
	Rejected       Class = "rejected"       // this file is refused
	Unacknowledged Class = "unacknowledged" // resends used up, or no answer
	Expired        Class = "expired"        // deadline passed
)

// Classes lists every class.
func Classes() []Class {
	return []Class{Unreachable, Temporary, Denied, Rejected, Unacknowledged, Expired}
}

// Outage marks a failure that would strike every file at this connector alike.
type Outage string

// The kinds of outage.
const (
	NoOutage      Outage = ""
	ConnectOutage Outage = "connect"
	LoginOutage   Outage = "login"
)

// A Failure is the error that connectors return. Any other error counts as Temporary.
type Failure struct {
	Class Class `json:"class" cbor:"1,keyasint"`
	// Cause is what went wrong, in the partner's words where there are any.
	Cause string `json:"cause" cbor:"2,keyasint"`
	// Hint tells an operator the mend, in whole sentences. Next is what to do after that.
	Hint string `json:"hint,omitempty" cbor:"3,keyasint,omitempty"`
	Next Action `json:"next,omitzero" cbor:"7,keyasint,omitempty"`
	// Unknown says that the attempt may have delivered, as when the answer was lost.
	Unknown bool   `json:"unknown,omitempty" cbor:"4,keyasint,omitempty"`
	Outage  Outage `json:"outage,omitempty" cbor:"5,keyasint,omitempty"`
	// Held says that a person must decide: the step throws at once, takes no fallback, and is never requeued.
	Held bool `json:"held,omitempty" cbor:"6,keyasint,omitempty"`
	// Wait is set by the rules when a wait for an answer throws.
	Wait WaitFault `json:"wait,omitempty" cbor:"40,keyasint,omitempty"`
	// AnswerKey is set by a connector that fails on a message which it knows to be one answer, with that key.
	// The waits under other keys then go on as if it had not come.
	AnswerKey string `json:"-" cbor:"41,keyasint,omitempty"`
	// RetryAfter is the wait that the partner asked for. The rules cap it.
	RetryAfter time.Duration `json:"-" cbor:"-"`

	wrapped error
}

// Fail makes a failure whose cause is formatted as by fmt.Errorf. An Unreachable one is marked as
// a ConnectOutage; clear that where the address differs from file to file.
func Fail(class Class, format string, args ...any) *Failure {
	err := fmt.Errorf(format, args...)
	f := &Failure{Class: class, Cause: err.Error(), wrapped: err}
	if class == Unreachable {
		f.Outage = ConnectOutage
	}
	return f
}

// WithHint sets the hint and returns f.
func (f *Failure) WithHint(format string, args ...any) *Failure {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

// ThenRetry says that a retry helps once the hint is followed, and returns f.
func (f *Failure) ThenRetry() *Failure {
	f.Next = Action{Retry: true}
	return f
}

// ThenRun names the command to run once the hint is followed, and returns f.
func (f *Failure) ThenRun(command string) *Failure {
	f.Next = Action{Command: command}
	return f
}

// WithCommand offers a command for a purpose, such as "To take them now", and returns f.
func (f *Failure) WithCommand(purpose, command string) *Failure {
	f.Next = Action{Command: command, Purpose: purpose}
	return f
}

// MayHaveDelivered marks the outcome as unknown and returns f.
func (f *Failure) MayHaveDelivered() *Failure {
	f.Unknown = true
	return f
}

// ForAPerson marks the failure as Held and returns f.
func (f *Failure) ForAPerson() *Failure {
	f.Held = true
	return f
}

// During marks the failure as part of an outage and returns f.
func (f *Failure) During(o Outage) *Failure {
	f.Outage = o
	return f
}

func (f *Failure) Error() string { return f.Cause }
func (f *Failure) Unwrap() error { return f.wrapped }

// AsFailure returns a copy of the failure in err's chain with err's whole text as its cause, or a
// Temporary one. It returns nil for nil.
func AsFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	f := Failure{Class: Temporary}
	if inner, ok := errors.AsType[*Failure](err); ok {
		f = *inner
		f.Class = cmp.Or(f.Class, Temporary)
	}
	f.Cause, f.wrapped = err.Error(), err
	return &f
}
