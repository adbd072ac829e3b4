package api

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

func verify(ctx context.Context, s *service.Service, _ None) (store.Audit, error) {
	return s.Engine.Store().Verify(ctx)
}

// A BackupRequest says where a backup goes.
type BackupRequest struct {
	Folder string `json:"folder" doc:"The absolute path of a new folder on the engine's machine."`
}

func backup(ctx context.Context, s *service.Service, r BackupRequest) (store.Copied, error) {
	if !filepath.IsAbs(r.Folder) {
		return store.Copied{}, badRequest("folder must be an absolute path on the engine's machine")
	}
	copied, err := s.Engine.Store().Backup(ctx, filepath.Clean(r.Folder))
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return copied, badRequest("%v; the folder above the backup must exist, and the engine's user must be able to write there", err)
	} else if err != nil {
		return copied, err
	}
	return copied, s.Engine.Record(ctx, store.Action{By: operator(ctx), Verb: "backup", Object: r.Folder, Detail: flow.Plural(copied.Jobs, "job")})
}
