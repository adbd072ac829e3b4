// Package sftp takes files from, and puts files on, SFTP servers.
package sftp

import (
	"context"
	"errors"
	"io/fs"

	"github.com/waybill-flow/waybill/connectors/internal/files"
	"github.com/waybill-flow/waybill/flow"
)

// Receive is the type sftp.receive.
var Receive = flow.Define("sftp.receive", `Takes files from a folder on an SFTP server.

A file is taken once it has stopped changing, and is deleted or moved only after its job is on disk.
Paths without a leading / start at the login folder. See [Files](../files.md).`, newReceiver)

// Send is the type sftp.send.
var Send = flow.Define("sftp.send", `Puts files in a folder on an SFTP server.

Each file is uploaded under a temporary name and renamed, so the partner never sees a part of it and
a lost connection makes no second copy. Paths without a leading / start at the login folder.
See [Files](../files.md).`, newSender)

type receiveSettings struct {
	Account              `yaml:",inline"`
	files.Taking[string] `yaml:",inline"`
	files.Habits         `yaml:",inline"`
}

func (s *receiveSettings) Check(flow.Site) []flow.Problem {
	return append(s.problems(), s.Problems(s.Habits)...)
}

func (s *receiveSettings) Traits() flow.Traits { return s.Taking.Traits(s.Habits, s.String()+":") }

type receiver struct {
	*files.Taker
	*files.ErrorFolder
	remote *remote
	path   string
}

func newReceiver(s *receiveSettings, env flow.Env) *receiver {
	r := newRemote(&s.Account, env)
	return &receiver{files.NewTaker(r, s.Taking, s.Habits, env), files.NewErrorFolder(r, s.Taking, s.Habits, env), r, s.Path}
}

func (r *receiver) Close() error { return r.remote.close() }

func (r *receiver) Diagnose(ctx context.Context) []flow.Stage {
	return r.remote.diagnose(ctx, func() (string, *flow.Failure) {
		entries, err := r.remote.List(ctx, r.path)
		if err != nil {
			return "", files.Explain(err, "list", r.remote.URL(r.path))
		}
		return r.path + " holds " + flow.Plural(len(entries), "name"), nil
	})
}

type sendSettings struct {
	Account               `yaml:",inline"`
	files.Placing[string] `yaml:",inline"`
	files.Collisions      `yaml:",inline"`
	CreatePath            bool `yaml:"create_path" doc:"Creates path if it is missing. Off by default, so that a mistyped path fails instead of filling a folder that nobody reads. Sub-folders of path are always created."`
	Stripes               int  `yaml:"stripes" default:"1" min:"1" max:"16" doc:"Spreads a large file over this many sessions of one connection, which is faster on a long link. The server must allow several writers of one file."`
}

func (s *sendSettings) Check(flow.Site) []flow.Problem { return append(s.problems(), s.Problems()...) }

// Traits asks for twice as many workers as open files, since a send spends half its round trips without one.
func (s *sendSettings) Traits() flow.Traits { return s.Placing.Traits(s.Collisions, 2*s.OpenFiles) }

type sender struct {
	*files.Placer
	remote   *remote
	settings *sendSettings
}

func newSender(s *sendSettings, env flow.Env) *sender {
	r := newRemote(&s.Account, env)
	r.stripes = s.Stripes
	if !s.CreatePath {
		r.mustExist = s.Path
	}
	return &sender{files.NewPlacer(r, s.Placing, s.Collisions, env), r, s}
}

func (s *sender) Close() error { return s.remote.close() }

func (s *sender) Probe(ctx context.Context) error {
	return s.remote.with(ctx, true, func(l *link) error {
		err := l.call(ctx, func() error { _, err := l.RealPath("."); return err })
		if errors.Is(err, files.ErrNoAnswer) {
			return flow.Fail(flow.Unreachable, "%s: %w", s.remote.account, err)
		}
		return nil // a refusal is an answer too
	})
}

func (s *sender) Diagnose(ctx context.Context) []flow.Stage {
	dir := s.settings.Path
	return s.remote.diagnose(ctx, func() (string, *flow.Failure) {
		e, err := s.remote.Stat(ctx, dir)
		switch {
		case errors.Is(err, fs.ErrNotExist) && s.settings.CreatePath:
			return dir + " will be created", nil
		case errors.Is(err, fs.ErrNotExist), err == nil && e.Kind == files.File:
			return "", s.remote.noFolder(dir)
		case errors.Is(err, fs.ErrPermission), errors.Is(err, errors.ErrUnsupported):
			return "the server does not say whether " + dir + " is there", nil
		case err != nil:
			return "", files.Explain(err, "look for", s.remote.URL(dir))
		}
		return dir + " is there", nil
	})
}
