package strict

import (
	"os"
	"reflect"
	"slices"

	"github.com/waybill-flow/waybill/flow"
)

// routingKeys say which requests are a connector's own. Without them it could not even turn its partner away.
var routingKeys = []string{"path", "mdn_path", "id"}

// DecodeUsable is Decode for settings that may wait for something outside the flow file: a variable, or a
// file that is missing, unreadable or not what its key needs. Such faults go to Result.Unusable, and are no errors.
func (d *Decoder) DecodeUsable(n *Node, name string, target any, sharers ...reflect.Type) Result {
	d.excusesOutside = true
	defer func() { d.excusesOutside = false }()
	return d.Decode(n, name, target, sharers...)
}

// canWaitFor says that the graph can be built without a value.
func canWaitFor(t reflect.Type, f Field) bool {
	return isText(t) && !shapesFlow(t, f) && !slices.Contains(routingKeys, f.Key)
}

func (r *run) noteUnusable(n *Node, text string) {
	r.unusable = append(r.unusable, newProblem(n.Place, text, false))
}

// noteIfFile remembers a path that is no folder.
func (r *run) noteIfFile(n *Node, f Field, path string) {
	if !r.excusesOutside || slices.Contains(routingKeys, f.Key) {
		return
	}
	isFolder, _ := Look(func() bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
	if !isFolder {
		r.outside = append(r.outside, n)
	}
}

// blamesOutside takes a failed check at n for the fault of the files or variables that n names, if it names any.
func (r *run) blamesOutside(n *Node, p flow.Problem) bool {
	if !r.excusesOutside {
		return false
	}
	if !slices.ContainsFunc(n.Values(), func(value *Node) bool { return slices.Contains(r.outside, value) }) {
		return false
	}
	r.noteUnusable(n, r.scrub(p.Text))
	return true
}

// refuseValue reports what is wrong with a scalar, and says whether the rest can do without it.
func (r *run) refuseValue(n *Node, text string) bool {
	if !slices.Contains(r.outside, n) {
		r.Errorf(n.Place, "%s", text)
		return false
	}
	r.lack(n.Text)
	r.noteUnusable(n, text)
	return true
}
