// Package store keeps jobs, steps, attempts, events and payloads, in SQLite or PostgreSQL. It offers whole
// operations, such as [Store.Accept] and [Store.Finish], and asks package rules what becomes of a step.
//
// It is not supported for use outside Waybill, and may change in any release.
//
// # What callers can rely on
//
// An operation is synced when it returns without an error. One that returns an error may have been committed
// all the same, as when the connection breaks during the commit. Work on many steps, such as [Store.Change]
// or [Store.Purge], is split into operations of at most [Chunk] steps, and each of those is atomic.
//
// A step's new state, the steps that follow it, its alert and all counts of it change in one transaction.
//
// An attempt is stored as running before the [Dispatcher] hears of it. Only the running attempt may store a
// checkpoint or outputs; any other gets [ErrLostClaim].
//
// A payload file is synced before a row names it, never changes, and is removed only after its row. So a
// crash may leave a file that nothing names, which [Store.Sweep] removes, but no row without its file.
//
// A processor's outputs are invisible until its attempt succeeds. Then all of them become steps, in order.
//
// A job whose payloads retention has removed is still read, but no operation finds it.
//
// A job that arrives after another was accepted has a greater key, and retention does not free a key for another
// job. On PostgreSQL keys have gaps, and jobs that arrive together may be committed out of order, unless they
// are on their way to an ordered connector.
//
// [Store.Verify] checks the stored counts and payloads against the steps.
//
// # Rules for code in this package
//
// There is one writer. It runs the operations that are waiting in one transaction, a batch, so that they
// share a sync. Queries outside the writer see only what has been committed.
//
// On PostgreSQL each node has a writer, and an operation still behaves as if there were one. It runs with the
// turn, a lock on the whole store, unless it sets op.overlaps. Only the few that every message needs do so:
// they may read what is out of date, and then run again. postgres_turn.go explains this.
//
// The closure given to write must be repeatable. If any operation of a batch fails, the transaction is undone
// and the others run again. So a closure sets its results afresh each time, changes nothing outside the
// batch, and treats "not found" as a result, not an error. It must not block or call a method of Store that
// writes. All of this holds for a [Transition] too.
//
// On PostgreSQL a query costs a round trip while other nodes wait. So read a chunk's rows in one statement, and
// have a loop that cannot do so keep to its share of time.
//
// The first error in a batch sticks. Later statements do nothing and find nothing, so code need not check
// each, but a loop must end when it finds nothing.
//
// Changes to jobs and steps (saveJob, saveStep) and rows given to put wait in memory until the next flush,
// so that most rows are written once per transaction. A flush ends the effect of saveStep and saveJob:
// a row that is changed after it must be saved again.
//
// No SQL helper flushes: exec, row, each and keys all see the tables as of the last flush. Code calls flush
// itself before a statement that must see waiting rows, as findSteps does. The lookups by key (step, job,
// arrival) need none, because they look in memory first.
//
// The cache outlives a transaction, and is dropped when one fails. On PostgreSQL it keeps only jobs and steps,
// whose versions are checked. So ask for them by the lookups before reading b.jobs or b.steps.
//
// Tables and cbor tags are the store's format. A change to the tables needs a migration in schema.go, and
// a tag is never renumbered.
package store
