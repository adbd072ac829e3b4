// Package folder takes files from, and puts files in, folders of this machine and its mounted shares.
//
// The connector types [Receive] and [Send] are supported for use outside this module. Other exported
// names may change.
package folder

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
)

// Receive is the type folder.receive.
var Receive = flow.Define("folder.receive", `Takes files from a local folder or a mounted share.

A file is taken once it has stopped changing, and is deleted or moved only after its job is on disk.
The folder is created if it has never been there. See [Files](../files.md).`, newReceiver, files.Troubles()...)

// Send is the type folder.send.
var Send = flow.Define("folder.send", `Puts files in a local folder or a mounted share.

Each file is written under a temporary name, synced and renamed, so readers never see a part of it
and a crash makes no second copy. Missing folders are created. See [Files](../files.md).`, newSender)

type receiveSettings struct {
	files.SourceSettings[flow.Path] `yaml:",inline"`
	PollSettings                    pollSettings `yaml:",inline"`
}

type pollSettings struct {
	Poll   time.Duration  `yaml:"poll" default:"5s" min:"10ms" doc:"The time between looks at the folder. On a local disk, new files are noticed sooner."`
	Settle *time.Duration `yaml:"settle" min:"0s" doc:"How long a file's size and time must stand still before it is taken. Defaults to no time for a file that is seen to be renamed in, 2s for one that is known to have no writer, and otherwise 30s, as on a share."`
	After  string         `yaml:"after" default:"delete" enum:"delete,move,keep" doc:"What happens to a file once it is safely stored. With keep it stays, and is taken again only if it changes."`
}

// closedSettle is the default for a file that has no writer, who may yet open it again.
const closedSettle = 2 * time.Second

func (h pollSettings) common() files.PollSettings {
	common := files.PollSettings{Poll: h.Poll, Settle: closedSettle, After: h.After}
	if h.Settle != nil {
		common.Settle = *h.Settle
	}
	return common
}

func (s *receiveSettings) Check(flow.Site) []flow.Problem {
	return s.Problems(s.PollSettings.common())
}

func (s *receiveSettings) Traits() flow.Traits {
	return s.SourceSettings.Traits(s.PollSettings.common(), "")
}

type receiver struct {
	*files.Poller
	*files.ErrorFolder
	settings *receiveSettings
	disk     *disk
	watches  *watches
	site     *site
	claim    claim
	now      func() time.Time
	// archive and failed are move_to and error_folder, or nil.
	archive, failed         *disk
	hangs, errorFolderHangs hangGuard
}

func newReceiver(s *receiveSettings, env flow.Env) *receiver {
	d := newDisk(string(s.Path), env)
	shared := flow.Shared(env.Commons, watchesKey{}, func() *watches { return new(watches) })
	watched := watchedDisk{d, shared}
	poller := files.NewPoller(watched, s.SourceSettings, s.PollSettings.common(), env)
	poller.SettleByEvidence = s.PollSettings.Settle == nil
	return &receiver{
		Poller:      poller,
		ErrorFolder: files.NewErrorFolder(watched, s.SourceSettings, s.PollSettings.common(), env),
		settings:    s, disk: d, now: env.Now, watches: shared, site: newSite(d.root, true, s.Recursive, env),
		claim: claim{owner: env.Installation}, archive: optionalDisk(s.MoveTo, env), failed: optionalDisk(s.ErrorFolder, env),
	}
}

func optionalDisk(root flow.Path, env flow.Env) *disk {
	if root == "" {
		return nil
	}
	return newDisk(string(root), env)
}

func (r *receiver) Poll(ctx context.Context, in flow.Intake) error {
	return r.hangs.run(ctx, r.disk.root, func() error {
		if err := r.disk.checkMount(ctx, false); err != nil {
			return err
		}
		if err := r.archive.unmounted(ctx); err != nil {
			return err
		}
		if err := r.site.checkLinks(); err != nil {
			return err
		}
		if r.settings.PollSettings.After == "keep" { // any number may read
			return r.Poller.Poll(ctx, in)
		}
		return r.claim.during(r.disk.root, func() error { return r.Poller.Poll(ctx, in) })
	})
}

