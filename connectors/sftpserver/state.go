package sftpserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/waybill-flow/waybill/flow"
)

// The kinds of state that an account keeps for a name.
const (
	lastState      = "short"
	collectedState = "collected"
	// blockState has one row, under no name.
	blockState = "block"
)

// noteBlock stores the block that an upload has shown, if it has shown a new one.
func (a *account) noteBlock(ctx context.Context, block int64) {
	if block == 0 || a.lastBlock.Swap(block) == block {
		return
	}
	if err := a.remember(ctx, blockState, "", block); err != nil {
		a.env.Log.Warn("cannot note a client's block size", "user", a.Username, "error", err)
	}
}

func (s *server) recallBlocks(ctx context.Context) error {
	for _, a := range s.accounts {
		var block int64
		if err := a.recall(ctx, blockState, "", &block); err != nil {
			return err
		}
		a.lastBlock.Store(block)
	}
	return nil
}

func (a *account) statePrefix(kind string) string { return kind + " " + a.Username + " " }

// stateKey hashes the name, which may hold any bytes.
func (a *account) stateKey(kind, name string) string {
	return fmt.Sprintf("%s%x", a.statePrefix(kind), sha256.Sum256([]byte(name)))
}

// recall leaves value alone if nothing is stored.
func (a *account) recall(ctx context.Context, kind, name string, value any) error {
	stored, err := a.env.State.Get(ctx, a.stateKey(kind, name))
	if err != nil || stored == nil {
		return err
	}
	return cbor.Unmarshal(stored, value)
}

func (a *account) remember(ctx context.Context, kind, name string, value any) error {
	stored, err := cbor.Marshal(value)
	if err != nil {
		return err
	}
	return a.env.State.Put(ctx, a.stateKey(kind, name), stored)
}

func (a *account) forget(ctx context.Context, kind, name string) error {
	return a.env.State.Put(ctx, a.stateKey(kind, name), nil)
}

// pruneUntil forgets, at the start and then daily, the state that no request can need any more.
func (s *server) pruneUntil(ctx context.Context) {
	for {
		for _, a := range s.accounts {
			if err := a.prune(ctx); err != nil && ctx.Err() == nil {
				s.env.Log.Warn("cannot forget old uploads and downloads", "user", a.Username, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(flow.Day):
		}
	}
}

func (a *account) prune(ctx context.Context) error {
	lastJobs, lastErr := recallAll[lastJob](ctx, a, lastState)
	collections, collectedErr := recallAll[collection](ctx, a, collectedState)
	errs := []error{lastErr, collectedErr}
	for _, last := range lastJobs {
		errs = append(errs, a.pruneLastJob(ctx, string(last.Name)))
	}
	for _, collected := range collections {
		errs = append(errs, a.pruneCollection(ctx, string(collected.Name)))
	}
	return errors.Join(errs...)
}

func recallAll[T any](ctx context.Context, a *account, kind string) ([]T, error) {
	all, err := a.env.State.All(ctx, a.statePrefix(kind))
	if err != nil {
		return nil, err
	}
	var values []T
	for _, stored := range all {
		var value T
		if err := cbor.Unmarshal(stored, &value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// pruneLastJob forgets a last job once retention has removed it. A held one may wait for any time.
func (a *account) pruneLastJob(ctx context.Context, name string) error {
	const ever = 20 * 365 * flow.Day
	defer a.names.lock(name)()
	var last lastJob
	if err := a.recall(ctx, lastState, name, &last); err != nil || last.Job == "" {
		return err
	}
	for taken, err := range a.in.Recent(ctx, name, ever) {
		if err != nil || taken.Job == last.Job {
			return err
		}
	}
	return a.forget(ctx, lastState, name)
}

// pruneCollection forgets a download that is older than retention, if no file has its name.
func (a *account) pruneCollection(ctx context.Context, name string) error {
	defer a.lockCollection(name)()
	var collected *collection
	err := a.recall(ctx, collectedState, name, &collected)
	if err != nil || collected == nil || a.env.Now().Sub(collected.Began) < a.env.Retention() {
		return err
	}
	if _, err := a.statOutbox(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return a.forget(ctx, collectedState, name)
}
