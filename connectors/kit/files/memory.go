package files

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

const (
	// keysPerCall bounds what one call asks of the store.
	keysPerCall = 500
	// goneAfter is how long listings must lack a file that we meant to remove, before it counts as removed.
	goneAfter = time.Hour
)

// keyOf returns a file's arrival key. Quoting makes any name plain text for the store.
func keyOf(e Entry) string { return strconv.Quote(e.Name) + e.Version }

func parseKey(key string) (name, version string) {
	quoted, _ := strconv.QuotedPrefix(key)
	name, _ = strconv.Unquote(quoted) // a key of another type of source names no file
	return name, key[len(quoted):]
}

// A note is stored with a file's key. Keys of store format 1 have none.
type note struct {
	// Size counts the bytes that the job has, and ID is as in Entry.
	Size int64  `json:"size,omitzero"`
	ID   uint64 `json:"id,omitzero"`
	// Taken is when the job was made. It is zero once the file has been seen unchanged after linger.
	Taken time.Time `json:"taken,omitzero"`
	// Changed is as in Entry, in Unix nanoseconds, when the file was last read; see changeTime.
	Changed int64 `json:"changed,omitzero"`
	// Missing is since when listings have lacked the file.
	Missing time.Time `json:"missing,omitzero"`
	// Stays says that the file was still there after the server had confirmed its removal.
	Stays bool `json:"stays,omitzero"`
	// Unanswered says that the file may have been removed, though the server did not say so.
	Unanswered bool `json:"unanswered,omitzero"`
	// Returned says that the file has been missing, or been touched, since it was last read.
	Returned bool `json:"returned,omitzero"`
}

// mayBeAnother says that what has the key now need not be the file that was read.
func (n note) mayBeAnother() bool { return n.Returned || !n.Missing.IsZero() }

func encode[N note | lingerNote](n N) []byte {
	data, _ := json.Marshal(n) // numbers, text and present times always encode
	return data
}

func decode[N note | lingerNote](data []byte) (n N) {
	_ = json.Unmarshal(data, &n) // without a note, the key alone is known
	return n
}

// A memory is what the poller knows of a file that has a key.
type memory struct {
	note
	key, name, job string
	sum            [32]byte
	deferred       bool
	inherited      bool   // an earlier poller took it, and may have ended as it removed it
	denied         bool   // the server has answered its removal with "no such file"
	listed         uint32 // the last pass that saw it
	// vouched is the file as it was when its bytes were last known to be the job's, or nil.
	vouched *Entry
}

func memoryOf(k flow.Known) *memory {
	name, _ := parseKey(k.Key)
	return &memory{note: decode[note](k.Answer), key: k.Key, name: name, job: k.Job, sum: k.SHA256, deferred: k.Deferred}
}

// recall reads the source's keys, if this is its first pass.
func (t *Poller) recall(ctx context.Context, in flow.Intake) error {
	if t.known != nil {
		return nil
	}
	t.resting = restingFiles{byKey: map[keyHash]restingFile{}}
	return t.readKeys(ctx, in, t.restIfPossible)
}

// readKeys remembers the stored keys that are not known, but for those whose files rest.
func (t *Poller) readKeys(ctx context.Context, in flow.Intake, rests func(*memory) bool) error {
	known, afresh := t.known, t.known == nil
	if afresh {
		known = map[string]*memory{}
	}
	for k, err := range readAhead(in.Keys(ctx)) {
		switch {
		case err != nil:
			return err
		case flow.LingerPath(k.Key) != "":
			if afresh {
				t.watch(lingererOf(k))
			}
		case known[k.Key] == nil:
			if m := memoryOf(k); !rests(m) {
				m.inherited = true
				known[k.Key] = m
			}
		}
	}
	t.known = known
	return nil
}

// readAhead lets the store read further keys while the caller works on those that it has.
func readAhead(keys iter.Seq2[flow.Known, error]) iter.Seq2[flow.Known, error] {
	type result struct {
		known flow.Known
		err   error
	}
	return func(yield func(flow.Known, error) bool) {
		results, stop := make(chan result, 2*keysPerCall), make(chan struct{})
		defer close(stop)
		go func() {
			defer close(results)
			for k, err := range keys {
				select {
				case results <- result{k, err}:
				case <-stop:
					return
				}
			}
		}()
		for r := range results {
			if !yield(r.known, r.err) {
				return
			}
		}
	}
}

