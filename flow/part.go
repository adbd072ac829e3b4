package flow

import (
	"slices"
	"time"
)

// Parts lets a processor pass each part of a file only once, such as an interchange among several.
type Parts interface {
	// FindRepeats returns what has passed before under each part's key. A new part counts as passed once the
	// attempt has succeeded. Until then another attempt that asks for its key waits, on any node.
	//
	// An attempt may call it again only for pieces of parts that it was given as new, or two could wait for each other.
	// Traits.Remembers must be no shorter than window. Its error is a Failure.
	FindRepeats(parts []Part, window time.Duration) ([]EarlierPart, error)
	// TakeOver says what the attempt's success means for the undelivered outputs of earlier copies of its parts.
	// judge gets their headers after Process has returned, and must be quick.
	TakeOver(judge func(earlier Header) Takeover)
}

// A Takeover is what a copy that has passed means for an output of an earlier one.
type Takeover int

// The takeovers.
const (
	OutputIsUnrelated Takeover = iota // it is of a part that has not passed again
	OutputIsReliedOn                  // the copy has left it out, since it had passed
	OutputIsDisplaced                 // the copy may have brought it again, in whatever form
)

// A Part is a piece of a file that must not pass twice.
type Part struct {
	Key    string
	SHA256 [32]byte
	// OnlyAsks says that it will not pass, so it is not remembered.
	OnlyAsks bool
}

// An EarlierPart is the one that a part repeats. Without a Job, or with LetThrough, the part is to pass.
type EarlierPart struct {
	Job       string
	SameBytes bool
	// Copies are the earlier passes with the same bytes whose jobs are retained. An output that all of them have given up can come only from this part.
	Copies []EarlierCopy
	// LetThrough says that the part is not new, and that a person has passed it with `retry --force` or by an edit.
	LetThrough bool
}

// An EarlierCopy is one pass of a part.
type EarlierCopy struct {
	Step string
	// GivenUp has the headers of the outputs that it made or relied on, and that were canceled, superseded or stopped.
	// If there are too many, it has only an empty one.
	GivenUp []Header
}

// LacksOutputs says that every earlier copy has given up some output.
func (p EarlierPart) LacksOutputs() bool {
	return len(p.Copies) > 0 && !slices.ContainsFunc(p.Copies, func(c EarlierCopy) bool { return len(c.GivenUp) == 0 })
}
