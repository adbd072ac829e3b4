package files

import (
	"context"
	"maps"
	"net/url"
	"path"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/waybill-flow/waybill/flow"
)

// awaitedPrefix and a marker's name are the key of its awaited files in the connector's state.
const awaitedPrefix = "awaited/"

// awaited is the files that one version of a list of checksums names, and that have yet to be stored.
type awaited struct {
	Version string   `cbor:"1,keyasint"`
	Names   [][]byte `cbor:"2,keyasint"`
	// single says that the list has only one sum. Such a one is never stored.
	single bool
}

func awaitedKey(m *marked) string { return awaitedPrefix + url.QueryEscape(m.Name) }

// isList says that a marker has the checksums of a whole folder. Only such a one is its own marker.
func (p *pass) isList(m *marked) bool { return p.newHash != nil && p.marker.of(m.Name) == m.Name }

// awaitsMore says that a marker names files that have not come. It stores which, since those that have
// come are about to leave the folder.
func (p *pass) awaitsMore(ctx context.Context, m *marked) (bool, error) {
	if !p.isList(m) {
		return false, nil
	}
	key := awaitedKey(m)
	list, err := p.awaitedBy(ctx, m)
	if err != nil || list.single { // a single sum stands for the file that is there
		return false, err
	}
	came := map[string]bool{}
	for _, e := range m.stored {
		came[e.Name] = true
	}
	list.Names = slices.DeleteFunc(list.Names, func(name []byte) bool { return came[string(name)] })
	if len(list.Names) == 0 {
		return false, p.env.State.Put(ctx, key, nil)
	}
	encoded, err := cbor.Marshal(list)
	if err != nil {
		return false, err
	}
	return true, p.env.State.Put(ctx, key, encoded)
}

func (p *pass) awaitedBy(ctx context.Context, m *marked) (list awaited, _ error) {
	stored, err := p.env.State.Get(ctx, awaitedKey(m))
	if err != nil {
		return list, err
	}
	if cbor.Unmarshal(stored, &list) == nil && list.Version == m.Version {
		return list, nil
	}
	return p.namedIn(ctx, m)
}

// reportAwaited tells of the lists whose files are overdue.
func (p *pass) reportAwaited(ctx context.Context) error {
	present := sync.OnceValue(p.presentNames)
	for _, m := range p.markers {
		if !p.isList(m) {
			continue
		}
		s := p.waiting[m.Name]
		if len(m.stored) > 0 { // it awaits fewer now, or is gone
			s.awaited = nil
			continue
		}
		if p.at.Sub(s.still) <= overdue {
			continue
		}
		if s.awaited == nil {
			list, err := p.awaitedBy(ctx, m)
			if err != nil && !answered(err) {
				return err
			}
			if err != nil {
				p.complain(m.Entry, flow.AsFailure(err))
				continue
			}
			s.awaited = &list
		}
		if missing := s.awaited.without(present()); missing.Count > 0 && (!s.awaited.single || m.files == 0) {
			p.complain(m.Entry, flow.Fail(flow.Temporary, "%s has waited over %s for %s", p.fs.URL(p.path(m.Name)), flow.FormatDuration(overdue), missing).
				WithHint("Ask for what is missing. If no more is to come, delete the list."))
		}
	}
	return nil
}

func (a *awaited) without(present map[string]bool) (missing flow.Left) {
	for _, name := range a.Names {
		if present[string(name)] {
			continue
		}
		missing.Count++
		if len(missing.Names) < named {
			missing.Names = append(missing.Names, string(name))
		}
	}
	return missing
}

// presentNames returns those of the files that are listed or remembered.
func (p *pass) presentNames() map[string]bool {
	present := map[string]bool{}
	for _, e := range p.files {
		present[e.Name] = true
	}
	for _, m := range p.known {
		present[m.name] = true
	}
	return present
}

// namedIn returns the files in a marker that this source would take.
func (p *pass) namedIn(ctx context.Context, m *marked) (awaited, error) {
	list := awaited{Version: m.Version}
	sums, err := p.checksumsOf(ctx, m, p.newHash().Size())
	if err != nil {
		return list, err
	}
	list.single = len(sums) == 1
	for _, base := range slices.Sorted(maps.Keys(sums)) {
		name := path.Join(path.Dir(m.Name), base)
		if base != "" && name != m.Name && p.filter.wantsFile(name) {
			list.Names = append(list.Names, []byte(name))
		}
	}
	return list, nil
}
