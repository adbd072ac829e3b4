package s3client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// leastPart is also the largest object that goes in one request.
	leastPart = 8 << 20
	maxParts  = 10_000
	// uploadMemory bounds the parts that one upload holds, unless a single part is larger.
	uploadMemory = 32 << 20
)

// An Upload is an object to store.
type Upload struct {
	Key string
	// Body must have Size bytes. It is read to its end before the object appears.
	Body io.Reader
	Size int64
	// Replace allows a key that is taken. Otherwise that gives ErrCondition.
	Replace bool
	// Private says that nobody collects the object, so that writing it twice does no harm.
	Private bool

	ContentType, StorageClass string
	Encryption                Encryption
	Metadata                  map[string]string
	// Began, if set, is told a multipart upload's ID, so that it can be aborted after a crash.
	Began func(id string) error
	// Committing, if set, is called before the request that makes the object appear.
	Committing func() error
}

func (u Upload) committing() error {
	if u.Committing == nil {
		return nil
	}
	return u.Committing()
}

func (b *Bucket) ifNoneMatch(replace bool) *string {
	if replace || !b.settings.Conditional {
		return nil
	}
	return new("*")
}

// Put stores an object whole or not at all, and returns its ETag. A failure says if it may be there.
func (b *Bucket) Put(ctx context.Context, u Upload) (etag string, _ error) {
	api, err := b.client(ctx)
	if err != nil {
		return "", err
	}
	if u.Size > leastPart {
		return b.putParts(ctx, api, u)
	}
	data := make([]byte, u.Size)
	if err := fill(u.Body, data, true); err != nil {
		return "", err
	}
	if err := u.committing(); err != nil {
		return "", err
	}
	worthRepeating := never
	if u.Private {
		worthRepeating = mayPassOrBrokeOff
	}
	err = repeat(ctx, worthRepeating, func() error {
		etag, err = b.putWhole(ctx, api, u, data)
		return err
	})
	return etag, err
}

func (b *Bucket) putWhole(ctx context.Context, api *s3.Client, u Upload, data []byte) (etag string, _ error) {
	body := newProgressBody(ctx, data)
	out, err := api.PutObject(ctx, &s3.PutObjectInput{
		Bucket: b.name, Key: &u.Key, Body: body, ContentMD5: contentMD5(data), IfNoneMatch: b.ifNoneMatch(u.Replace),
		ContentType: optional(u.ContentType), Metadata: u.Metadata, StorageClass: types.StorageClass(u.StorageClass),
		ServerSideEncryption: u.Encryption.kind, SSEKMSKeyId: u.Encryption.kmsKey, BucketKeyEnabled: u.Encryption.bucketKey,
	})
	if err != nil && body.unread.Load() > 0 { // a store keeps no part of an object
		return "", b.failure(err, "write", u.Key)
	}
	if err != nil {
		return "", b.commitFailure(err, u.Key)
	}
	return b.stored(out.ETag, u.Key)
}

// stored takes only an ETag for proof, since any web server can answer 200.
func (b *Bucket) stored(etag *string, key string) (string, error) {
	if bare(etag) == "" {
		return "", flow.Fail(flow.Denied, "cannot write %s: the answer has no ETag", b.URL(key)).MayHaveDelivered().
			WithHint("Check that endpoint is the store's S3 address, and not its web console.")
	}
	return bare(etag), nil
}

func (b *Bucket) commitFailure(err error, key string) error {
	f := flow.AsFailure(b.failure(err, "write", key))
	f.Unknown = errors.Is(f, ErrNoAnswer)
	return f
}

func (b *Bucket) putParts(ctx context.Context, api *s3.Client, u Upload) (etag string, err error) {
	var created *s3.CreateMultipartUploadOutput
	err = repeat(ctx, mayPass, func() error {
		created, err = api.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: b.name, Key: &u.Key,
			ContentType: optional(u.ContentType), Metadata: u.Metadata, StorageClass: types.StorageClass(u.StorageClass),
			ServerSideEncryption: u.Encryption.kind, SSEKMSKeyId: u.Encryption.kmsKey, BucketKeyEnabled: u.Encryption.bucketKey,
		})
		return b.failure(err, "write", u.Key)
	})
	if err != nil {
		return "", err
	}
	id := aws.ToString(created.UploadId)
	defer func() {
		if err != nil {
			b.Abort(ctx, u.Key, id)
		}
	}()
	if u.Began != nil {
		if err := u.Began(id); err != nil {
			return "", err
		}
	}
	parts, err := b.sendParts(ctx, api, u, id)
	if err != nil {
		return "", err
	}
	if err := u.committing(); err != nil {
		return "", err
	}
	return b.complete(ctx, api, u, id, parts)
}