func (p *pass) remember(k flow.Known, vouched *Entry) *memory {
	m := memoryOf(k)
	m.listed = p.passes
	if p.After != afterKeep {
		m.vouched = vouched
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.known[k.Key]; old != nil {
		m.denied = old.denied
	}
	p.known[k.Key] = m
	return m
}

func (p *pass) recalled(e Entry) *memory {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[keyOf(e)]
}

// noteOf returns the note for a file that is being taken.
func (p *pass) noteOf(e Entry, size int64) note {
	_, whole := p.fs.(ObjectStore)
	if whole || p.After == afterKeep && p.Linger == 0 {
		return note{Size: size, Changed: p.changeTime(e)}
	}
	return note{Size: size, Changed: p.changeTime(e), ID: e.ID, Taken: p.env.Now()}
}

// review brings the notes up to date with the listing, and forgets the files that have been missing
// for long enough. One listing proves nothing: a partner's disk may be away for a moment.
func (p *pass) review(ctx context.Context) error {
	now, patience := p.env.Now(), goneAfter
	if p.After == afterKeep {
		patience = p.env.Retention()
	}
	p.missing = map[likeness]*memory{}
	var gone []string
	var changed []*memory
	for key, m := range p.known {
		was := m.note
		var successor *candidate
		switch {
		case m.listed == p.passes:
			m.Returned, m.Missing = m.mayBeAnother(), time.Time{}
		case !p.covers(m.name):
			continue
		default:
			m.vouched, successor = nil, p.waiting[m.name]
			if m.Missing.IsZero() {
				m.Missing = now
			}
			if p.After == afterKeep {
				_, version := parseKey(key)
				p.missing[likeness{version, m.sum}] = m
			}
		}
		switch {
		case successor != nil:
			successor.earlier = append(successor.earlier, m)
			if !m.Taken.IsZero() && m.ID == successor.ID {
				successor.follows(head{m.job, m.Size, m.sum, m.Taken})
			}
		case !m.Missing.IsZero() && now.Sub(m.Missing) >= patience:
			gone = append(gone, key)
			continue
		case !m.Taken.IsZero() && now.Sub(m.Taken) >= p.Linger:
			m.Taken = time.Time{}
		}
		if m.note != was {
			changed = append(changed, m)
		}
	}
	if err := p.saveNotes(ctx, changed...); err != nil {
		return err
	}
	return p.forget(ctx, gone...)
}

// saveNotes leaves alone the keys that a fetch may be writing, or that another node has changed.
func (p *pass) saveNotes(ctx context.Context, changed ...*memory) error {
	for chunk := range slices.Chunk(changed, keysPerCall) {
		stored, err := lookUp(ctx, p.in, chunk, func(m *memory) string { return m.key })
		if err != nil {
			return err
		}
		var noted []flow.Known
		for _, m := range chunk {
			if k := stored[m.key]; k.Key != "" && k.Job == m.job && !k.Deferred {
				k.Answer = encode(m.note)
				noted = append(noted, k)
			}
		}
		if err := p.in.Remember(ctx, noted...); err != nil {
			return err
		}
		flow.Progress(ctx)
	}
	return nil
}

// lookUp returns by key what the store knows of some items.
func lookUp[T any](ctx context.Context, in flow.Intake, items []T, key func(T) string) (map[string]flow.Known, error) {
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = key(item)
	}
	found, err := in.Lookup(ctx, keys...)
	stored := make(map[string]flow.Known, len(found))
	for _, k := range found {
		stored[k.Key] = k
	}
	return stored, err
}

// forgetSoon has a key forgotten together with others, at the latest when the pass ends.
func (t *Poller) forgetSoon(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleaned = append(t.cleaned, key)
}

// forgetCleaned drops the keys of removed files. It outlasts a stop, since a key that stayed would
// pass the same file, dropped again, for a leftover.
func (p *pass) forgetCleaned(ctx context.Context) error {
	p.mu.Lock()
	keys := p.cleaned
	p.cleaned = nil
	p.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	err := p.forget(ctx, keys...)
	if err != nil {
		p.mu.Lock()
		p.cleaned = append(p.cleaned, keys...)
		p.mu.Unlock()
	}
	return err
}

// forget drops keys once a power cut cannot bring their files back.
func (p *pass) forget(ctx context.Context, keys ...string) error {
	for chunk := range slices.Chunk(keys, keysPerCall) {
		for dir := range p.foldersOf(chunk) {
			if err := syncFolder(ctx, p.fs, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return Explain(err, "sync", p.fs.URL(dir))
			}
		}
		if err := p.in.Forget(ctx, chunk...); err != nil {
			return err
		}
		p.mu.Lock()
		for _, key := range chunk {
			delete(p.known, key)
		}
		p.mu.Unlock()
		flow.Progress(ctx)
	}
	return nil
}

// foldersOf returns the folders that the files of some keys have left or entered.
func (t *Poller) foldersOf(keys []string) map[string]bool {
	dirs := map[string]bool{}
	for _, key := range keys {
		if file := flow.LingerPath(key); file != "" {
			dirs[path.Dir(file)] = true
			continue
		}
		name, _ := parseKey(key)
		dirs[t.path(path.Dir(name))] = true
		if t.After == afterMove {
			dirs[path.Join(t.moveTo, path.Dir(name))] = true
		}
	}
	return dirs
}