func (r *receiver) Fetch(ctx context.Context, key string, keep func(flow.File) error) error {
	return r.hangs.run(ctx, r.disk.root, func() error {
		if err := r.disk.checkMount(ctx, false); err != nil {
			return err
		}
		return r.Poller.Fetch(ctx, key, keep)
	})
}

func (r *receiver) HandleFailures(ctx context.Context, jobs flow.Jobs, in flow.Intake) (time.Time, error) {
	if r.failed == nil {
		return r.ErrorFolder.HandleFailures(ctx, jobs, in)
	}
	return guarded(ctx, &r.errorFolderHangs, r.failed.root, func() (time.Time, error) {
		if err := cmp.Or(r.disk.unmounted(ctx), r.failed.unmounted(ctx)); err != nil {
			return r.now().Add(r.settings.Requeue.Interval), err
		}
		return r.ErrorFolder.HandleFailures(ctx, jobs, in)
	})
}

func (r *receiver) Close() error {
	r.claim.end()
	return r.site.leave()
}

func (r *receiver) Diagnose(context.Context) []flow.Stage {
	return []flow.Stage{diagnose(r.disk.root, r.settings.PollSettings.After != "keep")}
}

type sendSettings struct {
	files.TargetSettings[flow.Path] `yaml:",inline"`
	IfExists                        string `yaml:"if_exists" default:"keep_both" enum:"keep_both,overwrite,fail" doc:"What happens when the name is taken. With keep_both the new file gets a number: a-2.xml."`
}

func (s *sendSettings) Check(flow.Site) []flow.Problem { return s.Problems() }

// Traits asks for many workers, since concurrent sends share their syncs.
func (s *sendSettings) Traits() flow.Traits {
	traits := s.TargetSettings.Traits(files.CollisionSettings{IfExists: s.IfExists}, 128)
	traits.Folders = []flow.Folder{s.Folder(files.CollisionSettings{IfExists: s.IfExists})}
	return traits
}

type sender struct {
	*files.Placer
	disk  *disk
	hangs *hangGuard
	site  *site
}

func newSender(s *sendSettings, env flow.Env) *sender {
	d := newDisk(string(s.Path), env)
	target := targetDisk{disk: d, inPlace: s.TempName.String() == "none"}
	hangs := flow.Shared(env.Commons, hangsKey(d.root), func() *hangGuard { return new(hangGuard) })
	return &sender{files.NewPlacer(target, s.TargetSettings, files.CollisionSettings{IfExists: s.IfExists}, env), d, hangs, newSite(d.root, false, false, env)}
}

func (s *sender) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	return s.hangs.send(ctx, s.disk.root, d, func(d flow.Delivery) (flow.Receipt, error) {
		if err := s.disk.checkMount(ctx, true); err != nil {
			return flow.Receipt{}, err
		}
		if err := s.site.checkLinks(); err != nil {
			return flow.Receipt{}, err
		}
		return s.Placer.Send(ctx, d)
	})
}

func (s *sender) Probe(ctx context.Context) error {
	return s.hangs.run(ctx, s.disk.root, func() error { return s.disk.checkMount(ctx, true) })
}

func (s *sender) Close() error { return s.site.leave() }

func (s *sender) Diagnose(context.Context) []flow.Stage {
	return []flow.Stage{diagnose(s.disk.root, true)}
}

// diagnose tries a folder, or the one in which it would be created, and changes nothing.
func diagnose(root string, write bool) flow.Stage {
	stage := flow.Stage{Name: "folder", Detail: root}
	dir := nearestExisting(root)
	if dir != root {
		stage.Detail, write = root+" will be created", true
	}
	f, err := openFolder(dir + string(filepath.Separator) + ".")
	if err == nil {
		f.Close()
	}
	if err != nil && (!write || !errors.Is(err, fs.ErrPermission)) {
		stage.Failure = files.Explain(err, "read", dir)
	} else if err := writable(dir); write && err != nil {
		stage.Failure = files.Explain(err, "write", dir)
	}
	return stage
}
