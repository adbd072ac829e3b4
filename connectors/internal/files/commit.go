package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// resume goes on from a checkpoint that says temp was complete.
func (a *placement) resume(ctx context.Context, temp, final string) (flow.Receipt, error) {
	e, err := a.fs.Stat(ctx, temp)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := a.folderIsThere(ctx); err != nil {
			return flow.Receipt{}, Explain(err, "look in", a.fs.URL(a.root)).MayHaveDelivered()
		}
		flow.Note(ctx, "an earlier attempt had renamed the file")
		return a.delivered(ctx, final)
	case err != nil && !answered(err):
		return flow.Receipt{}, Explain(err, "look for", a.fs.URL(temp)).MayHaveDelivered()
	case err != nil:
		// The folder will not tell, so the rename must.
		if err := a.rename(ctx, temp, final); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return flow.Receipt{}, Explain(err, "rename to", a.fs.URL(final)).MayHaveDelivered()
		}
		return a.delivered(ctx, final)
	case temp != a.temp && !slices.Contains(a.earlier, temp) || e.Size != a.Payload.Size():
		// The settings have changed, or the server lost part of the file.
		if err := a.withdraw(ctx, temp); err != nil {
			return flow.Receipt{}, err
		}
		return a.start(ctx, "")
	}
	a.temp = temp
	if err := a.choose(ctx); err != nil {
		return flow.Receipt{}, a.giveUp(ctx, err)
	}
	return a.commit(ctx)
}

// commit renames the complete temporary file.
func (a *placement) commit(ctx context.Context) (flow.Receipt, error) {
	for {
		// A checkpoint whose Save failed may be stored all the same, so the file stays.
		if err := a.save(ctx, a.temp, a.final); err != nil {
			return flow.Receipt{}, err
		}
		err := a.rename(ctx, a.temp, a.final)
		if err == nil {
			return a.delivered(ctx, a.final)
		}
		f := Explain(err, "rename to", a.fs.URL(a.final))
		if isOutage(err) { // the request was never made
			return flow.Receipt{}, cmp.Or[error](a.save(ctx, "", ""), f)
		}
		forbidden := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
		_, tempErr := a.fs.Stat(ctx, a.temp)
		gone := errors.Is(tempErr, fs.ErrNotExist) && a.folderIsThere(ctx) == nil
		silent := tempErr != nil && answered(tempErr) && !errors.Is(tempErr, fs.ErrNotExist)
		switch {
		case gone && !answered(err):
			flow.Note(ctx, "the answer to the rename was lost, but it was carried out")
			return a.delivered(ctx, a.final)
		case gone && !forbidden, silent && errors.Is(err, fs.ErrNotExist):
			return flow.Receipt{Summary: "collected as " + a.fs.URL(a.temp) + " before it could be renamed"}, nil
		case !answered(err), tempErr != nil && !answered(tempErr):
			return flow.Receipt{}, f.MayHaveDelivered()
		}

		if !forbidden && a.ifExists != overwrite && a.taken(ctx, err) {
			if a.ifExists != keepBoth {
				return flow.Receipt{}, a.giveUp(ctx, nameTaken(a.fs.URL(a.final)))
			}
			if err := a.choose(ctx); err != nil {
				return flow.Receipt{}, a.giveUp(ctx, err)
			}
			continue
		}
		if f.Class != flow.Rejected && !errors.Is(err, fs.ErrNotExist) {
			f.Hint = "If this folder allows no rename, set temp_name: none."
		}
		return flow.Receipt{}, a.giveUp(ctx, f)
	}
}

// folderIsThere keeps a file that vanished with the whole folder, as when the partner's disk is
// not mounted, from passing for delivered.
func (a *placement) folderIsThere(ctx context.Context) error {
	if _, err := a.fs.Stat(ctx, a.root); errors.Is(err, fs.ErrNotExist) || !answered(err) {
		return err
	}
	return nil
}

// taken says that the rename failed for the name's sake. SFTP has no status for that.
func (a *placement) taken(ctx context.Context, renameErr error) bool {
	if errors.Is(renameErr, fs.ErrExist) {
		return true
	}
	_, err := a.fs.Stat(ctx, a.final)
	return err == nil
}

func (a *placement) rename(ctx context.Context, temp, final string) error {
	rename := func() error { return a.fs.Rename(ctx, temp, final) }
	if a.ifExists == overwrite {
		rename = func() error { return replace(ctx, a.fs, temp, final) }
	}
	if path.Dir(temp) != path.Dir(final) {
		return inFolder(ctx, a.fs, final, rename)
	}
	return rename()
}

// replace renames over a file. Where that takes several steps, the old file is moved aside and
// removed only once the new one has its name.
func replace(ctx context.Context, fsys Target, from, to string) error {
	err := fsys.Replace(ctx, from, to)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err = fsys.Rename(ctx, from, to); err == nil || !answered(err) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, missing := fsys.Stat(ctx, from); missing != nil {
		return err
	}
	if old, missing := fsys.Stat(ctx, to); missing != nil || old.Kind == Folder {
		return err
	}
	aside := strings.TrimSuffix(from, path.Ext(from)) + ".old" + path.Ext(from)
	if err := fsys.Rename(ctx, to, aside); err != nil {
		return err
	}
	if err := fsys.Rename(ctx, from, to); err != nil {
		if answered(err) {
			_ = fsys.Rename(ctx, aside, to) // if this fails too, the old file is whole under the other name
		}
		return err
	}
	_ = fsys.Remove(ctx, aside) // the delivery stands either way
	return nil
}

func (a *placement) delivered(ctx context.Context, final string) (flow.Receipt, error) {
	if err := syncFolder(ctx, a.fs, path.Dir(final)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return flow.Receipt{}, Explain(err, "sync", a.fs.URL(final)).MayHaveDelivered()
	}
	return flow.Receipt{Summary: "stored as " + a.fs.URL(final)}, nil
}

// giveUp ends an attempt that is known not to have delivered. Were the checkpoint to stand, a
// partner who tidies the temporary file away would make the next attempt believe in a delivery.
func (a *placement) giveUp(ctx context.Context, cause error) error {
	if err := a.withdraw(ctx, a.temp); err != nil {
		flow.Note(ctx, "kept %s for the next attempt: %v", a.fs.URL(a.temp), err)
	}
	return cause
}

func (a *placement) withdraw(ctx context.Context, temp string) error {
	if err := a.save(ctx, "", ""); err != nil {
		return err
	}
	a.discard(ctx, temp)
	return nil
}
