package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/fxamacker/cbor/v2"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client"
)

// A lastCopy is where an object that is being moved has been copied to, or is about to be. It is in the connector's
// state until the object is deleted, so that no refused delete, lost answer or crash makes a second copy.
type lastCopy struct {
	Version   string `cbor:"1,keyasint"`
	To        string `cbor:"2,keyasint"`
	Confirmed bool   `cbor:"3,keyasint,omitempty"`
}

func copyKey(o s3client.Object) string { return fmt.Sprintf("copy/%x", sha256.Sum256([]byte(o.Key))) }

// saveCopy forgets the object's copy for nil.
func (t *tree) saveCopy(ctx context.Context, o s3client.Object, last *lastCopy) error {
	var value []byte
	if last != nil {
		value, _ = cbor.Marshal(last) // text and a flag always encode
	}
	if err := t.state.Put(ctx, copyKey(o), value); err != nil {
		return errors.Join(flow.ErrUnavailable, err)
	}
	return nil
}

// copyOnce returns where the copy is.
func (t *tree) copyOnce(ctx context.Context, o s3client.Object, to string, replace bool) (lastCopy, error) {
	stored, err := t.state.Get(ctx, copyKey(o))
	if err != nil {
		return lastCopy{}, errors.Join(flow.ErrUnavailable, err)
	}
	var last lastCopy
	if cbor.Unmarshal(stored, &last) == nil {
		if copied, err := t.isCopied(ctx, o, last, replace); copied || err != nil {
			return last, err
		}
	}
	last = lastCopy{Version: versionOf(o), To: to}
	if err := t.saveCopy(ctx, o, &last); err != nil {
		return last, err
	}
	err = t.bucket.Copy(ctx, o, keyOf(to), replace)
	if errors.Is(err, s3client.ErrCondition) { // what has that name is not our copy
		if err := t.saveCopy(ctx, o, nil); err != nil {
			return last, err
		}
	}
	return last, t.copyFailure(ctx, err, to)
}

// isCopied says that an earlier move has copied this version.
func (t *tree) isCopied(ctx context.Context, o s3client.Object, last lastCopy, replace bool) (bool, error) {
	switch {
	case last.Version != versionOf(o):
		return false, nil
	case last.Confirmed:
		return true, nil
	}
	there, err := t.bucket.Head(ctx, keyOf(last.To))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, translate(err)
	}
	// A copy has an ETag of its own if the object came in parts, or is under KMS. Its name was free
	// when we asked for it, and it has the object's size and metadata.
	alike := there.Size == o.Size && maps.Equal(there.Metadata, o.Metadata) && !there.Modified.Before(o.Modified)
	return there.ETag == o.ETag || alike && !replace && !o.CopyKeepsETag(), nil
}

// copyFailure tells a name that is taken from a source that was replaced, which give one status.
func (t *tree) copyFailure(ctx context.Context, err error, to string) error {
	if errors.Is(err, s3client.ErrCondition) {
		if _, missing := t.Stat(ctx, to); missing == nil {
			return fs.ErrExist
		}
	}
	return translate(err)
}
