package sftpserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/connectors/internal/strays"
	"github.com/waybill-flow/waybill/flow"
)

const (
	// overdue is how long an upload may wait for its rename before the admin is told.
	overdue = time.Hour
	// keptAside is how long an upload is kept once it is set aside.
	keptAside = 30 * flow.Day
)

func (s *server) sweepUntil(ctx context.Context) {
	ticker := time.NewTicker(min(s.TempExpiry/4, time.Minute))
	defer ticker.Stop()
	for {
		var troubles strays.Newest
		for _, a := range s.accounts {
			a.sweep(ctx, &troubles)
		}
		if f := troubles.Failure(); f == nil {
			s.env.Trouble.Clear(troubleUnrenamed.Name)
		} else if ctx.Err() == nil {
			s.env.Trouble.Raise(troubleUnrenamed.Name, f)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// sweep expires what is old. It adds the uploads that are overdue and still wait to troubles.
func (a *account) sweep(ctx context.Context, troubles *strays.Newest) {
	a.delivered.forgetAll(nil)
	if err := a.leaveSlots(); err != nil {
		troubles.Add(time.Now(), flow.Fail(flow.Temporary, "cannot keep %s's uploads that wait for their rename: %w", a.Username, err).
			WithHint("Allow Waybill to write in %s, and check that the disk has room.", a.treeDir()))
	}
	for file, info := range filesBelow(a.treeDir()) {
		name, _ := filepath.Rel(a.treeDir(), file)
		name = filepath.ToSlash(name)
		switch age := time.Since(info.ModTime()); {
		case info.IsDir():
		case a.isUnchecked(name, info):
			if err := a.releaseUnchecked(ctx, name); err != nil && !errors.Is(err, flow.ErrUnavailable) {
				troubles.Add(info.ModTime(), flow.Fail(flow.Temporary, "cannot make a job of %s's upload %s: %w", a.Username, name, err).
					WithHint("It is kept in %s, and tried again each minute.", a.treeDir()))
			}
		case age > a.TempExpiry:
			if err := a.expire(ctx, name); err != nil {
				troubles.Add(info.ModTime(), flow.Fail(flow.Temporary, "cannot set aside %s's upload %s: %w", a.Username, name, err).
					WithHint("Allow Waybill to write in %s.", a.dir))
			}
		case age > overdue:
			troubles.Add(info.ModTime(), flow.Fail(flow.Temporary, "%s's upload %s has waited over %s for its rename", a.Username, name, flow.FormatDuration(overdue)).
				WithHint("Ask the partner to rename it. If that is its real name, change temp_names."))
		}
	}
	for file, info := range filesBelow(a.asideDir()) {
		if !info.IsDir() && time.Since(info.ModTime()) > a.TempExpiry+keptAside && os.Remove(file) == nil {
			a.pending.give(info.Size())
			a.env.Log.Info("removed an upload that was set aside", "file", file)
		}
	}
}

func (a *account) expire(ctx context.Context, name string) error {
	defer a.names.lock(name)()
	info, err := a.tree.Lstat(name)
	if err != nil || time.Since(info.ModTime()) <= a.TempExpiry {
		return nil // the client has just renamed or replaced it
	}
	waiting, err := a.tree.Open(name)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, waiting)
	if err := errors.Join(err, waiting.Close()); err != nil {
		return err
	}
	known, err := a.in.Lookup(ctx, a.key(name, info, [sha256.Size]byte(hash.Sum(nil))))
	switch {
	case err != nil:
		return err
	case len(known) > 0:
		return a.drop(name, info)
	}
	return a.setAside(name, "was not renamed within "+flow.FormatDuration(a.TempExpiry))
}

// setAside takes a waiting upload out of the user's sight, and tells the admin where it is.
func (a *account) setAside(name, why string) error {
	kept := filepath.Join(a.asideDir(), uuid.Must(uuid.NewV7()).String())
	if err := os.Rename(filepath.Join(a.treeDir(), name), kept); err != nil {
		return err
	}
	a.entries.give(1)
	a.env.Trouble.Report(troubleSetAside.Name, name, flow.Fail(flow.Rejected, "%s's upload %s %s, and made no job", a.Username, name, why).
		WithHint("It is kept for %s as %s. If it is wanted, copy it to its real name.", flow.FormatDuration(keptAside), kept).
		ThenRun(fmt.Sprintf("waybill submit %s FILE", a.env.Address)))
	return nil
}

// filesBelow yields a folder and all that it holds, passing over what goes away meanwhile.
func filesBelow(dir string) func(yield func(string, fs.FileInfo) bool) {
	return func(yield func(string, fs.FileInfo) bool) {
		_ = filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
			if err == nil && !yield(file, info) {
				return filepath.SkipAll
			}
			return nil
		})
	}
}

func measure(dir string) (total struct{ bytes, entries int64 }) {
	for _, info := range filesBelow(dir) {
		total.entries++
		if !info.IsDir() {
			total.bytes += info.Size()
		}
	}
	return total
}
