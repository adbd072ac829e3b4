package files

import (
	"context"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// placeKey is that of a place in the state of a source that keeps its files.
const placeKey = "place"

// A place is where a source last looked. Keys name no folder, so that a folder can be moved with its files. But a
// source may also go back to its old folder, as when nodes differ or a change is undone.
type place struct {
	URL []byte `cbor:"1,keyasint"`
	// Moved is when that last changed, in Unix seconds, or zero.
	Moved int64 `cbor:"2,keyasint,omitempty"`
}

func (t *Poller) recallPlace(ctx context.Context) error {
	if t.After != afterKeep || t.place.URL != nil {
		return nil
	}
	stored, err := t.env.State.Get(ctx, placeKey)
	var last place
	if err == nil && stored != nil {
		err = cbor.Unmarshal(stored, &last)
	}
	if here := t.fs.URL(t.root); err == nil && string(last.URL) != here {
		last.URL = []byte(here)
		if stored != nil {
			last.Moved = t.env.Now().Unix()
		}
		encoded, _ := cbor.Marshal(last) // plain values cannot fail
		err = t.env.State.Put(ctx, placeKey, encoded)
	}
	if err == nil {
		t.place = last
	}
	return err
}

func (t *Poller) hasMovedLately() bool {
	return t.place.Moved != 0 && t.env.Now().Sub(time.Unix(t.place.Moved, 0)) < t.env.Retention()
}