func (b *Bucket) complete(ctx context.Context, api *s3.Client, u Upload, id string, parts []types.CompletedPart) (etag string, _ error) {
	// doubt is the failure of a try that may have made the object. A lost answer outweighs the store's own error.
	var doubt error
	err := repeat(ctx, unsettled, func() error {
		out, err := api.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: b.name, Key: &u.Key, UploadId: &id, IfNoneMatch: b.ifNoneMatch(u.Replace),
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		if err == nil {
			etag = bare(out.ETag)
			if etag != "" {
				return nil
			}
			err = b.unconfirmed("write", u.Key)
		}
		err = b.commitFailure(err, u.Key)
		if errors.Is(err, ErrNoAnswer) && (doubt == nil || errors.Is(doubt, ErrInternal)) {
			doubt = err
		}
		return err
	})
	switch {
	case err == nil || doubt == nil:
		return etag, err
	case unsettled(err):
		return "", doubt
	}
	// The try that failed may have made the object after all, and be why this one is refused.
	return "", flow.Fail(flow.Temporary, "%w", refusal{doubt.Error() + "; then: " + err.Error(), ErrNoAnswer}).MayHaveDelivered()
}

func (b *Bucket) sendParts(ctx context.Context, api *s3.Client, u Upload, id string) ([]types.CompletedPart, error) {
	partSize := max(leastPart, (u.Size+maxParts-1)/maxParts)
	parts := make([]types.CompletedPart, (u.Size+partSize-1)/partSize)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	// A place is taken before a part is read, so that no more than these are in memory.
	places := make(chan struct{}, max(uploadMemory/partSize, 1))
	for i := range parts {
		places <- struct{}{}
		if ctx.Err() != nil {
			return nil, b.failure(cmp.Or(group.Wait(), ctx.Err()), "write", u.Key)
		}
		// net/http may read a body after it has returned, so no buffer is used twice.
		data := make([]byte, min(partSize, u.Size-int64(i)*partSize))
		if err := fill(u.Body, data, i == len(parts)-1); err != nil {
			cancel()
			_ = group.Wait()
			return nil, err
		}
		group.Go(func() error {
			defer func() { <-places }()
			number := new(int32(i + 1))
			return repeat(ctx, mayPassOrBrokeOff, func() error {
				out, err := api.UploadPart(ctx, &s3.UploadPartInput{
					Bucket: b.name, Key: &u.Key, UploadId: &id, PartNumber: number,
					Body: newProgressBody(ctx, data), ContentMD5: contentMD5(data),
				})
				if err == nil {
					parts[i] = types.CompletedPart{PartNumber: number, ETag: out.ETag}
				}
				return b.failure(err, "write", u.Key)
			})
		})
	}
	return parts, b.failure(group.Wait(), "write", u.Key)
}

// Abort drops the parts of an upload if that can be done quickly, even after ctx has ended.
func (b *Bucket) Abort(ctx context.Context, key, id string) {
	patience := 10 * time.Second
	if ctx.Err() != nil {
		patience = time.Second
	}
	quick, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	api, err := b.client(quick)
	if err == nil {
		_, err = api.AbortMultipartUpload(quick, &s3.AbortMultipartUploadInput{Bucket: b.name, Key: &key, UploadId: &id})
	}
	if _, gone := errors.AsType[*types.NoSuchUpload](err); err != nil && !gone {
		flow.Note(ctx, "%v", b.failure(err, "drop the unfinished upload of", key))
	}
}

// fill reads a part. After the last it reads on to the end, where a payload says if it is damaged.
func fill(body io.Reader, part []byte, last bool) error {
	var err error
	for n := 0; len(part) > 0 && err == nil; part = part[n:] {
		n, err = body.Read(part)
	}
	if last && err == nil {
		_, err = io.ReadFull(body, make([]byte, 1))
		if err == nil {
			err = errors.New("it is longer than its size")
		}
	}
	if err == nil || errors.Is(err, io.EOF) && last && len(part) == 0 {
		return nil
	}
	return flow.Fail(flow.Temporary, "cannot read the payload: %w", err)
}

func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

// progressBody counts a request's body on its way out as progress.
type progressBody struct {
	ctx  context.Context
	data *bytes.Reader
	// unread counts the bytes that cannot have gone out yet. It may be loaded while net/http still reads.
	unread atomic.Int64
}

func newProgressBody(ctx context.Context, data []byte) *progressBody {
	m := &progressBody{ctx: ctx, data: bytes.NewReader(data)}
	m.unread.Store(int64(len(data)))
	return m
}

func (m *progressBody) Read(p []byte) (int, error) {
	flow.Progress(m.ctx)
	n, err := m.data.Read(p)
	m.unread.Store(int64(m.data.Len()))
	return n, err
}

// Seek is called before the request goes out, to measure and sign the body.
func (m *progressBody) Seek(offset int64, whence int) (int64, error) {
	position, err := m.data.Seek(offset, whence)
	m.unread.Store(int64(m.data.Len()))
	return position, err
}
