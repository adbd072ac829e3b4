//go:build linux || windows

package folder

import (
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// beside returns a source on the same folder, in the given installation.
func (s *source) beside(installation, settings string) *source {
	other := &source{t: s.t, env: flowtest.NewEnv(s.t), yaml: s.yaml + "\n" + settings, home: s.home, dir: s.dir, in: new(flowtest.Intake)}
	other.env.Dir, other.env.Installation = s.env.Dir, installation
	other.restart()
	return other
}

func TestOnlyOneStoreTakesFromAFolder(t *testing.T) {
	first := newSource(t, "")
	first.poll()
	first.put("a.csv")
	second := first.beside("another", "")
	filestest.WantFailure(t, second.Poll(t.Context(), second.in), flow.Denied, "another Waybill")
	filestest.WantJobs(t, second.in)
	first.beside("another", "after: keep").poll("a.csv=x")

	node := first.beside(first.env.Installation, "")
	node.poll("a.csv=x")
	must(t, first.Close())
	filestest.WantFailure(t, second.Poll(t.Context(), second.in), flow.Denied, "another Waybill")

	must(t, node.Close())
	first.put("b.csv")
	filestest.WantFailure(t, second.Poll(t.Context(), second.in), flow.Denied, "another Waybill")
	first.beside("another", "").poll("b.csv=x")
	first.dir.Want(t, contents{})
}
