package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/waybill-flow/waybill/connectors/internal/strays"
	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client"
)

// A tree is a bucket as the polling routine sees it: keys are paths, and folders need no making.
type tree struct {
	bucket    *s3client.Bucket
	trouble   flow.Trouble
	state     flow.State
	recursive bool
	strays    strays.Watch
	// listed holds a map for each folder, of its keys to their versions in the last listing.
	listed sync.Map
}

// unanswered reads as its failure, and tells the routines that the request may have been carried out.
type unanswered struct{ error }

func (u unanswered) Unwrap() []error { return []error{u.error, files.ErrNoAnswer} }

func translate(err error) error {
	if errors.Is(err, s3client.ErrNoAnswer) {
		return unanswered{err}
	}
	return err
}

// versionOf has the time too, since the same bytes written again are a new file.
func versionOf(o s3client.Object) string {
	return strconv.FormatInt(o.Modified.Unix(), 10) + "-" + o.ETag
}

func entryOf(o s3client.Object) files.Entry {
	return files.Entry{Name: path.Base(o.Key), Size: o.Size, Modified: o.Modified, Version: versionOf(o)}
}

func (t *tree) URL(file string) string { return t.bucket.URL(keyOf(file)) }

func (t *tree) Stat(ctx context.Context, file string) (files.Entry, error) {
	o, err := t.bucket.Head(ctx, keyOf(file))
	return entryOf(o), translate(err)
}

func (t *tree) List(ctx context.Context, dir string) (entries []files.Entry, _ error) {
	prefix := prefixOf(dir)
	objects, prefixes, err := t.bucket.List(ctx, prefix, 0)
	if err != nil {
		return nil, translate(err)
	}
	var odd strays.Newest
	versions := map[string]string{}
	add := func(key string, e files.Entry) {
		if key == prefix+e.Name && e.Name != "." && e.Name != ".." {
			entries = append(entries, e)
			if e.Kind == files.File {
				versions[key] = e.Version
			}
		} else if e.Kind == files.File || t.recursive {
			odd.Add(e.Modified, flow.Fail(flow.Denied, "%q is not taken, since its key is not a plain path", t.bucket.URL(key)).
				WithHint("Copy it to a key without //, /./, /../ or a slash at either end."))
		}
	}
	for _, o := range objects {
		if o.Size > 0 || !strings.HasSuffix(o.Key, "/") { // else it stands for a folder
			add(o.Key, entryOf(o))
		}
	}
	for _, below := range prefixes {
		add(strings.TrimSuffix(below, "/"), files.Entry{Name: path.Base(below), Kind: files.Folder})
	}
	t.listed.Store(prefix, versions)
	t.strays.Note(t.trouble, dir, odd.Failure())
	return entries, nil
}

func (t *tree) Open(ctx context.Context, file string, _ int64) (io.ReadCloser, error) {
	body, o, err := t.bucket.Get(ctx, keyOf(file))
	if err != nil {
		return nil, translate(err)
	}
	return content{body, versionOf(o)}, nil
}

// content implements files.VersionedBody.
type content struct {
	io.ReadCloser
	version string
}

func (c content) Version() string { return c.version }

func (t *tree) Remove(ctx context.Context, file string) error {
	return translate(t.bucket.Delete(ctx, keyOf(file), ""))
}

func (t *tree) RemoveVersion(ctx context.Context, file, version string) error {
	_, etag, _ := strings.Cut(version, "-")
	if err := t.bucket.Delete(ctx, keyOf(file), etag); !errors.Is(err, s3client.ErrCondition) {
		return translate(err)
	}
	// The refusal says that the object was replaced. If that is untrue, it would be taken again and again.
	now, err := t.bucket.Head(ctx, keyOf(file))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && now.ETag == etag:
		return flow.Fail(flow.Denied, "cannot delete %s: the store refuses although it is unchanged; it may need conditional: false", t.URL(file))
	}
	return translate(err)
}

func (t *tree) Mkdir(context.Context, string) error { return nil }

func (t *tree) Rename(ctx context.Context, from, to string) error {
	return t.move(ctx, from, to, false)
}

func (t *tree) Replace(ctx context.Context, from, to string) error {
	return t.move(ctx, from, to, true)
}

func (t *tree) move(ctx context.Context, from, to string, replace bool) error {
	o, err := t.bucket.Head(ctx, keyOf(from))
	if err != nil {
		return translate(err)
	}
	if t.replacedSinceListing(o) {
		return nil // the new version has no job yet, so it stays
	}
	last, err := t.copyOnce(ctx, o, to, replace)
	if err != nil {
		return err
	}
	err = t.RemoveVersion(ctx, from, versionOf(o))
	if err == nil {
		return t.saveCopy(ctx, o, nil)
	}
	if !last.Confirmed { // so that it is not made again if somebody collects it
		last.Confirmed = true
		_ = t.saveCopy(ctx, o, &last) // without that, the next move looks for it
	}
	return err
}

func (t *tree) replacedSinceListing(o s3client.Object) bool {
	found, _ := t.listed.Load(prefixOf(path.Dir(o.Key)))
	versions, _ := found.(map[string]string)
	return versions[o.Key] != "" && versions[o.Key] != versionOf(o)
}

// Write serves the error folder.
func (t *tree) Write(ctx context.Context, file string, body io.Reader, size int64, exclusive bool) error {
	_, err := t.bucket.Put(ctx, s3client.Upload{Key: keyOf(file), Body: body, Size: size, Replace: !exclusive})
	if errors.Is(err, s3client.ErrCondition) {
		return fs.ErrExist
	}
	return translate(err)
}
