// Package s3 takes objects from, and puts objects in, buckets on Amazon S3 and compatible stores.
//
// The connector types [Receive] and [Send] are supported for use outside this module. Other exported
// names may change.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client"
)

// Receive is the type s3.receive.
var Receive = flow.Define("s3.receive", `Takes objects from a bucket on Amazon S3 or a compatible store.

Keys are read as paths, and path: / is the whole bucket. An object is deleted or moved only after
its job is on disk, and only if it has not been replaced. See [S3](../s3.md).`, newReceiver, files.Troubles()...)

// Location is the settings that name a bucket.
type Location struct {
	Bucket            string `yaml:"bucket" required:"true" doc:"The bucket's name."`
	s3client.Settings `yaml:",inline"`
}

func (l *Location) open() *s3client.Bucket { return s3client.New(&l.Settings, l.Bucket) }

// server is the text that comes before a path in its URL.
func (l *Location) server() string { return strings.TrimSuffix(l.open().URL(""), "/") }

// login tells buckets of one name apart by their credentials, since a store may serve many accounts
// at one address. On Amazon S3 the name is enough.
func (l *Location) login() files.Login {
	endpoint, err := url.Parse(cmp.Or(l.Endpoint, "https://s3.amazonaws.com"))
	if err != nil { // Check reports it
		return files.Login{}
	}
	host := endpoint.Hostname()
	if strings.HasSuffix(host, ".amazonaws.com") && strings.HasPrefix(host, "s3") {
		return files.Login{Host: cmp.Or(l.Endpoint, "Amazon S3"), Account: "amazon " + l.Bucket, Marks: []string{"amazon"}}
	}
	return files.Login{Host: host, Account: fmt.Sprintf("s3 %q %q %q %q", l.Bucket, l.AccessKeyID, l.Profile, endpoint.Port())}
}

// folderProblems finds what is no folder. A store takes any text for one, so nothing else would tell.
func folderProblems(key, dir string) []flow.Problem {
	switch {
	case strings.Contains(dir, "://"):
		return []flow.Problem{{Key: key, Text: key + " is a folder in the bucket, such as outbound, without s3:// or the bucket's name"}}
	case strings.Contains(dir, "{{"):
		return []flow.Problem{{Key: key, Text: key + " is a fixed folder, and takes no template; on s3.send, put that part in name"}}
	case strings.Contains(dir, "*"):
		return []flow.Problem{{Key: key, Warning: true, Text: "the * in " + key + " is part of a folder's name, and no pattern; choose files with include"}}
	}
	return nil
}

// keyOf returns the key for a path, or "" for the top of the bucket.
func keyOf(file string) string { return path.Clean("/" + file)[1:] }

func prefixOf(dir string) string { return strings.TrimPrefix(keyOf(dir)+"/", "/") }

// PollSettings converts to files.PollSettings.
type PollSettings struct {
	Poll   time.Duration `yaml:"poll" default:"1m" min:"10ms" doc:"The time between listings."`
	Settle time.Duration `yaml:"settle" default:"0s" min:"0s" doc:"How long an object must stay unchanged before it is taken. Objects appear whole, so none need wait."`
	After  string        `yaml:"after" required:"true" enum:"delete,move,keep" doc:"What happens to an object once it is safely stored. With keep it stays, and is taken again only if it is written again."`
}

type receiveSettings struct {
	Location                     `yaml:",inline"`
	files.SourceSettings[string] `yaml:",inline"`
	PollSettings                 `yaml:",inline"`
}

// taking returns the settings with each path in one form, so that equal ones compare equal.
func (s *receiveSettings) taking() files.SourceSettings[string] {
	t := s.SourceSettings
	for _, dir := range []*string{&t.Path, &t.MoveTo, &t.ErrorFolder} {
		if *dir != "" {
			*dir = "/" + keyOf(*dir)
		}
	}
	return t
}

func (s *receiveSettings) Check(flow.Site) []flow.Problem {
	return slices.Concat(s.Settings.Problems(s.Bucket), s.taking().Problems(files.PollSettings(s.PollSettings)),
		folderProblems("path", s.Path), folderProblems("move_to", s.MoveTo), folderProblems("error_folder", s.ErrorFolder))
}

func (s *receiveSettings) Traits() flow.Traits {
	return s.taking().Traits(files.PollSettings(s.PollSettings), s.server())
}

type receiver struct {
	*files.Poller
	*files.ErrorFolder
	claim    *files.Claim
	bucket   *s3client.Bucket
	settings *receiveSettings
}

func newReceiver(s *receiveSettings, env flow.Env) *receiver {
	t := &tree{bucket: s.open(), trouble: env.Trouble, state: env.State, recursive: s.Recursive}
	taking, pollSettings := s.taking(), files.PollSettings(s.PollSettings)
	return &receiver{
		Poller: files.NewPoller(t, taking, pollSettings, env), ErrorFolder: files.NewErrorFolder(t, taking, pollSettings, env),
		claim: files.NewClaim(s.login(), taking, pollSettings, env), bucket: t.bucket, settings: s,
	}
}

// Poll implements flow.Poller.
func (r *receiver) Poll(ctx context.Context, in flow.Intake) error {
	if err := r.claim.Check(ctx); err != nil {
		return err
	}
	return r.Poller.Poll(ctx, in)
}

func (r *receiver) Close() error { return errors.Join(r.claim.Close(), r.bucket.Close()) }

func (r *receiver) Certificates() []flow.Certificate { return r.settings.TLS.Certificates() }

func (r *receiver) Diagnose(ctx context.Context) []flow.Stage {
	prefix := prefixOf(r.settings.Path)
	return r.bucket.Diagnose(ctx, func() (string, error) {
		objects, prefixes, err := r.bucket.List(ctx, prefix, 0)
		if err == nil {
			err = r.claim.Check(ctx)
		}
		return r.bucket.URL(prefix) + " holds " + flow.Plural(len(objects)+len(prefixes), "name"), err
	})
}
