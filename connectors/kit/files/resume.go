package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// resume goes on from a checkpoint that says temp was complete.
func (a *placement) resume(ctx context.Context, temp, final string) (flow.Receipt, error) {
	receipt, err := a.finishRename(ctx, temp, final)
	if err == nil {
		a.tidy(ctx, asideName(temp))
	}
	if err == nil || flow.AsFailure(err).Held {
		a.tidy(ctx, LinkingName(temp))
	}
	return receipt, err
}

// tidy removes what a rename in several steps has left behind, if anything.
func (a *placement) tidy(ctx context.Context, file string) {
	if _, err := a.fs.Stat(ctx, file); err == nil {
		a.discard(ctx, file)
	}
}

func (a *placement) finishRename(ctx context.Context, temp, final string) (flow.Receipt, error) {
	e, err := a.fs.Stat(ctx, temp)
	if !answered(err) {
		return flow.Receipt{}, Explain(err, "look for", a.fs.URL(temp)).MayHaveDelivered()
	}
	if err != nil {
		receipt, err := recovery{placement: a, temp: temp, final: final, tempErr: err}.afterSilence(ctx)
		if err == nil || !flow.AsFailure(err).Held || !a.NotArrived {
			return receipt, err
		}
		a.tidy(ctx, LinkingName(temp))
		return a.startAfresh(ctx, temp)
	}

	switch twin, err := a.twinOf(ctx, temp, e, final); {
	case err != nil:
		return flow.Receipt{}, Explain(err, "look for", a.fs.URL(final)).MayHaveDelivered()
	case twin == sameFile:
		flow.Note(ctx, "an earlier attempt had given the file its name")
		a.discard(ctx, temp)
		return a.delivered(ctx, final)
	case twin == lookAlike:
		a.discard(ctx, temp)
		return flow.Receipt{}, undecided(flow.Fail(flow.Temporary,
			"%s is just like this file, and may be its copy or another's", a.fs.URL(final)))
	}

	if temp != a.temp && !slices.Contains(a.earlier, temp) || e.Size != a.Payload.Size() {
		// The settings have changed, or the server lost part of the file.
		return a.startAfresh(ctx, temp)
	}
	a.temp = temp
	if err := a.choose(ctx); err != nil {
		return flow.Receipt{}, a.giveUp(ctx, err)
	}
	return a.commit(ctx)
}

func (a *placement) startAfresh(ctx context.Context, temp string) (flow.Receipt, error) {
	if err := a.withdraw(ctx, temp); err != nil {
		return flow.Receipt{}, err
	}
	return a.start(ctx, "")
}

// A comparison is how the file under the final name compares with the temporary one.
type comparison int

const (
	unlike comparison = iota
	lookAlike
	sameFile
)

// twinOf finds a rename that was cut off half way. Some servers rename by a link or a copy, and
// then both names exist for a moment.
func (a *placement) twinOf(ctx context.Context, temp string, tempEntry Entry, final string) (comparison, error) {
	if a.ifExists == overwrite {
		return unlike, nil
	}
	e, err := a.fs.Stat(ctx, final)
	if !answered(err) {
		return unlike, err
	}
	if err != nil || e.Size != tempEntry.Size || !e.Modified.Equal(tempEntry.Modified) {
		return unlike, nil
	}
	// On this machine's own disks, an ID names the file.
	local := !e.Changed.IsZero()
	if local && e.Version == tempEntry.Version && e.ID == tempEntry.ID {
		return sameFile, nil
	}
	if local && path.Dir(temp) == path.Dir(final) {
		return unlike, nil
	}
	sum, err := digest(ctx, a.fs, final, e)
	if !answered(err) {
		return unlike, err
	}
	if err == nil && sum != a.Payload.SHA256() {
		return unlike, nil
	}
	return lookAlike, nil
}

// A recovery finds out what became of a complete temporary file that we do not see. That alone
// proves nothing: it may have been renamed, tidied away or collected, or the server may hide it.
type recovery struct {
	*placement
	temp, final string
	// tempErr is the answer to a look at temp.
	tempErr error
	// nameWasFree says that this very attempt found final free, and has held it since.
	nameWasFree bool
}

