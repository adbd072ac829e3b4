package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Comparison says how the items that a processor makes of an edit differ from those of the file's
// earlier versions. Its cbor tags are the store's format.
type Comparison struct {
	// New counts the items that no earlier version had.
	New int `cbor:"1,keyasint,omitempty"`
	// LacksSent counts the earlier items that went out and are gone.
	LacksSent int `cbor:"2,keyasint,omitempty"`
	// Rearranged says that items went out through another processor, or from an entry that is gone, so
	// there is nothing to compare these with.
	Rearranged bool `cbor:"4,keyasint,omitempty"`
}

// MayRepeat says that a new item may be one that went out, which the program that saved the edit has
// rewritten. No look at the bytes could tell.
func (c Comparison) MayRepeat() bool { return c.Rearranged || c.LacksSent > 0 }

// Hold is why an item with the verdict ItemMayRepeat is held.
func (c Comparison) Hold() flow.Failure {
	const decide = "Retry each item that no target has, by its own ID. Then confirm the job, which skips the others."
	f := flow.Fail(flow.Rejected, "the edit lacks %s that went out, and this may be one in another form", flow.Plural(c.LacksSent, "item")).
		WithHint("Saving a file can rewrite numbers, dates and names that nobody touched. " + decide)
	if c.Rearranged {
		f = flow.Fail(flow.Rejected, "the item may have gone out already, through another connector or from another entry of the archive").
			WithHint(decide)
	}
	f.Next.OneByOne = c.New > 1
	return *f
}

// WentOut says that a step shows its message to have reached a partner, or the end of a blue path.
func (m Machine) WentOut(s *record.Step) bool {
	if s.Error != nil {
		return false
	}
	if s.State == record.Succeeded {
		return m.Delivers || !s.HandedOn
	}
	if s.State == record.Batched {
		return s.InClosedBatch()
	}
	return (m.Delivers || m.Gone) && (s.State == record.Sending || MayHaveArrived(s)) || s.Cycle.Doubted
}

// GaveWholeFile says that a partner may have the step's message, which is no item. A step that was
// superseded while it awaited an ack has only its receipt to show that.
func (m Machine) GaveWholeFile(s *record.Step) bool {
	return m.deliversWholeFile(s) && (m.WentOut(s) || s.State == record.Superseded && s.Receipt != nil)
}

// BringsWholeFile says that the step is about to make its first attempt to deliver a message that is no item.
// A person has not decided on it, nor on a step that it stands in for.
func (m Machine) BringsWholeFile(s *record.Step) bool {
	return m.deliversWholeFile(s) && s.Tries == 0 && s.Failure == nil && !StandsIn(s)
}

// deliversWholeFile leaves out mail, which only tells of a file.
func (m Machine) deliversWholeFile(s *record.Step) bool {
	return s.Item == nil && s.Error == nil && m.Delivers && !m.Mails
}

// StandsIn says that the step goes to the partner of the step before it, as a fallback or a replay does.
func StandsIn(s *record.Step) bool {
	kind := KindOf(s.Via)
	return kind.Detour && (kind.TakesOver || kind.Requested)
}

// SecondVersion is why a step of an edit is held at a target that may have the file as it was before.
func SecondVersion(step string) flow.Failure {
	return *flow.Fail(flow.Rejected, "the file was edited, but this target may have it already as it was before").
		WithHint("Retry to send it the edited file too. To go on without that, run: waybill confirm %s", step)
}

// SecondWay is why a step of an edit is held at a target for which the file was not bound before, when another has it.
func SecondWay(step string) flow.Failure {
	return *flow.Fail(flow.Rejected, "the edited file takes another way than the original, of which all or a part has been delivered").
		WithHint("Retry if this target is to get all of the edited file as well. To go on without that, run: waybill confirm %s", step)
}

// StoppedWhole says that a file got no further than the step, on a blue path.
func StoppedWhole(s *record.Step) bool {
	return s.Item == nil && s.Error == nil && s.State != record.Succeeded
}

// ShowsDelivery says that a partner may have the step's message, from this step or from one before it.
func (m Machine) ShowsDelivery(s *record.Step) bool {
	return m.WentOut(s) && !m.Mails && !m.Discards || s.AfterDelivery
}

// EditOfRepeat returns why an edited file is held if a step has thrown its original as a repeat, or nil. The edit
// may have another key for no more than being saved anew.
func EditOfRepeat(s *record.Step) *flow.Failure {
	if s.State != record.Failed || s.Repeats == "" || s.Item != nil {
		return nil
	}
	return flow.Fail(flow.Rejected, "%s was edited, but before that it was a repeat of job %s", s.Name, s.Repeats).
		WithHint("If the edit makes it another file, retry. Otherwise cancel this step.").MayRepeat()
}

// Undecided says that a step holds its item back, and that nobody has decided on it. A further edit
// judges that item afresh.
func Undecided(s *record.Step) bool {
	return KindOf(s.Via).Work == Release && !MayHaveArrived(s) && (s.State == record.Failed || s.State == record.Superseded)
}

// DoubtsJob says that the failed steps of a job that came at that time may have been retried, or its file
// edited, in a commit that was lost. So the error folder leaves both to a person.
func (w *WentBack) DoubtsJob(received time.Time) bool { return w.Open() && !received.After(w.Found) }

// EditHold returns why an edit of a file that first came at that time is held, or nil.
func (w *WentBack) EditHold(received time.Time) *flow.Failure {
	if !w.DoubtsJob(received) {
		return nil
	}
	return w.FileHold()
}
