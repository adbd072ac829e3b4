package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// ItemMemory is how long a key is remembered after it last came, unless `retention` is longer.
const ItemMemory = 400 * flow.Day

// An ItemHistory is what is remembered of an item that a processor has just made.
type ItemHistory struct {
	// SkipUnchanged is as in flow.Output.
	SkipUnchanged bool
	// InEditedFile says that the item's file is an edit, and that the item stood in it before.
	InEditedFile bool
	// MayRepeat says that its file is an edit, whose Comparison says so.
	MayRepeat bool
	// Latest is the last version with the item's key, or nil.
	Latest *ItemVersion
}

// An ItemVersion describes the last version of a key, as seen from a new item with that key.
type ItemVersion struct {
	SameBytes bool
	// SameFile says that it came in an earlier edit of the new item's file.
	SameFile bool
	// Newer says that it arrived after the new item's file.
	Newer bool
	// LaterFile says that the new item's file is an edit, and that this came in a file after the original.
	LaterFile bool
	// Replaces says that it has taken the place of the item as that stood in the edited file.
	Replaces bool
	// Unsent says that it came in the new item's file and has not gone out, so the new item is its correction.
	Unsent bool
	// Doubtful says that it may not be what the partner has.
	Doubtful bool
}

// An ItemVerdict says what becomes of an item.
type ItemVerdict int

// The verdicts. An item that is the same as an earlier one makes no steps: it keeps the earlier one's,
// and those that have failed go again.
const (
	ItemIsNew       ItemVerdict = iota // it gets steps, and supersedes the last version of its key
	ItemIsUnedited                     // it is the same as in the file before the edit
	ItemIsRepeat                       // it is the same as the last version of its key
	ItemIsOutdated                     // a later file has a newer version
	ItemIsDoubtful                     // it would be a repeat, but a person must decide
	ItemMayRepeat                      // it may be an item that went out, saved in another form; a person must decide
	ItemIsOvertaken                    // it was edited after a later file brought another version; a person must decide
)

// JudgeItem is the one place that decides whether an item was sent before.
func JudgeItem(h ItemHistory) ItemVerdict {
	latest := h.Latest
	if latest == nil {
		latest = new(ItemVersion)
	}
	repeat := latest.SameBytes && (h.SkipUnchanged || latest.SameFile)
	switch {
	case latest.Newer:
		return ItemIsOutdated
	case h.InEditedFile && !latest.Replaces:
		return ItemIsUnedited
	case h.InEditedFile && !latest.SameFile:
		return ItemIsOutdated
	case repeat && latest.Doubtful:
		return ItemIsDoubtful
	case repeat:
		return ItemIsRepeat
	case h.MayRepeat && !latest.Unsent:
		return ItemMayRepeat
	case latest.LaterFile && !latest.SameBytes:
		return ItemIsOvertaken
	}
	return ItemIsNew
}

// DoubtfulItem is why an item with the verdict ItemIsDoubtful is held.
func DoubtfulItem(key string) flow.Failure {
	return *flow.Fail(flow.Rejected, "the item %q is unchanged, but it is not known whether the partner has it", key).
		WithHint("The store went back, the item was canceled long ago, or another version was sent by hand. " + retryOrConfirm)
}

// OvertakenItem is why an item with the verdict ItemIsOvertaken is held.
func OvertakenItem(key string) flow.Failure {
	return *flow.Fail(flow.Rejected, "the item %q was edited, but a later file has brought another version of it", key).
		WithHint("It would overwrite that one. " + retryOrConfirm)
}

const retryOrConfirm = "Retry it to send it, or confirm it to skip it."

// Corrects says whether a sound item mends a malformed one. The key of a malformed item may be
// misread, and a daily file's name says nothing of its rows, so both must match.
func Corrects(item *flow.Item, file string, malformed *record.Step, itsFile string) bool {
	return KindOf(malformed.Via).Malformed && malformed.Item.Key == item.Key && itsFile == file
}

// Undelivered says that a step on a blue path has ended, and that no other step has passed its message on.
func Undelivered(s *record.Step) bool {
	ended := s.State == record.Failed || s.State == record.Canceled || s.State == record.Superseded
	return ended && s.Error == nil && !s.HandedOn && !s.Replayed
}

// A RepeatedItem is one that has come again, unchanged, in a later job.
type RepeatedItem struct {
	Job      string
	Received time.Time
	// Unedited says that the job is an edit of the same file, which undoes no cancel.
	Unedited bool
}

// Resume gives a step of an item that has come again a new cycle, under its old operation ID, if it
// has not delivered. What needed a person before still does. It says whether the step was taken up.
func (m Machine) Resume(s *record.Step, r RepeatedItem) (_ Changes, resumed bool) {
	s.Outdated = false
	if s.Cycle.Ending == record.Superseded {
		s.Cycle.Ending = ""
	}
	needsPerson := KindOf(s.Via).Malformed || s.Failure != nil && s.Failure.Held || m.mustNotRepeat(s, s.Cycle.Unknown)
	switch {
	case !Undelivered(s):
		return Changes{}, false
	case s.State == record.Canceled && (r.Unedited || needsPerson || s.Cycle.Unknown):
		return Changes{}, false
	case needsPerson && s.State == record.Failed:
		return Changes{}, true
	case needsPerson:
		why := flow.Failure{Class: flow.Temporary, Cause: "an attempt was cut off"}
		if s.Failure != nil {
			why = *s.Failure
		}
		return m.throw(s, why), true
	}
	m.log(s, record.Event{Type: record.EventManualRetry, By: "job " + r.Job, Detail: "it has the same item"})
	s.Cycle = record.Cycle{Started: m.Now, Unknown: s.Cycle.Unknown}
	s.State, s.Due, s.Received = record.Queued, m.Now, r.Received
	s.Batch = nil // it may have been canceled with one
	return Changes{}, true
}

// ItemLabel returns what an item is known by beside its bytes: its key, or for an archive's entry its
// name. It is never the number of a row, which an edit changes.
func ItemLabel(item *flow.Item, name string) string {
	if item.Key == "" && item.Format == flow.ItemOpaque {
		return name
	}
	return item.Key
}
