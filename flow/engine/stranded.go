package engine

import (
	"context"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// strandedInterval is the time between two looks for stranded uploads.
const strandedInterval = time.Minute

// stranded counts the files in the Site.Waiting folders of this node that no Listener looks after.
func (e *Engine) stranded() map[flow.Address]int {
	files := map[flow.Address]int{}
	_ = fs.WalkDir(os.DirFS(e.Config().Site.Waiting("")), ".", func(path string, entry fs.DirEntry, err error) error {
		parts := strings.SplitN(path, "/", 3)
		if err != nil || len(parts) < 2 {
			return nil //nolint:nilerr // mostly there is no such folder
		}
		connector := flow.Address(parts[0] + "/" + parts[1])
		if !entry.IsDir() {
			files[connector]++
		} else if len(parts) == 2 && e.listens(connector) {
			return fs.SkipDir
		}
		return nil
	})
	return files
}

func (e *Engine) listens(connector flow.Address) bool {
	b := e.lane(connector).binding()
	if b == nil || !b.Enabled {
		return false
	}
	_, listens := b.connector.(flow.Listener)
	return listens || b.Unusable != nil // they wait for it, and it has its own alert
}

// checkStranded runs on every node, since each has a data folder of its own.
func (e *Engine) checkStranded(context.Context) time.Time {
	stranded, now := e.stranded(), e.now()
	inherited := map[flow.Address]time.Time{}
	for connector, files := range stranded {
		// A successor takes the uploads over as it starts. Only what it leaves is stranded.
		if successor := e.store.Names().Successors[connector]; successor != "" && e.listens(successor) {
			inherited[connector] = flow.Earliest(e.housekeeping.inherited[connector], now)
			if now.Sub(inherited[connector]).Abs() < strandedInterval {
				continue
			}
		}
		e.trouble.of(connector).Raise(record.ConditionStranded,
			flow.Fail(flow.Denied, "%s is removed or disabled, and has %s in %s", e.addressOf(connector), flow.Plural(files, "upload"), e.Config().Site.Waiting(connector)).
				WithHint("Put the connector back, or add renamed_from if it has a new name, so that the partner can finish them. Or ask whether they are whole, `waybill submit` those that are wanted, and delete them."))
	}
	e.trouble.clear(func(c condition) bool { return c.kind == record.ConditionStranded && stranded[c.connector] == 0 })
	e.housekeeping.inherited = inherited
	return now.Add(strandedInterval)
}
