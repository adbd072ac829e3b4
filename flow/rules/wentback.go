package rules

import (
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A Sign is how Waybill learned that its store went back.
type Sign string

// The signs.
const (
	SignBehind   Sign = "behind"   // it has fewer commits than a mark outside it
	SignNoMark   Sign = "no_mark"  // the database is there, but its mark is not
	SignJournal  Sign = "journal"  // a store from before marks has lost its journal
	SignBackup   Sign = "backup"   // `backup` has stamped it
	SignDump     Sign = "dump"     // its tables were made anew, and no mark vouches for their rows
	SignOperator Sign = "operator" // a person has said so
)

// WentBack says that the store has lost its latest commits, so it no longer knows all that Waybill has done.
// Its cbor tags are the store's format.
type WentBack struct {
	Sign Sign `json:"sign" cbor:"1,keyasint"`
	// To is the time of the last commit that it has, or zero. Found is when Waybill noticed.
	To    time.Time `json:"to,omitzero" cbor:"2,keyasint,omitzero"`
	Found time.Time `json:"found" cbor:"3,keyasint"`
	// Held counts the steps that were unfinished then.
	Held int `json:"held" cbor:"4,keyasint,omitempty"`
	// Journal is where a copy of SQLite's journal was put, or "".
	Journal string `json:"journal,omitempty" cbor:"5,keyasint,omitempty"`
	// SourcesDoubted says that an engine has named the polled sources.
	SourcesDoubted bool `json:"-" cbor:"6,keyasint,omitempty"`
	// Reconciled says that an operator has dealt with it.
	Reconciled bool `json:"-" cbor:"7,keyasint,omitempty"`
}

// Open says that the store went back, and that no operator has ended that yet. Until then nothing is deleted.
func (w *WentBack) Open() bool { return w != nil && !w.Reconciled }

// Intended says that somebody restored the store, as against a loss that nobody may know of.
func (w *WentBack) Intended() bool {
	return w.Sign == SignBackup || w.Sign == SignDump || w.Sign == SignOperator
}

// String is a clause that says what happened.
func (w *WentBack) String() string {
	why := map[Sign]string{
		SignBehind:   "it lacks commits that were made later, as after a spoiled journal, a restore or a failover",
		SignNoMark:   "the database came without the file last-commit, so it may be an old copy",
		SignJournal:  "it was not closed cleanly, and its journal is gone",
		SignBackup:   "it is a backup",
		SignDump:     "it was loaded from a dump",
		SignOperator: "an operator says that it was restored",
	}
	return w.lead() + ": " + why[w.Sign]
}

func (w *WentBack) lead() string {
	if w.To.IsZero() {
		return "the store went back"
	}
	return "the store went back to " + w.To.UTC().Format(time.RFC3339)
}

// HoldStep throws an unfinished step, which may have ended in a commit that was lost. Nothing has failed, so
// it takes no red path. A failed one may have been retried in such a commit.
func (w *WentBack) HoldStep(m Machine, s *record.Step) Changes {
	if KindOf(s.Via).Work == List {
		return Changes{} // a listing delivers nothing
	}
	if s.State == record.Failed {
		return m.doubtFailed(s, w.lead()+", and does not know whether it has been retried since", false)
	}
	changes := m.Recover(s)
	if s.State.Waiting() || s.InOpenBatch() { // the members of a closed one follow its job
		changes = m.holdWithoutRedPath(s, flow.Failure{
			Class: flow.Denied, Unknown: true,
			Cause: w.lead() + ", and does not know whether this step has been done since",
			Next:  flow.Action{OnlyWaits: s.Wait != nil},
		})
	}
	s.Cycle.Doubted = s.State == record.Failed
	return changes
}

// DoubtsFile says whether a file that stays at its source, and that the store does not remember, may have been
// taken in a commit that was lost. That holds for all files until the source has been listed in full. A folder
// may look empty at that moment, or its source be put back later, so it always holds for a file that is old enough.
func (w *WentBack) DoubtsFile(listed bool, modified time.Time) bool {
	return !listed || !modified.IsZero() && modified.Before(w.Found)
}

// DoubtsLeftover is DoubtsFile for a source that removes its files. One that was taken in a lost commit may not have
// been removed yet, so it is in the first listing. Only a date since then clears a file; one that is still to
// come is from a clock that runs ahead.
func (w *WentBack) DoubtsLeftover(listed bool, modified, now time.Time) bool {
	return !listed && (modified.Before(w.Found) || modified.After(now))
}

// FileHold is why such a file is held.
func (w *WentBack) FileHold() *flow.Failure {
	return flow.Fail(flow.Denied, "%s, and does not know whether this file has been taken since", w.lead()).MayHaveDelivered().ForAPerson()
}