// afterSilence follows a rename whose answer we never got, or that was never asked for.
func (q recovery) afterSilence(ctx context.Context) (flow.Receipt, error) {
	if q.ifExists != overwrite {
		// Where the name is taken, a rename might replace another's file.
		switch _, err := q.fs.Stat(ctx, q.final); {
		case err == nil:
			return q.afterRefusal(ctx, fs.ErrExist)
		case !answered(err):
			return flow.Receipt{}, Explain(err, "look for", q.fs.URL(q.final)).MayHaveDelivered()
		}
	}
	if err := q.folderIsThere(ctx); err != nil {
		return flow.Receipt{}, err
	}
	err := q.rename(ctx, q.temp, q.final)
	switch {
	case err == nil:
		return q.delivered(ctx, q.final)
	case !answered(err):
		return flow.Receipt{}, Explain(err, "rename to", q.fs.URL(q.final)).MayHaveDelivered()
	}
	return q.afterRefusal(ctx, err)
}

// afterRefusal follows a rename that was refused.
func (q recovery) afterRefusal(ctx context.Context, renameErr error) (flow.Receipt, error) {
	switch arrived, err := q.hasArrived(ctx); {
	case err != nil:
		return flow.Receipt{}, Explain(err, "look for", q.fs.URL(q.final)).MayHaveDelivered()
	case arrived:
		flow.Note(ctx, "the rename was not confirmed, but the file is there under its name")
		return q.delivered(ctx, q.final)
	}
	if err := q.folderIsThere(ctx); err != nil {
		return flow.Receipt{}, err
	}
	if errors.Is(renameErr, fs.ErrNotExist) {
		return flow.Receipt{}, q.vanished()
	}

	refusal := q.refused(renameErr, q.final)
	err := q.fs.Remove(ctx, q.temp)
	switch {
	case !answered(err):
		return flow.Receipt{}, refusal.MayHaveDelivered()
	case err == nil && !errors.Is(q.tempErr, fs.ErrNotExist):
		// The folder will not describe the file, but could remove it, so nobody else has it. Against
		// the word that it is missing this does not count: some servers confirm any delete.
		if err := q.save(ctx, "", ""); err != nil {
			return flow.Receipt{}, err
		}
		return flow.Receipt{}, refusal
	}
	f := q.vanished()
	if !errors.Is(renameErr, fs.ErrExist) {
		f.Class = refusal.Class
		f.Cause += "; " + refusal.Cause
		f.Hint += " " + hintNoRename
	}
	return flow.Receipt{}, f
}

// hasArrived says that we see our file under its final name. It is read back, unless its name and
// size leave no doubt, since the name may be an older file's or another step's.
func (q recovery) hasArrived(ctx context.Context) (bool, error) {
	e, err := q.fs.Stat(ctx, q.final)
	if !answered(err) {
		return false, err
	}
	if err != nil || e.Kind != File || e.Size != q.Payload.Size() {
		return false, nil
	}
	if q.nameWasFree {
		return true, nil
	}
	sum, err := digest(ctx, q.fs, q.final, e)
	if !answered(err) {
		return false, err
	}
	return err == nil && sum == q.Payload.SHA256(), nil
}

// folderIsThere leaves the question open while the whole folder is away, as when the partner's disk
// is not mounted. The file may come back with it.
func (q recovery) folderIsThere(ctx context.Context) error {
	if _, err := q.fs.Stat(ctx, q.root); errors.Is(err, fs.ErrNotExist) || !answered(err) {
		return Explain(err, "look in", q.fs.URL(q.root)).MayHaveDelivered()
	}
	return nil
}

func (q recovery) vanished() *flow.Failure {
	return undecided(flow.Fail(flow.Temporary, "the outcome is unknown: %s is gone, and the file is not to be seen as %s",
		q.fs.URL(q.temp), q.fs.URL(q.final)).
		WithHint("It was either collected or removed. If a program there takes temporary files, set temp_name to a name or sub-folder that it leaves alone."))
}

// undecided ends the attempts at a step that may have delivered. A person confirms it, or has it sent afresh.
func undecided(f *flow.Failure) *flow.Failure { return f.MayHaveDelivered().ForAPerson() }
