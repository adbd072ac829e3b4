package files

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// filledPrefix and a path are the key by which a source remembers a folder that it puts taken files in.
const filledPrefix = "filled-folder/"

// recallFilled stores the present move_to and error_folder, and reads the earlier ones. The files in those
// would pass for new once the flow file no longer names their folder.
func (t *Poller) recallFilled(ctx context.Context) error {
	if t.filled != nil {
		return nil
	}
	stored, err := t.env.State.All(ctx, filledPrefix)
	if err != nil {
		return err
	}
	for _, dir := range []string{t.moveTo, t.errorFolder} {
		if dir == "" || stored[dir] != nil {
			continue
		}
		if err := t.env.State.Put(ctx, filledPrefix+dir, []byte{1}); err != nil {
			return err
		}
	}
	t.filled = map[string]bool{}
	for _, dir := range slices.AppendSeq([]string{t.moveTo, t.errorFolder}, maps.Keys(stored)) {
		t.filled[strings.ToUpper(dir)] = true
	}
	return nil
}

// wasFilled says that a file lies in a sub-folder that was once move_to or error_folder. Letter case does not count,
// since Windows, macOS, shares and many servers put a file for "done" in the folder "Done".
func (t *Poller) wasFilled(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if t.filled[strings.ToUpper(t.path(dir))] {
			return true
		}
	}
	return false
}

func (p *pass) complainOfFilled(e Entry) {
	p.complain(e, flow.Fail(flow.Denied, "%s lies in a former move_to or error_folder, or in one but for letter case, so it may have been taken before",
		p.fs.URL(p.path(e.Name))).
		WithHint("Add that folder to exclude, or move it away. To send a file in it, move the file out of it."))
}
